"""One object that cannot be read costs only what lies in it, and only damage counts as damage."""

import errno
import os
import shlex
import shutil
import time
from collections import defaultdict

import pytest

from ark.errors import Archived
from ark.machine.machine import Machine
from ark.store import wrappers
from ark.text import DAY
from tests.copies.world import content, flip, objects
from tests.support.proxy import s3_error

DENIED, ARCHIVED = s3_error(403, "AccessDenied"), s3_error(403, "InvalidObjectState")


@pytest.fixture
def recover(world):
    """Recovers on a bare machine. Returns the result, and what its home then holds."""

    def run(url, *options, code, env=None):
        bare = world.bare()
        home = bare["ARK_DIR"].with_name(f"home-of-{bare['ARK_DIR'].name}")
        env = bare | {"HERMES_HOME": home} | (env or {})
        done = world.cli("recover", url, *options, "--yes", "--json", code=code, env=env)
        return done.json, _files(home)

    return run


def _files(home):
    return {path: data for path, data in content(home).items() if path.name != "jobs.json"}


def _said(result):
    return " ".join(problem["message"] for problem in result["problems"])


def _refusing(front, name, answer):
    front.rule = lambda request: (
        request.method in ("GET", "HEAD") and f"/{name}" in request.path and answer
    )


def _names(bucket, prefix):
    """Oldest first."""
    found = bucket.client.list_objects_v2(Bucket=bucket.name, Prefix=f"ark/{prefix}")["Contents"]
    return [o["Key"].removeprefix("ark/") for o in sorted(found, key=lambda o: o["LastModified"])]


def test_with_only_get_put_delete_and_list_recovery_works_and_says_what_it_could_not_see(
    world, bucket, proxy, recover
):
    front = proxy(bucket)
    front.rule = lambda request: "version" in request.path and DENIED
    world.add_bucket(front.bucket)
    front.reset()
    assert "s3:ListBucketVersions" in world.cli("verify", "--drill").stderr
    drilled = {request.path for request in front.requests}

    front.reset()
    world.cli("recover", bucket.url, code=2, env=world.bare() | front.bucket.env)
    assert {request.path for request in front.requests} <= drilled
    done, files = recover(bucket.url, code=0, env=front.bucket.env)
    assert files == _files(world.home)
    assert any("s3:ListBucketVersions" in note for note in done["notes"])


@pytest.mark.parametrize("fault", ["forbidden", "damaged"])
def test_each_object_in_turn_costs_only_itself_and_the_drill_agrees(
    world, recover, monkeypatch, fault
):
    before = _files(world.home)
    world.cli("key", "add", env={"ARK_NEW_PASSPHRASE": "seven quiet otters in a row"})
    world.add_drive()
    world.change()
    world.cli("push")
    now, real_open = _files(world.home), os.open
    own_key = min(objects(world.main, "keys/"), key=lambda path: path.stat().st_mtime_ns).name

    def denying(path, *args, **options):
        if path == str(target):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *args, **options)

    with world.rewinding() as rewind:
        # The oldest and the newest object of each kind.
        kinds = defaultdict(list)
        for path in objects(world.drive):
            kinds[path.parent.name, path.name[:4] if "packs" in path.parts[-2:] else ""].append(
                path
            )
        for target in {found[end] for found in kinds.values() for end in (0, -1)}:
            name = target.relative_to(world.drive).as_posix()
            with monkeypatch.context() as patch:
                if fault == "forbidden":
                    patch.setattr(os, "open", denying)
                else:
                    target.write_bytes(os.urandom(target.stat().st_size))
                code = 0 if name.startswith("index/") else 3
                drilled = world.cli("verify", "--drill", "--json", code=code).json
                secret = {"ARK_PASSPHRASE": "seven quiet otters in a row"}
                done, files = recover(world.drive, code=code, env=secret if own_key in name else {})
            if code:
                assert name in _said(done) and name in _said(drilled), name
                assert ("permission denied" in _said(done)) == (fault == "forbidden"), name
                assert fault == "damaged" or "damage" not in _said(done), name
            assert done["snapshot"] == drilled["snapshot"], name
            assert files and all(now[path] == data for path, data in files.items()), name
            named = {problem["path"] for problem in done["problems"]}
            for path in before.keys() - files.keys():
                assert name.startswith("packs/"), name
                assert named & {path.as_posix(), *map(str, path.parents)}, (name, path)
            rewind()


