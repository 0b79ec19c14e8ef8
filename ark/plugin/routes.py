"""The dashboard's routes, which Hermes mounts behind its own authentication."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException

from . import profile as profiles
from .checkpoints import after_restore
from .profile import Profile
from .runner import WRITE_SECONDS, Failure, Json, Runner

MOST_CHANGES, MOST_LINES = 300, 400

router = APIRouter()
ark = Runner()
Text = Annotated[str, Body(embed=True)]


def _profile(name: str) -> Profile:
    here = profiles.current()
    if name and not profiles.NAME.fullmatch(name):
        raise HTTPException(400, {"code": "usage", "message": "That is not a profile's name."})
    return Profile(here.root, name or here.name)


def _answer(ask: Callable[[], Json]) -> Json:
    """Ark's failures are answers like any other, so that the page can show part of itself."""
    try:
        return ask()
    except Failure as error:
        return {"error": {"code": error.code, "message": str(error)}}


class Work:
    """Runs one change at a time.

    The change outlives its request, so a reloaded page finds it again.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.job: Json | None = None

    def start(self, command: str, options: list[str], operands: list[str]) -> Json:
        with self._lock:
            if self.job and self.job["running"]:
                return {"error": {"code": "busy", "message": "Ark is still working. Wait for it."}}
            job = self.job = {
                "id": os.urandom(8).hex(),
                "command": command,
                "running": True,
                "progress": None,
                "answer": None,
            }
        profile = profiles.current()

        def ask() -> Json:
            return ark.run(
                profile,
                command,
                *options,
                operands=operands,
                seconds=WRITE_SECONDS,
                on_progress=lambda progress: job.update(progress=progress),
            )

        def work() -> None:
            try:
                job["answer"] = _answer(ask)
                after_restore(ark, profile, job["answer"])
            finally:
                job["running"] = False

        threading.Thread(target=work, daemon=True).start()
        return {"job": dict(job)}


work = Work()


# The routes are plain functions, which FastAPI runs in threads, off the event loop.
@router.get("/overview")
def overview(profile: str = "") -> Json:
    chosen = _profile(profile)
    questions = {"status": [], "list": [], "lost": [f"--profile={chosen.name}"]}

    def ask(command: str) -> Json:
        return _answer(lambda: ark.run(chosen, command, *questions[command]))

    with ThreadPoolExecutor(len(questions)) as pool:
        answers = dict(zip(questions, pool.map(ask, questions), strict=True))
    return {"profile": chosen.name, **answers}


@router.get("/diff")
def diff(start: str, end: str = "", profile: str = "") -> Json:
    chosen, operands = _profile(profile), [start, end] if end else [start]
    answer = _answer(lambda: ark.run(chosen, "diff", f"--profile={chosen.name}", operands=operands))
    if changes := answer.get("changes"):
        answer["total"], answer["changes"] = len(changes), changes[:MOST_CHANGES]
        for change in answer["changes"]:
            lines = change.get("lines") or []
            change["lines"], change["more"] = lines[:MOST_LINES], max(0, len(lines) - MOST_LINES)
    return answer


@router.post("/restore")
def restore(
    piece: Text, snapshot: Text = "", profile: Text = "", match: Text = "", plan: Text = ""
) -> Json:
    """Without `plan`, the preview. With the id of a previewed plan, that plan and no other."""
    options = [f"--profile={_profile(profile).name}"] if profile else []
    options += [f"--match={match}"] if match else []
    return _preview_or_apply("restore", options, [piece, snapshot] if snapshot else [piece], plan)


@router.post("/undo")
def undo(plan: Text = "") -> Json:
    return _preview_or_apply("undo", [], [], plan)


def _preview_or_apply(command: str, options: list[str], operands: list[str], plan: str) -> Json:
    if plan:
        return work.start(command, [*options, "--yes", f"--plan={plan}"], operands)
    here = profiles.current()
    return _answer(lambda: ark.run(here, command, *options, "--dry-run", operands=operands))


@router.post("/backup")
def backup() -> Json:
    return work.start("backup", [], [])


@router.post("/dismiss")
def dismiss(alert: Text) -> Json:
    return _answer(lambda: ark.run(profiles.current(), "dismiss", operands=[alert]))


@router.get("/job")
def job() -> Json:
    return {"job": work.job and dict(work.job)}
