"""Causes, judged as a backup judges them, with markers that the real plugin code writes."""

import json
import os
import sqlite3
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from msgspec.structs import replace

from ark.hermes.home import Home
from ark.hermes.version import installed_version, is_newer
from ark.history.calls import calls_under_way, notes_folder
from ark.history.causes import Witness
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.plugin import checkpoints
from ark.plugin.guard import Guard
from ark.plugin.runner import Failure
from ark.repository.model import Cause, Item
from tests.plugin.helpers import (
    ENTRIES,
    install,
    link,
    require_chat_ids,
    small_home,
    write_memory,
    write_skill,
)
from tests.support.inprocess import call as ark_call
from tests.support.programs import ROOT
from tests.support.scripted_llm import call

UNKNOWN = Cause()
MEMORY = Item("entry", "entry", b"", "memories/MEMORY.md")
SKILL = Item("weather", "weather", b"", "skills/tools/weather")
CONFIG = Item("config.yaml", "config.yaml", b"", "config.yaml")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def head():
    with Machine() as machine:
        history = open_history(machine)
        return history.view(history.head)


def witness(earlier_version=""):
    """Back up, and return the witness of that snapshot."""
    config, before = Machine().config, head()
    calls = calls_under_way(config)
    ark_call("backup", code=(0, 3))
    made = Witness(config, before, head(), earlier_version, calls)
    made.settle()
    return made


@pytest.fixture
def home(scratch):
    small_home(scratch.home)
    ark_call("backup")
    return scratch.home


class Agent:
    """The plugin, with an Ark that notes the cause that it would give to a change of memory."""

    def __init__(self, scratch):
        self.home, self.causes, self.is_failing = scratch.home, [], False
        runner = link(scratch)
        runner.run = self._checkpoint
        self.guard = Guard(runner)
        self.use("terminal", "first")
        self.causes.clear()

    def _checkpoint(self, *words, **options):
        if self.is_failing:
            raise Failure("broken", "No.")
        self.causes.append(witness().cause_of("default/memory", None, MEMORY))
        return {"alerts": []}

    def learn(self):
        write_memory(self.home, [*ENTRIES, os.urandom(4).hex()])

    def use(self, tool, chat, action=lambda: None, **args):
        self.guard.around(tool, args, lambda _: action(), session_id=chat, task_id="task")


@pytest.fixture
def agent(scratch, home, monkeypatch):
    monkeypatch.setattr(checkpoints, "RETRY_SECONDS", 0)
    return Agent(scratch)


def by(chat, tool):
    return Cause("agent", "", "default", chat, tool)


def test_each_call_gets_its_own_changes_and_no_edit_by_hand(agent):
    agent.use("memory", "a", agent.learn)
    agent.learn()
    agent.use("terminal", "b", agent.learn)
    assert agent.causes == [by("a", "memory"), UNKNOWN, by("b", "terminal")]
    assert not calls_under_way(Machine().config)


def test_overlapping_chats_are_named_only_where_one_alone_could_have_done_it(agent):
    agent.use("terminal", "a", lambda: agent.use("memory", "b", agent.learn))
    agent.use("skill_manage", "a", lambda: agent.use("memory", "b", agent.learn))
    agent.use("cronjob_manage", "a", lambda: agent.use("memory", "b", agent.learn))
    agent.use("clarify", "a", agent.learn)
    assert agent.causes == [by("", ""), by("b", "memory"), by("b", "memory"), UNKNOWN]


def test_subagents_and_scripts_work_for_their_chat_and_the_curator_for_hermes(agent):
    agent.guard.calls.note_subagent(parent_session_id="a", child_session_id="child")
    agent.guard.calls.note_session(session_id="tidy", platform="curator")
    agent.use("delegate_task", "a", lambda: agent.use("patch", "child", agent.learn))
    agent.use("execute_code", "a", lambda: agent.use("terminal", "", agent.learn), code="go()")
    agent.use("terminal", "tidy", agent.learn)
    assert agent.causes == [by("a", "patch"), by("a", "execute_code"), Cause("hermes", "curator")]


@pytest.mark.parametrize("by_hand", ["never", "before", "after"])
def test_a_later_backup_explains_calls_whose_checkpoints_failed(agent, by_hand):
    agent.is_failing = True
    if by_hand == "before":
        agent.learn()
    agent.use("memory", "a", agent.learn)
    agent.use("memory", "a", agent.learn)
    if by_hand == "after":
        time.sleep(0.02)  # Files are dated by a clock that ticks coarsely.
        agent.learn()
    expected = by("a", "memory") if by_hand == "never" else UNKNOWN
    assert witness().cause_of("default/memory", None, MEMORY) == expected
    assert not calls_under_way(Machine().config)


def test_a_killed_hermes_and_a_damaged_marker_explain_nothing(home):
    folder = notes_folder(Machine().config)
    write(folder / "call-1.json", json.dumps({"profile": "default", "chat": "a", "clean": True}))
    os.utime(folder / "call-1.json", (time.time() - 60,) * 2)
    write(folder / "call-2.json", "[")
    write_memory(home, ["By hand."])
    assert witness().cause_of("default/memory", None, MEMORY) == UNKNOWN
    assert not (folder / "call-1.json").exists()


def test_what_the_plugin_does_not_watch_is_not_blamed_on_a_later_call(agent, home):
    write_skill(home / "profiles/work", "weather", "By hand.")
    theirs, seen = Item("weather", "weather", b"", "profiles/work/skills/tools/weather"), []
    agent.use("terminal", "a", lambda: seen.append(witness()))
    assert seen[0].cause_of("work/skills", theirs, theirs) == UNKNOWN
    assert seen[0].cause_of("default/files", None, None) == UNKNOWN


