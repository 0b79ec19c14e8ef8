"""A child rclone, and the requests to its remote-control server.

The server listens on loopback, where every local user can connect. So each request needs a random
password, which the child gets in its environment and never on its command line.
"""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import IO, Any, NamedTuple
from urllib.parse import quote, urlencode

from ark import debug, processes
from ark.errors import StoreError
from ark.store.rclone.errors import OLDEST, Failure, Interrupted
from ark.text import decode

_START_SECONDS = 60
_STOP_SECONDS = 2
# rclone itself gives a silent server up after a minute. This limit is for a hung rclone, and is
# long enough for a full pack on a slow line.
_ANSWER_SECONDS = 1800

# `rclone rcd` would run on after Ark was killed. Any other command serves the same requests with
# --rc, and this one ends when its input does, which the system closes however Ark ends.
_COMMAND = ("hashsum", "md5", "-", "--rc", "--rc-serve", "--rc-addr", "127.0.0.1:0")
_LISTENING = re.compile(r"Serving remote control on \[?http://127\.0\.0\.1:(\d+)/")
# These are variables and not flags, because an older rclone ignores a variable that it lacks.
_OPTIONS = {
    "ASK_PASSWORD": "false",
    "CONTIMEOUT": "15s",
    "TIMEOUT": "60s",
    "LOW_LEVEL_RETRIES": "1",  # Ark retries by itself, and never repeats a refused login.
    "FS_CACHE_EXPIRE_DURATION": "24h",
    "INPLACE": "true",  # Ark has its own temporary names.
    "IGNORE_TIMES": "true",  # Otherwise a move skips a file whose size and time seem right.
    # Prune compares this machine's clock with the times of objects, so those must be the store's.
    "USE_SERVER_MODTIME": "true",
    "SFTP_SET_MODTIME": "false",
    "LOCAL_NO_SET_MODTIME": "true",
    "DRIVE_USE_CREATED_DATE": "true",
    # What is pruned or erased must not stay in a trash.
    "DRIVE_USE_TRASH": "false",
    "B2_HARD_DELETE": "true",
    # Ark runs no command on an SFTP server.
    "SFTP_SHELL_TYPE": "none",
    "SFTP_DISABLE_HASHCHECK": "true",
}


class Answer(NamedTuple):
    status: int
    content_range: str
    body: bytes


class Rclone:
    """The child ends when this object is collected, or when Ark ends."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        password = os.urandom(24).hex()
        options = _OPTIONS | {"RC_USER": "ark", "RC_PASS": password}
        variables = {**environment, **{f"RCLONE_{k}": value for k, value in options.items()}}
        self._login = "Basic " + base64.b64encode(f"ark:{password}".encode()).decode()
        program = shutil.which("rclone")
        if not program:
            raise StoreError(
                "This storage needs the program rclone, which is not on PATH. Install it (as with"
                " `apt install rclone`, `brew install rclone` or `winget install Rclone.Rclone`)."
                " If Ark runs as a service, then also run: ark service install"
            )
        with debug.timed("child", program="rclone"):
            try:
                self._child = processes.start_tied([program, *_COMMAND], variables)
            except OSError as error:
                raise StoreError(
                    f"{program} cannot be started: {error.strerror}. Install rclone again."
                ) from error
            self.stop = weakref.finalize(self, _stop, self._child)
            assert self._child.stderr
            self._log = _Log(self._child.stderr)
            self._log.is_started.wait(_START_SECONDS)
        if not self._log.port:
            self.stop()
            raise Failure(0, f"it did not start, and Ark needs {OLDEST} or later: {self._log.last}")

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def call(self, method: str, **parameters: object) -> dict[str, Any]:
        body = json.dumps(parameters).encode()
        return _result(self._request("POST", f"/{method}", "application/json", [body]))

    def upload(self, fs: str, name: str, data: bytes) -> None:
        """Write the file in place. A failure can leave a part of it."""
        folder, _, file = name.rpartition("/")
        boundary = os.urandom(24).hex()
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{file}"'
        body = [f"{head}\r\n\r\n".encode(), data, f"\r\n--{boundary}--\r\n".encode()]
        # Below this size rclone holds a file in memory. It then knows the length, checks what
        # arrived against it, and needs no temporary file.
        options = json.dumps({"StreamingUploadCutoff": len(data) + 1})
        query = urlencode({"fs": fs, "remote": folder, "_config": options})
        kind = f"multipart/form-data; boundary={boundary}"
        _result(self._request("POST", f"/operations/uploadfile?{query}", kind, body))

    def download(self, fs: str, name: str, offset: int, length: int | None) -> bytes | None:
        """Return None where the file could not be opened or read. rclone does not say why."""
        last = "" if length is None else offset + length - 1
        wanted = "" if not offset and length is None else f"bytes={offset}-{last}"
        try:
            answer = self._request("GET", quote(f"/[{fs}]/{name}"), span=wanted)
        except Interrupted:
            return None
        if answer.status not in (200, 206):
            return None
        # Past the end of a file rclone answers with a range that ends before it starts.
        if sent := re.fullmatch(r"bytes (\d+)-(-?\d+)/\d+", answer.content_range):
            expected = max(0, int(sent[2]) + 1 - int(sent[1]))
            return answer.body[:expected] if len(answer.body) >= expected else None
        return None if wanted else answer.body

    def _request(
        self, verb: str, path: str, kind: str = "", body: Sequence[bytes] = (), span: str = ""
    ) -> Answer:
        headers = {"Authorization": self._login, "Content-Type": kind, "Range": span}
        headers["Content-Length"] = str(sum(map(len, body)))
        try:
            with closing(HTTPConnection("127.0.0.1", self._log.port, _ANSWER_SECONDS)) as line:
                line.connect()
                # Once the child has ended, anybody may have taken its port.
                if not self.is_running:
                    raise ConnectionError
                with suppress(ConnectionError):  # rclone may refuse before it has read it all.
                    line.request(verb, path, body, {k: v for k, v in headers.items() if v})
                response = line.getresponse()
                content_range = response.getheader("Content-Range", "")
                return Answer(response.status, content_range, response.read())
        except (OSError, HTTPException) as error:
            has_ended = processes.ends_within(self._child, 0.2)
            if has_ended and self._child.returncode > 0:  # It gave up, and has said why.
                self._log.join(1)
                raise Failure(0, self._log.last) from error
            raise Interrupted from error


class _Log(threading.Thread):
    """Reads what the child says, so that it never blocks on a full pipe."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._stream, self.last = stream, ""
        self.port, self.is_started = 0, threading.Event()
        self.start()

    def run(self) -> None:
        with self._stream:
            for raw in self._stream:
                line = decode(raw, errors="replace").strip()
                if not self.port and (found := _LISTENING.search(line)):
                    self.port = int(found[1])
                    self.is_started.set()
                elif line:
                    self.last = line
        self.is_started.set()


def _result(answer: Answer) -> dict[str, Any]:
    try:
        result = dict(json.loads(answer.body))
    except (ValueError, TypeError):
        raise Failure(0, f"its answer was not understood (HTTP {answer.status})") from None
    if answer.status != 200:  # The answer repeats the request too, which may hold a password.
        raise Failure(answer.status, str(result.get("error", "")))
    return result


def _stop(child: processes.Child) -> None:
    assert child.stdin
    child.stdin.close()
    if not processes.ends_within(child, _STOP_SECONDS):
        child.kill()
        child.wait()
