"""Finding every chunk that snapshots need. Backup, copy, prune and verify all walk with this."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from itertools import islice

from ark.errors import Damaged, Unreadable
from ark.repository import model
from ark.repository.model import MapBlock, Node, Snapshot
from ark.repository.repo import Repository
from ark.repository.view import MAX_DEPTH, Structure
from ark.repository.vouched import NO_BASELINE, Baseline


class Needs:
    """Grows as snapshots are added. What two snapshots share is walked once.

    Where a tree, page map or manifest block cannot be read, the walk raises the reader's error.
    With `go_on`, the walk notes the chunk in `unreadable` and continues. Code that deletes must
    never set `go_on`, because the chunks beneath an unreadable tree would then seem unused. Nor
    may it name `vouched` pages of the history or a `baseline`, since the walk passes over those
    pages, and over whatever a snapshot has in the same place as the baseline.
    """

    def __init__(
        self,
        structure: Structure,
        snapshots: Iterable[Snapshot] = (),
        *,
        go_on: bool = False,
        vouched: Container[bytes] = (),
        baseline: Baseline = NO_BASELINE,
    ) -> None:
        self._source, self._vouched, self.baseline = structure, vouched, baseline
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
        cls,
        repository: Repository,
        snapshots: Iterable[Snapshot],
        vouched: Container[bytes] = (),
        baseline: Baseline = NO_BASELINE,
    ) -> Needs:
        structure = Structure(repository.chunks.read_structure)
        return cls(structure, snapshots, go_on=True, vouched=vouched, baseline=baseline)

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
        for place, node in snapshot.roots.items():
            self.add_node(node, known=self.baseline.roots.get(place))
        for piece, block_id in (*snapshot.manifest.items(), *snapshot.lost.items()):
            try:
                self._add_block(block_id, self.baseline.manifest.get(piece))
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

    def add_node(self, node: Node, depth: int = 0, known: Node | None = None) -> None:
        """`known` is what the baseline has in the node's place."""
        node, known = node.content, known and known.content
        if known and known.chunks == node.chunks and known.kind == node.kind:
            return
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
                others = self._known_children(known)
                for name, child in self.structure.children(node).items():
                    self.add_node(child, depth + 1, others.get(name))
                self._done("tree", node.chunks)
        except _PassedOver:
            self.chunks.update(node.chunks)

    def _known_children(self, known: Node | None) -> Mapping[str, Node]:
        with suppress(Unreadable):  # Then nothing is passed over.
            return self._source.children(known)
        return {}

    def _add_block(self, block_id: bytes, known_id: bytes | None) -> None:
        if block_id == known_id or ("block", (block_id,)) in self._walked:
            return
        known: set[bytes] = set()
        with suppress(Unreadable):
            known.update(self._source.block(known_id).blocks if known_id else ())
        for leaf_id in self.structure.block(block_id).blocks or [block_id]:
            if leaf_id not in known and ("block", (leaf_id,)) not in self._walked:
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
