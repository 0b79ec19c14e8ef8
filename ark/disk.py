"""Durable writes and locks on the local disk, and what each system needs for them."""

from __future__ import annotations

import errno
import os
import stat as modes
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ark.errors import Busy

if sys.platform == "win32":
    import msvcrt

    from ark import windows_reads

TEMPORARY_PREFIX = ".ark-tmp-"
O_BINARY: int = getattr(os, "O_BINARY", 0)
# Some FUSE and network mounts answer a flush with one of these.
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)
# On Windows, a file cannot be replaced while anything has it open, such as a virus scanner.
READER_WAIT_SECONDS = 5.0
_SMALL_BYTES = 2**23


def temporary_beside(path: Path) -> Path:
    return path.with_name(TEMPORARY_PREFIX + os.urandom(8).hex())


def open_shared(path: str | Path, flags: int = os.O_RDONLY) -> int:
    """Open a file for reading, and let its owner rename or delete it meanwhile.

    This also serves as the `opener` of `open`. Windows still refuses to replace the open file.
    """
    if sys.platform == "win32":
        return windows_reads.open_shared(path)
    return os.open(path, flags)


def lstat(path: str | Path) -> os.stat_result:
    """As `os.lstat`, but for a file it agrees with `os.fstat` on Windows too.

    There a path's ctime is the time of creation. From Python 3.12, an open file's is the time of
    its last change, which shows an edit that has kept the size and the mtime.
    """
    if sys.platform == "win32":
        if windows_reads.listed(path) or modes.S_ISREG(os.lstat(path).st_mode):
            with suppress(PermissionError):
                return windows_reads.stat(path)
    return os.lstat(path)


def glance(path: str | Path) -> os.stat_result:
    """As `os.lstat`, but on Windows it opens no ordinary file, and may lag behind an open one.

    Only the kind, the size and the times in nanoseconds are set. Never skip a read for them in a
    backup.
    """
    if sys.platform == "win32" and (found := windows_reads.listed(path)):
        return found
    return os.lstat(path)


def read_shared(path: str | Path, most_bytes: int = -1) -> bytes:
    if sys.platform == "win32":
        if small := windows_reads.read_small(path, _SMALL_BYTES if most_bytes < 0 else most_bytes):
            return small[1]
    with open(path, "rb", opener=open_shared) as file:
        return file.read(most_bytes)


def may_be_open(path: Path) -> bool:
    """Whether a program may have this file open, or a file in this folder.

    Only Windows can rule that out, by granting an open that shares nothing. That shuts others out
    for a moment, so ask only about a database, since SQLite tries again, or before a replace.
    """
    if sys.platform == "win32":
        try:
            for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
                os.close(windows_reads.open_shared(file, sharing=0))
        except OSError:
            return True
    return sys.platform != "win32"


def replace(source: str | Path, target: str | Path) -> None:
    _despite_readers(target, lambda: os.replace(source, target))


def unlink(path: Path, *, missing_ok: bool = False) -> None:
    _despite_readers(path, lambda: path.unlink(missing_ok=missing_ok))


def remove_empty_folder(path: Path) -> None:
    _despite_readers(path, lambda: os.rmdir(path))


def _despite_readers(path: str | Path, remove: Callable[[], None]) -> None:
    """Only Windows refuses to take away a file that is open or marked read-only."""
    if sys.platform != "win32":
        return remove()
    deadline = time.monotonic() + READER_WAIT_SECONDS
    with suppress(PermissionError):
        return remove()
    with writable(path):
        while True:
            try:
                return remove()
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)


@contextmanager
def writable(path: str | Path) -> Iterator[None]:
    """Lift Windows's read-only mark, and put it back unless another file has taken that name."""
    marked = None
    if sys.platform == "win32":
        with suppress(OSError):
            if not (found := os.lstat(path)).st_mode & modes.S_IWUSR:
                os.chmod(path, modes.S_IWUSR)
                marked = found
    try:
        yield
    finally:
        with suppress(OSError):
            if marked and os.path.samestat(marked, os.lstat(path)):
                os.chmod(path, marked.st_mode)


def mode_of(stat: os.stat_result, saved: int | None = None) -> int:
    """Return the mode to save for a file, whose last snapshot gave it the mode `saved`.

    Windows has only a read-only mark, and Python makes up a mode that lets everybody in. So a file
    is saved as private there, unless it has brought a mode from another system.
    """
    if sys.platform != "win32":
        return modes.S_IMODE(stat.st_mode)
    if saved is not None and is_same_mode(stat.st_mode, saved) and not saved & modes.S_IWOTH:
        return saved
    return stat.st_mode & (0o700 if modes.S_ISDIR(stat.st_mode) else 0o600)


