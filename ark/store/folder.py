"""A store in a folder."""

from __future__ import annotations

import builtins
import errno
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from ark import disk
from ark.errors import (
    ArkError,
    DiskFault,
    Forbidden,
    Missing,
    NoRepository,
    ReadDenied,
    StoreError,
    StoreFull,
    Unreachable,
    privacy_advice,
)
from ark.store import names
from ark.store.base import ABANDONED_SECONDS, Backend, Stat, Store, Traits

_TRUSTED_LENGTH = 32 << 20  # a read allocates its length first, so a larger one is checked
_PASSING = (errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_OF_ONE_FILE = {
    errno.EACCES: ReadDenied,
    errno.EPERM: ReadDenied,
    errno.EIO: DiskFault,
    errno.EBADMSG: DiskFault,  # a file system's own checksum failed
}


class FolderStore:
    def __init__(self, url: str) -> None:
        self.url = url
        self._device: int | None = None
        self._durable_folders: set[str] = set()
        with suppress(OSError):
            self._device = os.stat(url).st_dev

    def create(self) -> None:
        root = Path(self.url)
        try:
            new = [path for path in (root, *root.parents) if not path.is_dir()]
            disk.private_folder(root)
            for path in new:
                disk.sync_folder(path.parent)
            self._device = root.stat().st_dev
        except (FileExistsError, NotADirectoryError):
            raise StoreError(
                f"Cannot make the folder {self.url}: a file or a broken link is in the way. "
                "Choose another place."
            ) from None
        except OSError as error:
            raise self._failure(error, "make", "") from error

    def put(self, name: str, data: bytes) -> None:
        path = Path(self.url, names.check_name(name))
        try:
            # Once for each folder, even one that exists: its maker may not have synced it yet.
            if path.parent.name not in self._durable_folders or not path.parent.is_dir():
                self._require_root()
                path.parent.mkdir(mode=0o700, exist_ok=True)
                disk.sync_folder(path.parent.parent)
                self._durable_folders.add(path.parent.name)
            disk.write_atomically(path, data)
        except OSError as error:
            raise self._failure(error, "write", name) from error

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        names.check_range(name, offset, length)
        path = f"{self.url}/{names.check_name(name)}"
        try:
            descriptor = disk.open_shared(path)
            try:
                if length is None or length > _TRUSTED_LENGTH:
                    rest = max(0, os.fstat(descriptor).st_size - offset)
                    length = rest if length is None else min(length, rest)
                if offset:
                    os.lseek(descriptor, offset, os.SEEK_SET)
                data = os.read(descriptor, length)
                while len(data) < length and (more := os.read(descriptor, length - len(data))):
                    data += more
                return data
            finally:
                os.close(descriptor)
        except (FileNotFoundError, IsADirectoryError):
            raise self._missing(name) from None
        except OSError as error:
            failure = self._failure(error, "read", name)
            if kind := _OF_ONE_FILE.get(error.errno or 0):
                failure = kind(str(failure))
            raise failure from error

    def stat(self, name: str) -> Stat:
        try:
            found = os.stat(f"{self.url}/{names.check_name(name)}")
        except FileNotFoundError:
            raise self._missing(name) from None
        except OSError as error:
            raise self._failure(error, "read", name) from error
        if not stat.S_ISREG(found.st_mode):
            raise self._missing(name)
        return Stat(name, found.st_size, found.st_mtime)

    def list(self, folder: str = "") -> builtins.list[Stat]:
        found = []
        try:
            for top in [names.check_folder(folder)] if folder else self._folders():
                for entry in self._entries(top):
                    name = f"{top}/{entry.name}"
                    if names.is_listed(name, top) and entry.is_file():
                        with suppress(FileNotFoundError):  # deleted since the folder was read
                            info = entry.stat()
                            found.append(Stat(name, info.st_size, info.st_mtime))
        except OSError as error:
            raise self._failure(error, "list", folder) from error
        self._require_root()  # last, so that a drive pulled halfway is not a short listing
        return sorted(found)

    def delete(self, name: str) -> None:
        path = Path(self.url, names.check_name(name))
        try:
            path.unlink()
            disk.sync_folder(path.parent)  # the collector depends on the order of its deletions
        except FileNotFoundError:
            self._require_root()
        except OSError as error:
            raise self._failure(error, "delete", name) from error

    def sweep(self) -> int:
        removed = 0
        cutoff = self.now() - ABANDONED_SECONDS
        try:
            for folder in ["", names.PROBE_FOLDER, *self._folders()]:
                for entry in self._entries(folder):
                    with suppress(FileNotFoundError):
                        ours = entry.name.startswith(disk.TEMPORARY_PREFIX) and entry.is_file()
                        if ours and entry.stat().st_mtime < cutoff:
                            os.unlink(entry.path)
                            removed += 1
        except OSError as error:
            raise self._failure(error, "tidy", "") from error
        return removed

    def now(self) -> float:
        """The time that a new file gets here: on a network mount, the server's."""
        self._require_root()
        path = disk.temporary_beside(Path(self.url, "clock"))
        try:
            path.touch(0o600, exist_ok=False)
        except OSError:  # full or read-only, and a full disk must still be pruned
            return time.time()
        try:
            modified = path.stat().st_mtime
            path.unlink()
        except OSError as error:
            raise self._failure(error, "read the clock of", "") from error
        return modified

    def _folders(self) -> builtins.list[str]:
        """They are in S3's order, so a listing that has a record has the snapshots before it."""
        with os.scandir(self.url) as entries:
            return sorted(
                entry.name
                for entry in entries
                if names.is_listed_folder(entry.name) and (entry.is_dir() or _dangles(entry.path))
            )

    def _entries(self, folder: str) -> builtins.list[os.DirEntry[str]]:
        path = os.path.join(self.url, folder)
        try:
            with os.scandir(path) as entries:
                return builtins.list(entries)
        except FileNotFoundError:
            if _dangles(path):  # moved to a disk that is away: not the same as empty
                raise
            return []

    def _require_root(self) -> None:
        try:
            found = os.stat(self.url)
            # An unplugged drive leaves its mount point behind, on another device.
            if stat.S_ISDIR(found.st_mode) and self._device in (None, found.st_dev):
                return
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise _explain(error, f"Cannot open {self.url}") from error
        raise NoRepository(
            f"There is no folder at {self.url}. Check the path, and that its drive is connected."
        )

    def _missing(self, name: str) -> Missing:
        self._require_root()
        return Missing(f"{name} is not in {self.url}.")

    def _failure(self, error: OSError, verb: str, name: str) -> ArkError:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self._require_root()
        return _explain(error, f"Cannot {verb} {os.path.join(self.url, name)}")


def _dangles(path: str) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def _explain(error: OSError, what: str) -> StoreError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StoreFull(f"{what}: the disk is full. Earlier snapshots are safe. Free some space.")
    if error.errno == errno.EROFS:
        return Forbidden(f"{what}: the disk is read-only. Mount it for writing.")
    if advice := privacy_advice(error):
        return Forbidden(f"{what}: {advice}.")
    if error.errno in (errno.EACCES, errno.EPERM):
        return Forbidden(f"{what}: permission denied. Check the folder's owner and mode.")
    kind = Unreachable if error.errno in _PASSING else StoreError
    return kind(f"{what}: {error.strerror or error}. Check the disk or mount, and try again.")


class FolderBackend(Backend, scheme="folder"):
    traits = Traits(on_disk=True, makes_folder=True)

    def open(self) -> Store:
        return FolderStore(self.location.url)
