"""Looking at a file on Windows without making another program's save of it fail.

Programs save a file by writing a temporary one beside it and renaming that over it. Windows refuses
the rename while the old file is open in any way, even if only for `os.stat`. So a file is looked up
in its folder's listing where that is enough. Otherwise it is opened once, for a few calls, while no
temporary file lies beside it, and under an oplock, which makes a rename wait instead of fail.
"""

from __future__ import annotations

import _winapi
import ctypes
import msvcrt
import os
import re
import stat as modes
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import wintypes
from itertools import islice
from pathlib import Path

assert sys.platform == "win32"

# A temporary file that is older than this was left behind, or is no quick save.
SAVE_SECONDS = 1.0
_TEMPORARY = re.compile(r"\.(hermes-)?tmp($|[.-])")  # Hermes names its temporary files so.
# NTFS lists a folder by name, and most such names start with a dot. So a long list can be cut.
_MOST_LISTED = 300

_READ_DATA, _READ_ATTRIBUTES = 0x80000000, 0x80
_SHARE_ALL, _OPEN_EXISTING = 7, 3
_OVERLAPPED, _REQUIRING_OPLOCK = 0x40000000, 0x40000
_END_OF_FILE = 38
_NO_HANDLE = wintypes.HANDLE(-1).value
_TICKS_BEFORE_1970 = 116_444_736_000_000_000

_REQUEST_OPLOCK = 0x90240
# A REQUEST_OPLOCK_INPUT_BUFFER for a read-handle oplock. That kind holds up no reader or writer.
_OPLOCK = struct.pack("HHLL", 1, 12, 3, 1)
# Windows writes to these when an oplock ends, so they are never freed. Nothing reads them.
_OPLOCK_OUTPUT, _OPLOCK_STATUS = ctypes.create_string_buffer(24), ctypes.create_string_buffer(32)

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = _kernel.FindFirstFileW.restype = wintypes.HANDLE
_kernel.CreateFileW.argtypes = (
    *(wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID),
    *(wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE),
)


def listed(path: str | Path) -> os.stat_result | None:
    """Return an ordinary file's size and times from its folder, or None for anything else.

    They can be out of date while a program writes to the file, or did so through a hard link.
    """
    found = wintypes.WIN32_FIND_DATAW()
    if (search := _kernel.FindFirstFileW(_checked(path), ctypes.byref(found))) == _NO_HANDLE:
        return None
    _kernel.FindClose(wintypes.HANDLE(search))
    if found.dwFileAttributes & (
        modes.FILE_ATTRIBUTE_DIRECTORY | modes.FILE_ATTRIBUTE_REPARSE_POINT
    ):
        return None
    mode = 0o444 if found.dwFileAttributes & modes.FILE_ATTRIBUTE_READONLY else 0o666
    size = found.nFileSizeHigh << 32 | found.nFileSizeLow
    times = {"st_mtime_ns": _ns(found.ftLastWriteTime), "st_ctime_ns": _ns(found.ftCreationTime)}
    return os.stat_result((modes.S_IFREG | mode, 0, 0, 1, 0, 0, size, 0, 0, 0), times)


def _ns(moment: wintypes.FILETIME) -> int:
    return ((moment.dwHighDateTime << 32 | moment.dwLowDateTime) - _TICKS_BEFORE_1970) * 100


def _checked(path: str | Path) -> str:
    if "\0" in (text := os.fspath(path)):  # Windows would take that for the end of the path.
        raise ValueError("embedded null character in path")
    return text


def open_shared(
    path: str | Path, access: int = _READ_DATA, flags: int = 0, sharing: int = _SHARE_ALL
) -> int:
    """Return a descriptor that lets the file be renamed and deleted, though not replaced."""
    handle = _kernel.CreateFileW(_checked(path), access, sharing, None, _OPEN_EXISTING, flags, 0)
    if handle == _NO_HANDLE:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = os.fspath(path)
        raise error
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def stat(path: str | Path) -> os.stat_result:
    with _briefly(path, _READ_ATTRIBUTES) as descriptor:
        return os.fstat(descriptor)


def read_small(
    path: str | Path, below_bytes: int
) -> tuple[os.stat_result, bytes, os.stat_result] | None:
    """Return a file's content between its stats from before and after, or None if it is larger."""
    with _briefly(path, _READ_DATA) as descriptor:
        before, data = os.fstat(descriptor), b""
        if not modes.S_ISREG(before.st_mode) or before.st_size >= below_bytes:
            return None
        try:
            handle = msvcrt.get_osfhandle(descriptor)
            reading, _ = _winapi.ReadFile(handle, before.st_size + 1, overlapped=True)
            reading.GetOverlappedResult(True)
            data = reading.getbuffer() or b""
        except OSError as error:
            if error.winerror != _END_OF_FILE:
                raise
        return before, data, os.fstat(descriptor)


@contextmanager
def _briefly(path: str | Path, access: int) -> Iterator[int]:
    """A rename waits for the end of this block, so it must do nothing but use this descriptor."""
    deadline = time.monotonic() + SAVE_SECONDS
    while _is_saving(os.path.dirname(path)) and time.monotonic() < deadline:
        time.sleep(0.001)
    try:
        descriptor = open_shared(path, access, _OVERLAPPED | _REQUIRING_OPLOCK)
    except FileNotFoundError:
        raise
    except OSError:  # Another program has an oplock, or this file system knows none.
        descriptor = open_shared(path, access, _OVERLAPPED)
    try:
        # A refusal needs no answer, and closing the file is all that a waiting rename asks for.
        handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
        buffers = _OPLOCK, len(_OPLOCK), _OPLOCK_OUTPUT, len(_OPLOCK_OUTPUT)
        _kernel.DeviceIoControl(handle, _REQUEST_OPLOCK, *buffers, None, _OPLOCK_STATUS)
        yield descriptor
    finally:
        os.close(descriptor)


def _is_saving(folder: str) -> bool:
    """Making a temporary file moves the folder's time, so most folders need not be listed."""
    with suppress(OSError):
        if _is_fresh(os.stat(folder)):
            with os.scandir(folder) as entries:
                drafts = (e for e in islice(entries, _MOST_LISTED) if _TEMPORARY.search(e.name))
                return any(entry.is_file() and _is_fresh(entry.stat()) for entry in drafts)
    return False


def _is_fresh(found: os.stat_result) -> bool:
    return abs(time.time() - found.st_mtime) < SAVE_SECONDS
