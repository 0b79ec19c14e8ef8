"""What this machine saw in each copy, so that it notices what somebody else removed."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from ark.machine import homes
from ark.machine.config import address
from ark.machine.copy import Copy, all_copies
from ark.repository.records import LASTING, Keep
from ark.repository.repo import Repository
from ark.text import DAY


class Mark(NamedTuple):
    name: str
    snapshot: str  # that it speaks of, if any
    time: float


class Expected(msgspec.Struct):
    snapshots: dict[str, str] = {}  # by object name: the id of a snapshot that was kept
    records: dict[str, Mark] = {}  # by id
    keys: set[str] = set()
    heads: set[str] = set()  # the newest backups made here; filled in by `recall`
    given_up: set[str] = set()  # ids whose loss the user has accepted


def edit(copy: Copy, repository_id: str) -> AbstractContextManager[Expected]:
    return copy.edit("seen", Expected, repository_id)


def recall(copy: Copy, repository: Repository) -> Expected:
    repository_id, folder = repository.key.repository_id, copy.opener.folder
    seen = copy.load("seen", Expected, repository_id)
    # --repository may name a remote, which need not hold the newest backup yet.
    remotes = {address(other.location) for other in all_copies(copy.opener)[1:]}
    if address(copy.location) not in remotes:
        heads = (homes.runs(folder, home.id, repository_id).head for home in homes.known(folder))
        seen.heads = set(filter(None, heads))
    return seen


def note(copy: Copy, repository: Repository) -> None:
    """Add what the repository holds now, and let go of what Ark itself has removed."""
    ledger, removed = repository.ledger, set(repository.ledger.removed_at())
    settled = repository.written_off()
    with edit(copy, repository.key.repository_id) as seen:
        seen.snapshots |= {k.object: s.snapshot.id for s in ledger.kept() for k in s.keeps}
        kept = ledger.kept_ids()
        gone = (removed | seen.given_up) - kept
        seen.snapshots = {name: id_ for name, id_ in seen.snapshots.items() if id_ not in gone}
        found = {
            record.id: Mark(name, getattr(record, "snapshot", ""), record.time)
            for name, record in repository.records.items()
            if isinstance(record, LASTING) and name not in settled
        }
        found |= {id_: mark for id_, mark in seen.records.items() if mark.name not in settled}
        seen.records = {
            id_: mark for id_, mark in found.items() if _should_last(mark, kept, repository.now())
        }
        seen.keys = (seen.keys | set(repository.key_names())) - repository.revoked() - settled


def _should_last(mark: Mark, kept: set[str], now: float) -> bool:
    """A prune removes a label with its snapshot, and the other records after over a year."""
    return mark.snapshot in kept if mark.snapshot else now - mark.time < 365 * DAY


def has_a_key(repository: Repository) -> bool:
    """Whether the listing shows a key that a passphrase or recovery key could still open."""
    return any(repository.listed[name].size for name in repository.standing_keys())


def ids_by_object(repository: Repository, seen: Expected) -> dict[str, str]:
    """Which snapshot each object is or was, as far as anything still says."""
    keeps = repository.ledger.records(Keep)
    return seen.snapshots | {keep.object: keep.snapshot for keep in keeps if keep.snapshot}


def missing_snapshots(repository: Repository, seen: Expected, *, settle: bool = False) -> set[str]:
    """Return the ids of missing snapshots, or the object's name where nothing gives the id.

    With `settle`, the records are read once more: a collector writes its drop record before it
    deletes, so a reading that follows the listing of snapshots has it.
    """
    keeps = repository.ledger.records(Keep)
    if settle:
        repository.refresh("records")
    ledger, ids = repository.ledger, ids_by_object(repository, seen)
    dropped = repository.dropped()
    orphans = {ids.get(name, name) for name in repository.vanished(keeps)}
    expected = {*seen.snapshots.values(), *seen.heads}
    for child in ledger.kept():
        if parent := ledger.saved.get(child.snapshot.parent):
            # A copy sends the newest first, so a parent that came later may still be on its way.
            born = min(repository.listed[name].modified for name in child.objects)
            names = (name for name in parent.objects if name not in dropped)
            if any(repository.listed[name].modified < born for name in names):
                expected.add(parent.snapshot.id)
    counting = {id_ for id_, saved in ledger.saved.items() if saved.counts}
    return (orphans | (expected - repository.ledger.removed_at().keys())) - counting - seen.given_up


def missing_records(repository: Repository, seen: Expected) -> set[str]:
    """The names of labels, pins and the like that went, and that no prune would remove."""
    present = {record.id for record in repository.records.values()}
    kept = repository.ledger.kept_ids()
    marks = (mark for record_id, mark in seen.records.items() if record_id not in present)
    return {mark.name for mark in marks if _should_last(mark, kept, repository.now())}
