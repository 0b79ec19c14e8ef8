"""What this machine saw in each copy, so that it notices what somebody else removed."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec
from blake3 import blake3

from ark.machine import homes
from ark.machine.machine import Machine, address
from ark.repository.records import (
    Confirm,
    Dismiss,
    Drop,
    Forget,
    Keep,
    Label,
    Pin,
    Restored,
    Revoke,
    Undone,
)
from ark.repository.repo import Repository
from ark.text import DAY
from ark.upkeep.doubts import written_off

_LASTING = (Label, Pin, Dismiss, Restored, Undone, Confirm, Revoke)


class Mark(NamedTuple):
    name: str
    snapshot: str  # that it speaks of, if any
    time: float


class Seen(msgspec.Struct):
    snapshots: dict[str, str] = {}  # by object name: the id of a snapshot that was kept
    records: dict[str, Mark] = {}  # by id
    keys: set[str] = set()
    heads: set[str] = set()  # the newest backups made here; filled in by `recall`
    given_up: set[str] = set()  # ids whose loss the user has accepted


def state_name(kind: str, machine: Machine, remote: str | None, repository_id: str) -> str:
    place = f"{address(machine.location(remote))} {repository_id}"
    return f"{kind}-{blake3(place.encode()).hexdigest(8)}"


def edit(machine: Machine, remote: str | None, repository_id: str) -> AbstractContextManager[Seen]:
    return machine.folder.edit(state_name("seen", machine, remote, repository_id), Seen)


def recall(machine: Machine, remote: str | None, repository: Repository) -> Seen:
    repository_id = repository.key.repository_id
    seen = machine.folder.load(state_name("seen", machine, remote, repository_id), Seen)
    # --repository may name a remote, which need not hold the newest backup yet.
    remotes = {address(machine.location(name)) for name in machine.settings.remotes}
    if address(machine.location(remote)) not in remotes:
        runs = (
            homes.runs(machine.folder, i.id, repository_id) for i in homes.known(machine.folder)
        )
        seen.heads = {each.head for each in runs if each.head}
    return seen


def note(machine: Machine, remote: str | None, repository: Repository) -> None:
    """Add what the repository holds now, and let go of what Ark itself has removed."""
    ledger, removed = repository.ledger, removed_snapshots(repository)
    settled = written_off(repository)
    with edit(machine, remote, repository.key.repository_id) as seen:
        seen.snapshots |= {k.object: s.snapshot.id for s in ledger.kept() for k in s.keeps}
        kept = {saved.snapshot.id for saved in ledger.kept()}
        gone = (removed | seen.given_up) - kept
        seen.snapshots = {name: id_ for name, id_ in seen.snapshots.items() if id_ not in gone}
        found = {
            record.id: Mark(name, getattr(record, "snapshot", ""), record.time)
            for name, record in repository.records.items()
            if isinstance(record, _LASTING) and name not in settled
        }
        found |= {id_: mark for id_, mark in seen.records.items() if mark.name not in settled}
        seen.records = {id_: mark for id_, mark in found.items() if _should_last(mark, kept)}
        seen.keys = (seen.keys | set(key_names(repository))) - revoked(repository) - settled


def _should_last(mark: Mark, kept: set[str]) -> bool:
    """A prune removes a label with its snapshot, and the other records after over a year."""
    return mark.snapshot in kept if mark.snapshot else time.time() - mark.time < 365 * DAY


def key_names(repository: Repository) -> list[str]:
    prefix = f"keys/{repository.key.repository_id}-"
    return sorted(name for name in repository.listed if name.startswith(prefix))


def has_a_key(repository: Repository) -> bool:
    """Whether the listing shows a key that a passphrase or recovery key could still open."""
    names = set(key_names(repository)) - revoked(repository)
    return any(repository.listed[name].size for name in names)


def revoked(repository: Repository) -> set[str]:
    return {record.key for record in repository.ledger.records(Revoke)}


def removed_snapshots(repository: Repository) -> set[str]:
    """Ids that were forgotten or dropped there at some time."""
    records: Iterable[Forget | Drop] = (
        *repository.ledger.records(Forget),
        *repository.ledger.records(Drop),
    )
    return {snapshot_id for record in records for snapshot_id in record.snapshots}


def ids_by_object(repository: Repository, seen: Seen) -> dict[str, str]:
    """Which snapshot each object is or was, as far as anything still says."""
    keeps = repository.ledger.records(Keep)
    return seen.snapshots | {keep.object: keep.snapshot for keep in keeps if keep.snapshot}


def missing_snapshots(repository: Repository, seen: Seen, *, settle: bool = False) -> set[str]:
    """Ids; an object's name where nothing says which snapshot it was.

    With `settle`, the records are read once more: a collector writes its drop record before it
    deletes, so a reading that follows the listing of snapshots has it.
    """
    keeps = repository.ledger.records(Keep)
    if settle:
        repository.refresh("records")
    ledger, ids = repository.ledger, ids_by_object(repository, seen)
    dropped = {name for drop in ledger.records(Drop) for name in drop.objects}
    accounted = repository.snapshots.keys() | dropped | written_off(repository)
    orphans = {ids.get(keep.object, keep.object) for keep in keeps if keep.object not in accounted}

    expected = {*seen.snapshots.values(), *seen.heads}
    for child in ledger.kept():
        if parent := ledger.saved.get(child.snapshot.parent):
            # A copy sends the newest first, so a parent that came later may still be on its way.
            born = min(repository.listed[name].modified for name in child.objects)
            names = (name for name in parent.objects if name not in dropped)
            if any(repository.listed[name].modified < born for name in names):
                expected.add(parent.snapshot.id)
    counting = {id_ for id_, saved in ledger.saved.items() if saved.kept or saved.trashed}
    return (orphans | (expected - removed_snapshots(repository))) - counting - seen.given_up


def vanished_objects(repository: Repository) -> set[str]:
    """Snapshot objects that a keep record names, and that no record accounts for."""
    dropped = {name for drop in repository.ledger.records(Drop) for name in drop.objects}
    named = {keep.object for keep in repository.ledger.records(Keep)}
    return named - repository.snapshots.keys() - dropped - written_off(repository)


def missing_records(repository: Repository, seen: Seen) -> set[str]:
    """The names of labels, pins and the like that went, and that no prune would remove."""
    present = {record.id for record in repository.records.values()}
    kept = {saved.snapshot.id for saved in repository.ledger.kept()}
    marks = (mark for record_id, mark in seen.records.items() if record_id not in present)
    return {mark.name for mark in marks if _should_last(mark, kept)}
