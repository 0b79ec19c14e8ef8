"""Object Lock on real MinIO."""

import os
import time
from datetime import datetime

import msgspec

from ark.copies.object_lock import extend_locks
from ark.history.choose import history_in
from ark.machine.copy import Copy
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.progress import SILENT
from ark.repository.commit import commit
from ark.repository.records import Bad, Drop, Forget, Retire, Revoke
from ark.repository.writer import ChunkWriter
from ark.restore.target import write_snapshot
from ark.verify.rescue import open_past
from tests.copies.world import content

DAY = 86_400


def days_locked(bucket):
    heads = {
        key.removeprefix("ark/"): bucket.client.head_object(Bucket=bucket.name, Key=key)
        for key in bucket.keys()  # noqa: SIM118
        if "/probe/" not in key
    }
    return {
        name: round((head["ObjectLockRetainUntilDate"].timestamp() - time.time()) / DAY)
        for name, head in heads.items()
    }


def test_locks_are_extended_on_all_that_is_needed_and_only_when_due(
    world, cli, locked_bucket, proxy
):
    front = proxy(locked_bucket)
    world.add_bucket(front.bucket, "--lock-days", "4")
    with Machine() as machine:
        machine.opener.open("cloud").put_index("meta")
    cli("push")
    locks = days_locked(locked_bucket)
    assert set(locks.values()) == {4}
    assert {name.split("/")[0] for name in locks} == {
        "keys",
        "packs",
        "snapshots",
        "records",
        "index",
    }

    # The store's clock cannot be moved. A longer lock makes the same share of each one run out.
    world.add_bucket(front.bucket, "--lock-days", "5", push=False)
    front.reset()
    cli("push")
    assert len(front.requests) == 1

    world.add_bucket(front.bucket, "--lock-days", "8")
    assert set(days_locked(locked_bucket).values()) == {8}
    (remote,) = cli("status", "--json", code=None).json["remotes"]
    assert (
        round((datetime.fromisoformat(remote["locked_until"]).timestamp() - time.time()) / DAY) == 8
    )


def test_a_retired_pack_stays_locked_only_while_it_is_needed(world, cli, locked_bucket):
    world.add_bucket(locked_bucket, "--lock-days", "1")
    with Machine() as machine:
        cloud = machine.opener.open("cloud")
        needed = cloud.stats("packs")[0].name
        with ChunkWriter(cloud) as writer:
            writer.add(b"needed by nothing", "data")
            writer.flush()
        spare = next(cloud.locator.slots(cloud.key.chunk_id(b"needed by nothing"))).pack
        cloud.put_record(Retire(packs=(needed, spare)))
    with Machine() as machine:
        machine.config.settings.remotes["cloud"] = msgspec.structs.replace(
            machine.config.settings.remotes["cloud"], lock_days=3
        )
        extend_locks(Copy(machine.opener, "cloud"), machine.opener.open("cloud"))
    locks = days_locked(locked_bucket)
    assert (locks[needed], locks[spare]) == (3, 1)


def test_a_locked_main_repository_is_extended_too(world, cli, locked_bucket):
    env = locked_bucket.env | {"ARK_DIR": world.tmp / "s3", "ARK_REPOSITORY": locked_bucket.url}
    (world.tmp / "s3").mkdir()
    (world.tmp / "s3/config.toml").write_text("lock_days = 1\n")
    cli("init", env=env)
    cli("backup", env=env)
    (world.tmp / "s3/config.toml").write_text("lock_days = 3\n")
    cli("backup", env=env)
    assert set(days_locked(locked_bucket).values()) == {3}


def destroy(bucket):
    """All that someone with Ark's key file and storage credentials can do."""
    with Machine() as machine:
        cloud = machine.opener.open("cloud")
        saved = cloud.ledger.kept()
        ids = tuple(each.snapshot.id for each in saved)
        keeps = tuple(keep.id for each in saved for keep in each.keeps)
        cloud.put_record(Forget(keeps=keeps, snapshots=ids, by_user=True, skip_trash=True))
        cloud.put_record(Drop(objects=tuple(cloud.snapshots), snapshots=ids, by_user=ids))
        cloud.put_record(Retire(packs=tuple(stat.name for stat in cloud.stats("packs"))))
        cloud.put_record(Bad(object=cloud.stats("packs")[0].name))
        cloud.put_record(Revoke(key=cloud.stats("keys")[0].name))
        junk = [f"keys/{cloud.key.repository_id}-{number:016x}" for number in range(70)]
    for number, key in enumerate(bucket.keys()):
        bucket.write(key, os.urandom(len(bucket.read(key))))
        if number % 2:
            bucket.remove(key)
    kinds = ["snapshots/", "records/keep-", "packs/meta-", "packs/data-", "index/meta-"]
    for name in [*junk, f"keys/{'0' * 16}-{'0' * 16}", *(kind + "0" * 32 for kind in kinds)]:
        bucket.write(f"ark/{name}", os.urandom(200))


def recovered(world, bucket, monkeypatch, as_of=None):
    monkeypatch.setenv("ARK_PASSPHRASE", world.secret["ARK_PASSPHRASE"])
    with Machine(ArkFolder.at(world.bare()["ARK_DIR"])) as machine:
        past = open_past(machine.opener, bucket.location(), as_of)
        history = history_in(machine, past)
        target = world.tmp / os.urandom(4).hex()
        target.mkdir()
        assert write_snapshot(history.view(history.head), target, SILENT) == []
        assert len(past.stats("keys")) == 1 and not past.ledger.records(Revoke)
        return [saved.snapshot.id for saved in history.line][::-1], content(target)


def test_the_past_survives_someone_who_holds_the_keys(world, locked_bucket, monkeypatch):
    world.add_bucket(locked_bucket, "--lock-days", "1")
    destroy(locked_bucket)
    assert recovered(world, locked_bucket, monkeypatch) == (world.snapshots, content(world.home))


def test_as_of_leaves_out_a_forged_snapshot(world, locked_bucket, monkeypatch):
    world.add_bucket(locked_bucket, "--lock-days", "1")
    before = time.time()
    time.sleep(0.01)
    with Machine() as machine:
        cloud = machine.opener.open("cloud")
        newest = cloud.ledger.saved[world.snapshots[-1]].snapshot
        commit(cloud, [msgspec.structs.replace(newest, id="f" * 32, sequence=99, time=1.0)], ())
    assert recovered(world, locked_bucket, monkeypatch)[0][-1] == "f" * 32
    assert recovered(world, locked_bucket, monkeypatch, before)[0] == world.snapshots
