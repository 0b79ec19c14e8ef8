"""Backup, push, restore, undo, prune, repair and recover, struck at each file and store step.

By default a seeded sample of the steps is struck. With ARK_SOAK=1 every one is.
"""

import random
import shutil
import time
from dataclasses import dataclass, field

import pytest

from tests.faults.faulty import KILLED, SOAK, restored, run_forked, state
from tests.support import homes
from tests.support.inprocess import call

STORE, DATABASE, LOG = "workspace/vectors", "workspace/stats.duckdb", "workspace/stats.duckdb.wal"


@dataclass
class World:
    root: object
    home: object
    spare: object
    command: tuple = ()
    saved: dict = field(default_factory=dict)  # what each reported snapshot must restore to
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)

    def backup(self, *options):
        snapshot = call("backup", "--json", *options).json["snapshot"]
        self.saved[snapshot] = state(self.home)
        return snapshot

    def freeze(self, *command):
        """Keep this state to return to, and see what the command does when nothing strikes."""
        self.command, self.before = command, state(self.home)
        shutil.copytree(self.root, self.spare / "frozen", symlinks=True)
        started = time.monotonic()
        code, _, steps = run_forked(command, self.root)
        assert code == 0
        self.after = state(self.home)
        return steps, time.monotonic() - started

    def reset(self):
        shutil.rmtree(self.root)
        shutil.copytree(self.spare / "frozen", self.root, symlinks=True)

    def check_units(self, now):
        """A store is old, new or briefly away. A log is never beside another version's pages."""
        stores = [
            {place: it for place, it in side.items() if place.startswith(f"{STORE}/")}
            for side in (now, self.before, self.after)
        ]
        assert stores[0] in (*stores[1:], {})
        pairs = [(side.get(DATABASE), side.get(LOG)) for side in (now, self.before, self.after)]
        assert LOG not in now or pairs[0] in pairs[1:]

    def check(self, code, printed):
        assert code in (0, 1, 3, KILLED), printed
        now, saved = state(self.home), dict(self.saved)
        self.check_units(now)
        # A recovery that cannot read the newest snapshot takes an earlier one, and says which.
        is_partial = self.command[0] == "recover" and code == 3
        aim = saved[printed["snapshot"]] if is_partial else self.after
        for place in {*self.before, *aim, *now}:
            versions = self.before.get(place), aim.get(place)
            if place.startswith((STORE, LOG)):
                continue
            if place == "state.db" and versions[0] is not None:  # merged in several transactions
                for chat in versions[0].keys() & versions[1].keys():
                    assert now[place][chat] == versions[0][chat]
            elif place == "state.db" or place not in now or now[place][0] != "folder":
                assert now.get(place) in versions, place
        if code == 0:
            assert now == self.after
            if self.command[0] == "backup":
                saved[printed["snapshot"]] = now

        # An undo that was finished by the next command leaves nothing more to undo.
        again = call(*self.command, "--json", code=(0, 1) if self.command[0] == "undo" else 0)
        assert state(self.home) == self.after, again.output
        assert not list(self.home.rglob(".ark-tmp-*"))
        if self.command[0] == "backup":
            saved[again.json["snapshot"]] = self.after
        where = ("--remote", "usb") if self.command[0] == "push" else ()
        call("verify", *where)
        for snapshot, expected in saved.items():
            assert restored(snapshot, self.spare / "out", *where) == expected


def live_on(home):
    homes.set_memory(home, ["Learned after the wipe."], "USER.md")
    shutil.rmtree(home / "skills/general/weather")
    homes.add_skill(home, "newer")
    homes.delete_chat(home, "chat-1")
    homes.add_chat(home, "chat-3", "Newer")
    homes.write(home / "workspace/plan.md", "Changed.")
    homes.write(home / "workspace/large", random.Random(1).randbytes(1_500_000))


def write_units(home, version):
    shutil.rmtree(home / STORE, ignore_errors=True)
    for place in (DATABASE, LOG, f"{STORE}/CURRENT", f"{STORE}/MANIFEST-{version}"):
        homes.write(home / place, f"{place} in version {version}")


def prepare(world, operation):
    if operation in ("units", "undo-units"):
        write_units(world.home, 1)
        world.backup()
        write_units(world.home, 22)
        command = "restore", "file:workspace", "latest", "--exact", "--yes"
        if operation == "units":
            return command
        call(*command)
        return "undo", "--yes"
    world.backup()
    live_on(world.home)
    if operation == "backup":
        return ("backup",)
    if operation == "restore":
        return "restore", "all", "--yes"
    if operation == "exact":
        return "restore", "all", "latest", "--exact", "--yes"
    if operation == "undo":
        call("restore", "all", "--yes")
        return "undo", "--yes"
    world.backup()
    if operation == "prune":
        (world.home / "workspace/large").unlink()
        second = list(world.saved)[-1]
        world.backup()
        call("forget", second, "--now", "--yes")
        del world.saved[second]
        return "prune", "--now", "--yes"
    call("remote", "add", "usb", world.root / "usb")
    if operation == "push":
        return ("push",)
    call("push")
    if operation == "recover":
        for folder in (world.root / "ark", world.home):
            shutil.rmtree(folder)
        world.home.mkdir()
        return "recover", world.root / "usb", "--yes"
    largest = max((world.root / "ark/repository/packs").iterdir(), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-100])
    return ("repair",)


OPERATIONS = ["backup", "push", "restore", "exact", "undo", "prune", "repair", "recover"]
OPERATIONS += ["units", "undo-units"]


@pytest.fixture
def world(scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("ARK_PASSPHRASE", "dummy passphrase")
    homes.make_home(scratch.home, profile=False)
    return World(scratch.home.parent, scratch.home, tmp_path)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_fault_at_any_step_loses_nothing_and_needs_no_help(world, operation, record_property):
    steps, _ = world.freeze(*prepare(world, operation))
    strikes = [(at, how) for at in range(1, steps + 1) for how in ("kill", "fail", "full")]
    if not SOAK:
        strikes = random.Random(operation).sample(strikes, 8)
    record_property("faults", len(strikes))
    for at, how in strikes:
        world.reset()
        code, printed, _ = run_forked(world.command, world.root, how=how, at=at)
        try:
            world.check(code, printed)
        except AssertionError as error:
            error.add_note(f"{world.command} met a {how} at step {at} of {steps}: {printed}")
            raise


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_sigkill_at_a_random_time_loses_nothing(world, operation, record_property):
    _, seconds = world.freeze(*prepare(world, operation))
    chance, kills, wanted = random.Random(operation), 0, 29 if SOAK else 2
    while kills < wanted:
        world.reset()
        after = chance.uniform(0, seconds)
        code, printed, _ = run_forked(world.command, world.root, kill_after_seconds=after)
        world.check(code, printed)
        kills += code == KILLED
        seconds *= 1 if code == KILLED else 0.8
    record_property("kills", kills)
