"""How a copy has grown, worked out from what it holds now.

A chunk belongs to the day of the oldest snapshot that still needs it. The dates of packs would not
do, since a prune rewrites packs; nor would each snapshot's `stored_bytes`, since a prune deletes
snapshots whose data lives on in later ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import msgspec

from ark.grouping import grouped
from ark.repository.model import Snapshot
from ark.usage.tally import Tally

AVERAGED_DAYS = 30
ONE_DAY = timedelta(days=1)


class Period(msgspec.Struct, frozen=True):
    """One day, or several where the snapshots that would tell them apart have been deleted."""

    first_day: date
    last_day: date
    added_bytes: int

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1


class Growth(msgspec.Struct, frozen=True):
    since: date  # the day of the oldest snapshot
    initial_bytes: int  # what that snapshot needs, which is no growth
    periods: list[Period]  # oldest first, and only those in which a snapshot was taken
    daily_bytes: int  # the average of the last AVERAGED_DAYS


def growth_of(snapshots: Sequence[Snapshot], tally: Tally, today: date) -> Growth | None:
    """Return None where there is no snapshot. Raises Unreadable at a tree that is damaged."""
    if not snapshots:
        return None
    ordered = sorted(snapshots, key=lambda snapshot: (snapshot.time, snapshot.sequence))
    tally.add_snapshot(ordered[0])
    initial_bytes, since = tally.claim(), _day(ordered[0])
    periods: list[Period] = []
    for day, arrivals in grouped(_first_days(ordered), lambda pair: _day(pair[0])).items():
        for snapshot, _ in arrivals:
            tally.add_snapshot(snapshot)
        first_day, added_bytes = min(first for _, first in arrivals), tally.claim()
        # Periods overlap where one home was thinned out and another was not.
        while periods and periods[-1].last_day >= first_day:
            earlier = periods.pop()
            first_day = min(first_day, earlier.first_day)
            added_bytes += earlier.added_bytes
        periods.append(Period(first_day, day, added_bytes))
    return Growth(since, initial_bytes, periods, _daily_bytes(periods, since, today))


def _day(snapshot: Snapshot) -> date:
    return date.fromtimestamp(snapshot.time)


def _first_days(ordered: Sequence[Snapshot]) -> Iterator[tuple[Snapshot, date]]:
    """Yield each snapshot but the oldest, with the first day on which its data can have come.

    A snapshot whose parent is gone also holds what the deleted snapshots brought. Retention keeps
    the last snapshot of a day, so those were taken after the day of the one that remains.
    """
    held, since = {snapshot.id for snapshot in ordered}, _day(ordered[0])
    last_days: dict[str, date] = {}  # by home
    for snapshot in ordered[1:]:
        first_day = day = _day(snapshot)
        if snapshot.in_chain:
            if snapshot.parent and snapshot.parent not in held:
                first_day = min(day, last_days.get(snapshot.home, since) + ONE_DAY)
            last_days[snapshot.home] = day
        yield snapshot, first_day


def _daily_bytes(periods: Sequence[Period], since: date, today: date) -> int:
    """A period that began before the averaged days counts whole, with all of its days."""
    start = max(since, today - (AVERAGED_DAYS - 1) * ONE_DAY)
    recent = [period for period in periods if period.last_day >= start]
    start = min([start, *(period.first_day for period in recent)])
    return sum(period.added_bytes for period in recent) // max(1, (today - start).days + 1)
