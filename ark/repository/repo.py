"""An open repository: its listing, snapshots, records and chunk locations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from ark.clock import Clock, system_time
from ark.errors import ArkError, ErasedMeanwhile, NoRepository, Unreadable, Unsupported, Withheld
from ark.repository import keys, model, pack
from ark.repository.cache import Cache
from ark.repository.catalog import Catalog, seal_object
from ark.repository.crypto import MasterKey, fresh_id
from ark.repository.ledger import Ledger
from ark.repository.locator import Locator
from ark.repository.model import KNOWN_FEATURES, Snapshot
from ark.repository.pack import Group, Table
from ark.repository.reader import ChunkReader
from ark.repository.records import ANY_RECORD, Bad, Drop, Erase, Keep, Record, Retire, Revoke
from ark.repository.withheld import Sparing
from ark.store.base import Stat, Store
from ark.store.registry import traits

OBJECT_NAME = re.compile(
    r"snapshots/[0-9a-f]{32}|records/[a-z]+-[0-9a-f]{32}"
    rf"|(packs|index)/(meta|data)-[0-9a-f]{{32}}|{keys.KEY_NAME.pattern}"
)


def list_repository(store: Store) -> list[Stat]:
    """All of Ark's objects in the store. Raises NoRepository where there are none."""
    listing = [stat for stat in store.list() if OBJECT_NAME.fullmatch(stat.name)]
    if not listing:
        raise NoRepository(
            f"There is no repository at {store.url}. Check the location, or make one: ark init"
        )
    return listing


