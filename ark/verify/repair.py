"""Mending one copy from the others, from the cache and from the live home. It only adds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ark.copies import expected_objects
from ark.copies.transfer import copy_key, copy_records, copy_revokes
from ark.errors import ArkError, Missing, Unreadable, Unsupported
from ark.machine.copy import Copy, all_copies
from ark.progress import SILENT, Progress
from ark.repository import erases, model
from ark.repository.commit import commit, copy_chunks
from ark.repository.damage_impact import impacts
from ark.repository.model import Snapshot
from ark.repository.needs import Needs
from ark.repository.records import ANY_RECORD, Bad, Drop, Forget, Keep, Retire, Revoke
from ark.repository.repo import Repository
from ark.repository.withheld import first_withheld
from ark.verify import cached_metadata
from ark.verify.inspection import Damage, Inspection
from ark.verify.rebuild_from_home import Regrower
from ark.verify.run import inspect, open_bare, record_damage, remember

# Losing one of these only keeps more for longer.
_DISPENSABLE = ("forget", "drop", "retire", "bad", "confirm")


class Repaired(msgspec.Struct):
    url: str
    found: Damage
    left: Damage  # what is beyond recovery
    # This counts by noun: chunk, snapshot, record, key or index.
    mended: Counter[str] = msgspec.field(default_factory=Counter)
    from_home: int = 0  # chunks among them
    unreachable: dict[str, str] = {}  # by URL: why it could not help


def repair(copy: Copy, progress: Progress = SILENT) -> Repaired:
    inspection = inspect(copy, lambda _: True, progress)
    with inspection.repository as repository:
        found = inspection.look()
        result = Repaired(repository.store.url, found, found)
        if found.summary or repository.vanished():
            record_damage(copy.opener.folder, repository)
            progress.stage("Mending")
            _Mender(copy, inspection, result).mend()
            result.left = inspection.look()
        remember(copy, inspection, result.left)
    return result


def write_off(copy: Copy, findings: Damage) -> None:
    """Accept the loss of the damaged objects and missing snapshots, so that none blocks a prune."""
    before = expected_objects.recall(copy, copy.open())
    with open_bare(copy) as repository:
        repository.check_understood()
        ids = expected_objects.ids_by_object(repository, before)
        missing = set(findings.missing_snapshots)
        gone = {name for name in repository.vanished() if ids.get(name, name) in missing}
        for name in sorted((findings.objects.keys() - {"keys/"}) | gone):
            _write_off(repository, name)
    with expected_objects.edit(copy, repository.key.repository_id) as state:
        state.given_up |= missing


def _write_off(repository: Repository, name: str) -> None:
    if name.startswith("packs/") and name not in repository.locator.retired:
        repository.put_record(Retire(packs=(name,)))
    if name.startswith("records/retire-") and name in repository.listed:
        # Another machine may have read it, and it could name any pack that is older.
        written = repository.listed[name].modified
        older = (stat.name for stat in repository.stats("packs") if stat.modified <= written)
        repository.put_record(Retire(packs=tuple(older)))
    repository.put_record(Bad(object=name))


def _kind(record_name: str) -> str:
    return record_name.removeprefix("records/").partition("-")[0]


class _Mender:
    """Each step can be repeated, and an object is written off only after its mend is stored."""

    def __init__(self, copy: Copy, inspection: Inspection, result: Repaired) -> None:
        self._config = copy.opener.config
        self._inspection = inspection
        self._repository = inspection.repository
        self._result = result
        self._others: list[Repository] = []
        for each in all_copies(copy.opener):
            try:
                other = each.open() if each.name != copy.name else None
            except ArkError as error:
                result.unreachable[each.location.url] = str(error)
                continue
            if other and other.key.repository_id == self._repository.key.repository_id:
                self._others.append(other)

    def _damaged(self, folder: str) -> list[str]:
        return [name for name in self._result.found.objects if name.startswith(folder + "/")]

    def mend(self) -> None:
        self._mend_keys()
        records = set(self._damaged("records")) - self._recall_records()
        returning = self._find_snapshots(any(_kind(name) == "keep" for name in records))
        settled = self._fetch_records(records, returning)
        lost = self._mend_chunks([*self._repository.snapshots.values(), *returning.values()])
        settled += self._keep_again(returning, lost)
        settled += self._replaced_keeps(records) + self._spent_packs(lost)
        for group in ("meta", "data"):
            if names := [n for n in self._damaged("index") if n.startswith(f"index/{group}-")]:
                self._repository.put_index(group)
                self._result.mended["index"] += len(names)
                settled += names
        for name in sorted(set(settled)):
            _write_off(self._repository, name)
        for other in self._others:  # so that nobody gives up what that copy could still supply
            if withheld := first_withheld(other.withheld.values()):
                self._result.unreachable[other.store.url] = str(withheld)

    def _mend_keys(self) -> None:
        repository = self._repository
        damaged = self._damaged("keys")
        for other in self._others:
            for record in other.ledger.records(Revoke):
                if record.key in damaged and record.key not in repository.revoked():
                    repository.put_record(record)
        for other in self._others:
            removed = repository.revoked() | other.revoked()
            for name in sorted(set(other.key_names()) - removed):
                if self._inspection.faults.get(name) or name not in repository.listed:
                    with suppress(Unreadable, Unsupported, Missing):
                        copy_key(other, repository, name)
                        self._inspection.faults.pop(name, None)
                        self._result.mended["key"] += 1

    def _recall_records(self) -> set[str]:
        """Store again the damaged records that the cache or an index holds.

        Return their old names.
        """
        repository, damaged = self._repository, self._damaged("records")
        bodies = cached_metadata.remembered(self._config.folder, repository, damaged)
        for name, body in bodies.items():
            record = model.decode(body, ANY_RECORD, name)
            if all(record.id != known.id for known in repository.records.values()):
                repository.put_record(record)
                self._result.mended["record"] += 1
            repository.put_record(Bad(object=name))
        return set(bodies)

    def _fetch_records(self, damaged: set[str], returning: Collection[str]) -> list[str]:
        """Fetch records from the other copies.

        Return the damaged records that are no longer needed.
        """
        repository = self._repository
        before = set(repository.records)
        for other in self._others if damaged or returning else ():
            unerased = erases.unerased_homes(other, repository)
            copy_records(other, repository, {*repository.ledger.saved, *returning}, unerased)
            copy_revokes(other, repository)
        # Another copy has its records under other names, so only their kinds can be matched.
        supplied = Counter(map(_kind, repository.records.keys() - before))
        self._result.mended["record"] += supplied.total()
        wanted = Counter(map(_kind, damaged))
        present = {record.id for record in repository.records.values()}
        known = {m.name: id_ in present for id_, m in self._inspection.before.records.items()}
        return [
            name
            for name in damaged
            if _kind(name) in _DISPENSABLE
            or known.get(name, supplied[_kind(name)] >= wanted[_kind(name)])
        ]

    def _replaced_keeps(self, damaged: set[str]) -> list[str]:
        """The damaged keep records, if as many objects that no record names count again."""
        ledger = self._repository.ledger
        named = {keep.object for keep in ledger.records(Keep)}
        explained = [name for saved in ledger.kept() for name in saved.objects if name not in named]
        keeps = [name for name in damaged if _kind(name) == "keep"]
        return keeps if len(keeps) <= len(explained) else []

    def _find_snapshots(self, keeps_are_lost: bool) -> dict[str, Snapshot]:
        """Find, by id, a copy of each snapshot that should count and does not."""
        repository, before = self._repository, self._inspection.before
        ledger = repository.ledger
        names = {*expected_objects.ids_by_object(repository, before), *self._damaged("snapshots")}
        names = names.union(k.object for k in ledger.records(Keep)) - repository.snapshots.keys()
        available: dict[str, Snapshot] = {}
        for other in self._others:
            unerased = erases.unerased_homes(other, repository)
            theirs = (saved.snapshot for saved in other.ledger.saved.values())
            available |= {each.id: each for each in theirs if each.home not in unerased}
        bodies = cached_metadata.remembered(self._config.folder, repository, names)
        remembered = {name: model.decode(body, Snapshot, name) for name, body in bodies.items()}
        for name, snapshot in sorted(remembered.items(), key=lambda row: row[1].revision):
            available[snapshot.id], before.snapshots[name] = snapshot, snapshot.id
        available |= {id_: saved.snapshot for id_, saved in ledger.saved.items()}

        wanted = expected_objects.missing_snapshots(repository, before)
        if keeps_are_lost:
            dropped = repository.dropped()
            unkept = (s for s in ledger.saved.values() if not s.counts)
            wanted |= {s.snapshot.id for s in unkept if not dropped.issuperset(s.objects)}
        return {id_: available[id_] for id_ in sorted(wanted) if id_ in available}

    def _mend_chunks(self, snapshots: list[Snapshot]) -> set[bytes]:
        """Store lost chunks again from every source, and return the chunks that no source has."""
        repository, result = self._repository, self._result
        donors = [repository, self._with_lost_tables(), *self._others]
        damaged, asked, stored = set(self._damaged("packs")), set[bytes](), set[bytes]()
        regrower = Regrower(self._config, repository)

        def is_safe(chunk_id: bytes) -> bool:
            return any(slot.pack not in damaged for slot in repository.locator.slots(chunk_id))

        while True:  # a mended tree shows what else is needed, and where it lies
            needs = Needs.despite_damage(repository, snapshots)
            needed = needs.chunks | needs.unreadable
            lost = {c for c in needed if c in needs.unreadable or not self._inspection.is_sound(c)}
            wanted = (lost | {c for c in needed if not is_safe(c)}) - stored
            taken: set[bytes] = set()
            for donor in donors:
                taken |= self._take(donor, wanted - asked - taken)
            asked |= wanted
            rest = wanted - taken
            grown = regrower.regrow(impacts(needs, snapshots, rest), rest, needs.unreadable)
            if not taken and not grown:
                return lost
            stored |= taken | grown
            result.from_home += len(grown)
            result.mended["chunk"] += len(lost & (taken | grown))

    def _take(self, donor: Repository, wanted: set[bytes]) -> set[bytes]:
        try:
            here = {c for c in wanted if donor.can_read(c) or donor.locator.bad_slots(c)}
            return here - copy_chunks(donor, self._repository, here).keys()
        except ArkError as error:
            if donor not in self._others or error.store_url != donor.store.url:
                raise
            self._result.unreachable[donor.store.url] = str(error)
            return set()

    def _with_lost_tables(self) -> Repository:
        """The same store, for what is still readable in packs whose own table is not."""
        repository = self._repository
        donor = Repository(repository.store, repository.key, ())
        for name, table in cached_metadata.lost_tables(self._config.folder, repository).items():
            donor.locator.add(name, table)
        return donor

    def _keep_again(self, returning: dict[str, Snapshot], lost: set[bytes]) -> list[str]:
        """Returns the objects that this makes needless."""
        repository = self._repository
        ids = expected_objects.ids_by_object(repository, self._inspection.before)
        forgets = {id_: f for f in repository.ledger.records(Forget) for id_ in f.keeps}
        keeps = repository.ledger.records(Keep)
        standing = {ids.get(keep.object) for keep in keeps if keep.id not in forgets}
        trash = {ids.get(keep.object): forgets[keep.id] for keep in keeps if keep.id in forgets}
        kept = []
        for snapshot in sorted(returning.values(), key=lambda snapshot: snapshot.sequence):
            if snapshot.id in trash and snapshot.id not in standing:
                self._back_into_trash(snapshot, trash[snapshot.id])
            else:
                kept.append(snapshot)
        if kept:
            # One that lacks a chunk comes back too: all else in it can still be restored.
            needs = Needs.despite_damage(repository, kept)
            commit(repository, kept, needs.chunks - lost)
        self._result.mended["snapshot"] += len(returning)

        counting = {id_ for id_, s in repository.ledger.saved.items() if s.counts}
        counting |= {id_ for drop in repository.ledger.records(Drop) for id_ in drop.snapshots}
        gone = repository.vanished() | set(self._damaged("snapshots"))
        return [name for name in gone if ids.get(name) in counting]

    def _back_into_trash(self, snapshot: Snapshot, forget: Forget) -> None:
        keep = Keep(object=self._repository.put_snapshot(snapshot), snapshot=snapshot.id)
        again = Forget(keeps=(keep.id,), snapshots=(snapshot.id,), by_user=forget.by_user)
        self._repository.put_record(replace(again, time=forget.time))
        self._repository.put_record(keep)

    def _spent_packs(self, lost: set[bytes]) -> list[str]:
        """The damaged packs, once nothing is lost that could lie in one or hide what does."""
        if lost or expected_objects.missing_snapshots(self._repository, self._inspection.before):
            return []
        return self._damaged("packs")