@pytest.mark.parametrize("earlier", ["0.18.2", "0.19.0"])
def test_an_update_or_migration_explains_only_what_hermes_wrote(home, earlier):
    write(home / "hermes-agent/hermes_cli/__init__.py", '__version__ = "0.19.0"\n')
    for number in (12, 33):
        write(home / "config.yaml", f"_config_version: {number}\n")
        write(home / "skills/.bundled_manifest", f"weather:{number}\nmine:1\n")
        seen = witness(earlier)
    assert (seen.version, seen.updated) == ("0.19.0", earlier != "0.19.0")
    migration = Cause("hermes", "update" if seen.updated else "migration")
    assert seen.cause_of("default/config", CONFIG, CONFIG) == migration
    assert seen.cause_of("default/secrets", Item("LLM_MODEL", "", b"", ".env"), None) == migration
    synced = Cause("hermes", "update" if seen.updated else "")
    assert seen.cause_of("default/skills", SKILL, SKILL) == synced
    mine = Item("mine", "mine", b"", "skills/mine")
    assert seen.cause_of("default/skills", mine, mine) == UNKNOWN
    assert seen.cause_of("default/secrets", Item("MY_KEY", "", b"", ".env"), None) == UNKNOWN
    assert seen.cause_of("default/memory", None, MEMORY) == UNKNOWN


@pytest.mark.parametrize("seconds_ago", [1, 86400, None])
def test_only_what_was_archived_during_its_pass_is_the_curators(home, seconds_ago):
    began = seconds_ago and datetime.fromtimestamp(time.time() - seconds_ago, UTC).isoformat()
    record = {"state": "archived", "archived_at": datetime.now(UTC).isoformat()}
    write(home / "skills/.usage.json", json.dumps({"weather": record}))
    write(home / "skills/.curator_state", json.dumps({"last_run_at": began}) if began else "[")
    archived = Item("weather", "weather", b"", "skills/.archive/weather", facts={"archived": True})
    expected = Cause("hermes", "curator") if seconds_ago == 1 else UNKNOWN
    assert witness().cause_of("default/skills", SKILL, archived) == expected


def test_the_version_does_not_depend_on_each_process_s_path(tmp_path, monkeypatch):
    home, notes = Home(tmp_path / "home"), tmp_path / "notes"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert installed_version(home, notes, "0.17.0") == "0.17.0"
    for version in ("0.19.0", "0.18.0"):
        write(tmp_path / version / "bin/hermes", "")
        record = f"lib/python3.11/site-packages/hermes_agent-{version}.dist-info/METADATA"
        write(tmp_path / version / record, "")
        monkeypatch.setenv("PATH", str(tmp_path / version / "bin"))
        assert installed_version(home, notes, "") == "0.19.0"


def test_versions_are_ordered_by_number_and_stage():
    rising = ["0.9.9", "0.19.dev1", "0.19.0rc1", "0.19.0", "0.19.0.post1", "0.19.1", "1.0"]
    assert all(is_newer(b, a) and not is_newer(a, b) for a, b in pairwise(rising))
    assert not any(is_newer(a, b) for a, b in [("0.19.0", "0.19"), ("1.0", ""), ("?", "1.0")])


# This stands in for Ark's command, and notes the calls that each checkpoint would be told of.
RECORDER = """
import json, sys
from ark.history.calls import calls_under_way
from ark.machine.machine import Machine

with open(sys.argv[1], "a") as file:
    calls = calls_under_way(Machine().config).values()
    print(json.dumps([[call.chat, call.tool, call.clean] for call in calls]), file=file)
print('{"alerts": []}')
"""


def test_real_hermes_names_the_chat_of_every_call_up_to_its_last(real_home, ark, scratch):
    require_chat_ids(real_home)
    install(ark, real_home.path)
    link_file, seen = real_home / "plugins/ark/link.json", scratch.user / "seen"
    saved = json.loads(link_file.read_text())
    saved["command"] = [sys.executable, "-c", RECORDER, str(seen)]
    saved["environment"] |= {"PYTHONPATH": str(ROOT), "HERMES_HOME": str(real_home.path)}
    link_file.write_text(json.dumps(saved))
    script = (
        f"from hermes_tools import terminal\nterminal('echo More. >> {real_home.path}/SOUL.md')"
    )
    skill = "---\nname: planted\ndescription: Planted.\n---\n\nDo it.\n"
    real_home.llm.script["Carry on"] = [
        call("memory", action="add", target="memory", content="Planted."),
        call("skill_manage", action="create", name="planted", content=skill),
        call("execute_code", code=script),
        call("cronjob", action="create", schedule="every 1h", prompt="Planted."),
    ]
    real_home.hermes.chat("Carry on.", "--yolo")
    first, *later = map(json.loads, seen.read_text().splitlines())
    with closing(sqlite3.connect(real_home / "state.db")) as database:
        (chat,) = database.execute("SELECT id FROM sessions ORDER BY started_at DESC").fetchone()
    tools = ["memory", "skill", "execute_code", "cronjob"]
    assert first == []
    assert [
        {(by, tool.removesuffix("_manage"), clean) for by, tool, clean in calls} for calls in later
    ] == [{(chat, tool, True)} for tool in tools]
    config = Machine().config
    home = Home.at(real_home.path)
    version = real_home.python("import hermes_cli; print(hermes_cli.__version__)").strip()
    assert installed_version(home, notes_folder(replace(config, home=home)), "") == version
