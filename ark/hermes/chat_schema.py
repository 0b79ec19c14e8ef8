"""Finding what a state.db has that Ark does not understand, and which merges that rules out.

The schema's version plays no part. A column that may be left out, an index, a table that refers to
no chat and a trigger that only keeps up a search index or a row's bookkeeping are all harmless.
"""

from __future__ import annotations

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from enum import StrEnum
from typing import Literal, NamedTuple

from ark.content import sqlite, trigrams
from ark.content.search_index import search_indexes
from ark.content.sqlite import Queryable, columns
from ark.hermes import chat_runtime
from ark.hermes.chat_rows import look_at
from ark.hermes.chat_runtime import ADMISSIONS, WORKERS
from ark.hermes.home import Home, folder_of
from ark.hermes.layout import STATE_DB
from ark.repository.model import join
from ark.text import shorten, some

# The columns without which Ark cannot tell a chat or a message.
_NEEDED = {"sessions": {"id"}, "messages": {"id", "session_id", "role", "content"}}
# A merge writes to these tables, and every saved row has a value for these columns.
_ALWAYS_SAVED = {
    "sessions": {"id", "source", "started_at"},
    "messages": {"id", "session_id", "role", "content", "timestamp"},
    "system_prompts": {"hash", "prompt"},
    "session_model_usage": {"session_id", "model"},
}
# These refer to a chat without being part of it.
_BESIDE_CHATS = {"telegram_dm_topic_bindings", ADMISSIONS, WORKERS}
_SAID = {"id", "session_id", "role", "content", "tool_calls", "tool_call_id", "timestamp"}
_RAISES = re.compile(r"\braise\s*\(", re.IGNORECASE)
_CONTENTLESS = re.compile(r"""\bcontent\s*=\s*(''|"")""", re.IGNORECASE)
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)


class Operation(StrEnum):
    ADD = "add"  # bringing back a whole chat
    EXTEND = "extend"  # putting messages into a live chat, which may move its later ones
    REMOVE = "remove"  # undoing the return of a chat


_ALL = tuple(Operation)
_REFUSED = {
    Operation.ADD: "merge chats into it",
    Operation.EXTEND: "add messages to its live chats",
    Operation.REMOVE: "undo the restore of a chat",
}
_UPDATED = ("message_count", "parent_session_id", "pinned")


class Obstacle(NamedTuple):
    kind: Literal["layout", "table", "column", "trigger", "statement", "index", "marker"]
    name: str
    blocks: tuple[Operation, ...] = _ALL


NOT_UNDERSTOOD = "Ark does not understand this database"
_WORDS = {
    "layout": "a different layout of {}",
    "table": "the table {}",
    "column": "the required column {}",
    "trigger": "the trigger {}",
    "statement": "a trigger or rule that fails outside Hermes ({})",
    "index": "the search index {}",
    "marker": "the key {}",
}


def against(found: Iterable[Obstacle], operation: Operation) -> list[Obstacle]:
    return [obstacle for obstacle in found if operation in obstacle.blocks]


def in_words(found: Sequence[Obstacle]) -> str:
    """Return the rest of a sentence that begins with the database's name."""
    things = some([_WORDS[obstacle.kind].format(shorten(obstacle.name)) for obstacle in found])
    blocked = [operation for operation in Operation if against(found, operation)]
    named = [Operation.ADD] if Operation.ADD in blocked else blocked  # That rules out the rest.
    refused = " or ".join(_REFUSED[operation] for operation in named)
    return f"has {things}, which Ark does not understand, so Ark will not {refused}"


def obstacles(connection: sqlite3.Connection) -> list[Obstacle]:
    """A database with no tables yet has none."""
    listing = connection.execute("SELECT name, type, ifnull(sql, '') FROM sqlite_master").fetchall()
    tables = {name: sql for name, kind, sql in listing if kind == "table"}
    if not tables:
        return []
    if unknown := [name for name in _NEEDED if not _is_laid_out(connection, name, tables)]:
        return [Obstacle("layout", name) for name in unknown]
    triggers = {name: sql for name, kind, sql in listing if kind == "trigger"}
    found = [*unknown_tables(connection), *_unknown_columns(connection)]
    found += _unknown_triggers(connection, tables, triggers)
    if {"key", "value"} <= {*columns(connection, "state_meta")}:
        query = "SELECT key FROM state_meta WHERE key GLOB ? AND key NOT GLOB ? LIMIT 1"
        markers = connection.execute(query, [f"{chat_runtime.MARKERS}*", f"{chat_runtime.MARKER}*"])
        found += (Obstacle("marker", key) for (key,) in markers)
    return list({(each.kind, each.name): each for each in reversed(found)}.values())[::-1]


def _is_laid_out(connection: sqlite3.Connection, table: str, tables: dict[str, str]) -> bool:
    """Ark orders messages by their ids, and relies on SQLite to hand out new ones."""
    if table not in tables or not _NEEDED[table] <= {*columns(connection, table)}:
        return False
    query = "SELECT name, upper(type) FROM pragma_table_info('messages') WHERE pk"
    return table != "messages" or connection.execute(query).fetchall() == [("id", "INTEGER")]


