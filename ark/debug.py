"""The debug log, which a user can attach to the report of a fault.

A line holds an event's name and fields such as counts, ids, timings and error codes. Never pass a
secret, a URL, an error's message, or any name or text from a home.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from ark.errors import UsageError

_write: Callable[[str], None] | None = None


@contextmanager
def enabled(target: str) -> Iterator[None]:
    """Log to the file `target`, to standard error for "1" or "-", or nowhere for "" or "0"."""
    global _write
    if target.lower() in ("", "0", "false", "no", "off"):
        yield
        return
    import logging  # Loading it takes a noticeable share of a small command's time.

    with ExitStack() as stack:
        stream = sys.stderr
        if target.lower() not in ("1", "-", "true", "yes", "on", "debug", "stderr"):
            path, private = os.path.expanduser(target), partial(os.open, mode=0o600)
            try:
                stream = stack.enter_context(open(path, "a", encoding="utf-8", opener=private))
            except OSError as error:
                raise UsageError(f"ARK_LOG cannot be written: {error.strerror}.") from None
        handler, logger = logging.StreamHandler(stream), logging.Logger("ark.debug")
        handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
        logger.addHandler(handler)
        _write = logger.debug
        try:
            yield
        finally:
            _write = None


def log(event: str, **fields: object) -> None:
    if write := _write:
        write(" ".join([event, *(f"{name}={value!r}" for name, value in fields.items())]))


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
