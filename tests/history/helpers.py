"""The history's commands in process, as these tests use them."""

import shlex

from tests.support.homes import contents
from tests.support.inprocess import call


def log(*args):
    """Every change, newest snapshot first."""
    versions = call("log", *args, "--json").json["versions"]
    return [change for version in versions for change in version["changes"]]


def saved(*args):
    """Back up, and return the changes of that snapshot."""
    snapshot = call("backup", "--json", *args).json["snapshot"]
    return [change for change in log() if change["id"].startswith(snapshot[:8])]


def revert(*args, code=0):
    return call("revert", *args, "--yes", "--json", code=code).json["plan"]


def revert_twice(home, *args):
    """The first plan. The second run must change nothing."""
    plan = revert(*args)
    assert not plan["empty"], plan
    once = contents(home)
    assert revert(*args)["empty"]
    assert contents(home) == once
    return plan


def status():
    return call("status", "--json", code=(0, 3)).json


def run(command):
    """Run a command that Ark has suggested."""
    return call(*shlex.split(command)[1:], "--yes", "--json").json["plan"]


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")
