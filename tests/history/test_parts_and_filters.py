"""What lets a program narrow the log, and name one part or one of two namesakes."""

import pytest

from ark.plugin import unsaved
from ark.plugin.profile import Profile
from tests.support.homes import (
    CONFIG,
    MEMORY,
    add_chat,
    get_jobs,
    get_memory,
    job,
    make_home,
    set_jobs,
    set_memory,
    write,
)
from tests.support.inprocess import call as ark


@pytest.fixture
def home(scratch):
    home = make_home(scratch.home)
    ark("backup", "--time", "2020-03-01 12:00")
    return home


def logged(*words):
    versions = ark("log", "--json", *words).json["versions"]
    return [change for version in versions for change in version["changes"] if change["parent"]]


def test_the_log_narrows_by_time_cause_and_plain_files(home):
    write(home / "SOUL.md", "Be brief.\n")
    write(home / "workspace/plan.md", "Pave it.\n")
    ark("backup", "--time", "2020-03-02 12:00")
    ark("revert", logged("soul")[0]["id"], "--yes")
    add_chat(home, "chat-3", "Pears")
    ark("backup")

    def pieces(*words):
        return sorted(change["piece"] for change in logged(*words))

    assert pieces("--until", "2020-03-02") == ["files", "soul"]
    assert pieces("--until", "2020-03-01") == []
    assert pieces("--by", "ark") == ["soul"]
    assert pieces("--by", "unknown", "--since", "2021-01-01") == ["sessions"]
    assert pieces("files") == pieces("file:workspace/plan.md", "--by", "unknown") == ["files"]
    assert pieces("file:workspace/plan.md", "--by", "agent") == []
    assert [change["reverted"] for change in logged("soul")] == [False, True]
    assert {change["piece"] for change in logged() if change["revertible"]} == {"soul"}
    assert "--until takes a time" in ark("log", "--until", "soon", code=2).stderr


def test_a_part_keeps_its_id_until_it_is_taken_back(home):
    write(home / "config.yaml", CONFIG.replace("scripted", "cheap").replace(": 0", ": 5"))
    ark("backup")
    (change,) = logged()
    model, nudge = ark("revert", change["id"], "--parts", "--json").json["parts"]
    assert (nudge["change"], nudge["detail"]) == (change["id"], "0 -> 5")
    assert nudge["id"] in ark("revert", change["id"], "--parts").stdout
    assert "No part 0 " in ark("revert", change["id"], "--part", "0", "--yes", code=(1, 2)).stderr
    ark("revert", change["id"], "--part", model["id"], "--yes")
    assert (home / "config.yaml").read_text() == CONFIG.replace(": 0", ": 5")
    ark("revert", change["id"], "--part", nudge["id"], "--yes")
    assert (home / "config.yaml").read_text() == CONFIG

    write(home / "config.yaml", CONFIG + "theme: dark\n")
    assert "Nothing was changed" in ark("undo", "--yes").stdout


def test_the_command_of_each_lost_namesake_brings_back_only_that_one(home):
    start = "When the first frost is forecast for the valley, and only then, bring in the "
    set_jobs(home, [job("water", id=f"{n}" * 12) for n in (1, 2)])
    set_memory(home, [*MEMORY, f"{start}lemon.", f"{start}olive."])
    ark("backup")
    set_jobs(home, [])
    set_memory(home, MEMORY)
    ark("backup")
    lost = ark("lost", "--json").json["lost"]
    for row in lost:
        if row["key"] == "2" * 12 or row["text"] == f"{start}olive.":
            ark(*row["command"].split()[1:], "--yes")
    assert [each["id"] for each in get_jobs(home)] == ["2" * 12]
    assert get_memory(home) == [*MEMORY, f"{start}olive."]
    still = {row["text"] or row["key"] for row in ark("lost", "--json").json["lost"]}
    assert {"1" * 12, f"{start}lemon."} <= still and not {"2" * 12, f"{start}olive."} & still


class Recorder(list):
    def run(self, profile, command, *options):
        self.append(" ".join([command, *options]))
        return ark(command, "--json", f"--home={profile.root}", *options, code=(0, 3)).json


def test_a_look_at_the_home_saves_no_more_than_it_must(home, scratch):
    def saves(root=home):
        unsaved.check(asked := Recorder(), Profile(root, "default"))
        return [words for words in asked if words.startswith("backup")]

    add_chat(home, "chat-3")
    write(home / "workspace/new.md", "New.\n")
    assert saves() == []
    write(home / "SOUL.md", "Be brief.\n")
    assert saves() == ["backup --no-push --checkpoint"]
    write(home / "workspace/plan.md", "")
    assert saves() == ["backup --no-push --skip-before-backup"]
    assert saves() == []
    assert saves(write(scratch.user / "fresh/SOUL.md", "Hello.\n").parent) == []


def test_a_job_that_had_the_name_all_along_does_not_stand_in_for_a_lost_one(home):
    made = "2020-01-01T00:00:00+00:00"
    twins = [job("water", id=f"{n}" * 12, prompt=f"Bed {n}.", created_at=made) for n in (1, 2)]
    set_jobs(home, [*get_jobs(home), *twins])
    ark("backup")
    set_jobs(home, get_jobs(home)[:-2])
    ark("backup")
    ark("restore", f"cron:{'2' * 12}", "--yes")
    ark("backup")
    (alert,) = ark("status", "--json", code=3).json["alerts"]
    assert alert["restore"] == f"default/cron:{'1' * 12}"
