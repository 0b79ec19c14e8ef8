"""Counting the saved messages that live chats lack, for the plan of a restore."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ark.errors import Unreadable
from ark.hermes.chat_rows import ChatTables, connect, look_at, read_departed
from ark.hermes.chats import stamp_at
from ark.hermes.message_order import Message, weave
from ark.repository.model import Node

Fetch = Callable[[Sequence[Node]], AbstractContextManager[list[Path]]]


class Saved(NamedTuple):
    """One saved version of a chat."""

    node: Node  # a database, or a file of departed messages
    messages: int
    last_stamp: int | None


def count_lacking(
    live_path: Path, live: Container[str], chats: Mapping[str, Sequence[Saved]], fetch: Fetch | None
) -> dict[str, int]:
    """Return, by chat id, how many messages a merge of its saved versions would add.

    A chat that cannot be counted is left out. Its merge is tried all the same, and reports why.
    """
    counts = {
        key: versions[0].messages
        for key, versions in chats.items()
        if key not in live and len(versions) == 1
    }
    if fetch is None or len(counts) == len(chats):
        return counts
    with suppress(Unreadable, OSError, sqlite3.Error), ExitStack() as stack:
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
        nodes = list({saved.node: None for key in held for saved in chats[key]})
        paths = dict(zip(nodes, stack.enter_context(fetch(nodes)) if nodes else (), strict=True))

        @cache
        def database(path: Path) -> ChatTables:
            return ChatTables(stack.enter_context(closing(connect(path, immutable=True))))

        for key, messages in held.items():
            merged = messages
            for saved in chats[key]:
                if saved.node.kind == "file":
                    with paths[saved.node].open("rb") as file:
                        older = read_departed(file).messages
                else:
                    older = database(paths[saved.node]).messages(key)
                merged = [placed.message for placed in weave(older, merged)]
            counts[key] = len(merged) - len(messages)
    return counts


def _is_start_of(live: sqlite3.Connection, chat_id: str, saved: Saved) -> bool:
    """Whether the live chat has only grown since, so that no database need be fetched."""
    if saved.node.kind == "file" or saved.last_stamp is None:
        return not saved.messages
    return not saved.messages or stamp_at(live, chat_id, saved.messages) == saved.last_stamp
