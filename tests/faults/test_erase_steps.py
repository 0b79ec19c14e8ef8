"""An erase that meets a fault at any step, or runs beside a backup or a prune, loses nothing.

By default a seeded sample of the steps is tried. With ARK_SOAK=1 every one is.
"""

import itertools
import random
import sys

import pytest

import ark.machine.machine
from ark.store.registry import open_store
from ark.store.wrappers import Wrapper
from tests.erase.helpers import KEY, clean_up, erase_text, holds, leak, listed, typed, unmasked
from tests.faults.faulty import KILLED, SOAK, restored, run_forked, state
from tests.faults.test_each_step import World
from tests.support import homes
from tests.support.inprocess import call

ERASE = "erase", "--text", "--yes"


@pytest.fixture
def world(scratch, tmp_path):
    """It has a remote, a snapshot in the trash, and a pack that a prune would rewrite."""
    home = homes.make_home(scratch.home, profile=False)
    world = World(home.parent, home, tmp_path)
    leak(home)
    homes.write(home / "workspace/large", random.Random(1).randbytes(100_000))
    first = call("backup", "--json").json["snapshot"]
    (home / "workspace/large").unlink()
    world.trashed = call("backup", "--json").json["snapshot"]
    homes.write(home / "workspace/plan.md", "Changed.")
    world.backup("--label", "with the key")
    clean_up(home)
    world.backup()
    call("forget", first, "--now"), call("forget", world.trashed)
    call("remote", "add", "usb", world.root / "usb"), call("push")
    return world


def check_nothing_is_lost(world, saved, *where):
    for snapshot, expected in saved.items():
        assert unmasked(restored(snapshot, world.spare / "out", *where)) == expected
    call("verify", *where)


def check_the_next_run_finishes(world, saved):
    erase_text()
    assert not holds("leak0042") and not holds("leak0042", world.root / "usb")
    check_nothing_is_lost(world, saved)
    assert [row["id"] for row in call("undelete", "--json").json["trash"]] == [world.trashed]
    assert not list(world.root.glob("ark/cache/scratch/*/*"))


def sample(cases, number):
    return cases if SOAK else random.Random(1).sample(cases, number)


@pytest.mark.timeout(7200)
def test_an_erase_that_meets_a_fault_is_finished_by_the_next(world, monkeypatch, record_property):
    before = listed()
    monkeypatch.setattr(sys, "stdin", typed(KEY))  # Each forked child reads its own copy.
    steps, _ = world.freeze(*ERASE)
    strikes = sample(list(itertools.product(range(1, steps + 1), ("kill", "fail", "full"))), 8)
    record_property("faults", len(strikes))
    for at, how in strikes:
        world.reset()
        code, printed, _ = run_forked(ERASE, world.root, how=how, at=at)
        try:
            assert code in (0, 1, 3, KILLED) and state(world.home) == world.before
            assert code != 0 or not (holds() or holds(root=world.root / "usb"))
            assert listed() == before
            check_nothing_is_lost(world, world.saved)
            check_nothing_is_lost(world, world.saved, "--remote", "usb")
            check_the_next_run_finishes(world, world.saved)
        except AssertionError as error:
            error.add_note(f"The erase met a {how} at step {at} of {steps}: {code}, {printed}")
            raise


def interrupted(monkeypatch, outer, inner, at):
    """Run `inner` whole, as another machine would, before that write or listing of `outer`.

    Return the number of those that `outer` made.
    """
    steps, patch = itertools.count(1), pytest.MonkeyPatch()

    def step():
        if next(steps) == at:
            patch.undo()
            inner()

    class Interrupted(Wrapper):
        def put(self, name, data):
            step(), self.inner.put(name, data)

        def delete(self, name):
            step(), self.inner.delete(name)

        def list(self, folder=""):
            return step() or self.inner.list(folder)

    # Another machine does not see this one's locks.
    monkeypatch.setattr("ark.disk._try_lock", lambda descriptor: True)
    patch.setattr(ark.machine.machine, "open_store", lambda at: Interrupted(open_store(at)))
    try:
        outer()
    finally:
        patch.undo()
    return next(steps) - 1


@pytest.mark.timeout(7200)
@pytest.mark.parametrize("other", ["backup", "prune"])
@pytest.mark.parametrize("is_outer", [True, False], ids=["within the erase", "around the erase"])
def test_an_erase_beside_other_work(world, monkeypatch, record_property, other, is_outer):
    homes.write(world.home / "workspace/new", "Newer.")
    homes.delete_chat(world.home, "chat-1")
    world.freeze("list")
    saved, codes = {}, {}

    def erase():
        codes["erase"] = erase_text(code=(0, 3)).code

    def work():
        if other == "prune":
            call("prune", "--purge", code=(0, 1))
        else:
            saved[call("backup", "--json", "--no-push").json["snapshot"]] = world.before

    runs = (erase, work) if is_outer else (work, erase)
    steps = interrupted(monkeypatch, *runs, at=0)
    moments = sample(range(1, steps + 1), 3)
    record_property("interleavings", len(moments))
    for at in moments:
        world.reset()
        saved.clear(), saved.update(world.saved)
        try:
            interrupted(monkeypatch, *runs, at=at)
            check_nothing_is_lost(world, saved)
            assert KEY not in call("log").output + call("lost", "--all").output or codes["erase"]
            if other == "backup":
                assert "Baking" in call("lost").stdout
            check_the_next_run_finishes(world, saved)
        except AssertionError as error:
            error.add_note(f"The other run came at step {at} of {steps}.")
            raise
