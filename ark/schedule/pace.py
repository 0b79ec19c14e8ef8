"""How often changed chats are backed up where the user has set no schedule.

The promise runs from a change until it is off-site, so a backup has to start early enough for it
and its push to finish in time. The pace follows from what the latest of those jobs have cost.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from ark.schedule.state import Cost, TaskRecord
from ark.text import DAY, HOUR, count

PROMISE_SECONDS = 300.0
CPU_SHARE = 0.02  # of one core
SAMPLES = 3  # The middle one counts, so a single large backup slows nothing down.
SAMPLE_SECONDS = DAY  # Older costs are forgotten, so that a home which has shrunk is tried again.
SPARE_SECONDS, SPARE_FACTOR = 5.0, 1.5  # A round may take so much longer than usual.
UNMEASURED_SECONDS = 10.0  # what a round is expected to take at first
# The watcher may need this long to notice a change, so a shorter gap would promise nothing more.
SHORTEST_GAP_SECONDS = 150.0


class Pace(NamedTuple):
    """A round is a backup and the pushes that follow it."""

    cpu_seconds: float  # of a round for each home
    seconds: float  # from the start of a round to its end

    @property
    def _allowed_seconds(self) -> float:
        return SPARE_SECONDS + SPARE_FACTOR * self.seconds

    @property
    def gap_seconds(self) -> float:
        """Return the least time from the start of one round to the start of the next."""
        in_time = PROMISE_SECONDS - self._allowed_seconds
        return min(max(in_time, SHORTEST_GAP_SECONDS, self.cpu_seconds / CPU_SHARE), HOUR)

    @property
    def within_seconds(self) -> int:
        """Return the longest that a change should take to reach every copy."""
        return round(self.gap_seconds + self._allowed_seconds)

    @property
    def within(self) -> str:
        return count(math.ceil(self.within_seconds / 60), "minute")

    @property
    def excuse(self) -> str:
        """Say why the promise is not kept, or nothing while it is."""
        if self.within_seconds <= PROMISE_SECONDS:
            return ""
        why = f"a backup with its push takes {self.seconds:.0f} s"
        if self.cpu_seconds / CPU_SHARE > SHORTEST_GAP_SECONDS:
            why = (
                f"a backup with its push takes {self.cpu_seconds:.1f} s of CPU time, and Ark keeps"
                f" to {CPU_SHARE:.0%} of a core"
            )
        return f"Changed chats are saved within {self.within}, not 5: {why}."


def pace_of(records: Iterable[TaskRecord], now: float) -> Pace:
    """Every home's backup is followed by a push to each remote, and the pushes run side by side."""
    backups: list[Cost] = []
    pushes: list[Cost] = []
    for record in records:
        if costs := [cost for cost in record.costs if abs(now - cost.time) < SAMPLE_SECONDS]:
            (pushes if record.kind == "push" else backups).append(_usual(costs))
    if not backups:
        return Pace(0.0, UNMEASURED_SECONDS)
    pushing = sum(cost.cpu_seconds for cost in pushes)
    seconds = sum(max((cost.seconds for cost in each), default=0.0) for each in (backups, pushes))
    return Pace(sum(cost.cpu_seconds + pushing for cost in backups), seconds)


def _usual(costs: list[Cost]) -> Cost:
    """A run that is yet to be measured counts as free, but not as quick."""
    cpu = sorted([0.0] * (SAMPLES - len(costs)) + [cost.cpu_seconds for cost in costs])
    seconds = sorted(cost.seconds for cost in costs)
    return Cost(costs[-1].time, cpu[len(cpu) // 2], seconds[len(seconds) // 2])
