"""The debug log, which a user can attach to the report of a fault.

A line holds an event's name and fields such as counts, ids, timings and error codes. Never pass a
secret, a URL, an error's message, or any name or text from a home.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial

_write: Callable[[bytes], object] | None = None


@contextmanager
def enabled(target: str, warn: Callable[[str], None]) -> Iterator[None]:
    """Log to the file `target`, to standard error for "1" or "-", or nowhere for "" or "0".

    A log that cannot be written never fails the command, which may be a scheduled backup.
    """
    global _write
    with ExitStack() as stack:
        if target.lower() in ("1", "-", "true", "yes", "on", "debug", "info", "stderr"):
            _write = _to_standard_error
        elif target.lower() not in ("", "0", "false", "no", "off"):
            path, private = os.path.expanduser(target), partial(os.open, mode=0o600)
            try:  # Without a buffer, nothing is left to write, or to fail, when the file is closed.
                _write = stack.enter_context(open(path, "ab", buffering=0, opener=private)).write
            except OSError as error:
                warn(f"ARK_LOG cannot be written: {error.strerror}. Going on without a log.")
        try:
            yield
        finally:
            _write = None


def _to_standard_error(line: bytes) -> None:
    if sys.stderr:  # pythonw has none.
        sys.stderr.write(line.decode())


def log(event: str, **fields: object) -> None:
    if write := _write:
        said = " ".join([event, *(f"{name}={value!r}" for name, value in fields.items())])
        with suppress(OSError, ValueError):  # The disk is full, or a thread outlived the command.
            write(f"{datetime.now():%Y-%m-%d %H:%M:%S.%f} [{os.getpid()}] {said}\n".encode())


@contextmanager
def timed(event: str, **fields: object) -> Iterator[None]:
    """Log the event when it ends, with how long it took and the type of any error."""
    started = time.monotonic()
    try:
        yield
    except BaseException as error:
        fields["error"] = type(error).__name__
        raise
    finally:
        log(event, **fields, ms=round((time.monotonic() - started) * 1000))
