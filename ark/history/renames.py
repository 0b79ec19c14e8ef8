"""A renamed profile is no loss, and takes its items, lost list and alerts along."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ark.errors import Damaged
from ark.hermes.home import folder_of
from ark.repository.model import Alert, Item, PieceKey, join, kind_name_of, piece_key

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
    inner = item.place.removeprefix(folder_of(old) + "/")
    return item if inner == item.place else replace(item, place=join(folder_of(new), inner))


def moved_alert(alert: Alert, old: str, new: str) -> Alert:
    if not (alert.piece.startswith(f"{old}/") and alert.restore.startswith(f"{old}/")):
        return alert
    return replace(
        alert,
        piece=piece_key(new, kind_name_of(alert.piece)),
        restore=new + alert.restore.removeprefix(old),
        message=alert.message.replace(f"(profile {old})", f"(profile {new})"),
    )
