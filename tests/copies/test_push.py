"""Remotes, push and pull."""

import shutil
import time
from collections import Counter

import pytest

from ark.machine import keyring
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.repository import pack
from tests.copies.world import content, flip, objects


def pushed(cli, code=0):
    return {each["remote"]: each for each in cli("push", "--json", code=code).json["pushed"]}


def test_a_remote_is_complete_with_its_own_endpoint_and_credentials(world, ark, bucket):
    ark("remote", "add", "cloud", bucket.url, env=bucket.env)
    ark("pin", world.snapshots[1])
    assert pushed(ark)["cloud"]["snapshots"] == 2

    credentials = world.ark_dir / "keys/credentials.json"
    assert credentials.stat().st_mode & 0o777 == 0o600
    shown = ark("remote", "list", "--json")
    assert shown.json["remotes"][0]["behind"] == 0
    assert bucket.secret not in shown.output + (world.ark_dir / "config.toml").read_text()

    alone = world.bare() | bucket.env | {"ARK_REPOSITORY": bucket.url}
    listed = ark("list", "--json", env=alone).json["snapshots"]
    assert [(s["label"], s["pinned"]) for s in listed] == [(None, True), ("first", False)]
    assert world.restore(env=alone) == content(world.home)

    before = bucket.keys()
    ark("remote", "remove", "cloud")
    assert bucket.secret not in credentials.read_text()
    assert bucket.keys() == before


def test_a_bad_remote_is_refused_before_anything_changes(scratch, cli, bucket, tmp_path):
    scratch.home.mkdir()
    (tmp_path / "link").symlink_to(scratch.home)
    for arguments, code, cause in [
        (["a", "ftp://host/x"], 2, "ftp://"),
        (["a", "s3://key:secret@bucket/x"], 2, "credentials"),
        (["a b", tmp_path / "x"], 2, "name"),
        (["a", scratch.home / "copy"], 2, "inside the home"),
        (["a", tmp_path / "link/copy"], 2, "inside the home"),
        (["a", scratch.ark_dir / "repository"], 2, "main repository"),
        (["a", tmp_path / "x", "--lock-days", "3"], 2, "Object Lock"),
        (["a", "s3://no-such-bucket/x"], 10, "no bucket"),
        (["a", bucket.url, "--lock-days", "3"], 1, "Object Lock"),
    ]:
        assert cause in cli("remote", "add", *arguments, env=bucket.env, code=code).stderr
    wrong = bucket.env | {"ARK_S3_SECRET_ACCESS_KEY": "wrong"}
    assert "credentials" in cli("remote", "add", "a", bucket.url, env=wrong, code=1).stderr
    assert not scratch.ark_dir.exists() and not (tmp_path / "x").exists() and not bucket.keys()


def test_two_repositories_never_mix(world, cli):
    other = {"ARK_DIR": world.tmp / "other"}
    cli("backup", env=other)
    foreign = world.tmp / "other/repository"
    before = objects(foreign)
    assert "never mixes" in cli("remote", "add", "x", foreign, code=1).stderr

    world.add_drive()
    shutil.rmtree(world.drive)
    foreign.rename(world.drive)
    assert "never mixes" in pushed(cli, 3)["drive"]["error"]
    assert "never mixes" in cli("pull", code=1).stderr
    assert [path.name for path in objects(world.drive)] == [path.name for path in before]


@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_an_unplugged_drive_is_an_error_and_stops_no_other(world, cli, mount_point_stays):
    world.add_drive()
    cli("remote", "add", "second", world.tmp / "second")
    world.drive.rename(world.tmp / "away")
    if mount_point_stays:
        world.drive.mkdir()
    world.change()
    results = pushed(cli, 3)
    assert "Plug in" in results["drive"]["error"] and results["second"]["snapshots"] == 3
    cli("remote", "add", "drive", world.drive, code=10)
    assert not list(world.drive.glob("*")) and world.drive.exists() == mount_point_stays

    (world.tmp / "away").replace(world.drive)
    assert pushed(cli)["drive"]["snapshots"] == 1


