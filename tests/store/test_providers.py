"""Ways in which S3 providers differ: real servers where they can run, else their known answers."""

import time

import pytest

from ark.errors import Archived, CapReached, Forbidden, ReadDenied, StoreFull
from ark.store.probing import probe
from ark.store.registry import backend, open_originals, open_store
from tests.support import homes
from tests.support.inprocess import call
from tests.support.proxy import s3_error

DAY = 86_400
DOWNLOAD_CAP = "Cannot download file, download bandwidth or transaction (Class B) cap exceeded."


@pytest.fixture
def set_up(scratch, monkeypatch):
    """Runs `ark setup` for a small home and that bucket."""
    homes.make_home(scratch.home)

    def run(bucket, *options, code=0):
        for name, value in (bucket.env | {"ARK_PASSPHRASE": "seven quiet otters in a row"}).items():
            monkeypatch.setenv(name, value)
        quiet = "--no-service", "--no-plugin", "--yes"
        return call("setup", *quiet, "--remote", bucket.url, *options, code=code)

    return run


def test_locks_are_renewed_on_a_server_that_demands_md5(old_minio):
    location = old_minio.bucket(lock=True).location(lock_days=1)
    open_store(location).put("packs/a", b"x")
    until = int(time.time()) + 3 * DAY
    assert backend(location).object_lock().extend("packs/a", until) == until


def test_setup_refuses_a_lock_that_could_not_be_renewed(locked_bucket, proxy, set_up):
    front, denied = proxy(locked_bucket), s3_error(403, "AccessDenied")
    front.rule = lambda request: request.method == "PUT" and "retention" in request.path and denied
    assert "extend the lock" in set_up(front.bucket, "--lock-days", "1", code=1).stderr


def test_rclone_serves_as_a_remote_and_its_echo_of_a_lock_is_no_lock(
    rclone, set_up, scratch, tmp_path, monkeypatch
):
    bucket = rclone.bucket()
    found = probe(bucket.location())
    assert (found.ranged_read, found.lock, found.versioning) == (True, False, False)
    assert "not show it as locked" in set_up(bucket, "--lock-days", "1", code=1).stderr
    set_up(bucket)
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ARK_DIR", str(tmp_path / "new-ark"))
    call("recover", bucket.url, "--home", tmp_path / "new", "--yes")
    assert homes.get_chats(tmp_path / "new") == homes.get_chats(scratch.home)


@pytest.mark.parametrize("status", [403, 409])
def test_a_bucket_lock_at_r2_is_a_remote_that_cannot_delete(bucket, proxy, set_up, status):
    front, locked = proxy(bucket), s3_error(status, "ObjectLockedByBucketPolicy")
    written = set()

    def rule(request):
        again = request.method == "PUT" and request.path in written
        written.update([request.path] if request.method == "PUT" else [])
        return locked if again or request.method == "DELETE" else None

    front.rule = rule
    assert "cannot delete" in set_up(front.bucket).output
    deletes = [request.path for request in front.requests if request.method == "DELETE"]
    assert len(deletes) == len(set(deletes)) > 0
    with pytest.raises(Forbidden, match="a lock on the bucket"):
        open_store(front.bucket.location()).delete("packs/a")


@pytest.mark.parametrize(
    ("answer", "kind", "advice"),
    [
        (s3_error(403, "InvalidObjectState"), Archived, "Have the provider restore it"),
        (s3_error(403, "AccessDenied", DOWNLOAD_CAP), CapReached, "Raise the cap"),
        (s3_error(403, "AccessDenied"), ReadDenied, "their rights"),
    ],
)
def test_each_refusal_of_a_read_has_its_own_answer(bucket, proxy, answer, kind, advice):
    bucket.write("ark/packs/a", b"x")
    front = proxy(bucket)
    front.rule = lambda request: "/packs/a" in request.path and answer
    location = front.bucket.location()
    for read in (open_store(location).get, open_store(location).stat, open_originals(location).get):
        with pytest.raises(kind, match=advice):
            read("packs/a")


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("Cannot upload files, storage cap exceeded.", StoreFull),
        ("Transaction cap exceeded", CapReached),
    ],
)
def test_only_the_cap_on_storage_means_that_it_is_full(bucket, proxy, said, kind):
    front = proxy(bucket)
    front.rule = lambda request: request.method == "PUT" and s3_error(403, "AccessDenied", said)
    with pytest.raises(kind):
        open_store(front.bucket.location()).put("packs/a", b"x")


def test_without_the_right_to_read_versions_the_current_ones_are_read(minio, proxy):
    bucket = minio.bucket(versioned=True)
    for name, data in (("once", b"1"), ("twice", b"2"), ("twice", b"2"), ("a", b"3"), ("a", b"4")):
        bucket.write(f"ark/packs/{name}", data)
    front = proxy(bucket)
    front.rule = lambda request: "versionId=" in request.path and s3_error(403, "AccessDenied")
    history = open_originals(front.bucket.location())
    assert (history.get("packs/once"), history.get("packs/twice")) == (b"1", b"2")
    with pytest.raises(ReadDenied, match="s3:GetObjectVersion"):
        history.get("packs/a")
