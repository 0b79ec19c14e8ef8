"""Each job is a child process, so the daemon stays small and survives whatever a job does."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import msgspec

from ark import processes
from ark.text import decode, shorten, span, valid

# Both together fit in the ten seconds that Docker allows after SIGTERM.
FINISH_SECONDS = 3.0  # for a job to finish by itself when the daemon stops
INTERRUPT_SECONDS = 4.0  # for it to tidy up once interrupted
READ_SECONDS = 1.0  # for the rest of its output, since a grandchild may hold the pipe open
AWAKE_SECONDS = 2.0  # A longer gap between two looks at a job means that the machine slept.


class JobResult(msgspec.Struct, frozen=True):
    code: int | None  # None when the daemon's own stop ended it
    value: dict[str, Any] = {}
    error: str = ""
    cpu_seconds: float | None = None  # as it reported them, if it was asked to


class Step(msgspec.Struct, frozen=True):
    """How far a job is. It prints this as JSON when ARK_PROGRESS is "json"."""

    stage: str
    done_bytes: int
    total_bytes: int | None


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    """A line of standard error that is meant for the caller."""

    progress: Step | None = None
    cpu_seconds: float | None = None


class Job:
    """A running `ark ... --json`. The Python API runs its calls this way too."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._process = process = processes.start(command, environment, hidden=True)
        self._output: list[bytes] = []
        self._complaint = b""
        self._cpu_seconds: float | None = None
        self.lines_heard = 0
        self.step: Step | None = None  # the latest
        self._readers = (
            _read(process.stdout, self._output.append),
            _read(process.stderr, self._hear),
        )

    def _hear(self, line: bytes) -> None:
        self.lines_heard += 1
        try:
            said = msgspec.json.decode(line, type=_Line)
        except ValueError:
            self._complaint = line.strip() or self._complaint
        else:
            self.step = said.progress or self.step
            self._cpu_seconds = said.cpu_seconds or self._cpu_seconds

    def ends_within(self, seconds: float) -> bool:
        return processes.ends_within(self._process, seconds)

    def interrupt(self) -> None:
        """Let it tidy up, and kill it if that takes too long. A job that has ended is left so."""
        self._process.terminate()  # A shell has a background job ignore SIGINT.
        if not self.ends_within(INTERRUPT_SECONDS):
            self._process.kill()
            self.ends_within(1)  # One that is stuck on a dead mount cannot even be killed.

    @property
    def code(self) -> int | None:
        return self._process.returncode

    def result(self) -> JobResult:
        for reader in self._readers:
            reader.join(READ_SECONDS)
        result = _result(self.code, b"".join(self._output), self._complaint)
        return msgspec.structs.replace(result, cpu_seconds=self._cpu_seconds)


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    patience_seconds: float,
    stopping: threading.Event,
    clock: Callable[[], float] = time.monotonic,
) -> JobResult:
    """A child that reports no progress for `patience_seconds` is hung, and is ended.

    Windows's monotonic clock runs on while the machine sleeps. So only the time that this loop has
    seen passing counts, and sleep is not taken for a hang.
    """
    job = Job(command, environment)
    silent_seconds, lines_heard, looked_at = 0.0, 0, clock()
    while not job.ends_within(0.25):
        if stopping.is_set():
            if not job.ends_within(FINISH_SECONDS):
                job.interrupt()
            break
        now = clock()
        silent_seconds += min(now - looked_at, AWAKE_SECONDS)
        looked_at = now
        if job.lines_heard != lines_heard:
            silent_seconds, lines_heard = 0.0, job.lines_heard
        if silent_seconds > patience_seconds:
            job.interrupt()
            return JobResult(1, error=f"It made no progress for {span(patience_seconds)}.")
    return JobResult(None) if stopping.is_set() and job.code not in (0, 3) else job.result()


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