def test_the_push_catches_up_after_the_network_was_down(world, ark, cli, bucket, proxy):
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    front.faults = {"503": 1.0}
    world.write("offline.bin", 1000)
    made = ark("backup", "--json", code=3).json["snapshot"]
    (remote,) = cli("remote", "list", "--json").json["remotes"]
    assert remote["behind"] == 1 and remote["error"]

    front.faults = {}
    cli("push")
    assert world.listed("--remote", "cloud") == [*world.snapshots, made]
    (remote,) = cli("remote", "list", "--json").json["remotes"]
    assert (remote["behind"], remote["error"]) == (0, None)


def test_an_idle_push_makes_one_request_and_reads_nothing(world, cli, bucket, proxy):
    front = proxy(bucket)
    world.add_bucket(front.bucket)
    front.reset()
    with world.watching() as calls:
        assert pushed(cli)["cloud"]["stored_bytes"] == 0
    assert len(front.requests) == 1
    assert calls == [("list", "")] * 2


def test_a_key_that_cannot_delete_is_enough(world, cli, bucket):
    world.add_bucket(bucket.user("no-delete"), "--no-delete")
    world.write("later.bin", 1000)
    cli("backup")
    cli("verify", "--remote", "cloud")
    assert world.restore("--remote", "cloud") == content(world.home)


def test_push_survives_a_fault_at_each_store_call(world, cli, monkeypatch):
    monkeypatch.setattr(pack, "PACK_BYTES", 200_000)
    world.change()
    world.add_drive(push=False)
    with world.rewinding() as rewind:
        with world.watching() as calls:
            cli("push")
        faults = [(number, False) for number in range(len(calls))]
        faults += [(number, True) for number, call in enumerate(calls) if call[0] == "put"]
        for number, after in faults:
            rewind()
            with world.watching(number, after=after):
                cli("push", code=(1, 3))
            with Machine() as machine:
                kept = {saved.snapshot.id for saved in machine.opener.open("drive").ledger.kept()}
            assert not kept or world.snapshots[-1] in kept
            cli("verify", "--quick", "--remote", "drive")

            assert pushed(cli)["drive"]["snapshots"] == 3 - len(kept)
            assert cli("verify", "--remote", "drive", "--json").json["snapshots"] == 3
            with Machine() as machine:
                drive = machine.opener.open("drive")
                drive.load("meta", "data")
                assert drive.ledger.saved[world.snapshots[0]].label == "first"
                tables = drive.locator.tables.values()
                assert max(Counter(row[0] for t in tables for row in t.rows()).values()) == 1
    assert world.restore("--remote", "drive") == content(world.home)


def test_one_damaged_snapshot_does_not_stop_the_rest(world, cli):
    damaged = world.change(size=100_000)
    flip(objects(world.main, "packs/data")[-1])
    (world.home / "more-2.bin").unlink()
    world.backup()
    world.add_drive(push=False)
    assert damaged[:8] in pushed(cli, 3)["drive"]["error"]
    assert world.listed("--remote", "drive") == [s for s in world.snapshots if s != damaged]
    cli("verify", "--remote", "drive")


def test_a_push_never_deletes_nor_brings_back_what_was_forgotten(world, cli):
    world.change()
    world.add_drive()
    first, second, third = world.snapshots
    cli("forget", first, "--now", "--yes")
    cli("forget", second, "--now", "--yes", "--remote", "drive")
    cli("prune", "--now", "--yes", "--remote", "drive")
    before = objects(world.drive)
    cli("push")
    cli("pull")
    assert objects(world.drive) == before
    assert (world.listed(), world.listed("--remote", "drive")) == ([second, third], [first, third])

    cli("pin", second)
    cli("push")
    assert world.listed("--remote", "drive") == world.snapshots
    cli("verify", "--remote", "drive")


