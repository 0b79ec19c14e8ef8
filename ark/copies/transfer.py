"""Copy what the other side lacks. It serves push and pull, and never deletes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from ark.errors import Damaged, Missing, StoreError, Unsupported, Withheld
from ark.progress import SILENT, Progress
from ark.prune.retention import worth_copying
from ark.repository import erases, keys
from ark.repository.commit import commit, copy_chunks, record_bad_chunks
from ark.repository.damage_impact import impacts
from ark.repository.ledger import Saved
from ark.repository.model import KNOWN_FEATURES, Snapshot
from ark.repository.needs import Needs
from ark.repository.pack import Group, group_of
from ark.repository.records import OF_A_HOME, Bad, Keep, Label, Pin, Record, Revoke
from ark.repository.repo import Repository
from ark.repository.vouched import NO_BASELINE, Baseline, Vouched
from ark.store.base import Stat
from ark.text import count, some

# Each batch costs three listings, and an interruption loses none that went before.
BATCH_SNAPSHOTS = 32


class Copied(msgspec.Struct):
    snapshots: int = 0
    stored_bytes: int = 0
    damaged: list[str] = []  # snapshots that no copy can supply whole
    unsupported: list[str] = []  # those that need a later Ark
    damaged_keys: list[str] = []
    unerased: int = 0  # snapshots that may hold what was erased from the destination
    withheld: Withheld | None = None  # why the source did not give all that was wanted

    @property
    def error(self) -> str | None:
        said = [
            f"{count(len(names), noun)} could not be copied ({some([n[:8] for n in names])}). {why}"
            for names, noun, why in (
                (self.damaged, "damaged snapshot", "Run: ark repair"),
                (self.unsupported, "snapshot", "Upgrade Ark."),
                ([name[-16:] for name in self.damaged_keys], "damaged key", "Run: ark repair"),
            )
            if names
        ]
        if self.unerased:
            said.append(
                f"Ark left {count(self.unerased, 'snapshot')} behind, so as not to bring back what"
                " was erased. Run the same `ark erase` again while both copies can be reached or,"
                " to copy them as they are, add --despite-erase."
            )
        if self.withheld:
            said.append(f"Not everything could be copied. {self.withheld}")
        return " ".join(said) or None


def transfer(
    source: Repository,
    destination: Repository,
    progress: Progress = SILENT,
    *,
    thorough: bool = False,
    unerased: Collection[str] = (),
) -> Copied:
    """Copy what the destination lacks, except of the homes whose ids are in `unerased`.

    With `thorough`, shared snapshots also get lost chunks back.
    """
    if source.key.repository_id != destination.key.repository_id:
        raise Unsupported(
            f"{source.store.url} and {destination.store.url} are different repositories,"
            " and Ark never mixes two."
        )
    destination.check_understood()
    before = destination.stored_bytes
    copied = Copied(damaged_keys=copy_keys(source, destination))
    held = destination.ledger.kept_ids()
    unreadable = source.unreadable
    damaged = unreadable.keys() - source.withheld.keys()
    lost = {keep.snapshot for keep in source.ledger.records(Keep) if keep.object in damaged}
    copied.damaged += sorted(lost - held - source.ledger.saved.keys())
    wanted = _wanted(source, destination)
    copied.unerased = sum(snapshot.home in unerased for snapshot in wanted)
    wanted = [snapshot for snapshot in wanted if snapshot.home not in unerased]
    erases.inherit(source, destination)
    copied.unsupported = [s.id for s in wanted if not KNOWN_FEATURES.issuperset(s.features)]
    wanted = [snapshot for snapshot in wanted if snapshot.id not in copied.unsupported]

    for batch in _batches(wanted, destination):
        baseline = _baseline(source, destination, batch[-1].home)
        whole, needed = copy_content(source, destination, batch, progress, baseline)
        ids = {snapshot.id for snapshot in whole}
        copied.damaged += [snapshot.id for snapshot in batch if snapshot.id not in ids]
        if whole:
            # Before the keep records, so that no prune finds a pinned snapshot without its pin.
            copy_records(source, destination, ids, unerased)
            commit(destination, whole, needed, source, baseline=baseline)
            copied.snapshots += len(ids - held)
    copy_records(source, destination, held | destination.ledger.kept_ids(), unerased)

    for name, error in source.withheld.items():
        # What a withheld pack keeps from being copied is not known to be damaged.
        if name.startswith("packs/") and copied.damaged and not source.chunks.found_bad:
            copied.damaged, copied.withheld = [], error
        elif name.startswith("keys/") or (name in unreadable and not name.startswith("packs/")):
            copied.withheld = error
    if copied.snapshots:
        _write_off_replaced(destination)
    if thorough:
        # The other side's revision of a snapshot could hold what was erased from this one.
        theirs = (saved.snapshot for saved in source.ledger.kept() if saved.snapshot.id in held)
        ours = destination.ledger.saved
        shared = [each for each in theirs if each.id in ours and ours[each.id].snapshot == each]
        copy_content(source, destination, shared, progress)
    with suppress(StoreError):  # the source may be read-only
        record_bad_chunks(source)
    copied.stored_bytes = destination.stored_bytes - before
    return copied


def _write_off_replaced(repository: Repository) -> None:
    """A snapshot's object that somebody removed would stop each prune, though it is back."""
    if vanished := repository.vanished():
        back, keeps = repository.ledger.kept_ids(), repository.ledger.records(Keep)
        for name in sorted(vanished & {keep.object for keep in keeps if keep.snapshot in back}):
            if name not in repository.listed and _is_absent(repository, name):
                repository.put_record(Bad(object=name))


