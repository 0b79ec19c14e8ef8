"""Storing the saved versions of a database again, without the subject and without leftovers.

Each version is written to a temporary file, edited there, and read back as a backup would read
it. The new versions of a database share pages with each other and none with the old ones, whose
chunks also hold superseded pages.
"""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import cast

import apsw
from msgspec.structs import replace

from ark.content import maps, search_index, sqlite
from ark.content.database import DatabaseDamaged, Reading, read_database
from ark.content.extract import extract
from ark.content.pagemap import PageHashes, PageMap
from ark.content.search_index import Policy
from ark.content.stored_database import open_stored
from ark.disk import scratch_folder
from ark.erase.rows import edit_rows, read_rows
from ark.erase.subject import Subject
from ark.errors import Damaged
from ark.progress import Progress
from ark.repository.commit import ChunksLost, copy_chunks
from ark.repository.model import Node
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.writer import ChunkWriter

Version = tuple[bytes, ...]  # the blocks of a page map


def with_content_of(new: Node, node: Node) -> Node:
    """Nodes that had the same content share its new form, but each keeps its name and mode.

    A restore takes a live database for the saved one while their times agree. That no longer
    holds, so a database's time moves back by a step that every file system can keep.
    """
    step_ns = 2 * 10**9 if node.kind == "database" else 0
    return replace(new, name=node.name, mode=node.mode, mtime_ns=node.mtime_ns - step_ns)


class Scrubber:
    """One scrubber serves every copy, so that a version which they share is edited once."""

    def __init__(self, subject: Subject, scratch: Path, progress: Progress) -> None:
        self._subject, self._scratch, self._progress = subject, scratch, progress
        self._done: dict[tuple[str, Version], tuple[Node, Repository]] = {}
        self._latest: dict[tuple[Repository, str], Version] = {}
        self._hashes: PageHashes = {}
        self.clean: set[Version] = set()
        self.failed: dict[str, str] = {}  # by place: SQLite's reason why it could not be edited
        self.with_leftovers: set[str] = set()  # places whose search index could not be rebuilt

    def scrub(self, writer: ChunkWriter, place: str, node: Node) -> Node:
        """Return the new version, whose chunks are stored, or else the old one."""
        repository = writer.repository
        if node.chunks in self.clean:
            return node
        if (place, node.chunks) not in self._done:
            try:
                self._done[place, node.chunks] = self._store(writer, place, node), repository
            except (apsw.Error, DatabaseDamaged) as error:
                self.failed[place] = str(error)
                return node
        new, holder = self._done[place, node.chunks]
        needs = Needs.strict(holder)
        needs.add_node(new)
        lacking = [chunk_id for chunk_id in needs.chunks if not repository.has(chunk_id)]
        if lacking and (failed := copy_chunks(holder, repository, lacking)):
            raise ChunksLost(failed)
        self._latest[repository, place] = new.chunks
        self.clean.add(new.chunks)
        return with_content_of(new, node)

    def _store(self, writer: ChunkWriter, place: str, node: Node) -> Node:
        repository, masker = writer.repository, self._subject.masker_at(place)
        latest = maps.read(self._latest.get((repository, place), ()), repository.chunks.read)
        pages = PageMap(writer, latest, self._hashes)
        reading = Reading(
            pages, writer, self._progress, self._scratch, None, True, Policy(), scrub=True
        )
        with scratch_folder(self._scratch) as folder:
            path = folder / "erasing.db"
            wanted = {str(path): replace(node, mode=0o600)}
            for error in extract(repository, wanted, rebuild=False).failed.values():
                raise error
            digest = edit_rows(path, masker, self._subject.chats.get(place, ()))
            with path.open("rb", buffering=0) as file:
                read_database(str(path), file, reading)
        chunks = maps.write(pages.map, writer)
        writer.flush()
        rebuild, others = reading.indexes
        new = replace(
            node, size=reading.size, chunks=chunks, rebuild=rebuild, stored_indexes=others
        )

        with open_stored(repository, new) as stored:
            connection = cast(sqlite3.Connection, stored)  # The check only runs queries.
            damage = sqlite.find_damage(connection, but_for=search_index.shadows_of(new.rebuild))
            if damage or read_rows(connection, None).digest != digest:
                shown = self._subject.shown(place)
                raise Damaged(f"A new version of {shown} did not read back as it was written.")
        if reading.may_hold_leftovers:
            self.with_leftovers.add(place)
        return new