def test_a_push_skips_what_the_policy_would_drop(world, cli):
    policy = 'within = "0"\nlast = 1\nhourly = 0\ndaily = 0\nweekly = 0\nmonthly = 0\n'
    (world.ark_dir / "config.toml").write_text(f"[retention]\n{policy}")
    world.change()
    cli("prune", "--yes")
    world.change()
    world.change()
    world.add_drive()
    assert world.listed("--remote", "drive") == [world.snapshots[0], world.snapshots[-1]]
    assert pushed(cli)["drive"]["stored_bytes"] == 0


def test_dismissals_and_restores_reach_the_remote(world, cli):
    world.add_drive()
    (world.home / "SOUL.md").unlink()
    (world.home / "memories/MEMORY.md").unlink()
    alerts = cli("backup", "--json").json["alerts"]
    cli("dismiss", next(alert["id"] for alert in alerts if alert["piece"] == "soul"))
    cli("restore", "memory", "--yes")
    cli("push")
    assert len(objects(world.drive, "records/dismiss")) == 1
    assert len(objects(world.drive, "records/restored")) == 1


def test_a_push_sends_again_a_pack_that_has_gone(world, cli):
    world.add_drive()
    objects(world.drive, "packs/data")[0].unlink()
    cli("push")
    cli("verify", "--remote", "drive")


def test_the_bandwidth_limit_holds(world, cli):
    (world.ark_dir / "config.toml").write_text('bandwidth_limit = "600kB"\n')
    world.add_drive(push=False)
    started = time.monotonic()
    sent = pushed(cli)["drive"]["stored_bytes"]
    assert time.monotonic() - started >= sent / 600_000 > 0.5


def test_pull_makes_a_vanished_main_repository_again_only_when_asked(world, ark, cli):
    world.add_drive()
    shutil.rmtree(world.main)
    cli("backup", code=10)
    ark("pull", code=2)
    assert not world.main.exists()
    assert ark("pull", "--yes", "--json").json["snapshots"] == 2
    world.change()
    assert world.listed() == world.snapshots
    cli("verify")


def test_a_new_machine_joins_a_remote_and_pulls(world, cli):
    world.add_drive()
    new = world.bare()
    cli("remote", "add", "drive", world.drive, env=new | {"ARK_PASSPHRASE": "wrong"}, code=12)
    cli("remote", "add", "drive", world.drive, env=new)
    del new["ARK_PASSPHRASE"]
    cli("pull", env=new)
    cli("remote", "remove", "drive", env=new)
    assert world.restore(env=new) == content(world.home)


def test_a_backup_after_a_stale_pull_is_not_hidden_by_the_lost_ones(world, cli):
    world.add_drive()
    world.change()
    world.change()
    cli("remote", "add", "second", world.tmp / "second")
    cli("push", "second")
    shutil.rmtree(world.main)
    cli("pull", code=2)
    cli("pull", "drive", "--yes")
    assert cli("verify", "--json", code=3).json["missing_snapshots"] == world.snapshots[-1:]
    newest = world.change()
    cli("push")
    assert world.listed("--remote", "second")[-1] == newest


def test_a_remote_is_added_beside_a_main_repository_on_s3(world, cli, minio, proxy):
    main, other = (
        minio.bucket().user("objects-only"),
        proxy(minio.bucket().user("no-delete")).bucket,
    )
    env = {"ARK_DIR": world.tmp / "s3"}
    folder = ArkFolder.at(env["ARK_DIR"])
    keyring.save_credentials(folder, main.location(), (main.key, main.secret))
    folder.config_file.write_text(f'repository = "{main.url}"\nendpoint = "{main.endpoint}"\n')
    cli("init", env=env)
    cli("remote", "add", "other", other.url, env=env | other.env)
    cli("backup", env=env)
    assert cli("verify", "--remote", "other", "--json", env=env).json["snapshots"] == 1
