"""Any sequence of edits and commands, against plain copies."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from ark.hermes.layout import BRAIN
from tests.faults.faulty import SOAK, restored, state
from tests.support import homes
from tests.support.inprocess import call

FILES = st.sampled_from(["workspace/a", "workspace/deep/b", "scripts/c", "SOUL.md"])
NUMBERS = st.integers(0, 3)
FACTS = ["Tea at four.", "Boiler code 7781.", "Mara's birthday is in June.", "Prefers vim."]


def is_brain(place):
    return any(place == top or place.startswith(f"{top}/") for top in BRAIN)


class Agent(RuleBasedStateMachine):
    steps_taken = 0

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=os.environ["HOME"]))
        self.home = homes.make_home(self.root / "home", profile=False)
        os.environ.update(HERMES_HOME=str(self.home), ARK_DIR=str(self.root / "ark"))
        self.copies, self.pushed, self.line, self.chats = {}, {}, [], 0
        self.backup()
        call("remote", "add", "usb", self.root / "usb")

    def check_invariants(self, *args):
        Agent.steps_taken += 1
        super().check_invariants(*args)

    @rule(place=FILES, content=st.none() | st.text("abc\n", max_size=300))
    def edit_file(self, place, content):
        if content is None:
            (self.home / place).unlink(missing_ok=True)
        else:
            homes.write(self.home / place, content)

    @rule(facts=st.lists(st.sampled_from(FACTS), unique=True))
    def rewrite_memory(self, facts):
        homes.set_memory(self.home, facts, "USER.md")

    @rule(number=NUMBERS, category=st.sampled_from(["one", "two", None]))
    def add_move_or_delete_skill(self, number, category):
        for folder in self.home.glob(f"skills/*/skill-{number}"):
            shutil.rmtree(folder)
        if category:
            homes.add_skill(self.home, f"skill-{number}", category)

    @rule(length=st.integers(1, 3000))
    def chat(self, length):
        self.chats += 1
        homes.add_chat(self.home, f"new-{self.chats}", messages=["word " * length])

    @rule(number=NUMBERS)
    def delete_chat(self, number):
        for chat in list(homes.get_chats(self.home))[number : number + 1]:
            homes.delete_chat(self.home, chat)

    def _saved(self, snapshot, copy):
        assert self.copies.setdefault(snapshot, copy) == copy
        self.line += [snapshot] * (snapshot not in self.line)

    @rule()
    def backup(self):
        self._saved(call("backup", "--no-push", "--json").json["snapshot"], state(self.home))

    @rule()
    def checkpoint(self):
        carried = {p: it for p, it in self.copies[self.line[-1]].items() if not is_brain(p)}
        copy = carried | {p: it for p, it in state(self.home).items() if is_brain(p)}
        self._saved(call("backup", "--checkpoint", "--no-push", "--json").json["snapshot"], copy)

    def _restore(self, undo, *arguments):
        before = state(self.home)
        applied = call("restore", *arguments, "--yes", "--json").json["applied"]
        after = state(self.home)
        assert call("restore", *arguments, "--dry-run", "--json").json["plan"]["empty"]
        if undo and applied:
            call("undo", "--yes")
            assert state(self.home) == before
        return before, after

    @rule(number=st.integers(0, 9), undo=st.booleans())
    def restore_exactly(self, number, undo):
        snapshot = self.line[number % len(self.line)]
        assert self._restore(undo, "all", snapshot, "--exact")[1] == self.copies[snapshot]

    @rule(piece=st.sampled_from(["all", "memory", "skills", "sessions"]), undo=st.booleans())
    def restore_what_was_lost(self, piece, undo):
        before, after = self._restore(undo, piece)
        assert before["state.db"].items() <= after["state.db"].items()
        entries = [set(s["memories/USER.md"][1].split("\n§\n".encode())) for s in (before, after)]
        assert entries[0] - {b""} <= entries[1]
        for place in before.keys() - {"state.db", "memories/USER.md", "SOUL.md"}:
            assert after[place] == before[place] or before[place][1] == b""

    @precondition(lambda self: len(self.line) > 1)
    @rule(number=st.integers(0, 9))
    def forget(self, number):
        snapshot = self.line.pop(number % (len(self.line) - 1))
        call("forget", snapshot, "--now", "--yes")
        del self.copies[snapshot]

    @rule(where=st.sampled_from([(), ("--remote", "usb")]))
    def prune(self, where):
        if self.pushed or not where:
            call("prune", "--now", "--yes", *where)

    @rule()
    def push(self):
        call("push")
        self.pushed |= self.copies

    @rule()
    def lose_the_cache(self):
        shutil.rmtree(self.root / "ark/cache", ignore_errors=True)

    def teardown(self):
        for copies, where in ((self.copies, ()), (self.pushed, ("--remote", "usb"))):
            if copies:
                call("verify", *where)
            for snapshot, copy in copies.items():
                assert restored(snapshot, self.root / "out", *where) == copy
        shutil.rmtree(self.root)


def test_every_kept_snapshot_restores_to_its_plain_copy(record_property):
    run_state_machine_as_test(
        Agent,
        settings=settings(
            max_examples=150 if SOAK else 8,
            stateful_step_count=30,
            derandomize=not SOAK,
            deadline=None,
            database=None,
            phases=["generate"],
            suppress_health_check=list(HealthCheck),
        ),
    )
    record_property("steps", Agent.steps_taken)