def _is_absent(repository: Repository, name: str) -> bool:
    """Ask the store itself, as another writer may have stored the object since the listing."""
    try:
        repository.store.stat(name)
    except Missing:
        return True
    return False


def _wanted(source: Repository, destination: Repository) -> list[Snapshot]:
    there, removed_at = destination.ledger, destination.ledger.removed_at()
    known = {record.id for record in destination.records.values()}
    chosen: list[Snapshot] = []
    candidates: list[Saved] = []
    for saved in source.ledger.kept():
        held = there.saved.get(snapshot_id := saved.snapshot.id)
        marks = _user_marks(source, saved, known)
        if held and held.kept:
            # A pin goes with a keep record of its own, which a prune under way cannot cancel.
            chosen += [saved.snapshot] * bool(marks)
        elif snapshot_id in removed_at:
            chosen += [saved.snapshot] * any(m.time > removed_at[snapshot_id] for m in marks)
        elif held:  # an interrupted copy left it, and its chunks are there already
            chosen.append(saved.snapshot)
        else:
            candidates.append(saved)
    worth = worth_copying(source, destination, destination.now()) if candidates else set()
    return chosen + [saved.snapshot for saved in candidates if saved.snapshot.id in worth]


def _user_marks(source: Repository, saved: Saved, known: Collection[str]) -> list[Record]:
    """The user's labels and standing pins on that snapshot, but for the `known` ones."""
    marks: list[Record] = [label for label in saved.labels if not label.by_agent]
    if saved.pinned:
        marks += [pin for pin in source.ledger.records(Pin) if pin.snapshot == saved.snapshot.id]
    return [mark for mark in marks if mark.id not in known]


def _batches(snapshots: list[Snapshot], destination: Repository) -> Iterator[list[Snapshot]]:
    """Each writer's newest first, then the rest from new to old.

    A batch is kept from old to new, and the first finishes what an interrupted copy began. So a
    parent that was stored before its child always counts, and verify can take it for loss if not.
    """
    ordered = sorted(snapshots, key=lambda snapshot: (snapshot.sequence, snapshot.time))
    first = {s.id for s in {s.writer: s for s in ordered if s.in_chain}.values()}
    first |= destination.ledger.saved.keys()
    if batch := [snapshot for snapshot in ordered if snapshot.id in first]:
        yield batch
    rest = [snapshot for snapshot in ordered if snapshot.id not in first]
    for end in range(len(rest), 0, -BATCH_SNAPSHOTS):
        yield rest[max(0, end - BATCH_SNAPSHOTS) : end]


