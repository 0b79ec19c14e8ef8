"""Reading a home into a repository, short of committing it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ark.backup.inventory import Inventory
from ark.content.scan import Scanner
from ark.errors import Damaged
from ark.hermes.chats import Chat
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules, only
from ark.history.losses import is_populated
from ark.machine import homes
from ark.machine.machine import Machine
from ark.progress import Progress
from ark.repository.commit import commit, secure
from ark.repository.crypto import fresh_id
from ark.repository.model import LAYERED_MAPS, OMITTED_PAGES, Node, Snapshot, within
from ark.repository.needs import Needs
from ark.repository.view import Structure, View
from ark.repository.writer import ChunkWriter
from ark.text import from_os


def rules_for(machine: Machine, home: Home | None = None, *, apart: bool = True) -> HomeRules:
    return HomeRules(
        home or machine.home,
        exclude=machine.settings.exclude,
        secrets=machine.settings.secrets,
        own_folders=machine.own_folders() if apart else (),
    )


def scan_outside(
    scanner: Scanner,
    rules: HomeRules,
    inventory: Inventory,
    old: Mapping[str, Node],
    *,
    everything: bool,
) -> dict[str, Node]:
    """The roots that the configuration names: all of each, or only the skill folders in them.

    Where one lies inside the home, the result has a new root for the home too.
    """
    outside = inventory.outside
    rules.learn(outside)
    reads_before = rules.reads
    named = outside.roots if everything else rules.skill_roots
    roots = {}
    if inner := [place for place in named if place and not place.startswith("/")]:
        # The home was read before these were known, and may have skipped or passed over them.
        leads_there, top = only(inner), inventory.roots.get("") if scanner.carry else old.get("")
        rules.reads = lambda p: leads_there(p) or (not scanner.carry and reads_before(p))
        scanner.known = scanner.known | scanner.seen
        if node := scanner.root("", str(rules.home.root), top):
            roots[""] = node
    rules.reads = (lambda place: True) if everything else only(rules.skill_roots)
    for place in outside.outermost():
        node = old.get(place) if scanner.carry else None
        path = rules.home.path(place)
        if why := rules.skip(place, not os.path.isfile(path)):
            scanner.findings.skipped[place] = why
            continue
        if rules.reads(place):
            found = scanner.root(place, str(path), old.get(place))
            vanished = found is None and place in old and place not in scanner.findings.unread
            node = scanner.unreadable(place, "it is gone", old[place]) if vanished else found
        if node:
            roots[place] = node
    rules.reads = reads_before
    return roots


class Capture:
    def __init__(
        self,
        machine: Machine,
        writer: ChunkWriter,
        rules: HomeRules,
        parent: Snapshot | None,
        progress: Progress,
    ) -> None:
        self.machine, self.writer, self.rules = machine, writer, rules
        self.repository = repository = writer.repository
        repository.check_understood()
        self.structure = Structure(
            lambda chunk_id: (
                writer.pending_structure(chunk_id) or repository.chunks.read_structure(chunk_id)
            )
        )
        self.parent = View(repository, parent, self.structure) if parent else None
        self.roots: dict[str, Node] = dict(parent.roots) if parent else {}
        self.scanner = Scanner(
            writer,
            self.structure,
            rules,
            machine.folder.scratch,
            repository,
            progress=progress,
            is_whole=self.is_whole,
            leave_index_out=machine.settings.search_index == "rebuild",
        )

    def read_home(self, reads: Callable[[str], bool]) -> None:
        self.rules.reads = reads
        home = self.rules.home
        node = self.scanner.root("", str(home.root), self.roots.get(""))
        home.require()
        if node is None or "" in self.scanner.findings.unread:
            raise PermissionError(13, "The home cannot be read", str(home.root))
        self.roots[""] = node

    def read_outside(self, *, everything: bool) -> None:
        outside = scan_outside(
            self.scanner, self.rules, self.inventory(), self.roots, everything=everything
        )
        self.roots = {"": self.roots[""], **outside}

    def inventory(self) -> Inventory:
        return Inventory(
            self.structure,
            self.roots,
            self._read_file,
            home=self.rules.home,
            key=self.writer.key,
            parent=self.parent,
            chats=self._chats,
            include=self.machine.settings.include,
        )

    def _chats(self, place: str) -> Sequence[Chat] | None:
        chats: Sequence[Chat] | None = self.scanner.findings.inspected.get(place)
        return chats

    def _read_file(self, place: str, node: Node) -> bytes:
        """The very bytes that were stored. The home is quicker, if it still holds them."""
        try:
            path = self.rules.home.path(place)
            data = path.read_bytes() if path.stat().st_size == node.size else b""
            if (self.writer.key.chunk_id(data),) == node.chunks:
                return data
        except OSError:
            pass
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
        self, inventory: Inventory, pieces: Iterable[str], identity: homes.Identity, **fields: Any
    ) -> Snapshot:
        """A snapshot of what was read, with a manifest of those pieces."""
        listed = {piece: items for piece in pieces if (items := inventory.items(piece))}
        omitted = self.scanner.leave_index_out or (
            self.parent is not None and OMITTED_PAGES in self.parent.snapshot.features
        )
        fields.setdefault("time", time.time())
        fields.setdefault("skipped", tuple(self.rules.skips.marked()))
        fields.setdefault("problems", tuple(self.scanner.findings.problems))
        return Snapshot(
            id=fresh_id(8),
            features=(LAYERED_MAPS, OMITTED_PAGES) if omitted else (LAYERED_MAPS,),
            home=identity.id,
            home_name=identity.name,
            writer=identity.writer,
            host=homes.host_name(),
            path=from_os(str(self.machine.home.root)),
            user_folder=from_os(str(Path.home())),
            settings=self.machine.settings.saved_with_snapshots(),
            roots=self.roots,
            manifest={p: self.structure.write_items(self.writer, i) for p, i in listed.items()},
            counts={
                piece: sum(not item.facts.get("archived") for item in items)
                for piece, items in listed.items()
            },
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
        needs = Needs(self.structure)
        needs.add_snapshot(snapshot)
        self.writer.flush(needs.chunks)
        return needs

    def commit(self, snapshot: Snapshot) -> Snapshot:
        needs = self.store(snapshot)
        # Fail before the snapshot is written, as one with missing chunks would hold up a prune.
        if lacking := [chunk for chunk in needs.chunks if not self.repository.can_read(chunk)]:
            secure(self.repository, lacking)
        snapshot = replace(snapshot, stored_bytes=self.writer.stored_bytes)
        commit(self.repository, [snapshot], needs.chunks)
        return snapshot
