"""Which of an older snapshot's files an alert is about. A restore for it brings no others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from ark.hermes.home import folder_of
from ark.hermes.kinds import split_piece
from ark.history.chain import History
from ark.repository.model import Alert, join, within

Test = Callable[[str], bool]


def in_profile(profile: str | None) -> Test:
    """Make a test for the files of a deleted profile or, with None, of a whole emptied home."""
    return lambda place: profile is None or within(place, folder_of(profile))


def is_widespread(alert: Alert, alerts: Sequence[Alert]) -> bool:
    """Several pieces that were harmed at once point to one accident, which took files too."""
    return any(other.before == alert.before and other.piece != alert.piece for other in alerts)


def lost_with(history: History, alert: Alert, alerts: Sequence[Alert]) -> Test:
    """The files that went at the same time as the alert's items, and that belong with them.

    Those are the other files among the skills, or the scripts that the lost jobs name. Whatever
    else went then or later may have been removed on purpose.
    """
    profile, kind = split_piece(alert.piece)
    later = takewhile(lambda snapshot: snapshot.id != alert.before, history.versions)
    # A checkpoint reads only the brain, so other files are first missed in the next full backup.
    backups = [snapshot for snapshot in later if snapshot.kind == "backup"]
    after = history.view(backups[-1]) if backups else None
    widespread, folder = is_widespread(alert, alerts), folder_of(profile)
    what = kind.name if kind else ""
    lost = history.lost(alert.piece) if what == "cron" else []
    jobs = [entry.item.text for entry in lost if entry.item.key in alert.keys]

    def belongs(place: str) -> bool:
        if within(place, scripts := join(folder, "scripts")):
            return any(place[len(scripts) + 1 :] in job for job in jobs)
        return what == "skills" and within(place, join(folder, "skills"))

    return lambda place: (widespread or belongs(place)) and not (after and after.node(place))
