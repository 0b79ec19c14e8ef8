"""Taking out of a confirmed plan what can no longer be done whole."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ark import disk
from ark.content import units
from ark.errors import Unreadable
from ark.hermes.home import Home
from ark.hermes.rules import only
from ark.repository.model import Node, folders_above, join
from ark.repository.view import Structure
from ark.restore.apply import compare, databases
from ark.restore.apply.steps import staged_path
from ark.restore.model import Line, Put, Remove, RemoveFolder, RestorePlan, Step, stamp_of, unit_of
from ark.text import to_os

ONLY_WHOLE = (
    "was not restored: it comes back only whole, and part of it cannot be read."
    " `ark restore --target DIR` writes the parts that can."
)


def leave_out(plan: RestorePlan, places: list[str], *, only_replacing: bool) -> None:
    """Drop the steps at the given places. An item that is being replaced is left wholly as it is.

    So is a store, or a database with its sidecars.
    """
    if not places:
        return
    is_near = only(places)

    def is_hit(step: Step) -> bool:
        return isinstance(step, Put | Remove) and is_near(step.place)

    def replaces(step: Step) -> bool:
        return isinstance(step, Put | Remove) and step.expect is not None

    hit_units = {unit_of(step) for step in plan.steps() if unit_of(step) and is_hit(step)}
    for line in plan.lines:
        if line.is_item and any(map(is_hit, line.steps)) and any(map(replaces, line.steps)):
            _cancel(plan, line)
        line.steps = [
            step
            for step in line.steps
            if unit_of(step) not in hit_units
            and (only_replacing or not (replaces(step) and is_hit(step)))
        ]


def _cancel(plan: RestorePlan, line: Line) -> None:
    for entry in line.entries:
        edit = plan.edits[entry.place]
        edit.entries = [other for other in edit.entries if other != entry]
    line.steps, line.entries, line.action = [], [], "keep"


def changed_since_the_plan(plan: RestorePlan, home: Home) -> list[str]:
    """The databases and stores that are not as the plan found them.

    Each step checks its own file again, but by then another step may have changed the same unit.
    """
    steps = [s for s in plan.steps() if isinstance(s, Put | Remove) and (s.unit or s.over_database)]
    removed = {step.place for step in plan.steps() if isinstance(step, Remove | RemoveFolder)}
    removed.update(name for s in steps if s.over_database for name in units.companions(s.place))

    def has_changed(step: Put | Remove) -> bool:
        path = home.path(step.place)
        if step.over_database:
            return step.expect is not None and databases.stamp(path) != step.expect
        if isinstance(step, Put) and not step.expect and step.place in removed:
            return False
        beside = (step.place + suffix for suffix in compare.live_sidecars(path))
        now = compare.store_stamp(path) if isinstance(step, Remove) else stamp_of(path)
        return now != step.expect or not removed.issuperset(beside)

    return list(dict.fromkeys(step.place for step in steps if has_changed(step)))


def unstage_broken_units(
    plan: RestorePlan, structure: Structure, staging: Path, failed: list[str]
) -> list[str]:
    """Remove each staged store or database of which a part `failed`, and return their places.

    Half a store would count as a live one, which no later restore fills in.
    """
    broken: dict[str, None] = {}
    folders = {s.place: s for s in plan.steps() if isinstance(s, Put) and s.node.kind == "folder"}
    for place in failed:
        for step in filter(None, map(folders.get, (*folders_above(place), place))):
            members = list(_unit_around(structure, step, place))
            for member in members:
                inner = to_os(member[len(step.place) :])
                path = Path(f"{staged_path(staging, step.place)}{inner}")
                if os.path.lexists(path):
                    disk.remove(path)
                    broken[members[0]] = None
    return list(broken)


def _unit_around(structure: Structure, step: Put, failed: str) -> Iterator[str]:
    """Yield the store that holds the failed place, or else the place's database and its logs."""
    place, node = step.place, step.node
    for name in filter(None, failed[len(step.place) :].split("/")):
        try:
            children: dict[str, Node] = structure.children(node)
        except Unreadable:
            return
        if units.is_store(place, children):
            yield place
            return
        if join(place, name) == failed:
            owner = units.owner_of(name) if units.is_saved_sidecar(name, children) else name
            if logs := units.saved_logs(owner or name, children):
                yield from (join(place, f"{owner}{suffix}") for suffix in ("", *logs))
            return
        place, node = join(place, name), children[name]
