"""Carrying out the steps of a staged plan. Each can be run again after a crash."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import sqlite3
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

import msgspec

from ark import disk
from ark.content import sparse
from ark.content.extract import set_metadata
from ark.errors import Busy, LeftAlone, Unreadable, Unsupported, reason_of
from ark.grouping import grouped
from ark.hermes.chat_merge import ChatMerger, open_live, remove_chats
from ark.hermes.home import Home
from ark.hermes.instructions import Chats
from ark.repository.model import Node, Problem, within_any
from ark.restore.apply import compare, databases
from ark.restore.apply.documents import apply_edit
from ark.restore.apply.locks import skill_locks
from ark.restore.apply.staging import is_of_the_disk
from ark.restore.model import (
    MakeFolder,
    Put,
    Remove,
    RemoveChats,
    RemoveFolder,
    RestorePlan,
    Step,
    stamp_of,
    unit_of,
)
from ark.text import count

_EXPECTED = (OSError, Busy, Unreadable, Unsupported, sqlite3.Error)
_OF_FILES = (Put, Remove, MakeFolder, RemoveFolder)


def staged_path(staging: Path, place: str) -> str:
    return f"{staging}{os.sep}{hashlib.sha256(place.encode()).hexdigest()[:24]}"


def chats_path(staging: Path, node: Node) -> str:
    return staged_path(staging, b"".join(node.chunks).hex())


class Stepper(msgspec.Struct):
    home: Home
    staging: Path
    problems: list[Problem] = []
    notes: list[str] = []
    worth_another_try: bool = False
    _failed_units: set[str] = set()

    @contextmanager
    def _reporting(self, place: str) -> Iterator[None]:
        """A failure at one place becomes a problem, and the restore goes on."""
        try:
            yield
        except _EXPECTED as error:
            self._report(place, error)

    def _report(self, place: str, error: Exception) -> None:
        self.worth_another_try |= is_of_the_disk(error)
        start = "" if isinstance(error, LeftAlone) else "was not restored: "
        self.problems.append(Problem(place, start + reason_of(error)))

    def sweep(self, plan: RestorePlan) -> None:
        """Remove the temporary files that a crash left beside the files that the restore was
        writing.
        """
        places = [edit.file for edit in plan.edits.values()]
        places += (step.place for step in plan.steps() if isinstance(step, Put) or unit_of(step))
        for folder in self._folders_of(places):
            with suppress(OSError):
                for path in set(folder.glob(f"{disk.TEMPORARY_PREFIX}*")) - {self.staging}:
                    disk.remove(path)

    def change_files(self, plan: RestorePlan) -> None:
        steps = list(plan.steps())
        wanted = {s.place for s in steps if isinstance(s, Put) or _is_new_folder(s)}
        removals = [s for s in steps if isinstance(s, Remove | RemoveFolder)]
        first: list[Step] = [s for s in removals if within_any(s.place, wanted)]
        done = set(map(id, first))
        # After a crash, what stands at such a place may be the restored version already.
        puts = (step.place for step in steps if isinstance(step, Put) and step.unit)
        in_place = {p for p in puts if not os.path.lexists(staged_path(self.staging, p))}
        first = [step for step in first if step.place not in in_place]
        first.sort(key=lambda step: step.place, reverse=True)
        first += sorted((s for s in steps if isinstance(s, MakeFolder)), key=lambda s: s.place)
        for step in first:
            self._try(step)
        done.update(map(id, first))
        for line in plan.lines:
            waiting = [s for s in line.steps if isinstance(s, _OF_FILES) and id(s) not in done]
            for group in [waiting] if line.is_item and waiting else ([s] for s in waiting):
                try:
                    with skill_locks(self.home, line, group):
                        self._change_together(group)
                except _EXPECTED as error:
                    self._report(group[0].place, error)
        for edit in plan.edits.values():
            with self._reporting(edit.place):
                apply_edit(self.home, edit)
        folders = [step for step in steps if isinstance(step, MakeFolder | RemoveFolder)]
        for step in sorted(folders, key=lambda step: step.place, reverse=True):
            if isinstance(step, RemoveFolder):
                if step.place not in wanted:
                    self._try(step)
            elif (path := self.home.path(step.place)).is_dir():
                with self._reporting(step.place):
                    os.chmod(path, step.mode & 0o777)
        for folder in self._folders_of(step.place for step in steps):
            with suppress(OSError):
                disk.sync_folder(folder)

    def _folders_of(self, places: Iterable[str]) -> set[Path]:
        one_in_each = {place.rpartition("/")[0]: place for place in places}
        return {self.home.path(place).parent for place in one_in_each.values()}

    def _change_together(self, steps: Sequence[Step]) -> None:
        """Once part of an item has failed, nothing of it is removed."""
        whole = True
        for step in steps:
            if whole or isinstance(step, Put):
                whole &= self._try(step)

    def _try(self, step: Step) -> bool:
        unit = unit_of(step)
        if unit in self._failed_units:
            return False
        try:
            self._step(step)
        except _EXPECTED as error:
            self._report(step.place, error)
            self._failed_units.update(filter(None, [unit]))
            return False
        return True

    def _step(self, step: Step) -> None:
        if isinstance(step, MakeFolder):
            path = self.home.path(step.place)
            path.mkdir(0o700, parents=True, exist_ok=True)
            disk.match_owner(path, path.parent)
        elif isinstance(step, RemoveFolder):
            try:
                disk.remove_empty_folder(self.home.path(step.place))
            except OSError as error:
                if is_of_the_disk(error):  # else something new is in it, or it has gone
                    raise
        elif isinstance(step, Remove):
            self._remove(step, self.home.path_text(step.place))
        elif isinstance(step, Put):
            self._put(step, self.home.path_text(step.place))

    def _remove(self, step: Remove, text: str) -> None:
        try:
            is_folder = stat.S_ISDIR(os.lstat(text).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return
        if is_folder and not step.unit:
            return
        path = Path(text)
        if is_folder:
            if compare.store_stamp(path) != step.expect:
                raise LeftAlone()
            # One rename takes the store away, so that no crash leaves half of it.
            disk.replace(path, aside := disk.temporary_beside(path))
            disk.remove_tree(aside)
        elif step.over_database:
            databases.remove(path, step.expect)
        elif stamp_of(text) != step.expect:
            raise LeftAlone()
        else:
            disk.unlink(path)

    def _put(self, step: Put, path: str) -> None:
        staged = staged_path(self.staging, step.place)
        if not os.path.lexists(staged):  # it is in place, or could not be fetched and was reported
            if step.node.kind == "folder" and os.path.isdir(path):
                set_metadata(path, step.node)
            return
        if step.over_database:
            sound = Path(staged) if step.node.kind == "database" else None
            aside = databases.replace(Path(path), step.expect, sound, lambda: _move(staged, path))
            if aside:
                self.notes.append(f"What was left of {path} is kept beside it, as {aside}.")
            disk.unlink(Path(staged), missing_ok=True)
        elif stamp_of(path) not in (step.expect, None):
            raise LeftAlone()
        else:
            _move(staged, path)
        if step.node.kind in ("folder", "database"):
            set_metadata(path, step.node)

    def change_chats(self, plan: RestorePlan) -> None:
        merges: dict[str, list[Chats]] = defaultdict(list)
        removals: dict[str, dict[str, int]] = defaultdict(dict)
        for step in plan.steps():
            # What could not be fetched has been reported.
            if isinstance(step, Chats) and os.path.exists(chats_path(self.staging, step.node)):
                merges[step.place].append(step)
            elif isinstance(step, RemoveChats):
                removals[step.place] |= step.messages
        for place, steps in merges.items():
            with self._reporting(place):
                self._merge_chats(place, steps)
        for place, messages in removals.items():
            with self._reporting(place):
                path = self.home.path(place)
                grown = remove_chats(path, messages, keep_log=databases.must_keep_log(path))
                self.notes += [f"The chat {chat} has gone on since, so it stays." for chat in grown]

    def _merge_chats(self, place: str, steps: list[Chats]) -> None:
        path = self.home.path(place)
        with open_live(path, keep_log=databases.must_keep_log(path)) as live:
            merger = ChatMerger(live)
            by_path = grouped(steps, lambda step: chats_path(self.staging, step.node))
            for kind, paths in groupby(by_path, lambda saved: by_path[saved][0].node.kind):
                if kind == "file":
                    merger.add_departed(paths, lambda: self._reporting(place))
                    continue
                for saved in paths:
                    with self._reporting(place):
                        ids = [key for step in by_path[saved] for key in step.ids]
                        merger.add_from_database(Path(saved), ids)
            merger.reattach()
            for days, group in grouped(steps, lambda step: step.pin_idle_days).items():
                ids = [key for step in group for key in step.ids]
                if days is not None and (pinned := merger.pin_idle(ids, days)):
                    self.notes.append(
                        f"Pinned {count(pinned, 'chat')} that Hermes would have pruned."
                        " To let one go: hermes sessions unpin ID"
                    )


def _is_new_folder(step: Step) -> bool:
    return isinstance(step, MakeFolder) and not step.existed


def _move(staged: str, target: str) -> None:
    try:
        disk.replace(staged, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_across(Path(staged), Path(target))
    if os.lstat(target).st_uid != os.stat(os.path.dirname(target)).st_uid:
        path = Path(target)
        inner = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
        for written in (*inner, path):
            with suppress(OSError):
                disk.match_owner(written, path.parent)


def _copy_across(staged: Path, path: Path) -> None:
    """Copy to another file system, beside the destination first, so as to end with a rename."""
    beside = disk.temporary_beside(path)
    is_folder = staged.is_dir() and not staged.is_symlink()

    def copy(source: str | Path, target: str | Path) -> None:
        if os.path.islink(source):
            os.symlink(os.readlink(source), target)
            return
        with open(source, "rb", buffering=0) as reading, open(target, "xb") as writing:
            os.chmod(target, 0o600)
            sparse.copy(reading, writing)
            writing.flush()
            disk.sync_file(writing.fileno())
        shutil.copystat(source, target)

    try:
        if is_folder:
            shutil.copytree(staged, beside, symlinks=True, copy_function=copy)
        else:
            copy(staged, beside)
        disk.replace(beside, path)
    finally:
        for leftover in (beside, staged):
            disk.remove_tree(leftover) if is_folder else disk.unlink(leftover, missing_ok=True)
