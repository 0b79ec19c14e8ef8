"""Tracing lost chunks to the snapshots, pieces and places that cannot be restored without them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec

from ark.errors import Damaged
from ark.repository import model
from ark.repository.model import HISTORY, MapBlock, Node, PieceKey, Snapshot, join, within
from ark.repository.needs import Needs
from ark.repository.view import MAX_DEPTH, Structure


class Impact(msgspec.Struct, frozen=True):
    """What cannot be restored from one snapshot."""

    snapshot: Snapshot
    places: dict[str, Node]  # files and databases, and folders whose tree is lost
    pieces: tuple[str, ...]  # as the manifest names them: "default/memory". Also "history".

    @property
    def is_only_history(self) -> bool:
        """Whether all of the snapshot restores, and only earlier versions are lost."""
        return not self.places and self.pieces == (HISTORY,)


def impacts(needs: Needs, snapshots: Iterable[Snapshot], lost: Collection[bytes]) -> list[Impact]:
    """Trace the damage in each snapshot that needs a lost chunk, newest first."""
    tracer = _Tracer(needs.structure, set(lost))
    found = filter(None, map(tracer.harm, snapshots)) if lost else ()
    return sorted(found, key=lambda harm: harm.snapshot.time, reverse=True)


class _Tracer:
    """What two snapshots share is walked once."""

    def __init__(self, structure: Structure, lost: set[bytes]) -> None:
        self._structure = structure
        self._lost = lost
        self._beneath: dict[tuple[str, tuple[bytes, ...]], dict[str, Node] | None] = {}
        self._blocks: dict[bytes, tuple[bool, set[str]]] = {}
        self._history: dict[bytes, bool] = {}  # whether each index chunk and page is hurt

    def harm(self, snapshot: Snapshot) -> Impact | None:
        places: dict[str, Node] = {}
        for place, node in snapshot.roots.items():
            places |= self._hurt(place, node)
        pieces = set()
        for piece, block_id in snapshot.manifest.items():
            hurt, item_places = self._block(block_id)
            if hurt or any(within(a, b) for a in item_places for b in places):
                pieces.add(piece)
        pieces.update(piece for piece, id_ in snapshot.lost.items() if self._block(id_)[0])
        if any(map(self._is_index_hurt, snapshot.history)):
            pieces.add(PieceKey(HISTORY))
        if places or pieces or self._lost.intersection(snapshot.steps):
            return Impact(snapshot, places, tuple(sorted(pieces)))
        return None

    def _hurt(self, place: str, node: Node, depth: int = 0) -> dict[str, Node]:
        node = node.content
        if self._lost.intersection(node.chunks):
            return {place: node}
        if node.kind not in ("folder", "database"):
            return {}
        if (known := (node.kind, node.chunks)) not in self._beneath:
            self._beneath[known] = None  # which stands for all of it
            with suppress(Damaged):
                self._beneath[known] = self._look_into(node, depth)
        if (beneath := self._beneath[known]) is None:
            return {place: node}
        return {join(place, name): child for name, child in beneath.items()}

    def _look_into(self, node: Node, depth: int) -> dict[str, Node] | None:
        found: dict[str, Node] = {}
        if node.kind == "database":
            for data in map(self._structure.read_chunk, node.chunks):
                if self._lost.intersection(model.decode(data, MapBlock, "a page map").chunks):
                    return None
        elif depth > MAX_DEPTH:
            return None
        for name, child in self._structure.children(node).items():
            found |= self._hurt(name, child, depth + 1)
        return found

    def _is_index_hurt(self, index_id: bytes) -> bool:
        if index_id not in self._history:
            self._history[index_id] = True
            with suppress(Damaged):
                pages = (entry.id for entry in self._structure.history_index(index_id))
                hurt = index_id in self._lost or any(map(self._is_page_hurt, pages))
                self._history[index_id] = hurt
        return self._history[index_id]

    def _is_page_hurt(self, page_id: bytes) -> bool:
        if page_id not in self._history:
            self._history[page_id] = True
            with suppress(Damaged):
                items = (i for c in self._structure.page(page_id) for i in (c.old, c.new) if i)
                hurt = any(item.node and self._hurt(item.place, item.node) for item in items)
                self._history[page_id] = hurt or page_id in self._lost
        return self._history[page_id]

    def _block(self, block_id: bytes) -> tuple[bool, set[str]]:
        """Whether the block or one of its items is hurt, and the places of its items."""
        if block_id not in self._blocks:
            self._blocks[block_id] = True, set()
            with suppress(Damaged):
                block = self._structure.block(block_id)
                below = [self._block(leaf_id) for leaf_id in block.blocks]
                items = [*block.items, *(entry.item for entry in block.lost)]
                hurt = block_id in self._lost or any(leaf[0] for leaf in below)
                hurt = hurt or any(i.node and self._hurt(i.place, i.node) for i in items)
                places = {item.place for item in block.items}.union(*(leaf[1] for leaf in below))
                self._blocks[block_id] = hurt, places
        return self._blocks[block_id]
