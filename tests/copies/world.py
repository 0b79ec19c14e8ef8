"""A small home with a history, and ways to hurt its copies."""

import random
import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager
from itertools import count

import pytest

import ark.machine.machine
from ark.errors import Unreachable
from ark.machine.machine import Machine
from ark.store.registry import open_store
from ark.store.wrappers import Wrapper
from tests.support.homes import make_home
from tests.support.inprocess import call


def in_process(*args, code=0, env=None):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (env or {}).items():
            patch.setenv(name, str(value))
        return call(*args, code=code)


def content(folder):
    """Each file's bytes; a database's rows."""
    found = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".db":
            with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
                found[path.relative_to(folder)] = database.execute(
                    "SELECT * FROM messages"
                ).fetchall()
        elif not path.name.endswith(("-wal", "-shm", ".lock")):
            found[path.relative_to(folder)] = path.read_bytes()
    return found


def objects(folder, prefix=""):
    """Oldest first."""
    return sorted(
        folder.glob(f"{prefix}*" if prefix else "*/*"), key=lambda p: p.stat().st_mtime_ns
    )


def flip(path, offset=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if offset is None else offset] ^= 1
    path.write_bytes(data)


class World:
    def __init__(self, cli, scratch, tmp_path, monkeypatch):
        self.cli, self.tmp, self.monkeypatch = cli, tmp_path, monkeypatch
        self.home, self.ark_dir = scratch.home, scratch.ark_dir
        self.main, self.drive = scratch.ark_dir / "repository", tmp_path / "drive"
        self.snapshots, self._numbers = [], count()
        make_home(self.home)
        self.write("notes.bin", 300_000)
        self.backup("--label", "first")
        (recovery_file,) = (self.ark_dir / "keys").glob("*.recovery-key.txt")
        self.secret = {"ARK_PASSPHRASE": recovery_file.read_text().strip()}
        self.change()

    def write(self, name, size):
        (self.home / name).write_bytes(random.Random(next(self._numbers)).randbytes(size))

    def backup(self, *options):
        self.snapshots.append(self.cli("backup", "--no-push", "--json", *options).json["snapshot"])
        return self.snapshots[-1]

    def change(self, *options, size=5_000):
        self.write(f"more-{len(self.snapshots)}.bin", size)
        return self.backup(*options)

    def add_drive(self, *, push=True):
        self.cli("remote", "add", "drive", self.drive)
        if push:
            self.cli("push")

    def add_bucket(self, bucket, *options, push=True):
        self.cli("remote", "add", "cloud", bucket.url, *options, env=bucket.env)
        if push:
            self.cli("push")

    def listed(self, *options):
        return [s["id"] for s in self.cli("list", "--json", *options).json["snapshots"]][::-1]

    def restore(self, *options, code=0, env=None):
        target = self.tmp / f"restored-{next(self._numbers)}"
        self.cli("restore", "all", *options, "--target", target, "--yes", code=code, env=env)
        return content(target)

    def bare(self):
        """The environment of a new machine whose user holds the recovery key."""
        return {"ARK_DIR": self.tmp / f"bare-{next(self._numbers)}", **self.secret}

    def forget_cache(self):
        shutil.rmtree(self.ark_dir / "cache", ignore_errors=True)

    def object_of(self, snapshot_id, remote=None):
        """The files of a snapshot and of its keep record."""
        with Machine() as machine:
            repository = machine.opener.open(remote)
            (keep,) = repository.ledger.saved[snapshot_id].keeps
            (record,) = (name for name, r in repository.records.items() if r == keep)
        root = self.drive if remote else self.main
        return root / keep.object, root / record

    @contextmanager
    def rewinding(self):
        """Gives a function that puts Ark's folder and the drive back as they are now."""
        saved = {f: self.tmp / f"saved-{f.name}" for f in (self.ark_dir, self.drive)}
        for folder, copy in saved.items():
            shutil.copytree(folder, copy)

        def rewind():
            for folder, copy in saved.items():
                shutil.rmtree(folder)
                shutil.copytree(copy, folder)

        yield rewind

    @contextmanager
    def watching(self, fail_at=None, *, after=False):
        """Lists the store calls, which fail from `fail_at` on; with `after`, that one once done."""
        calls, lock = [], threading.Lock()

        class Watched(Wrapper):
            def _call(self, verb, name, attempt):
                with lock:
                    number = len(calls)
                    calls.append((verb, name))
                if fail_at is None or number < fail_at:
                    return attempt()
                if after and number == fail_at:
                    attempt()
                raise Unreachable(f"{self.url} broke off.")

            def put(self, name, data):
                self._call("put", name, lambda: self.inner.put(name, data))

            def get(self, name, offset=0, length=None):
                return self._call("get", name, lambda: self.inner.get(name, offset, length))

            def list(self, folder=""):
                return self._call("list", folder, lambda: self.inner.list(folder))

            def delete(self, name):
                self._call("delete", name, lambda: self.inner.delete(name))

        def opened(location):
            return Watched(open_store(location))

        with self.monkeypatch.context() as patch:
            patch.setattr(ark.machine.machine, "open_store", opened)
            yield calls
