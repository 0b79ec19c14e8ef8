"""A clock that tests can move, a web server that listens, and stand-in service managers."""

import json
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.programs import ROOT

# Loaded by every `ark` that a test starts, and by the daemon's children.
SHIM = """\
import os, sys, time

real_time = time.time

def shifted():
    with open(os.path.join(os.path.dirname(__file__), "offset")) as file:
        return real_time() + float(file.read())

time.time = shifted
if name := os.environ.get("PRETEND_HOST"):
    import platform
    platform.node = lambda: name
if "daemon" in sys.orig_argv:
    import datetime, apscheduler.schedulers.base, ark.schedule.daemon

    class Shifted(datetime.datetime):
        now = classmethod(lambda cls, zone=None: cls.fromtimestamp(shifted(), zone))

    apscheduler.schedulers.base.datetime = Shifted
    ark.schedule.daemon.TICK_SECONDS = 0.05
"""


def wait_for(condition, what=lambda: "", seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"It did not happen.\n{what()}"
        time.sleep(0.03)
    return value


class Clock:
    def __init__(self, folder):
        self.folder, self.offset = folder, 0.0
        (folder / "sitecustomize.py").write_text(SHIM)
        self.advance(0)

    def advance(self, seconds):
        """As when the machine sleeps: the monotonic clock does not move."""
        self.offset += seconds
        (self.folder / "next").write_text(str(self.offset))
        os.replace(self.folder / "next", self.folder / "offset")


@pytest.fixture
def clock(ark, tmp_path_factory):
    made = Clock(tmp_path_factory.mktemp("clock"))
    ark.env["PYTHONPATH"] = f"{made.folder}{os.pathsep}{ROOT}"
    return made


class Daemon:
    def __init__(self, process, log, state_file, clock):
        self.process, self._log, self._state_file, self._clock = process, log, state_file, clock

    @property
    def log(self):
        return self._log.read_text()

    def wait(self, text, times=1):
        self.until(lambda: self.log.count(text) >= times)

    def until(self, condition, step=0):
        """With `step`, the clock moves on by that many seconds at each look."""

        def happened():
            assert self.process.poll() is None, self.log
            return condition() or self._clock.advance(step)

        return wait_for(happened, lambda: self.log)

    def records(self, kind):
        saved = json.loads(self._state_file.read_text()) if self._state_file.exists() else {}
        return [record for record in saved.get("records", {}).values() if record["kind"] == kind]

    def check_again(self):
        """Let a health check that began after this call come to its end."""
        now = time.time() + self._clock.offset
        self._clock.advance(15 * 60)
        self.until(lambda: any(r.get("started_at", 0) > now for r in self.records("check")))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log


@pytest.fixture
def daemon(ark, clock, scratch, tmp_path):
    @contextmanager
    def start(*options, env=None):
        log = tmp_path / f"daemon-{os.urandom(4).hex()}.log"
        with log.open("w") as file, ark.start("daemon", *options, stdout=file, env=env) as process:
            try:
                yield Daemon(process, log, scratch.ark_dir / "state/daemon.json", clock)
            finally:
                process.terminate()  # so that it ends its children
                process.wait(30)

    return start


@pytest.fixture
def configure(scratch):
    def write(text):
        scratch.ark_dir.mkdir(exist_ok=True)
        (scratch.ark_dir / "next.toml").write_text(text)
        os.replace(scratch.ark_dir / "next.toml", scratch.ark_dir / "config.toml")

    return write


@pytest.fixture
def drive(scratch):
    """A folder on another file system than the home's."""
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == scratch.user.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


class Listener(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.refused = set()

    def messages(self, path="/tell"):
        return [json.loads(body)["message"] for at, body in self.requests if at == path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        refused = self.path in self.server.refused
        if not refused:
            self.server.requests.append((self.path, body))
        self.send_response(500 if refused else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def listener():
    with Listener() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


# It really starts and stops what the unit names, so a unit that cannot run fails the test.
SYSTEMCTL = """\
import os, pathlib, shlex, signal, subprocess, sys

here, words = pathlib.Path(__file__).parent, sys.argv[2:]
with open(here / "calls", "a") as file:
    print(*words, file=file)
if (here / f"refuse-{words[0]}").exists():
    sys.exit("Failed to connect to bus")
if words[0] in ("restart", "disable") and (here / "pid").exists():
    os.kill(int((here / "pid").read_text()), signal.SIGTERM)
    (here / "pid").unlink()
if words[0] == "restart":
    unit = pathlib.Path(os.environ["XDG_CONFIG_HOME"], "systemd/user", words[1])
    env = {"HOME": os.environ["HOME"]}
    for line in unit.read_text().replace("%%", "%").splitlines():
        name, _, value = line.partition("=")
        if name == "Environment":
            env.update([shlex.split(value)[0].split("=", 1)])
        elif name == "ExecStart":
            command = shlex.split(value.replace("$$", "$"))
    with open(here / "journal", "a") as log:
        child = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    (here / "pid").write_text(str(child.pid))
"""


@pytest.fixture
def systemctl(ark, tmp_path_factory):
    """The folder of the stand-in, with its `calls` and the daemon's `journal` and `pid`."""
    if sys.platform != "linux":
        pytest.skip("the stand-in is for systemd")
    folder = tmp_path_factory.mktemp("bin")
    (folder / "systemctl").write_text(f"#!{sys.executable}\n{SYSTEMCTL}")
    (folder / "systemctl").chmod(0o755)
    ark.env["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    yield folder
    if (folder / "pid").exists():
        os.kill(int((folder / "pid").read_text()), signal.SIGTERM)
