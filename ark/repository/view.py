"""Reading the trees and the manifest of a snapshot."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from ark.errors import Damaged, Unsupported
from ark.repository import model
from ark.repository.model import (
    KNOWN_FEATURES,
    Change,
    Item,
    ItemBlock,
    Lost,
    Node,
    PageEntry,
    PieceKey,
    Snapshot,
    join,
    within,
)
from ark.repository.repo import Repository
from ark.repository.windows_modes import WindowsFolder, private
from ark.repository.writer import Sink

T = TypeVar("T")
MAX_DEPTH = 128  # folders within folders
# A changed item rewrites its block and the list of blocks, so longer lists get larger blocks.
ITEMS_PER_BLOCK, MANY_ITEMS, MANY_ITEMS_PER_BLOCK = 8, 1000, 48
NODES_PER_CHUNK = 512
MAX_PARSED_BYTES = 32 * 2**20  # the most that Ark reads into memory to understand a file
_NOT_NAMES = frozenset({"", ".", ".."})
ReadFile = Callable[[str, Node], bytes]  # by a file's place and node


def _split(entries: Sequence[T], name_of: Callable[[T], str], average: int) -> list[list[T]]:
    """Cut after names that hash a certain way, so that one change moves no other cut."""
    if len(entries) <= average:
        return [list(entries)]
    groups: list[list[T]] = [[]]
    for entry in entries:
        groups[-1].append(entry)
        if zlib.crc32(name_of(entry).encode()) % average == 0 or len(groups[-1]) >= 8 * average:
            groups.append([])
    return [group for group in groups if group]


class Structure:
    """Decodes trees and manifest blocks, and remembers those that it has seen or written."""

    def __init__(self, read_chunk: Callable[[bytes], bytes], *, remembers: bool = True) -> None:
        """Without `remembers`, only the last tree and the last block stay in memory."""
        self.read_chunk, self._remembers = read_chunk, remembers
        self._trees: dict[tuple[bytes, ...], dict[str, Node]] = {}
        self._private_trees: dict[tuple[bytes, ...], dict[str, Node]] = {}
        self._blocks: dict[bytes, ItemBlock] = {}
        self.most_nodes = math.inf  # After so many, the small trees are forgotten.
        self._nodes = 0

    def _remember(self, chunks: tuple[bytes, ...], nodes: dict[str, Node]) -> None:
        """A tree of several chunks stays, as it takes long to read again."""
        self._nodes += len(nodes)
        if self._nodes > self.most_nodes:
            self._trees = {key: tree for key, tree in self._trees.items() if len(key) > 1}
            self._nodes = 0
        self._trees[chunks] = nodes

    def children(self, folder: Node | None) -> dict[str, Node]:
        """Return the entries by name.

        What is no folder, and no followed link to a folder, has none.
        """
        if folder is None or (folder := folder.content).kind != "folder":
            return {}
        if (nodes := self._trees.get(folder.chunks)) is None:
            nodes = {
                node.name: node
                for chunk_id in folder.chunks
                for node in model.decode(self.read_chunk(chunk_id), list[Node], "a tree")
            }
            if not _NOT_NAMES.isdisjoint(nodes) or "/" in "".join(nodes):
                raise Damaged("A tree names a path outside its folder, so Ark will not use it.")
            if not self._remembers:
                self._trees.clear()
            self._remember(folder.chunks, nodes)
        if not isinstance(folder, WindowsFolder):
            return nodes
        if folder.chunks not in self._private_trees:
            self._private_trees[folder.chunks] = {n: private(child) for n, child in nodes.items()}
        return self._private_trees[folder.chunks]

    def write_tree(self, sink: Sink, nodes: Sequence[Node]) -> tuple[bytes, ...]:
        groups = _split(nodes, lambda node: node.name, NODES_PER_CHUNK) if nodes else []
        chunks = tuple(sink.add(model.encode(group), "structure") for group in groups)
        self._remember(chunks, {node.name: node for node in nodes})
        return chunks

    def block(self, chunk_id: bytes) -> ItemBlock:
        if chunk_id not in self._blocks:
            if not self._remembers:
                self._blocks.clear()
            self._blocks[chunk_id] = model.decode(
                self.read_chunk(chunk_id), ItemBlock, "a manifest"
            )
        return self._blocks[chunk_id]

    def leaves(self, chunk_id: bytes | None) -> list[ItemBlock]:
        if chunk_id is None:
            return []
        top = self.block(chunk_id)
        return [self.block(leaf) for leaf in top.blocks] or [top]

    def history_index(self, chunk_id: bytes) -> list[PageEntry]:
        return model.decode(self.read_chunk(chunk_id), list[PageEntry], "a history's index")

    def page(self, chunk_id: bytes) -> list[Change]:
        return model.decode(self.read_chunk(chunk_id), list[Change], "a page of a history")

    def write_items(self, sink: Sink, items: Sequence[Item]) -> bytes:
        average = MANY_ITEMS_PER_BLOCK if len(items) > MANY_ITEMS else ITEMS_PER_BLOCK
        groups = _split(items, lambda item: item.key, average)
        return self._write_blocks(sink, [ItemBlock(items=group) for group in groups])

    def _write_blocks(self, sink: Sink, blocks: list[ItemBlock]) -> bytes:
        ids = [sink.add(model.encode(block), "structure") for block in blocks]
        self._blocks.update(zip(ids, blocks, strict=True))
        return ids[0] if len(ids) == 1 else self._write_blocks(sink, [ItemBlock(blocks=ids)])


class Files:
    """A set of roots, read by place. Followed links are looked through."""

    def __init__(self, structure: Structure, roots: Mapping[str, Node], read: ReadFile) -> None:
        self.structure, self.roots, self.read_file = structure, roots, read

    def _root_of(self, place: str) -> str | None:
        found = None
        for root in self.roots:
            if within(place, root) and len(root) >= len(found or ""):
                found = root
        return found

    def trail(self, place: str) -> list[tuple[str, Node]]:
        """Each place and node from a root down to `place`; nothing if it is not there."""
        if (root := self._root_of(place)) is None:
            return []
        found = [(root, self.roots[root])]
        for name in filter(None, place[len(root) :].split("/")):
            above, folder = found[-1]
            node = self.structure.children(folder).get(name)
            if node is None:
                return []
            found.append((join(above, name), node))
        return found

    def node(self, place: str) -> Node | None:
        if (root := self._root_of(place)) is None:
            return None
        node: Node | None = self.roots[root]
        for name in filter(None, place[len(root) :].split("/")):
            if (node := self.structure.children(node).get(name)) is None:
                break
        return node

    def children(self, place: str) -> dict[str, Node]:
        return self.structure.children(self.node(place))

    def read(self, place: str, node: Node | None = None) -> bytes | None:
        """A file's content; None for anything else, or one too large to hold."""
        node = node or self.node(place)
        if node is None or node.content.kind != "file" or node.content.size > MAX_PARSED_BYTES:
            return None
        return self.read_file(place, node.content)

    def walk(
        self, place: str, node: Node, depth: int = 0, enters: Callable[[str], bool] | None = None
    ) -> Iterator[tuple[str, Node]]:
        """Yield `node` and every node beneath it, each folder before its entries.

        With `enters`, only the folders that it accepts are opened.
        """
        if depth > MAX_DEPTH:
            raise Damaged(f"A tree is nested more than {MAX_DEPTH} deep.")
        yield place, node
        if enters and node.content.kind == "folder" and not enters(place):
            return
        for name, child in self.structure.children(node).items():
            if child.content.kind == "folder":
                yield from self.walk(join(place, name), child, depth + 1, enters)
            else:
                yield join(place, name), child

    def changed_places(self, other: Files) -> Iterator[tuple[str, Node | None, Node | None]]:
        """Each file or link that differs, or the top of a folder that only one side has."""
        waiting = [
            (r, self.roots.get(r), other.roots.get(r)) for r in {**self.roots, **other.roots}
        ]
        while waiting:
            place, one, two = waiting.pop()
            if one and two and one.content.kind == two.content.kind == "folder":
                if one.target != two.target or one.content.mode != two.content.mode:
                    yield place, one, two
                if one.content.chunks != two.content.chunks and place.count("/") < 2 * MAX_DEPTH:
                    left, right = self.structure.children(one), other.structure.children(two)
                    names = sorted(left.keys() | right.keys(), reverse=True)
                    waiting += [(join(place, n), left.get(n), right.get(n)) for n in names]
            elif one != two:
                yield place, one, two


