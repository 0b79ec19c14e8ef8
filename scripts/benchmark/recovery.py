"""A dead disk: how long until Hermes can start again, and how quick Hermes is then."""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from checks import compare, restore_and_compare
from contenders import PASSPHRASE, Ark, Restic

LINK_BYTES_A_SECOND = 100e6 / 8
ROUNDS = 3
HERMES_ROUNDS = 7


class Link(ThreadingTCPServer):
    """A relay on loopback, whose connections share one limit in each direction."""

    daemon_threads = True

    def __init__(self, bucket):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.behind = "127.0.0.1", urlsplit(bucket.endpoint).port
        self.bucket = replace(bucket, endpoint=f"http://127.0.0.1:{self.server_address[1]}")
        self._free_at, self._lock = {"up": 0.0, "down": 0.0}, threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def carry(self, direction, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                with self._lock:
                    start = max(self._free_at[direction], time.monotonic())
                    self._free_at[direction] = arrives = start + len(data) / LINK_BYTES_A_SECOND
                time.sleep(max(0, arrives - time.monotonic()))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Relay(BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.behind) as behind:
            for end in (behind, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            up = threading.Thread(target=self.server.carry, args=("up", self.request, behind))
            up.start()
            self.server.carry("down", behind, self.request)
            up.join()


def _recover(bench, home, bucket):
    """Return the seconds until Ark says that the home is back, and until it ends.

    In between, it makes the new machine's first backup.
    """
    bare = Ark(bench.place(), bench.place(), bucket)
    env = bare.env | {"ARK_PASSPHRASE": PASSPHRASE, "PYTHONUNBUFFERED": "1"}
    del env["ARK_REPOSITORY"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    started = time.monotonic()
    with subprocess.Popen([bare.program, "recover", bucket.url, "--yes"], env=env, **pipes) as ark:
        lines = {line: time.monotonic() - started for line in ark.stdout}
    ended = time.monotonic() - started
    if ark.returncode:
        sys.exit("".join(lines))
    compare(home, bare.home, by_rows=True)
    bare.bucket = None
    bare.remove()
    return next(at for line, at in lines.items() if line.startswith("Recovered ")), ended


def _over_the_link(bench, home):
    seconds = {"Ark": [], "Ark, to its end": [], "restic": []}
    restic = Restic(bench.place(), home, bench.minio.bucket()).init()
    restic.backup()
    for _ in range(ROUNDS):
        ark = Ark(bench.place(), home, bench.minio.bucket()).init()
        ark.backup()
        os.sync()
        with Link(ark.bucket) as link:
            back, ended = _recover(bench, home, link.bucket)
        seconds["Ark"].append(back)
        seconds["Ark, to its end"].append(ended)
        ark.remove()
        os.sync()
        with Link(restic.bucket) as link:
            bare = Restic(bench.place(), home, link.bucket)
            seconds["restic"].append(restore_and_compare(bare).seconds)
    return {name: statistics.median(each) for name, each in seconds.items()}


def _hermes_afterwards(bench, homes, home):
    """Time Hermes on fresh copies of the original database and of the restored one, in turns."""
    ark = Ark(bench.place(), home).init()
    ark.backup()
    ark.restore(restored := bench.place())
    found = {"before": [], "after": []}
    for _ in range(HERMES_ROUNDS):
        for when, source in (("before", home), ("after", restored)):
            (copy := bench.place()).mkdir()
            shutil.copy(source / "state.db", copy)
            os.sync()
            found[when].append(homes.first_use(copy))
            shutil.rmtree(copy)
    return {
        when: {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        for when, runs in found.items()
    }


def recovery(bench):
    found = {}
    for layout, homes in bench.layouts.items():
        home = bench.copy(homes.standard())
        found[layout] = {
            "link": _over_the_link(bench, home),
            "hermes": _hermes_afterwards(bench, homes, home),
        }
    return found
