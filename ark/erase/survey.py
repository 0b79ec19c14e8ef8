"""Finding the subject in one repository. The same search plans an erase, and proves it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container

from msgspec.structs import replace

from ark.backup.reader import HashingSink
from ark.content import maps
from ark.content.scan import DAMAGED_SUFFIX
from ark.content.stored_database import open_stored
from ark.erase.databases import Version
from ark.erase.rows import read_rows
from ark.erase.snapshots import SnapshotEraser
from ark.erase.subject import Found, Subject
from ark.erase.trees import EditDatabase, TreeEraser
from ark.hermes.home import folder_of
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.layout import STATE_DB
from ark.progress import Progress
from ark.prune import preconditions
from ark.repository.commit import ChunksLost
from ark.repository.ledger import Saved
from ark.repository.model import Node, Snapshot, encode, join, profile_of
from ark.repository.needs import Needs
from ark.repository.records import Erase
from ark.repository.repo import Repository
from ark.repository.view import View
from ark.repository.withheld import first_withheld
from ark.repository.writer import Sink


def counting(repository: Repository) -> list[Saved]:
    """List the snapshots from old to new, so that each database builds on the one before."""
    saved = (each for each in repository.ledger.saved.values() if each.counts)
    return sorted(saved, key=lambda each: (each.snapshot.home, each.snapshot.time))


class Surveyor:
    """One surveyor serves every copy. An id names its content, so each chunk is searched once."""

    def __init__(self, subject: Subject, progress: Progress) -> None:
        self.subject, self._progress = subject, progress
        self._searched: set[bytes] = set()
        self._suspects: set[bytes] = set()  # chunks that may hold a part of the text
        self._holding: set[bytes] = set()  # chunks that hold all of it
        self._tables: dict[Version, list[str]] = {}

    def eraser(
        self, repository: Repository, sink: Sink, edit: EditDatabase, new_keys: dict[str, str]
    ) -> SnapshotEraser:
        trees = TreeEraser(repository, sink, self.subject, self._suspects, edit)
        return SnapshotEraser(trees, new_keys)

    def survey(self, repository: Repository, clean: Container[Version] = ()) -> Found:
        """Rehearse the erase, and store nothing. `clean` has the databases that it has written."""
        repository.load("meta", "data")
        preconditions.check_readable(repository)
        preconditions.check_none_vanished(repository)
        snapshots = [saved.snapshot for saved in counting(repository)]
        needs = Needs.strict(repository)
        preconditions.check_whole(repository, needs, snapshots)
        stored = {c for table in repository.locator.tables.values() for c, _, _ in table.rows()}
        wanted = stored if self.subject.is_text else self._quoting_chunks(repository, snapshots)
        self._search(repository, wanted, needs.chunks)

        def rehearse(edit: EditDatabase, new_keys: dict[str, str]) -> SnapshotEraser:
            eraser = self.eraser(repository, HashingSink(repository.key), edit, new_keys)
            for snapshot in snapshots:
                eraser.snapshot(snapshot)
            return eraser

        def note(place: str, node: Node) -> Node:
            if node.chunks not in clean:
                versions[place].append(node)
            return node

        def mark(place: str, node: Node) -> Node:
            changes = place in databases and node.chunks not in clean
            return replace(node, chunks=()) if changes else node

        versions: dict[str, list[Node]] = defaultdict(list)
        first = rehearse(note, {})
        databases = self._databases(repository, versions, first.found)
        last = rehearse(mark, first.new_keys) if databases or first.new_keys else first
        found = last.found
        found.databases, found.twins = databases, last.trees.twins()
        found.records = sum(last.mentions.record(r) != r for r in repository.records.values())
        found.database_bytes = sum(node.size for place in databases for node in versions[place])
        found.stuck |= self._beyond_editing(repository, found)
        found.new_keys = last.new_keys
        if (masker := self.subject.masker) and self.subject.is_text:
            found.unused_chunks = len(self._holding & stored - needs.chunks)
            objects = map(encode, (*snapshots, *repository.records.values()))
            is_held = not self._holding.isdisjoint(needs.chunks) or any(map(masker.holds, objects))
            found.is_elsewhere = is_held and found.is_empty
        return found

    def _quoting_chunks(self, repository: Repository, snapshots: list[Snapshot]) -> set[bytes]:
        """List the chunks of the places that may quote an item, and those of the history."""
        needs = Needs.strict(repository)
        for snapshot in snapshots if self.subject.quoting else ():
            needs.add_history(snapshot)
            for node in filter(None, map(View(repository, snapshot).node, self.subject.quoting)):
                needs.add_node(node)
        return needs.chunks

    def _search(self, repository: Repository, stored: set[bytes], needed: set[bytes]) -> None:
        if not (masker := self.subject.masker):
            return

        def search(chunk_id: bytes, data: bytes, compressed: bytes) -> None:
            if masker.may_hold_a_part(data):
                self._suspects.add(chunk_id)
                if masker.holds(data):
                    self._holding.add(chunk_id)
            self._searched.add(chunk_id)
            self._progress.advance(len(compressed))

        if new := stored - self._searched:
            slots = (next(repository.locator.slots(chunk_id), None) for chunk_id in new)
            total = sum(slot.length for slot in slots if slot)
            self._progress.stage(f"Searching {repository.store.url}", total)
            failed = repository.chunks.read_many(new, search)
            if failed := {c: error for c, error in failed.items() if c in needed}:
                raise first_withheld(failed.values()) or ChunksLost(failed)

    def _databases(
        self, repository: Repository, versions: dict[str, list[Node]], found: Found
    ) -> dict[str, list[str]]:
        """Choose the databases to write again, each with the tables that hold the text.

        No search can tell whether an index still has the words of a deleted row. So a database is
        written again in all its versions, if any of them or a message that left it has the subject.
        """
        pieces = {piece for piece, _ in (*found.items, *found.masked_items)}
        profiles = {profile_of(piece) for piece in pieces if split_piece(piece)[1] is SESSIONS}
        of_chats = {join(folder_of(name), STATE_DB) for name in profiles}
        chosen = {}
        for place, nodes in versions.items():
            tables = self._tables_holding(repository, place, nodes[::-1])
            if tables is not None or place in of_chats:
                chosen[place] = tables or []
        return chosen

    def _tables_holding(
        self, repository: Repository, place: str, nodes: Collection[Node]
    ) -> list[str] | None:
        """Return None if no version has the text, and no tables if only its leftovers do."""
        masker, is_left_over = self.subject.masker_at(place), False
        for node in nodes if masker else ():
            chunks = maps.read(node.chunks, repository.chunks.read_structure).chunks
            is_left_over = is_left_over or not self._holding.isdisjoint(chunks)
            # A long row continues on other pages, so only SQLite can show it whole.
            # Nor does SQLite store a number as its digits.
            is_suspect = (masker and masker.is_number) or not self._suspects.isdisjoint(chunks)
            if is_suspect and node.chunks not in self._tables:
                with open_stored(repository, node) as stored:
                    self._tables[node.chunks] = read_rows(stored, masker).holding
            if tables := self._tables.get(node.chunks):
                return tables
        return [] if is_left_over else None

    def _beyond_editing(self, repository: Repository, found: Found) -> dict[str, str]:
        """Name the saved databases that may hold the subject in a form that Ark cannot edit."""
        subject = self.subject
        earlier = [r for r in repository.ledger.records(Erase) if r.mark == subject.mark]
        databases = {*found.databases, *(place for record in earlier for place in record.databases)}
        raw = "These are the raw bytes of a damaged database, which Ark cannot edit by row."
        indexed = "Its rows are clean, but Ark cannot rebuild its search index."
        reasons = {place + DAMAGED_SUFFIX: raw for place in databases}
        reasons |= {place: indexed for record in earlier for place in record.unclean}
        stuck: dict[str, str] = {}
        for saved in counting(repository) if reasons else ():
            view = View(repository, saved.snapshot)
            for place in reasons.keys() - stuck.keys():
                if view.node(place):
                    stuck[place] = only_by_path(subject, place, saved.snapshot.home, reasons[place])
        return stuck


def only_by_path(subject: Subject, place: str, home: str, why: str) -> str:
    return f"{why} To remove the file: {subject.command_for(f'file:{subject.shown(place)}', home)}"
