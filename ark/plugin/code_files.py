"""Which files of scripts, hooks and plugins are watched for changes.

Programs keep their packages, logs and data beside their code. Watching those would slow each tool
call and start a checkpoint after it. `ark/hermes/code_files.py` has the same rules for the daemon.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

MOST_AT_TOP = 1000
MOST_IN_FOLDER = 200  # A folder with more entries is taken to hold data.
MOST_IN_ITEM = 200  # of the files and folders of one plugin or hook, the shallowest first
_PLUGIN_FOLDERS = ("plugins", "desktop-plugins")
_UNWATCHED_FOLDER = re.compile(r"\..*|__pycache__|node_modules|site-packages|venv|cache|logs?|tmp")
_DATA = re.compile(r".*(\.(db|sqlite3?|log|jsonl|lock|pid|tmp|pyc|swp)(\.\d+)?|-(wal|shm|journal))")
_CODE = re.compile(
    r".*\.(py|[cm]?js|jsx|tsx?|sh|ps1|ya?ml|toml|md|css|html)|(manifest|package|plugin)\.json"
)


def watched(folder: str) -> Iterator[tuple[str, bool]]:
    """Yield each watched path in one of a profile's folders, and whether it is a folder."""
    only_code = os.path.basename(folder) in _PLUGIN_FOLDERS
    for path, is_folder in _list(folder, MOST_AT_TOP, only_code):
        yield path, is_folder
        if is_folder:
            yield from islice(_beneath(path, only_code), MOST_IN_ITEM)


def _beneath(top: str, only_code: bool) -> Iterator[tuple[str, bool]]:
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        most = MOST_AT_TOP if folder == top else MOST_IN_FOLDER
        for path, is_folder in _list(folder, most, only_code):
            yield path, is_folder
            if is_folder and not os.path.islink(path):
                waiting.append(path)


def _list(folder: str, most: int, only_code: bool) -> list[tuple[str, bool]]:
    with suppress(OSError), os.scandir(folder) as found:
        if len(entries := list(islice(found, most + 1))) <= most:
            judged = ((entry, _is_folder(entry)) for entry in entries)
            return sorted((e.path, is_dir) for e, is_dir in judged if _counts(e, is_dir, only_code))
    return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _counts(entry: os.DirEntry[str], is_folder: bool, only_code: bool) -> bool:
    if is_folder:
        return not _UNWATCHED_FOLDER.fullmatch(entry.name)
    return bool(_CODE.fullmatch(entry.name)) if only_code else not _DATA.fullmatch(entry.name)
