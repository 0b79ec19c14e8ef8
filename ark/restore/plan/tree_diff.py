"""Comparing saved trees with the live disk, to find the steps that bring them back."""

from __future__ import annotations

import os
import stat as modes
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ark import disk
from ark.content import units
from ark.errors import ArkError, Damaged, Unreadable, reason_of
from ark.hermes import layout
from ark.hermes.home import split_profile
from ark.hermes.instructions import Action
from ark.hermes.kinds import document_at, document_of
from ark.hermes.selector import restore_command
from ark.repository.crypto import MasterKey
from ark.repository.model import Node, Problem, folders_above, join, show, within_any
from ark.repository.view import MAX_DEPTH, Files
from ark.restore.apply import compare, databases, documents
from ark.restore.model import Edit, MakeFolder, Put, Remove, RemoveFolder, stamp_of
from ark.restore.plan.resolver import Resolver
from ark.restore.plan.walk import Walk
from ark.text import from_os

Siblings = Mapping[str, Node]  # the entries of a saved folder


class _Spot(NamedTuple):
    """One place, with what is saved there and what the disk holds there."""

    place: str
    real: str
    node: Node
    live: os.stat_result | None
    walk: Walk

    @property
    def is_live_folder(self) -> bool:
        return self.live is not None and modes.S_ISDIR(self.live.st_mode)

    @property
    def has_other_mode(self) -> bool:
        return self.live is not None and not disk.is_same_mode(self.live.st_mode, self.node.mode)


_REPLACED_WHOLE = "replaced whole; all that is newer in it goes"
_NEVER_LATE = "Hermes would send it late, so it stays away; to read it, name it with --target"


class _Refused(ArkError):
    """Says why one place is left as it is."""


