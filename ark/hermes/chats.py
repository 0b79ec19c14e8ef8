"""Listing the chats in a state.db."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ark.content.sqlite import code_of, columns
from ark.hermes.chat_rows import STRUCTURED

OPENING_BYTES = 512
_FIRST_TEXT = re.compile(r'"text": ?"((?:[^"\\]|\\u[0-9a-f]{4}|\\[^u])*)')
_TIME_BITS = 16


class Chat(NamedTuple):
    id: str
    title: str
    source: str
    started_at: float
    parent: str
    belongs_to_parent: bool  # a continuation after compression, or a subagent
    opening: str  # the start of its first user message, if it has no title
    messages: int
    last_stamp: int  # see `_stamp`
    stamps: str  # of all its messages, with commas between them and in no order

    @property
    def last_message(self) -> int:
        return id_in(self.last_stamp)

    def stamp_at(self, number: int) -> int | None:
        """Return the stamp of the chat's message with that number, counted from 1.

        New messages get higher ids. So if this is the last stamp of an earlier version that had so
        many messages, the chat has only grown since.
        """
        if not 0 < number <= self.messages:
            return None
        return sorted(map(int, filter(None, self.stamps.split(","))))[number - 1]


def id_in(stamp: int) -> int:
    return stamp >> _TIME_BITS


def _stamp(present: Collection[str]) -> str:
    """Return the SQL for a message's stamp, which is its id followed by some bits of its time.

    The time shows an id that was handed out again. Hermes's index holds both, so no row is read.
    """
    time = "ifnull(CAST(timestamp * 1000 AS INTEGER), 0)" if "timestamp" in present else "0"
    return f"(id << {_TIME_BITS} | ({time} & {2**_TIME_BITS - 1}))"


def stamp_at(connection: sqlite3.Connection, chat_id: str, number: int) -> int | None:
    """Do for one chat of an open database what `Chat.stamp_at` does."""
    stamp = _stamp(columns(connection, "messages"))
    query = f"SELECT {stamp} FROM messages WHERE session_id = ? ORDER BY id LIMIT 1 OFFSET ?"
    found = connection.execute(query, [chat_id, number - 1]).fetchone()
    return int(found[0]) if found else None


def _opening_query(present: Collection[str]) -> str:
    if not {"role", "content"} <= {*present}:
        return "NULL"
    # In the order of Hermes's index, the search ends at the first match. SQLite's text functions
    # stop at the NUL that begins a structured message, so the text is cut as bytes.
    order = "timestamp, id" if "timestamp" in present else "id"
    return (
        f"(SELECT substr(CAST(content AS BLOB), 1, {OPENING_BYTES}) FROM messages"
        f" WHERE session_id = sessions.id AND role = 'user' ORDER BY {order} LIMIT 1)"
    )


def _opening(start: bytes | None) -> str:
    text = (start or b"").decode("utf-8", "ignore")
    if not text.startswith(STRUCTURED):
        return text
    if found := _FIRST_TEXT.search(text):
        with suppress(ValueError):
            return str(json.loads(f'"{found[1]}"')).encode("utf-8", "ignore").decode()
    return ""


def list_chats(connection: sqlite3.Connection) -> list[Chat]:
    """List the chats, oldest first. A database that only Hermes can query has none to list."""
    try:
        return _list_chats(connection)
    except sqlite3.Error as error:
        if code_of(error) != sqlite3.SQLITE_ERROR:  # else it needs a function or a collation
            raise
        return []


def _list_chats(connection: sqlite3.Connection) -> list[Chat]:
    """Hermes's versions differ in columns, so each is optional."""
    present, of_messages = columns(connection, "sessions"), columns(connection, "messages")
    if "id" not in present or not {"id", "session_id"} <= {*of_messages}:
        return []
    stamp = _stamp(of_messages)
    # Beside max(), SQLite takes a bare column from the row that has the maximum.
    query = (
        f"SELECT session_id, count(*), max(id), {stamp}, group_concat({stamp})"
        " FROM messages GROUP BY session_id"
    )
    sizes = {key: (size, last, stamps) for key, size, _, last, stamps in connection.execute(query)}
    wanted = ["id", "title", "source", "started_at", "parent_session_id", "end_reason"]
    fields = [name if name in present else "NULL" for name in wanted]
    fields.append("instr(model_config, '\"_delegate_from\"')" if "model_config" in present else "0")
    fields.append("instr(model_config, '\"_branched_from\"')" if "model_config" in present else "0")
    fields.append(f"CASE WHEN ifnull({fields[1]}, '') = '' THEN {_opening_query(of_messages)} END")
    rows = connection.execute(f"SELECT {', '.join(fields)} FROM sessions").fetchall()
    compressed = {row[0] for row in rows if row[5] == "compression"}
    chats = [
        Chat(
            str(key),
            str(title or ""),
            str(source or ""),
            started if isinstance(started, int | float) and 0 <= started < 2**35 else 0.0,
            str(parent or ""),
            bool(delegated or source == "subagent" or (parent in compressed and not branched)),
            _opening(opening),
            *sizes.get(key, (0, 0, "")),
        )
        for key, title, source, started, parent, _, delegated, branched, opening in rows
    ]
    return sorted(chats, key=lambda chat: (chat.started_at, chat.id))


def indexes_follow_sources(connection: sqlite3.Connection) -> bool:
    """Whether this is a state.db whose search indexes hold just what their views give.

    That is so from Hermes's storage version 3 on. Before, its triggers could index less of a tool's
    output than the source held. A new database gets that number only when it is opened again, but
    has the view that came with it from the start.
    """
    if columns(connection, "messages_fts_src"):
        return True
    if not {"key", "value"} <= {*columns(connection, "state_meta")}:
        return False
    query = "SELECT 1 FROM state_meta WHERE key = 'fts_storage_version' AND value + 0 >= 3"
    return bool(connection.execute(query).fetchall())
