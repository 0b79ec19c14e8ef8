"""Objects in a folder that rclone reaches."""

from __future__ import annotations

import builtins
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from ark import disk
from ark.errors import (
    Forbidden,
    Missing,
    NoRepository,
    ReadDenied,
    StoreError,
    StoreFull,
    Unreachable,
    Unserved,
)
from ark.store import names
from ark.store.base import ABANDONED_SECONDS, Stat
from ark.store.rclone.errors import Advice, Failure, explain
from ark.store.rclone.session import Session

Entry = dict[str, Any]  # a file or folder, as rclone describes it


class RcloneStore:
    def __init__(self, url: str, session: Session, advice: Advice) -> None:
        self.url, self._session, self._advice = url, session, advice
        self._lock = threading.Lock()
        self._made_folders: set[str] = set()
        self._written: set[str] = set()  # what a listing must show, unless it has been deleted
        self._has_seen_root = False

    def create(self) -> None:
        with self._asking("make"):
            self._call("mkdir", "")

    def put(self, name: str, data: bytes) -> None:
        """An upload can stop halfway, so it goes to a name that no listing shows, and is moved."""
        folder = names.check_name(name).partition("/")[0]
        with self._asking("write", name):
            self._make_folder(folder)
            # rclone replaces a file by deleting it first. After an attempt whose answer was lost,
            # that would take away an object on which another writer may rely already.
            present = self._find(name)
            if not (present and present["Size"] == len(data) and self.get(name) == data):
                with self._uploaded(folder, data) as temporary:
                    fs = self._session.fs
                    source = {"srcFs": fs, "srcRemote": temporary, "dstFs": fs, "dstRemote": name}
                    options = {"NoCheckDest": not present}
                    self._session.rclone.call("operations/movefile", **source, _config=options)
        with self._lock:
            self._written.add(name)

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        names.check_range(names.check_name(name), offset, length)
        with self._asking("read", name):
            if length != 0:
                data = self._session.rclone.download(self._session.fs, name, offset, length)
                if data is not None:
                    return data
        if self.stat(name).size <= offset or length == 0:
            return b""
        raise self._why_unread(name)

    def stat(self, name: str) -> Stat:
        with self._asking("read", names.check_name(name)):
            if found := self._find(name):
                return _stat_of(name, found)
            self._folders()
        raise Missing(f"{name} is not in {self.url}.")

    def list(self, folder: str = "") -> builtins.list[Stat]:
        names.check_folder(folder)
        with self._lock:
            expected = {name for name in self._written if names.is_listed(name, folder)}
        with self._asking("list", folder):
            if folder and not self._has_seen_root:
                self._folders()
            # One after the other and in S3's order, so that a listing which has a record has the
            # snapshots before it.
            tops = [folder] if folder else filter(names.is_listed_folder, self._folders())
            found = [
                _stat_of(name, entry)
                for top in tops
                for entry in self._files(top)
                if names.is_listed(name := f"{top}/{entry['Name']}", top)
            ]
            self._check_unique([stat.name for stat in found])
            self._check_current(expected - {stat.name for stat in found})
        return sorted(found)

    def delete(self, name: str) -> None:
        with self._asking("delete", names.check_name(name)):
            if not self._remove(name):
                self._folders()
        with self._lock:
            self._written.discard(name)

    def sweep(self) -> int:
        cutoff = self.now() - ABANDONED_SECONDS
        with self._asking("tidy"):
            return sum(
                self._remove(entry["Path"])
                for folder in self._folders()
                if names.is_listed_folder(folder) or folder == names.PROBE_FOLDER
                for entry in self._files(folder)
                if entry["Name"].startswith(disk.TEMPORARY_PREFIX) and _time_of(entry) < cutoff
            )

    def now(self) -> float:
        """The time that a new file gets there. Some cloud drives take it from this machine."""
        try:
            with self._asking("write", names.PROBE_FOLDER):
                self._make_folder(names.PROBE_FOLDER)
                with self._uploaded(names.PROBE_FOLDER, b"clock") as temporary:
                    found = self._find(temporary)
                    with suppress(Failure):  # An account that may not delete has a clock too.
                        self._remove(temporary)
        except (StoreFull, Forbidden):  # A full store must still be pruned.
            with self._asking("open"):
                self._folders()  # A refused login is an error all the same.
            return time.time()
        if not found:
            raise self._lagging()
        return _time_of(found)

    @contextmanager
    def _asking(self, verb: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            what = f"Cannot {verb} {name} in {self.url}" if name else f"Cannot {verb} {self.url}"
            # The failure's own text may hold a secret, so no traceback may show it.
            raise explain(failure, what, self._advice, writing=verb == "write") from None

    def _call(self, operation: str, name: str, **more: object) -> dict[str, Any]:
        fs = self._session.fs
        return self._session.rclone.call(f"operations/{operation}", fs=fs, remote=name, **more)

    @contextmanager
    def _uploaded(self, folder: str, data: bytes) -> Iterator[str]:
        temporary = f"{folder}/{disk.TEMPORARY_PREFIX}{os.urandom(8).hex()}"
        try:
            self._session.rclone.upload(self._session.fs, temporary, data)
            yield temporary
        except Failure as failure:
            if not failure.is_of_network:  # That would only wait again, and a sweep removes it.
                with suppress(Failure):
                    self._remove(temporary)
            raise

    def _make_folder(self, folder: str) -> None:
        """rclone would make a vanished root again, and two threads could make a folder twice."""
        with self._lock:
            if folder not in self._made_folders:
                if folder not in self._folders():
                    self._call("mkdir", folder)
                self._made_folders.add(folder)

    def _find(self, name: str) -> Entry | None:
        options = {"filesOnly": True, "noMimeType": True}
        found: Entry | None = self._call("stat", name, opt=options)["item"]
        return found

    def _remove(self, name: str) -> bool:
        try:
            self._call("deletefile", name)
        except Failure as failure:
            # Another prune may have deleted it between rclone's look and its request.
            if failure.is_not_found or not self._find(name):
                return False
            raise
        return True

    def _entries(self, folder: str) -> builtins.list[Entry] | None:
        """Return None if the folder is not there."""
        rclone, group = self._session.rclone, os.urandom(8).hex()
        try:
            listed = self._call("list", folder, opt={"noMimeType": True}, _group=group)["list"]
        except Failure as failure:
            if failure.is_not_found:
                return None
            raise
        # Some of rclone's back ends only count a folder that they may not read as an error, and
        # list it as empty.
        counts = rclone.call("core/stats", group=group)
        if counts.get("errors"):
            raise Failure(0, str(counts.get("lastError", "")))
        return builtins.list(listed)

    def _folders(self) -> builtins.list[str]:
        """List the root's folders, or raise NoRepository."""
        entries = self._entries("")
        if entries is None:
            raise NoRepository(
                f"There is no folder at {self.url}. Check the path, and that its disk is mounted."
            )
        folders = sorted(entry["Name"] for entry in entries if entry["IsDir"])
        self._check_unique([folder for folder in folders if names.is_listed_folder(folder)])
        self._has_seen_root = True
        return folders

    def _files(self, folder: str) -> builtins.list[Entry]:
        entries = self._entries(folder)
        if entries is None and folder in self._folders():  # It may have been made meanwhile.
            entries = self._entries(folder)
            if entries is None:
                raise self._lagging()
        return [entry for entry in entries or () if not entry["IsDir"]]

    def _check_unique(self, found: builtins.list[str]) -> None:
        """Google Drive lets two files or folders share a name, and rclone then sees either."""
        if twice := [name for name, times in Counter(found).items() if times > 1]:
            raise StoreError(
                f"{self.url} holds {twice[0]} twice, so Ark cannot trust its listing. Nothing is"
                " lost. Merge them with `rclone dedupe --dedupe-mode largest` on that folder."
            )

    def _check_current(self, unlisted: set[str]) -> None:
        """Writers and prunes are safe together only if a listing shows what was stored before."""
        for name in unlisted:
            if self._find(name):
                raise self._lagging()
            with self._lock:
                self._written.discard(name)  # Another process has deleted it.

    def _lagging(self) -> Unreachable:
        return Unreachable(f"{self.url} does not yet list what it has stored. Try again later.")

    def _why_unread(self, name: str) -> StoreError:
        """The object is there, and a download failed. A copy into rclone's memory tells why."""
        copy = f"ark/{os.urandom(8).hex()}"
        ends = {"srcRemote": name, "dstFs": ":memory:", "dstRemote": copy}
        try:
            with self._asking("read", name):
                self._session.rclone.call("operations/copyfile", srcFs=self._session.fs, **ends)
                self._session.rclone.call("operations/deletefile", fs=":memory:", remote=copy)
        except StoreError as error:
            self.stat(name)  # Only while this works is the failure that one object's.
            if isinstance(error, Forbidden):
                return ReadDenied(str(error))
            return Unserved(str(error)) if type(error) is StoreError else error
        return Unreachable(f"Cannot read {name} in {self.url}: it broke off. Try again later.")


def _time_of(entry: Entry) -> float:
    return datetime.fromisoformat(entry["ModTime"]).timestamp()


def _stat_of(name: str, entry: Entry) -> Stat:
    return Stat(name, entry["Size"], _time_of(entry))
