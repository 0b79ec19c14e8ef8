"""A revert that merges into every kind of item, struck at each file and store step.

By default a seeded sample of the steps is struck. With ARK_SOAK=1 every one is.
"""

import json
import random

import pytest

from tests.faults.faulty import KILLED, SOAK, run_forked, state
from tests.faults.test_each_step import World
from tests.support import homes
from tests.support.inprocess import call

JOBS, GUIDE = "cron/jobs.json", "skills/general/weather/references/guide.md"
PLANTED = "skills/general/planted"


def write_version(home, *, bad, later):
    """Each item can have the bad edit, a later good edit, or both."""
    first, last = "never" if bad else "always", "Friday" if later else "Monday"
    text = f"You {first} ask first.\n\nBe brief.\n\nBe kind.\n\nReport on {last}.\n"
    homes.write(home / "SOUL.md", text)
    homes.write(home / GUIDE, text)
    homes.write(home / "config.yaml", f"{homes.CONFIG}ask: {first}  # a note\nreport: {last}\n")
    entry = f"Sam {first} wants the greenhouse watered before the weekly market on {last}"
    homes.set_memory(home, [*homes.MEMORY, entry])
    homes.set_jobs(home, [homes.job("morning-brief", model=first, deliver=last)])


def essence(home):
    """A revert writes the time into the file of jobs, so only the jobs in it are compared."""
    found = state(home)
    return found | {JOBS: json.loads(found[JOBS][1])["jobs"]}


@pytest.mark.timeout(3600)
def test_a_revert_that_meets_a_fault_is_finished_or_never_begun(scratch, tmp_path, record_property):
    home = homes.make_home(scratch.home, profile=False)
    world = World(home.parent, home, tmp_path)
    write_version(home, bad=False, later=True)
    after = essence(home)
    write_version(home, bad=False, later=False)
    world.backup()
    write_version(home, bad=True, later=False)
    homes.add_skill(home, "planted")
    bad = world.backup()
    write_version(home, bad=True, later=True)  # No snapshot holds the later edits.
    before = essence(home)
    steps, _ = world.freeze("revert", bad, "--yes")
    assert essence(home) == after

    strikes = [(at, how) for at in range(1, steps + 1) for how in ("kill", "fail", "full")]
    if not SOAK:
        strikes = random.Random(1).sample(strikes, 24)
    record_property("faults", len(strikes))
    for at, how in strikes:
        world.reset()
        code, printed, _ = run_forked(world.command, world.root, how=how, at=at)
        try:
            check(world, code, before, after)
        except AssertionError as error:
            error.add_note(f"The revert met a {how} at step {at} of {steps}: {code}, {printed}")
            raise


def check(world, code, before, after):
    assert code in (0, 1, 3, KILLED)
    now = essence(world.home)
    for place in {*before, *after, *now}:
        assert now.get(place) in (before.get(place), after.get(place)), place
    assert code != 0 or now == after

    call("log")  # Any command finishes a revert that was cut short.
    now = essence(world.home)
    assert not list(world.home.rglob(".ark-tmp-*"))
    # With exit code 3, the revert has named the files that it left alone.
    assert now in (before, after) or code == 3
    if now != before:
        call("undo", "--yes")
        assert essence(world.home) == before

    call(*world.command)
    assert essence(world.home) == after
    assert call("backup", "--json").json["alerts"] == []
    call("verify")
