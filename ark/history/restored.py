"""The keys of `Restored.left`, by which a later restore knows what an earlier one did.

Their spelling is stored in repositories, and must not change.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ark.hermes.selector import Selector
from ark.history.chain import History
from ark.repository.crypto import MasterKey
from ark.repository.model import LeftKey, Node, PieceKey

RECOVERY = LeftKey("recovery")  # This says that `ark recover` made the restore. The value is empty.
_STILL_REVERTED = "still reverted "


def item_key(piece: PieceKey, key: str) -> LeftKey:
    """The value is the digest of an item that the restore brought."""
    return LeftKey(f"{piece} {key}")


def own_files_key(piece: PieceKey, key: str) -> LeftKey:
    """The value is that item's `own_digest`."""
    return LeftKey(f"own files of {piece} {key}")


def file_key(selector: Selector) -> LeftKey:
    """The value is the `file_mark` of the file that the restore brought."""
    return LeftKey(str(selector))


def file_mark(key: MasterKey, node: Node) -> bytes:
    return key.digest(b"".join([node.target.encode(), *node.content.chunks]))


def source_key(restored: Selector | PieceKey) -> LeftKey:
    """The value is the id of the oldest snapshot that the restore drew on, in ASCII."""
    return LeftKey(f"source of {restored}")


def heir_key(piece: PieceKey, key: str) -> LeftKey:
    """The value is the key of the item that the restore put in this item's place, in UTF-8."""
    return LeftKey(f"heir of {piece} {key}")


def reverted_key(change_id: str) -> LeftKey:
    """In an undo's record, this says that the change stays reverted. The value is empty."""
    return LeftKey(_STILL_REVERTED + change_id)


def still_reverted(left: Iterable[LeftKey]) -> Iterator[str]:
    return (key.removeprefix(_STILL_REVERTED) for key in left if key.startswith(_STILL_REVERTED))


def last_left(history: History, key: LeftKey) -> bytes | None:
    return next((r.left[key] for r in reversed(history.restores()) if key in r.left), None)
