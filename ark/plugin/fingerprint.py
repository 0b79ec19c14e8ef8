"""A cheap digest that changes whenever the brain does.

It opens no file but jobs.json: closing a database that Hermes has open would drop its locks.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from .profile import Profile

_FILES = ("memories/MEMORY.md", "memories/USER.md", "SOUL.md", "config.yaml", ".env")
_RUN_STATE = frozenset({"next_run_at", "fire_claim", "run_claim", "pending_slot"})
_REGENERABLE = frozenset({"__pycache__", "node_modules", ".git", ".pytest_cache", ".mypy_cache"})
_DEEPEST = 32

Marks = list[object]


def fingerprint(profile: Profile, skill_folders: Iterable[str], files: Iterable[str]) -> str:
    """Of the whole home's brain, with further `skill_folders` and `files`.

    A shell can reach any profile. Of the others' skills only the categories are looked at, which
    shows that one came or went, so that many profiles cost little more than one.
    """
    marks: Marks = [_stamp(path) for path in files]
    for each in profile.all():
        marks += each.name, _jobs(each.folder / "cron" / "jobs.json")
        marks += [_stamp(f"{each.folder}/{name}") for name in _FILES]
        if each != profile:
            marks += [(e.name, _stamp(e.path)) for e in _skill_entries(f"{each.folder}/skills")]
    followed: set[str] = set()
    for folder in (f"{profile.folder}/skills", *skill_folders):
        followed.add(os.path.realpath(folder))
        _walk(_skill_entries(folder), marks, followed, in_skill=False, depth=0)
    return hashlib.sha256(ascii(marks).encode()).hexdigest()


def _stamp(path: str, *, follow: bool = True) -> tuple[int, ...]:
    try:
        stat = os.stat(path, follow_symlinks=follow)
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
    """Without the usage counters and Hermes's other bookkeeping."""
    return [e for e in _entries(folder) if e.name[0] != "." or e.name == ".archive"]


def _walk(
    entries: list[os.DirEntry[str]], marks: Marks, followed: set[str], in_skill: bool, depth: int
) -> None:
    names = {entry.name for entry in entries}
    if "pyvenv.cfg" in names or depth > _DEEPEST:
        return
    in_skill = in_skill or "SKILL.md" in names
    for entry in entries:
        if in_skill and entry.name in _REGENERABLE:
            continue
        marks += depth, entry.name
        if not entry.is_symlink():
            descend = entry.is_dir()
            marks.append(descend or _stamp(entry.path))
        elif os.path.isdir(entry.path):
            marks.append(real := os.path.realpath(entry.path))
            descend = not in_skill and real not in followed
            followed.add(real)
        else:
            descend = False
            marks += _stamp(entry.path, follow=False), _stamp(entry.path)
        if descend:
            _walk(_entries(entry.path), marks, followed, in_skill, depth + 1)


def _jobs(path: Path) -> object:
    """What the jobs are, without when they ran."""
    try:
        saved = json.loads(path.read_bytes()) if path.is_file() else []
        return [_definition(job) for job in (saved["jobs"] if isinstance(saved, dict) else saved)]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return _stamp(str(path))


def _definition(job: dict[str, object]) -> str:
    kept = {k: v for k, v in job.items() if k not in _RUN_STATE and not k.startswith("last_")}
    if isinstance(repeat := kept.get("repeat"), dict):
        kept["repeat"] = repeat.get("times")
    return json.dumps(kept, sort_keys=True)
