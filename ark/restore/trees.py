"""Comparing saved trees with the live disk, to find the steps that bring them back."""

from __future__ import annotations

import os
import stat as modes
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ark.backup.live import HashingSink
from ark.content import files
from ark.content.scan import VENV_ENTRIES
from ark.content.sqlite import SIDECARS
from ark.content.stamps import of_log
from ark.errors import Damaged
from ark.hermes import layout
from ark.hermes.home import split_profile
from ark.hermes.kinds import document_at
from ark.hermes.rules import HomeRules
from ark.progress import SILENT
from ark.repository.crypto import MasterKey
from ark.repository.model import Node, Problem, join, within_any
from ark.repository.view import MAX_DEPTH, Files
from ark.restore import databases, edits
from ark.restore.plan import Edit, MakeFolder, Put, Remove, RemoveFolder, Step, stamp_of
from ark.restore.staging import is_of_the_disk
from ark.text import from_os, to_os


def same_content(path: Path, node: Node, key: MasterKey, *, quick: bool = False) -> bool:
    """A database is the same only while it is untouched; with `quick`, so is any file."""
    try:
        stat = os.lstat(path)
        if node.kind == "link" or not modes.S_ISREG(stat.st_mode):
            return modes.S_ISLNK(stat.st_mode) and from_os(os.readlink(path)) == node.target
        untouched = stat.st_mtime_ns == node.mtime_ns
        if node.kind == "database":
            return untouched and not of_log(str(path))
        if stat.st_size != node.size or (quick and untouched):
            return stat.st_size == node.size
        content = files.read_file(str(path), HashingSink(key), "data", SILENT, sniff=False)
    except OSError as error:
        if is_of_the_disk(error):
            raise
        return False
    return content.chunks == node.chunks


@dataclass
class Walk:
    """One request, and what it came to."""

    source: Files
    replace: bool = False  # live files that differ
    prune: bool = False  # live files that the source lacks
    spare: Collection[str] = ()
    wants: Callable[[str], bool] = lambda place: True  # of files
    steps: list[Step] = field(default_factory=list)
    done: list[tuple[str, str, int]] = field(default_factory=list)  # action, place, bytes


