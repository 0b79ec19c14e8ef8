"""Hourly backups and daily prunes on MinIO: a year with ARK_SOAK=1, else a thinner fortnight."""

import time

import pytest

from ark.backup.run import backup
from ark.machine import first_use
from ark.prune import preconditions
from ark.repository.needs import Needs
from ark.text import DAY
from tests.retention.living import Agent, Installation
from tests.retention.world import SOAK, noise
from tests.support import homes

DAYS, BACKUPS_A_DAY = (365, 24) if SOAK else (16, 4)


def sizes(installation):
    """Of the whole repository, and of one stored copy of each chunk that a snapshot needs."""
    with installation.machine() as machine:
        repository = machine.opener.open()
        usage = Needs.strict(repository)
        preconditions.check_whole(repository, usage, repository.snapshots.values())
        live = sum(next(repository.locator.slots(chunk)).length for chunk in usage.chunks)
        return sum(stat.size for stat in repository.listed.values()), live


@pytest.mark.timeout(0 if SOAK else 600)
def test_the_repository_stays_near_its_live_size_and_cheap_to_open(
    scratch, clock, bucket, proxy, ark, monkeypatch
):
    for name, value in (bucket.env | {"ARK_REPOSITORY": bucket.url}).items():
        monkeypatch.setenv(name, value)
    home = homes.make_home(scratch.home)
    for number in range(8):
        homes.write(home / f"cache/images/old-{number}.png", noise(number, 1_000_000))
    installation, agent, started = (
        Installation(home, scratch.ark_dir),
        Agent(home),
        time.monotonic(),
    )
    with installation.machine() as machine:
        first_use.init(machine, "a passphrase")
    clock.advance(-DAYS * DAY)

    ratios = []
    for day in range(1, DAYS + 1):
        with installation.machine() as machine:
            for _ in range(BACKUPS_A_DAY):
                clock.advance(DAY / BACKUPS_A_DAY)
                agent.work_an_hour()
                assert not backup(machine).problems
        plan, outcome = installation.prune()
        assert not outcome.problems
        with installation.machine() as machine:
            listed = machine.opener.open().listed.values()
        ratios.append(sum(stat.size for stat in listed) / plan.repack.live_bytes)
        seconds = time.monotonic() - started
        print(
            f"day {day}: {ratios[-1]:.3f} times, {len(listed)} objects, {seconds:.0f} s", flush=True
        )
    total, live = sizes(installation)
    print(f"{total} bytes for {live} live; at most {max(ratios):.3f} times; {len(plan.kept)} kept")
    assert len(plan.kept) < DAYS * BACKUPS_A_DAY - 20
    assert total <= 1.25 * live

    # Through the command, with the real clock, so that each request is counted on the wire.
    front = proxy(bucket)
    ark.env |= front.bucket.env
    ark("backup")
    front.reset()
    assert ark("backup", "--json").json["unchanged"]
    print(f"an idle backup makes {len(front.requests)} requests")
    assert len(front.requests) <= 8
    ark("verify")
