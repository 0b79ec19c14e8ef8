"""The chats in a state.db: listing them, and copying them into a live database."""

from __future__ import annotations

import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from ark.content import sqlite
from ark.content.sqlite import columns, quoted

TRANSACTION_SECONDS = 0.25  # Hermes waits for the write lock, so it is given up often
_ROUTING = ("session_key", "chat_id", "chat_type", "thread_id", "display_name", "origin_json")
_TRANSIENT = ("handoff_", "compression_")
_IDENTITY = ("role", "content", "tool_call_id", "tool_calls")

Row = dict[str, Any]


class Chat(NamedTuple):
    id: str
    title: str
    source: str
    started_at: float
    parent: str
    belongs_to_parent: bool  # a continuation after compression, or a subagent
    messages: int
    last_message: int


def list_chats(connection: sqlite3.Connection) -> list[Chat]:
    """List the chats, oldest first. Hermes's versions differ in columns, so each is optional."""
    present = columns(connection, "sessions")
    if "id" not in present or not {"id", "session_id"} <= {*columns(connection, "messages")}:
        return []
    query = "SELECT session_id, count(*), max(id) FROM messages GROUP BY session_id"
    sizes = {row[0]: row[1:] for row in connection.execute(query)}
    wanted = ["id", "title", "source", "started_at", "parent_session_id", "end_reason"]
    fields = [name if name in present else "NULL" for name in wanted]
    fields.append("instr(model_config, '\"_delegate_from\"')" if "model_config" in present else "0")
    fields.append("instr(model_config, '\"_branched_from\"')" if "model_config" in present else "0")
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
            *sizes.get(key, (0, 0)),
        )
        for key, title, source, started, parent, _, delegated, branched in rows
    ]
    return sorted(chats, key=lambda chat: (chat.started_at, chat.id))


@contextmanager
def _writing(live: sqlite3.Connection) -> Iterator[None]:
    live.execute("BEGIN IMMEDIATE")
    try:
        yield
        live.execute("COMMIT")
    finally:
        live.rollback()