def _baseline(source: Repository, destination: Repository, home: str) -> Baseline:
    """The trees are compared in the source, so it must still have the baseline's."""
    baseline = Vouched(destination).baseline(home)
    return baseline if any(map(baseline.is_of, source.snapshots.values())) else NO_BASELINE


def _group_in(source: Repository, chunk_id: bytes) -> Group:
    """A checkpoint's chunks all lie in meta packs, so its push reads no data pack's table."""
    source.load("meta")
    name = source.locator.secure_pack(chunk_id)
    return group_of(name) if name else "data"


def copy_content(
    source: Repository,
    destination: Repository,
    snapshots: list[Snapshot],
    progress: Progress,
    baseline: Baseline = NO_BASELINE,
) -> tuple[list[Snapshot], set[bytes]]:
    """Send their chunks. Returns the snapshots that are then whole, and all that those need."""
    vouched = Vouched(destination).pages
    needs = Needs.despite_damage(source, snapshots, vouched, baseline)
    wanted = needs.chunks - needs.unreadable
    lacking = [c for c in wanted if not destination.has(c, _group_in(source, c))]
    lost = set(needs.unreadable)
    if lacking:
        slots = (next(source.locator.slots(c), None) for c in lacking if source.can_read(c))
        total = sum(slot.length for slot in slots if slot)
        progress.stage(f"Copying to {destination.store.url}", total)
        lost.update(copy_chunks(source, destination, lacking, progress))
    if not lost:
        return snapshots, needs.chunks
    hurt = {harm.snapshot.id for harm in impacts(needs, snapshots, lost)}
    whole = [snapshot for snapshot in snapshots if snapshot.id not in hurt]
    return whole, Needs.despite_damage(source, whole, vouched, baseline).chunks


def copy_records(
    source: Repository,
    destination: Repository,
    snapshots: Collection[str],
    unerased: Collection[str] = (),
) -> None:
    """Copy the given snapshots' labels and pins, and all dismissals, restores and policies.

    Those of the homes in `unerased` stay behind.
    """
    snapshots = set(snapshots) - {s.id for s in source.snapshots.values() if s.home in unerased}
    known = {record.id for record in destination.records.values()}
    for record in sorted(source.records.values(), key=lambda record: record.time):
        marks = isinstance(record, Label | Pin) and record.snapshot in snapshots
        is_of_home = isinstance(record, OF_A_HOME) and record.home not in unerased
        if record.id not in known and (marks or is_of_home):
            destination.put_record(record)
            known.add(record.id)


def copy_keys(source: Repository, destination: Repository) -> list[str]:
    """Keys, then their removals. Returns the keys that are damaged in the source."""
    removed = source.revoked() | destination.revoked()
    damaged = []
    for name in source.key_names():
        if name not in destination.listed and name not in removed:
            try:
                copy_key(source, destination, name)
            except (Damaged, Unsupported, Missing):
                damaged.append(name)
            except Withheld as error:
                source.withheld[name] = error
    copy_revokes(source, destination)
    return damaged


def copy_revokes(source: Repository, destination: Repository) -> None:
    for record in source.ledger.records(Revoke):
        if record.key not in destination.revoked():
            destination.put_record(record)


def copy_key(source: Repository, destination: Repository, name: str) -> None:
    """A key has the same name and the same bytes in every copy."""
    data = msgspec.json.encode(keys.read_genuine(source.store, source.key, name))
    destination.store.put(name, data)
    destination.listed[name] = Stat(name, len(data), destination.now())
    destination.stored_bytes += len(data)
