"""Progress for a terminal and for a calling program."""

from __future__ import annotations

import json
import sys
import threading
import time
from typing import Any, Self

from ark.progress import Progress
from ark.text import inert

INTERVAL_SECONDS = 0.25  # work that ends sooner shows nothing, and never loads rich


class Lines(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._due = time.monotonic() + INTERVAL_SECONDS
        self.name, self.done = "", 0
        self.total: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def stage(self, name: str, total_bytes: int | None = None) -> None:
        self.name, self.total, self.done = name, total_bytes, 0
        self.advance(0, now=self._started)

    _started = False

    def advance(self, done_bytes: int, *, now: bool = False) -> None:
        with self._lock:
            self.done += done_bytes
            if self.total is not None:
                self.done = min(self.done, self.total)
            if now or time.monotonic() >= self._due:
                self._started, self._due = True, time.monotonic() + INTERVAL_SECONDS
                self.show()

    def show(self) -> None:
        state = {"stage": self.name, "done_bytes": self.done, "total_bytes": self.total}
        sys.stderr.write(json.dumps({"progress": state}) + "\n")
        sys.stderr.flush()


class Bar(Lines):
    _bar: Any = None
    _task: Any = None
    _shown = ""

    def show(self) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.start()
        if self._task is None or self._shown != self.name:
            if self._task is not None:
                self._bar.remove_task(self._task)
            self._task = self._bar.add_task(inert(self.name), total=self.total)
            self._shown = self.name
        self._bar.update(self._task, completed=self.done)

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()
