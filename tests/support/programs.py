"""Finds the programs that tests need, and runs servers on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
IN_CI = os.environ.get("CI", "").lower() in ("true", "1")
# From before the fixtures replaced HOME. Only for pip, which needs the user's index settings.
OUTER_ENVIRONMENT = dict(os.environ)


def lacking(reason):
    """Skip the test. CI must run everything, so there it fails."""
    if IN_CI:
        pytest.fail(f"{reason} (CI=true allows no skipping)", pytrace=False)
    pytest.skip(reason)


def find(name):
    installed = os.pathsep.join(str(TOOLS / prefix / "bin") for prefix in ("conda", name))
    return shutil.which(name, path=installed) or shutil.which(name)


def require(name):
    return find(name) or lacking(f"{name} is not installed")


def free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def free_port():
    return free_ports(1)[0]


@contextmanager
def serving(command, *, env, log, ready, cwd=None, grace_seconds=0):
    """Start a server, wait until `ready()` no longer raises, and stop it afterwards."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            env=env,
            cwd=cwd or log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                ready()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    tail = log.read_text(errors="replace")[-3000:]
                    raise RuntimeError(f"{command[0]} did not start:\n{tail}") from error
                time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
