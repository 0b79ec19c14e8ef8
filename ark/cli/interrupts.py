"""Ctrl-C and SIGTERM end a command within seconds, even one whose store does not answer.

The first signal raises KeyboardInterrupt, so that the command can tidy up. If it has not ended by
the deadline, the process ends anyway. That is safe, because every command survives a crash.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ark.repository import threads

EXIT_CODE = 130
TIDY_SECONDS = 3.0  # The daemon kills a job 4 s after it has interrupted it.
_LAST_WORDS_SECONDS = 0.5
_SHOW_CURSOR = "\x1b[?25h"


def install(report: Callable[[], object]) -> None:
    """`report` tells the user of the interrupt, should the command miss the deadline."""
    # Python runs a handler only between its own instructions, so not during a name lookup or a
    # long SQLite statement. It writes the signal's number to this pipe at once, though.
    signals, wakeup = os.pipe()
    if sys.platform != "win32":
        os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    threading.Thread(target=_enforce_deadline, args=(signals, report), daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # A shell does that for a background job.
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: object) -> None:
    """A second signal must not cut the tidying short."""
    if not threads.interrupted.is_set():
        threads.interrupted.set()
        raise KeyboardInterrupt


def _enforce_deadline(signals: int, report: Callable[[], object]) -> None:
    # The daemon installs handlers of its own, and takes longer to stop.
    while signal.getsignal(os.read(signals, 1)[0]) is not _interrupt:
        pass
    time.sleep(TIDY_SECONDS)

    def say() -> None:
        with suppress(OSError):
            if sys.stderr.isatty():
                sys.stderr.write(f"{_SHOW_CURSOR}\n")  # A progress bar has hidden it.
            report()

    # The output may be the very thing that hangs.
    speaker = threading.Thread(target=say, daemon=True)
    speaker.start()
    speaker.join(_LAST_WORDS_SECONDS)
    os._exit(EXIT_CODE)


def leave(code: int) -> NoReturn:
    """Exit. After an interrupt, do not wait for the threads that a store has left hanging."""
    with suppress(OSError):
        sys.stdout.flush()
    if threads.interrupted.is_set():
        os._exit(code)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(code))  # The work is done, so its code stands.
    sys.exit(code)
