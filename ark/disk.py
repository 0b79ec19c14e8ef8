"""Durable writes and locks on the local disk."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ark.errors import Busy

TEMPORARY_PREFIX = ".ark-tmp-"
O_BINARY: int = getattr(os, "O_BINARY", 0)
# Some FUSE and network mounts answer a flush with one of these.
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)


def temporary_beside(path: Path) -> Path:
    return path.with_name(TEMPORARY_PREFIX + os.urandom(8).hex())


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
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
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
    """Remove a folder of Ark's own, with any read-only folders that were restored into it."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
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
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def read_or_empty(path: str | Path, most_bytes: int = -1) -> bytes:
    """Read a regular file. Whatever is missing, unreadable or no such file gives no bytes."""
    with suppress(OSError):
        if os.path.isfile(path):  # Opening a pipe would hang.
            with open(path, "rb") as file:
                return file.read(most_bytes)
    return b""


def remove(path: Path) -> None:
    remove_tree(path) if path.is_dir() else path.unlink()
