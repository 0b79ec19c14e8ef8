"""Reading the home's files without making one of Hermes's saves fail.

Hermes saves a file by renaming a new one over it. Windows refuses that while any program has the
old file open, in whatever mode, even just to ask for its size. So on Windows, Ark touches a file
under the lock that Hermes takes to save it. For a file without one, see `ark/windows_reads.py`.
"""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path

from ark import disk
from ark.errors import Busy
from ark.hermes.home import Home, split_profile
from ark.hermes.kinds import document_at

# A lock that Hermes holds for longer must not hold the backup up, so the file is read anyway.
LOCK_WAIT_SECONDS = 2.0
_OTHER_LOCKS = {"auth.json": "auth.lock"}
_NO_LOCK = nullcontext()


def between_saves(home: Home, place: str) -> AbstractContextManager[object]:
    """Hermes waits meanwhile, and gives up after ten seconds. So do nothing slow in this block."""
    if sys.platform != "win32":
        return _NO_LOCK
    held = ExitStack()
    with suppress(Busy, OSError):
        if (lock_file := _lock_file(home, place)) and lock_file.exists():  # A backup makes none.
            held.enter_context(disk.locked(lock_file, LOCK_WAIT_SECONDS, ""))
    return held


def read_live(home: Home, place: str) -> bytes:
    with between_saves(home, place):
        return disk.read_shared(home.path(place))


def _lock_file(home: Home, place: str) -> Path | None:
    if document := document_at(place):
        return document.lock_file(home.path(place))
    name = _OTHER_LOCKS.get(split_profile(place)[1])
    return home.path(place).with_name(name) if name else None
