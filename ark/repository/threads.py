"""Bounded work on threads."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

A = TypeVar("A")
B = TypeVar("B")

CORES = min(os.cpu_count() or 1, 8)
GRACE_SECONDS = 0.5  # After an interrupt, work that takes longer is waiting for a store.

interrupted = threading.Event()  # Set once Ctrl-C or SIGTERM has asked this process to end.


def pool(workers: int) -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor  # an idle run never pays for this import

    return ThreadPoolExecutor(workers)


def close(executor: ThreadPoolExecutor, running: Iterable[Future[Any]] = ()) -> None:
    """Cancel the work that has not begun, and wait for the rest, unless Ark was interrupted.

    Nothing can stop a thread that waits for a store, so it is then left to end with the process.
    `running` still gets a moment, so that it writes no file while the caller is tidying up.
    """
    from concurrent.futures import wait

    executor.shutdown(wait=not interrupted.is_set(), cancel_futures=True)
    wait([future for future in running if not future.done()], GRACE_SECONDS)


@contextmanager
def beside(work: Callable[[A], object], tasks: Collection[A]) -> Iterator[Callable[[], object]]:
    """Do the tasks in turn on another thread, and yield a function that waits for them."""
    if not tasks:
        yield lambda: None
        return
    executor = pool(1)
    running = [executor.submit(work, task) for task in tasks]
    try:
        yield lambda: [future.result() for future in running]
    finally:
        close(executor, running)


def in_parallel(work: Callable[[A], B], tasks: Sequence[A], workers: int) -> Iterator[B]:
    """Results in order, with only a few computed ahead of the caller."""
    if workers == 1 or len(tasks) < 2:
        yield from map(work, tasks)
        return
    executor = pool(workers)
    running: deque[Future[B]] = deque()
    try:
        for task in tasks:
            running.append(executor.submit(work, task))
            if len(running) > workers + 1:
                yield running[0].result()
                running.popleft()
        while running:
            yield running[0].result()
            running.popleft()
    finally:
        close(executor, running)
