"""Reading a repository's objects themselves, and working out what is wrong with them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import msgspec

from ark.copies import expected_objects
from ark.copies.expected_objects import Expected
from ark.errors import Damaged, DiskFault, Missing, StoreError, Unsupported
from ark.progress import Progress
from ark.repository import keys, model, pack
from ark.repository.catalog import Bundle, read_index
from ark.repository.crypto import Seal
from ark.repository.damage_impact import Impact, impacts
from ark.repository.needs import Needs
from ark.repository.records import Bad, Keep
from ark.repository.repo import Repository
from ark.repository.threads import CORES, in_parallel
from ark.store.base import Stat
from ark.text import count

LOOKS = 3  # a backup or prune that runs beside a look can make a sound repository seem damaged


class Damage(msgspec.Struct):
    objects: dict[str, str] = {}  # by name: what is wrong with it
    lost_chunks: set[bytes] = set()
    impacts: list[Impact] = []
    missing_snapshots: list[str] = []
    snapshots: int = 0  # how many were checked
    chunks: int = 0

    @property
    def summary(self) -> str:
        """Describe the damage in a few words, or return "" where all is sound."""
        hurt = [impact for impact in self.impacts if not impact.is_only_history]
        forgetful = [impact for impact in self.impacts if impact.is_only_history]
        lacks = "restores, but lacks" if len(forgetful) == 1 else "restore, but lack"
        parts = (
            (hurt, "snapshot", "cannot be restored in full"),
            (forgetful, "snapshot", f"{lacks} a part of the history of changes"),
            (self.missing_snapshots, "snapshot", "went missing"),
            (self.objects, "damaged or missing object", ""),
        )
        return "; ".join(f"{count(len(f), noun)} {end}".strip() for f, noun, end in parts if f)


class Inspection(msgspec.Struct):
    """`repository` has no cache, index or fallback. Each object is read once, however many looks.

    `chosen` says which packs to read whole. Those that a record calls bad are always read.
    An archived or forbidden object ends the look with the store's answer: it is no damage, and
    whatever depends on it would seem lost.
    """

    repository: Repository
    before: Expected
    _chosen: Callable[[str], bool]
    _progress: Progress
    read_bytes: int = 0
    faults: dict[str, str] = {}  # for each object that was read: what is wrong, if any
    _bad: set[tuple[str, bytes]] = set()  # pack and chunk id
    _on_tiny_chunks: threading.Lock = msgspec.field(default_factory=threading.Lock)

    def look(self) -> Damage:
        repository = self.repository
        for _ in range(LOOKS):
            listed = set(repository.listed)
            findings = self._look_once()
            if not findings.summary:
                break
            repository.refresh("index", "keys", "records", "snapshots", "packs")
            if repository.listed.keys() == listed:
                break
        return findings

    def is_sound(self, chunk_id: bytes) -> bool:
        locator = self.repository.locator
        # What this run has read beats a record: the fault may have been in an earlier reading.
        doubted = (slot for slot in locator.bad_slots(chunk_id) if slot.pack in self.faults)
        slots = (*locator.slots(chunk_id), *doubted)
        return any((slot.pack, chunk_id) not in self._bad for slot in slots)

    def _look_once(self) -> Damage:
        repository = self.repository
        repository.load("meta", "data")
        repository.check_understood()
        repository.check_none_withheld("packs")
        self._read_objects()
        snapshots = [saved.snapshot for saved in repository.ledger.kept()]
        needs = Needs.despite_damage(repository, snapshots)
        for error in repository.withheld.values():
            if not self._is_bad_sector(error):
                raise error
        self._read_objects()  # a pack in which the survey met damage
        lost = {chunk_id for chunk_id in needs.chunks if not self.is_sound(chunk_id)}
        lost |= needs.unreadable
        return Damage(
            objects=self._damaged_objects(),
            lost_chunks=lost,
            impacts=impacts(needs, snapshots, lost),
            missing_snapshots=sorted(expected_objects.missing_snapshots(repository, self.before)),
            snapshots=len(snapshots),
            chunks=len(needs.chunks),
        )

    def _damaged_objects(self) -> dict[str, str]:
        repository = self.repository
        found = {name: str(error) for name, error in repository.unreadable.items()}
        found |= {n: fault for n, fault in self.faults.items() if fault and n in repository.listed}
        gone = {*self.before.keys, *expected_objects.missing_records(repository, self.before)}
        for name in gone - repository.listed.keys():
            found[name] = f"{name} was there, and Ark did not remove it."
        settled = repository.written_off() | repository.revoked()
        found = {name: found[name] for name in sorted(found.keys() - settled)}
        standing = set(repository.key_names()) - settled
        if not standing and not any(name.startswith("keys/") for name in found):
            found["keys/"] = "No key is left, so no passphrase or recovery key opens this copy."
        return found

    def _read_objects(self) -> None:
        repository = self.repository
        doubted = {name for name, _ in repository.locator.bad} | repository.withheld.keys()
        doubted |= {bad.object for bad in repository.ledger.records(Bad)}
        packs = [s for s in repository.stats("packs") if s.name in repository.locator.tables]
        packs = [stat for stat in packs if stat.name in doubted or self._chosen(stat.name)]
        stats = [*repository.stats("keys"), *repository.stats("index"), *packs]
        if not (stats := [stat for stat in stats if stat.name not in self.faults]):
            return
        self._progress.stage("Verifying", sum(stat.size for stat in stats))
        workers = max(CORES, 4) if repository.is_remote else CORES
        for stat, fault in zip(stats, in_parallel(self._fault, stats, workers), strict=True):
            self.faults[stat.name] = fault
            self.read_bytes += stat.size
            self._progress.advance(stat.size)
        repository.locator.bad |= self._bad
        repository.chunks.found_bad |= self._bad

    def _fault(self, stat: Stat) -> str:
        store, key = self.repository.store, self.repository.key
        try:
            if stat.name.startswith("keys/"):
                keys.read_genuine(store, key, stat.name)
            elif stat.name.startswith("index/"):
                self._learn(read_index(store, key, stat))
            else:
                return self._pack_fault(stat.name)
        except (Damaged, Unsupported, Missing) as error:
            return str(error)
        return ""

    def _learn(self, index: Bundle) -> None:
        """An index shows what was kept once, even to a machine that never saw it."""
        settled = self.repository.written_off()
        for name, (_, body) in index.items():
            if name.startswith("records/keep-"):
                keep = model.decode(body, Keep, name)
                if keep.snapshot and keep.object not in settled:
                    self.before.snapshots[keep.object] = keep.snapshot

    def _pack_fault(self, name: str) -> str:
        repository = self.repository
        key, table = repository.key, repository.locator.tables[name]
        seal, fault = Seal(key.sealing, name, table.salt), ""
        read: Callable[[int, int], bytes | memoryview]
        try:
            data = repository.store.get(name)
        except StoreError as error:
            if not self._is_bad_sector(error):
                raise
            fault, read = str(error), partial(repository.store.get, name)
        else:
            view = memoryview(data)
            read = lambda offset, length: view[offset : offset + length]  # noqa: E731
            try:
                pack.check_frame(key, name, data, table)
            except (Damaged, Unsupported) as error:
                fault = str(error)
        bad = set()
        # Two threads that both work on tiny chunks take longer than one.
        are_tiny = pack.is_tiny(sum(table.lengths) / max(1, len(table.lengths)))
        with self._on_tiny_chunks if are_tiny else nullcontext():
            for chunk_id, offset, length in table.rows():
                try:
                    pack.expand(key, chunk_id, seal.decrypt(offset, read(offset, length)))
                except (Damaged, StoreError) as error:
                    if isinstance(error, StoreError) and not self._is_bad_sector(error):
                        raise
                    bad.add((name, chunk_id))
        self._bad.update(bad)
        return f"{name} is damaged in {count(len(bad), 'chunk')}." if bad else fault

    def _is_bad_sector(self, error: StoreError) -> bool:
        return type(error) in (StoreError, DiskFault) and not self.repository.is_remote
