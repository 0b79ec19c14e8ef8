"""What an erase removes, and what it found of that."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping

import msgspec

from ark.erase.masks import Masker
from ark.hermes.kinds import document_at
from ark.repository.model import Item, PieceKey, show, within_any


def nowhere(place: str) -> bool:
    return False


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    what: str  # This and the next are as in the record `Erase`.
    mark: str
    home: str  # the id of the home that the user means
    own_home: str  # the id of the home that a command means without --from
    is_text: bool = False  # A text is erased from every place, and from the other homes too.
    masker: Masker | None = None
    quoting: frozenset[str] = frozenset()  # the places where the masker applies to an item's text
    removes: Callable[[str], bool] = nowhere  # whether a place goes, with all that is beneath it
    items: frozenset[tuple[PieceKey, str]] = frozenset()  # by piece and key
    item_places: frozenset[str] = frozenset()  # Each item that ever lay at one of these goes.
    entries: Mapping[str, frozenset[str]] = {}  # the keys that go from each document, by place
    chats: Mapping[str, frozenset[str]] = {}  # the ids that go from each database, by place
    # What the user typed, with each earlier name of its profile that another profile had too.
    passed_over: tuple[str, ...] = ()

    def masker_at(self, place: str) -> Masker | None:
        """The other entries of a document stay as they are, whatever they say."""
        quotes = within_any(place, self.quoting) and not document_at(place)
        return self.masker if self.is_text or quotes else None

    def shown(self, place: str) -> str:
        return show(self.masker.mask_name(place) if self.masker else place)

    def removes_item(self, piece: PieceKey, item: Item) -> bool:
        is_named = (piece, item.key) in self.items or item.place in self.item_places
        return is_named or self.removes(item.place)

    def command_for(self, piece: str, home: str) -> str:
        """Write the command that erases something else. A slash keeps a name's last space."""
        piece += "/" if piece[-1].isspace() else ""
        return shlex.join(["ark", "erase", piece, *["--from", home] * (home != self.own_home)])


class Found(msgspec.Struct):
    """Where the subject is in one copy. The names in it are masked."""

    snapshots: set[str] = set()  # ids of those that hold it, themselves or in their history
    homes: set[str] = set()
    files: set[str] = set()  # the places of the files that are changed
    fragile: set[str] = set()  # those of them that a mask may leave unreadable
    removed: set[str] = set()  # the outermost places that go
    twins: set[str] = set()  # files that stay, though they have the content of one that goes
    items: dict[tuple[PieceKey, str], str] = {}  # the names of those that go, by piece and key
    masked_items: dict[tuple[PieceKey, str], str] = {}  # and of those that are changed
    databases: dict[str, list[str]] = {}  # by place: the tables whose rows hold the text
    database_bytes: int = 0  # of all their versions together
    changes: set[str] = set()  # ids of changes in the history
    records: int = 0  # labels, and records of restores and dismissals
    unused_chunks: int = 0  # that hold the text, and that no snapshot needs
    stuck: dict[str, str] = {}  # why the subject cannot be removed from each of these places
    # The text is in a needed chunk, a snapshot or a record, and nothing above explains that.
    is_elsewhere: bool = False
    new_keys: dict[str, str] = {}  # by old key: those of the memory entries that get a mask

    @property
    def is_empty(self) -> bool:
        return not (self.snapshots or self.records or self.unused_chunks or self.stuck)
