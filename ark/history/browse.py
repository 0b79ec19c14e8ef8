"""Looking into snapshots: which one holds a piece, and which files a name stands for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape

from msgspec.structs import replace

from ark.errors import NotFound, Unreadable
from ark.hermes.globs import ANY_FOLDERS, expand, is_glob
from ark.hermes.home import Home
from ark.hermes.selector import Selector
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.history.items import find_items, require_profile
from ark.repository.model import Item, Node, Snapshot, show
from ark.repository.view import View
from ark.text import some, suggestion


def view_holding(history: History, home: Home, selector: Selector, snapshot: str | None) -> View:
    """The named snapshot; else the newest, or for a named thing the newest that has it."""
    require_profile(history, home, selector)
    chosen = history.view(choose_snapshot(history, snapshot).snapshot)
    if snapshot is None and (selector.name or selector.what == "profile"):
        for view in map(history.view, history.versions):
            if selector.kind:
                with suppress(NotFound):
                    find_items(selector, view.items(selector.piece), "")
                    return view
            elif any(map(view.node, selector.places())):
                return view
    return chosen


def title_of_view(view: View) -> str:
    return f"Snapshot {view.snapshot.id[:8]}"


def node_in(view: View, place: str) -> Node:
    if node := view.node(place):
        return node
    folder, _, name = place.rpartition("/")
    hint = suggestion(name, view.children(folder))
    raise NotFound(f"{title_of_view(view)} does not hold {show(place)}.{hint}")


def items_in(view: View, selector: Selector) -> list[Item]:
    items = view.items(selector.piece) if selector.kind else []
    is_named = selector.kind and selector.name
    return find_items(selector, items, title_of_view(view)) if is_named else items


def with_matches(
    history: History, home: Home, selector: Selector, snapshot: str | None
) -> Selector:
    """Give `file:GLOB` the places that it matches in the named snapshot, or else in any.

    A name that the home or a snapshot has as it is typed is no glob. Raises NotFound if the
    selector is `file:` and stands for nothing.
    """
    if selector.what != "file":
        return selector
    place = selector.name or ""
    named = choose_snapshot(history, snapshot).snapshot if snapshot else None
    snapshots = [named] if named else history.versions
    if not snapshots or any(history.view(each).node(place) for each in snapshots):
        return selector
    views = [history.view(each) for each in snapshots]
    if is_glob(place) and not _is_literal(history, home, place):
        if matches := sorted(found for _, found in expand(place, views)):
            return replace(selector, matches=tuple(matches))
    raise _not_held(views, place, named)


def _is_literal(history: History, home: Home, place: str) -> bool:
    for snapshot in history.versions:
        with suppress(Unreadable):  # A restore from a named snapshot does without the others.
            if history.view(snapshot).node(place):
                return True
    return home.has(place)


def _not_held(views: Sequence[View], place: str, named: Snapshot | None) -> NotFound:
    where = f"Snapshot {named.id[:8]} does not hold" if named else "No snapshot holds"
    folder, _, name = place.rpartition("/")
    if paths := list(_paths_of(views, name)):
        hint = f" Did you mean {some([f'file:{show(path)}' for path in paths])}?"
    else:
        hint = suggestion(name, views[0].children(folder))
    return NotFound(f"{where} {show(place)}.{hint}")


def _paths_of(views: Sequence[View], name: str) -> Iterator[str]:
    """Yield the places in any folder that have that name, those of the newest snapshot first."""
    tops = dict.fromkeys(root for view in views for root in view.roots)
    with suppress(Unreadable):  # This is only a hint.
        for top in tops:
            glob = "/".join([*filter(None, [escape(top)]), ANY_FOLDERS, name])
            yield from (place for _, place in expand(glob, views))
