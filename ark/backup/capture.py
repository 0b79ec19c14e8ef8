"""Reading a home into a repository, short of committing it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ark import disk
from ark.backup.inventory import Inventory
from ark.backup.reader import HomeReader, index_policy
from ark.content.scan import Scanner
from ark.errors import Damaged
from ark.hermes.home import Home, folder_of, split_profile
from ark.hermes.kinds import is_populated, split_piece
from ark.hermes.kinds.base import Kind
from ark.hermes.rules import HomeRules
from ark.machine import homes
from ark.machine.config import Config
from ark.progress import Progress
from ark.repository.commit import commit, secure
from ark.repository.crypto import fresh_id
from ark.repository.erases import scrubbed_databases
from ark.repository.model import (
    HISTORY,
    LAYERED_MAPS,
    OMITTED_PAGES,
    Item,
    Node,
    PieceKey,
    Snapshot,
    join,
    within,
)
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.view import Structure, View
from ark.repository.vouched import Vouched
from ark.repository.writer import ChunkWriter
from ark.text import from_os

Only = Iterable[PieceKey] | None


class Capture(HomeReader):
    def __init__(
        self,
        config: Config,
        writer: ChunkWriter,
        rules: HomeRules,
        parent: Snapshot | None,
        progress: Progress,
    ) -> None:
        self.config, self.writer = config, writer
        # The config and the soul are asked for many times, and on Windows each open risks a save.
        self._settings: dict[tuple[bytes, ...], bytes] = {}
        self.repository = repository = writer.repository
        repository.check_understood()
        scanner = Scanner(
            writer,
            Structure(lambda i: writer.pending_structure(i) or repository.chunks.read_structure(i)),
            rules,
            config.folder.scratch,
            repository,
            progress=progress,
            is_whole=self.is_whole,
            index_policy=index_policy(config),
            scrubbed=_scrubbed(repository, parent.home, config.home) if parent else (),
        )
        super().__init__(scanner, rules, View(repository, parent) if parent else None)

    def read_home(self, reads: Callable[[str], bool]) -> Node:
        """A home that cannot be read at all is an error, and never an empty snapshot."""
        node = super().read_home(reads)
        self.home.require()
        if node is None or "" in self.scanner.findings.unread:
            why = self.scanner.findings.reasons.get("")
            message = f"The home cannot be read: {why}" if why else "The home cannot be read"
            raise PermissionError(13, message, str(self.home.root))
        return node

    def read_file(self, place: str, node: Node) -> bytes:
        """The very bytes that were stored. The home is quicker, if it still holds them."""
        if node.chunks in self._settings:
            return self._settings[node.chunks]
        with self.rules.between_saves(place):
            data = disk.read_or_empty(self.home.path(place), node.size + 1)
        if (self.writer.key.chunk_id(data),) == node.chunks:
            if "/" not in split_profile(place)[1]:
                self._settings[node.chunks] = data
            return data
        if not self.writer.taken.isdisjoint(node.chunks):
            self.writer.flush()
        return b"".join(map(self.repository.chunks.read, node.chunks))

    def is_whole(self, node: Node) -> bool:
        """Whether this repository or another copy has all of a node."""
        needs = Needs(self.structure)
        try:
            needs.add_node(node)
            for chunk_id in needs.chunks:
                if not self.writer.has(chunk_id) and not self.repository.can_read(chunk_id):
                    self.repository.chunks.read(chunk_id)
        except Damaged:
            return False
        return True

    def describe(
        self, inventory: Inventory, identity: homes.Identity, only: Only = None, **fields: Any
    ) -> Snapshot:
        """Describe what was read as a snapshot. Its manifest lists all pieces, or `only` some."""
        pieces = inventory.pieces() if only is None else only
        listed = {piece: items for piece in pieces if (items := inventory.items(piece))}
        omitted = (
            self.scanner.index_policy.setting != "store"
            or bool(self.scanner.scrubbed)
            or (self.parent is not None and OMITTED_PAGES in self.parent.snapshot.features)
        )
        fields.setdefault("id", fresh_id(8))
        fields.setdefault("time", self.repository.now())
        fields.setdefault("skipped", tuple(self.rules.skips.marked()))
        fields.setdefault("problems", tuple(self.scanner.findings.problems))
        return Snapshot(
            features=(HISTORY, LAYERED_MAPS, *[OMITTED_PAGES] * omitted),
            home=identity.id,
            home_name=identity.name,
            writer=identity.writer,
            host=homes.host_name(),
            path=from_os(str(self.config.home.root)),
            user_folder=from_os(str(Path.home())),
            settings=self.config.settings.saved_with_snapshots(),
            roots=self.roots,
            manifest={p: self.structure.write_items(self.writer, i) for p, i in listed.items()},
            counts={piece: _count(split_piece(piece)[1], items) for piece, items in listed.items()},
            populated=is_populated(listed.__getitem__, listed),
            **fields,
        )

    def covers(self, place: str) -> bool:
        """Whether a missing item at that place could have been seen."""
        if place.startswith("/") and not any(within(place, r) for r in self.rules.skill_roots):
            return False
        return self.rules.covers(place)

    def store(self, snapshot: Snapshot) -> Needs:
        """Store every new chunk that the snapshot needs."""
        vouched = Vouched(self.repository)
        baseline = vouched.baseline(snapshot.home)
        needs = Needs(self.structure, [snapshot], vouched=vouched.pages, baseline=baseline)
        self.writer.flush(needs.chunks)
        return needs

    def commit(self, snapshot: Snapshot) -> Snapshot:
        needs = self.store(snapshot)
        # Fail before the snapshot is written, as one with missing chunks would hold up a prune.
        if lacking := [chunk for chunk in needs.chunks if not self.repository.can_read(chunk)]:
            secure(self.repository, lacking)
        snapshot = replace(snapshot, stored_bytes=self.writer.stored_bytes)
        commit(self.repository, [snapshot], needs.chunks, baseline=needs.baseline)
        return snapshot


def _scrubbed(repository: Repository, home_id: str, home: Home) -> set[str]:
    """A named profile may since have taken another name, so its databases count in each of them."""
    places = scrubbed_databases(repository, home_id)
    inner = {split_profile(place)[1] for place in places if within(place, "profiles")}
    folders = [folder_of(name) for name in home.profiles()[1:]] if inner else []
    return places | {join(folder, place) for folder in folders for place in inner}


def _count(kind: Kind | None, items: Sequence[Item]) -> int:
    return sum(not (kind and kind.is_archived(item)) for item in items)