def unknown_tables(connection: Queryable) -> list[Obstacle]:
    """List the tables that may hold a part of a chat, which a merge would leave behind."""
    query = (
        "SELECT DISTINCT tables.name FROM sqlite_master AS tables,"
        " pragma_foreign_key_list(tables.name) AS keys WHERE tables.type = 'table'"
        " AND tables.rootpage > 0 AND lower(keys.\"table\") IN ('sessions', 'messages')"
    )
    known = {*_ALWAYS_SAVED, *_BESIDE_CHATS}
    return [Obstacle("table", name) for (name,) in connection.execute(query) if name not in known]


def _unknown_columns(connection: sqlite3.Connection) -> Iterator[Obstacle]:
    query = 'SELECT name FROM pragma_table_info(?) WHERE "notnull" AND dflt_value IS NULL'
    for table, known in _ALWAYS_SAVED.items():
        for (name,) in connection.execute(query, [table]).fetchall():
            if name not in known:
                yield Obstacle("column", f"{table}.{name}")


class _Access(NamedTuple):
    action: int
    table: str
    column: str


def _accesses(
    connection: sqlite3.Connection, statement: str
) -> tuple[dict[str, list[_Access]], str]:
    """Compile the statement without running it, and note what each of its triggers would touch.

    Also returns SQLite's error, as for a trigger that calls a function which only Hermes has.
    """
    seen: dict[str, list[_Access]] = defaultdict(list)

    def note(action: int, table: str | None, column: str | None, _: object, by: str | None) -> int:
        if by:
            seen[by].append(_Access(action, table or "", column or ""))
        return sqlite3.SQLITE_OK

    connection.set_authorizer(note)
    try:
        connection.execute(f"EXPLAIN {statement}").fetchall()
    except sqlite3.Error as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:
            raise
        return seen, str(error)
    finally:
        connection.set_authorizer(None)
    return seen, ""


def _statements(connection: sqlite3.Connection) -> Iterator[tuple[str, tuple[Operation, ...]]]:
    """Yield statements like those of a merge or an undo, each with the operations that need it."""
    for table in _ALWAYS_SAVED:
        if columns(connection, table):
            yield f"INSERT INTO {table} DEFAULT VALUES", _ALL
    if updated := [name for name in columns(connection, "sessions") if name in _UPDATED]:
        yield f"UPDATE sessions SET {', '.join(f'{name} = 0' for name in updated)}", _ALL
    yield "DELETE FROM messages WHERE id = 0", (Operation.EXTEND, Operation.REMOVE)
    yield "DELETE FROM sessions WHERE id = 0", (Operation.REMOVE,)


def _unknown_triggers(
    connection: sqlite3.Connection, tables: dict[str, str], triggers: dict[str, str]
) -> Iterator[Obstacle]:
    """Judge each trigger by what it does. Those that rule out the most come first."""
    indexes = {name: tables[name] for name in search_indexes(connection)}
    for statement, blocks in _statements(connection) if triggers else ():
        seen, failed = _accesses(connection, statement)
        written = {a.table for found in seen.values() for a in found if a.action in _WRITES}
        unusable = [n for n in sorted(written & indexes.keys()) if not _can_keep_up(n, indexes[n])]
        yield from (Obstacle("index", name, blocks) for name in unusable)
        if failed and not unusable:
            yield Obstacle("statement", failed, blocks)
        for name in sorted(seen.keys() & triggers.keys()):
            does_more = any(_is_unknown_write(access, indexes) for access in seen[name])
            if does_more or (_RAISES.search(triggers[name]) and not _is_guard(seen[name], blocks)):
                yield Obstacle("trigger", name, blocks)


def _is_unknown_write(access: _Access, indexes: dict[str, str]) -> bool:
    if access.action not in _WRITES or access.table in indexes:
        return False
    is_update = access.action == sqlite3.SQLITE_UPDATE and access.table in _NEEDED
    return not is_update or access.column in _SAID


def _is_guard(accesses: Iterable[_Access], blocks: Sequence[Operation]) -> bool:
    """Whether the trigger refuses only to delete a chat that has admissions or workers."""
    read = {access.table for access in accesses if access.action == sqlite3.SQLITE_READ}
    others = read - {"sessions"}
    return blocks == (Operation.REMOVE,) and bool(others) and others <= {ADMISSIONS, WORKERS}


def _can_keep_up(name: str, sql: str) -> bool:
    """Ark's SQLite must have the tokenizer, and a trigram index must suit content/trigrams.py."""
    with closing(sqlite3.connect(":memory:")) as bare:
        try:
            bare.execute(sql)
        except sqlite3.Error:
            return False
        counts_tokens = bool(columns(bare, f"{name}_docsize"))
    return not trigrams.is_trigram(sql) or (counts_tokens and not _CONTENTLESS.search(sql))


class Inspected(NamedTuple):
    """What the schema of one live state.db means for a restore."""

    place: str
    obstacles: list[Obstacle]
    has_pins: bool = False


def inspect(home: Home, place: str) -> Inspected:
    """A database that is missing, damaged or busy has no obstacles. Other checks report those."""
    with suppress(OSError, sqlite3.Error), closing(look_at(home.path(place))) as connection:
        return Inspected(place, obstacles(connection), "pinned" in columns(connection, "sessions"))
    return Inspected(place, [])


def unmergeable(home: Home) -> list[Inspected]:
    """List the home's chat databases that have an obstacle."""
    found = (inspect(home, join(folder_of(name), STATE_DB)) for name in home.profiles())
    return [each for each in found if each.obstacles]
