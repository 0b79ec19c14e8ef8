"""Questions that the chat and the agent's tools share. Both see one profile only."""

from __future__ import annotations

from .kinds import KINDS, those_with
from .profile import Profile
from .runner import Failure, Json, Runner

PIECES = tuple(name for name, kind in KINDS.items() if not kind["credentials"])


def own(items: list[Json], profile: Profile) -> list[Json]:
    """Keep the items of the given profile, and the items of the home as a whole."""
    return [item for item in items if item.get("profile") in (profile.name, None)]


def recent_changes(ark: Runner, profile: Profile, since: str, piece: str | None) -> list[Json]:
    """List the changes from the snapshot `since` until now.

    With none named, the latest change: checkpoints keep the newest snapshot equal to the home.
    """
    options = [f"--profile={profile.name}", *([f"--piece={piece}"] if piece else [])]

    def changes(start: str) -> list[Json]:
        return own(ark.run(profile, "diff", *options, operands=[start])["changes"], profile)

    found = changes(since or "latest")
    if since or any(change["piece"] not in ("sessions", "files") for change in found):
        return found
    try:
        return changes("latest~1")
    except Failure as error:
        if error.code != "not_found":
            raise
        return found


def shown_lines(change: Json) -> list[str]:
    """The changed lines, but none from a piece whose files can hold credentials."""
    if change["piece"] not in those_with("shows_lines"):
        return []
    return [line for line in change.get("lines") or () if line[:1] in ("+", "-")]
