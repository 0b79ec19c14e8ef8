"""Which changes have been in a history for longer than its policy says."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from ark.grouping import grouped
from ark.history.chain import History
from ark.history.log import Log
from ark.machine.settings import history_cutoff
from ark.prune.policy import Binding
from ark.repository.model import HISTORY
from ark.repository.records import Expire
from ark.repository.repo import Repository


def expiries(repository: Repository, bindings: Iterable[Binding], now: float) -> list[Expire]:
    """The two sides of a fork share their early changes, so the longer policy holds for both."""
    records = []
    for home, bounds in grouped(bindings, lambda bound: bound.head.home).items():
        cutoff = min(history_cutoff(bound.applied.history, now) or 0.0 for bound in bounds)
        for head in (bound.head for bound in bounds if HISTORY in bound.head.features):
            if sequence := _last_expired(History(repository, home, head.writer), cutoff):
                records.append(Expire(home=home, writer=head.writer, sequence=sequence))
    return records


def _last_expired(history: History, cutoff: float) -> int:
    """Return the sequence up to which changes newly expire, or 0.

    Only the oldest end of the chain goes, so a change that a wrong clock dated too early stays for
    as long as the changes before it.
    """
    log, last = history.log, 0
    for entry in log.entries:
        if entry.last <= log.removals.expired:
            continue
        if entry.latest < cutoff:
            last = entry.last
            continue
        for change in history.structure.page(entry.id) if entry.earliest < cutoff else ():
            if change.time >= cutoff:
                last = min(last, change.sequence - 1)
                break
            last = change.sequence
        else:
            last = min(last, entry.first - 1)
        break
    return _corroborated(log, last) if last > log.removals.expired else 0


def _corroborated(log: Log, last: int) -> int:
    """Spare the newest snapshot that would expire, unless it is dated after the one before it.

    A later snapshot that is old enough proves the age of those before it. The newest has no such
    witness, so one wrong date would be enough to lose its changes. It goes with the next one.
    """
    found = log.newest_first(lambda entry: entry.first <= last)
    due = (change for change in found if log.removals.expired < change.sequence <= last)
    dates = (next(own) for _, own in groupby(due, lambda change: change.sequence))
    newest, before = next(dates, None), next(dates, None)
    if newest is None or before is None:
        return 0
    return last if before.time <= newest.time else before.sequence
