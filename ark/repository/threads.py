"""Bounded work on threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

A = TypeVar("A")
B = TypeVar("B")

CORES = min(os.cpu_count() or 1, 8)


def pool(workers: int) -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor  # an idle run never pays for this import

    return ThreadPoolExecutor(workers)


def in_parallel(work: Callable[[A], B], tasks: Sequence[A], workers: int) -> Iterator[B]:
    """Results in order, with only a few computed ahead of the caller."""
    if workers == 1 or len(tasks) < 2:
        yield from map(work, tasks)
        return
    executor = pool(workers)
    try:
        running: deque[Future[B]] = deque()
        for task in tasks:
            running.append(executor.submit(work, task))
            if len(running) > workers + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
