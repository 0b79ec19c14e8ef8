"""The files of a restore that are no item: media, workspaces, outside roots, `file:`."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import cast

from ark.content import units
from ark.errors import Unreadable
from ark.hermes import brain, layout
from ark.hermes.home import split_profile
from ark.hermes.kinds import KINDS, files_piece, kind_of
from ark.hermes.selector import Selector, restore_command
from ark.repository.model import folders_above, outermost, show, within, within_any
from ark.repository.view import View
from ark.restore.model import Line, Older
from ark.restore.plan.context import Context, Merges, Planned
from ark.restore.plan.file_sources import is_one_thing
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.walk import Walk
from ark.text import size, some

_DETAIL = {"keep": "the live one differs"}


def _owned(context: Context, handled: Collection[str], edited: Collection[str]) -> set[str]:
    """Find the places of items, which come back as items or not at all."""
    if context.exact:
        return set(handled)
    owned = {*handled, *context.choice.renamed}
    # An older file of entries may hold some that were reworded since.
    texts = [inner for kind in KINDS.values() if kind.named_by_text for inner in kind.places]
    owned.update(place for place in edited if split_profile(place)[1] in texts)
    for piece in (piece for piece in context.pieces if piece not in context.choice.unread):
        if kind_of(piece).credentials:  # A live .env is merged by key.
            owned.update(item.place for item in context.live.files.items(piece)[:1])
        if kind_of(piece).folder_items or kind_of(piece).from_trees:
            owned.update(item.place for view in context.choice.files for item in view.items(piece))
    return owned


def takes_files(context: Context) -> bool:
    """A choice among items brings no files. Only in a whole home does --match find files too."""
    among_items = context.selective and any(context.choice.wanted.values())
    return not (among_items and (context.pick or not context.selector.is_whole))


def plan_files(
    context: Context, trees: TreePlanner, views: list[View], handled: list[str]
) -> Planned:
    selector, match, pick, exact = context.selector, context.match, context.pick, context.exact
    owned, named_snapshot = _owned(context, handled, trees.edits), context.source is not None
    picked: set[str] | None = None

    # The category of a skill that has moved is not missing, unless it held more.
    above = (folder for place in (() if exact else owned) for folder in folders_above(place))
    categories = {folder for folder in above if split_profile(folder)[1].startswith("skills/")}

    def names_store(place: str) -> bool:
        if selector.is_credentials:  # a login that is a store, but no repository in such a folder
            return not layout.is_secret(place.rpartition("/")[0])
        return exact or place == selector.name

    def wants(view: View, place: str) -> bool:
        if place in categories or (categories and within_any(place, owned)):
            return False
        if not context.choice.is_related(view, place):
            return False
        chosen = picked is None or within_any(place, picked) or ("" in picked and within(place, ""))
        return chosen and selector.holds(place) and match in place.casefold()

    def planned(planner: TreePlanner) -> Iterator[Planned]:
        for view in views:
            is_file = selector.what == "file" and (named_snapshot or is_one_thing(view, selector))
            named = is_file or selector.is_credentials or selector.what == "outside"
            first = view is views[0]
            walk = Walk(view, first and (named or exact), exact, owned, partial(wants, view))
            if first:
                walk.names_store = names_store
            for place in _tops(selector, view, views[: views.index(view)]):
                if place in owned and selector.what != "file":
                    continue
                if node := view.node(place):
                    planner.put(place, node, walk)
                elif exact and not planner.spellings.is_in(view, planner.spellings.live(place)):
                    planner.remove(place, walk)
            is_used = any(action != "keep" for action, _, _ in walk.done)
            yield Planned(_lines(walk, quiet=not first), used=[view.snapshot.id] if is_used else [])

    if pick:
        offered = [x for part in planned(trees.trial()) for x in part.lines if x.action != "keep"]
        picked = {line.key for line in pick(offered)} if offered else set()
    return Planned.joined(list(planned(trees)))


def _tops(selector: Selector, view: View, newer: list[View]) -> list[str]:
    """A glob's match is left to a newer snapshot that has it, or to its folder or database."""
    if not selector.matches:
        return selector.places_in(view)

    def stands_alone(place: str) -> bool:
        folder, _, name = place.rpartition("/")
        siblings = view.children(folder)
        if name not in siblings or siblings[name].kind == "damaged":
            return False
        if any(other.node(place) for other in newer):
            return False
        return not (units.is_saved_sidecar(name, siblings) and units.owner_of(place) in matches)

    matches = set(selector.matches)
    return list(filter(stands_alone, outermost(matches)))


def without_repeats(merges: Merges, lines: list[Line]) -> list[Line]:
    """A file that has a line as an item, as SOUL.md does, is not listed again as a kept file."""
    shown = {(line.piece, line.key) for line in lines if line.is_item}
    places = {
        merge.wanted.item.place
        for piece, found in merges.items()
        for merge in found
        if merge.wanted and (piece, merge.key) in shown
    }
    return [x for x in lines if x.is_item or x.action != "keep" or x.key not in places]


def plan_emptied(context: Context, trees: TreePlanner) -> Iterator[Planned]:
    """Replace emptied files, and databases that lost most of their rows and cannot be merged."""
    for view, place in sorted(context.choice.replaced, key=lambda row: row[0].snapshot.sequence):
        if node := view.node(place):
            trees.put(place, node, walk := Walk(view, replace=True))
            yield Planned(_lines(walk, quiet=False), handled=[place], used=[view.snapshot.id])


def unrelated_files(context: Context) -> Iterator[Older]:
    """Name the missing files that an older source holds, and that no alert is about."""
    choice, head, home = context.choice, context.history.head_view(), context.live.home
    for view in (
        choice.files if head and context.selector.is_whole and not context.is_revert else ()
    ):
        if view.snapshot.id not in choice.related:
            continue
        with suppress(Unreadable):
            gone = [
                place
                for place, was, now in view.changed_places(cast(View, head))
                if was and not now and context.selector.holds(place)
                if not (brain.leads_to_brain(place) or choice.is_related(view, place))
                if not layout.is_transient(place)
                if not (_is_in_a_unit(view, place) or os.path.lexists(home.path(place)))
            ]
            if gone:
                text = f"Also gone since then, and left so: {some(list(map(show, gone)), 3)}"
                selector = f"file:{show(gone[0])}" if len(gone) == 1 else str(context.selector)
                command = restore_command(selector, view.snapshot.id[:8])
                yield Older(view.snapshot.time, text, command)


def _is_in_a_unit(view: View, place: str) -> bool:
    *above, _ = view.trail(place)
    return bool(units.owner_of(place)) or any(
        units.is_saved_store(view.structure, folder, node) for folder, node in above
    )


def file_lines(walk: Walk) -> Iterator[Line]:
    """A line for each thing that the walk found, without its steps."""
    for action, shown, number_of_bytes in walk.done:
        place = shown.rstrip("/")
        secret = action == "keep" and layout.is_secret(place)
        detail = "a live credential; only `secrets` replaces it" if secret else ""
        detail = detail or walk.details.get(place) or _DETAIL.get(action) or size(number_of_bytes)
        yield Line(files_piece(shown), place, action, show(shown), detail, is_item=False)


def _lines(walk: Walk, *, quiet: bool) -> list[Line]:
    lines = [line for line in file_lines(walk) if line.action != "keep" or not quiet]
    acting = [line for line in lines if line.action != "keep"]
    if walk.steps and not acting:
        acting = [Line(files_piece(""), "", "restore", "folders", "", is_item=False)]
        lines += acting
    if acting:
        acting[0].steps = walk.steps  # they are independent, so one line may carry them all
    return lines