def test_an_archived_pack_is_named_and_comes_back_once_it_is_restored(world, bucket, proxy):
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    whole = _files(world.home)
    world.change()
    world.cli("push")
    pack = _names(bucket, "packs/data-")[-1]
    _refusing(front, pack, ARCHIVED)
    new = world.bare() | front.bucket.env | {"HERMES_HOME": world.tmp / "new"}

    done = world.cli("recover", bucket.url, "--yes", code=3, env=new)
    assert f"more-2.bin was not restored: Cannot read {pack}" in done.stderr
    assert "it is archived" in done.stderr and "credentials" not in done.stderr
    assert f"ark restore all {world.snapshots[-2][:8]}" in done.stdout
    world.cli("restore", "all", world.snapshots[-2][:8], "--yes", env=new)
    assert _files(world.tmp / "new") == whole
    assert "ark repair" not in world.cli("verify", "--drill", code=3).output
    assert "more-2.bin" not in map(str, world.restore("--repository", bucket.url, code=3, env=new))

    front.rule = lambda request: None
    world.cli("recover", bucket.url, "--yes", env=new)
    assert _files(world.tmp / "new") == _files(world.home)
    world.cli("verify", "--remote", "cloud")


def test_an_archived_version_that_a_prune_deleted_stops_nothing(world, minio, proxy, recover):
    bucket = minio.bucket(versioned=True)
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    name = f"packs/data-{'0' * 32}"
    bucket.write(f"ark/{name}", os.urandom(500))
    bucket.remove(f"ark/{name}")
    _refusing(front, name, ARCHIVED)
    assert "archived" in world.cli("verify", "--drill").stderr
    done, files = recover(bucket.url, code=0, env=front.bucket.env)
    assert files == _files(world.home)
    assert any(name in note and "archived" in note for note in done["notes"])


def test_a_server_that_fails_at_one_object_is_not_taken_for_damage(
    world, bucket, proxy, recover, monkeypatch
):
    monkeypatch.setattr(wrappers, "FIRST_DELAY_SECONDS", 0)
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    whole = _files(world.home)
    world.change()
    world.cli("push")
    _refusing(front, _names(bucket, "packs/data-")[-1], "500")
    done, files = recover(bucket.url, code=3, env=front.bucket.env)
    assert files == whole and "Try again later" in _said(done) and "damage" not in _said(done)
    _refusing(front, "packs/", s3_error(403, "AccessDenied", "Download cap exceeded"))
    assert recover(bucket.url, code=1, env=front.bucket.env)[0]["error"]["code"] == "cap_reached"


def test_a_missing_snapshot_is_named_and_an_earlier_one_is_recovered(world, recover):
    world.add_drive()
    world.object_of(world.snapshots[-1], "drive")[0].unlink()
    assert "is missing" in _said(world.cli("verify", "--drill", "--json", code=3).json)
    done, _ = recover(world.drive, code=3)
    assert done["snapshot"] == world.snapshots[0] and "is missing" in _said(done)


def test_nothing_is_recorded_or_deleted_over_an_archived_object(world, bucket, proxy):
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    for folder, cached in (("packs/data-", True), ("packs/meta-", False), ("records/keep-", False)):
        if not cached:
            world.forget_cache()
        _refusing(front, _names(bucket, folder)[0], ARCHIVED)
        before = set(bucket.keys())
        for command in (["verify"], ["repair", "--write-off", "--yes"]):
            said = world.cli(*command, "--remote", "cloud", "--json", code=1).json
            assert said["error"]["code"] == "archived"
        world.cli("verify", "--drill", code=(1, 3))
        assert set(bucket.keys()) == before
        world.cli("prune", "--remote", "cloud", "--now", "--yes", code=(0, 1, 3))
        front.rule = lambda request: None
        assert "/bad-" not in " ".join(bucket.keys())
        assert world.cli("verify", "--remote", "cloud", "--json").json["snapshots"] == 2


def test_a_pull_goes_on_past_an_archived_pack(world, bucket, proxy):
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    world.change()
    world.cli("push")
    _refusing(front, _names(bucket, "packs/data-")[-1], ARCHIVED)
    shutil.rmtree(world.main)
    said = world.cli("pull", "--yes", code=3).output
    assert "it is archived" in said and "damaged" not in said
    assert world.listed() == world.snapshots[:-1]


def test_a_drill_fails_where_no_secret_would_open_the_copy(world, recover):
    world.add_drive()
    (key,) = objects(world.drive, "keys/")
    flip(key)
    assert key.name in _said(world.cli("verify", "--drill", "--json", code=3).json)
    recover(world.drive, code=(1, 12))
    key.unlink()
    assert "lost its keys" in world.cli("verify", "--drill", code=1).stderr
    assert "lost its keys" in world.cli("status", code=3).output


def _away(world, prefix):
    """Takes the drive's newest such object away. Returns a function that puts it back."""
    path = objects(world.drive, prefix)[-1]
    moved = path.rename(world.tmp / path.name)
    return lambda: moved.rename(path)


