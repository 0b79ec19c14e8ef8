"""Objects that no Ark would write: each is refused quickly, in bounded memory, with a message."""

import json
import os
import subprocess
import sys

import msgspec
import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ark.content import maps
from ark.errors import ArkError
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository import crypto, model, pack
from ark.repository.commit import commit
from ark.repository.keys import read_key
from ark.repository.model import ItemBlock, MapBlock, Node, Snapshot
from ark.repository.records import ANY_RECORD
from ark.repository.writer import ChunkWriter
from ark.text import from_os, inert, to_os
from ark.times import parse_time
from tests.support.homes import contents, make_home
from tests.support.inprocess import call
from tests.support.programs import ROOT

fuzz = settings(
    max_examples=20_000 if os.environ.get("ARK_SOAK") == "1" else 200,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
KEY = crypto.MasterKey.generate()
UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from ark.cli import main
main()
"""


def capped(*args):
    command = [sys.executable, "-c", UNDER_A_CAP, *map(str, args), "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout), done.stderr


@pytest.fixture
def store(scratch, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy")
    make_home(scratch.home, profile=False)
    call("backup")
    return scratch.ark_dir / "repository"


def forge(root=None, **fields):
    """Commit a child of the newest snapshot, as a holder of the key could. Returns its id."""
    with Machine() as machine, ChunkWriter(repository := machine.opener.open()) as writer:
        head = open_history(machine).head

        def folder(name, *nodes):
            chunks = (writer.add(model.encode(nodes), "structure"),)
            return Node(name, "folder", 0o755, 0, 0, chunks)

        def file(name):
            return Node(name, "file", 0o644, 0, 1, (writer.add(b"x", "data"),))

        roots = root(folder, file) if root else head.roots
        writer.flush()
        fields = {"manifest": {}, "sequence": head.sequence + 1} | fields
        snapshot = replace(head, id=crypto.fresh_id(8), roots=roots, **fields)
        commit(repository, [snapshot], [])
        return snapshot.id


def nested(folder, file):
    node = file("leaf")
    for _ in range(2000):
        node = folder("d", node)
    return {"": node}


HOSTILE = {
    "parent": lambda folder, file: {"": folder("", folder("..", file("escaped")))},
    "slash": lambda folder, file: {"": folder("", file("../escaped"))},
    "nul": lambda folder, file: {"": folder("", folder("a", file("b\0c")), file("d\0e"))},
    "root": lambda folder, file: {"": folder(""), "/~/../escaped": file("")},
    "link": lambda folder, file: {
        "": folder("", Node("_external", "link", 0o777, 0, target="..")),
        "/~/../escaped": file(""),
    },
    "nested": nested,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_tree_writes_nothing_outside(store, scratch, name):
    snapshot = forge(HOSTILE[name])
    for how in (["--yes"], ["--target", scratch.home.parent / "out"]):
        assert capped("restore", "all", snapshot, *how)[0] in (1, 3)
    assert not list(scratch.home.parent.rglob("escaped"))


def test_a_root_is_never_written_through_a_link_of_the_same_snapshot(store, scratch, tmp_path):
    def root(folder, file):
        link = Node("_external", "link", 0o777, 0, target=str(tmp_path))
        return {"": folder("", link), "/~/escaped": file("")}

    capped("restore", "all", forge(root), "--target", scratch.user / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("cost", [{"memory_kib": 2**22}, {"passes": 10**6}, {"lanes": 2**20}])
def test_a_key_that_asks_for_too_much_work_is_refused(store, scratch, cost):
    (key,) = (store / "keys").iterdir()
    fields = json.loads(key.read_bytes())
    key.write_text(json.dumps(fields | {"cost": fields["cost"] | cost}))
    for file in (scratch.ark_dir / "keys").iterdir():
        file.unlink()
    code, answer, _ = capped("list")
    assert (code, answer["error"]["code"]) == (1, "damaged")


def test_huge_objects_and_a_compression_bomb_are_damage_that_stops_nothing_else(store):
    compressor = zstandard.ZstdCompressor().compressobj(size=2**30)
    bomb = b"".join(compressor.compress(bytes(2**20)) for _ in range(1024)) + compressor.flush()
    with Machine() as machine:
        name = f"snapshots/{'0' * 32}"
        (store / name).write_bytes(crypto.seal(machine.opener.open().key.sealing, name, bomb))
    (store / "index").mkdir()
    for name in ("snapshots/", "records/keep-", "packs/meta-", "packs/data-", "index/meta-"):
        with open(store / f"{name}{'1' * 32}", "wb") as file:
            file.truncate(2**33)
    code, answer, warnings = capped("list")
    assert (code, len(answer["snapshots"])) == (0, 1)
    assert warnings.count("cannot be read") == 3
    assert capped("verify")[0] == capped("backup")[0] == 3


@pytest.mark.parametrize("what", ["feature", "record"])
def test_what_a_later_ark_wrote_is_never_written_to_or_pruned(store, scratch, what):
    first = call("list", "--json").json["snapshots"][0]["id"]
    with Machine() as machine:
        repository = machine.opener.open()
        if what == "feature":
            (snapshot,) = repository.snapshots.values()
            repository.put_snapshot(replace(snapshot, id="f" * 16, features=("holograms",)))
        else:
            name, body = f"records/hologram-{'0' * 32}", model.encode({"type": "hologram"})
            sealed = crypto.seal(repository.key.sealing, name, pack.compress(body))
            (store / name).write_bytes(sealed)
    before = contents(store)
    (scratch.home / "SOUL.md").write_text("Changed.")
    for command in (["backup"], ["prune", "--now", "--yes"]):
        assert "Upgrade Ark" in call(*command, code=1).stderr
    call("restore", "soul", first, "--yes")
    assert contents(store) == before


class OneObject:
    url = "memory"

    def __init__(self, data):
        self.data = data

    def get(self, name, offset=0, length=None):
        return self.data[offset : None if length is None else offset + length]


@st.composite
def mutations(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 40))] = draw(st.binary(max_size=8))
    return bytes(data)


def sample_pack():
    builder = pack.PackBuilder(KEY, "data")
    for content in (b"one", b"two" * 50):
        builder.add(KEY.chunk_id(content), pack.compress(content))
    return builder.name, *builder.finish()


PACK_NAME, PACK, TABLE = sample_pack()


@fuzz
@given(mutations(PACK))
def test_every_byte_of_a_pack_is_authenticated(data):
    try:
        table = pack.read_table(OneObject(data), KEY, PACK_NAME, len(data))
        pack.check_frame(KEY, PACK_NAME, data, table)
        seal = crypto.Seal(KEY.sealing, PACK_NAME, table.salt)
        for _, offset, length in table.rows():
            seal.decrypt(offset, data[offset : offset + length])
    except ArkError:
        assert data != PACK
    else:
        assert data == PACK


NODE = Node("a", "link", 0o777, 1, target="b", place="/~/b", behind=Node("", "file", 0o600, 2))
SNAPSHOT = Snapshot(id="a", time=1, kind="backup", home="h", home_name="n", writer="w", roots={})
BODIES = [
    (Snapshot, replace(SNAPSHOT, roots={"": NODE}, manifest={"default/memory": bytes(32)})),
    (list[Node], [NODE]),
    (
        ItemBlock,
        ItemBlock(lost=[model.Lost(model.Item("k", "n", b"d", "p", node=NODE), "gone", 1, "a")]),
    ),
    (ANY_RECORD, {"type": "forget", "id": "i", "time": 1, "keeps": ["k"], "snapshots": ["s"]}),
    (MapBlock, MapBlock(4096, 64, bytes(16), [bytes(32)], [3], [0, 0, 2, -1, 0, 5, 0, 2, 1])),
    (
        MapBlock,
        MapBlock(512, 2, bytes(32), [bytes(32)], [3], [-2, 1, 0, 0, 0, 2, -2, 0, 0, 0, 1, 2]),
    ),
]


@pytest.mark.parametrize(("kind", "value"), BODIES)
@fuzz
@given(data=st.data())
def test_a_mangled_body_decodes_to_its_type_or_is_refused(kind, value, data):
    body = data.draw(mutations(model.encode(value)))
    try:
        decoded = model.decode(body, kind, "it")
        if kind is MapBlock:
            maps.read([b""], lambda _: body)
    except ArkError:
        assert body != model.encode(value)
    else:
        assert model.encode(model.decode(model.encode(decoded), kind, "it")) == model.encode(
            decoded
        )


WRAPPED = {"format": 1, "kind": "recovery", "created": 1, "salt": bytes(32), "sealed": bytes(84)}
WRAPPED["cost"] = {"memory_kib": 64, "passes": 1, "lanes": 1}


@fuzz
@given(mutations(msgspec.json.encode(WRAPPED)))
def test_a_mangled_key_is_within_bounds_or_refused(data):
    try:
        cost = read_key(OneObject(data), "keys/k").cost
    except ArkError:
        return
    assert cost.memory_kib <= 512 * 1024 and cost.passes <= 8


@fuzz
@given(st.binary().filter(lambda name: b"\0" not in name))
def test_any_file_name_round_trips_and_prints_as_text(name):
    stored = msgspec.msgpack.decode(model.encode(from_os(os.fsdecode(name))))
    assert os.fsencode(to_os(stored)) == name
    assert not any(ord(character) < 32 for character in inert(stored))


@fuzz
@given(st.text("0123456789-: TZ+.hdago", max_size=26) | mutations(b"2026-12-24T18:00:01+01:00"))
def test_any_text_is_a_time_or_is_not(text):
    try:
        moment = parse_time(text.decode("latin-1") if isinstance(text, bytes) else text)
    except ArkError:
        return
    assert moment is None or isinstance(moment, float)
