"""A cheap digest that changes whenever the brain does.

It opens no file but jobs.json and cache tags: closing a database that Hermes has open would drop
its locks. It does not read Ark's settings, so a change to a file that only a `!` pattern saves
waits for the daemon's watcher or the next backup.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from . import code_files, kinds
from .profile import Profile

if sys.platform == "win32":
    from . import windows_reads

_FILES = kinds.each("files")
_CODE_FOLDERS = [name for name in kinds.each("folders") if name != "skills"]
_RUN_STATE = frozenset(kinds.KINDS["cron"]["run_state"])
# Git's own files are saved, but merely asking git for its status rewrites one of them.
_UNWATCHED = frozenset({"__pycache__", ".git", ".npm", ".bun"})
_SKILL_FOLDERS = ("references", "templates", "assets", "scripts")
_CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
_DEEPEST = 32
# A folder that changes again within one tick of its file system's clock keeps its stamp.
SETTLED_NS = 2_100_000_000


class BrainDigest:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._skills = _SkillsWalk(())

    def take(self, skill_folders: Iterable[str], files: Iterable[str]) -> str:
        """Digest the whole home's brain, with further `skill_folders` and `files`.

        A shell can reach any profile. Of the others' skills only the categories are looked at,
        which shows that one came or went, so that many profiles cost little more than one.
        """
        marks: list[object] = [_stamp(path) for path in files]
        for each in self._profile.all():
            marks += each.name, _jobs(each.folder / "cron" / "jobs.json")
            marks += [_stamp(f"{each.folder}/{name}") for name in _FILES]
            if each != self._profile:
                marks += [(e.name, _stamp(e.path)) for e in _skill_entries(f"{each.folder}/skills")]
        for name in _CODE_FOLDERS:
            marks += _code(f"{self._profile.folder}/{name}")
        folders, skills = (f"{self._profile.folder}/skills", *skill_folders), self._skills
        if skills.folders != folders or not skills.still_hold():
            skills = self._skills = _SkillsWalk(folders)
        return _digest([marks, skills.digest])


class _SkillsWalk:
    """One walk. Checking its stamps again costs less than half of another."""

    def __init__(self, folders: tuple[str, ...]) -> None:
        self.folders = folders
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._marks: list[object] = []
        self._followed = set(map(os.path.realpath, folders))
        start = time.time_ns()
        for folder in folders:
            self._note(folder)
            self._walk(_skill_entries(folder), in_skill=False, depth=0)
        self.digest = _digest(self._marks)
        times = (moment for stamp in self._stamps.values() for moment in stamp[1:3])
        self._settled = all(moment < start - SETTLED_NS for moment in times)

    def still_hold(self) -> bool:
        return self._settled and all(_stamp(path) == was for path, was in self._stamps.items())

    def _note(self, path: str) -> tuple[int, ...]:
        return self._stamps.setdefault(path, _stamp(path))

    def _walk(self, entries: list[os.DirEntry[str]], in_skill: bool, depth: int) -> None:
        names = {entry.name for entry in entries}
        if depth > _DEEPEST:
            return
        in_skill = in_skill or "SKILL.md" in names
        for entry in entries:
            if in_skill and (entry.name in _UNWATCHED or _is_tagged(entry)):
                continue
            stamp = self._note(entry.path)  # of a folder, before it is listed
            # Installed packages are too many to walk. Their folder's stamp shows one come or go.
            descend = bool(stamp) and entry.is_dir() and not _holds_packages(entry, names)
            # A folder's own stamp also moves with what is left out, such as bytecode.
            self._marks += depth, entry.name, descend or stamp
            if entry.is_symlink():
                self._marks.append(real := os.path.realpath(entry.path))
                descend = descend and not in_skill and real not in self._followed
                if descend:
                    self._followed.add(real)
            if descend:
                self._walk(_entries(entry.path), in_skill, depth + 1)


def _code(folder: str) -> list[object]:
    """Stamp only the files, since a program makes and removes folders for its data."""
    return [(path, _stamp(path)) for path, is_folder in code_files.watched(folder) if not is_folder]


def _is_tagged(entry: os.DirEntry[str]) -> bool:
    """Whether a backup skips this folder of a skill for its CACHEDIR.TAG."""
    tag = f"{entry.path}/CACHEDIR.TAG"
    try:
        if not (entry.is_dir() and os.path.isfile(tag)) or entry.name in _SKILL_FOLDERS:
            return False
        if any(os.path.exists(f"{entry.path}/{name}") for name in ("SKILL.md", "pyvenv.cfg")):
            return False
        with open(tag, "rb") as file:
            return file.read(len(_CACHE_SIGNATURE)) == _CACHE_SIGNATURE
    except OSError:
        return False


def _holds_packages(entry: os.DirEntry[str], beside: set[str]) -> bool:
    if entry.name == "site-packages":
        return any(os.path.exists(f"{entry.path}/{up}/pyvenv.cfg") for up in ("../../..", "../.."))
    return entry.name == "node_modules" and "package.json" in beside


def _digest(marks: list[object]) -> str:
    return hashlib.sha256(ascii(marks).encode()).hexdigest()


def _stamp(path: str) -> tuple[int, ...]:
    if sys.platform == "win32" and (listed := windows_reads.listed_stamp(path)):
        return listed
    try:
        stat = os.stat(path)
    except OSError:
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return sorted(found, key=lambda entry: entry.name)
    except OSError:
        return []


def _skill_entries(folder: str) -> list[os.DirEntry[str]]:
    """List a skills folder without the usage counters and Hermes's other bookkeeping."""
    return [e for e in _entries(folder) if e.name[0] != "." or e.name == ".archive"]


def _jobs(path: Path) -> object:
    """Return what the jobs are, without the times at which the jobs ran."""
    try:
        with ExitStack() as held:
            if sys.platform == "win32":
                held.enter_context(windows_reads.between_saves(path.with_name(".jobs.lock")))
            data = path.read_bytes() if path.is_file() else b"[]"
        saved = json.loads(data)
        return [_definition(job) for job in (saved["jobs"] if isinstance(saved, dict) else saved)]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return _stamp(str(path))


def _definition(job: dict[str, object]) -> str:
    kept = {k: v for k, v in job.items() if k not in _RUN_STATE and not k.startswith("last_")}
    if isinstance(repeat := kept.get("repeat"), dict):
        kept["repeat"] = repeat.get("times")
    return json.dumps(kept, sort_keys=True)
