"""The chats and the parts of the brain that a backup passes by without failing at them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ark.hermes import brain
from ark.hermes.home import Home, folder_of, split_profile
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.patterns import Patterns
from ark.hermes.rules import MAX_SKILL_DEPTH, HomeRules
from ark.machine.config import Config
from ark.machine.homes import Runs
from ark.repository.model import join, within
from ark.repository.view import View

# Credentials are often left out on purpose, and can be issued again.
_KINDS = [SESSIONS, *(kind for kind in brain.BRAIN_KINDS if not kind.credentials)]
_CORE = sorted({inner for kind in _KINDS for inner in (*kind.tops, *kind.places)})


class LeftOut(NamedTuple):
    place: str  # that a pattern matched
    hidden: list[str]  # the chats and the parts of the brain at that place or beneath it
    is_named: bool  # it is one of those itself, and a pattern without wildcards names it


def left_out(config: Config, runs: Runs) -> list[LeftOut]:
    """Find the places where a pattern of `exclude` keeps chats or the brain out of backups."""
    if not runs.excluded:
        return []
    home, patterns, found = config.home, Patterns(config.settings.exclude), []
    places = (join(folder_of(name), inner) for name in home.profiles() for inner in _CORE)
    core = [place for place in places if os.path.lexists(home.path(place))]
    for place in runs.excluded:
        if place in core or _holds_a_skill(home, place):
            found.append(LeftOut(place, [place], _is_named(patterns, home, place)))
        elif hidden := [each for each in core if within(each, place)]:
            found.append(LeftOut(place, hidden, is_named=False))
    return found


def _holds_a_skill(home: Home, place: str) -> bool:
    if not split_profile(place)[1].startswith("skills/"):
        return False
    path = home.path(place)
    return path.name == "SKILL.md" or any(
        any(path.glob("*/" * depth + "SKILL.md")) for depth in range(MAX_SKILL_DEPTH)
    )


def _is_named(patterns: Patterns, home: Home, place: str) -> bool:
    *folders, name = place.split("/")
    pending = patterns.at_top
    for folder in folders:
        pending = patterns.match(pending, folder, True)[1]
    matched = patterns.match(pending, name, os.path.isdir(home.path(place)))[0]
    return any(pattern.is_literal and not pattern.keeps for pattern in matched)


def dead_links(rules: HomeRules, view: View, folder: str = "") -> Iterator[str]:
    """The links that a backup follows, and behind which this snapshot has nothing."""
    for name, node in view.children(folder).items():
        place = join(folder, name)
        if node.content.kind == "link":
            if rules.follow(place, str(rules.home.path(place))) is not None:
                yield place
        elif node.content.kind == "folder" and brain.leads_to_brain(place):
            if split_profile(place)[1].count("/") <= MAX_SKILL_DEPTH:
                yield from dead_links(rules, view, place)
