"""`ark find` in process, and the commands that it prints."""

import re
import shlex

from tests.support.inprocess import call


def backup(*args):
    call("backup", *args)


def search(*args, code=0):
    return call("find", *args, "--json", code=code).json


def find(*args):
    return search(*args)["matches"]


def names(*args):
    return [hit["name"] for hit in find(*args)]


def skipped(*args):
    return {each["why"]: each["names"] for each in search(*args)["not_searched"]}


def paste(command):
    """Run a command as a shell would read it, and agree to its plan."""
    program, *words = shlex.split(command)
    assert program == "ark"
    return call(*words, *["--yes"] * (words[0] in ("restore", "revert")))


def printed_commands(*args):
    return re.findall(r"^  [A-Z][a-z ]+: +(ark .*)$", call("find", *args).stdout, re.MULTILINE)
