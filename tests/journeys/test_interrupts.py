"""Ctrl-C and SIGTERM end a command whose store never answers, and lose nothing."""

import json
import random
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.homes import contents, write
from tests.support.inprocess import call
from tests.support.programs import ROOT

NEVER_SECONDS = 600
PATIENCE_SECONDS = 20  # Far above Ark's deadline, and below its wait for a silent store.
# Each command, and the method and path of the requests that get no answer.
HANGS = {
    "backup": (["backup"], "PUT", "/packs/data-"),
    "commit": (["backup"], "PUT", "/records/keep-"),
    "push": (["push"], "PUT", "/packs/data-"),
    "restore": (["restore", "all", "--yes"], "GET", "/packs/data-"),
    "verify": (["verify"], "GET", "/packs/"),
    "prune": (["prune", "--now", "--yes"], "DELETE", "/"),
    "list": (["list"], "GET", "/"),
}


@pytest.mark.parametrize("case", HANGS)
def test_a_signal_ends_a_command_that_waits_for_the_store(
    ark, home, bucket, proxy, monkeypatch, case
):
    command, method, path = HANGS[case]
    front = proxy(bucket, stall_seconds=NEVER_SECONDS)
    for name, value in front.bucket.env.items():
        monkeypatch.setenv(name, value)
    if case != "push":
        call("init", "--repository", bucket.url)
    call("backup", "--label", "first")
    if case == "push":
        call("remote", "add", "cloud", bucket.url)
    large = write(home / "large.bin", random.Random(0).randbytes(5 * 2**20))
    if command != ["backup"]:
        call("backup", *["--no-push"] * (case == "push"))
    whole = contents(home)
    if case == "restore":
        large.unlink()
    if case == "prune":
        call("forget", "first", "--yes")
    before = contents(home)

    hanging = threading.Event()

    def admit(request, size):
        if request.method == method and path in request.path:
            hanging.set()
            return "stall"
        return None

    with monkeypatch.context() as patch:
        patch.setattr(front, "admit", admit)
        with ark.start(*command, "--json", stderr=subprocess.PIPE) as process:
            assert hanging.wait(PATIENCE_SECONDS)
            process.send_signal(signal.SIGINT if case in ("backup", "verify") else signal.SIGTERM)
            answer, said = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, json.loads(answer)["error"]["code"]) == (130, "interrupted")
    assert "Traceback" not in said
    assert contents(home) == before and not list(home.glob("*staging*"))

    call(*command)
    call("verify")
    assert contents(home) == whole


STUCK = """
import sqlite3, sys, time
import ark.cli

def run(arguments, output):
    try:
        print("waiting", file=sys.stderr, flush=True)
        {work}
    finally:
        {tidying}

ark.cli.run, ark.cli.interrupts.TIDY_SECONDS = run, 0.2
ark.cli.main()
"""
ENDLESS_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n"


@pytest.mark.parametrize(
    ("work", "tidying"),
    [
        ("time.sleep(600)", "time.sleep(600)"),
        (f"sqlite3.connect(':memory:').execute({ENDLESS_QUERY!r})", "time.sleep(600)"),
    ],
    ids=["tidying hangs", "Python never gets to run its handler"],
)
def test_the_deadline_ends_a_command_that_cannot_end_itself(work, tidying):
    command = [sys.executable, "-c", STUCK.format(work=work, tidying=tidying), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        try:
            process.stderr.readline()
            process.terminate()
            answer = process.communicate(timeout=PATIENCE_SECONDS)[0]
        finally:
            process.kill()
    assert (process.returncode, json.loads(answer)["error"]["code"]) == (130, "interrupted")
