"""What an erase removes, and what it found of that."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import msgspec

from ark.erase.masks import Masker
from ark.repository.model import Item, PieceKey


def nowhere(place: str) -> bool:
    return False


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    what: str  # This and the next are as in the record `Erase`.
    mark: str
    home: str  # the id of the home that the user means
    is_text: bool = False  # A text is erased from the other homes of the repository too.
    masker: Masker | None = None
    masks_at: Callable[[str], bool] = nowhere  # whether the masker applies at a place
    removes: Callable[[str], bool] = nowhere  # whether a place goes, with all that is beneath it
    items: frozenset[tuple[PieceKey, str]] = frozenset()  # by piece and key
    entries: Mapping[str, frozenset[str]] = {}  # the keys that go from each document, by place
    chats: Mapping[str, frozenset[str]] = {}  # the ids that go from each database, by place

    def masker_at(self, place: str) -> Masker | None:
        return self.masker if self.masks_at(place) else None

    def removes_item(self, piece: PieceKey, item: Item) -> bool:
        return (piece, item.key) in self.items or self.removes(item.place)


class Found(msgspec.Struct):
    """Where the subject is in one copy. The names in it are masked."""

    snapshots: set[str] = set()  # ids of those that hold it, themselves or in their history
    homes: set[str] = set()
    files: set[str] = set()  # the places of the files that are changed
    binary: set[str] = set()  # those of them that are not text
    removed: set[str] = set()  # the outermost places that go
    twins: set[str] = set()  # files that stay, though they have the content of one that goes
    items: dict[tuple[PieceKey, str], str] = {}  # the names of those that go, by piece and key
    masked_items: dict[tuple[PieceKey, str], str] = {}  # and of those that are changed
    databases: dict[str, list[str]] = {}  # by place: the tables whose rows hold the text
    changes: set[str] = set()  # ids of changes in the history
    records: int = 0  # labels, and records of restores and dismissals
    unused_chunks: int = 0  # that hold the text, and that no snapshot needs
    stuck: dict[str, str] = {}  # why the subject cannot be removed from each of these places

    @property
    def is_empty(self) -> bool:
        return not (self.snapshots or self.records or self.unused_chunks or self.stuck)
