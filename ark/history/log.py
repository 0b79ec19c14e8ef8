"""Reading the changes of a home, in the order of its chain."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ark.errors import Unreadable
from ark.history.renames import moved_change
from ark.repository.model import (
    NO_ITEM,
    Change,
    PageEntry,
    PieceKey,
    Rename,
    kind_name_of,
    piece_key,
    profile_of,
)
from ark.repository.records import Dismiss, Restored
from ark.repository.view import Structure

T = TypeVar("T")
Position = tuple[int, int]


def precedes(change: Change, record: Dismiss | Restored) -> bool:
    """Whether the change was saved before the record. Early records give only their time."""
    return change.sequence <= record.sequence if record.sequence else change.time <= record.time


class Removals(msgspec.Struct):
    """What has left the history, though a page may hold it until the next backup."""

    expired: int = 0  # Changes up to this sequence have expired,
    spared: Collection[Position] = ()  # except for these, which open alerts name.
    dropped: dict[tuple[PieceKey, str], Dismiss] = {}  # by piece and key
    renames: Sequence[Rename] = ()

    def applied(self, changes: Sequence[Change]) -> Sequence[Change]:
        if changes and changes[0].sequence <= self.expired:
            changes = [c for c in changes if c.sequence > self.expired or c.position in self.spared]
        return list(filter(None, map(self._less_dropped, changes))) if self.dropped else changes

    def _less_dropped(self, change: Change) -> Change | None:
        pieces = [change.piece]  # The record may know the profile by any of its later names.
        for rename in self.renames:
            if change.sequence < rename.sequence and profile_of(pieces[-1]) == rename.old:
                pieces.append(piece_key(rename.new, kind_name_of(change.piece)))

        def is_dropped(key: str) -> bool:
            records = (self.dropped.get((piece, key)) for piece in pieces)
            return any(record and precedes(change, record) for record in records)

        if is_dropped(change.key or change.new_key):
            return None
        if is_dropped(change.new_key):  # Another item was rewritten into the dropped one.
            return replace(change, verb="removed", new_key="", encoded_new=NO_ITEM)
        return change


class Log:
    """A page that cannot be read raises, unless `unreadable` is set to a list that notes it."""

    def __init__(
        self,
        structure: Structure,
        index: Sequence[bytes],
        renames: Sequence[Rename],
        removals: Removals,
        unwritten: Sequence[Change] = (),
    ) -> None:
        """`unwritten` is the history of a chain that no backup has migrated yet."""
        self._structure, self._index, self.renames = structure, index, renames
        self.removals = replace(removals, renames=renames)
        self.unwritten = self.removals.applied(unwritten)
        self.unreadable: list[Unreadable] | None = None
        self._pages: dict[bytes, Sequence[Change]] = {}
        self._gone: dict[tuple[PieceKey, int], set[str]] = {}  # keys, by piece and sequence

    def _tolerant(self, read: Callable[[bytes], list[T]], chunk_id: bytes) -> list[T]:
        try:
            return read(chunk_id)
        except Unreadable as error:
            if self.unreadable is None:
                raise
            self.unreadable.append(error)
            return []

    @cached_property
    def entries(self) -> list[PageEntry]:
        read = self._structure.history_index
        return [entry for chunk_id in self._index for entry in self._tolerant(read, chunk_id)]

    def with_entries(self, entries: list[PageEntry]) -> Log:
        other = Log(self._structure, (), self.renames, self.removals, self.unwritten)
        other.entries = entries
        return other

    def _current(self, changes: Sequence[Change]) -> Sequence[Change]:
        """Name each profile as it is called now."""
        for rename in self.renames:
            if changes and changes[0].sequence < rename.sequence:
                changes = [moved_change(change, rename) for change in changes]
        return changes

    def _page(self, entry: PageEntry) -> Sequence[Change]:
        if entry.id not in self._pages:
            stored = self._tolerant(self._structure.page, entry.id)
            self._pages[entry.id] = self._current(self.removals.applied(stored))
        return self._pages[entry.id]

    @cached_property
    def _migrated(self) -> Sequence[Change]:
        return self._current(self.unwritten)

    def newest_first(
        self, wants: Callable[[PageEntry], bool] = lambda entry: True
    ) -> Iterator[Change]:
        """Yield at least the changes on the pages that pass the test."""
        for entry in filter(wants, reversed(self.entries)):
            yield from reversed(self._page(entry))
        yield from reversed(self._migrated)

    def since(self, moment: float) -> Iterator[Change]:
        found = self.newest_first(lambda entry: entry.latest >= moment)
        return (change for change in found if change.time >= moment)

    def after(self, sequence: int) -> Iterator[Change]:
        found = self.newest_first(lambda entry: entry.last > sequence)
        return (change for change in found if change.sequence > sequence)

    def of_snapshots(self, sequences: Iterable[int]) -> list[Change]:
        """List the changes of the snapshots with those sequences, oldest first."""
        wanted = set(sequences)
        ordered = sorted(wanted)

        def overlaps(entry: PageEntry) -> bool:
            at = bisect_left(ordered, entry.first)
            return at < len(ordered) and ordered[at] <= entry.last

        return [c for c in self.newest_first(overlaps) if c.sequence in wanted][::-1]

    def gone_with(self, change: Change) -> set[str]:
        """Return the keys of the piece's items that went in the same snapshot as the change.

        They stood side by side, so one that comes back is no rewording of another, however alike.
        """
        piece, sequence = key = change.piece, change.sequence
        if key not in self._gone:
            beside = self.of_snapshots([sequence])
            self._gone[key] = {other.key for other in beside if other.piece == piece and other.fate}
        return self._gone[key]

    def at(self, positions: Collection[Position]) -> list[Change]:
        wanted = set(positions)
        found = self.of_snapshots(sequence for sequence, _ in wanted) if wanted else []
        return [change for change in found if change.position in wanted]
