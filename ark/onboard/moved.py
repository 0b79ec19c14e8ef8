"""Absolute paths in a recovered home that belong to the old machine."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from ark.hermes.home import Home, folder_of
from ark.repository.model import Snapshot, join
from ark.text import to_os

_FILES = ("config.yaml", "cron/jobs.json")
# Only these count as the start of a path, since a token may begin with a slash too.
_USUAL = r"/(?:home|Users|root|mnt|media|Volumes|srv|opt|workspace)(?=/)|[A-Za-z]:\\"
_REST = r"(?:[^\s\"'`,;:()\[\]{}<>|&\\]|\\\\|\\(?![nrt\"]))*"


class OldPath(NamedTuple):
    place: str
    line: int
    path: str


def old_paths(home: Home, snapshot: Snapshot) -> list[OldPath]:
    """Those under the old home or user folder, and others that lead nowhere here."""
    now = (str(home.root), str(Path.home()), os.path.realpath(Path.home()))
    moved = [to_os(old) for old in (snapshot.path, snapshot.user_folder) if len(old) > 1]
    moved = [old for old in moved if old not in now]
    starts = "|".join([*(rf"{re.escape(old)}(?![\w-])" for old in moved), _USUAL])
    pattern = re.compile(rf"(?:(?<![\w./~-])|(?<=\\[nt]))(?:{starts}){_REST}")
    found = []
    for place in (join(folder_of(profile), name) for profile in home.profiles() for name in _FILES):
        try:
            lines = home.path(place).read_text("utf-8", "replace").splitlines()
        except OSError:
            continue
        for number, line in enumerate(lines, 1):
            for path in dict.fromkeys(path.rstrip(".") for path in pattern.findall(line)):
                if path.startswith(tuple(moved)) or not os.path.exists(path):
                    found.append(OldPath(place, number, path))
    return found
