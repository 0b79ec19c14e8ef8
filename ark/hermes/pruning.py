"""Telling the chats that Hermes's scheduled pruning took from those that were lost.

Hermes notes the time of each pruning in state.db. A chat counts as pruned only if that time has
moved on, in the same database, and Hermes's rule would have taken the chat at that time.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ark.content.sqlite import Queryable, columns
from ark.content.stored_database import open_stored
from ark.errors import Unreadable
from ark.grouping import grouped
from ark.hermes.chat_rows import look_at
from ark.repository.view import View
from ark.text import DAY


class _Marks(NamedTuple):
    """What a state.db says about itself."""

    pruned_at: float
    generation: object  # Later versions of Hermes give each new database an id.
    last_message_id: int  # This never falls, however many messages are deleted.
    counts_idle_time: bool  # Earlier versions prune by the time at which a chat began.

    def follows_pruning_of(self, earlier: _Marks) -> bool:
        """A new or replaced database has been pruned too, but its chats went another way."""
        is_same = earlier.generation in (None, self.generation)
        has_grown = self.last_message_id >= earlier.last_message_id
        return is_same and has_grown and self.pruned_at > earlier.pruned_at


def pruned_chats(
    before: View, place: str, live: Path, gone: Collection[str], days: int
) -> set[str]:
    """Return those of the `gone` chats that were pruned. What cannot be read is no evidence.

    `live` is the path of the database at that place, and `days` is Hermes's retention.
    """
    node = before.node(place)
    if node is None or node.content.kind != "database" or not live.is_file():
        return set()
    with suppress(sqlite3.Error, OSError, Unreadable, UnicodeError):
        with closing(look_at(live)) as connection:
            marks = _marks(connection)
        if not marks.pruned_at:
            return set()
        with open_stored(before.repository, node) as saved:
            if marks.follows_pruning_of(_marks(saved)):
                cutoff = marks.pruned_at - days * DAY
                # A chat that was open so long ago may have been closed, and have aged, since.
                is_stale = (before.snapshot.read_at or before.snapshot.time) < cutoff
                expired = _expired(saved, gone, cutoff, marks.counts_idle_time, is_stale)
                return _whole_chains(saved, expired) if marks.counts_idle_time else expired
    return set()


def _number(value: object) -> float:
    with suppress(ValueError):
        return number if 0 < (number := float(str(value))) < 2**63 else 0.0
    return 0.0


def _marks(database: Queryable) -> _Marks:
    def value(table: str, name: str, key_column: str, key: str) -> object:
        if not {name, key_column} <= {*columns(database, table)}:
            return None
        rows = database.execute(f"SELECT {name} FROM {table} WHERE {key_column} = ?", [key])
        return next((row[0] for row in list(rows)), None)

    return _Marks(
        _number(value("state_meta", "value", "key", "last_auto_prune")),
        value("state_meta", "value", "key", "db_file_generation"),
        int(_number(value("sqlite_sequence", "seq", "name", "messages"))),
        "last_activity_at" in columns(database, "sessions"),
    )


def _expired(
    saved: Queryable, gone: Collection[str], cutoff: float, counts_idle_time: bool, is_stale: bool
) -> set[str]:
    """Hermes spares a chat that is open, pinned or too recent."""
    present = columns(saved, "sessions")
    wanted = ("started_at", "last_activity_at", "ended_at", "pinned")
    fields = ", ".join(name if name in present else "NULL" for name in wanted)
    newest = "(SELECT max(timestamp) FROM messages WHERE session_id = sessions.id)"
    query, found = f"SELECT {newest}, {fields} FROM sessions WHERE id = ?", set()
    for chat_id in gone:
        for said_at, started_at, active_at, ended_at, pinned in saved.execute(query, [chat_id]):
            times = (started_at, said_at, active_at) if counts_idle_time else (started_at,)
            if max(map(_number, times)) < cutoff and (ended_at or is_stale) and not pinned:
                found.add(chat_id)
    return found


def _whole_chains(saved: Queryable, expired: set[str]) -> set[str]:
    """A chat and its continuations after compression are pruned together or not at all."""
    query = (
        "SELECT parent.id, child.id FROM sessions AS parent"
        " JOIN sessions AS child ON child.parent_session_id = parent.id"
        " WHERE parent.end_reason = 'compression' AND child.source != 'subagent'"
        " AND NOT instr(ifnull(child.model_config, ''), '\"_branched_from\"')"
        " AND NOT instr(ifnull(child.model_config, ''), '\"_delegate_from\"')"
    )
    links = list(saved.execute(query)) if expired else []
    neighbours = grouped([*links, *(link[::-1] for link in links)], lambda link: link[0])
    expired, spared = set(expired), list(neighbours.keys() - expired)
    while spared:
        for _, other in neighbours[spared.pop()]:
            if other in expired:
                expired.remove(other)
                spared.append(other)
    return expired