@dataclass
class TreePlanner(Resolver):
    """Plans the steps that make the disk hold what a saved tree does."""

    key: MasterKey
    is_protected: Callable[[str, str], bool]  # by place and real place: never overwritten
    is_excluded: Callable[[str, bool], bool]  # never removed
    edits: dict[str, Edit] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    outside: set[str] = field(default_factory=set)  # real places beyond the home, for the plan
    _removed: set[str] = field(default_factory=set)

    def trial(self) -> TreePlanner:
        """Make a planner with the same rules, whose findings can be thrown away."""
        return TreePlanner(self.rules, self.key, self.is_protected, self.is_excluded)

    def put(self, place: str, node: Node, walk: Walk) -> None:
        if layout.is_waiting(place):
            _withhold(place, walk)
            return
        with self._reporting(place):
            self._refuse_part_of_a_store(place, walk)
            siblings = walk.source.children(place.rpartition("/")[0])
            self._sync(place, self.real(place, walk), node, siblings, walk, 0)

    def remove(self, place: str, walk: Walk) -> None:
        with self._reporting(place, "removed"):
            if os.path.lexists(self._path(place)):
                self._refuse_part_of_a_store(place, walk)
                self._remove(place, self.real(place, walk), walk)

    @contextmanager
    def _reporting(self, place: str, verb: str = "restored") -> Iterator[None]:
        """A place that cannot be planned becomes a problem, and the other places go on."""
        try:
            yield
        except (OSError, Unreadable, _Refused) as error:
            self.problems.append(Problem(place, f"cannot be {verb}: {reason_of(error)}"))

    def _refuse_part_of_a_store(self, place: str, walk: Walk) -> None:
        for above in folders_above(place):
            if above in ("", "/", "/~"):  # These only begin the places outside the home.
                continue
            sides = self.spellings.names(above), walk.source.children(above)
            if any(units.is_store(above, names) for names in sides):
                raise _part_of(above)

    def edit(self, place: str, walk: Walk) -> Edit:
        if place not in self.edits:
            real = self._through_link(self.real(place, walk), walk.source.node(place), walk)
            self._edit(place, real)
        return self.edits[place]

    def _edit(self, place: str, real: str) -> Edit:
        if place not in self.edits:
            live = documents.read_or_none(self._path(real))
            self.edits[place] = Edit(place, real, documents.digest(live))
            self._note_outside(real)
        return self.edits[place]

    def _note_outside(self, real: str) -> None:
        if real.startswith("/"):
            self.outside.add(real)

    def _sync(
        self, place: str, real: str, node: Node, siblings: Siblings, walk: Walk, depth: int
    ) -> None:
        if depth > MAX_DEPTH:
            raise Damaged(f"it is nested more than {MAX_DEPTH} deep.")
        if depth and place in walk.leave:
            return
        # A pattern can have runtime state saved. An old lock or process id would mislead Hermes.
        if layout.why_skipped(place) is layout.Why.RUNTIME and (depth or self._lstat(real)):
            return
        if layout.is_waiting(place):
            if not self._lstat(real):
                _withhold(place, walk)
            return
        if node.kind == "damaged" and depth:
            return
        if node.content.kind != "folder" and not walk.wants(place):
            return
        if self._is_sidecar(place, real, siblings):
            if not depth:
                raise _part_of(units.owner_of(place) or "")
            return  # It comes back with its database, or not at all.
        live = self._lstat(real)
        is_link = live is not None and modes.S_ISLNK(live.st_mode)
        if node.behind or (is_link and node.kind != "link" and self._follows(place, real)):
            real, node = self._through_link(real, node, walk), node.content
            live = self._lstat(real)
        if within_any(real, self._taken):
            return
        spot = _Spot(place, real, node, live, walk)
        if node.kind == "file" and document_at(place) and not spot.is_live_folder:
            self._sync_document(spot)
        elif node.kind == "folder" and self._is_store(spot):
            self._sync_store(spot)
        elif node.kind == "folder" and (live is None or spot.is_live_folder):
            self._sync_folder(spot, depth)
        else:
            self._sync_file(spot, units.saved_logs(place, siblings), depth)

    def _sync_file(self, spot: _Spot, logs: Mapping[str, Node], depth: int) -> None:
        """Plan a file with its raw `logs` by suffix, or a folder where a live file now is."""
        place, real, node, live, walk = spot
        if live is None:
            self._put(spot, "restore", logs)
            return
        if not (walk.replace and node.kind != "link" and spot.has_other_mode):
            path = self.rules.home.path_text(real)
            if compare.same_file(path, node, logs, self.key, quick=not walk.replace):
                return
        emptied = modes.S_ISREG(live.st_mode) and not live.st_size and node.kind != "link"
        allowed = (walk.replace and not self.is_protected(place, real)) or emptied
        if walk.keeps_databases and not emptied and databases.is_database(self._path(real)):
            walk.keep_unit(place, "database")
        elif not allowed or (modes.S_ISLNK(live.st_mode) and self._is_foreign(place, real)):
            if split_profile(place)[1] != layout.STATE_DB:
                walk.done.append(("keep", place, 0))
        elif node.kind != "folder" and not spot.is_live_folder:
            self._put(spot, "replace", logs)
        elif self._remove(place, real, walk):
            self._taken.discard(real)
            self._removed.discard(real)
            if node.kind == "folder":
                self._make(real, node.mode, walk)
                self._sync_folder(spot._replace(live=None), depth)
            else:
                self._put(spot, "restore", logs)

    def _is_sidecar(self, place: str, real: str, siblings: Siblings) -> bool:
        name = place.rpartition("/")[2]
        if not units.owner_of(name) or name not in siblings or siblings[name].kind != "file":
            return False
        return units.is_saved_sidecar(name, siblings) or compare.is_live_sidecar(self._path(real))

    def _is_store(self, spot: _Spot) -> bool:
        if spot.is_live_folder and units.is_store(spot.place, self.spellings.names(spot.real)):
            return True
        return units.is_saved_store(spot.walk.source.structure, spot.place, spot.node)

    def _sync_store(self, spot: _Spot) -> None:
        """A missing store comes back whole. A live one stays as it is, unless it is named."""
        place, real, node, live, walk = spot
        if not walk.wants(place):
            return
        if live and not self.is_live_store(place, real, node, walk.source, quick=not walk.replace):
            if not self._take_store_away(place, real, walk):
                walk.keep_unit(place, "store")
                return
            walk.details[place] = _REPLACED_WHOLE
        elif live:
            return
        walk.steps.append(Put(real, node, unit=True))
        walk.done.append(("replace" if live else "restore", place + "/", node.size))
        self._taken.add(real)
        self._note_outside(real)

    def is_live_store(self, place: str, real: str, node: Node, source: Files, quick: bool) -> bool:
        def is_skipped(inner: str, is_folder: bool) -> bool:
            return self.rules.is_skipped(join(place, inner), is_folder)

        path = self._path(real)
        return compare.same_store(path, node, source.structure, self.key, is_skipped, quick=quick)

    def _take_store_away(self, place: str, real: str, walk: Walk) -> bool:
        """Plan to remove a live store in one step, if the request names it or it holds no file."""
        path = self._path(real)
        is_folder = path.is_dir() and not path.is_symlink()
        inside = compare.list_store(path) if is_folder else {}
        empty = is_folder and all(modes.S_ISDIR(stat.st_mode) for stat in inside.values())
        if not empty and (not walk.names_store(place) or self.is_protected(place, real)):
            return False
        for inner, stat in inside.items():
            if self.is_excluded(join(place, inner), modes.S_ISDIR(stat.st_mode)):
                raise _Refused(
                    f"it goes only as a whole, and its {inner} is left out of backups."
                    f" Move {show(place)} away yourself, and run the restore again."
                )
        walk.steps.append(Remove(real, compare.store_stamp(path), unit=True))
        return True

    def _follows(self, place: str, real: str) -> bool:
        return self.rules.follow(place, str(self._path(real))) is not None

    def _is_foreign(self, place: str, real: str) -> bool:
        """A link among the skills that Ark does not follow is Paperclip's, which needs it."""
        inner = split_profile(place)[1]
        return inner.startswith("skills/") and inner.count("/") == 1 and self._path(real).is_dir()

    def _put(self, spot: _Spot, action: Action, logs: Mapping[str, Node] | None = None) -> None:
        """A database that SQLite can open is replaced through it, and any other file by file."""
        place, real, node, _, walk = spot
        path, replaces = self.rules.home.path_text(real), action == "replace"
        over = databases.is_sqlite(Path(path)) if replaces else node.kind == "database"
        expect = (databases.stamp(Path(path)) if over else stamp_of(path)) if replaces else None
        is_raw = node.kind == "file" and (bool(logs) or units.is_database_name(real))
        unit = is_raw or (node.kind == "database" and not over)
        if node.kind != "folder" and not over:
            in_the_way = compare.live_sidecars(path, even_alone=unit)
            unit = self._remove_sidecars(real, in_the_way, walk) or unit
        walk.steps.append(Put(real, node, expect, over, unit))
        walk.steps += [Put(real + end, log, unit=True) for end, log in (logs or {}).items()]
        walk.done.append((action, place + "/" * (node.kind == "folder"), node.size))
        if (over or unit) and replaces:
            walk.details[place] = _REPLACED_WHOLE
        elif over and compare.live_sidecars(path, even_alone=True):
            walk.details[place] = "the logs that were left of it are set aside"
        if over:
            self._removed.update(units.companions(real))
        self._taken.add(real)
        self._note_outside(real)

    def _remove_sidecars(self, real: str, suffixes: list[str], walk: Walk) -> bool:
        for sidecar in (real + suffix for suffix in suffixes):
            walk.steps.append(Remove(sidecar, stamp_of(self._path(sidecar)), unit=True))
            self._removed.add(sidecar)
        return bool(suffixes)

    def _sync_document(self, spot: _Spot) -> None:
        place, real, node, live, walk = spot
        allowed = live is None or (walk.replace and not self.is_protected(place, real))
        if place in self.edits and (self.edits[place].whole is not None or not allowed):
            return
        document, saved = document_at(place), walk.source.read(place, node)
        if saved is None or document is None:
            if allowed:
                self._put(spot, "replace" if live else "restore")
            return
        held = documents.read_or_none(self._path(real)) if live else None
        if live and not spot.has_other_mode and _is_as_saved(place, held, saved):
            return
        if allowed:
            if place not in self.edits:
                walk.done.append(("replace" if live else "restore", place, node.size))
            edit = self._edit(place, real)
            edit.whole, edit.mode, edit.mtime_ns = saved, node.mode & 0o777, node.mtime_ns
        elif walk.replace:
            walk.done.append(("keep", place, 0))

    def _sync_folder(self, spot: _Spot, depth: int) -> None:
        place, real, node, live, walk = spot
        if live is None and real not in self._made and real:
            if self._is_plain(place, node, walk):
                self._put(spot, "restore")
                return
            if not any(map(walk.wants, _files_in(walk.source, place, node))):
                return
            self._make(real, node.mode, walk)
        elif walk.prune and real and spot.has_other_mode:
            if walk.wants(place) and not self.is_protected(place, real):
                walk.steps.append(MakeFolder(real, node.mode, existed=True))
        self._folders[place] = real
        children = walk.source.structure.children(node)
        matched: dict[str, str] = {}  # the saved name for each name on the disk
        for name, child in children.items():
            spelled = self.spellings.name_in(real, name) if live else name
            with self._reporting(join(place, name)):
                if spelled != name and (spelled in children or spelled in matched):
                    twin = matched.get(spelled, spelled)
                    raise _Refused(f"on this disk, that is the same name as {twin}. Use --target.")
                matched[spelled] = name
                self._sync(join(place, name), join(real, spelled), child, children, walk, depth + 1)
        if live and walk.prune:
            self._remove_within(place, real, walk, keep=matched)

    def _is_plain(self, place: str, node: Node, walk: Walk) -> bool:
        """Whether the folder can be built aside and moved in as it is."""
        try:
            return all(
                not child.behind
                and child.kind != "damaged"
                and (inner == place or inner not in walk.leave)
                and walk.wants(inner)
                and not document_at(inner)
                and not layout.is_transient(inner)
                for inner, child in walk.source.walk(place, node)
            )
        except Unreadable:
            return False

    def _remove_within(self, place: str, real: str, walk: Walk, keep: Collection[str] = ()) -> bool:
        """Return whether all entries go. A live database's sidecars go, or stay, with it."""
        whole, problems = True, len(self.problems)
        for name in sorted(map(from_os, os.listdir(self._path(real)))):
            with self._reporting(join(place, name), "removed"):
                if name not in keep and not compare.is_live_sidecar(self._path(join(real, name))):
                    whole &= self._remove(join(place, name), join(real, name), walk)
        return whole and len(self.problems) == problems

    def _holds_data(self, place: str, real: str, is_folder: bool) -> bool:
        """Whether the place is a database, a store, or the working folder of a git repository."""
        if not is_folder:
            return databases.is_database(self._path(real))
        return ".git" in (names := self.spellings.names(real)) or units.is_store(place, names)

    def _remove(self, place: str, real: str, walk: Walk) -> bool:
        """Plan to remove a place, and return whether everything at that place goes."""
        path = self._path(real)
        live = os.lstat(path)
        is_folder = modes.S_ISDIR(live.st_mode)
        if real in self._removed:
            return True
        is_claimed = within_any(real, self._taken) or place in walk.leave
        if is_claimed or self.is_excluded(place, is_folder):
            return False
        if is_folder and real.count("/") + 1 >= compare.MAX_SAVED_DEPTH:
            raise _Refused(compare.TOO_DEEP)
        if walk.keeps_databases and self._holds_data(place, real, is_folder):
            walk.done.append(("keep", place, 0))
            walk.details[place] = "it is newer, and another program's"
            return False
        if is_folder and units.is_store(place, self.spellings.names(real)):
            if not (walk.wants(place) and self._take_store_away(place, real, walk)):
                return False
            walk.done.append(("remove", place + "/", 0))
            walk.details[place] = "a whole store"
            self._note_outside(real)
        elif is_folder:
            before = len(walk.done)
            if not (self._remove_within(place, real, walk) and walk.wants(place)):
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
            if databases.is_sqlite(path):
                walk.steps.append(Remove(real, databases.stamp(path), over_database=True))
            else:
                walk.steps.append(Remove(real, stamp_of(path), unit=databases.is_database(path)))
                self._remove_sidecars(real, compare.live_sidecars(path), walk)
            walk.done.append(("remove", place, live.st_size))
            self._note_outside(real)
        else:
            return False
        self._taken.add(real)
        self._removed.add(real)
        return True


def _withhold(place: str, walk: Walk) -> None:
    """A message that was waiting never comes back, since Hermes would send it late or twice."""
    if walk.wants(place):
        walk.done.append(("keep", place, 0))
        walk.details[place] = _NEVER_LATE


def _part_of(unit: str) -> _Refused:
    return _Refused(
        f"it is part of {show(unit)}, which comes back only whole:"
        f" {restore_command(f'file:{show(unit)}')}. For a copy of this alone, add --target DIR."
    )


def _files_in(source: Files, place: str, node: Node) -> list[str]:
    try:
        return [inner for inner, _ in source.walk(place, node)]
    except Unreadable:
        return [place]


def _is_as_saved(place: str, held: bytes | None, saved: bytes) -> bool:
    """Whether a document is as saved, or differs only as a restore leaves it, with no job due."""
    document = document_of(place)
    safe = document.make_safe(saved)
    if held == saved or safe == saved:
        return held == saved
    return documents.entries_of(document, held) == documents.entries_of(document, safe)
