"""Building files and folders aside, checked against their ids, before anything is touched."""

from __future__ import annotations

import errno
import os
import shutil
import sqlite3
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import msgspec

from ark import disk
from ark.content import units
from ark.content.extract import extract, set_metadata
from ark.content.sqlite import code_of
from ark.content.stored_database import open_stored
from ark.errors import Damaged, Unreadable, reason_of
from ark.grouping import grouped
from ark.hermes.chat_excerpt import write_excerpt
from ark.hermes.instructions import Chats
from ark.progress import Progress
from ark.repository.model import Node, Problem, join
from ark.repository.repo import Repository
from ark.repository.view import MAX_DEPTH, Structure
from ark.text import count, from_os, some, to_os

FILES_PER_PASS = 50_000  # A pass keeps about 400 bytes in memory for each file.
# Databases that were written out beforehand: their paths, by the chunks of their nodes.
Ready = dict[tuple[bytes, ...], str]
_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def is_of_the_disk(error: Exception) -> bool:
    """Whether the error is the disk's and not this file's, so that a later try may well succeed."""
    if isinstance(error, sqlite3.Error):
        return code_of(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY)
    return isinstance(error, OSError) and error.errno in _OF_THE_DISK


class Builder(msgspec.Struct):
    """Collects what is to be written, so that the chunks are fetched in few requests."""

    repository: Repository
    structure: Structure
    problems: list[Problem] = []
    wants: Callable[[str], bool] = lambda place: True
    on_link: Callable[[Node], Node] = lambda link: link
    through_links: bool = False  # write what a followed link led to in its place
    ready: Ready = {}  # Each of these is moved to where it is first needed.
    failed: list[str] = []  # the places that were not written
    files: dict[str, Node] = {}  # by path
    _places: dict[str, str] = {}  # by path, but for the files within a folder that was added
    _folders: list[tuple[str, Node]] = []
    _links: list[tuple[str, Node]] = []

    def add(self, place: str, node: Node, path: str, depth: int = 0, *, into: bool = False) -> None:
        """With `into`, the folder at `path` is there already."""
        if not (depth and node.kind == "file"):
            self._places[path] = place
        node = node.content if self.through_links else node
        try:
            if node.kind == "link":
                self._links.append((path, self.on_link(node)))
            elif node.kind != "folder":
                self.files[path] = node
            elif depth > MAX_DEPTH:
                raise Damaged(f"it is nested more than {MAX_DEPTH} deep.")
            else:
                children = self.structure.children(node)
                if not into:
                    os.mkdir(path, 0o700)
                if depth:  # the top one must stay writable until it has been moved
                    self._folders.append((path, node))
                for name, child in children.items():
                    inner = join(place, name)
                    if self.wants(inner) and not units.is_stale_sidecar(name, children):
                        self._add_child(inner, child, path, depth)
        except (OSError, Unreadable) as error:
            self._fail(path, error)

    def _add_child(self, place: str, node: Node, folder: str, depth: int) -> None:
        name = to_os(node.name)
        if not disk.is_valid_name(name):
            self.failed.append(place)
            self.problems.append(Problem(place, "was not restored: its name is not valid here."))
        else:
            self.add(place, node, os.path.join(folder, name), depth + 1)

    def _fail(self, path: str, error: Exception) -> None:
        if is_of_the_disk(error):
            raise error
        folder, name = os.path.split(path)
        place = self._places.get(path)
        if place is None:
            place = join(self._places[folder], from_os(name))
        self.failed.append(place)
        self.problems.append(Problem(place, f"was not restored: {reason_of(error)}"))

    def build(self, progress: Progress) -> None:
        """A full or failing disk raises. Any other failure costs one file, and is reported."""
        if self.files:
            progress.stage("Fetching", sum(node.size for node in self.files.values()))
        # Databases go in the last pass, since rebuilding an index is a stage of its own.
        paths = sorted(self.files, key=lambda path: self.files[path].kind == "database")
        paths = [path for path in paths if not self._take_ready(path)] if self.ready else paths
        for end in reversed(range(len(paths), 0, -FILES_PER_PASS)):
            self._write(paths[max(0, end - FILES_PER_PASS) : end], progress)
        # Links come last, so that nothing is ever written through one.
        for path, node in self._links:
            try:
                os.symlink(to_os(node.target), path)
                if os.utime in os.supports_follow_symlinks:
                    os.utime(path, ns=(node.mtime_ns, node.mtime_ns), follow_symlinks=False)
            except (OSError, ValueError) as error:
                self._fail(path, error)
        for path, node in reversed(self._folders):
            try:
                set_metadata(path, node)
            except OSError as error:
                self._fail(path, error)

    def _take_ready(self, path: str) -> bool:
        node = self.files[path]
        if node.kind != "database" or node.chunks not in self.ready:
            return False
        shutil.move(self.ready.pop(node.chunks), path)
        set_metadata(path, node)
        return True

    def _write(self, paths: Sequence[str], progress: Progress) -> None:
        result = extract(self.repository, {path: self.files[path] for path in paths}, progress)
        for path, error in result.failed.items():
            del self.files[path]
            self._fail(path, error)
        self.problems += [
            Problem(self._places[path], f"needs one more step. {advice}")
            for path, advice in result.warnings.items()
        ]

    def databases(self) -> dict[str, Path]:
        """Return the path of each database that was written, by its place."""
        written = (path for path, node in self.files.items() if node.kind == "database")
        return {self._places[path]: Path(path) for path in written}

    def excerpt(self, steps: Sequence[Chats], path: Path, progress: Progress) -> None:
        """Write the steps' chats, which one saved database holds, as a database of their own."""
        place, node = steps[0].place, steps[0].node
        self._places[str(path)] = place
        progress.stage("Fetching chats")
        try:
            with open_stored(self.repository, node) as saved:
                unread = write_excerpt(saved, [key for step in steps for key in step.ids], path)
        except Unreadable as error:
            path.unlink(missing_ok=True)
            self._fail(str(path), error)
        except sqlite3.Error as error:
            number = errno.ENOSPC if code_of(error) == sqlite3.SQLITE_FULL else errno.EIO
            raise OSError(number, str(error), str(path)) from None
        else:
            self.files[str(path)] = node
            for reason, keys in grouped(unread, lambda key: str(unread[key])).items():
                lacking = f"did not get back {count(len(keys), 'chat')} ({some(keys)})"
                self.problems.append(Problem(place, f"{lacking}: {reason}"))


def make_durable(folder: Path, paths: Collection[str]) -> None:
    """Flush the files, so that a power cut after a rename leaves each wholly old or wholly new."""
    if sys.platform == "linux" and len(paths) > 32:
        import ctypes

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            if ctypes.CDLL(None).syncfs(descriptor) == 0:
                return
        finally:
            os.close(descriptor)
    # Windows flushes only a file that is open for writing. As text, it would lose a last Ctrl-Z.
    flags = os.O_RDWR | disk.O_BINARY if sys.platform == "win32" else os.O_RDONLY
    for path in paths:
        try:
            with disk.writable(path):
                descriptor = os.open(path, flags)
        except PermissionError:
            continue  # it was saved with a mode that lets nobody open it
        try:
            disk.sync_file(descriptor)
        finally:
            os.close(descriptor)
