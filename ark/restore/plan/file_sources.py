"""Which snapshots a restore takes its plain files from."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec.structs import replace

from ark.content import units
from ark.errors import NotFound
from ark.hermes.globs import expand
from ark.hermes.selector import Selector
from ark.history import restored
from ark.history.chain import History
from ark.repository.model import LeftKey, Node, show
from ark.repository.view import View
from ark.restore.apply.compare import same_file
from ark.restore.model import Older, Source
from ark.restore.plan.choice import MOST_OLDER, another_version, settled_at
from ark.restore.plan.context import Context
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.walk import Walk

PIECES_OF_FILES = ("media", "outside", "file")


class FileSources(msgspec.Struct, frozen=True):
    views: list[View]  # Only the first replaces anything. Later ones are older, and fill gaps.
    why: dict[str, Source]  # every source of the restore, by the snapshot's id
    older: list[Older] = []
    left: dict[LeftKey, bytes] = {}


def file_sources(context: Context, trees: TreePlanner) -> FileSources:
    selector, found = context.selector, FileSources(context.choice.files, context.choice.why)
    if selector.matches:
        return found if context.source else _of_glob(context)
    if selector.what == "file":
        found = _of_one_file(context, trees)
    if context.source is None and selector.what in PIECES_OF_FILES:
        for view in last_loss(context.history, trees, selector, found.views):
            why = found.why | _cited(view, "from before the loss") | found.why
            found = replace(found, views=[*found.views, view], why=why)
    return found


def _cited(view: View, why: str) -> dict[str, Source]:
    return {view.snapshot.id: Source(view.snapshot.id, view.snapshot.time, why)}


def _of_glob(context: Context) -> FileSources:
    """Each match that is missing comes from the newest snapshot that has it."""
    history, glob = context.history, context.selector.name or ""
    views = [history.view(snapshot) for snapshot in history.versions]
    holders = list(dict.fromkeys(view for view, _ in expand(glob, views)))
    why: dict[str, Source] = {}
    for view in holders:
        why |= _cited(view, "the newest snapshot that has these files")
    return FileSources(holders, why)


def _of_one_file(context: Context, trees: TreePlanner) -> FileSources:
    """Unless a snapshot is named, take the newest version that differs from the live one."""
    selector, choice, named = context.selector, context.choice, context.source is not None
    place, versions = selector.name or "", _versions(context.history, selector.name or "")
    if named:
        versions = iter([(view, n) for view in choice.files[:1] if (n := view.node(place))])
    if (first := next(versions, None)) is None:  # --exact chose a snapshot that lacks it.
        raise NotFound(f"Snapshot {choice.files[0].snapshot.id[:8]} does not hold {show(place)}.")
    if not is_one_thing(first[0], selector):
        return FileSources(choice.files, choice.why)
    path, key = trees.rules.home.path(place), restored.file_key(selector)

    def is_live(view: View, node: Node) -> bool:
        if node.content.kind == "folder":
            return trees.is_live_store(place, place, node.content, view, quick=False)
        logs = units.saved_logs(place, view.children(place.rpartition("/")[0]))
        return same_file(path.resolve() if node.behind else path, node.content, logs, trees.key)

    def mark(node: Node) -> bytes:
        return restored.file_mark(trees.key, node)

    if named:
        return FileSources([first[0]], choice.why, left={key: mark(first[1])})
    left, others = restored.last_left(context.history, key), []
    for view, node in (first, *(versions if left else islice(versions, MOST_OLDER + 1))):
        if not is_live(view, node):
            others.append((view, node))
        elif mark(node) == left:
            others.insert(0, (view, node))  # A restore put it there, so nothing changes.
    if not others:
        return FileSources([first[0]], choice.why)
    older = [another_version(selector, view) for view, _ in others[1 : MOST_OLDER + 1]]
    (view, node), why = others[0], "the newest version that differs"
    return FileSources([view], _cited(view, why), older, {key: mark(node)})


def is_one_thing(view: View, selector: Selector) -> bool:
    """Whether `file:` names a file or a store, which is replaced whole, and not a mere folder."""
    node = view.node(place := selector.name or "")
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


def last_loss(
    history: History, trees: TreePlanner, selector: Selector, views: list[View]
) -> list[View]:
    """If nothing is missing since the newest snapshot, the last one with a file that is."""

    def has_missing(view: View) -> bool:
        walk, planner = Walk(view), trees.trial()
        for place in selector.places_in(view):
            if node := view.node(place):
                planner.put(place, node, walk)
        return any(action == "restore" for action, _, _ in walk.done)

    if any(
        has_missing(view) or (selector.what == "file" and is_one_thing(view, selector))
        for view in views
    ):
        return []
    since, seen = settled_at(history, str(selector)), set()
    for newer, snapshot in zip(history.versions, history.versions[1:], strict=False):
        if newer.time <= since:
            break
        view = history.view(snapshot)
        nodes = tuple(view.node(place) for place in selector.places_in(view))
        if nodes not in seen and has_missing(view):
            return [view]
        seen.add(nodes)
    return []
