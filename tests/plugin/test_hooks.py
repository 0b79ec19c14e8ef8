"""The guard by way of hooks, in each order in which Hermes sends them."""

import json

import pytest

from ark.plugin.guard import Guard
from ark.plugin.hooks import Hooks
from tests.plugin.helpers import link, small_home, write_memory
from tests.support.inprocess import call

OK = '{"output": "done"}'
IDS = {"task_id": "task", "session_id": "chat", "tool_call_id": "1"}


@pytest.fixture
def hooks(scratch):
    small_home(scratch.home)
    runner = link(scratch)
    runner.run = lambda profile, *words, **_: call(*words, "--json").json
    return Hooks(Guard(runner))


def markers(scratch):
    return list(scratch.ark_dir.glob("state/hermes-*/call-*"))


@pytest.mark.parametrize("order", ["post first", "post last", "no id before"])
def test_a_wipe_is_told_once_with_the_result_of_its_call(hooks, scratch, order):
    assert (
        hooks.before("terminal", {}, **({"task_id": "task"} if "no id" in order else IDS)) is None
    )
    write_memory(scratch.home, [])
    if order != "post last":
        hooks.after("terminal", {}, **IDS)
    told = json.loads(hooks.with_notices("terminal", {}, OK, **IDS))
    hooks.after("terminal", {}, **IDS)
    assert told["output"] == "done" and "during this call" in told["ark"]["warning"]
    assert not markers(scratch)
    hooks.before("terminal", {}, **IDS)
    assert hooks.with_notices("terminal", {}, OK, **IDS) is None


def test_a_call_that_hermes_leaves_open_ends_with_its_turn_and_is_told_later(hooks, scratch):
    hooks.before("memory", {}, **IDS)
    write_memory(scratch.home, [])
    hooks.after_turn(session_id="another chat")
    assert markers(scratch)
    hooks.after_turn(session_id="chat")
    assert not markers(scratch)
    assert json.loads(hooks.with_notices("read_file", {}, OK))["ark"]["alerts"]


def test_a_wipe_is_told_where_two_calls_without_ids_overlap(hooks, scratch):
    for _ in range(2):
        hooks.before("terminal", {})
    hooks.after("terminal", {})
    assert hooks.with_notices("terminal", {}, OK) is None
    write_memory(scratch.home, [])
    assert json.loads(hooks.with_notices("terminal", {}, OK))["ark"]["alerts"]


def test_only_a_refusal_blocks_the_tool(hooks, scratch, monkeypatch):
    verdict = hooks.before("terminal", {"command": "ark prune"}, **IDS)
    assert verdict["action"] == "block" and "tell the user" in verdict["message"]
    monkeypatch.setattr("ark.plugin.checkpoints.Checkpoints.save", None)
    assert hooks.before("terminal", {"command": "ls"}, **IDS) is None
    assert not markers(scratch)
