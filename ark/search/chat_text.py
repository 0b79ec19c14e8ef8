"""Searching the rows of chats, in a state.db or in a file of departed messages."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ark.hermes.chat_rows import PROMPT_COLUMNS, read_departed
from ark.search.databases import Row, Tables
from ark.search.needle import Needle, Passage, unescaped

# These columns of a message hold no text. Any other is searched, so that a column which a later
# Hermes adds is not missed.
_BOOKKEEPING = frozenset(
    {"id", "token_count", "finish_reason", "observed", "active", "compacted", "effect_disposition"}
)
_NOT_SEARCHED = _BOOKKEEPING | {"session_id", "role", "timestamp"}
_JSON_STARTS = ('{"', '[{"', "\0json:")


class InChat(NamedTuple):
    chat: str  # its id
    passage: Passage
    where: str
    written: float | None
    is_shared: bool = False  # Many chats have the same text there, as in the system prompt.


class ChatText:
    def __init__(self, needle: Needle) -> None:
        self._needle = needle

    def in_database(self, tables: Tables, is_found: Callable[[str], bool]) -> Iterator[InChat]:
        """Search every chat. The further messages of one that `is_found` are passed over."""
        needle = self._needle
        columns = sorted(_message_columns(tables), key=lambda name: name != "session_id")
        yield from self._in_messages(tables.rows_with("messages", columns, needle, is_found))
        prompts = tables.rows_with("system_prompts", tables.columns("system_prompts"), needle)
        yield from self._in_sessions(tables.all_rows("sessions"), prompts)

    def in_chat(self, tables: Tables, chat_id: str) -> Iterator[InChat]:
        columns = _message_columns(tables)
        yield from self._in_messages(tables.rows("messages", columns, "session_id", chat_id))
        sessions = list(tables.rows("sessions", tables.columns("sessions"), "id", chat_id))
        hashes = [row[column] for row in sessions for column in PROMPT_COLUMNS if column in row]
        columns = tables.columns("system_prompts")
        prompts = (
            row for it in hashes for row in tables.rows("system_prompts", columns, "hash", it)
        )
        yield from self._in_sessions(sessions, prompts)

    def in_departed(self, data: bytes) -> Iterator[InChat]:
        chat = read_departed(io.BytesIO(data))
        rows = (chat.row_of(message.id) for message in chat.messages if not message.is_landmark)
        yield from self._in_messages(map(_as_text, rows))
        yield from self._in_sessions([_as_text(chat.session)], map(_as_text, chat.prompts))

    def _in_messages(self, rows: Iterable[Row]) -> Iterator[InChat]:
        for row in rows:
            for column, text in row.items():
                if column not in _NOT_SEARCHED and (passage := self._needle.find(text)):
                    if text.startswith(_JSON_STARTS):  # It is easier to read without its escapes.
                        plain = unescaped(unescaped(text) if column == "tool_calls" else text)
                        passage = self._needle.find(plain) or passage
                    where = _part_of_message(column, row.get("role", ""))
                    yield InChat(row.get("session_id", ""), passage, where, _time(row, "timestamp"))
                    break

    def _in_sessions(self, sessions: Iterable[Row], prompts: Iterable[Row]) -> Iterator[InChat]:
        by_hash = {row["hash"]: found for row in prompts if (found := self._in_row(row, "hash"))}
        for row in sessions:
            chat_id, started = row.get("id", ""), _time(row, "started_at")
            if passage := self._needle.find(row.get("title", "")):
                yield InChat(chat_id, passage, "title", started)
            passage = self._needle.find(row.get("system_prompt", ""))
            kept_apart = (by_hash.get(row.get(column, "")) for column in PROMPT_COLUMNS)
            if passage := passage or next(filter(None, kept_apart), None):
                yield InChat(chat_id, passage, "system prompt", started, is_shared=True)
            if passage := self._in_row(row, "title", "system_prompt", *PROMPT_COLUMNS):
                yield InChat(chat_id, passage, "details", started, is_shared=True)

    def _in_row(self, row: Row, *without: str) -> Passage | None:
        return self._needle.find(" | ".join(row[column] for column in row if column not in without))


def other_tables(tables: Tables) -> list[str]:
    """List the tables of a state.db that neither hold the chats nor index their messages."""
    others = (name for name in tables.names() if not name.startswith("messages_fts"))
    return [name for name in others if name not in ("messages", "sessions", "system_prompts")]


def _message_columns(tables: Tables) -> list[str]:
    return [name for name in tables.columns("messages") if name not in _BOOKKEEPING]


def _part_of_message(column: str, role: str) -> str:
    if column.startswith("tool_"):
        return "tool call"
    return "reasoning" if "reasoning" in column else f"{role} message"


def _as_text(row: Mapping[str, object]) -> Row:
    """Give a departed row the form in which a database's rows are read."""

    def text(cell: object) -> str:
        data = cell if isinstance(cell, bytes) else str(cell).encode(errors="surrogateescape")
        return data.decode(errors="replace")

    return {column: text(cell) for column, cell in row.items() if cell is not None}


def _time(row: Row, column: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(row[column])
    return None
