"""Any sequence of edits and commands, against plain copies."""

import os
import shutil
import tempfile
import unicodedata
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from ark.hermes.brain import BRAIN
from tests.faults.faulty import SOAK, restored, state
from tests.support import folding, homes
from tests.support.inprocess import call
from tests.support.third_party import App, commit, commits, git

FILES = st.sampled_from(["workspace/a", "workspace/déep/b", "scripts/c", "SOUL.md"])
RESPELLED = st.sampled_from(["workspace/a", "workspace/déep", "workspace/project", "skills/one"])
NUMBERS = st.integers(0, 3)
FACTS = ["Tea at four.", "Boiler code 7781.", "Mara's birthday is in June.", "Prefers vim."]
SCRIPTS = [
    "INSERT INTO t VALUES (randomblob(9000))",
    "DELETE FROM t; VACUUM",
    "INSERT INTO t VALUES (random()); PRAGMA wal_checkpoint(TRUNCATE)",
]


def is_brain(place):
    return any(place == top or place.startswith(f"{top}/") for top in BRAIN)


def is_explained(place, entry):
    """Whether that line of a plan accounts for a change at the place."""
    if entry["action"] == "keep":
        return False
    if entry["piece"] == "skills":
        own = f"/{entry['name']}/" in f"{place}/" or place.startswith("skills/.")
        return place.startswith("skills/") and own
    name = {"memory": "memories/USER.md", "sessions": "state.db"}.get(entry["piece"], entry["name"])
    return f"{place}/".startswith(f"{name.rstrip('/')}/")


class Agent(RuleBasedStateMachine):
    steps_taken = 0
    disk = None  # a folder on a file system that folds names, if the homes are to lie there

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=os.environ["HOME"]))
        self.home = homes.make_home(Path(tempfile.mkdtemp(dir=self.disk or self.root)), False)
        self.project, self.app = self.home / "workspace/project", App(self.home / "data/app.db")
        self.commit()
        self.write_rows("INSERT INTO t VALUES (random())")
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

    @rule()
    def commit(self):
        commit(self.project, f"After {Agent.steps_taken} steps.")

    @precondition(lambda self: (self.project / ".git").exists())
    @rule(how=st.sampled_from(["pack", "pack", "delete"]))
    def pack_or_delete_the_repository(self, how):
        if how == "pack":
            git(self.project, "gc", "--quiet")
        else:
            shutil.rmtree(self.project / ".git")

    @rule(script=st.sampled_from(SCRIPTS))
    def write_rows(self, script):
        self.app.run(script)

    @rule(delete=st.booleans())
    def kill_the_app(self, delete):
        self.app.kill()
        if delete:
            shutil.rmtree(self.app.path.parent, ignore_errors=True)

    @rule(place=RESPELLED)
    def respell(self, place):
        path = self.home / place
        for name in os.listdir(path.parent) if path.parent.is_dir() else ():
            other = unicodedata.normalize("NFD", name.swapcase())
            if folding.fold(name) == folding.fold(path.name):
                if other not in os.listdir(path.parent):
                    path.with_name(name).rename(path.with_name(other))
                return

    def _folded(self, found):
        """Where names fold, a restore keeps the live spelling, so only the folded names count."""
        return {folding.fold(place): it for place, it in found.items()} if self.disk else found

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
        result = call("restore", *arguments, "--yes", "--json").json
        after = state(self.home)
        self._check_against_the_plan(before, after, result["plan"])
        assert call("restore", *arguments, "--dry-run", "--json").json["plan"]["empty"]
        if undo and result["applied"]:
            plan = call("undo", "--yes", "--json").json["plan"]
            assert state(self.home) == before
            self._check_against_the_plan(after, before, plan)
        return before, after

    def _check_against_the_plan(self, before, after, plan):
        """Nothing changed that no line explains, but for the folders that lead to such things."""
        fold = folding.fold if self.disk else str
        entries = [entry | {"name": fold(entry["name"])} for entry in plan["entries"]]
        changed = [p for p in before.keys() | after.keys() if before.get(p) != after.get(p)]
        for place in changed:
            is_folder = before.get(place, after.get(place)) in (
                ("folder", 0o755),
                ("folder", 0o700),
            )
            if not (is_folder and any(other.startswith(f"{place}/") for other in changed)):
                names = place, fold(place)
                assert any(is_explained(n, entry) for n in names for entry in entries), place
        for folder in self.home.glob("workspace/*/.git"):
            assert commits(folder.parent)

    @rule(number=st.integers(0, 9), undo=st.booleans())
    def restore_exactly(self, number, undo):
        self.app.kill()
        snapshot = self.line[number % len(self.line)]
        after = self._restore(undo, "all", snapshot, "--exact")[1]
        assert self._folded(after) == self._folded(self.copies[snapshot])

    @rule(piece=st.sampled_from(["all", "all", "memory", "skills", "sessions"]), undo=st.booleans())
    def restore_what_was_lost(self, piece, undo):
        self._check_that_nothing_was_lost(*self._restore(undo, piece))

    @rule(number=st.integers(0, 9), undo=st.booleans())
    def restore_what_a_snapshot_has(self, number, undo):
        snapshot = self.line[number % len(self.line)]
        self._check_that_nothing_was_lost(*self._restore(undo, "all", snapshot))

    def _check_that_nothing_was_lost(self, before, after):
        assert before["state.db"].items() <= after["state.db"].items()
        entries = [set(s["memories/USER.md"][1].split("\n§\n".encode())) for s in (before, after)]
        assert entries[0] - {b""} <= entries[1]
        for place in before.keys() - {"state.db", "memories/USER.md", "SOUL.md"}:
            assert after[place] == before[place] or before[place][1] == b""
        stores = tuple(f"{place}/" for place in before if place.endswith("/.git"))
        assert not [place for place in after.keys() - before.keys() if place.startswith(stores)]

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
        self.app.kill()
        for copies, where in ((self.copies, ()), (self.pushed, ("--remote", "usb"))):
            if copies:
                call("verify", *where)
            for snapshot, copy in copies.items():
                assert restored(snapshot, self.root / "out", *where) == copy
        shutil.rmtree(self.home), shutil.rmtree(self.root)


@pytest.mark.timeout(7200 if SOAK else 600)
@pytest.mark.parametrize("folds", [False, True])
def test_every_kept_snapshot_restores_to_its_plain_copy_and_by_its_plan(
    folds, tmp_path, monkeypatch, record_property
):
    monkeypatch.setattr(Agent, "steps_taken", 0)
    with folding.mounted(tmp_path) if folds else nullcontext() as disk:
        monkeypatch.setattr(Agent, "disk", disk)
        run_state_machine_as_test(
            Agent,
            settings=settings(
                max_examples=(50 if SOAK else 3) if folds else (100 if SOAK else 6),
                stateful_step_count=30,
                derandomize=not SOAK,
                deadline=None,
                database=None,
                phases=["generate"],
                suppress_health_check=list(HealthCheck),
            ),
        )
    record_property("steps", Agent.steps_taken)
