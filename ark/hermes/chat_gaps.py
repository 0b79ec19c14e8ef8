"""Counting the saved messages that live chats lack, for the plan of a restore."""

from __future__ import annotations

import sqlite3
from collections.abc import Container, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ark.content.extract import for_reading
from ark.content.stored_database import open_stored
from ark.errors import Unreadable
from ark.grouping import grouped
from ark.hermes.chat_rows import ChatTables, look_at, read_departed
from ark.hermes.chats import stamp_at
from ark.hermes.message_order import Message, weave
from ark.repository.model import Node
from ark.repository.repo import Repository


class Storage(NamedTuple):
    """Where saved chats are read from."""

    repository: Repository
    scratch: Path  # for files of departed messages


class Saved(NamedTuple):
    """One saved version of a chat."""

    node: Node  # a database, or a file of departed messages
    messages: int
    last_stamp: int | None


def count_lacking(
    live_path: Path,
    live: Container[str],
    chats: Mapping[str, Sequence[Saved]],
    storage: Storage | None,
) -> dict[str, int]:
    """Return, by chat id, how many messages a merge of its saved versions would add.

    A chat that cannot be counted is left out. Its merge is tried all the same, and reports why.
    """
    counts = {
        key: versions[0].messages
        for key, versions in chats.items()
        if key not in live and len(versions) == 1
    }
    if storage is None or len(counts) == len(chats):
        return counts
    with suppress(Unreadable, OSError, sqlite3.Error):
        held: dict[str, list[Message]] = {key: [] for key in chats if key not in counts}
        if any(key in live for key in held):
            with closing(look_at(live_path)) as connection:
                tables = ChatTables(connection)
                for key in [key for key in held if key in live]:
                    if all(_is_start_of(connection, key, saved) for saved in chats[key]):
                        counts[key] = 0
                        del held[key]
                    else:
                        held[key] = tables.messages(key)
        older = _saved_messages(storage, [(s.node, key) for key in held for s in chats[key]])
        for key, messages in held.items():
            merged = messages
            for saved in chats[key]:
                merged = [placed.message for placed in weave(older[saved.node, key], merged)]
            counts[key] = len(merged) - len(messages)
    return counts


def _saved_messages(
    storage: Storage, wanted: Sequence[tuple[Node, str]]
) -> dict[tuple[Node, str], list[Message]]:
    """List the messages of each chat, which is given as a saved version and the chat's id."""
    found = {}
    departed = [(node, key) for node, key in wanted if node.kind == "file"]
    if departed:
        with for_reading(storage.repository, [n for n, _ in departed], storage.scratch) as paths:
            for version, path in zip(departed, paths, strict=True):
                with path.open("rb") as file:
                    found[version] = read_departed(file).messages
    others = (version for version in wanted if version not in found)
    for node, versions in grouped(others, lambda version: version[0]).items():
        with open_stored(storage.repository, node) as connection:
            tables = ChatTables(connection)
            found |= {(node, key): tables.messages(key) for _, key in versions}
    return found


def _is_start_of(live: sqlite3.Connection, chat_id: str, saved: Saved) -> bool:
    """Whether the live chat has only grown since, so that no saved database need be read."""
    if saved.node.kind == "file" or saved.last_stamp is None:
        return not saved.messages
    return not saved.messages or stamp_at(live, chat_id, saved.messages) == saved.last_stamp
