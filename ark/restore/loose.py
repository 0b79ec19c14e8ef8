"""The files of a restore that are no item: media, workspaces, scripts, outside roots, `file:`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ark.errors import NotFound
from ark.hermes import layout
from ark.hermes.home import split_profile
from ark.hermes.kinds.base import Entry
from ark.hermes.kinds.sessions import with_family
from ark.hermes.piece import Piece, restore_command
from ark.history.line import History
from ark.repository.model import Node, show, within
from ark.repository.view import View
from ark.restore.plan import Line, Older, Plan
from ark.restore.sources import MOST_OLDER, Choice, last_left, settled_at
from ark.restore.trees import TreePlanner, Walk, same_content
from ark.text import size, suggestion

_DETAIL = {"keep": "the live one differs"}


@dataclass(frozen=True)
class Asked:
    piece: Piece
    exact: bool
    named_snapshot: bool
    match: str | None


def outermost(places: Collection[str]) -> list[str]:
    found: list[str] = []
    for place in sorted(places, key=lambda place: place.split("/")):
        if not found or not within(place, found[-1]):
            found.append(place)
    return found


def with_relatives(chosen: list[Entry], entries: list[Entry]) -> list[Entry]:
    everything = [entry.wanted.item for entry in entries if entry.wanted]
    keys = {i.key for i in with_family([e.wanted.item for e in chosen if e.wanted], everything)}
    return [entry for entry in entries if entry.key in keys]


def add_files(
    history: History,
    trees: TreePlanner,
    plan: Plan,
    choice: Choice,
    asked: Asked,
    owned: Collection[str],
    pick: Callable[[Sequence[Line]], Sequence[Line]] | None,
) -> None:
    piece, match = asked.piece, (asked.match or "").casefold()
    views = choice.files
    if piece.what == "file":
        views = _file_source(history, trees, choice, asked)
    if not asked.named_snapshot and piece.what in ("media", "outside", "file"):
        views = views + _last_loss(history, trees, choice, piece, views)
    picked: list[str] | None = None

    def wants(place: str) -> bool:
        chosen = picked is None or any(within(place, other) for other in picked)
        return chosen and piece.holds(place) and match in place.casefold()

    def lines(planner: TreePlanner) -> Iterator[Line]:
        for view in views:
            # Only the first source replaces anything; later ones are older, and fill gaps.
            named = piece.what in ("secrets", "outside") or (
                piece.what == "file" and (asked.named_snapshot or _is_file(view, piece))
            )
            first = view is views[0]
            walk = Walk(view, first and (named or asked.exact), asked.exact, owned, wants)
            for place in piece.places_in(view):
                if place in owned and piece.what != "file":
                    continue
                if node := view.node(place):
                    planner.put(place, node, walk)
                elif asked.exact:
                    planner.remove(place, walk)
            if any(action != "keep" for action, _, _ in walk.done):
                choice.used_for_files.add(view.snapshot.id)
            yield from _lines(walk, quiet=not first)

    if pick:
        offered = [line for line in lines(_trial(trees)) if line.action != "keep"]
        picked = [line.key for line in pick(offered)] if offered else []
    plan.lines += lines(trees)


def _trial(trees: TreePlanner) -> TreePlanner:
    """A planner whose findings are thrown away."""
    fresh: dict[str, Any] = {"_folders": {}, "_made": set(), "_taken": set(), "outside": set()}
    return replace(trees, edits={}, problems=[], **fresh)


def _lines(walk: Walk, *, quiet: bool) -> list[Line]:
    lines = []
    for action, place, number_of_bytes in walk.done:
        if action != "keep" or not quiet:
            secret = action == "keep" and layout.is_secret(place)
            detail = "a live credential; only `secrets` replaces it" if secret else ""
            detail = detail or _DETAIL.get(action) or size(number_of_bytes)
            piece = "outside" if place.startswith("/") else f"{split_profile(place)[0]}/files"
            kind: Any = action
            lines.append(Line(piece, place.rstrip("/"), kind, show(place), detail, is_item=False))
    acting = [line for line in lines if line.action != "keep"]
    if walk.steps and not acting:
        acting = [Line("default/files", "", "restore", "folders", "", is_item=False)]
        lines += acting
    if acting:
        acting[0].steps = walk.steps  # they are independent, so one line may carry them all
    return lines


def _is_file(view: View, piece: Piece) -> bool:
    node = view.node(piece.name or "")
    return node is not None and node.content.kind != "folder"


def _versions(history: History, place: str) -> Iterator[tuple[View, Node]]:
    seen = set()
    for snapshot in history.versions:
        view = history.view(snapshot)
        node = view.node(place)
        if node and (mark := (node.target, node.content.chunks)) not in seen:
            seen.add(mark)
            yield view, node


def _file_source(history: History, trees: TreePlanner, choice: Choice, asked: Asked) -> list[View]:
    """For one file: the newest version that differs from the live one."""
    piece, place = asked.piece, asked.piece.name or ""
    versions = _versions(history, place)
    if asked.named_snapshot:
        versions = iter([(view, n) for view in choice.files[:1] if (n := view.node(place))])
    first = next(versions, None)
    if first is None:
        view, (folder, _, name) = choice.files[0], place.rpartition("/")
        where = (
            f"Snapshot {view.snapshot.id[:8]} does not" if asked.named_snapshot else "No snapshot"
        )
        hint = suggestion(name, view.children(folder))
        verb = "hold" if asked.named_snapshot else "holds"
        raise NotFound(f"{where} {verb} {show(place)}.{hint}")
    if first[1].content.kind == "folder":
        return choice.files[:1]

    path = trees.rules.home.path(place)

    def is_live(node: Node) -> bool:
        return same_content(path.resolve() if node.behind else path, node.content, trees.key)

    def mark(node: Node) -> bytes:
        return trees.key.digest(b"".join([node.target.encode(), *node.content.chunks]))

    if asked.named_snapshot:
        choice.left[str(piece)] = mark(first[1])
        return [first[0]]
    left = last_left(history, str(piece))
    others = []
    for view, node in (first, *versions) if left else _first_few(first, versions):
        if not is_live(node):
            others.append((view, node))
        elif mark(node) == left:
            others.insert(0, (view, node))  # a restore put it there, so nothing changes
    for view, _ in others[1 : MOST_OLDER + 1]:
        command = restore_command(str(piece), view.snapshot.id[:8])
        choice.older.append(Older(view.snapshot.time, "another version", command))
    if not others:
        return [first[0]]
    choice.why.clear()
    choice.cite(others[0][0].snapshot, "the newest version that differs")
    choice.left[str(piece)] = mark(others[0][1])
    return [others[0][0]]


def _first_few(
    first: tuple[View, Node], rest: Iterator[tuple[View, Node]]
) -> list[tuple[View, Node]]:
    return [first, *(version for _, version in zip(range(MOST_OLDER + 1), rest, strict=False))]


def _last_loss(
    history: History, trees: TreePlanner, choice: Choice, piece: Piece, views: list[View]
) -> list[View]:
    """If nothing is missing since the newest snapshot, the last one with a file that is."""

    def has_missing(view: View) -> bool:
        walk, planner = Walk(view), _trial(trees)
        for place in piece.places_in(view):
            if node := view.node(place):
                planner.put(place, node, walk)
        return any(action == "restore" for action, _, _ in walk.done)

    if any(has_missing(view) or (piece.what == "file" and _is_file(view, piece)) for view in views):
        return []
    since, seen = settled_at(history, str(piece)), set()
    for newer, snapshot in zip(history.versions, history.versions[1:], strict=False):
        if newer.time <= since:
            break
        view = history.view(snapshot)
        nodes = tuple(view.node(place) for place in piece.places_in(view))
        if nodes not in seen and has_missing(view):
            choice.cite(snapshot, "from before the loss")
            return [view]
        seen.add(nodes)
    return []
