"""The files of a restore that are no item: media, workspaces, scripts, outside roots, `file:`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import cast

from ark.errors import NotFound
from ark.hermes import layout
from ark.hermes.changes import Action
from ark.hermes.home import split_profile
from ark.hermes.kinds import KINDS
from ark.hermes.piece import Piece, restore_command
from ark.history.line import History
from ark.repository.model import Node, show, within
from ark.repository.view import View
from ark.restore.draft import Draft
from ark.restore.plan import Line, Older
from ark.restore.sources import MOST_OLDER, Choice, last_left, settled_at
from ark.restore.trees import TreePlanner, Walk, same_content
from ark.text import size, suggestion

PIECES_OF_FILES = ("media", "outside", "file")
_DETAIL = {"keep": "the live one differs"}


def outermost(places: Collection[str]) -> list[str]:
    found: list[str] = []
    for place in sorted(places, key=lambda place: place.split("/")):
        if not found or not within(place, found[-1]):
            found.append(place)
    return found


def _owned(draft: Draft) -> set[str]:
    """The places of items, which come back as items or not at all."""
    owned = set(draft.handled)
    if not draft.exact:
        owned |= draft.choice.renamed
        # An older memory file may hold entries that were reworded since.
        owned.update(p for p in draft.plan.edits if split_profile(p)[1] in KINDS["memory"].places)
        for name in draft.choice.wanted:
            if name.endswith("/secrets") and draft.live.files.items(name):
                owned.add(draft.live.files.items(name)[0].place)  # .env is merged by key
            if name.endswith(("/skills", "/plugins")):
                owned.update(item.place for view in draft.choice.files for item in view.items(name))
    return owned


def _is_within(place: str, places: Collection[str]) -> bool:
    while place and place not in places:
        place = place.rpartition("/")[0]
    return bool(place)


def add_files(draft: Draft) -> None:
    history, trees, plan, choice = draft.history, draft.trees, draft.plan, draft.choice
    piece, match, pick, exact = draft.piece, draft.match, draft.pick, draft.exact
    # The choice was among items. Only in a whole home does --match find files too.
    if draft.selective and any(choice.wanted.values()) and (pick or not piece.is_whole):
        return
    views, owned, named_snapshot = choice.files, _owned(draft), draft.source is not None
    if piece.what == "file":
        views = _file_source(history, trees, choice, piece, named_snapshot=named_snapshot)
    if not named_snapshot and piece.what in PIECES_OF_FILES:
        views = views + last_loss(history, trees, choice, piece, views)
    picked: list[str] | None = None

    # The category of a skill that has moved is not missing, unless it held more.
    categories = {
        place[:end]
        for place in (() if exact else owned)
        for end, character in enumerate(place)
        if character == "/" and split_profile(place[:end])[1].startswith("skills/")
    }

    def wants(place: str) -> bool:
        if place in categories or (categories and _is_within(place, owned)):
            return False
        chosen = picked is None or any(within(place, other) for other in picked)
        return chosen and piece.holds(place) and match in place.casefold()

    def lines(planner: TreePlanner) -> Iterator[Line]:
        for view in views:
            # Only the first source replaces anything; later ones are older, and fill gaps.
            named = piece.what in ("secrets", "outside") or (
                piece.what == "file" and (named_snapshot or _is_file(view, piece))
            )
            first = view is views[0]
            walk = Walk(view, first and (named or exact), exact, owned, wants)
            for place in piece.places_in(view):
                if place in owned and piece.what != "file":
                    continue
                if node := view.node(place):
                    planner.put(place, node, walk)
                elif exact:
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
    return TreePlanner(trees.rules, trees.key, {}, [], trees.is_protected, trees.is_excluded)


def _lines(walk: Walk, *, quiet: bool) -> list[Line]:
    lines = []
    for action, place, number_of_bytes in walk.done:
        if action != "keep" or not quiet:
            secret = action == "keep" and layout.is_secret(place)
            detail = "a live credential; only `secrets` replaces it" if secret else ""
            detail = detail or _DETAIL.get(action) or size(number_of_bytes)
            piece = "outside" if place.startswith("/") else f"{split_profile(place)[0]}/files"
            kind = cast(Action, action)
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


def _file_source(
    history: History, trees: TreePlanner, choice: Choice, piece: Piece, *, named_snapshot: bool
) -> list[View]:
    """For one file: the newest version that differs from the live one."""
    place = piece.name or ""
    versions = _versions(history, place)
    if named_snapshot:
        versions = iter([(view, n) for view in choice.files[:1] if (n := view.node(place))])
    first = next(versions, None)
    if first is None:
        view, (folder, _, name) = choice.files[0], place.rpartition("/")
        where = f"Snapshot {view.snapshot.id[:8]} does not" if named_snapshot else "No snapshot"
        hint = suggestion(name, view.children(folder))
        verb = "hold" if named_snapshot else "holds"
        raise NotFound(f"{where} {verb} {show(place)}.{hint}")
    if first[1].content.kind == "folder":
        return choice.files[:1]

    path = trees.rules.home.path(place)

    def is_live(node: Node) -> bool:
        return same_content(path.resolve() if node.behind else path, node.content, trees.key)

    def mark(node: Node) -> bytes:
        return trees.key.digest(b"".join([node.target.encode(), *node.content.chunks]))

    if named_snapshot:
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


def last_loss(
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
