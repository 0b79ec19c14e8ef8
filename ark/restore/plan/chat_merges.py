"""Fitting merges of chats to the live state.db: which are refused, and which chats get a pin."""

from __future__ import annotations

import time

from msgspec.structs import replace

from ark import disk
from ark.hermes import chat_expiry, chat_schema
from ark.hermes.chat_schema import Obstacle, Operation
from ark.hermes.home import folder_of
from ark.hermes.instructions import Chats
from ark.hermes.kinds.base import ItemMerge
from ark.hermes.kinds.sessions import started_at
from ark.hermes.layout import STATE_DB
from ark.hermes.selector import restore_command
from ark.repository.model import PieceKey, Problem, join, profile_of
from ark.restore.plan.context import Context, Planned
from ark.text import DAY


def fit(
    context: Context, piece: PieceKey, merges: list[ItemMerge]
) -> tuple[list[ItemMerge], Planned]:
    """Return the merges as they can be made, and what the plan must say about them."""
    place = join(folder_of(profile_of(piece)), STATE_DB)
    if context.replaces_whole or place in context.live.damaged:
        return merges, Planned()
    schema, said = chat_schema.inspect(context.live.home, place), Planned()

    def obstacles_to(merge: ItemMerge) -> list[Obstacle]:
        operation = Operation.EXTEND if merge.extends else Operation.ADD
        return chat_schema.against(schema.obstacles, operation) if merge.instructions else []

    refused = [merge for merge in merges if obstacles_to(merge)]
    # In a layout that it does not know, Ark sees no chats, and so cannot say that none is lost.
    if refused or (context.selector.kind and any(o.kind == "layout" for o in schema.obstacles)):
        words = chat_schema.in_words(schema.obstacles)
        said.problems.append(Problem(place, f"{words}. {_way_round(context, piece, refused)}"))
    why = chat_schema.NOT_UNDERSTOOD
    fitted = [
        replace(merge, action="keep", instructions=[], detail=why) if obstacles_to(merge) else merge
        for merge in merges
    ]
    return _with_pins(context, profile_of(piece), fitted, schema.has_pins, said.notes), said


def _way_round(context: Context, piece: PieceKey, refused: list[ItemMerge]) -> str:
    holding = (m.wanted.snapshot for m in refused if m.wanted and m.wanted.files)
    if snapshot := next(holding, None):
        command = restore_command(piece, snapshot[:8], "--exact")
    elif refused:
        return "No snapshot has these chats any more. To read one: ark cat session:ID"
    else:
        place = join(folder_of(profile_of(piece)), STATE_DB)
        named = context.source.snapshot.id[:8] if context.source else "latest"
        command = restore_command(f"file:{place}", named)
    return f"To put it back whole, without what is newer, stop Hermes and run: {command}"


def _with_pins(
    context: Context, profile: str, merges: list[ItemMerge], has_pins: bool, notes: list[str]
) -> list[ItemMerge]:
    """An item tells only when its chat began, so the merge finds out which were idle since."""
    config = context.live.home.path(join(folder_of(profile), "config.yaml"))
    expiry = chat_expiry.expiry_in(disk.read_or_empty(config)) if merges else None
    if expiry is None or not (has_pins or expiry.is_explicit):
        return merges
    due = time.time() - expiry.due_days * DAY
    old = {m.key for m in merges if m.instructions and m.wanted and started_at(m.wanted.item) < due}
    if old and not has_pins:
        notes.append(
            f"Hermes deletes chats after {expiry.days} days, and will delete such old ones again."
            f" To prevent that, run: {chat_expiry.switch_off(profile)}"
        )
    elif old:
        notes.append(
            f"Hermes deletes chats that have been idle for {expiry.days} days. Each of these that"
            f" has been idle for {expiry.due_days} or more is pinned, so that it stays."
        )

    def pinning(merge: ItemMerge) -> ItemMerge:
        steps = (step for step in merge.instructions if isinstance(step, Chats))
        return replace(
            merge, instructions=[replace(s, pin_idle_days=expiry.due_days) for s in steps]
        )

    return [pinning(merge) if has_pins and merge.key in old else merge for merge in merges]
