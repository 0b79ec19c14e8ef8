"""Listing each distinct version of each item and file that a home's backups hold."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ark.errors import Damaged
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.history.chain import History
from ark.repository.model import Change, Item, Node, PieceKey, join
from ark.repository.view import MAX_DEPTH, View
from ark.search.coverage import Coverage


class Source(NamedTuple):
    """A snapshot, or with `change` the history, which has the version that the change ended."""

    view: View
    change: Change | None = None
    is_trashed: bool = False

    @property
    def title(self) -> str:
        if self.change:
            return f"change {self.change.short_id}"
        return f"snapshot {self.view.snapshot.id[:8]}"


class HeldItem(NamedTuple):
    source: Source
    piece: PieceKey
    item: Item


class HeldFile(NamedTuple):
    """A file, link, database or folder."""

    source: Source
    place: str
    node: Node


class Holdings:
    """Each version comes once, from the source that is the easiest to bring it back from.

    That is the newest snapshot of the chain, then the history, then a safety snapshot or another
    installation's, and last the trash.
    """

    def __init__(self, history: History, coverage: Coverage) -> None:
        self._history, self._coverage = history, coverage
        self._walked: set[tuple[str, str, tuple[bytes, ...]]] = set()
        usable = {snapshot.id for snapshot in history.versions}
        self.usual: list[Source] = []
        self.others: list[Source] = []
        for saved in (*history.listed, *history.trash):
            with coverage.reading(what=f"Snapshot {saved.snapshot.id[:8]}"):
                source = Source(history.view(saved.snapshot), None, saved.trashed)
                (self.usual if saved.snapshot.id in usable else self.others).append(source)
        self.snapshots = [*self.usual, *self.others]

    def is_newest(self, source: Source) -> bool:
        head = self._history.head
        return not source.change and head is not None and source.view.snapshot.id == head.id

    @cached_property
    def changes(self) -> list[Change]:
        """The history's changes, newest first."""
        found: list[Change] = []
        with self._coverage.reading(what="The history"):
            log = self._history.log
            log.unreadable = []
            found += log.newest_first()
            for error in log.unreadable:
                self._coverage.fail("", "A part of the history", error)
        return found

    @cached_property
    def last_changes(self) -> dict[tuple[PieceKey, str], Change]:
        """The newest change to each item, by its piece and key."""
        oldest_first = reversed(self.changes)
        return {(c.piece, key): c for c in oldest_first for key in (c.key, c.new_key) if key}

    @cached_property
    def items(self) -> list[HeldItem]:
        """The versions of all items but chats."""
        return self._versions(chats=False)

    @cached_property
    def chats(self) -> list[HeldItem]:
        return self._versions(chats=True)

    def _versions(self, *, chats: bool) -> list[HeldItem]:
        found: dict[object, HeldItem] = {}
        listed: set[tuple[PieceKey, bytes]] = set()

        def is_wanted(piece: PieceKey) -> bool:
            kind = split_piece(piece)[1]
            return kind is not None and (kind is SESSIONS) == chats

        def add(source: Source, piece: PieceKey, item: Item) -> None:
            # A digest leaves out some of what an item holds, such as the logs in a skill.
            content = item.node and item.node.content.chunks
            mark = piece, item.key, item.digest, item.place, content, item.facts.get("last")
            if mark not in found:
                found[mark] = HeldItem(source, piece, item)

        def add_snapshots(sources: list[Source]) -> None:
            for source in sources:
                for piece in filter(is_wanted, source.view.pieces()):
                    with self._coverage.reading(what=f"The list of {piece} in {source.title}"):
                        for item in _new_items(source.view, piece, listed):
                            add(source, piece, item)

        add_snapshots(self.usual)
        for change in self.changes if self.usual else ():
            if is_wanted(change.piece) and (old := change.old):
                add(Source(self.usual[0].view, change), change.piece, old)
        add_snapshots(self.others)
        return list(found.values())

    def walk(self, source: Source, place: str, node: Node, depth: int = 0) -> Iterator[HeldFile]:
        """Yield the node and all beneath it, less what an earlier walk met at the same place."""
        if (mark := (place, node.target, node.content.chunks)) in self._walked:
            return
        self._walked.add(mark)
        yield HeldFile(source, place, node)
        if node.content.kind != "folder":
            return
        children: dict[str, Node] = {}
        with self._coverage.reading(place, f"in {source.title}"):
            if depth > MAX_DEPTH:
                raise Damaged(f"It is nested more than {MAX_DEPTH} deep.")
            children = source.view.structure.children(node)
        for name, child in children.items():
            yield from self.walk(source, join(place, name), child, depth + 1)

    def files_of(self, held: HeldItem) -> Iterator[HeldFile]:
        if held.item.node:
            yield from self.walk(held.source, held.item.place, held.item.node)

    def files(self) -> Iterator[HeldFile]:
        """Yield the files of the snapshots and of the history that no walk has met yet."""

        def of_snapshots(sources: list[Source]) -> Iterator[HeldFile]:
            for source in sources:
                for place, node in source.view.roots.items():
                    yield from self.walk(source, place, node)

        yield from of_snapshots(self.usual)
        for held in self.items:
            if held.source.change:
                yield from self.files_of(held)
        yield from of_snapshots(self.others)


def _new_items(view: View, piece: PieceKey, listed: set[tuple[PieceKey, bytes]]) -> Iterator[Item]:
    """Yield a piece's items, less those in the `listed` blocks, and add its blocks to those."""
    if piece not in view.snapshot.manifest:
        yield from view.items(piece)  # The first release listed fewer kinds.
    elif (piece, top := view.snapshot.manifest[piece]) not in listed:
        for leaf in view.structure.block(top).blocks or [top]:
            if (piece, leaf) not in listed:
                listed.add((piece, leaf))
                yield from view.structure.block(leaf).items
        listed.add((piece, top))
