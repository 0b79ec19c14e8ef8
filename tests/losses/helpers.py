"""The command line in process, as these tests use it."""

import shlex

from tests.support.homes import contents
from tests.support.inprocess import call


def backup(*args, code=0):
    """The open alerts."""
    return call("backup", "--json", *args, code=code).json["alerts"]


def reasons(alerts):
    return sorted((alert["piece"], alert["reason"]) for alert in alerts)


def restore(*args):
    return call("restore", *args, "--yes", "--json").json["plan"]


def restore_twice(home, *args):
    """The first plan. The second run must change nothing."""
    plan = restore(*args)
    assert not plan["empty"], plan
    once = contents(home)
    again = restore(*args)
    assert again["empty"], again
    assert contents(home) == once
    return plan


def follow(home, row):
    """Runs the command that an alert, or a row of `lost` or `find`, gives."""
    return restore_twice(home, *shlex.split(row["command"])[2:])


def undo():
    return call("undo", "--yes", "--json").json["plan"]


def actions(plan):
    return {entry["name"]: entry["action"] for entry in plan["entries"]}


def lost(*args):
    return call("lost", "--json", *args).json["lost"]


def open_alerts():
    return call("status", "--json", code=(0, 3)).json["alerts"]


def skill_folders(home):
    return sorted(p.parent.relative_to(home / "skills").as_posix() for p in _skill_files(home))


def _skill_files(home):
    return (home / "skills").rglob("SKILL.md")


def archive(home, folder):
    (home / "skills/.archive").mkdir(exist_ok=True)
    (home / "skills" / folder).rename(home / "skills/.archive" / folder.rpartition("/")[2])
