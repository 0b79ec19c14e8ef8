"""The end of planning: sources, notes, and what the restore will have settled."""

from __future__ import annotations

from contextlib import suppress

from ark.errors import Unreadable
from ark.hermes import layout
from ark.hermes.home import DEFAULT_PROFILE, folder_of, split_profile
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.outside import SIGNET_ADVICE
from ark.history.losses import HOME, by_key, is_missed, left_name
from ark.repository.model import Alert, Item, join, show, within
from ark.restore.draft import Draft
from ark.restore.loose import outermost
from ark.restore.plan import Line, Put, Remove, stamp_of
from ark.restore.sources import drawn_name, own_name
from ark.text import some


def close(draft: Draft) -> None:
    plan, choice = draft.plan, draft.choice
    _welcome_profiles(draft)
    acting = [e for found in draft.entries.values() for e in found if e.action != "keep"]
    used = {entry.wanted.snapshot for entry in acting if entry.wanted} | choice.used_for_files
    plan.sources = [source for key, source in choice.why.items() if key in used]
    if not plan.sources and (draft.source or not plan.is_empty):
        plan.sources = list(choice.why.values())[:1]
    plan.older = choice.older
    plan.changed = [(x.piece, x.key) for x in plan.lines if x.action in ("replace", "remove")]
    if draft.exact and draft.source and draft.piece.what == "all":
        with suppress(Unreadable):
            kept, live = by_key(draft.source.items(PROFILES)), draft.live.files.profiles()[1:]
            plan.changed += [(PROFILES, profile) for profile in live if profile not in kept]
    brought = _brought(draft)
    plan.left = choice.left | _left(draft, brought)
    with suppress(Unreadable):  # the alerts stay open, and the next backup sees what is back
        plan.closes = [alert for alert in choice.alerts if _answers(draft, alert, brought)]
    _add_notes(draft)


def _brought(draft: Draft) -> dict[str, dict[str, Item]]:
    """By piece and key. One can come with another, as a skill within a skill does."""
    kept = {(line.piece, line.key) for line in draft.plan.lines if line.action == "keep"}
    return {
        name: {e.key: e.wanted.item for e in found if e.wanted and (name, e.key) not in kept}
        for name, found in draft.entries.items()
    }


def _left(draft: Draft, brought: dict[str, dict[str, Item]]) -> dict[str, bytes]:
    """So that a second run knows what the first did."""
    left: dict[str, bytes] = {}
    for name, items in brought.items():
        # Chats are many, and a second run never winds one back.
        try:
            lost = {entry.item.key for entry in draft.history.lost(name)}
        except Unreadable:
            lost = set(items)
        for key in items.keys() & lost if name.endswith("/sessions") else items:
            left[left_name(name, key)] = items[key].digest
            if name.endswith("/skills"):
                left[own_name(name, key)] = items[key].facts.get("own", items[key].digest)
    for profile in _profiles_written(draft):
        left[left_name(PROFILES, profile)] = b""
    if draft.plan.sources:
        oldest = min(draft.plan.sources, key=lambda source: source.time).snapshot.encode()
        left |= {drawn_name(name): oldest for name in (str(draft.piece), *brought)}
    return left


def _profiles_written(draft: Draft) -> set[str]:
    touched = {split_profile(step.place + "/x")[0] for step in draft.plan.steps()}
    return touched - {DEFAULT_PROFILE}


def _welcome_profiles(draft: Draft) -> None:
    """Later versions of Hermes refuse a deleted profile until its marker is gone."""
    for profile in sorted(_profiles_written(draft)):
        path = draft.live.home.path(marker := f"profiles/.deleted/{profile}")
        if path.is_file():
            line = Line(f"{profile}/files", marker, "remove", marker, "Hermes's note of deletion")
            line.steps.append(Remove(marker, stamp_of(path)))
            draft.plan.lines.append(line)


def _answers(draft: Draft, alert: Alert, brought: dict[str, dict[str, Item]]) -> bool:
    if alert.reason == "damaged":
        return any(isinstance(s, Put) and s.place == alert.keys[0] for s in draft.plan.steps())
    if alert.piece in (HOME, PROFILES):
        source = draft.source
        if source is None or draft.selective:
            return not draft.selective
        if alert.piece == HOME:
            return source.snapshot.populated
        return source.node(folder_of(alert.keys[0])) is not None
    kind = split_piece(alert.piece)[1]
    assert kind
    after = by_key(draft.live.files.items(alert.piece)) | brought.get(alert.piece, {})
    lost = {(entry.item.key, entry.how): entry for entry in draft.history.lost(alert.piece)}
    return not any(is_missed(kind, key, lost, after) for key in alert.keys)


def _add_notes(draft: Draft) -> None:
    plan = draft.plan
    if outside := outermost(draft.trees.outside):
        plan.notes.append(f"Outside the home, this writes to {some(list(map(show, outside)), 12)}.")
        with suppress(Unreadable):
            if any(_is_signets(draft, place) for place in outside):
                plan.notes.append(SIGNET_ADVICE)
    if any(layout.is_secret(s.place) and isinstance(s, Put) for s in plan.steps()):
        plan.notes.append("A restored login may have expired, and then needs renewing.")
    if draft.match and not plan.lines and not draft.pick:
        plan.notes.append("Nothing that could come back has that text. `ark find` looks further.")
    plan.notes[:] = dict.fromkeys(plan.notes)


def _is_signets(draft: Draft, place: str) -> bool:
    view = draft.source or draft.head
    marks = ("agent.yaml", "workspace-layout.json", "memory/memories.db")
    return view is not None and any(
        view.node(join(root, mark))
        for root in view.roots
        if root and within(place, root)
        for mark in marks
    )
