"""Any sequence of edits and commands, against a plain model of the history.

The model sees Ark only through the JSON of its commands and the files of the home. A failure
lists the steps that led to it, and its seed repeats it. With ARK_SOAK=1 there are many more seeds.
"""

import random
import shlex
from dataclasses import dataclass, field

import pytest

from ark.text import DAY
from tests.faults.faulty import SOAK
from tests.history import plain_home as plain
from tests.history.plain_home import CHAT, CONFIG, CONFLICT, JOB, KEY, MEMORY, SKILL, SOUL, kind_of
from tests.retention.conftest import clock  # noqa: F401
from tests.support.inprocess import call

SEEDS, STEPS = (range(400), 80) if SOAK else (range(8), 60)
LONG_CHAT = 100  # Losing this many messages is an alert.
WHOLE = ""  # stands for all the parts of an item
MIXED = "Ark's work, mixed with edits that no snapshot has seen"


@dataclass
class Change:
    id: str
    snapshot: str
    time: float
    name: str
    old: dict | None
    new: dict | None
    may_have_expired: bool = False
    was_reverted: bool = False


@dataclass(eq=False)
class Harm:
    """A loss, or the return of something that the user took out."""

    name: str
    parts: dict  # that were lost, or that returned
    is_return: bool = False
    change: Change | None = None  # that made it return
    is_certain: bool = True  # A small loss raises an alert only if it adds up with others.

    def stands(self, home):
        kind, now = kind_of(self.name), home.get(self.name)
        if self.is_return:
            return any(holds(home, self.name, *part) for part in self.parts.items())
        if now is None:
            return True
        if kind in (SKILL, JOB):  # Another that has taken its name does not bring it back.
            return now["body"] != self.parts["body"] or len(self.parts.keys() - now.keys()) >= 3
        return kind in (SOUL, CONFIG, CHAT) and not self.parts.keys() <= now.keys()


@dataclass(eq=False)
class Act:
    """A restore, a revert or a dismissal."""

    time: float
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)
    mended: list = field(default_factory=list)
    rejects: dict = field(default_factory=dict)  # what was there, by item and part
    admits: set = field(default_factory=set)
    may_have_expired: bool = False


def holds(home, name, part, content):
    """A skill, a job, a config key and a file are known by name, and the rest by their text."""
    if name not in home:
        return False
    if part == WHOLE:
        return kind_of(name) in (SKILL, JOB) or home[name] == content
    return home[name].get(part) == content if name == SOUL else part in home[name]


