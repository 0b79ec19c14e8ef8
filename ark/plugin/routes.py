"""The routes of the tab and of Desktop's page, which Hermes mounts behind its authentication."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException

from . import feed, saved, unsaved
from . import profile as profiles
from .profile import Profile
from .runner import Json, Runner
from .work import Work, answer_of, failure

_CHANGE_ID = re.compile(r"[0-9a-f]{8,16}\.[0-9]{1,9}")

router = APIRouter()
ark = Runner()
work = Work(ark)
Text = Annotated[str, Body(embed=True)]
Texts = Annotated[tuple[str, ...], Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]


def _profile(name: str) -> Profile:
    here = profiles.current()
    if name and not profiles.NAME.fullmatch(name):
        raise HTTPException(400, {"code": "usage", "message": "That is not a profile's name."})
    return Profile(here.root, name or here.name)


def _options(**values: object) -> list[str]:
    """Each value is joined to its option, so that no text can pass for another option."""
    return [f"--{name}={value}" for name, value in values.items() if value]


def _ask(command: str, options: Sequence[str] = (), operands: Sequence[str] = ()) -> Json:
    return answer_of(lambda: ark.run(profiles.current(), command, *options, operands=operands))


# The routes are plain functions, which FastAPI runs in threads, off the event loop.
@router.get("/overview")
def overview(profile: str = "") -> Json:
    chosen = _profile(profile)
    questions = {"status": [], "list": [], "lost": _options(profile=chosen.name)}

    def ask(command: str) -> Json:
        return answer_of(lambda: ark.run(chosen, command, *questions[command]))

    with ThreadPoolExecutor(len(questions)) as pool:
        answers = dict(zip(questions, pool.map(ask, questions), strict=True))
    return {"profile": chosen.name, **answers}


@router.post("/check")
def check() -> Json:
    return answer_of(lambda: unsaved.check(ark, profiles.current()))


@router.get("/log")
def log(profile: str = "", piece: str = "", by: str = "", until: str = "", limit: int = 20) -> Json:
    options = _options(profile=_profile(profile).name, by=by, until=until, limit=limit)
    answer = _ask("log", options, [piece or "all"])
    return answer if "error" in answer else feed.versions(answer)


@router.get("/change")
def change(id: str) -> Json:
    if not _CHANGE_ID.fullmatch(id):
        return failure("usage", "That is not the id of a change.")
    answer = _ask("show", operands=[id])
    return answer if "error" in answer else feed.with_fewer_lines(answer, 10 * feed.MOST_LINES)


@router.get("/diff")
def diff(start: str, end: str = "", profile: str = "", piece: str = "") -> Json:
    options = _options(profile=_profile(profile).name, piece=piece)
    answer = _ask("diff", options, [start, end] if end else [start])
    return feed.differences(answer) if answer.get("changes") else answer


@router.post("/find")
def find(text: Text, profile: Text = "", limit: Annotated[int, Body(embed=True)] = 50) -> Json:
    """This is a POST, since what the user looks for must not reach a log of addresses."""
    return _ask("find", _options(profile=_profile(profile).name, limit=limit), [text])


@router.get("/folder")
def folder(path: str = "", snapshot: str = "", profile: str = "") -> Json:
    return answer_of(lambda: saved.folder(ark, _profile(profile), path, snapshot))


@router.get("/file")
def file(path: str, snapshot: str = "") -> Json:
    return answer_of(lambda: saved.file(ark, profiles.current(), path, snapshot))


@router.get("/chat")
def chat(id: str, snapshot: str = "", profile: str = "") -> Json:
    return answer_of(lambda: saved.chat(ark, _profile(profile), id, snapshot))


@router.get("/stats")
def stats() -> Json:
    return _ask("stats")


@router.post("/restore")
def restore(
    piece: Text,
    snapshot: Text = "",
    profile: Text = "",
    match: Text = "",
    plan: Text = "",
    exact: Flag = False,
) -> Json:
    """Without `plan`, the preview. With the id of a previewed plan, that plan and no other."""
    options = _options(profile=profile and _profile(profile).name, match=match)
    options += ["--exact"] if exact else []
    return _preview_or_apply("restore", options, [piece, snapshot] if snapshot else [piece], plan)


@router.post("/revert")
def revert(
    changes: Texts = (), chat: Text = "", parts: Texts = (), prefer: Text = "", plan: Text = ""
) -> Json:
    """A preview shows conflicts with the earlier side taken. Applying them needs `prefer`."""
    options = _options(chat=chat, prefer=prefer if plan else prefer or "earlier")
    options += [f"--part={part}" for part in parts]
    return _preview_or_apply("revert", options, changes, plan)


@router.post("/parts")
def parts(changes: Texts = (), chat: Text = "") -> Json:
    return _ask("revert", ["--parts", *_options(chat=chat)], changes)


@router.post("/undo")
def undo(plan: Text = "", profile: Text = "", safety: Text = "") -> Json:
    """With `safety`, only the restore that made this safety snapshot is previewed."""
    options = _options(profile=profile and _profile(profile).name)
    answer = _preview_or_apply("undo", options, [], plan)
    if safety and "plan" in answer and answer["plan"]["sources"][0]["snapshot"] != safety:
        return failure("not_latest", "That was undone already, or something else came after it.")
    return answer


def _preview_or_apply(command: str, options: list[str], operands: Sequence[str], plan: str) -> Json:
    if plan:
        return work.start(command, [*options, "--yes", f"--plan={plan}"], operands)
    return _ask(command, [*options, "--dry-run"], operands)


@router.post("/backup")
def backup() -> Json:
    return work.start("backup", [], [])


@router.post("/dismiss")
def dismiss(alert: Text) -> Json:
    return _ask("dismiss", operands=[alert])


@router.get("/job")
def job() -> Json:
    return {"job": work.latest()}


@router.post("/seen")
def seen(job: Text) -> Json:
    """The user has closed that job's result, so a reloaded page does not show it again."""
    work.mark_seen(job)
    return {}
