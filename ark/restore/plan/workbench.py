"""Where a plan merges saved items with live ones. What it makes stays in memory until staging."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from functools import cached_property

from ark.backup.live import Live
from ark.errors import Busy
from ark.hermes import saves
from ark.hermes.housekeeping import Housekeeping
from ark.hermes.kinds import by_key
from ark.hermes.kinds.comparing import Pair
from ark.history.chain import History
from ark.history.compare import Comparison, Found
from ark.history.decisions import Decisions, Outcomes
from ark.history.standing import State
from ark.repository.model import Cause, Change, Item, Node, PieceKey, show
from ark.repository.needs import Needs
from ark.repository.view import Files, Structure, View
from ark.repository.writer import Use

UNSAVED = "unsaved"  # stands for the snapshot of the changes since the newest one


class Workbench:
    """It is also the sink for the files and trees that a merge makes."""

    def __init__(self, history: History, live: Live) -> None:
        self.history, self.live, self.key = history, live, history.repository.key
        self.now = history.repository.now()
        self._made = history.repository.chunks.unsaved
        self.structure = Structure(self._read_chunk)
        self.files = Files(self.structure, live.files.roots, self._read_file)
        self.found = Found()
        self.unsaved: list[Change] = []  # oldest first

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.history)

    @cached_property
    def state(self) -> State:
        """The live home. Only the pieces that the plan has read can be judged by it."""

        def size(place: str) -> int | None:
            path = self.live.home.path_text(place)
            try:
                own = os.lstat(path).st_size
                return os.path.getsize(path) if os.path.isfile(path) else own or 1
            except OSError:
                return None

        items, reverted = self.live.files.items, self.decisions.reverted
        fresh, log = self.found.fresh(), self.history.log
        return State(items, self.files, self.files, size, lambda place: None, reverted, fresh, log)

    def compare(self, pieces: Collection[PieceKey]) -> None:
        """Find what a backup would find in those pieces if it ran now."""
        history, live = self.history, self.live
        if history.head is None:
            return
        head, covers = history.view(history.head), live.rules.covers
        outcomes, hermes = Outcomes(history, live.files), Housekeeping(head, live.files, live.home)

        def cause_of(piece: PieceKey, pair: Pair) -> Cause:
            return outcomes.cause_of(piece, pair) or hermes.cause_of(piece, pair.old, pair.new)

        self.found = Comparison(head, live.files, pieces, self.now, covers, cause_of).run()
        sequence = history.head.sequence + 1
        self.unsaved = self.found.changes(UNSAVED, sequence, history.head.id, self.now)

    def live_items(self, piece: PieceKey) -> dict[str, Item]:
        return by_key(self.live.files.items(piece))

    def between(self, piece: PieceKey, saved: Item, live: Item, view: View) -> Change:
        """Describe all that has happened to an item since a snapshot as one change."""
        found = Found({piece: [Pair(saved, live, "changed")]})
        return found.changes(UNSAVED, 2**62, view.snapshot.id, view.snapshot.time)[0]

    def files_beside(self, view: View | None) -> Files:
        """Return a snapshot's files, through which merged items can be read too."""
        roots = (view or self.history.view(self.history.newest)).roots
        return Files(self.structure, roots, self._read_file)

    def add(self, data: bytes, use: Use) -> bytes:
        self._made[chunk_id := self.key.chunk_id(data)] = data
        return chunk_id

    def has(self, chunk_id: bytes) -> bool:
        return chunk_id in self._made or self._is_stored(chunk_id)

    def settle(self) -> None:
        pass

    def _is_stored(self, chunk_id: bytes) -> bool:
        return any(each.can_read(chunk_id) for each in self.history.repositories)

    def _read_chunk(self, chunk_id: bytes) -> bytes:
        if data := self.live.sink.structure.get(chunk_id):
            return self._made.setdefault(chunk_id, data)
        local = self.history.local_safety
        holder = local if local and local.can_read(chunk_id) else self.history.repository
        return holder.chunks.read_structure(chunk_id)

    def _read_file(self, place: str, node: Node) -> bytes:
        """A file that no snapshot holds yet is read from the home."""
        if all(map(self.has, node.chunks)):
            return b"".join(map(self._read_chunk, node.chunks))
        try:
            data = saves.read_live(self.live.home, place)
        except OSError:
            data = b""
        if len(node.chunks) == 1 and self.key.chunk_id(data) == node.chunks[0]:
            self.add(data, "brain")
            return data
        if (live := self.live.files.node(place)) and live.content.chunks == node.chunks:
            if len(data) == node.size and len(node.chunks) > 1:
                return data
            raise changed_meanwhile(place)
        return b"".join(map(self._read_chunk, node.chunks))  # Another copy may have it.

    def hold(self, item: Item) -> None:
        """Take in a live folder's unsaved files, so that they can be written at another place."""
        for place, node in self.files.walk(item.place, item.node) if item.node else ():
            if node.kind == "file" and not all(map(self.has, node.chunks)):
                self.files.read(place, node)

    def made_for(self, nodes: Iterable[Node]) -> dict[bytes, bytes]:
        """Return those chunks of the nodes that a merge has made and no repository holds."""
        needs = Needs(self.structure, go_on=True)
        for node in nodes if self._made else ():
            needs.add_node(node)
        made = sorted(needs.chunks & self._made.keys())
        return {
            chunk_id: self._made[chunk_id] for chunk_id in made if not self._is_stored(chunk_id)
        }


def changed_meanwhile(place: str) -> Busy:
    return Busy(f"{show(place)} changed while Ark was planning. Nothing was changed. Try again.")
