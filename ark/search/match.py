"""What each part of a search gives for a hit, before it is made safe to show."""

from __future__ import annotations

from typing import NamedTuple

from ark.hermes.kinds import files_piece
from ark.repository.model import Change, Item, Node, PieceKey
from ark.search.holdings import HeldFile, Source
from ark.search.needle import Passage


class InFile(NamedTuple):
    passage: Passage
    where: str  # "text", "name", or a database's table


class Match(NamedTuple):
    source: Source
    piece: PieceKey
    item: Item | None  # None for a plain file
    place: str  # of the file that holds the text
    passage: Passage
    where: str  # in which part of the item or file, such as "name" or "user message"
    node: Node | None = None  # of that file, unless the item is an entry of it or a chat
    written: float | None = None  # when the message or the file was
    other_chats: int = 0  # that have the text in the same part, such as their system prompt
    added_by: Change | None = None  # the change that brought the text, if it is the item's last
    # Only a search that traces gives these: the changes that brought the text, and that ended it.
    added: Change | None = None
    removed: Change | None = None

    @classmethod
    def of_file(cls, file: HeldFile, found: InFile) -> Match:
        return cls(file.source, files_piece(file.place), None, file.place, *found, file.node)
