"""The changes to files that belong to no item. The history holds only their names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import cast

from ark.content import units
from ark.hermes import layout
from ark.hermes.home import folder_of, split_profile
from ark.hermes.kinds import document_at, files_piece, is_plain
from ark.hermes.kinds.comparing import Harm, Pair
from ark.repository.model import (
    Change,
    Item,
    Level,
    Node,
    PieceKey,
    Verb,
    join,
    show,
    within,
    within_any,
)
from ark.repository.view import MAX_DEPTH, Files, View

MOST_NAMES = 200
MANY_FILES = 5  # With fewer, "most of a folder" says little.
MANY_ROWS = 10
FEW_ROWS = 3  # A database with fewer rows is as good as empty.
# Hermes fills and clears these by itself.
_TURNOVER = (*layout.MEDIA, "cache", "cron", "sessions", "logs", "checkpoints", "sandboxes")
_TURNOVER += ("pastes", "tmp", "response_store.db", "kanban/workspaces", "kanban/logs")
_TURNOVER += (".curator_backups/blobs",)


def _is_turnover(place: str) -> bool:
    return within_any(split_profile(place)[1], _TURNOVER) or layout.is_waiting(place)


def _leaves(files: Files, place: str, node: Node, depth: int = 0) -> Iterator[tuple[str, Node]]:
    """Yield each file beneath a place. Another program's store counts as one file."""
    if node.content.kind != "folder" or units.is_saved_store(files.structure, place, node):
        yield place, node.content
    elif depth <= MAX_DEPTH:
        for name, child in files.structure.children(node).items():
            yield from _leaves(files, join(place, name), child, depth + 1)


def _differing(
    before: Files, after: Files, passed_over: Collection[str]
) -> Iterator[tuple[str, Node | None, Node | None]]:
    roots = {**before.roots, **after.roots}
    waiting = [(root, before.roots.get(root), after.roots.get(root)) for root in roots]
    while waiting:
        place, old, new = waiting.pop()
        if place in passed_over or (old and new and _mark(old) == _mark(new)):
            continue
        if _is_entered(before, place, old) and _is_entered(after, place, new):
            had, has = before.structure.children(old), after.structure.children(new)
            names = sorted(had.keys() | has.keys(), reverse=True)
            waiting += [(join(place, name), had.get(name), has.get(name)) for name in names]
        else:
            yield place, old and old.content, new and new.content


def _is_entered(files: Files, place: str, node: Node | None) -> bool:
    """Whether this side lets the comparison go on inside the place."""
    return node is None or (
        node.content.kind == "folder"
        and place.count("/") < 2 * MAX_DEPTH
        and not units.is_saved_store(files.structure, place, node)
    )


def _mark(node: Node) -> object:
    return node.content.chunks, node.target


def _top(place: str, roots: Collection[str]) -> str:
    """Return the folder under which a file's change is told: the outermost in its profile."""
    if place.startswith("/"):
        return next(root for root in roots if root and within(place, root))
    profile, inner = split_profile(place)
    return join(folder_of(profile), inner.partition("/")[0])


def file_pairs(
    before: View,
    after: Files,
    rows: Mapping[str, int],
    passed_over: Collection[str],
    covers: Callable[[str], bool],
) -> Iterator[tuple[PieceKey, Pair]]:
    """Yield a pair for each top folder and verb, and one for each database that lost most rows."""
    differing = [
        (place, old, new)
        for place, old, new in _differing(before, after, passed_over)
        if not (document_at(place) or split_profile(place)[1].startswith(layout.STATE_DB))
        if not (new and split_profile(place)[1] == layout.LEDGER_FILE)  # It follows the skills.
        if new or covers(place)
        if "damaged" not in (old and old.kind, new and new.kind)
    ]
    arrived = {_mark(new) for _, old, new in differing if new and not old}
    gutted = {
        place: had
        for place, had in before.snapshot.rows.items()
        if is_gutted(had, rows.get(place, 0))
        and not (_is_turnover(place) or layout.is_secret(place))
    }
    groups: dict[tuple[str, Verb], list[str]] = defaultdict(list)
    roots = {**before.roots, **after.roots}
    for place, old, new in differing:
        verb: Verb = "changed" if old and new else "added" if new else "removed"
        verb = "moved" if old and not new and old.chunks and _mark(old) in arrived else verb
        if not (new and place in gutted):
            groups[_top(place, roots), verb].append(place)
    was_empty = {place for place, old, _ in differing if old and not old.size}
    is_empty = {place for place, _, new in differing if new and new.kind == "file" and not new.size}
    for (top, verb), places in groups.items():
        cut = [p for p in places if p in is_empty and p not in was_empty and not _is_turnover(p)]
        if verb == "changed" and len(cut) >= MANY_FILES:
            pair, level = _pair(top, verb, cut), _level(before, top, cut)
            pair.fate, pair.harm = "before", Harm(level, "cut")
            yield files_piece(top + "/"), pair
            if not (places := sorted(set(places).difference(cut))):
                continue
        if verb == "removed" and len(places) == 1 and places[0] in gutted:
            top = places[0]
        pair = _pair(top, verb, places, was_empty)
        if verb == "removed" and not all(map(_is_turnover, places)):
            pair.fate, pair.harm = "gone", _harm(before, top, places, gutted)
            pair.among = gutted.get(top, 0)
        yield files_piece(top + "/"), pair
    for place, had in gutted.items():
        node = after.node(place)
        if node and (node.content.kind == "database" or place in is_empty):
            item, harm = Item(place, show(place), b"", place, 1), Harm("alert", "gutted", (place,))
            yield files_piece(place), Pair(item, None, "changed", "before", harm, among=had)


def _pair(top: str, verb: Verb, places: list[str], was_empty: Collection[str] = ()) -> Pair:
    name, named = show(places[0]) if len(places) == 1 else f"{show(top)}/", places[:MOST_NAMES]
    empty = [number for number, place in enumerate(named) if place in was_empty]
    item = Item(top, name, b"", top, len(places), facts={"empty": empty} if empty else {})
    pair = Pair(None, item, verb) if verb == "added" else Pair(item, None, verb)
    pair.files = tuple(named)
    return pair


def were_empty(change: Change) -> set[str]:
    """Return those of the change's files that were empty before it."""
    numbers = cast(list[int], change.old.facts.get("empty", [])) if change.old else []
    return {place for number, place in enumerate(change.names) if number in numbers}


def is_about_rows(change: Change) -> bool:
    """Whether the change emptied or deleted one database whose rows had been counted."""
    return bool(change.among) and is_plain(change.piece)


def is_gutted(had: int, has: int) -> bool:
    """Whether most of a database's rows went."""
    return (had >= MANY_ROWS and 2 * has < had) or (had >= FEW_ROWS and not has)


def _harm(before: View, top: str, places: list[str], databases: Collection[str]) -> Harm | None:
    if top in databases:
        return Harm("alert", "gone")
    if len(places) < MANY_FILES:
        return Harm("notice", "gone") if any(place in databases for place in places) else None
    return Harm(_level(before, top, places), "gone")


def _level(before: View, top: str, places: list[str]) -> Level:
    """It is an alert when the places were most of their top folder."""
    node = before.node(top)
    had = sum(1 for _ in islice(_leaves(before, top, node), 2 * len(places))) if node else 0
    return "alert" if had < 2 * len(places) else "notice"
