"""What only a folder can get wrong, and the wrappers."""

import errno
import os
import shutil
import stat

import pytest

from ark.disk import TEMPORARY_PREFIX
from ark.errors import Forbidden, NoRepository, StoreError, StoreFull, Unreachable
from ark.store.base import Location
from ark.store.folder import FolderStore
from ark.store.registry import open_store, sweep
from ark.store.wrappers import ONCE_IT_WORKED, Retrying, Throttled


@pytest.fixture
def root(tmp_path):
    return tmp_path / "repository"


@pytest.fixture
def store(root):
    store = open_store(Location(url=str(root)))
    store.create()
    store.put("packs/a", b"old")
    return store


def failing(number, calls=None):
    def fail(*_):
        if calls is not None:
            calls.append(number)
        raise OSError(number, os.strerror(number))

    return fail


def test_everything_is_private(store, root):
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (root, root / "packs", root / "packs/a")]
    assert modes == [0o700, 0o700, 0o600]


def test_data_is_synced_before_its_name_appears_and_the_name_after(store, root, monkeypatch):
    synced = []
    path = root / "keys/a"
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    store.put("keys/a", b"x")
    inodes = [each.stat().st_ino for each in (root, path, path.parent)]
    assert synced == list(zip(inodes, (False, False, True), strict=True))


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize(
    ("number", "kind"),
    [
        (errno.ENOSPC, StoreFull),
        (errno.EDQUOT, StoreFull),
        (errno.EROFS, Forbidden),
        (errno.EACCES, Forbidden),
        (errno.EIO, StoreError),
    ],
)
def test_a_failed_write_is_named_and_leaves_nothing(store, root, monkeypatch, call, number, kind):
    monkeypatch.setattr(os, call, failing(number))
    with pytest.raises(kind, match="packs/b") as caught:
        store.put("packs/b", b"new")
    assert type(caught.value) is kind
    assert os.listdir(root / "packs") == ["a"]


def test_a_vanished_root_is_not_made_again(store, root):
    shutil.rmtree(root)
    with pytest.raises(NoRepository):
        store.put("packs/b", b"x")
    assert not root.exists()


def test_the_mount_point_of_an_unplugged_drive_is_not_written_to(store, root):
    shutil.rmtree(root / "packs")
    store.inner._device += 1  # as if the store had been opened on another drive
    for call in (store.list, lambda: store.put("packs/b", b"x")):
        with pytest.raises(NoRepository):
            call()
    assert os.listdir(root) == []


def test_a_folder_that_cannot_be_read_is_not_an_empty_listing(store, root, monkeypatch):
    (root / "keys").symlink_to(root / "away")
    for folder in ("", "keys"):
        with pytest.raises(StoreError):
            store.list(folder)
    with monkeypatch.context() as patch, pytest.raises(Forbidden):
        patch.setattr(os, "scandir", failing(errno.EACCES))
        store.list("packs")


def test_a_file_in_the_way_is_named(root):
    root.write_text("mine")
    with pytest.raises(StoreError, match="in the way"):
        open_store(Location(url=str(root))).create()
    assert root.read_text() == "mine"


def test_leftovers_are_invisible_and_only_old_ones_are_swept(store, root):
    old, fresh = (root / "packs" / f"{TEMPORARY_PREFIX}{age}" for age in ("old", "fresh"))
    for path in (old, fresh):
        path.write_bytes(b"half")
    for path in (old, root / "packs/a"):
        os.utime(path, (1, 1))
    assert [each.name for each in store.list()] == ["packs/a"]
    assert sweep(store) == 1
    assert sorted(os.listdir(root / "packs")) == [fresh.name, "a"]


@pytest.mark.parametrize(
    ("number", "kind", "attempts"),
    [(errno.ESTALE, Unreachable, ONCE_IT_WORKED[0]), (errno.EACCES, Forbidden, 1)],
)
def test_only_passing_failures_are_retried(store, monkeypatch, number, kind, attempts):
    calls = []
    retrying = Retrying(FolderStore(store.url), sleep=lambda _: None)
    retrying.list()
    monkeypatch.setattr(os, "lseek", failing(number, calls))
    with pytest.raises(kind):
        retrying.get("packs/a", 1)
    assert len(calls) == attempts


def test_the_bandwidth_limit_holds_both_ways_and_idle_time_earns_nothing(store):
    passed = []
    limited = Throttled(store, 1000, clock=lambda: sum(passed), sleep=passed.append)
    limited.put("packs/b", bytes(3000))
    assert sum(passed) == 3
    passed.append(100)
    assert limited.get("packs/b", 0, 2000) == bytes(2000)
    assert sum(passed) == 105
    assert isinstance(open_store(Location(url=store.url, bytes_per_second=1)), Throttled)
