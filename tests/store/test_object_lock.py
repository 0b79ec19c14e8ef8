"""With Object Lock, what Ark wrote outlives whoever else holds its keys."""

import time

import pytest
from botocore.exceptions import ClientError

from ark.errors import Missing, Unsupported
from ark.store.probing import probe
from ark.store.registry import backend, open_originals, open_store
from ark.store.s3 import bucket as s3

DAY = 86_400


@pytest.fixture(params=["minio", "seaweedfs"])
def server(request):
    server = request.getfixturevalue(request.param)
    server.require_real()
    return server


@pytest.fixture
def locked(server):
    return server.bucket(lock=True)


def test_an_upload_is_locked_in_earnest(locked):
    location = locked.location(lock_days=2)
    open_store(location).put("packs/a", b"genuine")
    assert abs(backend(location).object_lock().until("packs/a") - time.time() - 2 * DAY) < 120
    (version,) = locked.client.list_object_versions(Bucket=locked.name)["Versions"]
    with pytest.raises(ClientError):
        locked.client.delete_object(
            Bucket=locked.name, Key=version["Key"], VersionId=version["VersionId"]
        )
    assert backend(location).protection() == (True, True)


def test_history_reads_past_deletions_and_overwrites(locked, monkeypatch):
    monkeypatch.setattr(s3, "PAGE_SIZE", 3)
    location = locked.location(lock_days=1)
    store = open_store(location)
    every = ["keys/a", "packs/a", "packs/ab", "packs/b"]
    for name in every:
        store.put(name, name.encode())
    for name in every:
        for _ in range(4):
            locked.write(f"ark/{name}", b"junk")
    for name in every[:3]:
        store.delete(name)
    store.delete("packs/never")
    assert [each[:2] for each in store.list()] == [("packs/b", 4)]

    listed, unlisted = open_originals(location, None), open_originals(location, None)
    assert [each[:2] for each in listed.list()] == [(name, len(name)) for name in every]
    for history in (listed, unlisted):
        assert [history.get(name, 1) for name in every] == [name[1:].encode() for name in every]
        with pytest.raises(Missing):
            history.get("packs/never")


def test_history_ignores_what_came_later(locked):
    store = open_store(locked.location())
    store.put("packs/a", b"genuine")
    as_of = open_originals(locked.location(), None).stat("packs/a").modified
    time.sleep(1.1)  # some stores keep whole seconds
    store.delete("packs/a")
    store.put("records/forget", b"theirs")
    history = open_originals(locked.location(), as_of)
    assert [each.name for each in history.list()] == ["packs/a"]
    assert history.get("packs/a") == b"genuine"
    with pytest.raises(Missing):
        history.get("records/forget")


def test_extending_reaches_the_genuine_version_and_never_shortens(locked, proxy):
    location = proxy(locked, https=True).bucket.location(lock_days=1)
    open_store(location).put("packs/a", b"genuine")
    locked.write("ark/packs/a", b"junk")
    locked.remove("ark/packs/a")
    retention, until = backend(location).object_lock(), int(time.time()) + 9 * DAY
    assert retention.extend("packs/a", until) == until
    assert retention.extend("packs/a", until - DAY) == until
    versions = locked.client.list_object_versions(Bucket=locked.name)["Versions"]
    (genuine,) = [each["VersionId"] for each in versions if each["Size"] == len(b"genuine")]
    held = locked.client.get_object_retention(
        Bucket=locked.name, Key="ark/packs/a", VersionId=genuine
    )
    assert held["Retention"]["RetainUntilDate"].timestamp() == until


def test_an_object_from_before_the_lock_can_be_locked(locked):
    open_store(locked.location()).put("packs/a", b"x")
    retention, until = backend(locked.location()).object_lock(), int(time.time()) + DAY
    assert retention.until("packs/a") is None
    assert retention.extend("packs/a", until) == retention.until("packs/a") == until


def test_a_bucket_that_refuses_or_ignores_the_lock_is_an_error(any_bucket):
    any_bucket.server.require_real()
    location = any_bucket.location(lock_days=1)
    with pytest.raises(Unsupported, match="Object Lock"):
        open_store(location).put("packs/a", b"x")
    any_bucket.write("ark/packs/b", b"x")
    with pytest.raises(Unsupported):
        backend(location).object_lock().extend("packs/b", time.time() + DAY)
    assert backend(location).protection() == (False, False)


def test_a_probe_tells_a_lock_from_mere_versions(server, locked):
    found = probe(locked.location(lock_days=30))
    assert (found.versioning, found.lock, found.refusals) == (True, True, {})
    assert open_originals(locked.location(), None).list() == []
    found = probe(server.bucket(versioned=True).location())
    assert (found.versioning, found.lock) == (True, False)
