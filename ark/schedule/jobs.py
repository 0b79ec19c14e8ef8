"""Each job is a child process, so the daemon stays small and survives whatever a job does."""

from __future__ import annotations

import json
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import msgspec

from ark import processes
from ark.text import decode, shorten, span, valid

# Both together fit in the ten seconds that Docker allows after SIGTERM.
FINISH_SECONDS = 3.0  # for a job to finish by itself when the daemon stops
INTERRUPT_SECONDS = 4.0  # for it to tidy up once interrupted


class JobResult(msgspec.Struct, frozen=True):
    code: int | None  # None when the daemon's own stop ended it
    value: dict[str, Any] = {}
    error: str = ""


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    patience_seconds: float,
    stopping: threading.Event,
) -> JobResult:
    """A child that reports no progress for `patience_seconds` is hung, and is ended.

    The monotonic clock stands still while the machine sleeps, so sleep is not taken for a hang.
    """
    process = processes.start(command, environment, hidden=True)
    output: list[bytes] = []
    complaints: deque[bytes] = deque(maxlen=1)
    heard = time.monotonic()

    def hear(line: bytes) -> None:
        nonlocal heard
        heard = time.monotonic()
        if line.strip() and not line.startswith(b'{"progress"'):
            complaints.append(line)

    readers = [_read(process.stdout, output.append), _read(process.stderr, hear)]
    while not processes.ends_within(process, 0.25):
        if stopping.is_set():
            if not processes.ends_within(process, FINISH_SECONDS):
                _end(process)
            break
        if time.monotonic() - heard > patience_seconds:
            _end(process)
            return JobResult(1, error=f"It made no progress for {span(patience_seconds)}.")
    for reader in readers:
        reader.join(1)  # a grandchild may still hold the pipe
    if stopping.is_set() and process.returncode not in (0, 3):
        return JobResult(None)
    return _result(process.returncode, b"".join(output), b"".join(complaints))


def _result(code: int | None, output: bytes, complaint: bytes) -> JobResult:
    try:
        value = dict(json.loads(output))
    except (ValueError, TypeError):
        how = f"was ended by signal {-code}" if code and code < 0 else f"crashed (exit code {code})"
        said = shorten(decode(complaint, errors="replace"), 300)
        return JobResult(1, error=f"It {how}. {said}".strip())
    error = value.get("error")
    return JobResult(code or 0, value, valid(error["message"]) if isinstance(error, dict) else "")


def _read(stream: IO[bytes] | None, take: Callable[[bytes], None]) -> threading.Thread:
    def pump() -> None:
        assert stream
        with stream:
            for line in stream:
                take(line)

    thread = threading.Thread(target=pump, daemon=True)
    thread.start()
    return thread


def _end(process: processes.Child) -> None:
    process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
    if not processes.ends_within(process, INTERRUPT_SECONDS):
        process.kill()
        processes.ends_within(process, 1)  # one that is stuck on a dead mount cannot even be killed
