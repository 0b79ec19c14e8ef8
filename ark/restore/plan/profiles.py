"""Making a profile that Hermes has deleted usable again.

Later versions of Hermes leave a marker when they delete a profile. They refuse the profile while
the marker is there, and also while its folder has none of the files that identify a profile.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from ark.errors import Unreadable
from ark.hermes.home import (
    DEFAULT_PROFILE,
    DELETED_PROFILES,
    deletion_marker,
    folder_of,
    split_profile,
)
from ark.hermes.kinds import PROFILES
from ark.hermes.selector import restore_command
from ark.repository.model import join, piece_key, profile_of, within
from ark.restore.model import Line, Put, Remove, RemoveFolder, stamp_of
from ark.restore.plan.context import Context, Planned
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.walk import Walk

_SETTINGS = ("config.yaml", "profile.yaml", "SOUL.md")  # One of these may come along unasked.
_IDENTIFYING = (*_SETTINGS, ".env", "auth.json", "state.db")


def _written(lines: Sequence[Line]) -> Iterator[str]:
    for line in lines:
        yield from (s.place for s in line.steps if not isinstance(s, Remove | RemoveFolder))
        yield from (entry.place for entry in line.entries if entry.value is not None)
        if line.action in ("restore", "replace") and not line.is_item:
            yield line.key  # A document that comes back whole has no step.


def profiles_brought(lines: Sequence[Line]) -> list[str]:
    """List the named profiles that the lines write to, or whose marker they remove."""
    names = {split_profile(place + "/x")[0] for place in set(_written(lines))}
    names.update(profile_of(line.piece) for line in lines if within(line.key, DELETED_PROFILES))
    return sorted(name for name in names - {DEFAULT_PROFILE} if not name.startswith("."))


def revive(context: Context, trees: TreePlanner, lines: Sequence[Line]) -> Planned:
    """Plan what Hermes needs to accept each deleted profile that the lines bring anything of."""
    home = context.live.home
    asked = (name for name in _asked_for(context) if home.path(folder_of(name)).is_dir())
    parts = []
    for profile in filter(home.is_deleted, sorted({*profiles_brought(lines), *asked})):
        marker, why = deletion_marker(profile), "Hermes's note of deletion"
        step = Remove(marker, stamp_of(home.path(marker)))
        if not _will_be_identified(context, profile, lines):
            parts.append(_identify(context, trees, profile))
        parts.append(
            Planned([Line(piece_key(profile, "files"), marker, "remove", marker, why, [step])])
        )
    return Planned.joined(parts)


def _asked_for(context: Context) -> set[str]:
    """A profile's files may all be there, so that the marker alone keeps Hermes from it."""
    selector, names = context.selector, set(context.choice.profiles)
    if context.selective:
        return set()
    if selector.what == "profile" and selector.profile:
        names.add(selector.profile)
    elif selector.what == "all" and not context.is_revert:
        with suppress(Unreadable):
            source = context.source or context.history.head_view()
            names.update(item.key for item in (source.items(PROFILES) if source else ()))
    return names - context.bench.found.renamed.keys()


def _will_be_identified(context: Context, profile: str, lines: Sequence[Line]) -> bool:
    places = {join(folder_of(profile), name) for name in _IDENTIFYING}
    written = set(_written(lines))
    is_whole = any(
        isinstance(s, Put) and s.place == folder_of(profile) for x in lines for s in x.steps
    )
    return is_whole or any(p in written or context.live.home.has(p) for p in places)


def _identify(context: Context, trees: TreePlanner, profile: str) -> Planned:
    """Bring back the profile's config too, or else another of its settings."""
    history, folder = context.history, folder_of(profile)
    older = (history.view(snapshot) for snapshot in history.versions)
    for view in chain(filter(None, [context.source]), older):
        with suppress(Unreadable):
            for name in _SETTINGS:
                if node := view.node(place := join(folder, name)):
                    why = "Hermes needs it to accept the profile"
                    line = Line(
                        piece_key(profile, "files"), place, "restore", place, why, is_item=False
                    )
                    trees.put(place, node, Walk(view, steps=line.steps))
                    return Planned([line], used=[view.snapshot.id])
    command = restore_command(f"{profile}/config")
    return Planned(
        notes=[f"Hermes accepts the profile {profile} only once it has a config: {command}"]
    )
