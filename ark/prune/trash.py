"""Forgetting, undeleting and pinning, and the collector's first step: emptying the trash."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ark.grouping import grouped
from ark.prune import preconditions
from ark.prune.deletion import Deleter
from ark.prune.retention import held_by_user
from ark.repository.commit import commit
from ark.repository.ledger import Saved
from ark.repository.needs import Needs
from ark.repository.records import Drop, Forget, Keep, Pin
from ark.repository.repo import Repository
from ark.text import DAY

TRASH_SECONDS = 7 * DAY
ABANDONED_SECONDS = DAY  # a snapshot not kept by then has lost its writer


class Expired(NamedTuple):
    """Snapshot objects that may go, as of one reading of the records."""

    objects: frozenset[str]
    keeps: frozenset[str]  # ids of the keep records that named them in that reading
    trash: tuple[Saved, ...]


def keeps_by_object(repository: Repository) -> dict[str, list[str]]:
    by_object = grouped(repository.ledger.records(Keep), lambda keep: keep.object)
    return {name: [keep.id for keep in keeps] for name, keeps in by_object.items()}


def forget(
    repository: Repository,
    snapshots: Collection[Saved],
    *,
    by_user: bool = False,
    skip_trash: bool = False,
) -> None:
    """Put the snapshots in the trash, by cancelling the keep records that they were seen with.

    A later pin or undelete writes a new keep record, and so wins.
    """
    repository.check_understood()
    keeps = [keep.id for saved in snapshots for keep in saved.keeps]
    if trashed := [saved for saved in snapshots if not saved.kept]:
        by_object = keeps_by_object(repository)
        keeps += [k for saved in trashed for name in saved.objects for k in by_object.get(name, ())]
    ids = tuple(saved.snapshot.id for saved in snapshots)
    repository.put_record(
        Forget(keeps=tuple(keeps), snapshots=ids, by_user=by_user, skip_trash=skip_trash)
    )


def undelete(repository: Repository, saved: Saved) -> None:
    """Keep the snapshot afresh, as any writer would, since a collector may be deleting it right
    now.
    """
    commit(repository, [saved.snapshot], Needs.strict(repository, [saved.snapshot]).chunks)


def pin(repository: Repository, saved: Saved) -> None:
    repository.check_understood()
    # The pin comes first, so that a prune that sees the new keep record sees the pin too.
    repository.put_record(Pin(snapshot=saved.snapshot.id, time=_after_pins(repository, saved)))
    undelete(repository, saved)


def unpin(repository: Repository, saved: Saved) -> None:
    repository.check_understood()
    moment = _after_pins(repository, saved)
    repository.put_record(Pin(snapshot=saved.snapshot.id, pinned=False, time=moment))


def _after_pins(repository: Repository, saved: Saved) -> float:
    """Return a time after every pin record of the snapshot, even one from a clock that ran ahead.

    The latest of those records says whether the snapshot is pinned.
    """
    pins = (p for p in repository.ledger.records(Pin) if p.snapshot == saved.snapshot.id)
    return max([repository.now(), *(record.time + 0.001 for record in pins)])


def wrongly_trashed(saved: Saved) -> bool:
    """Whether retention forgot the snapshot before it saw the user's pin or label."""
    return saved.trashed and not saved.forgets[-1].by_user and held_by_user(saved) is not None


def expired(repository: Repository, now: float, abandoned_seconds: float) -> Expired:
    ledger, listed = repository.ledger, repository.listed
    by_object, written_off = keeps_by_object(repository), repository.written_off()
    # The store's clock counts too: the machine that forgot may have had a slow one.
    stored_at = {
        record.id: listed[name].modified
        for name, record in repository.records.items()
        if isinstance(record, Forget)
    }
    objects = {n for n in written_off if n.startswith("snapshots/") and n in listed}
    objects -= repository.snapshots.keys()
    trash, never_kept = [], set()
    for saved in ledger.saved.values():
        if saved.trashed and not wrongly_trashed(saved):
            last = saved.forgets[-1]
            if last.skip_trash or now - max(last.time, stored_at[last.id]) >= TRASH_SECONDS:
                trash.append(saved)
                objects.update(name for name in saved.objects if name in by_object)
        if any(keep.object not in written_off for keep in saved.keeps):
            objects.update(written_off.intersection(saved.objects))
        objects.update(saved.outdated)
        for name in saved.objects:
            if name not in by_object and now - listed[name].modified >= abandoned_seconds:
                objects.add(name)
                if not saved.kept:
                    never_kept.add(name)
    preconditions.check_never_kept(repository, never_kept - repository.dropped())
    keeps = frozenset(keep for name in objects for keep in by_object.get(name, ()))
    return Expired(frozenset(objects), keeps, tuple(trash))


def among(repository: Repository, snapshot_ids: Iterable[str]) -> Expired:
    """Choose the named snapshots that are in the trash, however briefly they have been there."""
    by_object = keeps_by_object(repository)
    found = (repository.ledger.saved.get(snapshot_id) for snapshot_id in snapshot_ids)
    trash = tuple(saved for saved in found if saved and saved.trashed)
    objects = frozenset(name for saved in trash for name in saved.objects if name in by_object)
    return Expired(objects, frozenset(k for name in objects for k in by_object[name]), trash)


def drop(repository: Repository, going: Expired, deleter: Deleter) -> list[str]:
    """Delete expired snapshot objects, which is the first of the collector's six steps.

    Return the ids of the snapshots that left the trash.
    """
    if not going.objects:
        return []
    # A drop record from an earlier, interrupted run serves as well as a new one.
    fresh = going.objects - repository.dropped()
    named = {i for record in repository.ledger.records(Drop) for i in record.snapshots}
    trash = [s for s in going.trash if s.snapshot.id not in named or fresh.intersection(s.objects)]
    if fresh or trash:
        by_user = _ids(saved for saved in trash if saved.forgets[-1].by_user)
        repository.put_record(
            Drop(objects=tuple(sorted(fresh)), snapshots=_ids(trash), by_user=by_user)
        )
    gone = deleter.delete(going.objects - _wanted_again(repository, going))
    return [saved.snapshot.id for saved in going.trash if not gone.isdisjoint(saved.objects)]


def _wanted_again(repository: Repository, going: Expired) -> set[str]:
    """Read the records again, and name the objects that a writer has kept meanwhile.

    The drop record is stored by now, so a writer either sees that record or is seen here.
    """
    repository.refresh("records")
    preconditions.check_readable(repository)
    ledger = repository.ledger
    wanted = {keep.object for keep in ledger.records(Keep) if keep.id not in going.keeps}
    for earlier in going.trash:
        if (saved := ledger.saved.get(earlier.snapshot.id)) and wrongly_trashed(saved):
            wanted.update(saved.objects)
    return wanted


def _ids(snapshots: Iterable[Saved]) -> tuple[str, ...]:
    return tuple(saved.snapshot.id for saved in snapshots)
