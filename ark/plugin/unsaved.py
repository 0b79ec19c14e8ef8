"""Bringing the newest snapshot up to the live home.

Alerts, the lost list and the log all speak as of the newest snapshot. So before the tab says that
nothing is lost, it has Ark compare that snapshot with the home, and save what differs.
"""

from __future__ import annotations

import threading
from contextlib import suppress

from .profile import Profile
from .runner import Failure, Json, Runner

MOST_MISSING = 50
_BEYOND_CHECKPOINTS = ("sessions", "files", "outside")
_NEED_A_BACKUP = (*_BEYOND_CHECKPOINTS, "plugins")  # A checkpoint reads no plugin's data.
_one_at_a_time = threading.Lock()


def check(ark: Runner, profile: Profile) -> Json:
    """Save a changed brain by a checkpoint, and a loss of chats or files by a backup.

    A chat that merely went on waits for the next backup. Where saving fails, `missing` has the
    first of what went, so that the page can still tell of it.
    """
    with _one_at_a_time:
        found = ark.run(profile, "diff")
        changes = found["changes"]
        missing = [c for c in changes if c["change"] == "removed"] + found.get("shrunk", [])
        is_full = any(change["piece"] in _NEED_A_BACKUP for change in missing)
        answer = {"saved": False, "problems": found["problems"]}
        if not is_full and all(change["piece"] in _BEYOND_CHECKPOINTS for change in changes):
            return answer
        try:
            # A new machine may only be reading another home's backups, before it restores them.
            if not ark.run(profile, "status")["home_name"]:
                raise Failure("not_found", "This home has no backups of its own yet.")
            _save(ark, profile, is_full=is_full)
        except Failure as error:
            names = [{key: c[key] for key in ("profile", "piece", "name")} for c in missing]
            told = {"missing": names[:MOST_MISSING], "total": len(names)}
            return answer | told | {"error": {"code": error.code, "message": str(error)}}
        return answer | {"saved": True}


def save_restored(ark: Runner, profile: Profile, plan: Json) -> None:
    """Save what a restore has done, or the lists would go on showing the loss."""
    pieces = {entry["piece"] for entry in plan["entries"] if entry["action"] != "keep"}
    with suppress(Failure):  # The restore stands, and `ark status` tells of the failure.
        _save(ark, profile, is_full=not pieces.isdisjoint(_NEED_A_BACKUP))


def _save(ark: Runner, profile: Profile, *, is_full: bool) -> None:
    """The page waits for this, so it runs no `before_backup`, whose dump may be slow."""
    ark.run(profile, "backup", "--no-push", "--skip-before-backup" if is_full else "--checkpoint")
