"""Where a found text came from: the changes that added and removed it, and who made them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ark.repository.model import Change
from ark.search.hits import Event, Hit, Trace
from ark.search.match import Match
from ark.search.taken_back import TakenBack, is_take_back


def follow(
    newest_first: Iterable[Change],
    key: str,
    had_text: Callable[[Change], bool | None],
    *,
    is_live: bool,
) -> tuple[Change | None, Change | None]:
    """Return the changes of one piece that added a text to an item, and that removed it.

    The item is followed back through rewordings and renames. A restore only repeats an addition,
    so the search goes on past it. `had_text` tells of the version before a change, and gives None
    where that cannot be read.
    """
    added = removed = None
    has = is_live
    for change in newest_first:
        if key != change.new_key and (has or key != change.key):
            continue
        if (had := had_text(change)) is None:
            break
        if had and not (has or is_live or removed):
            removed = change
        if has and not had:
            added = change
            if change.cause.by != "ark":
                break
        has, key = had, change.key or key
    return added, removed


def trace_of(match: Match, hit: Hit, taken_back: TakenBack) -> Trace:
    added, removed = (Event.of(it) if it else None for it in (match.added, match.removed))
    # A live item is the user's own, even where it shares some words with one that was rejected.
    own_key = match.item.key if match.item and hit.live and not hit.chat else None
    is_taken_back = (
        bool(match.removed and is_take_back(match.removed))
        or any(taken_back.has_words_of(t, match.piece, own_key) for t in (hit.excerpt, hit.name))
        or bool(hit.chat and match.written and taken_back.came_from(hit.chat, match.written))
    )
    return Trace(added, removed, is_taken_back)
