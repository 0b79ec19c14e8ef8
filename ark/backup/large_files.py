"""Noticing a new file that is unusually large, such as a download that nobody meant to keep."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from ark.errors import Unreadable
from ark.hermes.home import split_profile
from ark.hermes.layout import STATE_DB
from ark.hermes.patterns import pattern_for
from ark.repository.model import Node, Snapshot, join, show
from ark.repository.view import MAX_DEPTH, Structure

# A file is unusually large at this share of the home, kept between these two sizes.
UNUSUAL_SHARE = 0.1
UNUSUAL_BYTES = (10 * 10**6, 100 * 10**6)


class LargeFile(msgspec.Struct, frozen=True):
    place: str
    size: int
    exclude: str  # the pattern that leaves it out


def new_large_files(
    structure: Structure, parent: Snapshot | None, snapshot: Snapshot
) -> list[LargeFile]:
    """List the large files that the parent lacks, the largest first.

    In a home's first full backup every file is new, so none is listed. Nor is a file that has only
    moved, or the database of chats, which nobody should be advised to exclude.
    """
    if parent is None or parent.scope is not None:
        return []
    least = min(max(parent.size * UNUSUAL_SHARE, UNUSUAL_BYTES[0]), UNUSUAL_BYTES[1])

    def only_in(one: Snapshot, other: Snapshot) -> Iterator[tuple[str, Node]]:
        for place, node in one.roots.items():
            yield from _large_and_alone(structure, place, node, other.roots.get(place), least)

    try:
        found = dict(only_in(snapshot, parent))
        moved = {node.chunks for _, node in only_in(parent, snapshot)} if found else set()
    except Unreadable:  # Ark cannot tell what is new, and the backup itself reports the damage.
        return []
    return [
        LargeFile(show(place), node.size, pattern_for(place))
        for place, node in sorted(found.items(), key=lambda pair: (-pair[1].size, pair[0]))
        if node.chunks not in moved and split_profile(place)[1] != STATE_DB
    ]


def _large_and_alone(
    structure: Structure, place: str, node: Node, other: Node | None, least: float, depth: int = 0
) -> Iterator[tuple[str, Node]]:
    """Yield each large file at or beneath `node` that has nothing at its place in `other`.

    A folder's size is that of all beneath it. So this opens only the changed folders that are
    large enough to hold such a file, and the backup has those trees in memory already.
    """
    node = node.content
    if node.size < least or (other and other.content.chunks == node.chunks) or depth > MAX_DEPTH:
        return
    if node.kind == "folder":
        others = structure.children(other)
        for name, child in structure.children(node).items():
            if child.content.size >= least:
                inner = join(place, name)
                yield from _large_and_alone(
                    structure, inner, child, others.get(name), least, depth + 1
                )
    elif node.kind != "damaged" and (other is None or other.content.kind in ("folder", "link")):
        yield place, node
