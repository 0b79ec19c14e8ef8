"""The one change that the tab has under way."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence

from . import profile as profiles
from . import unsaved
from .runner import WRITE_SECONDS, Failure, Json, Runner

NEWS_SECONDS = 3600  # A page that opens later than this after the end does not show the result.


def failure(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def answer_of(ask: Callable[[], Json]) -> Json:
    """Ark's failures are answers like any other, so that the page can show part of itself."""
    try:
        return ask()
    except Failure as error:
        return failure(error.code, str(error))


class Work:
    """Runs one change at a time.

    The change outlives its request, so a reloaded page finds it again, and later its result.
    """

    def __init__(self, ark: Runner) -> None:
        self._ark, self._lock = ark, threading.Lock()
        self._job: Json | None = None
        self._news_until = 0.0

    def start(self, command: str, options: Sequence[str], operands: Sequence[str]) -> Json:
        with self._lock:
            if self._job and self._job["running"]:
                return failure("busy", "Ark is still working. Wait for it.")
            job = self._job = {
                "id": os.urandom(8).hex(),
                "command": command,
                "running": True,
                "progress": None,
                "answer": None,
            }
        profile = profiles.current()

        def ask() -> Json:
            return self._ark.run(
                profile,
                command,
                *options,
                operands=operands,
                seconds=WRITE_SECONDS,
                on_progress=lambda progress: job.update(progress=progress),
            )

        def work() -> None:
            try:
                answer = job["answer"] = answer_of(ask)
                if answer.get("applied"):
                    job["progress"] = {"stage": "Saving the result"}
                    unsaved.save_restored(self._ark, profile, answer["plan"])
            finally:
                self._news_until = time.time() + NEWS_SECONDS
                job["running"] = False

        threading.Thread(target=work, daemon=True).start()
        return {"job": job | {"is_news": True}}

    def latest(self) -> Json | None:
        """`is_news` says whether a page that has just opened should show the job."""
        job = self._job and dict(self._job)
        return job and job | {"is_news": job["running"] or time.time() < self._news_until}

    def mark_seen(self, job_id: str) -> None:
        with self._lock:
            if self._job and self._job["id"] == job_id:
                self._news_until = 0.0
