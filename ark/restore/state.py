"""When state.db is put back whole, instead of having chats merged into it."""

from __future__ import annotations

from ark.hermes.changes import Chats
from ark.hermes.home import folder_of
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.base import Entry
from ark.hermes.layout import STATE_DB
from ark.history.losses import by_key
from ark.repository.model import Problem, join
from ark.repository.view import Files, View
from ark.restore import databases
from ark.restore.draft import Draft, line_for
from ark.restore.plan import Line, stamp_of
from ark.restore.walk import Walk
from ark.text import count, local_time


def put_whole_database(draft: Draft, name: str, entries: list[Entry]) -> bool:
    """Where there is nothing sound to merge into, or --exact asks for it. False to merge."""
    plan, place = draft.plan, join(folder_of(split_piece(name)[0]), STATE_DB)
    path, live = draft.live.home.path(place), draft.live.files.items(name)
    merges = [e for e in entries if e.changes and isinstance(e.changes[0], Chats)]
    exact = draft.exact and not draft.piece.name and not draft.selective
    damaged = place in draft.live.damaged
    source: Files | None = draft.source
    if not exact:
        source = merges[0].wanted.files if merges and merges[0].wanted else None
        source = source or ((draft.source or draft.head) if damaged else None)
    node = source.node(place) if source else None
    if node and node.content.kind == "file" and node.content.size:
        return True  # The user accepted that it is SQLite no longer, so it is a file like others.
    if not isinstance(source, View) or node is None or node.content.kind != "database":
        if damaged:
            plan.problems.append(Problem(place, "is damaged, and no snapshot has it sound."))
        return damaged or exact
    saved = by_key(source.items(name))
    if not (exact or damaged) and (stamp_of(path) or (0,))[0]:
        asked = {entry.key for entry in merges}
        held = not live and databases.holder([path])
        if live or any(i.size and i.key not in asked for i in saved.values()) or held:
            return False

    line = Line(name, "", "replace" if path.exists() else "restore", STATE_DB)
    line.detail = f"whole, with {count(len(saved), 'chat')}"
    draft.trees.put(place, node, Walk(source, replace=True, steps=line.steps))
    draft.handled.add(place)
    if not line.steps:
        return True
    plan.lines.append(line)
    draft.choice.used_for_files.add(source.snapshot.id)
    if damaged:
        read_at = source.snapshot.carried.get(place, source.snapshot.read_at)
        plan.notes.append(
            f"The live {place} is damaged. It is set aside, not deleted, and the sound version"
            f" of {local_time(read_at or source.snapshot.time)} takes its place."
        )
    for item in live:
        if item.key not in saved:
            plan.lines.append(Line(name, item.key, "remove", item.name, "it is newer"))
        elif item.size > saved[item.key].size:
            detail = "loses its later messages"
            plan.lines.append(Line(name, item.key, "replace", item.name, detail))
    for entry in merges:
        if entry.key not in saved:
            plan.lines.append(later := line_for(name, entry))
            later.steps += (change for change in entry.changes if isinstance(change, Chats))
    return True
