"""Finding every chunk that snapshots need. Backup, copy, prune and verify all walk with this."""

from __future__ import annotations

from collections.abc import Container, Iterable
from itertools import islice

from ark.errors import Damaged, Unreadable
from ark.repository import model
from ark.repository.model import MapBlock, Node, Snapshot
from ark.repository.repo import Repository
from ark.repository.view import MAX_DEPTH, Structure


class Needs:
    """Grows as snapshots are added. What two snapshots share is walked once.

    Where a tree, page map or manifest block cannot be read, the walk raises the reader's error.
    With `go_on`, the walk notes the chunk in `unreadable` and continues. Code that deletes must
    never set `go_on`, because the chunks beneath an unreadable tree would then seem unused. Nor
    may it name `vouched` pages of the history, which the walk passes over with all beneath them.
    """

    def __init__(
        self,
        structure: Structure,
        snapshots: Iterable[Snapshot] = (),
        *,
        go_on: bool = False,
        vouched: Container[bytes] = (),
    ) -> None:
        self._source, self._vouched = structure, vouched
        self.structure = Structure(self._read) if go_on else structure
        self.chunks: set[bytes] = set()
        self.structure_chunks: set[bytes] = set()
        self.unreadable: set[bytes] = set()
        self.snapshot_ids: set[str] = set()  # the snapshots that were walked to their end
        # This is kept apart from `chunks`, because a file could hold the very bytes of a tree.
        self._walked: set[tuple[str, tuple[bytes, ...]]] = set()
        for snapshot in snapshots:
            self.add_snapshot(snapshot)

    @classmethod
    def strict(cls, repository: Repository, snapshots: Iterable[Snapshot] = ()) -> Needs:
        """Walk with no tree kept in memory, and stop at the first chunk that cannot be read."""
        return cls(Structure(repository.chunks.read_structure, remembers=False), snapshots)

    @classmethod
    def despite_damage(
        cls, repository: Repository, snapshots: Iterable[Snapshot], vouched: Container[bytes] = ()
    ) -> Needs:
        structure = Structure(repository.chunks.read_structure)
        return cls(structure, snapshots, go_on=True, vouched=vouched)

    def _read(self, chunk_id: bytes) -> bytes:
        if chunk_id not in self.unreadable:
            try:
                return self._source.read_chunk(chunk_id)
            except Unreadable:
                self.unreadable.add(chunk_id)
        raise _PassedOver

    def add_each(self, snapshots: Iterable[Snapshot]) -> list[str]:
        """Return the ids of the snapshots that are too damaged to be walked to their end."""
        damaged = []
        for snapshot in snapshots:
            try:
                self.add_snapshot(snapshot)
            except Damaged:
                damaged.append(snapshot.id)
        return damaged

    def add_snapshot(self, snapshot: Snapshot) -> None:
        for node in snapshot.roots.values():
            self.add_node(node)
        for block_id in (*snapshot.manifest.values(), *snapshot.lost.values()):
            try:
                self._add_block(block_id)
            except _PassedOver:
                self.chunks |= self.unreadable
        self.add_history(snapshot)
        self._add_structure(snapshot.steps)
        self.snapshot_ids.add(snapshot.id)

    def add_history(self, snapshot: Snapshot) -> None:
        for index_id in snapshot.history:
            try:
                self._add_index(index_id)
            except _PassedOver:
                self.chunks.add(index_id)

    def add_node(self, node: Node, depth: int = 0) -> None:
        node = node.content
        try:
            if node.kind == "database":
                for chunk_id in node.chunks:
                    if ("map", (chunk_id,)) not in self._walked:
                        data = self.structure.read_chunk(chunk_id)
                        self.chunks.update(model.decode(data, MapBlock, "a page map").chunks)
                        self._done("map", (chunk_id,))
            elif node.kind != "folder":
                self.chunks.update(node.chunks)
            elif ("tree", node.chunks) not in self._walked:
                if depth > MAX_DEPTH:
                    raise Damaged(f"A tree is nested more than {MAX_DEPTH} deep.")
                for child in self.structure.children(node).values():
                    self.add_node(child, depth + 1)
                self._done("tree", node.chunks)
        except _PassedOver:
            self.chunks.update(node.chunks)

    def _add_block(self, block_id: bytes) -> None:
        if ("block", (block_id,)) in self._walked:
            return
        for leaf_id in self.structure.block(block_id).blocks or [block_id]:
            if ("block", (leaf_id,)) not in self._walked:
                leaf = self.structure.block(leaf_id)
                for item in (*leaf.items, *(entry.item for entry in leaf.lost)):
                    if item.node:
                        self.add_node(item.node)
                self._done("block", (leaf_id,))
        self._done("block", (block_id,))

    def _add_index(self, index_id: bytes) -> None:
        if ("index", (index_id,)) not in self._walked:
            for entry in self.structure.history_index(index_id):
                if entry.id not in self._vouched:
                    self.add_page(entry.id)
            self._done("index", (index_id,))

    def add_page(self, page_id: bytes) -> None:
        if ("page", (page_id,)) in self._walked:
            return
        try:
            changes = self.structure.page(page_id)
        except _PassedOver:
            self.chunks.add(page_id)
            return
        for change in changes:
            for item in (change.old, change.new):
                if item and item.node:
                    self.add_node(item.node)
        self._done("page", (page_id,))

    def _done(self, kind: str, chunks: tuple[bytes, ...]) -> None:
        self._walked.add((kind, chunks))
        self._add_structure(chunks)

    def _add_structure(self, chunks: tuple[bytes, ...]) -> None:
        self.chunks.update(chunks)
        self.structure_chunks.update(chunks)


class _PassedOver(Damaged):
    """A walk that goes on has met a chunk that it cannot read."""


def first_to_need(
    repository: Repository, snapshots: Iterable[Snapshot], chunks: set[bytes]
) -> list[str]:
    """Return the id of the first snapshot that needs one of the chunks or is damaged, if any."""
    needs = Needs.strict(repository)
    hit = (s.id for s in snapshots if needs.add_each([s]) or not chunks.isdisjoint(needs.chunks))
    return list(islice(hit, 1))
