"""A file that was a database, or must be one, and no longer begins as SQLite's files do.

Ark cannot tell a wrecked header from a deliberate change, such as encrypting the database. So the
file counts as damaged, under an alert, and is saved as an ordinary file once that is dismissed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from ark.content.files import SQLITE_HEADER
from ark.content.scan import DAMAGED_SUFFIX
from ark.errors import Damaged
from ark.history.chain import History
from ark.history.decisions import dismissed_at
from ark.history.events import damaged_piece
from ark.repository.model import Alert, Problem


def is_accepted_as_file(history: History | None, place: str) -> bool:
    """Whether the newest snapshot found the file to be no database, and the user dismissed that.

    A dismissal of other damage does not count, nor does an alert that a restore has closed, or
    that the alert for an emptied home has taken the place of.
    """
    if history is None or history.head is None:
        return False
    if dismissed_at(history, damaged_piece(place)) <= history.head.carried.get(place, 0):
        return False
    restores = (record for record in history.restores() if record.time > history.head.read_at)
    alerts = [*history.open_alerts(), *(alert for record in restores for alert in record.closed)]
    if any(alert.reason == "damaged" and alert.keys == (place,) for alert in alerts):
        return False
    try:
        raw = history.view(history.head).node(place + DAMAGED_SUFFIX)
        if raw is None or raw.kind != "damaged" or not raw.chunks:
            return False
        return not history.repository.chunks.read(raw.chunks[0]).startswith(SQLITE_HEADER)
    except Damaged:
        return False


def with_advice(
    problems: Iterable[Problem], foreign: Collection[str], alerts: Iterable[Alert]
) -> list[Problem]:
    """The problem of each `foreign` place goes on to say how to accept the file as it is."""
    advice = {
        alert.keys[0]: " It is no longer a SQLite file. If that is meant, run"
        f" `ark dismiss {alert.id}`, and the next backup saves it as it is."
        for alert in alerts
        if alert.reason == "damaged" and alert.keys[0] in foreign
    }
    return [
        replace(found, message=found.message + advice.get(found.place, "")) for found in problems
    ]
