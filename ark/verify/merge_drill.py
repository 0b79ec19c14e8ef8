"""Deleting one chat from a drill's scratch copy of state.db, merging it back, and comparing.

This runs the code of an undo and of a restore on the schema that Hermes has today, so a change in
Hermes shows before a chat is lost.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from ark import disk
from ark.content.search_index import search_indexes
from ark.content.sqlite import columns, quoted
from ark.content.stored_database import open_stored
from ark.errors import Busy, Unsupported
from ark.hermes import chat_runtime, chat_schema
from ark.hermes.chat_excerpt import write_excerpt
from ark.hermes.chat_index import indexes_messages
from ark.hermes.chat_merge import ChatMerger, open_live, remove_chats
from ark.hermes.chat_rows import ChatTables, connect
from ark.repository.model import Problem, show
from ark.repository.view import View
from ark.restore.apply.staging import is_of_the_disk

MOST_MESSAGES = 500  # A longer chat proves no more, and takes longer.
_OF_IDS = ("id", "display_order")  # A merged message gets a new id.


class Tried(msgspec.Struct):
    is_proven: bool = False
    notes: list[str] = []
    problems: list[Problem] = []


def try_merge(view: View, place: str, path: Path, scratch: Path) -> Tried:
    """`path` is the scratch copy of the view's database at `place`."""
    try:
        with closing(connect(path, "rw")) as copy:
            if found := chat_schema.obstacles(copy):
                return Tried(notes=[f"{show(place)} {chat_schema.in_words(found)}."])
            if (chat_id := _newest_chat(copy)) is None:
                return Tried()
            before = _observe(copy, chat_id)
        remove_chats(path, {chat_id: len(before["messages"])})
        with closing(connect(path, "rw")) as copy:
            is_gone = ChatTables(copy).session(chat_id) is None
        _merge(view, place, chat_id, path, scratch)
        with closing(connect(path, "rw")) as copy:
            after = _observe(copy, chat_id)
    except (sqlite3.Error, Busy, Unsupported) as error:
        if is_of_the_disk(error):
            raise
        return Tried(problems=[Problem(place, f"A chat cannot be merged into it: {error}")])
    if not is_gone:
        return Tried(problems=[Problem(place, f"The chat {chat_id} cannot be taken out of it.")])
    if differing := [name for name in before if not _is_back(before[name], after[name])]:
        why = f"The chat {chat_id} was merged into it, and came back with other {differing[0]}."
        return Tried(problems=[Problem(place, why)])
    return Tried(is_proven=True)


def _newest_chat(copy: sqlite3.Connection) -> str | None:
    """The newest chat has the most of what Hermes writes today."""
    if not columns(copy, "sessions"):
        return None
    size = "SELECT count(*) FROM messages WHERE session_id = sessions.id"
    query = f"SELECT id, ({size}) FROM sessions ORDER BY rowid DESC"
    with closing(copy.execute(query)) as rows:
        fitting = (key for key, messages in rows if 0 < messages <= MOST_MESSAGES)
        return next((key for key in fitting if not chat_runtime.is_in_use(copy, key)), None)


def _merge(view: View, place: str, chat_id: str, path: Path, scratch: Path) -> None:
    node = view.node(place)
    assert node
    with disk.scratch_folder(scratch) as folder:
        with open_stored(view.repository, node) as saved:
            for error in write_excerpt(saved, [chat_id], folder / "chat.db").values():
                raise error
        with open_live(path, keep_log=False) as chats:
            merger = ChatMerger(chats)
            merger.add_from_database(folder / "chat.db", [chat_id])
            merger.reattach()


def _observe(copy: sqlite3.Connection, chat_id: str) -> dict[str, list[dict[str, object]]]:
    """Read what a merge must bring back, by a name for each part."""
    tables = ChatTables(copy)
    session = tables.session(chat_id) or {}
    ids = [message.id for message in tables.messages(chat_id)]
    rows = (tables.message_row(message_id) for message_id in ids)
    # Hermes drops the triggers of an index that it means to rebuild.
    indexes = [
        index
        for index in search_indexes(copy)
        if columns(copy, f"{index}_docsize") and indexes_messages(copy, index)
    ]

    def is_in(index: str, message_id: int) -> object:
        query = f"SELECT max(1) FROM {quoted(index + '_docsize')} WHERE id = ?"
        return copy.execute(query, [message_id]).fetchone()[0]

    details = ("source", "title", "started_at", "model", "system_prompt", "system_prompt_hash")
    return {
        "messages": [{n: value for n, value in row.items() if n not in _OF_IDS} for row in rows],
        "details": [{name: session.get(name) for name in details}],
        "prompts": tables.prompts(session),
        "entries in the search index": [{i: is_in(i, key) for i in indexes} for key in ids],
    }


def _is_back(before: list[dict[str, object]], after: list[dict[str, object]]) -> bool:
    """A value that was missing may be there now, since Hermes's triggers fill some in."""
    return len(before) == len(after) and all(
        value is None or now.get(name) == value
        for was, now in zip(before, after, strict=True)
        for name, value in was.items()
    )
