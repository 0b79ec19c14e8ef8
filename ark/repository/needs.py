"""Every chunk that snapshots need."""

from __future__ import annotations

from ark.errors import Damaged
from ark.repository import model
from ark.repository.model import MapPart, Node, Snapshot
from ark.repository.view import MAX_DEPTH, Structure


class Needs:
    """Grows as things are added; what two snapshots share is walked once.

    Raises Damaged where a tree, page map or manifest part cannot be read.
    """

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self.chunks: set[bytes] = set()
        self.structure_chunks: set[bytes] = set()
        # Kept apart from `chunks`, because a file could hold the very bytes of a tree.
        self._walked: set[tuple[str, tuple[bytes, ...]]] = set()

    def add_snapshot(self, snapshot: Snapshot) -> None:
        for node in snapshot.roots.values():
            self.add_node(node)
        for part_id in (*snapshot.manifest.values(), *snapshot.lost.values()):
            self.add_part(part_id)
        self._add_structure(snapshot.steps)

    def add_node(self, node: Node, depth: int = 0) -> None:
        node = node.content
        if node.kind == "database":
            for chunk_id in node.chunks:
                if ("map", (chunk_id,)) not in self._walked:
                    data = self._structure.read_chunk(chunk_id)
                    self.chunks.update(model.decode(data, MapPart, "a page map").chunks)
                    self._done("map", (chunk_id,))
        elif node.kind != "folder":
            self.chunks.update(node.chunks)
        elif ("tree", node.chunks) not in self._walked:
            if depth > MAX_DEPTH:
                raise Damaged(f"A tree is nested more than {MAX_DEPTH} deep.")
            for child in self._structure.children(node).values():
                self.add_node(child, depth + 1)
            self._done("tree", node.chunks)

    def add_part(self, part_id: bytes) -> None:
        if ("part", (part_id,)) in self._walked:
            return
        leaf_ids = self._structure.part(part_id).parts or [part_id]
        for leaf_id in leaf_ids:
            if ("part", (leaf_id,)) not in self._walked:
                leaf = self._structure.part(leaf_id)
                for item in (*leaf.items, *(entry.item for entry in leaf.lost)):
                    if item.node:
                        self.add_node(item.node)
                self._done("part", (leaf_id,))
        self._done("part", (part_id,))

    def _done(self, kind: str, chunks: tuple[bytes, ...]) -> None:
        self._walked.add((kind, chunks))
        self._add_structure(chunks)

    def _add_structure(self, chunks: tuple[bytes, ...]) -> None:
        self.chunks.update(chunks)
        self.structure_chunks.update(chunks)
