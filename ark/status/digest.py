"""When the weekly digest of notices is due, and which notices it holds."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ark.repository.model import Alert
from ark.text import DAY

WEEK_SECONDS = 7 * DAY
REMEMBERED_NOTICES = 5000


class Week(msgspec.Struct, frozen=True):
    """The time since one URL last got a digest."""

    began_at: float
    told: tuple[str, ...] = ()  # Notices are known by their ids, which no clock can disturb.
    behind_at: float | None = None  # the earliest that the clock showed after it was set back

    @classmethod
    def first(cls, now: float, notices: Sequence[Alert]) -> Week:
        return cls(min([now, *(notice.time for notice in notices)]))

    def seen_at(self, now: float) -> Week:
        """A clock that was set back counts a week of its own.

        The real start is kept as well, so that no digest comes early once the clock is put right.
        """
        behind_at = min(now, self.behind_at or now) if now < self.began_at else None
        return replace(self, behind_at=behind_at)

    def due(self, now: float, notices: Sequence[Alert]) -> list[Alert]:
        if now - (self.behind_at or self.began_at) < WEEK_SECONDS:
            return []
        told = set(self.told)
        return [notice for notice in notices if notice.id not in told]

    def after_sending(self, now: float, notices: Sequence[Alert]) -> Week:
        return Week(now, (*self.told, *(notice.id for notice in notices))[-REMEMBERED_NOTICES:])