def _open(path: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite.connect(path, mode, immutable=mode == "ro")
    connection.execute("PRAGMA busy_timeout = 30000")
    # Text that is not UTF-8 has to arrive as it was.
    connection.text_factory = lambda raw: raw.decode("utf-8", "surrogateescape")
    return connection


@contextmanager
def _open_live(path: Path, keep_log: bool) -> Iterator[sqlite3.Connection]:
    """With `keep_log`, all that is written stays in the write-ahead log."""
    with ExitStack() as stack:
        if keep_log:  # Only the last connection folds the log in as it closes, and this one cannot.
            last = stack.enter_context(closing(sqlite.connect(path)))
            last.execute("SELECT count(*) FROM sqlite_master").fetchall()
        live = stack.enter_context(closing(_open(path, "rw")))
        live.execute("PRAGMA foreign_keys = ON")
        if keep_log:
            live.execute("PRAGMA wal_autocheckpoint = 0")
        yield live


def _rows(database: sqlite3.Connection, table: str, column: str, value: object) -> Iterator[Row]:
    if column in (names := columns(database, table)):
        order = " ORDER BY id" if table == "messages" else ""
        query = f"SELECT {', '.join(map(quoted, names))} FROM {table} WHERE {column} = ?{order}"
        for row in database.execute(query, [value]):
            yield dict(zip(names, row, strict=True))


def _insert(live: sqlite3.Connection, table: str, row: Row, shared: Collection[str]) -> None:
    names = [name for name in row if name in shared]
    texts = [isinstance(row[name], str) and not row[name].isascii() for name in names]
    marks = ", ".join("CAST(? AS TEXT)" if text else "?" for text in texts)
    values = [
        row[name].encode("utf-8", "surrogateescape") if text else row[name]
        for name, text in zip(names, texts, strict=True)
    ]
    live.execute(f"INSERT INTO {table} ({', '.join(map(quoted, names))}) VALUES ({marks})", values)


def _exists(live: sqlite3.Connection, table: str, column: str, value: object) -> bool:
    return bool(live.execute(f"SELECT 1 FROM {table} WHERE {column} = ?", [value]).fetchone())


def merge_chats(
    live_path: Path, saved_path: Path, ids: Sequence[str], *, keep_log: bool = False
) -> None:
    """Add what the live database lacks of the given chats, parents first.

    Repeating this is safe.
    """
    with _open_live(live_path, keep_log) as live, closing(_open(saved_path, "ro")) as saved:
        pace = _Pace()
        for chat_id in ids:
            for session in _rows(saved, "sessions", "id", chat_id):
                _add_chat(live, saved, session, pace)
        with _writing(live):
            _reattach(live, saved, ids)


class _Pace:
    def __init__(self) -> None:
        self._since = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._since > TRANSACTION_SECONDS

    def rest(self) -> None:
        """Outlast the longest sleep of a writer that is waiting for the lock."""
        if self.is_due():
            time.sleep(0.16)
            self._since = time.monotonic()


def _add_session(live: sqlite3.Connection, saved: sqlite3.Connection, session: Row) -> None:
    shared = columns(live, "sessions")
    row = {
        name: value
        for name, value in session.items()
        if name not in _ROUTING and not name.startswith(_TRANSIENT)
    }
    if row.get("parent_session_id") and not _exists(
        live, "sessions", "id", row["parent_session_id"]
    ):
        row["parent_session_id"] = None
    if (title := row.get("title")) and "title" in shared:
        number = 1
        while _exists(live, "sessions", "title", row["title"].encode("utf-8", "replace").decode()):
            row["title"] = f"{title[:85]} (restored{f' {number}' * (number > 1)})"
            number += 1

    # Later schemas keep prompts and tool lists in a table of their own.
    prompt_columns = columns(live, "system_prompts")
    for column in ("system_prompt_hash", "tool_names"):
        for prompt in _rows(saved, "system_prompts", "hash", row.get(column)):
            if prompt_columns and not _exists(live, "system_prompts", "hash", prompt["hash"]):
                _insert(live, "system_prompts", prompt, prompt_columns)
            elif not prompt_columns and column == "system_prompt_hash":
                row["system_prompt"] = row.get("system_prompt") or prompt["prompt"]
    _insert(live, "sessions", row, shared)
    if usage_columns := columns(live, "session_model_usage"):
        live.execute("DELETE FROM session_model_usage WHERE session_id = ?", [row["id"]])
        for usage in _rows(saved, "session_model_usage", "session_id", row["id"]):
            _insert(live, "session_model_usage", usage, usage_columns)


def _mark(message: Row) -> bytes:
    return blake3(ascii([message.get(name) for name in _IDENTITY]).encode()).digest()


def _add_chat(
    live: sqlite3.Connection, saved: sqlite3.Connection, session: Row, pace: _Pace
) -> None:
    chat_id = session["id"]
    held = {row["id"]: _mark(row) for row in _rows(live, "messages", "session_id", chat_id)}
    have, lacking = Counter(held.values()), []
    for message in _rows(saved, "messages", "session_id", chat_id):
        if have[mark := _mark(message)]:
            have[mark] -= 1
        else:
            lacking.append(message["id"])
    # Hermes orders a chat by id. Among live messages, the old ids put these back in their places.
    old_ids = bool(held and lacking) and min(lacking) < max(held)
    old_ids = old_ids and not any(_exists(live, "messages", "id", key) for key in lacking)
    shared = set(columns(live, "messages")) - {"display_order"} - (set() if old_ids else {"id"})
    counted = "message_count" in columns(live, "sessions")
    lacking.reverse()
    while True:
        with _writing(live):
            # With its first messages, so that a database which refuses those gets no empty chat.
            if not _exists(live, "sessions", "id", chat_id):
                _add_session(live, saved, session)
            while lacking:
                for message in _rows(saved, "messages", "id", lacking.pop()):
                    _insert(live, "messages", message, shared)
                if pace.is_due():
                    break
            if held and counted:
                _recount(live, chat_id)
        pace.rest()
        if not lacking:
            return


def _recount(live: sqlite3.Connection, chat_id: str) -> None:
    active = " AND active" if "active" in columns(live, "messages") else ""
    count = f"SELECT count(*) FROM messages WHERE session_id = ?1{active}"
    live.execute(f"UPDATE sessions SET message_count = ({count}) WHERE id = ?1", [chat_id])


def _reattach(live: sqlite3.Connection, saved: sqlite3.Connection, ids: Sequence[str]) -> None:
    """Deleting a chat detached its other children."""
    if "parent_session_id" in columns(live, "sessions"):
        restored = set(ids)
        live.executemany(
            "UPDATE sessions SET parent_session_id = ? WHERE id = ? AND parent_session_id IS NULL",
            [(chat.parent, chat.id) for chat in list_chats(saved) if chat.parent in restored],
        )


def remove_chats(live_path: Path, expected: dict[str, int], *, keep_log: bool = False) -> list[str]:
    """Delete chats that still have just so many messages. Returns those that have more."""
    grown, pace = [], _Pace()
    with _open_live(live_path, keep_log) as live:
        for chat_id, messages in expected.items():
            with _writing(live):
                query = "SELECT count(*) FROM messages WHERE session_id = ?"
                if live.execute(query, [chat_id]).fetchone()[0] > messages:
                    grown.append(chat_id)
                    continue
                if "parent_session_id" in columns(live, "sessions"):
                    detach = "UPDATE sessions SET parent_session_id = NULL"
                    live.execute(f"{detach} WHERE parent_session_id = ?", [chat_id])
                for table in ("messages", "session_model_usage"):
                    if columns(live, table):
                        live.execute(f"DELETE FROM {table} WHERE session_id = ?", [chat_id])
                live.execute("DELETE FROM sessions WHERE id = ?", [chat_id])
            pace.rest()
    return grown


def transcript(saved_path: Path, chat_id: str) -> list[tuple[str, str]]:
    """Each message's role and text."""
    with closing(sqlite.connect(saved_path, immutable=True)) as saved:
        return [
            (str(row.get("role")), str(row.get("content") or row.get("tool_calls") or ""))
            for row in _rows(saved, "messages", "session_id", chat_id)
        ]