@dataclass
class TreePlanner:
    """Places are as Hermes names them. `real` ones are where the links in them lead."""

    rules: HomeRules
    key: MasterKey
    edits: dict[str, Edit]
    problems: list[Problem]
    is_protected: Callable[[str, str], bool]  # by place and real place: never overwritten
    is_excluded: Callable[[str, bool], bool]  # never removed
    outside: set[str] = field(default_factory=set)  # real places beyond the home, for the plan
    _folders: dict[str, str] = field(default_factory=dict)
    _made: set[str] = field(default_factory=set)
    _taken: set[str] = field(default_factory=set)
    _removed: set[str] = field(default_factory=set)

    def _path(self, real: str) -> Path:
        return self.rules.home.path(real)

    def _lstat(self, real: str) -> os.stat_result | None:
        if real in self._made or real.rpartition("/")[0] in self._made:
            return None
        try:
            return os.lstat(self._path(real))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def real(self, place: str, walk: Walk) -> str:
        """Where the place leads, but for a link in its last part. Plans the folders above it."""
        above, _, name = place.rpartition("/")
        if not place or place in ("/~", "/"):
            return place
        return join(self._folder(above, walk), name) if above != "/" else place

    def _folder(self, place: str, walk: Walk) -> str:
        if place in ("", "/~"):
            return place
        if place not in self._folders:
            saved = walk.source.node(place)
            real = self._through_link(self.real(place, walk), saved, walk)
            if (
                self._lstat(real) is None
                and real not in self._made
                and not within_any(real, self._taken)
            ):
                self._make(real, saved.content.mode if saved else 0o700, walk)
            self._folders[place] = real
        return self._folders[place]

    def _make(self, real: str, mode: int, walk: Walk) -> None:
        walk.steps.append(MakeFolder(real, mode))
        self._made.add(real)

    def _through_link(self, real: str, saved: Node | None, walk: Walk) -> str:
        """Follows a live link, or puts a saved one back, pointing where its target now belongs."""
        home, path, live = self.rules.home, self._path(real), self._lstat(real)
        is_link = live is not None and modes.S_ISLNK(live.st_mode)
        if saved and saved.behind and real not in self._made:
            stale = is_link and not path.exists() and from_os(os.readlink(path)) == saved.target
            if live is None or stale:
                leads_there = home.place(path.parent / to_os(saved.target)) == saved.place
                target = saved.target if leads_there else from_os(str(self._path(saved.place)))
                if (live is None or not leads_there) and real not in self._taken:
                    link = replace(saved, target=target, place="", behind=None)
                    walk.steps.append(Put(real, link, stamp_of(path)))
                    walk.done.append(("restore", real, 0))
                    self._taken.add(real)
                return self.real(saved.place, walk)
        return self.real(home.place(path), walk) if is_link else real

    def put(self, place: str, node: Node, walk: Walk) -> None:
        try:
            self._sync(place, self.real(place, walk), node, walk, 0)
        except (OSError, Damaged) as error:
            self._report(place, error)

    def remove(self, place: str, walk: Walk) -> None:
        try:
            if os.path.lexists(self._path(place)):
                self._remove(place, self.real(place, walk), walk)
        except OSError as error:
            self._report(place, error)

    def _report(self, place: str, error: Exception) -> None:
        reason = getattr(error, "strerror", None) or error
        self.problems.append(Problem(place, f"cannot be restored: {reason}"))

    def edit(self, place: str, walk: Walk) -> Edit:
        if place not in self.edits:
            real = self._through_link(self.real(place, walk), walk.source.node(place), walk)
            self._edit(place, real)
        return self.edits[place]

    def _edit(self, place: str, real: str) -> Edit:
        if place not in self.edits:
            live = edits.read_or_none(self._path(real))
            self.edits[place] = Edit(place, real, edits.digest(live))
            self._note_outside(real)
        return self.edits[place]

    def _note_outside(self, real: str) -> None:
        if real.startswith("/"):
            self.outside.add(real)

    def _sync(self, place: str, real: str, node: Node, walk: Walk, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Damaged(f"it is nested more than {MAX_DEPTH} deep.")
        if layout.why_skipped(place) == "runtime state" or (depth and place in walk.spare):
            return
        if node.kind == "damaged" and depth:
            return
        if node.content.kind != "folder" and not walk.wants(place):
            return
        live = self._lstat(real)
        is_link = live is not None and modes.S_ISLNK(live.st_mode)
        if node.behind or (is_link and node.kind != "link" and self._follows(place, real)):
            real, node = self._through_link(real, node, walk), node.content
            live = self._lstat(real)
        if within_any(real, self._taken):
            return
        if (
            node.kind == "file"
            and document_at(place)
            and not (live and modes.S_ISDIR(live.st_mode))
        ):
            self._sync_document(place, real, node, live, walk)
        elif node.kind == "folder" and (live is None or modes.S_ISDIR(live.st_mode)):
            self._sync_folder(place, real, node, live, walk, depth)
        elif live is None:
            self._put(place, real, node, walk, "restore")
        elif not self._is_same(real, node, live, walk):
            emptied = modes.S_ISREG(live.st_mode) and not live.st_size and node.kind != "link"
            allowed = (walk.replace and not self.is_protected(place, real)) or emptied
            if allowed and not (is_link and self._is_foreign(place, real)):
                self._replace(place, real, node, live, walk, depth)
            elif split_profile(place)[1] != layout.STATE_DB:
                walk.done.append(("keep", place, 0))

    def _follows(self, place: str, real: str) -> bool:
        return self.rules.follow(place, str(self._path(real))) is not None

    def _is_foreign(self, place: str, real: str) -> bool:
        """A link among the skills that Ark does not follow is Paperclip's, which needs it."""
        inner = split_profile(place)[1]
        return inner.startswith("skills/") and inner.count("/") == 1 and self._path(real).is_dir()

    def _is_same(self, real: str, node: Node, live: os.stat_result, walk: Walk) -> bool:
        if walk.replace and node.kind != "link" and (live.st_mode ^ node.mode) & 0o777:
            return False
        return same_content(self._path(real), node, self.key, quick=not walk.replace)

    def _put(self, place: str, real: str, node: Node, walk: Walk, action: str) -> None:
        path = self._path(real)
        expect = stamp_of(path) if action == "replace" else None
        over = node.kind == "database" or (expect is not None and databases.is_database(path))
        walk.steps.append(Put(real, node, expect, over and not path.is_symlink()))
        walk.done.append((action, place + "/" * (node.kind == "folder"), node.size))
        self._taken.add(real)
        self._note_outside(real)

    def _replace(
        self, place: str, real: str, node: Node, live: os.stat_result, walk: Walk, depth: int
    ) -> None:
        if node.kind != "folder" and not modes.S_ISDIR(live.st_mode):
            self._put(place, real, node, walk, "replace")
        elif self._remove(place, real, walk):
            self._taken.discard(real)
            self._removed.discard(real)
            if node.kind == "folder":
                self._make(real, node.mode, walk)
                self._sync_folder(place, real, node, None, walk, depth)
            else:
                self._put(place, real, node, walk, "restore")

    def _sync_document(
        self, place: str, real: str, node: Node, live: os.stat_result | None, walk: Walk
    ) -> None:
        allowed = live is None or (walk.replace and not self.is_protected(place, real))
        if place in self.edits and (self.edits[place].whole is not None or not allowed):
            return
        document, saved = document_at(place), walk.source.read(place, node)
        if saved is None or document is None:
            self._put(
                place, real, node, walk, "replace" if live else "restore"
            ) if allowed else None
            return
        held = edits.read_or_none(self._path(real)) if live else None
        if live and not (live.st_mode ^ node.mode) & 0o777 and _is_as_saved(place, held, saved):
            return
        if allowed:
            if place not in self.edits:
                walk.done.append(("replace" if live else "restore", place, node.size))
            edit = self._edit(place, real)
            edit.whole, edit.mode, edit.mtime_ns = saved, node.mode & 0o777, node.mtime_ns
        elif walk.replace:
            walk.done.append(("keep", place, 0))

    def _sync_folder(
        self, place: str, real: str, node: Node, live: os.stat_result | None, walk: Walk, depth: int
    ) -> None:
        if live is None and real not in self._made and real:
            if self._is_plain(place, node, walk):
                self._put(place, real, node, walk, "restore")
                return
            if not any(map(walk.wants, _files_in(walk.source, place, node))):
                return
            self._make(real, node.mode, walk)
        elif live and walk.prune and real and (live.st_mode ^ node.mode) & 0o777:
            if walk.wants(place) and not self.is_protected(place, real):
                walk.steps.append(MakeFolder(real, node.mode, existed=True))
        self._folders[place] = real
        children = walk.source.structure.children(node)
        for name, child in children.items():
            try:
                self._sync(join(place, name), join(real, name), child, walk, depth + 1)
            except (OSError, Damaged) as error:
                self._report(join(place, name), error)
        if live and walk.prune:
            for name in self._removable(real)[0]:
                if name not in children:
                    self._remove(join(place, name), join(real, name), walk)

    def _is_plain(self, place: str, node: Node, walk: Walk) -> bool:
        """Whether the folder can be built aside and moved in as it is."""
        try:
            return all(
                not child.behind
                and child.kind != "damaged"
                and (inner == place or inner not in walk.spare)
                and walk.wants(inner)
                and not document_at(inner)
                for inner, child in walk.source.walk(place, node)
            )
        except Damaged:
            return False

    def _removable(self, real: str) -> tuple[Sequence[str], bool]:
        """The names in a live folder that a snapshot could hold, and whether those are all."""
        path = self._path(real)
        names = sorted(map(from_os, os.listdir(path)))
        kept = VENV_ENTRIES if "pyvenv.cfg" in names else frozenset()
        own = [
            name
            for name in names
            if name not in kept
            and not (
                name.endswith(SIDECARS)
                and databases.is_database(path / to_os(name.rpartition("-")[0]))
            )
        ]
        return own, not kept

    def _remove(self, place: str, real: str, walk: Walk) -> bool:
        """Returns whether all of it goes."""
        path = self._path(real)
        live = os.lstat(path)
        is_folder = modes.S_ISDIR(live.st_mode)
        if real in self._removed:
            return True
        if (
            within_any(real, self._taken)
            or place in walk.spare
            or self.is_excluded(place, is_folder)
        ):
            return False
        if is_folder:
            names, whole = self._removable(real)
            before = len(walk.done)
            gone = [self._remove(join(place, name), join(real, name), walk) for name in names]
            if not (whole and all(gone) and walk.wants(place)):
                return False
            walk.steps.append(RemoveFolder(real))
            size = sum(size for _, _, size in walk.done[before:])
            walk.done[before:] = [("remove", place + "/", size)]
        elif self.is_protected(place, real) or not walk.wants(place):
            return False
        elif document_at(place) and modes.S_ISREG(live.st_mode):
            if place not in self.edits:
                walk.done.append(("remove", place, live.st_size))
            edit = self._edit(place, real)
            edit.whole, edit.remove = b"", True
            return False
        elif modes.S_ISREG(live.st_mode) or modes.S_ISLNK(live.st_mode):
            walk.steps.append(Remove(real, stamp_of(path), databases.is_database(path)))
            walk.done.append(("remove", place, live.st_size))
            self._note_outside(real)
        else:
            return False
        self._taken.add(real)
        self._removed.add(real)
        return True


def _files_in(source: Files, place: str, node: Node) -> list[str]:
    try:
        return [inner for inner, _ in source.walk(place, node)]
    except Damaged:
        return [place]


def _is_as_saved(place: str, held: bytes | None, saved: bytes) -> bool:
    """Also when it differs only as a restore leaves it: with no job due in the past."""
    document = document_at(place)
    assert document
    safe = document.make_safe(saved)
    if held == saved or safe == saved:
        return held == saved
    return edits.entries_of(document, held) == edits.entries_of(document, safe)