def is_same_mode(one: int, other: int) -> bool:
    """Compare as much of two modes as this system keeps."""
    return not (one ^ other) & (modes.S_IWUSR if sys.platform == "win32" else 0o777)


def is_same_time(one_ns: int, other_ns: int) -> bool:
    """Compare as much of two times as this system keeps. Windows counts in steps of 100 ns."""
    return abs(one_ns - other_ns) < (100 if sys.platform == "win32" else 1)


def is_valid_name(name: str) -> bool:
    """Whether a path that ends in this name leads to a file of that very name."""
    if sys.platform != "win32":
        return "\0" not in name
    if any(mark in '\\:<>"|?*' or mark < " " for mark in name):
        return False
    # Windows takes some names for devices, and drops a name's last dots and spaces. Its versions
    # differ in this, so it is asked.
    return os.path.abspath(path := f"C:\\folder\\{name}") == path


def sync_file(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache, where a power cut loses it."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make renames in `folder` durable, where the system can."""
    if sys.platform == "win32":
        return
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # A drop folder may be written, but not opened.
        return
    try:
        sync_file(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


@contextmanager
def new_file(path: Path, mode: int = 0o600, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that then takes the place of `path`, which is never seen half written."""
    temporary = temporary_beside(path)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | O_BINARY
        with open(os.open(temporary, flags, 0o600), "wb") as file:
            yield file
            file.flush()
            if durable:
                sync_file(file.fileno())
        if mode != 0o600:
            os.chmod(temporary, mode)
        replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            unlink(temporary)
        raise
    if durable:
        sync_folder(path.parent)


def write_atomically(path: Path, data: bytes, mode: int = 0o600, *, durable: bool = True) -> None:
    with new_file(path, mode, durable=durable) as file:
        file.write(data)


def match_owner(path: str | Path, folder: Path) -> None:
    """What root writes into another user's folder becomes that user's, who must go on using it."""
    if sys.platform != "win32" and os.geteuid() == 0 and (owner := folder.stat()).st_uid:
        os.lchown(path, owner.st_uid, owner.st_gid)


def private_folder(path: Path) -> Path:
    """Make `path` and its missing parents, readable by this user alone."""
    if not path.is_dir():
        if path.parent != path:
            private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder that is removed afterwards, or by a later run if this one is killed."""
    clear_scratch(private_folder(parent), older_than_seconds=60)  # A newer one may lock it yet.
    folder = parent / os.urandom(8).hex()
    marker = folder.with_suffix(".lock")
    try:
        with locked(marker, 0, f"{marker} is in use."):
            try:
                yield private_folder(folder)
            finally:
                remove_tree(folder)
    finally:
        marker.unlink(missing_ok=True)


def clear_scratch(parent: Path, older_than_seconds: float) -> None:
    """Remove the scratch folders that killed runs have left."""
    for marker in parent.glob("*.lock"):
        with suppress(Busy, OSError):
            if time.time() - marker.stat().st_mtime > older_than_seconds:
                with locked(marker, 0, ""):
                    remove_tree(marker.with_suffix(""))
                marker.unlink()


def remove_tree(folder: Path) -> None:
    """Remove a folder of Ark's own, with anything read-only that was restored into it."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, folders, files in os.walk(folder):
            names = folders + files if sys.platform == "win32" else folders
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(path: Path, wait_seconds: float, busy_message: str) -> Iterator[None]:
    """Hold the system's lock on `path`, which ends with the process however that ends.

    This is the lock that Hermes takes. The filelock package is not used for it, because that
    truncates and unlinks lock files, and Hermes's must stay as they are.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + wait_seconds
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise Busy(busy_message)
            time.sleep(0.005)
        try:
            yield
        finally:
            if sys.platform == "win32":  # Closing frees the lock too, but not always at once.
                msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def read_or_empty(path: str | Path, most_bytes: int = -1) -> bytes:
    """Read a regular file. Whatever is missing, unreadable or no such file gives no bytes."""
    with suppress(OSError, ValueError):
        # Opening a pipe would hang.
        if modes.S_ISREG(glance(path).st_mode) or os.path.isfile(path):
            return read_shared(path, most_bytes)
    return b""


def remove(path: Path) -> None:
    remove_tree(path) if path.is_dir() else unlink(path)