class Agent:
    def __init__(self, folder, clock, seed):  # noqa: F811
        self.folder, self.clock, self.chance = folder, clock, random.Random(seed)
        self.steps, self.home, self.moments = [], {}, 0
        self.saved, self.snapshots, self.changes = {}, {}, []
        self.harms, self.accepted, self.acts = [], [], []
        self.ever_gone, self.once_lost = set(), set()
        self.left = {}  # by item, each form in which Ark has left it since it was last saved
        self.put(SOUL, self.make(SOUL))
        self.put(CONFIG, self.make(CONFIG))
        for kind in [MEMORY] * 8 + [SKILL, JOB, KEY, CHAT] * 2:
            self.add(kind)
        self.backup()

    def ark(self, *arguments, code=0):
        self.steps.append(f"ark {shlex.join(arguments)}")
        return call(*arguments, "--json", code=code).json

    def words(self, number=1):
        def word():
            return "".join(self.pick("bdfgklmnprstvz") + self.pick("aeiou") for _ in range(4))

        return " ".join(word() for _ in range(number))

    def pick(self, choices):
        return self.chance.choice(list(choices)) if choices else None

    def names(self, *kinds):
        return sorted(name for name in self.home if kind_of(name) in kinds)

    @property
    def rejected(self):
        found = {}
        for act in self.acts:
            found = {mark: it for mark, it in found.items() if mark not in act.admits} | act.rejects
        return found

    def rejected_in(self, home):
        return {mark for mark, content in self.rejected.items() if holds(home, *mark, content)}

    # What the agent and the user do to the home.

    def put(self, name, parts):
        earlier = self.home.get(name)
        self.steps.append(f"{name}: {str(parts)[:900]}")
        if parts is None:
            del self.home[name]
            self.ever_gone.add(name)
        else:
            self.home[name] = parts
        plain.write(self.folder, self.home, name, earlier)

    def make(self, kind):
        words = self.words
        if kind == CHAT:
            return self.messages(self.pick([3, LONG_CHAT + 1]))
        return {
            SOUL: {f"line{number}": words(8) for number in range(4)},
            CONFIG: {f"opt{words()}": words() for _ in range(8)},
            MEMORY: {"head": words(), "body": words(9), "tail": words()},
            SKILL: {"body": words(40), "step": words(8), words(): words(), words(): words()},
            JOB: {"body": words(12), "model": words(), "deliver": words()},
            KEY: {"value": words()},
        }[kind]

    def messages(self, number):
        self.moments += number
        return {f"{self.moments - n:06}": self.words() for n in range(number)}

    def add(self, kind=None):
        kind = kind or self.pick([MEMORY, MEMORY, SKILL, JOB, KEY, CHAT])
        self.put(kind + self.words(), self.make(kind))

    def some_item(self, *kinds):
        """Prefer what has changed before, so that changes pile up on one item."""
        names = self.names(*kinds)
        again = [c.name for c in self.changes[-8:] if c.name in names]
        return self.pick(self.pick([names, again or names]))

    def edit(self):
        """Change the last word of one part."""
        name = self.some_item(MEMORY, SOUL, CONFIG, SKILL, JOB, KEY)
        parts = self.home[name]
        if part := self.pick(sorted(parts.keys() - {"body"})):
            self.put(name, parts | {part: " ".join([*parts[part].split()[:-1], self.words()])})

    def add_part(self):
        name = self.some_item(SOUL, CONFIG, SKILL, CHAT)
        parts = self.home[name]
        if name == SOUL and parts:
            self.put(name, parts | {self.words(): self.words(8)})
        elif name == CONFIG and parts:
            self.put(name, parts | {f"opt{self.words()}": self.words()})
        elif kind_of(name) == SKILL:
            self.put(name, parts | {self.words(): self.words()})
        elif kind_of(name) == CHAT:
            self.put(name, parts | self.messages(2))

    def remove_part(self):
        """Remove too little for an alert: one config key, or one small file of a skill."""
        name = self.some_item(CONFIG, SKILL)
        parts, saved = self.home[name], self.saved.get(name, {})
        if saved.keys() <= parts.keys() and len(parts) > 3:
            part = self.pick(sorted(parts.keys() - {"body", "step"}))
            self.put(name, {key: text for key, text in parts.items() if key != part})

    def lose(self):
        name = self.some_item(MEMORY, SOUL, CONFIG, SKILL, JOB, KEY, CHAT)
        kind = kind_of(name)
        if kind in (SOUL, CONFIG):
            self.put(name, {})
        elif kind == MEMORY:
            entries = self.names(MEMORY)
            for entry in self.chance.sample(entries, 3) if len(entries) > 4 else ():
                self.put(entry, None)
        elif kind == CHAT and self.pick([True, False]):
            first = min(self.home[name])
            self.put(name, {first: self.home[name][first]})
        else:
            self.put(name, None)

    def create_again(self):
        """Put a lost item back by hand, or make another under its name."""
        gone = [c for c in self.changes if c.old and c.name not in self.home | self.saved]
        if change := self.pick([c for c in gone if kind_of(c.name) != CHAT]):
            kind = kind_of(change.name)
            is_same = kind == MEMORY or self.pick([True, False])
            self.put(change.name, change.old if is_same else self.make(kind))

    def plant_again(self):
        for (name, part), content in self.rejected.items():
            if part == WHOLE and name not in self.home | self.saved:
                self.put(name, content)
                break
            if part != WHOLE and self.home.get(name) and part not in self.home[name]:
                self.put(name, self.home[name] | {part: content})
                break

    def jump(self):
        days = self.pick([0.1, 2, 2, 20, 200, -0.1, -3, -40])
        self.steps.append(f"the clock jumps by {days} days")
        self.clock.advance(days * DAY)

    # Saving.

    def checkpoint(self):
        self.backup("--checkpoint")

    def backup(self, *options):
        def is_read(name):
            return not options or kind_of(name) != CHAT

        result, before = self.ark("backup", *options), self.saved
        self.saved = {n: p for n, p in self.home.items() if is_read(n)}
        self.saved |= {n: p for n, p in before.items() if not is_read(n)}
        names, snapshot = plain.differing(before, self.saved), result["snapshot"]
        self.snapshots[snapshot] = self.saved
        self.harms = [h for h in self.harms if not is_read(h.name) or h.stands(self.saved)]
        if names:
            (version,) = self.ark("log", "--limit", "1")["versions"]
            assert version["snapshot"] == snapshot
            # What went and came back may differ in the order of its parts, or in their ids.
            same = self.left.keys() - set(names)
            rows = [row for row in version["changes"] if row["piece"] != "files"]
            rows = [row for row in rows if self.named_in(row) not in same]
            told = {self.named_in(row): row for row in rows}
            assert sorted(map(self.named_in, rows)) == names
            for name, row in told.items():
                old, new = before.get(name), self.saved.get(name)
                self.changes.append(Change(row["id"], snapshot, self.clock(), name, old, new))
            self.judge(before, told)
        self.left = {name: forms for name, forms in self.left.items() if not is_read(name)}
        self.check_alerts(result["alerts"], is_read)

    def named_in(self, row):
        return plain.name_in(row["lines"][0][1:] if row["piece"] == "memory" else row["name"])

    def judge(self, before, told):
        """Check who is said to have made each new change, and note the harm that it did."""
        lost = []
        for name, row in told.items():
            old, new, forms = before.get(name), self.saved.get(name), self.left.get(name, [])
            by = row["cause"]["by"]
            if kind_of(name) == CHAT and forms:  # Ark cannot tell its messages from later ones.
                only_grew = (old or {}).keys() <= (new or {}).keys()
                assert by == "ark" or forms[-1] != new or not only_grew, row
            elif new not in forms or new == forms[-1]:
                assert by == ("ark" if new in forms else "unknown"), row
            if by == "ark":
                assert row["level"] is None, row
                continue
            gone = {part: text for part, text in (old or {}).items() if part not in (new or {})}
            is_wiped = not new or (name == CONFIG and 4 * len(gone) >= 3 * len(old or ()))
            if gone and (is_wiped or kind_of(name) == CHAT):
                lost.append(Harm(name, gone))
            elif old and forms:  # The user's edit and Ark's work have made one change together.
                self.harms.append(Harm(name, old, is_certain=False))
            marks = self.rejected_in(self.saved) - self.rejected_in(before)
            if back := {p: self.rejected[n, p] for n, p in marks if n == name}:
                change = next(c for c in reversed(self.changes) if c.name == name)
                self.harms.append(Harm(name, back, is_return=True, change=change))
        for harm in lost:
            if kind_of(harm.name) == MEMORY:
                harm.is_certain = sum(kind_of(other.name) == MEMORY for other in lost) >= 3
            elif kind_of(harm.name) == CHAT:
                harm.is_certain = len(harm.parts) >= LONG_CHAT
        self.harms += lost
        self.once_lost |= {harm.name for harm in lost}

    def told_by(self, *alerts):
        return {(plain.name_in(n), a["reason"] == "returned") for a in alerts for n in a["names"]}

    def check_alerts(self, alerts, is_read):
        told, rejected = self.told_by(*alerts), self.rejected_in(self.saved)
        for harm in self.harms:
            if harm.is_return and not any((harm.name, part) in rejected for part in harm.parts):
                self.harms = [other for other in self.harms if other is not harm]
            elif kind_of(harm.name) == SKILL and harm.name in self.saved and not harm.is_return:
                harm.is_certain &= self.saved[harm.name]["body"] != harm.parts["body"]
            elif kind_of(harm.name) == CHAT:  # Ark judges a chat that is partly back by its length.
                harm.is_certain &= 2 * len(self.saved.get(harm.name, ())) <= len(harm.parts)
        possible = {(h.name, h.is_return) for h in self.harms}
        # An item that is missing again may be told of under the change that first lost it.
        possible |= {(name, False) for name in self.once_lost - self.saved.keys()}
        certain = {(h.name, h.is_return) for h in self.harms if h.is_certain and is_read(h.name)}
        assert not certain - told, f"No alert tells of {certain - told}: {alerts}"
        needless = {(name, is_return) for name, is_return in told - possible if is_read(name)}
        assert not needless, f"No harm stands for {needless}: {alerts}"

    def prune(self):
        self.ark("prune", "--now", "--yes")
        now = self.clock()
        for act in self.acts:
            act.may_have_expired |= now - act.time > 29 * DAY
        for change in self.changes:  # Only the oldest end of the history expires.
            if now - change.time < 364 * DAY and not change.may_have_expired:
                break
            change.may_have_expired = True
        versions = self.ark("log", "--limit", "1000")["versions"]
        logged = {row["id"] for version in versions for row in version["changes"]}
        assert not [c for c in self.changes if c.id not in logged and not c.may_have_expired]
        kept = {snapshot["id"] for snapshot in self.ark("list")["snapshots"]}
        self.snapshots = {key: home for key, home in self.snapshots.items() if key in kept}

    # Bringing back, taking back and accepting.

    def alerts(self):
        return self.ark("status", code=(0, 3))["alerts"]

    def dismiss(self):
        if alert := self.pick(self.alerts()):
            self.ark("dismiss", alert["id"])
            told = self.told_by(alert)
            known = [*self.harms, *(harm for act in self.acts for harm in act.mended)]
            harms = [harm for harm in known if (harm.name, harm.is_return) in told]
            for harm in harms:  # Two harms to one item may be in two alerts.
                harm.is_certain = False
                if all(other is harm or other.name != harm.name for other in harms):
                    self.harms = [other for other in self.harms if other is not harm]
                    self.accepted.append(harm)
            for act in self.acts:  # These may have been part of the same alert.
                for harm in act.mended:
                    harm.is_certain = False
            admits = {(h.name, part) for h in harms if h.is_return for part in h.parts}
            self.acts.append(Act(self.clock(), admits=admits & self.rejected_in(self.saved)))

    def change_home(self, *arguments, code=0):
        before, result = self.home, self.ark(*arguments, "--yes", code=code)
        self.home = plain.read(self.folder)
        self.ever_gone |= before.keys() - self.home.keys()
        for name in plain.differing(before, self.home):
            self.steps.append(f"  -> {name}: {str(self.home.get(name))[:900]}")
            self.left.setdefault(name, []).append(self.home.get(name))
            lacking = self.saved.get(name, {}).keys() - before.get(name, {}).keys()
            is_other_entry = kind_of(name) == MEMORY and before.get(name) != self.saved.get(name)
            if lacking - self.home[name].keys() if name in self.home else is_other_entry:
                self.left[name].append(MIXED)
        return before, result

    def act(self, *arguments, code=0, added=()):
        """`added` are the changes whose additions are rejected if this takes them out."""
        before, result = self.change_home(*arguments, code=code)
        if result.get("applied"):
            earlier = [h for act in self.acts for h in act.mended if not h.stands(before)]
            mended = [h for h in self.harms if not h.stands(self.home) and h not in earlier]
            admits = self.rejected_in(self.home) - self.rejected_in(before)
            act = Act(self.clock(), before, dict(self.home), mended, admits=admits)
            for c in added:
                parts = {p: text for p, text in (c.new or {}).items() if p not in (c.old or {})}
                for part, content in ({WHOLE: c.new} if c.old is None else parts).items():
                    was, now = (holds(home, c.name, part, content) for home in (before, self.home))
                    act.rejects |= {(c.name, part): content} if was and not now else {}
            self.acts.append(act)
        return before, result

    def revertible(self):
        """The first snapshot's changes are left out, since reverting them empties the home."""
        first = self.changes[0].snapshot
        return [c for c in self.changes if c.snapshot != first and not c.may_have_expired]

    def revert(self):
        changes = self.revertible()
        if not (change := self.pick(self.pick([changes, changes[-5:]]))):
            return
        name, old, new = change.name, change.old, change.new
        live = self.home.get(name)
        expected = plain.reverted(name, old, new, live)
        before, result = self.act("revert", change.id, code=(0, 2), added=[change])
        now = self.home.get(name)
        assert set(plain.differing(before, self.home)) <= {name}
        if expected == CONFLICT:
            assert now == live
            # An entry that went and came back in another form is a new entry to Ark.
            is_new = kind_of(name) == MEMORY and name in self.ever_gone
            assert result["plan"]["conflicts"] or change.was_reverted or is_new, result
        elif not (change.was_reverted and now == live):  # An edit is merged out only once.
            assert now == expected and not result["plan"]["conflicts"], (expected, result)
        change.was_reverted |= expected != CONFLICT

    def restore_all(self):
        self.restore(
            ["restore", "all"], {(h.name, h.is_return) for h in self.harms if h.is_certain}
        )

    def follow_alert(self):
        if alert := self.pick(self.alerts()):
            if alert["reason"] != "returned":
                self.restore(shlex.split(alert["command"])[1:], self.told_by(alert))
            else:
                self.restore(["revert", alert["id"], "--prefer", "earlier"], self.told_by(alert))

    def restore(self, arguments, told):
        harms = [h for h in self.harms if (h.name, h.is_return) in told and h.stands(self.home)]
        is_named = ":" in arguments[1] or arguments[1].endswith((SOUL, CONFIG))
        rejected, harmed = self.rejected, {harm.name for harm in self.harms}
        added = [harm.change for harm in harms if harm.change and arguments[0] == "revert"]
        before, _ = self.act(*arguments, added=added)
        self.check_nothing_went(before, but=harmed | set(plain.differing(before, self.saved)))
        if not is_named:
            self.check_nothing_returned(before, rejected)
        for harm in harms:
            oldest = next(other for other in harms if other.name == harm.name)
            if harm.is_return or not any(name == harm.name for name, _ in rejected):
                is_due = harm is oldest and (harm.is_certain or kind_of(harm.name) != CHAT)
                assert not (is_due and harm.stands(self.home)), harm

    def restore_snapshot(self):
        snapshot, rejected = self.pick(self.snapshots), self.rejected
        before, _ = self.act("restore", "all", snapshot)
        self.check_nothing_went(before)
        self.check_nothing_returned(before, rejected)
        for name in self.snapshots[snapshot]:
            if name not in before and not any(name == other for other, _ in rejected):
                assert name in self.home, name

    def check_nothing_went(self, before, but=()):
        for name in before.keys() - set(but):
            assert before[name].items() <= self.home[name].items(), name

    def check_nothing_returned(self, before, rejected):
        for mark, content in rejected.items():
            assert holds(before, *mark, content) or not holds(self.home, *mark, content), mark

    def undo(self):
        act = next((act for act in reversed(self.acts) if act.before), None)
        if act is None or act.may_have_expired or self.clock() - act.time > 29 * DAY:
            return
        before, _ = self.change_home("undo")
        self.acts.remove(act)
        expected = dict(before)
        for name in plain.differing(act.before, act.after):
            is_extended = kind_of(name) == CHAT and name in act.before
            if before.get(name) == act.after.get(name) and not is_extended:
                expected[name] = act.before.get(name)
            elif kind_of(name) == SKILL:  # It may be undone in the files that were not edited.
                edits = before.get(name, {}).items() - act.after.get(name, {}).items()
                assert edits <= self.home.get(name, {}).items()
                expected[name] = self.home.get(name)
                if name in act.before and before.get(name) != self.home.get(name):
                    self.left[name].insert(0, act.before[name])
                if before.get(name) != self.saved.get(name):
                    self.left.setdefault(name, []).append(MIXED)
        expected = {name: parts for name, parts in expected.items() if parts is not None}
        assert not plain.differing(self.home, expected)
        self.harms += [h for h in act.mended if h not in (*self.harms, *self.accepted)]

    def unwind(self):
        """Take back snapshot after snapshot, and find each saved version of each item again."""
        self.backup()
        for snapshot in list(self.snapshots)[:-1]:
            self.ark("forget", snapshot, "--now", "--yes", code=(0, 1))
        self.prune()
        changes = self.revertible()
        for snapshot in dict.fromkeys(change.snapshot for change in reversed(changes)):
            self.change_home("revert", snapshot, "--prefer", "earlier")
            for change in (change for change in changes if change.snapshot == snapshot):
                now = self.home.get(change.name)
                if kind_of(change.name) == CHAT:
                    assert (change.old or {}).items() <= (now or {}).items(), change
                else:
                    assert now == change.old, change


WEIGHTS = {
    Agent.edit: 8,
    Agent.add: 4,
    Agent.add_part: 4,
    Agent.remove_part: 2,
    Agent.lose: 5,
    Agent.create_again: 2,
    Agent.plant_again: 2,
    Agent.jump: 3,
    Agent.backup: 8,
    Agent.checkpoint: 4,
    Agent.prune: 1,
    Agent.dismiss: 1,
    Agent.revert: 8,
    Agent.restore_all: 1,
    Agent.follow_alert: 2,
    Agent.restore_snapshot: 2,
    Agent.undo: 3,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_history_agrees_with_a_plain_model(seed, scratch, clock, record_property):  # noqa: F811
    agent = Agent(scratch.home, clock, seed)
    try:
        for step in agent.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
            step(agent)
        agent.unwind()
    except AssertionError as error:
        error.add_note("\n".join(["These steps led there:", *agent.steps]))
        raise
    record_property("steps", STEPS)
