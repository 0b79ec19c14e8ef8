"""The source of the present time, which callers pass in so that a test can choose another."""

from __future__ import annotations

import time
from collections.abc import Callable

Clock = Callable[[], float]  # seconds since the epoch


def system_time() -> float:
    return time.time()
