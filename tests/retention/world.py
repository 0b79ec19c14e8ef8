"""Small repositories with made-up snapshots, written through the real commit steps."""

import os
import random
import time

import msgspec

from ark.errors import Missing
from ark.machine.settings import Policy
from ark.prune import trash
from ark.prune.retention import reasons
from ark.prune.run import PruneOptions, PruneTarget, apply_prune, plan_prune
from ark.repository.commit import commit
from ark.repository.crypto import MasterKey, fresh_id
from ark.repository.model import Item, ItemBlock, Lost, Node, Snapshot, encode
from ark.repository.needs import Needs
from ark.repository.repo import OBJECT_NAME, Repository
from ark.repository.view import Structure, View
from ark.repository.writer import ChunkWriter
from ark.store.base import Location, Stat
from ark.store.wrappers import Wrapper

SOAK = os.environ.get("ARK_SOAK") == "1"  # read before the fixtures clear the environment
LAST_ONE = Policy("0", 1, 0, 0, 0, 0)


def only(**rules):
    return msgspec.structs.replace(Policy("0", 0, 0, 0, 0, 0), **rules)


def noise(seed, size=20_000):
    return random.Random(seed).randbytes(size)


class MemoryStore:
    url = "/memory"

    def __init__(self):
        self.objects = {}

    def put(self, name, data):
        self.objects[name] = data, time.time()

    def get(self, name, offset=0, length=None):
        if (entry := self.objects.get(name)) is None:
            raise Missing(name)
        return entry[0][offset:][:length]

    def list(self, folder=""):
        entries = sorted(self.objects.items())
        return [Stat(n, len(data), at) for n, (data, at) in entries if n.startswith(folder)]

    def delete(self, name):
        self.objects.pop(name, None)


class Hooked(Wrapper):
    """Calls `hook(verb, name)` before each call, and passes each listing through `listed`."""

    def __init__(self, inner, hook=None, listed=None):
        super().__init__(inner)
        self.calls = []
        self._hook = hook or (lambda verb, name: None)
        self._listed = listed or (lambda folder, stats: stats)

    def _before(self, verb, name):
        self.calls.append((verb, name))
        self._hook(verb, name)

    def put(self, name, data):
        self._before("put", name)
        self.inner.put(name, data)

    def get(self, name, offset=0, length=None):
        self._before("get", name)
        return self.inner.get(name, offset, length)

    def list(self, folder=""):
        self._before("list", folder)
        return self._listed(folder, self.inner.list(folder))

    def delete(self, name):
        self._before("delete", name)
        self.inner.delete(name)


class World:
    """Each operation opens the repository afresh, as a process with no cache would."""

    def __init__(self, store=None, location=None, key=None):
        self.store = store or MemoryStore()
        self.location = location or Location(url=self.store.url)
        self.key = key or MasterKey.generate()
        self.policy = Policy()
        self.contents = {}  # by snapshot id
        self.sequences = {}

    def fork(self):
        """A copy of a world in memory."""
        other = World(key=self.key)
        other.store.objects, other.policy = dict(self.store.objects), self.policy
        other.contents, other.sequences = dict(self.contents), dict(self.sequences)
        return other

    def open(self, store=None):
        store = store or self.store
        return Repository(
            store, self.key, [s for s in store.list() if OBJECT_NAME.fullmatch(s.name)]
        )

    def save(self, files=None, *, store=None, repository=None, lost_chat=None, **fields):
        """Files named *.md are brain files. Returns the snapshot's id once it is saved."""
        files = {"a": b"a"} if files is None else files
        repository = repository or self.open(store)
        structure = Structure(repository.chunks.read_structure)
        with ChunkWriter(repository) as writer:
            nodes = []
            for name, data in sorted(files.items()):
                chunk = writer.add(data, "brain" if name.endswith(".md") else "data")
                nodes.append(Node(name, "file", 0o600, 0, len(data), (chunk,)))
            root = Node("", "folder", 0o700, 0, chunks=structure.write_tree(writer, nodes))
            if lost_chat:
                entry = Lost(Item("c", "A chat", b"", "state.db"), "gone", time.time(), lost_chat)
                block = writer.add(encode(ItemBlock(lost=[entry])), "structure")
                fields["lost"] = {"default/sessions": block}
            writer.flush()
        home = fields.setdefault("home", "home")
        writer_id = fields.setdefault("writer", f"{home}-writer")
        if fields.setdefault("kind", "backup") in ("backup", "checkpoint"):
            last = self.sequences.get(writer_id) or max(fields.get("ancestry", {"": 0}).values())
            fields["sequence"] = self.sequences[writer_id] = last + 1
        defaults = {
            "id": fresh_id(),
            "time": time.time(),
            "home_name": home,
            "roots": {"": root},
            "settings": {"retention": msgspec.structs.asdict(self.policy)},
            "populated": True,
        }
        snapshot = Snapshot(**defaults | fields)
        needs = Needs(structure)
        needs.add_snapshot(snapshot)
        self.contents[snapshot.id] = dict(files)
        commit(repository, [snapshot], needs.chunks)
        return snapshot.id

    def record(self, record):
        return self.open().put_record(record)

    def saved(self, snapshot_id):
        return self.open().ledger.saved.get(snapshot_id)

    def forget(self, *ids, skip_trash=False):
        repository = self.open()
        chosen = [repository.ledger.saved[snapshot_id] for snapshot_id in ids]
        trash.forget(repository, chosen, by_user=True, skip_trash=skip_trash)

    def reasons(self):
        return reasons(self.open(), time.time())

    def staying(self):
        return {snapshot_id for snapshot_id, reason in self.reasons().items() if reason}

    def plan(self, store=None, configured=None, **options):
        target = PruneTarget(self.open(store), self.location, configured or {})
        return plan_prune(target, time.time(), PruneOptions(**options))

    def prune(self, store=None, **options):
        return apply_prune(self.plan(store, **options))

    def kept(self):
        return {saved.snapshot.id for saved in self.open().ledger.kept()}

    def names(self, prefix=""):
        return {stat.name for stat in self.store.list() if stat.name.startswith(prefix)}

    def size(self, prefix=""):
        return sum(stat.size for stat in self.store.list() if stat.name.startswith(prefix))

    def flip(self, name, offset=50):
        data = bytearray(self.store.get(name))
        data[offset] ^= 1
        self.store.put(name, bytes(data))

    def packs_with(self, data):
        repository, chunk_id = self.open(), self.key.chunk_id(data)
        repository.load("meta", "data")
        return [slot.pack for slot in repository.locator.slots(chunk_id)]

    def check(self, *reported):
        """Those snapshots count, and every kept or trashed one gives back what was saved."""
        repository = self.open()
        kept = {saved.snapshot.id for saved in repository.ledger.kept()}
        assert kept >= set(reported), "a snapshot that was reported as saved is gone"
        for snapshot_id, saved in repository.ledger.saved.items():
            if saved.kept or saved.trashed:
                view = View(repository, saved.snapshot)
                found = {name: view.read(name) for name in view.children("")}
                assert found == self.contents[snapshot_id]
