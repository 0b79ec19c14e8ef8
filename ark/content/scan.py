"""Walking a folder into trees, beside its previous version."""

from __future__ import annotations

import os
import stat as modes
import time
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from ark import disk
from ark.content import btree, files, maps, pagemap, search_index, sidecars, stamps
from ark.content.database import DatabaseDamaged, Inspector, Reading, read_database
from ark.errors import Damaged, reason_of
from ark.progress import SILENT, Progress
from ark.repository.model import Node, Problem, join, within_any
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.view import MAX_DEPTH, Structure
from ark.repository.writer import Sink, Use
from ark.text import DAY, from_os

DAMAGED_SUFFIX = ".ark-damaged"
ALWAYS_CHECKED_BYTES = 10**9  # a larger database is checked once a day
_SIDECAR = "a database's sidecar"
_CHECKED = "\0checked"  # ends the key of the stamp that says when a database was last checked
_TIMES = range(-(2**63), 2**64)


class Rules(Protocol):
    def skip(self, place: str, is_folder: bool) -> str | None:
        """Return why the place is never saved, or None if the place may be saved."""

    def searches(self, folder: str) -> bool:
        """Whether something in this skipped folder may be saved after all."""

    def reads(self, place: str) -> bool:
        """Whether this run reads the place, or something beneath the place."""

    def is_brain(self, place: str) -> bool: ...

    def between_saves(self, place: str) -> AbstractContextManager[object]:
        """Keep the file's program from saving it, where an open file would make that fail."""

    def follow(self, place: str, path: str) -> str | None:
        """Return the place of a link's target, if the target is saved with the link."""

    def respellings(self, folder: str, names: Collection[str]) -> dict[str, str]:
        """Map each name that is a well-known name in other letter case to the usual spelling."""

    def inspector(self, place: str) -> Inspector | None:
        """Where a place must be a database, return the question to ask of the version that is
        stored.
        """


class ScanFindings(msgspec.Struct):
    problems: list[Problem] = []
    skipped: dict[str, str] = {}  # place: why
    links: dict[str, str] = {}  # those not followed, and their paths
    unread: set[str] = set()
    reasons: dict[str, str] = {}  # why, for those of the unread that the system refused
    damaged: dict[str, str] = {}
    foreign: set[str] = set()  # those of the damaged that do not even begin as SQLite's files do
    accepted: set[str] = set()  # databases until this run, which saved them as ordinary files
    inspected: dict[str, Any] = {}
    rows: dict[str, int] = {}  # in each sound database that was read and has no inspector


class _OpenFolder(msgspec.Struct):
    """A folder that is being read."""

    place: str
    entries: dict[str, os.DirEntry[str]]
    before: dict[str, Node]
    depth: int
    sidecars: set[str] = set()  # the entries that were dealt with beside their database


class _Found(NamedTuple):
    """One entry on the disk."""

    place: str
    name: str
    path: str
    stat: os.stat_result


class _Walked(NamedTuple):
    """The cache keeps this, so that the next backup walks only the pages that have changed."""

    version: tuple[bytes, ...]  # the blocks of a page map
    layout: btree.Layout


