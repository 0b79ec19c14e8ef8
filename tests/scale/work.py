"""Counting Ark's work, which unlike its time is the same on every run."""

import sys
from collections import Counter
from pathlib import Path

import ark
from tests.support.inprocess import call

SOURCE = str(Path(ark.__file__).parent)


def work_of(*args, code=0):
    """Run a command, and count how often each of Ark's functions ran or was resumed."""
    counts = Counter()

    def note(frame, event, _):
        if event == "call":
            counts[frame.f_code] += 1

    sys.setprofile(note)
    try:
        call(*args, code=code)
    finally:
        sys.setprofile(None)
    named = Counter()
    for function, times in counts.items():
        if function.co_filename.startswith(SOURCE):
            named[f"{Path(function.co_filename).name} {function.co_qualname}"] += times
    return named
