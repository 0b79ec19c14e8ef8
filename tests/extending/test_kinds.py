"""What every kind of piece promises. The toy kind "recipes" shows that a kind is one module."""

import json
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from ark.hermes import plugin_table
from ark.hermes.kinds import KINDS
from ark.hermes.kinds.sessions import Sessions
from ark.plugin import kinds as plugins_kinds
from tests.support import homes
from tests.support.inprocess import call

OLD = "The zucchini bed lies by the north wall, and is watered at dawn on each dry day."
NEW = OLD.replace("north", "south")


class Sample(NamedTuple):
    """One item. `write(home, text)` creates or edits it, and `place` goes when it is lost."""

    place: str
    write: object
    brain: bool = True


def file(place, form="{}", top=None, **traits):
    def write(home, text):
        homes.write(home / place, form.format(text))

    return Sample(top or place, write, **traits)


def write_job(home, text):
    homes.set_jobs(home, [homes.job("water", prompt=text)])


def write_chat(home, text):
    if not (home / "state.db").exists():
        homes.add_chat(home, "chat")
    homes.sql(home, "UPDATE sessions SET title = ?", text)


SAMPLES = {
    "memory": file("memories/MEMORY.md"),
    "soul": file("SOUL.md"),
    "config": file("config.yaml", "note: {}\n"),
    "secrets": file(".env", 'NOTE="{}"\n'),
    "skills": file("skills/bed/SKILL.md", "---\nname: bed\n---\n{}", "skills/bed"),
    "cron": Sample("cron/jobs.json", write_job),
    "sessions": Sample("state.db", write_chat, brain=False),
    "plugins": file("plugins/bed/a.py", top="plugins/bed"),
    "scripts": file("scripts/bed.py"),
    "hooks": file("hooks/bed/handler.py", top="hooks/bed"),
    "recipes": file("kitchen/recipes/soup.md"),
}


class Subject:
    def __init__(self, name, home, run):
        self.name, self.home, self.run, self.sample = name, home, run, SAMPLES[name]

    def write(self, text):
        self.sample.write(self.home, text)

    def lose(self):
        path = self.home / self.sample.place
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def holds(self, text):
        path = self.home / self.sample.place
        return any(text.encode() in p.read_bytes() for p in (path, *path.glob("*")) if p.is_file())

    def changes(self, *arguments):
        found = self.run("diff", *arguments, "--json").json["changes"]
        return [(change["piece"], change["change"]) for change in found]


@pytest.fixture(params=SAMPLES)
def kind(request, scratch):
    run = call if request.param in KINDS else request.getfixturevalue("extended")
    homes.write(scratch.home / "workspace/other.txt", "This belongs to no kind.")
    subject = Subject(request.param, scratch.home, run)
    subject.write(OLD)
    run("backup")
    return subject


def test_every_kind_has_a_sample_here():
    assert KINDS.keys() == SAMPLES.keys() - {"recipes"}


def test_an_edit_is_shown_saved_and_never_overwritten(kind):
    kind.write(NEW)
    assert kind.changes() == kind.changes("--piece", kind.name) == [(kind.name, "changed")]
    checkpoint = kind.run("backup", "--checkpoint", "--json").json
    assert checkpoint["unchanged"] is not kind.sample.brain
    kind.run("restore", "all", "--yes")
    assert kind.holds(NEW) and not kind.holds(OLD)


def test_a_lost_item_is_listed_found_restored_and_undone(kind):
    assert kind.run("ls", kind.name, "--json").json["items"]
    kind.lose()
    assert kind.changes() == [(kind.name, "removed")]
    found = [match["piece"] for match in kind.run("find", "zucchini", "--json").json["matches"]]
    assert found == [kind.name]
    kind.run("restore", kind.name, "--yes")
    assert kind.holds(OLD)
    kind.run("undo", "--yes")
    assert not kind.holds(OLD)


WATCH = """
import sys
from ark.hermes import plugin_table
from ark.hermes.fingerprint import Fingerprints
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
print(Fingerprints().take(HomeRules(Home.at(sys.argv[1]))), plugin_table.render().decode())
"""


def test_the_daemon_and_the_plugin_watch_the_brain_and_no_more(kind, _extended_package):
    def look():
        command = [sys.executable, "-c", WATCH, kind.home]
        return subprocess.check_output(command, cwd=_extended_package, text=True).split(" ", 1)

    before, table = look()
    kind.write(NEW + " It has grown.")
    assert (look()[0] != before) is kind.sample.brain
    row = json.loads(table[table.index("{") : table.rindex(";")])[kind.name]
    watched = [*row["files"], *row["folders"], "cron/jobs.json"]  # The plugin reads jobs itself.
    assert kind.sample.place.startswith(tuple(watched)) is kind.sample.brain


def test_the_table_in_the_plugins_source_agrees_with_the_kinds():
    table = plugin_table.render().decode()
    current = json.loads(table[table.index("{") : table.rindex(";")])
    assert {name: current[name] for name in plugins_kinds.KINDS} == plugins_kinds.KINDS


def test_the_wording_of_a_plan_decides_nothing(scratch, monkeypatch):
    def reworded(*arguments):
        return (replace(each, detail="in other words") for each in merge(*arguments))

    merge, home = Sessions.merge, homes.make_home(scratch.home, profile=False)
    monkeypatch.setattr(Sessions, "merge", reworded)
    call("backup")
    homes.sql(home, "DELETE FROM messages WHERE content = 'Feed it twice a day.'")
    assert "in other words" in call("restore", "session:chat-1", "--yes").stdout
    call("undo", "--yes")
    assert homes.sql(home, "SELECT count(*) FROM messages WHERE session_id = 'chat-1'") == [(2,)]
