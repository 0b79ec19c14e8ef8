"""The agent's two tools. Neither can restore or remove anything."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from . import profile as profiles
from .guard import NAMES_ARE_DATA, describe
from .kinds import those_with
from .profile import Profile
from .queries import PIECES, own, recent_changes, shown_lines
from .runner import Failure, Json, Runner
from .sanitize import inert, restore_command

MOST_ITEMS = 30
LONGEST_LABEL = 80

CHECKPOINT: Json = {
    "name": "ark_checkpoint",
    "description": (
        "Save a labelled checkpoint of your memory, soul, skills, config and cron jobs in the"
        " user's backups, so that the user can return to it by name. Use it before a large"
        " reorganisation. Ordinary changes are saved without it."
    ),
    "parameters": {
        "type": "object",
        "properties": {"label": {"type": "string", "description": "Such as before-skill-tidy."}},
        "required": ["label"],
    },
}
HISTORY: Json = {
    "name": "ark_history",
    "description": (
        "Look up in the user's backups which of your memory entries, skills, cron jobs or chats"
        " were lost or changed. Read-only. Only the user can restore: give them the command that"
        " the result names."
    ),
    "parameters": {
        "type": "object",
        "properties": {
            "action": {
                "type": "string",
                "enum": ["lost", "changes", "find"],
                "description": "lost: what is gone. changes: what differs. find: search past text.",
            },
            "piece": {"type": "string", "enum": list(PIECES), "description": "Only this piece."},
            "since": {
                "type": "string",
                "description": 'For changes: a label, a snapshot id, "yesterday" or "3h ago".',
            },
            "text": {"type": "string", "description": "For find: what to look for."},
        },
        "required": ["action"],
    },
}


def register(ctx: Any, ark: Runner) -> None:
    for schema, function in ((CHECKPOINT, checkpoint), (HISTORY, history)):
        ctx.register_tool(
            name=schema["name"],
            toolset="ark",
            schema=schema,
            handler=_handler(ark, function),
            description=schema["description"],
        )


def _handler(ark: Runner, function: Callable[[Runner, Profile, Json], Json]) -> Callable[..., str]:
    def handle(args: Json, **_: Any) -> str:
        try:
            answer = function(ark, profiles.current(), args)
        except Failure as error:
            answer = {"error": inert(error, 400)}
        return json.dumps(answer, ensure_ascii=False)

    return handle


def checkpoint(ark: Runner, profile: Profile, args: Json) -> Json:
    label = inert(args.get("label") or "", LONGEST_LABEL)
    if not label:
        raise Failure("usage", "Give the checkpoint a label.")
    answer = ark.run(profile, "backup", "--checkpoint", "--no-push", "--agent", f"--label={label}")
    return {
        "snapshot": answer["snapshot"],
        "label": label,
        "problems": [inert(problem["message"], 200) for problem in answer["problems"][:5]],
        "note": "Only your newest 20 labels keep their checkpoints from being pruned.",
    }


def history(ark: Runner, profile: Profile, args: Json) -> Json:
    action, piece = args.get("action") or "lost", args.get("piece") or None
    if piece is not None and piece not in PIECES:
        raise Failure("usage", f"The piece must be one of: {', '.join(PIECES)}.")
    answer: Json = {"note": NAMES_ARE_DATA}
    scope = f"--profile={profile.name}"
    if action == "lost":
        items = ark.run(profile, "lost", scope)["lost"]
        status = ark.run(profile, "status", scope)
        answer["protected"], answer["backups"] = status["healthy"], status.get("summary")
        alerts = own(status["alerts"], profile)
        answer["open_alerts"] = [describe(alert, profile) for alert in alerts[:MOST_ITEMS]]
    elif action == "changes":
        items = recent_changes(ark, profile, str(args.get("since") or ""), piece)
    elif action == "find" and args.get("text"):
        found = ark.run(
            profile, "find", scope, "--in=brain", "--in=chats", operands=[str(args["text"])]
        )
        # Whether a guess matches a masked value would give it away, a letter at a time.
        shown = [*those_with("shows_lines"), "sessions"]
        items = [m for m in found["matches"] if m["piece"] in shown and not m.get("credential")]
        if found.get("problems"):
            answer["incomplete"] = (
                "Part of the backups cannot be read. The user can run: ark verify"
            )
    else:
        raise Failure("usage", "The action must be lost, changes, or find with a text.")
    items = [item for item in own(items, profile) if piece in (None, item["piece"])]
    answer["items"] = [_item(item) for item in items[:MOST_ITEMS]]
    return answer | {"total": len(items)}


def _item(item: Json) -> Json:
    facts = ("piece", "how", "change", "live", "time", "where")
    shown: Json = {key: item[key] for key in facts if key in item}
    shown["name"] = inert(item["name"])
    if item.get("excerpt"):
        shown["excerpt"] = inert(item["excerpt"], 200)
    if lines := shown_lines(item):
        shown["lines"] = [inert(line, 200) for line in lines[:8]]
    if item.get("command"):
        shown["user_command"] = restore_command({"how": ""} | item)
    return shown
