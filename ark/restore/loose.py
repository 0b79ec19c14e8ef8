"""The files of a restore that are no item: media, workspaces, scripts, outside roots, `file:`."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import cast

from ark.content import units
from ark.errors import NotFound, Unreadable
from ark.hermes import layout
from ark.hermes.changes import Action
from ark.hermes.home import split_profile
from ark.hermes.kinds import KINDS
from ark.hermes.piece import Piece, restore_command
from ark.history.line import History
from ark.repository.model import Node, show, within
from ark.repository.view import View
from ark.restore.compare import same_file
from ark.restore.draft import Draft
from ark.restore.plan import Line, Older
from ark.restore.sources import MOST_OLDER, Choice, last_left, settled_at
from ark.restore.trees import TreePlanner
from ark.restore.walk import Walk
from ark.text import size, some, suggestion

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

    def names_store(place: str) -> bool:
        if piece.what == "secrets":  # a login that is a store, but no repository in such a folder
            return not layout.is_secret(place.rpartition("/")[0])
        return exact or place == piece.name

    def wants(view: View, place: str) -> bool:
        if place in categories or (categories and _is_within(place, owned)):
            return False
        if not choice.is_related(view, place):
            return False
        chosen = picked is None or any(within(place, other) for other in picked)
        return chosen and piece.holds(place) and match in place.casefold()

    def lines(planner: TreePlanner) -> Iterator[Line]:
        for view in views:
            # Only the first source replaces anything; later ones are older, and fill gaps.
            named = piece.what in ("secrets", "outside") or (
                piece.what == "file" and (named_snapshot or is_one_thing(view, piece))
            )
            first = view is views[0]
            walk = Walk(view, first and (named or exact), exact, owned, partial(wants, view))
            if first:
                walk.names_store = names_store
            for place in piece.places_in(view):
                if place in owned and piece.what != "file":
                    continue
                if node := view.node(place):
                    planner.put(place, node, walk)
                elif exact and not planner.spellings.is_in(view, planner.spellings.live(place)):
                    planner.remove(place, walk)
            if any(action != "keep" for action, _, _ in walk.done):
                choice.used_for_files.add(view.snapshot.id)
            yield from _lines(walk, quiet=not first)

    if pick:
        offered = [line for line in lines(_trial(trees)) if line.action != "keep"]
        picked = [line.key for line in pick(offered)] if offered else []
    plan.lines += lines(trees)
    _offer_unrelated(draft)


def _offer_unrelated(draft: Draft) -> None:
    """Name the missing files that an older source holds, and that no alert is about."""
    choice, head, home = draft.choice, draft.head, draft.live.home
    for view in choice.files if head and draft.piece.is_whole else ():
        if view.snapshot.id not in choice.related:
            continue
        with suppress(Unreadable):
            gone = [
                place
                for place, was, now in view.changed_places(cast(View, head))
                if was and not now and draft.piece.holds(place)
                if not (layout.leads_to_brain(place) or choice.is_related(view, place))
                if not (_is_in_a_unit(view, place) or os.path.lexists(home.path(place)))
            ]
            if gone:
                text = f"Also gone since then, and left so: {some(list(map(show, gone)), 3)}"
                piece = f"file:{show(gone[0])}" if len(gone) == 1 else str(draft.piece)
                command = restore_command(piece, view.snapshot.id[:8])
                choice.older.append(Older(view.snapshot.time, text, command))


def _is_in_a_unit(view: View, place: str) -> bool:
    *above, _ = view.trail(place)
    return bool(units.owner_of(place)) or any(
        units.is_saved_store(view.structure, folder, node) for folder, node in above
    )


def _trial(trees: TreePlanner) -> TreePlanner:
    """A planner whose findings are thrown away."""
    return TreePlanner(trees.rules, trees.key, {}, [], trees.is_protected, trees.is_excluded)


def file_lines(walk: Walk) -> Iterator[Line]:
    """A line for each thing that the walk found, without its steps."""
    for action, shown, number_of_bytes in walk.done:
        place = shown.rstrip("/")
        secret = action == "keep" and layout.is_secret(place)
        detail = "a live credential; only `secrets` replaces it" if secret else ""
        detail = detail or walk.details.get(place) or _DETAIL.get(action) or size(number_of_bytes)
        piece = "outside" if place.startswith("/") else f"{split_profile(shown)[0]}/files"
        yield Line(piece, place, cast(Action, action), show(shown), detail, is_item=False)


def _lines(walk: Walk, *, quiet: bool) -> list[Line]:
    lines = [line for line in file_lines(walk) if line.action != "keep" or not quiet]
    acting = [line for line in lines if line.action != "keep"]
    if walk.steps and not acting:
        acting = [Line("default/files", "", "restore", "folders", "", is_item=False)]
        lines += acting
    if acting:
        acting[0].steps = walk.steps  # they are independent, so one line may carry them all
    return lines


def is_one_thing(view: View, piece: Piece) -> bool:
    """Whether `file:` names a file or a store, which is replaced whole, and not a mere folder."""
    node = view.node(place := piece.name or "")
    if node is None or node.content.kind != "folder":
        return node is not None
    return units.is_saved_store(view.structure, place, node)


def _versions(history: History, place: str) -> Iterator[tuple[View, Node]]:
    seen = set()
    for snapshot in history.versions:
        view = history.view(snapshot)
        node = view.node(place)
        logs = units.saved_logs(place, view.children(place.rpartition("/")[0])).values()
        if node and (mark := (node.target, *(n.content.chunks for n in (node, *logs)))) not in seen:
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
    if not is_one_thing(first[0], piece):
        return choice.files[:1]

    path = trees.rules.home.path(place)

    def is_live(view: View, node: Node) -> bool:
        if node.content.kind == "folder":
            return trees.is_live_store(place, place, node.content, view, quick=False)
        logs = units.saved_logs(place, view.children(place.rpartition("/")[0]))
        return same_file(path.resolve() if node.behind else path, node.content, logs, trees.key)

    def mark(node: Node) -> bytes:
        return trees.key.digest(b"".join([node.target.encode(), *node.content.chunks]))

    if named_snapshot:
        choice.left[str(piece)] = mark(first[1])
        return [first[0]]
    left = last_left(history, str(piece))
    others = []
    for view, node in (first, *versions) if left else _first_few(first, versions):
        if not is_live(view, node):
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

    if any(
        has_missing(view) or (piece.what == "file" and is_one_thing(view, piece)) for view in views
    ):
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
