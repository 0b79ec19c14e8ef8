"""What `Store` promises, on a folder and on every real server."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from ark.errors import Forbidden, Missing, NoRepository, StoreError
from ark.store.base import Location
from ark.store.probing import probe
from ark.store.registry import open_originals, open_store, store_time, traits
from ark.store.s3 import bucket as s3
from tests.support.file_servers import RUNNERS

S3_SERVERS = ["minio", "garage", "seaweedfs"]


@pytest.fixture(scope="module", params=["folder", *S3_SERVERS, *RUNNERS])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def shared_bucket(request, kind):
    return request.getfixturevalue(kind).bucket() if kind in S3_SERVERS else None


@pytest.fixture
def folder(kind, file_server, tmp_path):
    """Where the store's files lie, unless it is a bucket."""
    top = file_server(kind).data / os.urandom(4).hex() if kind in RUNNERS else tmp_path
    return top / "Zürich a+b%20"


@pytest.fixture
def location(kind, shared_bucket, file_server, folder):
    if kind in RUNNERS:
        return file_server(kind).location(f"{folder.parent.name}/{folder.name}")
    if shared_bucket is None:
        return Location(url=str(folder))
    return shared_bucket.location(url=f"{shared_bucket.url}/{os.urandom(4).hex()}/Zürich a+b%20")


@pytest.fixture
def store(location):
    store = open_store(location)
    store.create()
    return store


def names(stats):
    return [stat.name for stat in stats]


@pytest.mark.parametrize("size", [0, 1, 3 << 20])
def test_an_object_comes_back_whole(store, size):
    data = os.urandom(size)
    store.put("packs/a", data)
    assert store.get("packs/a") == data
    assert store.get("packs/a", 0, size + 1) == data
    for stat in (store.stat("packs/a"), *store.list()):
        assert stat[:2] == ("packs/a", size)
        assert abs(stat.modified - time.time()) < 120


def test_a_range_is_short_only_where_the_object_ends(store):
    data = bytes(range(100))
    store.put("packs/a", data)
    for offset in (0, 1, 99, 100, 500):
        for length in (None, 0, 1, 50, 100, 1 << 40):
            assert store.get("packs/a", offset, length) == data[offset:][:length], (offset, length)


def test_an_absent_object_is_missing(store):
    store.put("packs/ab", b"x")
    for name in ("packs/a", "keys/a"):
        for read in (store.get, store.stat, lambda name: store.get(name, 5, 0)):
            with pytest.raises(Missing, match=name):
                read(name)


def test_deleting_and_putting_can_be_repeated(store):
    for name in ("packs/a", "packs/a", "packs/b"):
        store.put(name, b"x")
    for name in ("packs/a", "packs/a", "keys/never"):
        store.delete(name)
    store.create()
    assert names(store.list()) == ["packs/b"]


def test_a_listing_is_complete_across_pages_and_threads(store, monkeypatch):
    monkeypatch.setattr(s3, "PAGE_SIZE", 7)
    assert store.list() == store.list("packs") == []
    every = sorted(f"{folder}/{n}" for folder in ("keys", "packs", "packs2") for n in range(14))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: store.put(name, name.encode()), every))
        assert list(pool.map(store.get, every)) == [name.encode() for name in every]
    assert names(store.list()) == every
    assert names(store.list("packs")) == every[14:28]


def test_other_peoples_files_are_left_out(store, location, shared_bucket, folder):
    store.put("packs/a", b"x")
    for name in ("README", "packs/deep/er", "other/packs/b", "packs/.DS_Store", "lost+found/1"):
        if shared_bucket:
            shared_bucket.write(f"{location.url.split('/', 3)[3]}/{name}", b"theirs")
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(b"theirs")
    neighbour = open_store(replace(location, url=location.url + "2"))
    neighbour.create()
    neighbour.put("packs/c", b"x")
    assert names(store.list()) == names(store.list("packs")) == ["packs/a"]


def test_a_name_cannot_leave_the_store(store):
    for name in ("", "a", "../a", "packs/..", "/packs/a", "packs/a/b", "packs/a\\b", "packs/a\0"):
        for call in (store.get, store.stat, store.delete, lambda name: store.put(name, b"x")):
            with pytest.raises(StoreError, match="not an object name"):
                call(name)
    with pytest.raises(StoreError, match="not the name of a folder"):
        store.list("..")


def test_an_absent_folder_or_bucket_is_no_repository(location):
    if traits(location.url).has_versions:
        location = replace(location, url=f"s3://absent-{os.urandom(4).hex()}/ark")
    store = open_store(location)
    for call in (
        store.list,
        lambda: store.list("packs"),
        lambda: store.get("packs/a"),
        lambda: store.stat("packs/a"),
        lambda: store.delete("packs/a"),
        lambda: store_time(store),
        lambda: open_originals(location, None).list(),
        lambda: probe(location),
        lambda: store.put("packs/a", b"x"),
    ):
        with pytest.raises(NoRepository):
            call()


def test_the_store_tells_its_time(store):
    assert abs(store_time(store) - time.time()) < 120
    assert store.list() == []


def test_history_without_versions_filters_by_time(store, location):
    store.put("packs/a", b"abc")
    written = store.list()[0].modified
    for as_of in (None, written + 1):
        history = open_originals(location, as_of)
        assert history.get("packs/a", 1) == b"bc"
        assert names(history.list()) == ["packs/a"]
    earlier = open_originals(location, written - 2)
    assert earlier.list() == []
    with pytest.raises(Missing):
        earlier.get("packs/a")
    for change in (lambda: history.put("packs/b", b""), lambda: history.delete("packs/a")):
        with pytest.raises(Forbidden):
            change()


def test_a_probe_finds_the_basics_and_leaves_nothing(store, location):
    found = probe(location)
    assert (found.write, found.ranged_read, found.list, found.delete) == (True,) * 4
    assert (found.versioning, found.lock) == (False, False)
    assert store.list("probe") == []