class Listed(Files):
    """Files whose items are known: a snapshot, or a home that has just been read."""

    def pieces(self) -> list[PieceKey]:
        raise NotImplementedError

    def items(self, piece: PieceKey) -> list[Item]:
        raise NotImplementedError

    def skipped(self) -> Sequence[str]:
        """The places that were left out for a marker, or as a package manager's."""
        raise NotImplementedError


class View(Listed):
    """One snapshot."""

    def __init__(
        self, repository: Repository, snapshot: Snapshot, structure: Structure | None = None
    ) -> None:
        if unknown := set(snapshot.features) - KNOWN_FEATURES:
            raise Unsupported(
                f"Snapshot {snapshot.id[:8]} needs features that this Ark lacks"
                f" ({', '.join(sorted(unknown))}). Upgrade Ark."
            )
        super().__init__(
            structure or Structure(repository.chunks.read_structure),
            snapshot.roots,
            lambda _, node: b"".join(map(repository.chunks.read, node.chunks)),
        )
        self.repository = repository
        self.snapshot = snapshot

    def pieces(self) -> list[PieceKey]:
        return list(self.snapshot.manifest)

    def items(self, piece: PieceKey) -> list[Item]:
        leaves = self.structure.leaves(self.snapshot.manifest.get(piece))
        return [item for leaf in leaves for item in leaf.items]

    def skipped(self) -> Sequence[str]:
        return self.snapshot.skipped or ()

    def lost(self, piece: PieceKey) -> list[Lost]:
        leaves = self.structure.leaves(self.snapshot.lost.get(piece))
        return [entry for leaf in leaves for entry in leaf.lost]
