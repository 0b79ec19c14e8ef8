"""What a prune clears up besides snapshots and packs: spent records, and old index objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ark.grouping import grouped
from ark.history.chain import tips
from ark.prune import preconditions
from ark.prune.deletion import Deleter
from ark.repository import pack
from ark.repository.catalog import INDEX_WORTH_OBJECTS
from ark.repository.pack import GROUPS, Group
from ark.repository.records import (
    Bad,
    Dismiss,
    Drop,
    Expire,
    Forget,
    Keep,
    Label,
    Pin,
    Restored,
    Undone,
)
from ark.repository.repo import Repository
from ark.text import DAY

SETTLED_SECONDS = DAY  # a pin is stored before the snapshot object that it keeps
HISTORY_SECONDS = 400 * DAY  # Records of restores and dismissals stay for at least this long.
LASTING_INDEX_OBJECTS = 64  # the fewest that are worth an index which can never be removed


def spent_records(repository: Repository, now: float) -> tuple[set[str], set[str]]:
    """Return the records that say nothing any more, and the records that are spent once those go.

    The records must have been read before the snapshots and packs were listed. Drop, confirm
    and revoke records are never spent.
    """
    ledger, listed = repository.ledger, repository.listed
    written_off = repository.written_off()
    deleted = (repository.dropped() | written_off) - listed.keys()
    deleted_ids = {i for drop in ledger.records(Drop) for i in drop.snapshots} - ledger.saved.keys()
    past = _past_history(repository, now)

    first = _replaced(repository, written_off)
    for name, record in repository.records.items():
        if isinstance(record, Keep):
            spent = record.object in deleted
        elif isinstance(record, Label | Pin):
            settled = now - listed[name].modified >= SETTLED_SECONDS
            spent = settled and record.snapshot in deleted_ids
        else:
            spent = record.id in past
        if spent:
            first.add(name)

    standing = {name: r for name, r in repository.records.items() if name not in first}
    ids = {record.id for record in standing.values()}
    named = {record.object for record in standing.values() if isinstance(record, Keep)}
    second = set()
    for name, record in standing.items():
        if isinstance(record, Forget):
            spent = ids.isdisjoint(record.keeps)
        elif isinstance(record, Bad):
            there = record.object in listed and record.object not in first
            spent = not there and record.object not in named
        elif isinstance(record, Undone):
            spent = record.restore not in ids and now - record.time >= HISTORY_SECONDS
        else:
            spent = False
        if spent:
            second.add(name)
    return first, second


def _replaced(repository: Repository, written_off: set[str]) -> set[str]:
    """Damaged record objects, but for one whose cached body is all that is left of it."""
    sound = {r.id for name, r in repository.records.items() if name not in written_off}
    return {
        name
        for name in written_off.intersection(repository.listed)
        if name.startswith("records/")
        and not name.startswith(("records/drop-", "records/retire-"))
        and (name not in repository.records or repository.records[name].id in sound)
    }


def _past_history(repository: Repository, now: float) -> set[str]:
    """Return the ids of the restores, dismissals and expiries that no longer decide anything.

    What the user has reverted or rejected stays so, and those records are never spent. A dismissal
    lasts for as long as the history has changes from before it, or they would count as open again.
    """
    ledger, past = repository.ledger, set()
    records: list[Restored | Dismiss] = [*ledger.records(Restored), *ledger.records(Dismiss)]
    old = [record for record in records if now - record.time >= HISTORY_SECONDS]
    for home in {record.home for record in old}:
        heads = tips(saved.snapshot for saved in ledger.kept(home))
        carried = {alert.id for head in heads for alert in head.alerts}
        has_history = any(head.history for head in heads)
        expired = max((r.sequence for r in ledger.records(Expire) if r.home == home), default=0)
        reached = min((head.time for head in heads), default=0)
        for record in (record for record in old if record.home == home):
            if isinstance(record, Restored):
                closed = (alert.id for alert in record.closed)
                needed = record.safety in ledger.saved or not carried.isdisjoint(closed)
                needed = needed or bool(record.rejects or record.admits or record.reverted)
            else:
                needed = bool(record.admits) or not carried.isdisjoint(record.alerts)
                needed = needed or (has_history and not 0 < record.sequence <= expired)
            if not needed and reached - record.time >= HISTORY_SECONDS:
                past.add(record.id)
    # Each expiry covers all that the earlier ones of its writer did.
    for own in grouped(
        ledger.records(Expire), lambda record: (record.home, record.writer)
    ).values():
        past.update(record.id for record in sorted(own, key=lambda record: record.sequence)[:-1])
    return past


def delete_spent_records(repository: Repository, now: float, deleter: Deleter) -> None:
    if not any(spent_records(repository, now)):
        return
    repository.refresh("records", "snapshots", "packs")
    preconditions.check_readable(repository)
    first, second = spent_records(repository, now)
    # A forget record outlives the keeps that it cancels, or they would stand again.
    if deleter.delete(first) == first:
        deleter.delete(second)


def stale_indexes(repository: Repository, changed: Iterable[str], *, lasting: bool) -> list[Group]:
    """`changed` names what this run has stored or deleted.

    Where an old index lasts for ever, a new one waits until the objects have grown by half. All
    of them together then stay within three times the size of the newest.
    """
    touched = {pack.group_of(name) for name in changed}
    written_off = repository.written_off()
    stale: list[Group] = []
    for group in GROUPS:
        ours = [stat for name, stat in repository.listed.items() if pack.group_of(name) == group]
        indexes = repository.indexes(group)
        made = max((stat.modified for stat in indexes if stat.name not in written_off), default=0)
        bundled = (s for s in ours if s.name.startswith(("snapshots/", "records/", "packs/")))
        newer = Counter(stat.modified > made for stat in bundled)
        if lasting:
            is_stale = newer[True] >= max(LASTING_INDEX_OBJECTS, newer[False] / 2)
        else:
            outdated = bool(indexes) and (group in touched or not made)
            is_stale = outdated or newer[True] >= INDEX_WORTH_OBJECTS
        if is_stale:
            stale.append(group)
    return stale


def superseded_indexes(repository: Repository) -> list[str]:
    """All but the newest of each group. An interrupted prune, or one that could not, left them."""
    return [stat.name for group in GROUPS for stat in repository.indexes(group)[:-1]]


def renew_index(repository: Repository, group: Group, deleter: Deleter | None) -> None:
    # Only those seen before the new one is stored, so that two prunes leave at least one.
    old = [stat.name for stat in repository.indexes(group)]
    repository.put_index(group)
    if deleter:
        deleter.delete(old)
