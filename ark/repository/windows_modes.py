"""Keeping files private that Ark's first release saved on Windows.

Windows has no modes, and Python makes up ones that let everybody in. The first release saved those,
so on any other system they would open `.env` to every user. Later releases save private modes.
"""

from __future__ import annotations

from pathlib import PureWindowsPath

from msgspec.structs import astuple, replace

from ark.repository.model import Node, Snapshot

# Python gives a file 666, a folder or a program 777, and 444 or 555 to one that is read-only.
_MADE_UP = frozenset({0o666, 0o777, 0o444, 0o555})


class WindowsFolder(Node, frozen=True):
    """A folder whose entries may have made-up modes. It is stored as any other node is."""


def is_from_windows(snapshot: Snapshot) -> bool:
    """Only there does the path of a home begin with a drive or a share."""
    return not snapshot.path.startswith("/") and bool(PureWindowsPath(snapshot.path).drive)


def private(node: Node) -> Node:
    """Take a made-up mode's rights away from all but the owner, also beneath a folder."""
    if node.behind:
        return replace(node, behind=private(node.behind))
    if node.mode not in _MADE_UP or node.kind == "link":
        return node
    return _marked(replace(node, mode=node.mode & 0o700))


def private_roots(snapshot: Snapshot) -> dict[str, Node]:
    """A root with a private mode is looked into too, as a checkpoint carries old entries over."""
    return {place: _marked(private(node)) for place, node in snapshot.roots.items()}


def _marked(node: Node) -> Node:
    return WindowsFolder(*astuple(node)) if node.kind == "folder" else node
