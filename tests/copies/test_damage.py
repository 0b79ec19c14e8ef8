"""Each kind of damage to each kind of object: no wrong bytes, verify names it, repair mends it."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from ark.machine.machine import Machine
from tests.copies.world import content, flip, objects
from tests.support.homes import make_home

KINDS = [
    "keys/",
    "snapshots/",
    "records/keep",
    "records/label",
    "packs/meta",
    "packs/data",
    "index/",
]


def hurt(folder, kind, how):
    path = objects(folder, kind)[0]
    if how == "flip":
        flip(path)
    elif how == "truncate":
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    elif how == "delete":
        path.unlink()
    else:
        other = objects(folder, kind)[1]
        ours, theirs = path.read_bytes(), other.read_bytes()
        path.write_bytes(theirs)
        other.write_bytes(ours)
    return f"{path.parent.name}/{path.name}"


def two_of_each(world):
    world.cli("kit")
    world.change("--label", "last")
    with Machine() as machine:
        machine.opener.open().put_index("meta")
        machine.opener.open().put_index("data")


def files(folder):
    return {path: path.read_bytes() for path in objects(folder) if path.parent.name != "keys"}


@pytest.mark.parametrize("how", ["flip", "truncate", "delete", "swap"])
@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_named_and_mended_from_a_remote(world, cli, kind, how):
    two_of_each(world)
    world.add_drive()
    first = world.restore(world.snapshots[0])
    name = hurt(world.main, kind, how)
    world.forget_cache()
    if (kind, how) == ("index/", "delete"):  # it held only copies
        assert cli("verify", "--json").json["ok"]
        return

    alone = world.bare() | {"ARK_REPOSITORY": world.main}
    assert world.restore(world.snapshots[0], code=None, env=alone).items() <= first.items()

    report = cli("verify", "--json", code=3).json
    if kind.startswith("packs/"):
        assert world.snapshots[0] in [harm["snapshot"] for harm in report["affected"]]
    if how == "delete" and kind in ("snapshots/", "records/keep"):
        assert report["missing_snapshots"] == world.snapshots[:1]
    elif how != "delete" or not kind.startswith("packs/"):
        assert name in [found["name"] for found in report["objects"]]

    shutil.rmtree(world.home)
    for index in objects(world.main, "index/") if kind != "index/" else ():
        index.unlink()  # so that only the remote can help
    world.forget_cache()
    before = files(world.main)
    cli("repair")
    assert files(world.main).items() >= before.items()

    cli("remote", "remove", "drive")
    cli("verify")
    assert world.listed() == world.snapshots
    assert world.restore("first", env=alone) == first
    assert "Warning" not in cli("list").output
    cli("prune", "--now", "--yes")
    cli("verify")
    assert world.restore("first") == first


def test_every_byte_of_every_object_is_authenticated(world, cli):
    two_of_each(world)
    for kind in KINDS:
        path = min(objects(world.main, kind), key=lambda path: path.stat().st_size)
        genuine = path.read_bytes()
        size = len(genuine)
        # The header's parts, the body, a pack's padding and table, and the end.
        for offset in {0, 3, 20, size // 2, max(0, size - 150), size - 60, size - 1}:
            flip(path, offset)
            assert path.name in cli("verify", code=3).stdout, (kind, offset)
            path.write_bytes(genuine)
        path.write_bytes(genuine + b" ")
        assert path.name in cli("verify", code=3).stdout, kind
        path.write_bytes(genuine)
    cli("verify")


def test_verify_names_the_snapshots_pieces_and_paths(world, cli):
    (world.home / "SOUL.md").write_text("".join(f"Rule {n * n * 7919}.\n" for n in range(9_000)))
    hurt_one = world.backup()
    flip(objects(world.main, "packs/meta")[-1])

    (harm,) = cli("verify", "--json", code=3).json["affected"]
    assert (harm["snapshot"], harm["pieces"], harm["paths"]) == (
        hurt_one,
        ["default/soul", "history"],
        ["SOUL.md"],
    )
    shown = cli("verify", "--quick", code=3).stdout
    assert hurt_one[:8] in shown and "default/soul" in shown and "ark repair" in shown
    assert "ark repair" in " ".join(cli("status", "--json", code=3).json["reasons"])


def test_reads_fall_back_on_a_remote(world, bucket):
    world.add_bucket(bucket)
    for pack in objects(world.main, "packs/"):
        flip(pack)
    objects(world.main, "packs/meta")[0].unlink()
    assert world.restore() == content(world.home)


def test_a_chunk_found_bad_is_stored_again_by_the_next_backup(world, cli):
    flip(objects(world.main, "packs/data")[0])
    cli("verify", code=3)
    world.change()
    assert cli("verify", "--json", code=3).json["affected"] == []
    assert world.restore() == content(world.home)


def test_a_remote_is_mended_from_the_main_repository(world, cli, bucket):
    world.add_bucket(bucket)
    for key in bucket.keys():  # noqa: SIM118
        if "/packs/" in key or "/keys/" in key:
            bucket.write(key, bytes(len(bucket.read(key))))
    cli("verify")
    cli("verify", "--remote", "cloud", code=3)
    cli("repair", "--remote", "cloud")
    alone = world.bare() | bucket.env | {"ARK_REPOSITORY": bucket.url}
    cli("verify", env=alone)
    assert world.restore(env=alone) == content(world.home)


def test_repair_mends_files_and_databases_from_the_live_home(world, cli):
    for pack in objects(world.main, "packs/data"):
        pack.unlink()
    harm = cli("verify", "--json", code=3).json["affected"][0]
    assert {"notes.bin", "state.db"} <= set(harm["paths"]) and "default/sessions" in harm["pieces"]
    assert cli("repair", "--json").json["from_home"] >= 3
    cli("verify")
    assert world.restore() == content(world.home)


def test_repair_makes_even_the_trees_again_from_an_unchanged_home(scratch, cli):
    make_home(scratch.home)
    # Opening a WAL database changes the time of its folder, which the tree above it holds.
    with closing(sqlite3.connect(scratch.home / "profiles/work/state.db")) as database:
        database.execute("PRAGMA journal_mode = DELETE")
    cli("backup")
    shutil.rmtree(scratch.ark_dir / "repository/packs")
    cli("verify", "--drill", code=3)
    cli("repair")
    cli("verify")
    cli("verify", "--drill")


@pytest.mark.parametrize("kind", ["snapshots/", "records/label", "packs/meta"])
def test_the_cache_mends_with_no_other_copy(world, cli, kind):
    flip(objects(world.main, kind)[0], -1)
    shutil.rmtree(world.home)
    cli("repair")
    cli("verify")
    assert "notes.bin" in {path.name for path in world.restore("first")}


def test_what_is_beyond_recovery_is_said_and_can_be_let_go(world, cli):
    doomed = world.change(size=100_000)
    flip(objects(world.main, "packs/data")[-1])
    (world.home / "more-2.bin").unlink()
    world.backup()

    shown = cli("repair", code=3).stdout
    assert "Beyond recovery" in shown and doomed[:8] in shown and "more-2.bin" in shown
    cli("forget", doomed, "--now", "--yes")
    cli("repair")
    cli("prune", "--now", "--yes")
    cli("verify")


def test_a_lost_snapshot_is_written_off_only_when_the_user_agrees(world, cli):
    world.object_of(world.snapshots[0])[0].unlink()
    world.forget_cache()
    assert cli("repair", "--json", code=3).json["missing_snapshots"] == world.snapshots[:1]
    cli("prune", "--now", "--yes", code=1)
    cli("repair", "--write-off", code=2)
    cli("verify", code=3)
    cli("repair", "--write-off", "--yes")
    cli("prune", "--now", "--yes")
    cli("verify")


def test_a_lost_keep_record_that_an_index_names_stops_no_prune_once_mended(world, cli):
    cli("prune", "--yes")
    world.object_of(world.snapshots[0])[1].unlink()
    cli("repair")
    for path in objects(world.main, "snapshots/"):
        os.utime(path, (time.time() - 2 * 86_400,) * 2)
    cli("prune", "--now", "--yes")
    assert world.listed() == world.snapshots
    cli("verify")


def test_a_mended_snapshot_that_was_in_the_trash_stays_there(world, cli):
    path, _ = world.object_of(world.snapshots[0])
    cli("forget", world.snapshots[0], "--yes")
    flip(path)
    cli("repair")
    assert world.listed() == world.snapshots[1:]
    cli("undelete", world.snapshots[0])
    assert world.listed() == world.snapshots


def test_repair_survives_a_fault_at_each_store_call(world, cli):
    world.add_drive()
    expected = content(world.home)
    flip(objects(world.main, "keys/")[0])
    flip(objects(world.main, "packs/data")[0])
    flip(objects(world.main, "records/label")[0])
    world.object_of(world.snapshots[0])[0].unlink()
    world.forget_cache()
    shutil.rmtree(world.home)
    with world.rewinding() as rewind:
        with world.watching() as calls:
            cli("repair")
        faults = [(number, False) for number in range(len(calls))]
        faults += [(number, True) for number, call in enumerate(calls) if call[0] == "put"]
        for number, after in faults:
            rewind()
            with world.watching(number, after=after):
                cli("repair", code=(1, 3))
            cli("repair")
            assert [s["label"] for s in cli("list", "--json").json["snapshots"]] == [None, "first"]
    cli("remote", "remove", "drive")
    assert world.restore() == expected
