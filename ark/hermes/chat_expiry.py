"""Which chats Hermes will prune for being idle, so that a restore can keep them or warn of it."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ark.content.sqlite import columns
from ark.hermes import yamlfile
from ark.hermes.documents import Unparsable
from ark.text import DAY

DEFAULT_RETENTION_DAYS = 90
MARGIN_DAYS = 14  # A restored chat that has less than this left would seem not to have stayed.


class Expiry(NamedTuple):
    days: int
    is_explicit: bool  # Otherwise it is the default, which only a Hermes after 0.19 has.

    @property
    def due_days(self) -> int:
        return max(self.days - MARGIN_DAYS, 0)


def _settings(config: object) -> dict[str, Any]:
    settings = config.get("sessions") if isinstance(config, dict) else None
    return settings if isinstance(settings, dict) else {}


def retention_days(config: object) -> int:
    """`config` is a loaded config.yaml. With a negative number, Hermes prunes nothing."""
    with suppress(ValueError, TypeError, OverflowError, KeyError):
        return min(int(_settings(config)["retention_days"]), 10**6)
    return DEFAULT_RETENTION_DAYS


def expiry_in(config: bytes) -> Expiry | None:
    """Read a profile's config.yaml. None means that it switches pruning off."""
    loaded = None
    with suppress(Unparsable):
        loaded = yamlfile.load(config)
    settings, days = _settings(loaded), retention_days(loaded)
    if not settings.get("auto_prune", True) or days < 0:
        return None
    return Expiry(days, "auto_prune" in settings)


def switch_off(profile: str) -> str:
    """Return the command that ends a profile's pruning."""
    return f"hermes -p {profile} config set sessions.auto_prune false"


def idle_chats(
    connection: sqlite3.Connection, days: int, among: Sequence[str] | None = None
) -> list[str]:
    """List the chats without a pin in which nothing has happened for so many days.

    Of all chats, only those that have ended are listed, since Hermes spares the others. It may end
    an open one at any time, so that makes no difference `among` given chats.
    """
    present = columns(connection, "sessions")
    if "started_at" not in present or "timestamp" not in columns(connection, "messages"):
        return []
    if among is None and "ended_at" not in present:
        return []
    later = "SELECT 1 FROM messages WHERE session_id = sessions.id AND timestamp >= ?1"
    tests = ["ended_at NOTNULL" if among is None else "id IN (SELECT value FROM json_each(?2))"]
    tests += ["started_at < ?1", f"NOT EXISTS ({later})"]
    tests += ["ifnull(last_activity_at, 0) < ?1"] if "last_activity_at" in present else []
    tests += ["NOT ifnull(pinned, 0)"] if "pinned" in present else []
    values = [time.time() - days * DAY, *([] if among is None else [json.dumps(among)])]
    query = f"SELECT id FROM sessions WHERE {' AND '.join(tests)}"
    return [key for (key,) in connection.execute(query, values)]
