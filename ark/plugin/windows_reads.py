"""Windows refuses Hermes's save of a file that is open, even if only for `os.stat`.

The plugin can import nothing of Ark, so this repeats the little that it needs of
`ark/windows_reads.py` and `ark/hermes/saves.py`.
"""

from __future__ import annotations

import ctypes
import msvcrt
import stat as modes
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"

_LOCK_WAIT_SECONDS = 0.5  # A tool call waits for this, so after that the file is read anyway.
_NOT_A_FILE = modes.FILE_ATTRIBUTE_DIRECTORY | modes.FILE_ATTRIBUTE_REPARSE_POINT
_TICKS_BEFORE_1970 = 116_444_736_000_000_000
_kernel = ctypes.WinDLL("kernel32")
_kernel.FindFirstFileW.restype = ctypes.c_ssize_t


def listed_stamp(path: str) -> tuple[int, ...] | None:
    """Return an ordinary file's size and times from its folder, or None for anything else."""
    found = wintypes.WIN32_FIND_DATAW()
    if (search := _kernel.FindFirstFileW(path, ctypes.byref(found))) == -1:
        return None
    _kernel.FindClose(wintypes.HANDLE(search))
    if found.dwFileAttributes & _NOT_A_FILE:
        return None
    ticks = (
        t.dwHighDateTime << 32 | t.dwLowDateTime
        for t in (found.ftLastWriteTime, found.ftCreationTime)
    )
    size = found.nFileSizeHigh << 32 | found.nFileSizeLow
    return size, *((each - _TICKS_BEFORE_1970) * 100 for each in ticks)


@contextmanager
def between_saves(lock_file: Path) -> Iterator[None]:
    """Hold the lock that Hermes takes for a save, if it has made one."""
    with ExitStack() as held:
        with suppress(OSError):
            descriptor = held.enter_context(open(lock_file, "r+b")).fileno()
            deadline = time.monotonic() + _LOCK_WAIT_SECONDS
            while time.monotonic() < deadline:
                with suppress(PermissionError):
                    msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                    held.callback(msvcrt.locking, descriptor, msvcrt.LK_UNLCK, 1)
                    break
                time.sleep(0.005)
        yield
