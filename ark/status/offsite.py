"""Which copies count as off-site for a home."""

from __future__ import annotations

from enum import StrEnum

from ark.copies.copy_status import CopyStatus
from ark.status.survey import Look, Survey
from ark.text import HOUR

BEHIND_SECONDS = 26 * HOUR  # a night offline, or a drive that is plugged in daily, is no fault


class Standing(StrEnum):
    """Only the first counts. Each of the others is a reason why a copy does not."""

    OFFSITE = "offsite"
    MISSING = "missing"  # its folder is not there, or holds no repository
    INCOMPLETE = "incomplete"  # it lacks the home's snapshots, their data, or every key
    DAMAGED = "damaged"  # by its last verify
    FAILING = "failing"  # the last push or drill failed, so nothing says what it can give back
    BEHIND = "behind"  # it lacks newer snapshots, and has had no push for a day
    EMPTY = "empty"  # it was never given a snapshot of the home
    SAME_DISK = "same_disk"

    @property
    def is_trouble(self) -> bool:
        return self not in (Standing.OFFSITE, Standing.EMPTY, Standing.SAME_DISK)


def standing(copy: CopyStatus, found: Survey, now: float) -> Standing:
    """A copy counts only on evidence: a folder is looked at, and a bucket's last push must work.

    A folder on another disk counts, because Ark cannot tell that from a mounted server.
    """
    if copy.name is None:
        return _of_main(copy, found)
    head, look = found.head, found.looks.get(copy.name)
    was_given = head is not None and not {head.writer, *head.ancestry}.isdisjoint(copy.sequences)
    if look is Look.ABSENT:
        return Standing.MISSING
    if look is Look.INCOMPLETE or (look is Look.NO_SNAPSHOT and was_given):
        return Standing.INCOMPLETE
    if copy.damage:
        return Standing.DAMAGED
    if copy.error or copy.drill_error:
        return Standing.FAILING
    if not was_given and look is not Look.WHOLE:
        return Standing.EMPTY
    if copy.behind and now - (copy.pushed_at or 0.0) > BEHIND_SECONDS:
        return Standing.BEHIND
    return Standing.SAME_DISK if copy.same_disk else Standing.OFFSITE


def _of_main(copy: CopyStatus, found: Survey) -> Standing:
    if not copy.is_bucket:
        return Standing.SAME_DISK
    if found.error:
        return Standing.FAILING
    if found.head is None:
        return Standing.EMPTY
    if found.lacks_data or found.lacks_keys:
        return Standing.INCOMPLETE
    if copy.damage:
        return Standing.DAMAGED
    return Standing.FAILING if copy.drill_error else Standing.OFFSITE
