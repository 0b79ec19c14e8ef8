"""The rows of one chat, read from a state.db or from the file that keeps its departed messages.

That file is JSON Lines. Each line is an object with one key, which names the table of the row that
it holds, or is "children" or "landmark". docs/format.md describes it.
"""

from __future__ import annotations

import base64
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from functools import cache, cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from ark.content import sqlite
from ark.content.sqlite import Queryable, columns, quoted
from ark.hermes.message_order import Message, message_of

Row = dict[str, Any]
# Later schemas keep prompts and tool lists in system_prompts, by the hashes in these columns.
PROMPT_COLUMNS = ("system_prompt_hash", "tool_names")
STRUCTURED = "\0json:"  # begins a message that has several parts, such as a text and an image
MOST_VALUES = 32_000  # in one statement. SQLite allows 32,766.
_IDENTITY = ("id", "role", "content", "tool_call_id", "tool_calls", "timestamp", "active")


class SavedChat(NamedTuple):
    session: Row
    prompts: list[Row]
    usage: list[Row]
    children: list[str]  # the ids of the chats that name it as their parent
    messages: list[Message]
    row_of: Callable[[int], Row]  # by a message's id


def connect(path: Path, mode: str = "ro", *, immutable: bool = False) -> sqlite3.Connection:
    connection = sqlite.connect(path, mode, immutable=immutable)
    connection.execute("PRAGMA busy_timeout = 30000")
    # Text that is not UTF-8 has to arrive as it was.
    connection.text_factory = lambda raw: raw.decode("utf-8", "surrogateescape")
    return connection


def look_at(path: Path) -> sqlite3.Connection:
    """Open a live database to read. Without a log nothing has it open, and none is left behind."""
    return connect(path, immutable=not os.path.exists(f"{path.resolve()}-wal"))


def insert(database: sqlite3.Connection, table: str, row: Row, shared: Collection[str]) -> None:
    """Insert the row's `shared` columns. Text that is not UTF-8 gets its own bytes back."""
    names = tuple(filter(set(shared).__contains__, row))
    start, values = f"INSERT INTO {table} ({_listed(names)})", [row[name] for name in names]
    try:
        database.execute(f"{start} VALUES {marks(names)}", values)
    except UnicodeEncodeError:  # The statement has not run, as its values are bound first.
        casts = ", ".join("CAST(? AS TEXT)" if isinstance(v, str) else "?" for v in values)
        values = [v.encode("utf-8", "surrogateescape") if isinstance(v, str) else v for v in values]
        database.execute(f"{start} VALUES ({casts})", values)