class Repository:
    """Shows the store as it was last listed, with this process's own writes added.

    `fallbacks` gives other copies to read a chunk from when this one cannot.
    With no `cache_folder` and no `use_index`, all that it knows comes from the objects themselves.
    """

    def __init__(
        self,
        store: Store,
        key: MasterKey,
        listing: Iterable[Stat],
        cache_folder: Path | None = None,
        *,
        use_index: bool = True,
        clock: Clock = system_time,
    ) -> None:
        self.store = store
        self.key = key
        self.now = clock
        self.cache = Cache(cache_folder, key)
        self.withheld: dict[str, Withheld] = {}  # by name: objects that the store would not give
        self.catalog = Catalog(Sparing(store, self.withheld), key, self.cache, use_index=use_index)
        self.locator = Locator()
        self.chunks = ChunkReader(self)
        self.fallbacks: Callable[[], Iterable[Repository]] = tuple
        self.listed = {stat.name: stat for stat in listing}
        self.snapshots: dict[str, Snapshot] = {}  # by object name
        self.records: dict[str, Record] = {}
        self.stored_bytes = 0  # written through this object
        self._groups: set[Group] = set()
        self._ledger: Ledger | None = None
        self._check_identity()
        self._absorb("records")
        self._known_erases = self._erases()
        self._absorb("snapshots")
        if not self.snapshots and not self.records:  # it must not pass for an empty repository
            self.check_none_withheld("snapshots", "records")

    def _check_identity(self) -> None:
        ids = keys.repository_ids(self.listed)
        if ids and self.key.repository_id not in ids:
            raise ArkError(
                f"{self.store.url} holds another repository, with a different master key."
                " Ark never mixes two. Choose another location."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.chunks.close()
        self.catalog.save(self.listed)
        self.cache.close()

    @property
    def is_remote(self) -> bool:
        return not traits(self.store.url).on_disk

    def stats(self, folder: str) -> list[Stat]:
        prefix = folder + "/"
        return [stat for name, stat in self.listed.items() if name.startswith(prefix)]

    def indexes(self, group: Group) -> list[Stat]:
        """List the group's index objects, oldest first."""
        found = (stat for stat in self.stats("index") if pack.group_of(stat.name) == group)
        return sorted(found, key=lambda stat: (stat.modified, stat.name))

    def refresh(self, *folders: str) -> None:
        """List these folders again, each after the one before has been read."""
        for folder in folders:
            prefix, found = folder + "/", self.store.list(folder)
            fresh = [s for s in found if s.name in self.listed or OBJECT_NAME.fullmatch(s.name)]
            others = {name: s for name, s in self.listed.items() if not name.startswith(prefix)}
            self.listed = others | {stat.name: stat for stat in fresh}
            self._absorb(folder)

    def _erases(self) -> set[str]:
        return {name for name, record in self.records.items() if isinstance(record, Erase)}

    def check_no_new_erase(self) -> None:
        """Stop a run that may be building on snapshots from before an erase."""
        if not self._erases() <= self._known_erases:
            raise ErasedMeanwhile(
                f"Something was erased in {self.store.url} while this ran. Nothing is lost."
                " Run it again."
            )

    def catch_up(self) -> None:
        """List everything again. The caller must use nothing that it had read before."""
        self.refresh("records")
        self._known_erases = self._erases()
        self.refresh("snapshots", "packs", "index")

    def _absorb(self, folder: str) -> None:
        if folder == "packs":
            self.locator.keep_only(self.listed)
            for group in self._groups:
                self._load_tables(group)
            self._apply_records()
        elif folder == "snapshots":
            self.snapshots = self._decoded(folder, self.snapshots, Snapshot)
            self._ledger = None
        elif folder == "records":
            self.records = self._decoded(folder, self.records, ANY_RECORD)
            self._ledger = None
            self._apply_records()

    def _decoded(self, folder: str, known: dict[str, Any], kind: Any) -> dict[str, Any]:
        stats = self.stats(folder)
        found = {stat.name: known[stat.name] for stat in stats if stat.name in known}
        new = [stat for stat in stats if stat.name not in known]
        for name, body in self.catalog.fetch(new, self.stats("index")).items():
            try:
                found[name] = model.decode(body, kind, name)
            except Unsupported as error:
                self.catalog.unreadable[name] = error
        return found

    def _apply_records(self) -> None:
        retired: set[str] = set()
        for record in self.records.values():
            if isinstance(record, Retire):
                retired.update(record.packs)
            elif isinstance(record, Bad):
                self.locator.bad.update((record.object, chunk) for chunk in record.chunks)
        for name in self.unreadable:
            # Someone else may still have a copy of this record, and it could name any older pack.
            if name.startswith("records/retire-"):
                written = self.listed[name].modified
                retired.update(s.name for s in self.stats("packs") if s.modified <= written)
        self.locator.retired = retired

    def _load_tables(self, group: Group) -> None:
        new = [stat for stat in self.stats("packs") if stat.name not in self.locator.tables]
        new = [stat for stat in new if pack.group_of(stat.name) == group]
        for name, body in self.catalog.fetch(new, self.stats("index")).items():
            self.locator.add(name, model.decode(body, Table, name))

    def load(self, *groups: Group) -> None:
        """Read the pack tables of the groups. Data packs wait until a data chunk is wanted."""
        for group in groups:
            if group not in self._groups:
                self._load_tables(group)
                self._groups.add(group)

    def has(self, chunk_id: bytes, group: Group = "data") -> bool:
        """Whether a new snapshot may rely on the chunk. With "meta", only those packs count."""
        if self.locator.secure_pack(chunk_id):
            return True
        if "meta" not in self._groups:
            self.load("meta")
        elif group not in self._groups:
            self.load(group)
        else:
            return False
        return self.has(chunk_id, group)

    def can_read(self, chunk_id: bytes) -> bool:
        """Whether any pack, retired or not, should hold the chunk."""
        return self.has(chunk_id) or any(self.locator.slots(chunk_id))

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            self._ledger = Ledger(self.snapshots, self.records)
        return self._ledger

    @property
    def unreadable(self) -> dict[str, Unreadable | Unsupported]:
        """Listed objects that could not be read or understood, unless a repair wrote them off."""
        found: dict[str, Unreadable | Unsupported] = {
            name: error
            for name, error in self.withheld.items()
            if not name.startswith("index/") and self.catalog.copy_of(name) is None
        }
        found = {n: e for n, e in (found | self.catalog.unreadable).items() if n in self.listed}
        settled = self.written_off() if found else ()
        return {n: error for n, error in found.items() if n not in settled}

    def written_off(self) -> set[str]:
        """Name the damaged or vanished objects that a repair has replaced or given up."""
        return {r.object for r in self.records.values() if isinstance(r, Bad) and not r.chunks}

    def dropped(self) -> set[str]:
        """Name the snapshot objects that a collector has announced that it deletes."""
        return {n for r in self.records.values() if isinstance(r, Drop) for n in r.objects}

    def vanished(self, keeps: Iterable[Keep] | None = None) -> set[str]:
        """Name the snapshot objects that `keeps` name, and whose absence no record explains."""
        named = {keep.object for keep in (self.ledger.records(Keep) if keeps is None else keeps)}
        return named - self.snapshots.keys() - self.dropped() - self.written_off()

    def revoked(self) -> set[str]:
        """Name the key objects that the user removed on purpose."""
        return {record.key for record in self.ledger.records(Revoke)}

    def key_names(self) -> list[str]:
        prefix = f"keys/{self.key.repository_id}-"
        return sorted(name for name in self.listed if name.startswith(prefix))

    def standing_keys(self) -> set[str]:
        return set(self.key_names()) - self.revoked()

    def check_none_withheld(self, *folders: str) -> None:
        """Raise the store's own answer for any object in the folders that was withheld."""
        for name, error in self.unreadable.items():
            if isinstance(error, Withheld) and name.partition("/")[0] in folders:
                raise error

    def check_understood(self) -> None:
        """Refuse a repository that a later Ark has written to. Call it before any write.

        A withheld snapshot or record is refused too, since it could say anything.
        """
        self.check_none_withheld("snapshots", "records")
        for name in self.unreadable:
            if self.catalog.copy_of(name) is not None:  # authentic, so this is no mere damage
                raise self.unreadable[name]
        used = {feature for snapshot in self.snapshots.values() for feature in snapshot.features}
        if unknown := used - KNOWN_FEATURES:
            raise Unsupported(
                f"{self.store.url} uses features that this Ark lacks"
                f" ({', '.join(sorted(unknown))}), so it will not write there. Upgrade Ark."
            )

    def _put(self, name: str, body: bytes) -> None:
        sealed = seal_object(self.key, name, body)
        self.store.put(name, sealed)
        self._note(name, len(sealed), b"" if name.startswith("index/") else body)

    def _note(self, name: str, size: int, body: bytes) -> None:
        self.listed[name] = Stat(name, size, self.now())
        self.catalog.add(name, size, body)
        self.stored_bytes += size
        self._ledger = None

    def note_pack(self, name: str, size: int, table: Table) -> None:
        """Take in a pack that this process has stored."""
        self._note(name, size, model.encode(table))
        if name not in self.locator.tables:
            self.locator.add(name, table)

    def put_snapshot(self, snapshot: Snapshot) -> str:
        """Write the snapshot under a fresh name.

        A snapshot counts only once `commit` has kept it.
        """
        name = f"snapshots/{fresh_id()}"
        self._put(name, model.encode(snapshot))
        self.snapshots[name] = snapshot
        return name

    def put_record(self, record: Record) -> str:
        name = f"records/{type(record).__name__.lower()}-{fresh_id()}"
        record = record if record.time else replace(record, time=self.now())
        self._put(name, model.encode(record))
        self.records[name] = record
        if isinstance(record, Retire | Bad):
            self._apply_records()
        elif isinstance(record, Erase):
            self._known_erases.add(name)
        return name

    def put_index(self, group: Group) -> str:
        """Bundle all that is listed of one group. Snapshots and records go with "meta"."""
        self.load(group)
        bundle = self.catalog.bundle(group, self.listed)
        name = f"index/{group}-{fresh_id()}"
        self._put(name, model.encode({n: v for n, v in bundle.items() if n[:6] != "index/"}))
        return name
