"""When state.db is put back whole, instead of having chats merged into it."""

from __future__ import annotations

from msgspec.structs import replace

from ark.hermes.home import folder_of
from ark.hermes.instructions import Chats
from ark.hermes.kinds import by_key
from ark.hermes.kinds.base import ItemMerge
from ark.hermes.layout import STATE_DB
from ark.repository.model import PieceKey, Problem, join, profile_of
from ark.repository.view import Files, View
from ark.restore.apply import databases
from ark.restore.model import Line, stamp_of
from ark.restore.plan.context import Context, Planned, line_for
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.walk import Walk
from ark.text import count, local_time

# Only Hermes knows the schema that its version needs, so Ark never makes a state.db of its own.
_NO_DATABASE = (
    "is missing, and only the messages of these chats are kept. Start a chat in Hermes, which"
    " creates the database, and then run this restore again."
)


def whole_database(
    context: Context, trees: TreePlanner, piece: PieceKey, chosen: list[ItemMerge]
) -> Planned | None:
    """Plan this where there is nothing sound to merge into, or --exact asks.

    None means to merge.
    """
    place = join(folder_of(profile_of(piece)), STATE_DB)
    path, live = context.live.home.path(place), context.live.files.items(piece)
    merges = [m for m in chosen if m.instructions and isinstance(m.instructions[0], Chats)]
    exact = context.replaces_whole
    damaged = place in context.live.damaged
    missing = not (stamp_of(path) or (0,))[0]
    source: Files | None = context.source
    if not exact:
        source = next((m.wanted.files for m in merges if m.wanted and m.wanted.files), None)
        if source is None and (damaged or (merges and missing)):
            source = context.source or context.history.head_view()
    node = source.node(place) if source else None
    if node and node.content.kind == "file" and node.content.size:
        return Planned()  # The user accepted that it is SQLite no longer, so it is a plain file.
    if not isinstance(source, View) or node is None or node.content.kind != "database":
        if damaged:
            return Planned(problems=[Problem(place, "is damaged, and no snapshot has it sound.")])
        if merges and missing and not exact:
            return Planned(problems=[Problem(place, _NO_DATABASE)])
        return Planned() if exact else None
    saved = by_key(source.items(piece))
    if not (exact or damaged or missing):
        asked = {merge.key for merge in merges}
        held = not live and databases.holder([path])
        # Where Hermes has pruned every chat, only a merge keeps it from doing so again.
        steps = [step for merge in merges for step in merge.instructions if isinstance(step, Chats)]
        pins = any(step.pin_idle_days is not None for step in steps)
        if live or any(i.size and i.key not in asked for i in saved.values()) or held or pins:
            return None
    line = Line(piece, "", "replace" if path.exists() else "restore", STATE_DB)
    line.detail = f"whole, with {count(len(saved), 'chat')}"
    trees.put(place, node, Walk(source, replace=True, steps=line.steps))
    if not line.steps:
        return Planned(handled=[place])
    part = Planned([line], handled=[place], used=[source.snapshot.id])
    if damaged:
        read_at = source.snapshot.carried.get(place, source.snapshot.read_at)
        part.notes.append(
            f"The live {place} is damaged. It is set aside, not deleted, and the sound version"
            f" of {local_time(read_at or source.snapshot.time)} takes its place."
        )
    for item in live:
        if item.key not in saved:
            part.lines.append(Line(piece, item.key, "remove", item.name, "it is newer"))
        elif item.size > saved[item.key].size:
            why = "loses its later messages"
            part.lines.append(Line(piece, item.key, "replace", item.name, why))
    for merge in merges:
        steps = [i for i in merge.instructions if isinstance(i, Chats)]
        if merge.key in saved:
            # The database brings the chat, but perhaps not the messages that had left it.
            steps = [step for step in steps if step.node.kind == "file" and not exact]
            merge = replace(merge, extends=True, detail="adds any messages that it had lost")
        if steps:
            part.lines.append(later := line_for(piece, merge))
            later.steps += steps
    return part
