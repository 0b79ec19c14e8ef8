"""Questions that the chat and the agent's tools share. Both see one profile only."""

from __future__ import annotations

from collections.abc import Sequence

from .kinds import KINDS, those_with
from .profile import Profile
from .runner import Failure, Json, Runner
from .sanitize import MASK, inert

MOST_HITS = 100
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


def search(ark: Runner, profile: Profile, text: str, areas: Sequence[str]) -> Json:
    """Find a text, with where each hit came from. The answer has only what may be shown."""
    options = f"--profile={profile.name}", "--trace", f"--limit={MOST_HITS}"
    found = ark.run(profile, "find", *options, *(f"--in={a}" for a in areas), operands=[text])
    return found | {"matches": [h for h in own(found["matches"], profile) if _is_shown(h, text)]}


def _is_shown(hit: Json, text: str) -> bool:
    if hit["piece"] not in (*those_with("shows_lines"), "sessions"):
        return False
    if hit["where"] in ("system prompt", "details"):  # A prompt only repeats the brain as it was.
        return False
    # Whether a guess matches a masked value would give it away, a letter at a time.
    excerpt = inert(hit["excerpt"], 400)
    is_masked = MASK in excerpt and " ".join(text.casefold().split()) not in excerpt.casefold()
    return not (hit["credential"] or is_masked)


def shown_lines(change: Json) -> list[str]:
    """The changed lines, but none from a piece whose files can hold credentials."""
    if change["piece"] not in those_with("shows_lines"):
        return []
    return [line for line in change.get("lines") or () if line[:1] in ("+", "-")]
