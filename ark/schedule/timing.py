"""When backups are due."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta, tzinfo

import msgspec

from ark.machine.intervals import AUTO, is_auto, parse_cron, parse_every
from ark.text import HOUR


class SystemZone(tzinfo):
    """Local time as the C library tells it, and so as `date` and cron do.

    That takes every form of TZ (a name, a file, a POSIX rule), and reads an unknown one as UTC.
    tzlocal, which APScheduler would ask, raises on several.
    """

    def utcoffset(self, dt: datetime | None) -> timedelta:
        assert dt is not None
        seconds = dt.replace(tzinfo=UTC).timestamp() - dt.replace(tzinfo=None).timestamp()
        return timedelta(seconds=round(seconds))

    def fromutc(self, dt: datetime) -> datetime:
        return datetime.fromtimestamp(dt.replace(tzinfo=UTC).timestamp()).replace(tzinfo=self)

    def dst(self, dt: datetime | None) -> None:
        return None

    def tzname(self, dt: datetime | None) -> None:
        return None


class Schedule(msgspec.Struct, frozen=True):
    """A cron expression or, without one, an interval."""

    every: str = AUTO
    cron: str = ""

    @property
    def follows_chats(self) -> bool:
        """Whether changed chats get extra backups between the regular ones."""
        return is_auto(self.every) and not self.cron

    def after(self, last: float) -> float:
        """When the run that follows one at `last` is due, however long ago that is."""
        if not self.cron:
            return last + parse_every(self.every)
        from cronsim import CronSim

        times = CronSim(parse_cron(self.cron), datetime.fromtimestamp(last, SystemZone()))
        # In an hour that the clocks repeat, cronsim may answer with its first pass.
        return next(due for moment in times if (due := moment.timestamp()) > last)

    def stale_at(self, last: float) -> float:
        """One missed run is bad luck. Two, with an hour to finish in, are a fault."""
        return self.after(self.after(last)) + HOUR

    def __str__(self) -> str:
        if self.cron:
            return f'at "{self.cron}"'
        if self.follows_chats:
            return "hourly, and when the chats change"
        words = self.every.strip().removeprefix("@").removeprefix("every ")
        return words if words.lower().endswith("ly") else f"every {words}"


def back_off(failures: int, first_seconds: float, most_seconds: float) -> float:
    return min(first_seconds * (1 << min(failures - 1, 30)), most_seconds)
