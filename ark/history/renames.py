"""A renamed profile is no loss, and takes its items and their history along."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ark.errors import Damaged
from ark.hermes.home import folder_of
from ark.hermes.kinds import split_piece
from ark.repository.model import (
    Change,
    Item,
    PieceKey,
    Rename,
    encode_item,
    kind_name_of,
    piece_key,
    profile_of,
    within,
)

ItemsOf = Callable[[PieceKey], Sequence[Item]]  # by piece


def continues(before: ItemsOf, old: str, after: ItemsOf, new: str) -> bool:
    """Whether the new profile keeps most of the old one's own items.

    Config and soul may be shared.
    """

    def marks(*kinds: str) -> list[set[str]]:
        return [
            {
                item.key if kind in ("cron", "sessions") else item.digest.hex()
                for kind in kinds
                for item in items(piece_key(profile, kind))
            }
            for items, profile in ((before, old), (after, new))
        ]

    try:
        had, has = marks("sessions")
        if not (had and has):  # a checkpoint lists no chats under the new name
            had, has = marks("memory", "cron")
        if had:
            return 2 * len(had & has) > len(had)
        had, has = marks("config", "soul", "skills", "sessions")
    except Damaged:
        return False
    return had == has


def moved_item(item: Item, old: str, new: str) -> Item:
    return replace(item, place=_moved(item.place, old, new))


def _moved(place: str, old: str, new: str) -> str:
    folder = folder_of(old)
    return folder_of(new) + place.removeprefix(folder) if within(place, folder) else place


def moved_change(change: Change, rename: Rename) -> Change:
    """Return the change as it reads after the rename, if it came before that."""
    sequence, old, new = rename.sequence, rename.old, rename.new
    if change.sequence >= sequence or profile_of(change.piece) != old:
        return change
    before, after = (encode_item(i and moved_item(i, old, new)) for i in (change.old, change.new))
    piece = piece_key(new, kind_name_of(change.piece))
    change = replace(change, piece=piece, encoded_old=before, encoded_new=after)
    if split_piece(piece)[1]:
        return change
    names = tuple(_moved(place, old, new) for place in change.names)
    return replace(change, key=_moved(change.key, old, new), names=names)
