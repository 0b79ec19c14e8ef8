"""What a restore will have settled, which its record keeps, and the notes that end its plan."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from ark.errors import Unreadable
from ark.hermes import layout
from ark.hermes.home import DEFAULT_PROFILE, Home, folder_of, split_profile
from ark.hermes.kinds import PROFILES, kind_of
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.outside import SIGNET_ADVICE
from ark.history import restored
from ark.history.losses import HOME, by_key, is_missed
from ark.repository.model import (
    Alert,
    Item,
    LeftKey,
    PieceKey,
    join,
    outermost,
    piece_key,
    show,
    within,
)
from ark.restore.model import Line, Put, Remove, RestorePlan, stamp_of
from ark.restore.plan.context import Context, Merges
from ark.text import some

Brought = dict[PieceKey, dict[str, Item]]  # by piece and key


def brought_by(merges: Merges, lines: Sequence[Line]) -> Brought:
    """An item can come with another and have no line, as a skill within a skill does."""
    kept = {(line.piece, line.key) for line in lines if line.action == "keep"}
    return {
        piece: {m.key: m.wanted.item for m in found if m.wanted and (piece, m.key) not in kept}
        for piece, found in merges.items()
    }


def changed_items(context: Context, lines: Sequence[Line]) -> list[tuple[PieceKey, str]]:
    """List what the restore replaces or removes, which the next backup must not call a loss."""
    changed = [(line.piece, line.key) for line in lines if line.action in ("replace", "remove")]
    if context.exact and context.source and context.selector.what == "all":
        with suppress(Unreadable):
            kept, live = by_key(context.source.items(PROFILES)), context.live.files.profiles()[1:]
            changed += [(PROFILES, profile) for profile in live if profile not in kept]
    return changed


def left_by(context: Context, plan: RestorePlan, brought: Brought) -> dict[LeftKey, bytes]:
    """Record each restored item's digest, so that repeating the restore changes nothing."""
    left = {}
    for piece, items in brought.items():
        kind, keys = kind_of(piece), set(items)
        if kind is SESSIONS:  # Chats are many, and a second run never winds one back.
            with suppress(Unreadable):
                keys &= {entry.item.key for entry in context.history.lost(piece)}
        for key in filter(keys.__contains__, items):
            left[restored.item_key(piece, key)] = items[key].digest
            if kind.folder_items:
                left[restored.own_files_key(piece, key)] = kind.own_digest(items[key])
    left |= {restored.item_key(PROFILES, name): b"" for name in _profiles_written(plan.lines)}
    if plan.sources:
        oldest = min(plan.sources, key=lambda source: source.time).snapshot.encode()
        left |= dict.fromkeys(
            [restored.source_key(context.selector), *map(restored.source_key, brought)], oldest
        )
    return left


def _profiles_written(lines: Sequence[Line]) -> list[str]:
    touched = {split_profile(step.place + "/x")[0] for line in lines for step in line.steps}
    return sorted(touched - {DEFAULT_PROFILE})


def deletion_markers(home: Home, lines: Sequence[Line]) -> Iterator[Line]:
    """Later versions of Hermes refuse a deleted profile until its marker is gone."""
    for profile in _profiles_written(lines):
        if (path := home.path(marker := f"profiles/.deleted/{profile}")).is_file():
            piece, why = piece_key(profile, "files"), "Hermes's note of deletion"
            yield Line(piece, marker, "remove", marker, why, [Remove(marker, stamp_of(path))])


def closed_alerts(context: Context, plan: RestorePlan, brought: Brought) -> list[Alert]:
    try:
        return [alert for alert in context.choice.alerts if _answers(context, plan, alert, brought)]
    except Unreadable:
        return []  # The alerts stay open, and the next backup sees what is back.


def _answers(context: Context, plan: RestorePlan, alert: Alert, brought: Brought) -> bool:
    if alert.reason == "damaged":
        return any(isinstance(s, Put) and s.place == alert.keys[0] for s in plan.steps())
    if alert.piece in (HOME, PROFILES):
        source = context.source
        if source is None or context.selective:
            return not context.selective
        if alert.piece == HOME:
            return source.snapshot.populated
        return source.node(folder_of(alert.keys[0])) is not None
    after = context.live_items(alert.piece) | brought.get(alert.piece, {})
    lost = {(entry.item.key, entry.how): entry for entry in context.history.lost(alert.piece)}
    return not any(is_missed(kind_of(alert.piece), key, lost, after) for key in alert.keys)


def last_notes(
    context: Context, lines: Sequence[Line], written_outside: Collection[str]
) -> Iterator[str]:
    if outside := outermost(written_outside):
        yield f"Outside the home, this writes to {some(list(map(show, outside)), 12)}."
        with suppress(Unreadable):
            if any(_is_signets(context, place) for place in outside):
                yield SIGNET_ADVICE
    if any(isinstance(s, Put) and layout.is_secret(s.place) for line in lines for s in line.steps):
        yield "A restored login may have expired, and then needs renewing."
    if context.match and not lines and not context.pick:
        yield "Nothing that could come back has that text. `ark find` looks further."


def _is_signets(context: Context, place: str) -> bool:
    view = context.source or context.history.head_view()
    marks = ("agent.yaml", "workspace-layout.json", "memory/memories.db")
    return view is not None and any(
        view.node(join(root, mark))
        for root in view.roots
        if root and within(place, root)
        for mark in marks
    )
