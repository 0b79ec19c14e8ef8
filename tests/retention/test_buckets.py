"""Pruning on real MinIO: buckets that will not let go, and many homes at once."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from ark.errors import StoreError
from ark.machine import first_use
from ark.progress import SILENT
from ark.repository.view import View
from ark.restore.target import write_snapshot
from ark.store.registry import open_store
from ark.text import DAY
from tests.retention.living import Agent, Installation
from tests.retention.world import SOAK, World, noise, only
from tests.support import homes
from tests.support.proxy import s3_error


def world_in(bucket, **changes):
    location = bucket.location(**changes)
    return World(open_store(location), location)


def littered(world):
    """Small packs, a dead one and a half-dead one, and a snapshot that is due to go."""
    world.policy = only(last=5)
    doomed = world.save({"dead": noise("dead"), "shared": noise("shared")})
    ids = [world.save({"n": noise(n), "shared": noise("shared")}) for n in range(5)]
    world.forget(doomed, skip_trash=True)
    return ids


def stored_bytes(bucket):
    """Of every version of every object."""
    pages = bucket.client.get_paginator("list_object_versions").paginate(Bucket=bucket.name)
    return sum(version["Size"] for page in pages for version in page.get("Versions", ()))


@pytest.mark.parametrize(
    ("kind", "declared", "why", "is_problem"),
    [
        ("no-delete", {"no_delete": True}, "may not delete", False),
        ("no-delete", {}, "set no_delete = true", True),
        ("locked", {"lock_days": 1}, "Object Lock", False),
        ("locked", {}, "set lock_days", True),
        ("versioned", {}, "is versioned", False),
        ("versioned, and the key may not ask", {}, "is versioned", False),
    ],
)
def test_prune_says_what_it_could_not_free_and_does_not_grow_the_bucket(
    minio, clock, kind, declared, why, is_problem
):
    minio.require_real()
    bucket = minio.bucket(lock=kind == "locked", versioned=kind.startswith("versioned"))
    rights = "no-delete" if kind == "no-delete" else "objects-only" if "key" in kind else None
    world = world_in(bucket.user(rights) if rights else bucket, **declared)
    ids = littered(world)
    before = stored_bytes(bucket)

    outcome = world.prune(skip_wait=True)
    [message] = outcome.problems if is_problem else outcome.notes
    assert message.startswith("Could not free") and why in message
    assert outcome.unfreed_bytes > 20_000 and outcome.freed_bytes == 0
    assert bool(outcome.problems) == is_problem
    after = stored_bytes(bucket)
    assert after < before + 2000
    for _ in range(2):
        clock.advance(DAY)
        world.prune()
    assert stored_bytes(bucket) == after
    world.check(*ids, world.save())


def test_a_versioned_bucket_that_expires_old_versions_is_repacked(minio, clock):
    minio.require_real()
    bucket = minio.bucket(versioned=True)
    rule = {
        "ID": "old",
        "Status": "Enabled",
        "Filter": {"Prefix": "ark/"},
        "NoncurrentVersionExpiration": {"NoncurrentDays": 30},
    }
    bucket.client.put_bucket_lifecycle_configuration(
        Bucket=bucket.name, LifecycleConfiguration={"Rules": [rule]}
    )
    world = world_in(bucket)
    ids = littered(world)
    outcome = world.prune(skip_wait=True)
    assert "until its lifecycle rule removes it" in outcome.notes[0] and outcome.freed_bytes == 0
    assert outcome.repacked_bytes > 100_000 and len(world.names("packs/")) <= 3
    world.check(*ids)


def test_only_an_undeclared_no_delete_key_shows_in_the_exit_code(ark, scratch, bucket):
    homes.make_home(scratch.home, profile=False)
    ark.env |= bucket.user("no-delete").env | {"ARK_REPOSITORY": bucket.url, "ARK_PASSPHRASE": "x"}
    ark("init")
    first = ark("backup", "--json").json["snapshot"]
    homes.write(scratch.home / "workspace/plan.md", "Changed.")
    ark("backup")
    assert "refuses to delete" in ark("forget", first, "--now", code=3).stderr
    assert "Could not free" in ark("prune", "--now", code=3).stderr
    homes.write(scratch.ark_dir / "config.toml", "no_delete = true\n")
    assert "Could not free" in ark("prune", "--now").stdout


def test_a_listing_that_fails_on_a_later_page_deletes_nothing(bucket, proxy, clock, monkeypatch):
    world = world_in(bucket)
    littered(world)
    before, front = bucket.keys(), proxy(bucket)
    repository = world.open(open_store(front.bucket.location()))
    monkeypatch.setattr(world, "open", lambda store=None: repository)
    monkeypatch.setattr("ark.store.s3.bucket.PAGE_SIZE", 3)
    front.script = [None, s3_error(403, "AccessDenied")]
    with pytest.raises(StoreError, match="Cannot list"):
        world.prune(skip_wait=True)
    assert bucket.keys() == before


def test_eight_homes_back_up_at_once_beside_a_prune(ark, bucket, tmp_path, monkeypatch):
    for name, value in (bucket.env | {"ARK_REPOSITORY": bucket.url, "ARK_PASSPHRASE": "x"}).items():
        monkeypatch.setenv(name, value)
    fleet = [
        Installation(homes.make_home(tmp_path / f"home-{n}", profile=False), tmp_path / f"ark-{n}")
        for n in range(8)
    ]
    for installation in fleet:
        with installation.machine() as machine:
            first_use.init(machine)
    pruner, agents = fleet[0], [Agent(each.home, seed) for seed, each in enumerate(fleet)]
    pruner.backup()

    expected, freed_packs = {}, 0
    for turn in range(15 if SOAK else 1):
        # Data that only a forgotten snapshot holds, and that every home is about to reuse.
        victim = noise(turn, 500_000)
        homes.write(pruner.home / "workspace/shared.bin", victim)
        ark("forget", "--now", pruner.backup(), env=environment(pruner, tmp_path / "ark-0"))
        with ExitStack() as stack:
            running, before = [], set(bucket.keys())
            for installation, agent in zip(fleet, agents, strict=True):
                agent.work_an_hour()
                homes.write(installation.home / "workspace/shared.bin", victim)
            for number, installation in enumerate(fleet):
                env = environment(installation, tmp_path / f"ark-{number}")
                started = ark.start("backup", "--json", env=env, stderr=subprocess.DEVNULL)
                running.append(stack.enter_context(started))
            # Once the first of them has stored something, a prune that waits for nobody.
            while set(bucket.keys()) <= before and running[0].poll() is None:
                time.sleep(0.02)
            freed_packs += pruner.prune(skip_wait=True)[1].packs_deleted
            while any(process.poll() is None for process in running):
                pruner.prune()
                time.sleep(0.5)
            for installation, process in zip(fleet, running, strict=True):
                result = json.loads(process.stdout.read())
                assert process.returncode == 0, result
                expected[result["snapshot"]] = state_of(installation.home)
    pruner.prune(skip_wait=True)

    assert freed_packs and len(expected) == 8 * (turn + 1)
    with pruner.machine() as machine:
        repository = machine.opener.open()
        for snapshot_id, state in expected.items():
            saved, target = repository.ledger.saved[snapshot_id], tmp_path / snapshot_id
            target.mkdir()
            assert saved.kept and not write_snapshot(
                View(repository, saved.snapshot), target, SILENT
            )
            assert state_of(target) == state


def environment(installation, ark_dir):
    return {"HERMES_HOME": installation.home, "ARK_DIR": ark_dir}


def state_of(home):
    files = {name: entry for name, entry in homes.contents(home).items() if name != "state.db"}
    return files, homes.get_chats(home)
