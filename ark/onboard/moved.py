"""Absolute paths in a recovered home that belong to the old machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ark.hermes.home import Home, folder_of
from ark.hermes.kinds.bookkeeping import BUNDLED_FILE
from ark.repository.model import Snapshot, join
from ark.text import decode, from_os, to_os

MAX_TEXT_BYTES = 2**20
_SETTINGS = ("config.yaml", "cron/jobs.json")
_FOLDERS = ("scripts", "hooks", "skills")
_NOT_THE_USERS = {".git", ".hub", ".archive", ".venv", "venv", "node_modules", "__pycache__"}
# Only these count as the start of a path, since a token may begin with a slash too.
_USUAL = r"/(?:home|Users|root|mnt|media|Volumes|srv|opt|workspace)(?=/)|[A-Za-z]:\\"
_START = r"(?:(?<![\w./~-])|(?<=\\[nt])|(?<=:-)|(?<=://))"
_REST = r"(?:[^\s\"'`,;:?()\[\]{}<>|&\\]|\\\\|\\(?![nrt\"]))*"
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?['\"]?(\w+)['\"]?\s*=\s*['\"]?")
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|PWD|AUTH|CREDENTIAL|COOKIE|WEBHOOK", re.IGNORECASE)
_PATH_NAME = re.compile("(FILE|PATH|DIR|FOLDER|HOME|CREDENTIALS)$", re.IGNORECASE)


class OldPath(NamedTuple):
    place: str
    line: int
    path: str


def old_paths(home: Home, snapshots: Iterable[Snapshot]) -> list[OldPath]:
    """Find paths under the snapshots' home or user folder, and other paths that lead nowhere here.

    The skills that come with Hermes are full of examples, so only the first kind counts in them.
    """
    now = (str(home.root), str(Path.home()), os.path.realpath(Path.home()))
    earlier = {to_os(old) for s in snapshots for old in (s.path, s.user_folder) if len(old) > 1}
    moved = sorted(earlier.difference(now), key=len, reverse=True)
    starts = "|".join([*(rf"{re.escape(old)}(?![\w-])" for old in moved), _USUAL])
    pattern = re.compile(f"{_START}(?P<start>{starts}){_REST}")
    found = []
    for place, is_bundled in _places(home):
        for number, line in enumerate(_lines(home.path(place)), 1):
            for match in pattern.finditer(line):
                path = match[0].rstrip(".")
                if match["start"] in moved or not (is_bundled or os.path.exists(path)):
                    if _may_be_secret(place, match):
                        path = f"{match['start']}/…"
                    found.append(OldPath(place, number, path))
    return list(dict.fromkeys(found))


def _may_be_secret(place: str, match: re.Match[str]) -> bool:
    """In .env, a path is shown only where it begins the value of a key that names no secret."""
    in_env = place.rpartition("/")[2] == ".env"
    if not (assigned := _ASSIGNMENT.match(match.string)):
        return in_env
    if _SECRET_NAME.search(assigned[1]) and not _PATH_NAME.search(assigned[1]):
        return True
    return in_env and match.start() != assigned.end()


def _places(home: Home) -> Iterator[tuple[str, bool]]:
    """Each file to search, settings first, and whether it belongs to a skill of Hermes's own."""
    folders = [folder_of(profile) for profile in home.profiles()]
    for folder in folders:
        yield from ((join(folder, name), False) for name in (*_SETTINGS, ".env", "SOUL.md"))
    for inner in _FOLDERS:
        for folder in folders:
            listed = _lines(home.path(join(folder, BUNDLED_FILE))) if inner == "skills" else []
            bundled = {line.partition(":")[0].strip() for line in listed}
            top = home.path(join(folder, inner))
            for parent, children, names in os.walk(top):
                children[:] = sorted(set(children) - _NOT_THE_USERS)
                parts = Path(parent).relative_to(top).parts
                for name in sorted(names):
                    place = join(folder, from_os("/".join((inner, *parts, name))))
                    yield place, not bundled.isdisjoint(parts)


def _lines(path: Path) -> list[str]:
    """Read a text file of ordinary size, and nothing else. A dead link gives its target's path."""
    with suppress(OSError):
        if path.is_symlink() and not path.exists():
            return [os.readlink(path)]
        if path.is_file() and path.stat().st_size <= MAX_TEXT_BYTES:
            data = path.read_bytes()
            return [] if b"\0" in data else decode(data, errors="replace").split("\n")
    return []
