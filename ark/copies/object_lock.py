"""Extending Object Lock. An upload locks its object, and this keeps it so while it is needed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ark.errors import Missing
from ark.machine.copy import Copy
from ark.progress import SILENT, Progress
from ark.prune.spent_records import superseded_indexes
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.threads import in_parallel
from ark.store.registry import backend
from ark.text import DAY

# A lock is renewed to its full length once less than this share of it is left. So each object
# costs a few requests four times in a lock's length, and never is locked for longer than asked.
RENEW_BELOW = 0.75
LIST_WORTH_OBJECTS = 8  # with fewer, asking for each name's versions takes fewer requests
WORKERS = 8


class _Locks(msgspec.Struct):
    until: dict[str, float] = {}  # by object, as the store confirmed it
    released: set[str] = set()  # retired packs that hold nothing that is needed


def extend_locks(copy: Copy, repository: Repository, progress: Progress = SILENT) -> float | None:
    """Renew the locks that are due, and return the earliest end. With none due, no request."""
    location, now, repository_id = copy.location, repository.now(), repository.key.repository_id
    locks = copy.load("locks", _Locks, repository_id)
    soon = now + RENEW_BELOW * location.lock_days * DAY
    locks.released &= repository.locator.retired
    needed = set(_needed(repository)) - locks.released
    until = {name: end for name, end in locks.until.items() if name in needed}
    due = {name for name in needed if until.get(name, 0) < soon}
    if not due:
        return min(until.values(), default=None)
    if retired := due & repository.locator.retired:
        locks.released |= retired - _still_needed(repository)
        due -= locks.released
    object_lock = backend(location).object_lock()

    def renew(name: str) -> tuple[str, float | None]:
        with suppress(Missing):  # a prune has just deleted it
            if name not in locks.until and (end := object_lock.until(name) or 0) >= soon:
                return name, end
            return name, object_lock.extend(name, now + location.lock_days * DAY)
        return name, None

    progress.stage("Extending locks")
    try:
        if len(due) >= LIST_WORTH_OBJECTS:
            object_lock.list()
        first = sorted(due, key=lambda name: until.get(name, 0))
        for name, end in in_parallel(renew, first, WORKERS):
            until[name] = end or 0
    finally:
        until = {name: end for name, end in until.items() if end and name not in locks.released}
        with copy.edit("locks", _Locks, repository_id) as saved:
            saved.until, saved.released = until, locks.released
    return min(until.values(), default=None)


def _needed(repository: Repository) -> Iterator[str]:
    """Every pack counts, even one that holds nothing live: the next snapshot may reuse it."""
    trashed = (saved for saved in repository.ledger.saved.values() if saved.trashed)
    unneeded = repository.revoked().union(*(saved.objects for saved in trashed))
    unneeded.update(superseded_indexes(repository))
    return (name for name in repository.listed if name not in unneeded)


def _still_needed(repository: Repository) -> set[str]:
    """The retired packs that hold the only copy of a chunk of some snapshot."""
    needs = Needs.despite_damage(repository, repository.snapshots.values())
    if needs.unreadable or repository.unreadable:
        return repository.locator.retired
    alone = (chunk_id for chunk_id in needs.chunks if not repository.has(chunk_id))
    return {slot.pack for chunk_id in alone for slot in repository.locator.slots(chunk_id)}
