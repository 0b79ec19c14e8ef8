"""Writing a piece, as it was saved, into a folder of its own that is laid out like a home."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from ark import disk
from ark.content.extract import set_metadata
from ark.errors import NotFound, Unreadable, UsageError
from ark.hermes import layout
from ark.hermes.home import Home
from ark.hermes.selector import Selector
from ark.history.items import find_items
from ark.progress import SILENT, Progress
from ark.repository.model import Node, Problem, outermost, within
from ark.repository.view import View
from ark.restore.apply import chat_databases
from ark.restore.apply.staging import Builder
from ark.text import from_os

EXTERNAL = "_external"


def external_place(place: str) -> str:
    """Place an outside file as the zip of `hermes backup` does, relative to the user's folder."""
    if place.startswith("//"):
        return f"{EXTERNAL}/_root/{place[2:].replace(':', '')}"
    return EXTERNAL + place[2:] if place.startswith("/") else place


def check_target(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Name a new or empty one for --target.")


def places_for(view: View, selector: Selector) -> list[str]:
    if selector.kind and selector.name:
        name = selector.piece
        found = find_items(selector, view.items(name), f"Snapshot {view.snapshot.id[:8]}")
        return list({item.place for item in found})
    places = selector.places_in(view)
    if selector.kind and selector.kind.folder_items:  # Some may lie outside the home.
        places += [item.place for item in view.items(selector.piece) if item.place[0] == "/"]
    if not (places := [place for place in places if view.node(place)]):
        raise NotFound(f"Snapshot {view.snapshot.id[:8]} holds nothing of {selector}.")
    return places


def write_snapshot(view: View, folder: Path, progress: Progress = SILENT) -> list[Problem]:
    everything = Selector("all", None)
    return write_places(view, everything, list(view.roots), folder, progress, with_waiting=True)


def write_places(
    view: View,
    selector: Selector,
    places: Collection[str],
    folder: Path,
    progress: Progress = SILENT,
    *,
    with_waiting: bool = False,
) -> list[Problem]:
    """Nothing is written outside `folder`: a followed link leads to its content within it.

    Hermes can be started on a whole home or profile, so those get no messages that were waiting.
    """
    disk.private_folder(folder)
    target = Home(Path(os.path.realpath(folder)))
    wanted = {place: node for place in places if (node := view.node(place))}
    problems: list[Problem] = []
    links: dict[str, Node] = {}
    if selector.is_whole:
        for place, node in list(wanted.items()):
            try:
                links |= {p: n for p, n in view.walk(place, node) if n.behind}
            except Unreadable:
                continue  # the builder reports it
    for link in links.values():
        if not view.node(link.place) or not any(within(link.place, p) for p in wanted):
            wanted[link.place] = link.content

    def wants(place: str) -> bool:
        if selector.is_whole and not with_waiting and layout.is_waiting(place):
            return False
        if not selector.is_credentials:
            return selector.holds(place)
        node = view.node(place)
        return node is not None and any(selector.holds(p) for p, _ in view.walk(place, node))

    builder = Builder(view.repository, view.structure, problems, wants)
    builder.through_links = not selector.is_whole
    builder.on_link = lambda link: (
        replace(link, target=from_os(str(target.path(external_place(link.place)))))
        if link.behind
        else link
    )
    tops = []
    for place in outermost(wanted):
        node = wanted[place] if selector.is_whole and place else wanted[place].content
        try:
            path = target.path(external_place(place))
            path.parent.mkdir(parents=True, exist_ok=True)
        except (OSError, Unreadable) as error:
            problems.append(Problem(place, f"was not restored: {error}"))
            continue
        builder.add(place, node.content if place in view.roots else node, str(path), into=not place)
        tops += [(path, node.content)] if node.content.kind == "folder" and place else []
    builder.build(progress)
    for place, path in (
        builder.databases().items() if selector.is_whole and not with_waiting else ()
    ):
        problems += chat_databases.prepare(place, path, builder.files[str(path)]).problems
    for path, node in tops:
        if path.is_dir() and not path.is_symlink():
            set_metadata(str(path), node)
    return problems
