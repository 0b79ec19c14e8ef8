"""Whether a live file, database or store is what a snapshot holds."""

from __future__ import annotations

import hashlib
import os
import stat as modes
from collections.abc import Callable, Mapping
from pathlib import Path

from ark import disk
from ark.backup.reader import HashingSink
from ark.content import files, sidecars, units
from ark.content.database import last_write_ns
from ark.progress import SILENT
from ark.repository.crypto import MasterKey
from ark.repository.model import Node, join
from ark.repository.view import MAX_DEPTH, Files, Structure
from ark.restore.apply.staging import is_of_the_disk
from ark.restore.model import FileMark, stamp_of
from ark.text import from_os, to_os

MAX_SAVED_DEPTH = MAX_DEPTH - 8  # no snapshot holds a folder that lies so deep
_SUFFIXES = units.companions("")
TOO_DEEP = f"it lies more than {MAX_SAVED_DEPTH} folders deep, where no snapshot could hold it"


def same_content(path: str | Path, node: Node, key: MasterKey, *, quick: bool = False) -> bool:
    """A database is the same only while it is untouched; with `quick`, so is any file."""
    try:
        stat = os.lstat(path)
        if node.kind == "link" or not modes.S_ISREG(stat.st_mode):
            return modes.S_ISLNK(stat.st_mode) and from_os(os.readlink(path)) == node.target
        if node.kind == "database":
            return disk.is_same_time(last_write_ns(Path(path)), node.mtime_ns)
        if stat.st_size != node.size or (
            quick and disk.is_same_time(stat.st_mtime_ns, node.mtime_ns)
        ):
            return stat.st_size == node.size
        content = files.read_file(str(path), HashingSink(key), "data", SILENT, sniff=False)
    except OSError as error:
        if is_of_the_disk(error):
            raise
        return False
    return content.chunks == node.chunks


def is_live_sidecar(path: str | Path) -> bool:
    """Whether this file belongs to a database beside it, even to one that Ark cannot open."""
    owner = units.owner_of(path := str(path))
    if not owner or not os.path.isfile(owner) or os.path.isdir(path):
        return False
    if not path.endswith("-journal") or units.is_database_name(owner):
        return True
    return sidecars.shows_a_database(owner, [path])


def live_sidecars(database: str | Path, *, even_alone: bool = False) -> list[str]:
    """Their suffixes. With `even_alone`, also of those that a vanished database has left."""
    return [
        end
        for end in _SUFFIXES
        if os.access(path := f"{database}{end}", os.F_OK)  # Most are absent, and this is quickest.
        if os.path.isfile(path) and (even_alone or is_live_sidecar(path))
    ]


def same_file(
    path: str | Path, node: Node, logs: Mapping[str, Node], key: MasterKey, *, quick: bool = False
) -> bool:
    """Compare as `same_content` does. A raw database must also have just the saved `logs`."""
    if not same_content(path, node, key, quick=quick):
        return False
    for suffix in units.logs("") if node.kind == "file" else ():
        log, saved = f"{path}{suffix}", logs.get(suffix)
        if saved and saved.size:
            if not same_content(log, saved, key, quick=quick):
                return False
        elif os.path.isfile(log) and os.path.getsize(log) and is_live_sidecar(log):
            return False
    return True


def list_store(path: Path) -> dict[str, os.stat_result]:
    """The files, links and folders beneath a live folder, by their places within it."""
    found, waiting = {}, [""]
    while waiting:
        folder = waiting.pop()
        if folder.count("/") >= MAX_SAVED_DEPTH:
            raise OSError(TOO_DEEP)
        with os.scandir(path / to_os(folder)) as entries:
            for entry in entries:
                stat, place = os.lstat(entry.path), join(folder, from_os(entry.name))
                if modes.S_ISDIR(stat.st_mode):
                    waiting.append(place)
                elif not (modes.S_ISREG(stat.st_mode) or modes.S_ISLNK(stat.st_mode)):
                    continue
                found[place] = stat
    return found


def store_stamp(path: Path) -> FileMark | None:
    """Changes when any file in the folder does. Reading a database changes only its index."""
    if path.is_symlink() or not path.is_dir():
        return stamp_of(path)
    marks = sorted(
        (place, stat.st_size, stat.st_mtime_ns)
        for place, stat in list_store(path).items()
        if not modes.S_ISDIR(stat.st_mode) and not place.endswith("-shm")
        if stat.st_size or not place.endswith("-wal")
    )
    return len(marks), int.from_bytes(hashlib.sha256(ascii(marks).encode()).digest()[:7])


def same_store(
    path: Path,
    node: Node,
    structure: Structure,
    key: MasterKey,
    is_skipped: Callable[[str, bool], bool] = lambda place, is_folder: False,
    *,
    quick: bool = False,
) -> bool:
    """Whether a live folder holds just what the saved one does. Places are within the folder.

    Git's index does not count, since even `git status` rewrites it, and work that is added to it
    also shows as new objects.
    """
    if path.is_symlink() or not path.is_dir():
        return False
    saved = dict(Files(structure, {}, lambda place, node: b"").walk("", node))
    live = list_store(path)
    if path.name == ".git" and "index" in saved and "index" in live:
        del saved["index"], live["index"]
    for place, stat in live.items():
        if place in saved:
            if not (quick or saved[place].kind == "link") and not disk.is_same_mode(
                stat.st_mode, saved[place].mode
            ):
                return False
        elif not is_skipped(place, modes.S_ISDIR(stat.st_mode)):
            owner = saved.get(sidecars.database_of(place) or "")
            if not (owner and owner.kind == "database"):
                return False
    return all(
        place in live and modes.S_ISDIR(live[place].st_mode)
        if child.kind == "folder"
        else same_content(path / to_os(place), child, key, quick=quick)
        for place, child in saved.items()
        if place and not units.is_stale_sidecar(*_in_folder(structure, saved, place))
    )


def _in_folder(
    structure: Structure, saved: Mapping[str, Node], place: str
) -> tuple[str, Mapping[str, Node]]:
    folder, _, name = place.rpartition("/")
    return name, structure.children(saved[folder])
