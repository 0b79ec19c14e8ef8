"""What takes the space in one copy: by piece, by file, and by the reason why the rest is held.

Each chunk counts once, for the first of these that needs it: the home's snapshots from the newest
to the oldest, its history, its safety snapshots, other homes, and the trash. So the history has
only what no snapshot holds, the trash has only what emptying it would release, and the shares add
up to the size of the copy.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from heapq import nlargest

import msgspec
from msgspec.structs import replace

from ark.errors import Damaged
from ark.hermes.home import split_profile
from ark.hermes.kinds import KINDS, files_piece
from ark.hermes.layout import MEDIA
from ark.history.chain import History
from ark.repository.model import (
    Node,
    PieceKey,
    Snapshot,
    join,
    kind_name_of,
    piece_key,
    profile_of,
    show,
)
from ark.repository.view import MAX_DEPTH
from ark.usage.tally import Tally

MOST_FILES = 10
_PIECE_TOPS = {top: kind.name for kind in KINDS.values() for top in kind.tops}
_PIECE_TOPS |= dict.fromkeys(MEDIA, "media")


class PieceUsage(msgspec.Struct, frozen=True):
    profile: str | None
    piece: str
    stored_bytes: int


class FileUsage(msgspec.Struct):
    place: str
    size: int  # of its newest version, as it was in the home
    present: bool  # The newest snapshot has it.
    stored_bytes: int = 0  # of all its versions together
    versions: int = 0  # the different contents that the home's snapshots hold


class StoredIndex(msgspec.Struct, frozen=True):
    """A search index that the newest snapshot holds, where it might have left it out."""

    place: str  # of its database
    index: str
    reason: str  # This is a value of content.search_index.Reason, or a later Ark's word.


class Shares(msgspec.Struct, frozen=True):
    """These add up to the size of the copy."""

    pieces_bytes: int
    history_bytes: int
    safety_bytes: int
    other_homes_bytes: int
    trash_bytes: int
    unneeded_bytes: int  # chunks that no kept or trashed snapshot needs, and second copies
    overhead_bytes: int  # keys, snapshot objects, records, indexes, and packs' tables and padding


class Breakdown(msgspec.Struct, frozen=True):
    shares: Shares
    pieces: list[PieceUsage]  # Each list has its greatest first.
    largest: list[FileUsage]
    most_changed: list[FileUsage]
    stored_indexes: list[StoredIndex]


def break_down(history: History) -> Breakdown:
    """Raises Unreadable at a damaged tree, since all beneath that would seem to be unneeded."""
    repository = history.repository
    tally = Tally(repository, repository.chunks.read_structure)
    own = [s.snapshot for s in history.listed if history.holder(s.snapshot) is repository]
    versions = [snapshot for snapshot in own if snapshot.kind != "safety"]
    versions.sort(key=lambda snapshot: snapshot is not history.head)
    walk = _Walk(tally)
    for snapshot in versions:
        walk.add(snapshot, is_newest=snapshot is versions[0])

    def claim(snapshots: Iterable[Snapshot]) -> int:
        for snapshot in snapshots:
            tally.add_snapshot(snapshot)
        return tally.claim()

    saved = repository.ledger.saved.values()
    needed = (
        walk.pieces.total(),
        claim(replace(snapshot, roots={}) for snapshot in versions),
        claim(snapshot for snapshot in own if snapshot.kind == "safety"),
        claim(s.snapshot for s in saved if s.kept and s.snapshot.home != history.home),
        claim(s.snapshot for s in saved if s.trashed),
    )
    files = walk.files.values()
    changed = (file for file in files if file.versions > 1)
    return Breakdown(
        Shares(*needed, tally.chunk_bytes - sum(needed), tally.total_bytes - tally.chunk_bytes),
        [
            PieceUsage(profile_of(piece) or None, kind_name_of(piece), stored_bytes)
            for piece, stored_bytes in walk.pieces.most_common()
            if stored_bytes
        ],
        nlargest(MOST_FILES, files, key=lambda file: file.stored_bytes),
        nlargest(MOST_FILES, changed, key=lambda file: (file.versions, file.stored_bytes)),
        walk.stored_indexes,
    )


def _piece_at(place: str, above: PieceKey) -> PieceKey:
    """Name the piece of a place whose folder belongs to the piece `above`."""
    if kind_name_of(above) != "files":
        return above
    profile, inner = split_profile(place)
    return piece_key(profile, _PIECE_TOPS[inner]) if inner in _PIECE_TOPS else files_piece(place)


class _Walk:
    """Gives each chunk of the snapshots' files to a place and to a piece.

    A chunk of a tree is read once for each place at which it occurs, however many snapshots have
    it there. A folder's tree and a piece's manifest count for that piece.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._seen: set[tuple[str, tuple[bytes, ...]]] = set()  # versions of files
        self._listed: set[tuple[str, bytes]] = set()  # chunks of trees
        self._is_newest = False
        self.pieces: Counter[PieceKey] = Counter()
        self.files: dict[str, FileUsage] = {}
        self.stored_indexes: list[StoredIndex] = []

    def add(self, snapshot: Snapshot, *, is_newest: bool) -> None:
        self._is_newest = is_newest
        for place, node in sorted(snapshot.roots.items()):
            self._add_node(place, node.content, files_piece(place), 0)
        for piece, block_id in snapshot.manifest.items():
            only = replace(snapshot, roots={}, manifest={piece: block_id}, lost={}, history=())
            self._tally.add_snapshot(only)
            self.pieces[piece] += self._tally.claim()

    def _add_node(self, place: str, node: Node, piece: PieceKey, depth: int) -> None:
        if node.kind == "folder":
            self._add_folder(place, node, piece, depth)
        elif node.kind != "link" and (place, node.chunks) not in self._seen:
            self._seen.add((place, node.chunks))
            if (file := self.files.get(place)) is None:
                file = self.files[place] = FileUsage(show(place), node.size, self._is_newest)
            if self._is_newest:
                self.stored_indexes += [StoredIndex(file.place, *i) for i in node.stored_indexes]
            self._tally.add_node(node)
            stored_bytes = self._tally.claim()
            file.stored_bytes += stored_bytes
            file.versions += 1
            self.pieces[piece] += stored_bytes

    def _add_folder(self, place: str, folder: Node, piece: PieceKey, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Damaged(f"A tree is nested more than {MAX_DEPTH} deep.")
        for chunk_id in folder.chunks:
            if (place, chunk_id) not in self._listed:
                self._listed.add((place, chunk_id))
                self.pieces[piece] += self._tally.claim([chunk_id])
                children = self._tally.structure.children(replace(folder, chunks=(chunk_id,)))
                for name, child in children.items():
                    inner = join(place, name)
                    self._add_node(inner, child.content, _piece_at(inner, piece), depth + 1)