@pytest.mark.parametrize("prefix", ["packs/data-", "packs/meta-"])
def test_a_partial_recovery_is_unhealthy_until_a_retry_fills_its_gaps(world, prefix):
    world.add_drive()
    world.change()
    world.cli("push")
    put_back, home = _away(world, prefix), world.tmp / "new"
    new = world.bare() | {"HERMES_HOME": home}
    said = world.cli("recover", world.drive, "--yes", code=3, env=new).stdout
    assert "Needs attention" in said and "ark setup" not in said

    written = {"SOUL.md": "Written since.", "notes.bin": "Changed.", "new.txt": "New."}
    for name, text in written.items():
        (home / name).write_text(text)
    world.cli("backup", env=new, code=(0, 3))
    for _ in range(2):
        reasons = world.cli("status", "--json", code=3, env=new).json["reasons"]
        (reason,) = (reason for reason in reasons if "recovery" in reason)
        again = [*shlex.split(reason.split("`")[1])[1:], "--yes"]
        world.cli(*again, code=3, env=new)
    put_back()
    assert "ark setup" in world.cli(*again, env=new).stdout
    assert (home / "more-2.bin").read_bytes() == (world.home / "more-2.bin").read_bytes()
    assert {name: (home / name).read_text() for name in written} == written
    assert "recovery of" not in world.cli("status", code=(0, 3), env=new).stdout


def test_a_retry_in_an_untouched_home_is_exact_even_after_a_backup(world):
    world.add_drive()
    world.write("notes.bin", 1000)
    world.backup(), world.cli("push")
    put_back, new = _away(world, "packs/meta-"), world.bare() | {"HERMES_HOME": world.tmp / "new"}
    world.cli("recover", world.drive, "--yes", code=3, env=new)
    world.cli("backup", env=new)
    put_back()
    world.cli("recover", world.drive, "--yes", env=new)
    assert _files(world.tmp / "new") == _files(world.home)
    world.cli("status", env=new)


@pytest.mark.parametrize("newest", [True, False])
@pytest.mark.parametrize("days", [-1, 1])
def test_the_stores_times_do_not_say_whether_an_unread_snapshot_is_the_newest(world, newest, days):
    world.add_drive()
    path = world.object_of(world.snapshots[-1 if newest else -2], "drive")[0]
    genuine, moment = path.read_bytes(), time.time() + days * DAY
    flip(path)
    os.utime(path, (moment, moment))
    new = world.bare() | {"HERMES_HOME": world.tmp / "new"}
    said = world.cli("recover", world.drive, "--yes", code=3, env=new).stdout
    assert ("No backup was made" in said) == newest

    path.write_bytes(genuine)
    assert "fork" not in world.cli("recover", world.drive, "--yes", env=new).output
    assert _files(world.tmp / "new") == _files(world.home)


def test_a_partial_recovery_can_be_accepted(world):
    world.add_drive()
    world.change()
    world.cli("push")
    _away(world, "packs/data-")
    new = world.bare() | {"HERMES_HOME": world.tmp / "new"}
    world.cli("recover", world.drive, "--yes", code=3, env=new)
    world.cli("backup", env=new)
    assert "more-2.bin" in world.cli("status", code=3, env=new).stdout
    assert "recovery" in world.cli("settings", "accept", env=new).stdout
    world.cli("status", env=new)


def test_where_no_snapshot_of_a_line_opens_the_other_side_of_a_fork_is_recovered(world, recover):
    world.add_drive()
    other = world.bare() | {"HERMES_HOME": world.tmp / "other"}
    world.cli("recover", world.drive, "--yes", env=other)
    world.change()
    world.cli("push")
    (world.tmp / "other/later.txt").write_text("The other side.")
    world.cli("backup", env=other, code=(0, 3))
    newest = world.cli("status", "--json", env=other, code=3).json["snapshot"]
    with Machine() as machine:
        drive = machine.opener.open("drive")
        others = (s.snapshot for s in drive.ledger.kept() if s.snapshot.id != world.snapshots[-1])
        closed = {chunk for snapshot in others for chunk in snapshot.roots[""].chunks}

    def read(self, chunk_id):
        if chunk_id in closed:
            raise Archived("It is archived.")
        return real(self, chunk_id)

    real = type(drive.chunks).read_structure
    world.monkeypatch.setattr(type(drive.chunks), "read_structure", read)
    done, files = recover(world.drive, code=3)
    assert done["snapshot"] == world.snapshots[-1] and files == _files(world.home)
    assert newest[:8] in _said(done) and "other side of a fork" in _said(done)


@pytest.mark.parametrize(
    "answer", [ARCHIVED, s3_error(403, "AccessDenied", "Download cap exceeded")]
)
def test_a_failed_drill_is_not_damage_and_names_what_clears_it(world, bucket, proxy, answer):
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    _refusing(front, _names(bucket, "packs/data-")[-1], answer)
    world.cli("verify", "--drill", code=(1, 3))
    status = world.cli("status", "--json", code=3).json
    (reason,) = status["reasons"]
    assert reason.startswith("The last drill failed") and not status["offsite"]
    assert "amage" not in reason and "repair" not in reason
    front.rule = lambda request: None
    world.cli(*reason.rpartition(": ark ")[2].split())
    world.cli("status")
