"""What a kind of piece asks a restore to do."""

from __future__ import annotations

from typing import Literal

import msgspec

from ark.repository.model import Node


class PutTree(msgspec.Struct, frozen=True):
    """Bring back a file or folder. What is there already stays, unless `replace` is set."""

    place: str
    node: Node
    replace: bool = False
    leave: tuple[str, ...] = ()  # places beneath it that are other items
    keeps_data: bool = False  # a live store or database in it stays, also under `replace`


class RemoveTree(msgspec.Struct, frozen=True):
    place: str
    leave: tuple[str, ...] = ()


class SetEntry(msgspec.Struct, frozen=True, tag=True):
    """Set one entry of a document, or with no value remove it."""

    place: str
    key: str
    value: str | None
    after: str | None = None  # a new entry follows the one with this key, if that is there,
    position: int = 2**31  # and else goes here
    was: str | None = None  # the value that it was merged from, which the entry must still have


class Chats(msgspec.Struct, frozen=True, tag=True):
    """Merge the chats with these ids into the live database.

    `node` is a saved database, or a file that holds the departed messages of one chat.
    """

    place: str
    node: Node
    ids: tuple[str, ...]
    pin_idle_days: int | None = None  # Those that were idle so long are pinned.


Instruction = PutTree | RemoveTree | SetEntry | Chats
Action = Literal["restore", "replace", "remove", "keep"]