class Scanner(msgspec.Struct):
    """What cannot be read, or is not read in this run, is carried over from the old node."""

    sink: Sink
    structure: Structure
    rules: Rules
    scratch: Path
    repository: Repository | None = None  # for page hashes; without it, changed extents are whole
    known: stamps.Stamps = {}  # of databases
    known_files: set[bytes] = set()  # the marks of ordinary files
    progress: Progress = SILENT
    carry: bool = True
    is_whole: Callable[[Node], bool] = lambda node: True
    index_policy: search_index.Policy = search_index.Policy()
    scrubbed: Collection[str] = ()  # The databases at these places are saved without leftovers.
    check: bool = True
    is_accepted: Callable[[str], bool] = lambda place: False  # as being SQLite no longer
    # For a safety snapshot, which must hold the very bytes that a restore is about to destroy:
    raw_only: Container[str] = ()  # the databases at or beneath these places are ordinary files
    raw_too: Container[str] = ()  # these are saved raw beside what SQLite reads in them
    seen: stamps.Stamps = {}
    seen_files: set[bytes] = set()
    notes_files: bool = False  # Only a run that is given stamps has a use for `seen_files`.
    findings: ScanFindings = msgspec.field(default_factory=ScanFindings)

    def trust(self, known: stamps.Known) -> None:
        self.known |= known.databases
        self.known_files |= known.files
        self.notes_files = True

    def take_seen(self) -> stamps.Known:
        """Return the stamps that were seen since the last call."""
        seen = stamps.Known(self.seen, self.seen_files)
        self.seen, self.seen_files = {}, set()
        return seen

    def root(self, place: str, path: str, old: Node | None) -> Node | None:
        """The node for a root, which may be reached through a link. None if it is not there."""
        real = os.path.realpath(path)
        try:
            nodes = self._entry(_Found(place, "", real, disk.lstat(real)), old, None, 0)
        except FileNotFoundError:
            return None
        except OSError as error:
            return self.unreadable(place, error, old)
        return nodes[0] if nodes else None

    def unreadable(self, place: str, why: OSError | str, old: Node | None) -> Node | None:
        reason = why if isinstance(why, str) else reason_of(why)
        kept = self._carried(place, old)
        outcome = "Its last saved version is kept." if kept else "It is not in this snapshot."
        self._problem(place, f"could not be read: {reason}. {outcome}")
        self.findings.unread.add(place)
        self.findings.reasons[place] = reason
        return kept

    def _problem(self, place: str, message: str, *, saved_raw: bool = False) -> None:
        self.findings.problems.append(Problem(place, from_os(message), saved_raw))

    def _carried(self, place: str, old: Node | None) -> Node | None:
        if old is None or not self.carry:
            return None
        if not self.is_whole(old):
            self._problem(place, "is damaged in the repository too, so it cannot be carried over.")
            return None
        return old

    def _children(self, old: Node | None) -> dict[str, Node]:
        try:
            return self.structure.children(old)
        except Damaged:
            return {}  # so all of it is read again

    def _entry(self, at: _Found, old: Node | None, damage: Node | None, depth: int) -> list[Node]:
        if modes.S_ISREG(at.stat.st_mode):
            return [old] if old and self._is_unchanged(at, old) else self._regular(at, old, damage)
        if modes.S_ISLNK(at.stat.st_mode):
            return [self._link(at, old, depth)]
        if modes.S_ISDIR(at.stat.st_mode):
            return [self._folder(at, old, depth)]
        self.findings.skipped[at.place] = "a socket, pipe or device"
        return []

    def _is_unchanged(self, at: _Found, old: Node) -> bool:
        """Whether its stamp shows that an ordinary file is as it was saved."""
        if old.kind != "file":
            return False
        mark = stamps.mark(at.place, stamps.of_file(at.stat), old.chunks)
        if mark not in self.known_files or old.mode != disk.mode_of(at.stat, old.mode):
            return False
        if not all(map(self.sink.has, old.chunks)):
            return False
        self.seen_files.add(mark)
        self.progress.advance(old.size)
        return True

    def _node(
        self, place: str, name: str, kind: Any, stat: os.stat_result, old: Node | None, *rest: Any
    ) -> Node:
        mtime_ns = stat.st_mtime_ns
        if mtime_ns not in _TIMES:
            self._problem(place, "has a time that cannot be stored. It is saved as of 1970.")
            mtime_ns = 0
        return Node(name, kind, _mode(stat, old), mtime_ns, *rest)

    def _folder(self, at: _Found, old: Node | None, depth: int) -> Node:
        place, name, path, stat = at
        if depth >= MAX_DEPTH - 8:
            raise OSError(f"it lies more than {MAX_DEPTH - 8} folders deep")
        with os.scandir(path) as listing:
            entries = {from_os(entry.name): entry for entry in listing}
        for key, usual in self.rules.respellings(place, entries.keys()).items():
            # Where the file system folds case, it is that very entry which the usual name opens.
            if usual not in entries and os.path.lexists(os.path.join(path, usual)):
                entries[usual] = entries.pop(key)

        before = self._children(old)
        nodes: dict[str, Node] = {}
        folder = _OpenFolder(place, entries, before, depth)
        keys = sorted(entries.keys() | before.keys())
        read = self._with_sidecars if any(map(sidecars.database_of, keys)) else self._child
        for key in keys:
            if not self.rules.reads(join(place, key)):
                if self.carry and key in before:
                    nodes.setdefault(key, before[key])
            elif key in entries and key not in folder.sidecars:
                for node in read(folder, key):
                    nodes[node.name] = node

        same = old and old.kind == "folder" and before and nodes == before
        if old and same and old.name == name and old.mode == _mode(stat, old):
            if all(map(self.sink.has, old.chunks)):
                return old
        ordered = [nodes[key] for key in sorted(nodes)]
        size = sum(node.content.size for node in ordered)
        chunks = self.structure.write_tree(self.sink, ordered)
        node = self._node(place, name, "folder", stat, old, size, chunks)
        return unless_only_touched(node, old)

    def _child(self, folder: _OpenFolder, key: str) -> list[Node]:
        place, entry, old = join(folder.place, key), folder.entries[key], folder.before.get(key)
        if not disk.is_valid_name(entry.name):  # Its path would lead to a device or another file.
            self.findings.skipped[place] = "a name that Windows reserves"
            return []
        try:
            with self.rules.between_saves(place):
                at = _Found(place, key, entry.path, disk.lstat(entry.path))
            is_folder = modes.S_ISDIR(at.stat.st_mode)
            why = self.rules.skip(place, is_folder)
            if why and is_folder and self.rules.searches(place):
                return self._kept_within(at, old, folder.depth + 1, why)
            if why:
                self.findings.skipped[place] = why
                return []
            self.findings.skipped.pop(place, None)  # an earlier pass did not know every root
            old_damage = folder.before.get(key + DAMAGED_SUFFIX)
            return self._entry(at, old, old_damage, folder.depth + 1)
        except FileNotFoundError:
            if not os.path.lexists(entry.path):
                return []
            kept = self.unreadable(place, "a file vanished", old)
        except OSError as error:
            kept = self.unreadable(place, error, old)
        return [kept] if kept else []

    def _kept_within(self, at: _Found, old: Node | None, depth: int, why: str) -> list[Node]:
        """A skipped folder is saved with what is asked for in it. With nothing, it is one skip."""
        listed, self.findings.skipped = self.findings.skipped, {}
        try:
            node = self._folder(at, old, depth)
        finally:
            within, self.findings.skipped = self.findings.skipped, listed
        listed |= within if node.chunks else {at.place: why}
        return [node] if node.chunks else []

    def _with_sidecars(self, folder: _OpenFolder, key: str) -> list[Node]:
        """An entry, and the sidecars that belong to it.

        A sidecar is valid only beside the very bytes that it was written for. So it is saved only
        with a database that Ark cannot open, and the two are read, or carried over, as one.
        """
        place, path = join(folder.place, key), folder.entries[key].path
        orphan_of = sidecars.database_of(key)
        if orphan_of and orphan_of not in folder.entries:
            if self.rules.inspector(join(folder.place, orphan_of)):
                self.findings.skipped[place] = _SIDECAR
                return []
        beside = [name for name in sidecars.names(key) if name in folder.entries]
        beside = [name for name in beside if folder.entries[name].is_file(follow_symlinks=False)]
        if not (beside and self._is_database(folder, key, beside)):
            nodes = self._child(folder, key)
            return self._carried_raw(folder, key, nodes) if place in self.findings.unread else nodes
        folder.sidecars.update(beside)
        for _ in range(files.READ_ATTEMPTS):
            stamp = sidecars.stamp(path)
            nodes = self._child(folder, key)
            if place in self.findings.unread or not nodes or nodes[0].content.kind != "file":
                for name in beside:
                    self.findings.skipped[join(folder.place, name)] = _SIDECAR
                return self._carried_raw(folder, key, nodes)
            wanted = [name for name in beside if self.rules.reads(join(folder.place, name))]
            nodes += [node for name in wanted for node in self._child(folder, name)]
            if any(join(folder.place, name) in self.findings.unread for name in wanted):
                old = self.unreadable(place, "its sidecar is unreadable", folder.before.get(key))
                return self._carried_raw(folder, key, [old] if old else [])
            if sidecars.stamp(path) == stamp:
                return nodes
        self._problem(place, "kept changing while it was read. The saved copy may be torn.")
        return nodes

    def _is_database(self, folder: _OpenFolder, key: str, beside: list[str]) -> bool:
        """A name is no proof: `trading` and `trading-journal` may both be someone's notes."""
        entry, old = folder.entries[key], folder.before.get(key)
        if self.rules.inspector(join(folder.place, key)):
            return True
        return not entry.is_dir(follow_symlinks=False) and (
            bool(old and old.kind == "database")
            or sidecars.shows_a_database(entry.path, [folder.entries[n].path for n in beside])
        )

    def _carried_raw(self, folder: _OpenFolder, key: str, nodes: list[Node]) -> list[Node]:
        """Adds the sidecars that were saved with a raw database that is carried over."""
        if not nodes or nodes[0].kind != "file":
            return nodes
        names = [name for name in sidecars.names(key) if name in folder.before]
        ours = [name for name in names if name in folder.sidecars or name not in folder.entries]
        kept = (self._carried(join(folder.place, name), folder.before[name]) for name in ours)
        return [*nodes, *filter(None, kept)]

    def _link(self, at: _Found, old: Node | None, depth: int) -> Node:
        place, name, path, stat = at
        link = self._node(place, name, "link", stat, old, 0, (), (), from_os(os.readlink(path)))
        target_place = self.rules.follow(place, path)
        if target_place is None:
            self.findings.links[place] = path
            return link
        real, before = os.path.realpath(path), old.content if old else None
        if before and before.kind == "link":
            before = None
        try:
            found = self._entry(_Found(place, "", real, disk.lstat(real)), before, None, depth + 1)
            behind = found[0] if found and found[0].kind != "link" else None
        except OSError as error:
            gone = isinstance(error, FileNotFoundError)
            if gone and not before:
                return link
            behind = self.unreadable(place, "what it links to is gone" if gone else error, before)
        return replace(link, place=target_place, behind=behind) if behind else link

    def _regular(self, at: _Found, old: Node | None, old_damage: Node | None) -> list[Node]:
        place, name, path, stat = at
        if self.raw_only and within_any(place, self.raw_only):
            return [self._file(place, name, path, old)]
        was_database = old is not None and old.kind == "database"
        if old and was_database and (known := self.known.get(place)) and known[1] == old.chunks:
            stamp = (*stamps.of_file(stat), *stamps.of_log(path), self.index_policy.mark)
            if known[0] == stamp and old.mode == _mode(stat, old) and self._is_stored(old):
                self.seen[place] = known
                if place + _CHECKED in self.known:
                    self.seen[place + _CHECKED] = self.known[place + _CHECKED]
                self.progress.advance(old.size)
                return [old]

        # A file that must be a database is damaged if it is none, until the user accepts that.
        was_plain = old is not None and old.kind == "file" and old.size > 0
        expected = self.rules.inspector(place) is not None or (
            was_database and name.endswith(sidecars.DATABASE_NAMES)
        )
        foreign = expected and stat.st_size > 0 and not files.is_sqlite(path)
        if foreign and not was_plain and self.is_accepted(place):
            self.findings.accepted.add(place)
        if foreign and (was_plain or place in self.findings.accepted):
            expected = False
        sound = old if was_database else None
        if expected and not stat.st_size and stamps.of_log(path):
            return self._damaged(place, name, path, "it is empty, but its WAL is not", sound)
        try:
            if not (expected and stat.st_size):
                return [self._file(place, name, path, old, sniff=True)]
        except files.IsDatabase:
            pass
        try:
            node = self._database(place, name, path, sound, not old_damage)
            return [node, *(self._raw(place, name, path) if place in self.raw_too else ())]
        except DatabaseDamaged as damage:
            if not expected:  # a fixture, or a wreck that someone set aside: just a file
                return [self._file(place, name, path, old)]
            if foreign:
                self.findings.foreign.add(place)
            return self._damaged(place, name, path, str(damage), sound)

    def _is_stored(self, database: Node) -> bool:
        if not all(map(self.sink.has, database.chunks)):
            return False
        needs = Needs(self.structure)
        try:
            needs.add_node(database)
        except Damaged:
            return False
        return bool(database.chunks) and all(map(self.sink.has, needs.chunks))

    def _map_of(self, node: Node | None) -> maps.Map:
        try:
            return maps.read(node.chunks if node else (), self.structure.read_chunk)
        except Damaged:
            return maps.Map()

    def _file(
        self, place: str, name: str, path: str, old: Node | None, *, sniff: bool = False
    ) -> Node:
        use: Use = "brain" if self.rules.is_brain(place) else "data"
        guard = partial(self.rules.between_saves, place)
        content = files.read_file(
            path, self.sink, use, self.progress, sniff=sniff, between_saves=guard
        )
        if not content.steady:
            self._problem(place, "kept changing while it was read. The saved copy may be torn.")
        if content.stamp and self.notes_files:
            self.seen_files.add(stamps.mark(place, content.stamp, content.chunks))
        sizes = content.sizes if len(content.sizes) > 1 else ()
        size = sum(content.sizes)
        return self._node(place, name, "file", content.stat, old, size, content.chunks, sizes)

    def _database(self, place: str, name: str, path: str, old: Node | None, trusted: bool) -> Node:
        repository = self.repository
        cache_name = "pages-" + self.sink.key.digest(os.fsencode(path)).hex()
        layout_name = f"{cache_name}-layout"
        hashes = repository and old and repository.cache.load(cache_name, pagemap.PageHashes)
        pages = pagemap.PageMap(self.sink, self._map_of(old), hashes or {})
        checked = self.known.get(place + _CHECKED, ((0,), ()))
        with open(path, "rb", buffering=0, opener=disk.open_shared) as file:
            if repository:
                repository.chunks.read_many(pages.unhashed(file), pages.learn)
            small = os.fstat(file.fileno()).st_size <= ALWAYS_CHECKED_BYTES
            check = self.check and (small or not trusted or abs(time.time() - checked[0][0]) > DAY)
            inspect, policy = self.rules.inspector(place), self.index_policy
            counts = self.check and inspect is None
            reading = Reading(
                pages, self.sink, self.progress, self.scratch, inspect, check, policy, counts
            )
            reading.scrub = place in self.scrubbed
            if repository and old and (walked := repository.cache.load(layout_name, _Walked)):
                reading.layout = walked.layout if walked.version == old.chunks else None
            read_database(path, file, reading)
            stat = os.fstat(file.fileno())
        chunks = maps.write(pages.map, self.sink)
        if repository:
            repository.cache.save(cache_name, pages.live_hashes())
            if reading.layout:
                repository.cache.save(layout_name, _Walked(chunks, reading.layout))
        if not small:
            self.seen[place + _CHECKED] = ((int(time.time()),), ()) if check else checked
        if reading.stamp:
            self.seen[place] = (*reading.stamp, self.index_policy.mark), chunks
        self.findings.inspected[place] = reading.inspected
        if reading.rows is not None:
            self.findings.rows[place] = reading.rows
        node = self._node(place, name, "database", stat, old, reading.size, chunks)
        written_ns = reading.written_ns if reading.written_ns in _TIMES else node.mtime_ns
        rebuild, stored = reading.indexes
        node = replace(node, rebuild=rebuild, stored_indexes=stored, mtime_ns=written_ns)
        return unless_only_touched(node, old)

    def _damaged(self, place: str, name: str, path: str, why: str, old: Node | None) -> list[Node]:
        kept = self._carried(place, old)
        outcome = "Its last sound version is kept" if kept else "There is no sound version"
        self._problem(
            place, f"is damaged ({why}). {outcome}; its bytes are saved beside it.", saved_raw=True
        )
        self.findings.damaged[place] = why
        self.findings.unread.add(place)
        return [*([kept] if kept else []), *self._raw(place, name, path)]

    def _raw(self, place: str, name: str, path: str) -> Iterator[Node]:
        for suffix in ("", "-wal", "-journal"):
            if os.path.isfile(path + suffix):
                raw = name + DAMAGED_SUFFIX + suffix
                node = self._file(place + DAMAGED_SUFFIX + suffix, raw, path + suffix, None)
                yield replace(node, kind="damaged")


def _mode(stat: os.stat_result, old: Node | None) -> int:
    is_alike = old is not None and (old.kind == "folder") == modes.S_ISDIR(stat.st_mode)
    return disk.mode_of(stat, old.mode if old and is_alike else None)


def unless_only_touched(node: Node, old: Node | None) -> Node:
    """Lock files move a folder's time, and folding a log in moves a database's.

    Neither is a change.
    """
    return old if old and replace(node, mtime_ns=old.mtime_ns) == old else node
