"""What a kind is given when it takes a change back, and the merge of one file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ark.content.files import WHOLE_BYTES
from ark.hermes import threeway
from ark.hermes.layout import holds_credentials
from ark.hermes.threeway import Conflict, Prefer
from ark.hermes.yamlfile import HIDDEN
from ark.repository.model import Node, Verb
from ark.repository.view import Files
from ark.repository.writer import Sink
from ark.text import decode, size

ABSENT = "(not there)"


class Part(NamedTuple):
    """The smallest thing that can be taken back by itself, such as one key of the config."""

    name: str  # It is unique within its change, and "" for a whole item.
    verb: Verb  # what the change did to it
    text: Callable[[], str]  # what --match looks in
    sides: Callable[[], Sequence[str]] = tuple  # its text before and after, if it has both


class Reverting(msgspec.Struct):
    files: Files  # reads both the history's versions and the live ones
    sink: Sink  # takes what a merge makes
    profile: str
    prefer: Prefer  # which side of a conflict goes into the result
    wants: Callable[[Part], bool] = lambda part: True
    conflicts: list[Conflict] = []

    def takes_earlier(self, part: str, earlier: str, later: str) -> bool:
        """Note a conflict, and say whether the earlier side is to win."""
        self.conflicts.append(Conflict(part, earlier, later))
        return self.prefer == "earlier"

    def read(self, place: str, node: Node | None) -> bytes:
        return (node and self.files.read(place, node)) or b""

    def text(self, place: str, node: Node | None) -> str:
        """Return a file's text for showing or searching, or a few words in its place."""
        if node is None:
            return ABSENT
        if holds_credentials(place):
            return HIDDEN
        if self._is_text(place, node):
            return decode(self.read(place, node), errors="replace")
        return f"(a link to {node.target})" if node.target else f"({size(node.size)} of data)"

    def _is_text(self, place: str, node: Node) -> bool:
        is_small = node.content.kind == "file" and node.content.size <= WHOLE_BYTES
        return is_small and b"\0" not in self.read(place, node)

    def file_with(self, data: bytes, like: Node, *known: Node) -> Node:
        """Make the node of a merged file. A `known` node serves if it has that content."""
        chunks = (self.sink.add(data, "brain"),) if data else ()
        if same := next((n for n in (like, *known) if n.content.chunks == chunks), None):
            return same
        # Its time is not the clock's, so that the same request gives the same plan again.
        mtime_ns = like.content.mtime_ns + 10**9
        return replace(like.content, size=len(data), chunks=chunks, sizes=(), mtime_ns=mtime_ns)

    def revert_file(
        self, place: str, name: str, old: Node | None, new: Node | None, live: Node | None
    ) -> Node | None:
        """Take back what one change did to one file: by line if it is text, and else whole."""
        if is_same_file(live, old):
            return live
        if old and new and live and all(self._is_text(place, node) for node in (old, new, live)):
            if old.content.chunks != new.content.chunks and not holds_credentials(place):
                return self._revert_lines(place, name, old, new, live)
        verb: Verb = "changed" if old and new else "removed" if old else "added"
        if not self.wants(Part(name, verb, lambda: self.text(place, old or new))):
            return live
        if is_same_file(live, new):
            return old
        if old and new and live and old.content.chunks == new.content.chunks and not old.target:
            return replace(live, mode=old.mode)
        return (
            old if self.takes_earlier(name, *(self.text(place, n) for n in (old, live))) else live
        )

    def _revert_lines(self, place: str, name: str, old: Node, new: Node, live: Node) -> Node:
        def wants(hunk: threeway.Hunk) -> bool:
            sides = hunk.removed, hunk.added
            text = "\n".join(sides)
            return self.wants(
                Part(f"{name} #{hunk.number}", "changed", lambda: text, lambda: sides)
            )

        before, after, now = (self.read(place, node) for node in (old, new, live))
        merged = threeway.revert_text(before, after, now, self.prefer, wants)
        self.conflicts += [c._replace(part=f"{name}, {c.part}") for c in merged.conflicts]
        return self.file_with(merged.data, live, old)


def is_same_file(one: Node | None, other: Node | None) -> bool:
    """Whether two nodes have the same content, and are both executable or both not."""

    def mark(node: Node) -> object:
        return node.content.chunks, node.content.target, node.content.mode & 0o100

    return mark(one) == mark(other) if one and other else one is other
