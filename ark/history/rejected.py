"""The marks by which Ark knows an addition that the user took out, without keeping its text.

Their spelling is stored in repositories, and must not change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ark.hermes.kinds import kind_of
from ark.hermes.kinds.comparing import Pair
from ark.repository.model import Item, PieceKey, Rename
from ark.repository.view import Files

MOST_PARTS = 200  # for each change


def item_marks(piece: PieceKey, item: Item) -> set[str]:
    return {f"{piece} {mark}" for mark in kind_of(piece).marks(item)}


def part_mark(piece: PieceKey, item: Item, part: str) -> str:
    """Mark a config's key, a file in a folder, or a line."""
    return f"{piece} {item.key} part {part}"


def moved_mark(mark: str, renames: Iterable[Rename]) -> str:
    """Return the mark as it reads after its profile has been renamed."""
    profile, _, rest = mark.partition("/")
    for rename in renames:
        profile = rename.new if profile == rename.old else profile
    return f"{profile}/{rest}"


def marks_in(rejected: Collection[str], piece: PieceKey, item: Item, files: Files) -> set[str]:
    """Return the rejected marks that the item has, itself or in its parts."""
    found = {mark for mark in item_marks(piece, item) if mark in rejected}
    start = part_mark(piece, item, "")
    if parts := {mark.removeprefix(start) for mark in rejected if mark.startswith(start)}:
        found.update(start + part for part in kind_of(piece).parts(item, files) if part in parts)
    return found


def marks_taken_out(
    piece: PieceKey, old: Item | None, new: Item, result: Item | None, files: Files
) -> set[str]:
    """Mark what a change added, and what the `result` of reverting it no longer has."""
    if old is None:
        return item_marks(piece, new) if result is None else set()
    had, added, has = (set(kind_of(piece).parts(i, files) if i else ()) for i in (old, new, result))
    return {part_mark(piece, new, part) for part in sorted(added - had - has)[:MOST_PARTS]}


def is_rejected(rejected: Collection[str], piece: PieceKey, pair: Pair, files: Files) -> bool:
    """Whether the change brings back something that the user took out."""
    if pair.new is None or not (marks := marks_in(rejected, piece, pair.new, files)):
        return False
    return pair.old is None or not marks <= marks_in(rejected, piece, pair.old, files)
