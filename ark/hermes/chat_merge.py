"""Changing the chats of a live state.db, in transactions short enough for a running Hermes."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ark.content import sqlite
from ark.content.sqlite import columns
from ark.errors import Busy, Unsupported
from ark.hermes import chat_expiry, chat_runtime, chat_schema
from ark.hermes.chat_index import ChatIndexes
from ark.hermes.chat_rows import (
    ChatTables,
    Row,
    SavedChat,
    connect,
    highest_message_id,
    insert,
    insert_all,
    marks,
    read_departed,
)
from ark.hermes.chat_schema import Operation
from ark.hermes.message_order import Placed, weave

TRANSACTION_SECONDS = 0.25  # Hermes waits for the write lock, so it is given up often
ATTEMPTS = 5  # for a chat that Hermes changes while messages are put into it
# Small chats share a transaction. With no more than this, it takes about TRANSACTION_SECONDS.
BATCH_MESSAGES, BATCH_CHARACTERS = 3000, 500_000
REMOVED_AT_ONCE = 400  # messages. It is fewer, as their lengths are not known.
REST_SECONDS = 0.16  # This outlasts the longest sleep of a writer that is waiting for the lock.
_ROUTING = ("session_key", "chat_id", "chat_type", "thread_id", "display_name", "origin_json")
_TRANSIENT = ("handoff_", "compression_")

Reporting = Callable[[], AbstractContextManager[object]]
Write = tuple[Placed, int | None]  # a message, and the id that it gets unless SQLite chooses


class LiveChats(NamedTuple):
    """A state.db that is open to be changed."""

    connection: sqlite3.Connection
    indexes: ChatIndexes
    obstacles: list[chat_schema.Obstacle]

    def require(self, operation: Operation) -> None:
        """The plan has checked this, unless the database came or changed afterwards."""
        if found := chat_schema.against(self.obstacles, operation):
            raise Unsupported(f"it {chat_schema.in_words(found)}.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.connection.execute("BEGIN IMMEDIATE")
        try:
            self.indexes.note_writer()
            yield
            self.connection.execute("COMMIT")
        finally:
            self.connection.rollback()


@contextmanager
def open_live(path: Path, *, keep_log: bool) -> Iterator[LiveChats]:
    """With `keep_log`, all that is written stays in the write-ahead log."""
    last_writer = sqlite.last_writer_of(path)
    with ExitStack() as stack:
        if keep_log:  # Only the last connection folds the log in as it closes, and this one cannot.
            last = stack.enter_context(closing(sqlite.connect(path)))
            last.execute("SELECT count(*) FROM sqlite_master").fetchall()
        live = stack.enter_context(closing(connect(path, "rw")))
        live.execute("PRAGMA foreign_keys = ON")
        if keep_log:
            live.execute("PRAGMA wal_autocheckpoint = 0")
        yield LiveChats(live, ChatIndexes(live, last_writer), chat_schema.obstacles(live))


def _exists(live: sqlite3.Connection, table: str, column: str, value: object) -> bool:
    return bool(live.execute(f"SELECT 1 FROM {table} WHERE {column} = ?", [value]).fetchone())


class _Pace:
    """Leaves the write lock alone now and then. Ark may read what comes next meanwhile."""

    def __init__(self) -> None:
        self._since = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._since > TRANSACTION_SECONDS

    def rest(self) -> None:
        """Begin a rest if one is due. Call this after each transaction."""
        if self.is_due():
            self._since = time.monotonic() + REST_SECONDS

    def wait(self) -> None:
        """Let a rest come to its end. Call this before each transaction."""
        if (seconds := self._since - time.monotonic()) > 0:
            time.sleep(seconds)


class _SmallChat(NamedTuple):
    """A saved chat that is all in memory."""

    chat: SavedChat
    rows: list[Row]
    characters: int


def _as_small(chat: SavedChat) -> _SmallChat | None:
    """Return None for a chat that outgrows a batch, or has a NUL, which needs more indexing."""
    if len(chat.messages) > BATCH_MESSAGES:
        return None
    # A chat's prompts can be long, but they are not indexed, which takes most of the time.
    rows, characters = {}, sum(len(_text_of(row)) for row in (chat.session, *chat.prompts)) // 10
    for message in chat.messages:
        if not message.is_landmark:
            rows[message.id] = row = chat.row_of(message.id)
            text = _text_of(row)
            if "\0" in text or (characters := characters + len(text)) > BATCH_CHARACTERS:
                return None
    return _SmallChat(chat._replace(row_of=rows.__getitem__), list(rows.values()), characters)


def _text_of(row: Row) -> str:
    return "".join([value for value in filter(None, row.values()) if isinstance(value, str)])


def _as_new(row: Row, new_id: int | None) -> Row:
    row = row | {"id": new_id}
    row.pop("display_order", None)  # It holds an id, and a trigger fills it in.
    return row


class ChatMerger:
    """Adds to a live database what it lacks of saved chats. Repeating any of this is safe."""

    def __init__(self, chats: LiveChats) -> None:
        chats.require(Operation.ADD)
        self._chats, self._live = chats, chats.connection
        self._tables, self._pace = ChatTables(self._live), _Pace()
        self._children: list[tuple[str, str]] = []

    def add_from_database(self, path: Path, ids: Sequence[str]) -> None:
        with closing(connect(path, immutable=True)) as saved:
            self._add_all(filter(None, map(ChatTables(saved).chat, ids)), nullcontext)

    def add_departed(self, paths: Iterable[str], reporting: Reporting) -> None:
        """Each chat is added within `reporting`, so that the others may go on if it fails."""

        def chats() -> Generator[SavedChat, None, None]:
            for path in paths:
                with reporting(), open(path, "rb") as file:
                    yield read_departed(file)

        with closing(chats()) as saved:
            self._add_all(saved, reporting)

    def reattach(self) -> None:
        """Deleting a chat detached its children, and a child may be added before its parent."""
        if self._children and "parent_session_id" in self._tables.columns["sessions"]:
            update = "UPDATE sessions SET parent_session_id = ?"
            with self._writing():
                self._live.executemany(
                    f"{update} WHERE id = ? AND parent_session_id IS NULL", self._children
                )

    def pin_idle(self, ids: Sequence[str], idle_days: int) -> int:
        """Keep Hermes from pruning these chats, and return how many of them needed a pin."""
        if "pinned" not in self._tables.columns["sessions"]:
            return 0
        with self._writing():
            idle = chat_expiry.idle_chats(self._live, idle_days, ids)
            self._live.executemany("UPDATE sessions SET pinned = 1 WHERE id = ?", zip(idle))
        return len(idle)

    def _writing(self) -> AbstractContextManager[None]:
        self._pace.wait()
        return self._chats.writing()

    def _add_all(self, chats: Iterable[SavedChat], reporting: Reporting) -> None:
        """Add the chats in their order. Those that are small and wholly missing go in batches."""
        batch: list[_SmallChat] = []
        messages = characters = 0
        present = {key for (key,) in self._live.execute("SELECT id FROM sessions")}
        for chat in chats:
            with reporting():
                chat_id = chat.session["id"]
                small = None if chat_id in present else _as_small(chat)
                present.add(chat_id)
                messages += max(1, len(chat.messages))
                characters += small.characters if small else 0
                if not small or messages > BATCH_MESSAGES or characters > BATCH_CHARACTERS:
                    self._add_batch(batch, reporting)
                    batch = []
                    messages, characters = (len(small.rows), small.characters) if small else (0, 0)
                if small:
                    batch.append(small)
                else:
                    self._add(chat)
        self._add_batch(batch, reporting)

    def _has_any_of(self, ids: Sequence[str]) -> bool:
        return any(
            self._live.execute(f"SELECT 1 FROM {source} IN {marks(ids)} LIMIT 1", ids).fetchall()
            for source in ("sessions WHERE id", "messages WHERE session_id")
        )

    def _add_batch(self, batch: Sequence[_SmallChat], reporting: Reporting) -> None:
        """If a chat has come meanwhile or one is refused, each is merged by itself after all."""
        if len(batch) > 1 and self._try_batch(batch):
            self._children += (
                (c.session["id"], child) for c, _, _ in batch for child in c.children
            )
            return
        for small in batch:
            with reporting():
                self._add(small.chat)

    def _try_batch(self, batch: Sequence[_SmallChat]) -> bool:
        ids = [small.chat.session["id"] for small in batch]
        rows = [_as_new(row, None) for small in batch for row in small.rows]
        try:
            with self._writing():
                if self._has_any_of(ids):
                    return False
                chat_runtime.unretire(self._live, ids)
                chat_runtime.unbind(self._live, ids)
                for small in batch:
                    self._add_session(small.chat)
                insert_all(self._live, "messages", rows, self._tables.columns["messages"])
                self._recount(ids)
        except sqlite3.Error:
            return False
        self._pace.rest()
        return True

    def _add(self, chat: SavedChat) -> None:
        chat_id = chat.session["id"]
        if not any(self._try_to_add(chat) for _ in range(ATTEMPTS)):
            raise Busy(f"the chat {chat_id} keeps changing. Run the restore again when it is idle.")
        self._children += ((chat_id, child) for child in chat.children)

    def _try_to_add(self, chat: SavedChat) -> bool:
        """Return False if Hermes changed the chat meanwhile, so that the order is out of date."""
        live, chat_id = self._live, chat.session["id"]
        held = self._tables.messages(chat_id)
        woven, expected = weave(chat.messages, held), {message.id for message in held}
        if held and any(placed.is_added for placed in woven):
            self._chats.require(Operation.EXTEND)
        if any(p.message.has_nul for p in woven if p.is_added) or any(m.has_nul for m in held):
            self._chats.indexes.learn_rule()
        writes: list[Write] | None = None
        while writes is None or writes:
            with self._writing():
                if held or writes is None:
                    query = "SELECT id FROM messages WHERE session_id = ?"
                    ids = {key for (key,) in live.execute(query, [chat_id])}
                    # Once the new ids are set aside, a message that is appended follows them all.
                    if not (ids == expected if writes is None else ids >= expected):
                        return False
                if writes is None:
                    writes = self._writes(woven)
                    chat_runtime.unretire(live, [chat_id])
                # The chat comes with its first messages, so that a refusal leaves no empty chat.
                if not _exists(live, "sessions", "id", chat_id):
                    chat_runtime.unbind(live, [chat_id])
                    self._add_session(chat)
                elif not writes:
                    break
                while writes:
                    placed, new_id = writes.pop()
                    if not placed.is_added:
                        expected.remove(placed.message.id)
                    expected.add(self._write(chat, placed, new_id))
                    if self._pace.is_due():
                        break
                self._recount([chat_id])
            self._pace.rest()
        return True

    def _writes(self, woven: Sequence[Placed]) -> list[Write]:
        """Choose ids that give the woven order. The list is carried out from its end.

        Hermes orders a chat by id. Where the old ids do not fit, every message from the first added
        one on gets a new id above all others. The last is written first, which sets the whole range
        aside and keeps the chat in order after every transaction.
        """
        added = [placed for placed in woven if placed.is_added]
        if len(added) == len(woven) or not added:
            return [(placed, None) for placed in reversed(added)]
        in_order = all(one.message.id < two.message.id for one, two in pairwise(woven))
        if in_order and not any(_exists(self._live, "messages", "id", p.message.id) for p in added):
            return [(placed, placed.message.id) for placed in added]
        moved, highest = woven[woven.index(added[0]) :], highest_message_id(self._live)
        return [(placed, new_id) for new_id, placed in enumerate(moved, highest + 1)]

    def _write(self, chat: SavedChat, placed: Placed, new_id: int | None) -> int:
        old_id = placed.message.id
        if placed.is_added:
            row = chat.row_of(old_id)
        else:  # Not every version's triggers follow an UPDATE of the id, as they do these two.
            row = self._tables.message_row(old_id)
            self._chats.indexes.before_delete([old_id])
            self._live.execute("DELETE FROM messages WHERE id = ?", [old_id])
        insert(self._live, "messages", _as_new(row, new_id), self._tables.columns["messages"])
        written = int(self._live.execute("SELECT last_insert_rowid()").fetchone()[0])
        self._chats.indexes.after_insert(written, row)
        return written

    def _add_session(self, chat: SavedChat) -> None:
        live, present = self._live, self._tables.columns
        row = {
            name: value
            for name, value in chat.session.items()
            if name not in _ROUTING and not name.startswith(_TRANSIENT)
        }
        if row.get("parent_session_id") and not _exists(
            live, "sessions", "id", row["parent_session_id"]
        ):
            row["parent_session_id"] = None
        if (title := row.get("title")) and "title" in present["sessions"]:
            number = 1
            while _exists(
                live, "sessions", "title", row["title"].encode("utf-8", "replace").decode()
            ):
                row["title"] = f"{title[:85]} (restored{f' {number}' if number > 1 else ''})"
                number += 1
        for prompt in chat.prompts:
            if not present["system_prompts"]:
                if prompt["hash"] == row.get("system_prompt_hash"):
                    row["system_prompt"] = row.get("system_prompt") or prompt["prompt"]
            elif not _exists(live, "system_prompts", "hash", prompt["hash"]):
                insert(live, "system_prompts", prompt, present["system_prompts"])
        insert(live, "sessions", row, present["sessions"])
        if present["session_model_usage"]:
            live.execute("DELETE FROM session_model_usage WHERE session_id = ?", [row["id"]])
            for usage in chat.usage:
                insert(live, "session_model_usage", usage, present["session_model_usage"])

    def _recount(self, ids: Sequence[str]) -> None:
        if "message_count" in self._tables.columns["sessions"]:
            active = " AND active" if "active" in self._tables.columns["messages"] else ""
            count = f"SELECT count(*) FROM messages WHERE session_id = sessions.id{active}"
            update = f"UPDATE sessions SET message_count = ({count}) WHERE id IN {marks(ids)}"
            self._live.execute(update, ids)


def remove_chats(live_path: Path, expected: dict[str, int], *, keep_log: bool = False) -> list[str]:
    """Delete chats that still have just so many messages. Returns those that have gone on."""
    grown, pace = [], _Pace()
    with open_live(live_path, keep_log=keep_log) as chats:
        chats.require(Operation.REMOVE)
        for batch in _batches(expected):
            pace.wait()
            with chats.writing():
                grown += _remove(chats, batch)
            pace.rest()
    return grown


def _batches(expected: Mapping[str, int]) -> Iterator[dict[str, int]]:
    batch: dict[str, int] = {}
    total = 0
    for chat_id, messages in expected.items():
        if batch and total + messages > REMOVED_AT_ONCE:
            yield batch
            batch, total = {}, 0
        batch[chat_id] = messages
        total += max(1, messages)
    if batch:
        yield batch


def _remove(chats: LiveChats, expected: Mapping[str, int]) -> list[str]:
    """Return the chats that stay."""
    live, going, grown = chats.connection, [], []
    for chat_id, messages in expected.items():
        query = "SELECT id FROM messages WHERE session_id = ?"
        ids = [key for (key,) in live.execute(query, [chat_id])]
        if len(ids) > messages or chat_runtime.is_in_use(live, chat_id):
            grown.append(chat_id)
            continue
        chat_runtime.retire(live, chat_id)
        chats.indexes.before_delete(ids)
        going.append(chat_id)
    if "parent_session_id" in columns(live, "sessions"):
        detach = "UPDATE sessions SET parent_session_id = NULL"
        live.execute(f"{detach} WHERE parent_session_id IN {marks(going)}", going)
    for table in ("messages", "session_model_usage"):
        if columns(live, table):
            live.execute(f"DELETE FROM {table} WHERE session_id IN {marks(going)}", going)
    live.execute(f"DELETE FROM sessions WHERE id IN {marks(going)}", going)
    return grown
