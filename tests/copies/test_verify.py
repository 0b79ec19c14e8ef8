"""What verify notices, what it does not mistake for damage, and the drill."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from ark.machine.copy import Copy
from ark.machine.machine import Machine
from ark.progress import SILENT
from ark.verify import drill
from ark.verify.run import inspect
from tests.copies.world import flip, objects


def missing(cli, *options, env=None):
    return cli("verify", "--quick", "--json", *options, code=3, env=env).json["missing_snapshots"]


def test_a_sound_repository_verifies_and_nothing_is_written(world, ark):
    before = objects(world.main)
    report = ark("verify", "--json").json
    assert report["ok"] and report["snapshots"] == 2 and report["read_bytes"] > 300_000
    assert "Nothing was changed" in ark("repair").stdout
    assert objects(world.main) == before
    ark("verify", "--quick", "--drill", code=2)
    assert "no remote named" in ark("verify", "--remote", "nowhere", code=1).stderr


def test_the_machine_that_made_the_newest_snapshot_notices_its_removal(world, cli):
    for path in world.object_of(world.snapshots[-1]):
        path.unlink()
    assert missing(cli) == world.snapshots[-1:]
    assert cli("status", "--json", code=3).json["missing_snapshots"] == world.snapshots[-1:]


def test_a_rolled_back_remote_is_noticed_and_a_push_fills_it_again(world, cli):
    world.add_drive()
    for path in world.object_of(world.snapshots[-1], "drive"):
        path.unlink()
    assert missing(cli, "--remote", "drive") == world.snapshots[-1:]
    cli("push")
    cli("verify", "--remote", "drive")

    world.object_of(world.snapshots[0], "drive")[0].unlink()
    cli("push")
    cli("verify", "--remote", "drive")
    cli("prune", "--yes", "--remote", "drive")


@pytest.mark.parametrize("part", [0, 1], ids=["snapshot", "keep"])
def test_a_machine_that_saw_nothing_notices_half_a_removal(world, cli, part):
    world.object_of(world.snapshots[0])[part].unlink()
    assert missing(cli, env=world.bare() | {"ARK_REPOSITORY": world.main}) == world.snapshots[:1]


def test_an_index_shows_a_removal_and_mends_it(world, cli):
    with Machine() as machine:
        machine.opener.open().put_index("meta")
    for path in world.object_of(world.snapshots[-1]):
        path.unlink()
    stranger = world.bare() | {"ARK_REPOSITORY": world.main}
    assert missing(cli, env=stranger) == world.snapshots[-1:]
    cli("repair", env=stranger)
    assert world.listed() == world.snapshots


def test_what_ark_itself_removed_is_not_missing(world, cli):
    world.change()
    cli("verify")
    cli("forget", world.snapshots[0], "--now", "--yes")
    cli("forget", world.snapshots[2], "--yes")
    cli("verify")
    for _ in range(2):
        cli("prune", "--now", "--yes")
        cli("verify")


def test_a_prune_during_a_verify_is_not_taken_for_damage(world, cli):
    (world.home / "notes.bin").unlink()
    world.backup()
    with Machine() as machine:
        inspection = inspect(Copy(machine.opener, None), lambda _: True, SILENT)
        inspection.repository.load("meta", "data")
        before = set(objects(world.main, "packs/"))
        for snapshot in world.snapshots[:2]:
            cli("forget", snapshot, "--now", "--yes")
        cli("prune", "--now", "--yes")
        assert before - set(objects(world.main, "packs/"))
        with inspection.repository:
            assert inspection.look().summary == ""


def test_a_rolling_verify_covers_everything_in_a_month(world, cli, monkeypatch):
    for _ in range(4):
        world.change(size=40_000)
    everything = cli("verify", "--json").json["read_bytes"]
    always = cli("verify", "--quick", "--json").json["read_bytes"]
    shares = [cli("verify", "--rolling", "--json").json["read_bytes"] - always for _ in range(28)]
    assert sum(shares) == everything - always > max(shares)

    flip(objects(world.main, "packs/data")[0])
    cli("verify", "--quick")
    later = time.time() + 40 * 86_400  # the machine was off
    monkeypatch.setattr(time, "time", lambda: later)
    cli("verify", "--rolling", code=3)
    cli("verify", "--rolling", code=3)


def test_verify_needs_no_right_to_write(world, cli, bucket):
    world.add_bucket(bucket)
    key = max((key for key in bucket.keys() if "/data-" in key), key=lambda k: len(bucket.read(k)))  # noqa: SIM118
    data = bucket.read(key)
    bucket.write(key, data[:1000] + bytes(16) + data[1016:])
    reader = world.bare() | bucket.user("read-only").env | {"ARK_REPOSITORY": bucket.url}
    assert cli("verify", "--json", env=reader, code=3).json["affected"]
    assert cli("verify", "--quick", "--json", env=reader, code=3).json["affected"]


def test_the_drill_reads_the_remote_alone(world, ark, cli):
    assert cli("verify", "--drill", "--json").json["remote"] is None
    world.add_drive()
    passed = ark("verify", "--drill", "--json").json
    assert (passed["remote"], passed["snapshot"]) == ("drive", world.snapshots[-1])
    assert passed["databases"] >= 1

    flip(max(objects(world.drive, "packs/data"), key=lambda path: path.stat().st_size))
    failed = cli("verify", "--drill", "--json", code=3).json
    assert [problem["path"] for problem in failed["problems"]] == ["notes.bin"]
    assert "notes.bin" in cli("remote", "list", "--json").json["remotes"][0]["damage"]
    assert not list((world.ark_dir / "cache/scratch").iterdir())

    cli("repair", "--remote", "drive")
    cli("verify", "--drill")
    assert cli("remote", "list", "--json").json["remotes"][0]["damage"] is None


def test_the_drill_searches_the_rebuilt_index_of_a_real_home(real_home, ark):
    ark("backup", env={"ARK_SEARCH_INDEX": "rebuild"})
    passed = ark("verify", "--drill", "--json").json
    assert passed["searches"]
    assert passed["merges"] >= 1 and not passed["notes"]


def test_the_drill_fails_on_a_database_whose_index_disagrees_with_its_rows(world, cli):
    with closing(sqlite3.connect(world.home / "other.db", isolation_level=None)) as database:
        database.executescript(
            """CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 2); CREATE INDEX i ON t (a);
            PRAGMA writable_schema = ON;
            UPDATE sqlite_master SET sql = 'CREATE INDEX i ON t (b)' WHERE name = 'i';"""
        )
    world.backup()
    assert "other.db: It fails" in cli("verify", "--drill", code=3).stdout


def test_a_file_that_never_parsed_is_a_warning_in_the_drill(world, cli):
    (world.home / "config.yaml").write_text("model: [unclosed")
    cli("backup", code=(0, 3))
    assert "config.yaml did not parse" in cli("verify", "--drill").stderr


def test_too_little_scratch_space_is_a_loud_failure(world, cli, monkeypatch):
    usage = shutil.disk_usage(world.home)._replace(free=100_000)
    monkeypatch.setattr(drill.shutil, "disk_usage", lambda _: usage)
    assert cli("verify", "--drill", "--json", code=1).json["error"]["code"] == "disk_full"
    assert cli("status", "--json", code=None).json["last_drill"] is None
