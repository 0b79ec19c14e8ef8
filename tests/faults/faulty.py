"""Runs a command in a forked process that is killed, or fails, at a chosen step."""

import errno
import itertools
import json
import os
import shutil
import signal
import sqlite3
import sys
import time
import traceback
import warnings
from contextlib import closing

from ark.store.folder import FolderStore
from tests.support.homes import contents, get_chats
from tests.support.inprocess import call
from tests.support.third_party import rows

SOAK = os.environ.get("ARK_SOAK") == "1"
KILLED = -9  # SIGKILL, which has no name on Windows
_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.utime"}
_EVENTS |= {"os.symlink", "os.scandir", "os.listdir", "sqlite3.connect"}
_ERRORS = {"fail": errno.EIO, "full": errno.ENOSPC}


def _arm(root, how, at):
    """Counts each file operation under `root`, and the start and end of each store call."""
    counter = itertools.count(1)

    def step(what):
        if next(counter) == at:
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(_ERRORS[how], os.strerror(_ERRORS[how]), what)

    def audit(event, arguments):
        if event in _EVENTS and not isinstance(arguments[0], int):
            if str(root) in os.fsdecode(arguments[0] or ""):
                step(f"{event} {arguments[0]}")

    def before(module, name):
        real = getattr(module, name)
        setattr(module, name, lambda *args: step(name) or real(*args))

    def after(name):
        """The store did the work, and its answer was lost."""
        real = getattr(FolderStore, name)

        def wrapped(*args, **options):
            result = real(*args, **options)
            step(f"the answer to {name}")
            return result

        setattr(FolderStore, name, wrapped)

    before(os, "fsync"), before(os, "write"), after("put"), after("delete")
    sys.addaudithook(audit)
    return counter


def run_forked(args, root, *, how="kill", at=0, kill_after_seconds=None):
    """The exit code, the JSON that was printed, and the number of steps."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the child uses no thread of ours
        child = os.fork()
    if not child:
        try:
            with open(writing, "w") as pipe:
                try:
                    counter = _arm(root, how, at)
                    result = call(*args, "--json", code=None)
                    json.dump([result.code, result.json, next(counter) - 1], pipe)
                except BaseException:
                    json.dump(["crashed", traceback.format_exc(), 0], pipe)
        finally:
            os._exit(0)
    os.close(writing)
    if kill_after_seconds is not None:
        time.sleep(kill_after_seconds)
        os.kill(child, signal.SIGKILL)
    with open(reading) as pipe:
        answer = pipe.read()
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == KILLED:
        return KILLED, None, 0
    code, printed, steps = json.loads(answer)
    assert code != "crashed", f"{args} with a {how} at step {at}:\n{printed}"
    return code, printed, steps


def state(home):
    """Like `contents`, with each state.db as its chats and app.db as its rows, and no staging."""
    found = {place: it for place, it in contents(home).items() if ".ark-tmp-" not in place}
    for place in found:
        if place.endswith("state.db"):
            with closing(sqlite3.connect(home / place)) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            found[place] = get_chats((home / place).parent)
        elif place.endswith("app.db"):
            found[place] = rows(home / place)
    return found


def restored(snapshot, folder, *where):
    call("restore", "all", snapshot, "--target", folder, *where)
    try:
        return state(folder)
    finally:
        shutil.rmtree(folder)
