"""The keys of `Restored.left`, by which a later restore knows what an earlier one did.

Their spelling is stored in repositories, and must not change.
"""

from __future__ import annotations

from ark.hermes.selector import Selector
from ark.history.chain import History
from ark.repository.crypto import MasterKey
from ark.repository.model import LeftKey, Node, PieceKey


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


def last_left(history: History, key: LeftKey) -> bytes | None:
    return next((r.left[key] for r in reversed(history.restores()) if key in r.left), None)