def insert_all(
    database: sqlite3.Connection, table: str, rows: Iterable[Row], shared: Collection[str]
) -> None:
    """As `insert`, but in few statements, since FTS5 writes a new segment after each."""
    for keys, alike in groupby(rows, tuple):
        names = tuple(filter(set(shared).__contains__, keys))
        while some := list(islice(alike, MOST_VALUES // len(names))):
            # Most of a message's columns are NULL, and binding those is a third of the work.
            by_column = dict(zip(keys, zip(*map(dict.values, some), strict=True), strict=True))
            bound = [name for name in names if by_column[name].count(None) < len(some)]
            cells = (f"column{bound.index(n) + 1}" if n in bound else "NULL" for n in names)
            values = ", ".join([marks(bound)] * len(some))
            select = f"SELECT {', '.join(cells)} FROM (VALUES {values})"
            try:
                statement = f"INSERT INTO {table} ({_listed(names)}) {select}"
                database.execute(statement, [row[name] for row in some for name in bound])
            except UnicodeEncodeError:
                for row in some:
                    insert(database, table, row, shared)


def marks(values: Sized) -> str:
    """Return a list in SQL with a parameter for each of the values."""
    return f"({','.join('?' * len(values))})"


@cache
def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(map(quoted, names))


def highest_message_id(database: sqlite3.Connection) -> int:
    """Return the highest id that a message has, or once had."""
    queries = ["SELECT max(id) FROM messages"]
    if columns(database, "sqlite_sequence"):
        queries.append("SELECT max(seq) FROM sqlite_sequence WHERE name = 'messages'")
    return max(int(database.execute(query).fetchone()[0] or 0) for query in queries)


def _select(
    connection: Queryable, names: Sequence[str], source: str, values: Sequence[object] = ()
) -> Iterator[Sequence[Any]]:
    """Yield the named columns. A byte of text that is not UTF-8 becomes a lone surrogate."""
    done = 0
    try:
        for row in connection.execute(f"SELECT {_listed(tuple(names))} FROM {source}", values):
            yield row
            done += 1
    except UnicodeDecodeError:  # apsw refuses such text, so the other rows are read as bytes.
        form = "typeof({0}) = 'text', iif(typeof({0}) = 'text', CAST({0} AS BLOB), {0})"
        query = f"SELECT {', '.join(map(form.format, map(quoted, names)))} FROM {source}"
        for row in islice(connection.execute(query, values), done, None):
            cells = zip(row[::2], row[1::2], strict=True)
            yield [c.decode("utf-8", "surrogateescape") if is_text else c for is_text, c in cells]


class ChatTables:
    """Reads chats from an open state.db, whichever tables and columns its version has."""

    def __init__(self, connection: Queryable) -> None:
        self.connection = connection
        tables = ("sessions", "messages", "system_prompts", "session_model_usage")
        self.columns = {table: columns(connection, table) for table in tables}

    def rows(
        self, table: str, column: str, value: object, only: Iterable[str] | None = None
    ) -> Iterator[Row]:
        if column in (present := self.columns[table]):
            names = [name for name in only if name in present] if only else present
            for row in _select(self.connection, names, f"{table} WHERE {column} = ?", [value]):
                yield dict(zip(names, row, strict=True))

    def messages(self, chat_id: str) -> list[Message]:
        """List a chat's messages in Hermes's order, which is by id."""
        return sorted(map(message_of, self.rows("messages", "session_id", chat_id, _IDENTITY)))

    def message_row(self, message_id: int) -> Row:
        (row,) = self.rows("messages", "id", message_id)
        return row

    def session(self, chat_id: str) -> Row | None:
        return next(iter(list(self.rows("sessions", "id", chat_id))), None)

    def prompts(self, session: Row) -> list[Row]:
        hashes = filter(None, map(session.get, PROMPT_COLUMNS))
        return [row for value in hashes for row in self.rows("system_prompts", "hash", value)]

    def chat(self, chat_id: str) -> SavedChat | None:
        if (session := self.session(chat_id)) is None:
            return None
        return SavedChat(
            session,
            self.prompts(session),
            list(self.rows("session_model_usage", "session_id", chat_id)),
            self.children(chat_id),
            self.messages(chat_id),
            self.message_row,
        )

    def children(self, chat_id: str) -> list[str]:
        if self._unindexed_children is not None:
            return self._unindexed_children.get(chat_id, [])
        return [row["id"] for row in self.rows("sessions", "parent_session_id", chat_id, ["id"])]

    @cached_property
    def _unindexed_children(self) -> dict[str, list[str]] | None:
        """Without Hermes's index each lookup would scan all chats, so one scan serves them all."""
        query = (
            "SELECT 1 FROM pragma_index_list('sessions') AS i, pragma_index_info(i.name) AS part"
            " WHERE part.seqno = 0 AND part.name = 'parent_session_id'"
        )
        has_parents = "parent_session_id" in self.columns["sessions"]
        if not has_parents or list(self.connection.execute(query)):
            return None
        children, source = defaultdict(list), "sessions WHERE parent_session_id NOTNULL"
        for parent, child in _select(self.connection, ["parent_session_id", "id"], source):
            children[parent].append(child)
        return children


def _line(key: str, value: object) -> bytes:
    text = json.dumps(
        {key: value},
        ensure_ascii=False,
        separators=(",", ":"),
        default=lambda blob: {"base64": base64.b64encode(blob).decode()},
    )
    # A byte that is not UTF-8 was read as a lone surrogate, which this spells as JSON does.
    return text.encode("utf-8", "backslashreplace") + b"\n"


def prompt_lines(chat: SavedChat) -> Iterator[bytes]:
    return (_line("system_prompts", row) for row in chat.prompts)


def chat_lines(chat: SavedChat) -> Iterator[bytes]:
    """Encode all of a chat but its prompts."""
    yield _line("sessions", chat.session)
    yield from (_line("session_model_usage", row) for row in chat.usage)
    if chat.children:
        yield _line("children", chat.children)
    for message in chat.messages:
        if message.is_landmark:
            yield _line("landmark", [message.id, message.mark, message.time, message.active])
        else:
            yield _line("messages", chat.row_of(message.id))


def _parse(line: bytes) -> tuple[str, Any]:
    try:
        ((key, value),) = msgspec.json.decode(line).items()
    except msgspec.DecodeError:
        # The quicker parser refuses a lone surrogate, and an infinite number.
        ((key, value),) = json.loads(line).items()
    if isinstance(value, dict) and b'{"base64"' in line:
        value = {
            name: base64.b64decode(cell["base64"]) if isinstance(cell, dict) else cell
            for name, cell in value.items()
        }
    return key, value


def read_departed(file: BinaryIO) -> SavedChat:
    """A message's row is read again when it is asked for, so the file must stay open."""
    found: dict[str, list[Any]] = defaultdict(list)
    messages: list[Message] = []
    offsets: dict[int, int] = {}
    offset = 0
    for line in file:
        key, value = _parse(line)
        if key == "messages":
            messages.append(message_of(value))
            offsets[value["id"]] = offset
        elif key == "landmark":
            messages.append(Message(*value)._replace(is_landmark=True))
        else:
            found[key].append(value)
        offset += len(line)

    def row_of(message_id: int) -> Row:
        file.seek(offsets[message_id])
        row: Row = _parse(file.readline())[1]
        return row

    children = [child for listed in found["children"] for child in listed]
    prompts, usage = found["system_prompts"], found["session_model_usage"]
    return SavedChat(found["sessions"][0], prompts, usage, children, messages, row_of)


def role_and_text(row: Row) -> tuple[str, str]:
    text = str(row.get("content") or row.get("tool_calls") or "")
    return str(row.get("role")), text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
