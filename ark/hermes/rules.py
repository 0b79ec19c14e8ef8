"""What one run reads of a home."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from ark.content.database import Inspector
from ark.errors import UsageError
from ark.hermes import layout
from ark.hermes.chats import list_chats
from ark.hermes.home import Home, split_profile
from ark.repository.model import within, within_any

MAX_SKILL_DEPTH = 3


def only(places: Collection[str]) -> Callable[[str], bool]:
    """Reads those places, all beneath them, and the folders that lead to them."""
    wanted = set(places)
    above = {place[:end] for place in wanted for end, mark in enumerate(place) if mark == "/"}
    return lambda place: place in above or within_any(place, wanted)


class HomeRules:
    def __init__(
        self,
        home: Home,
        *,
        exclude: Collection[str] = (),
        secrets: bool = True,
        own_folders: Iterable[Path] = (),
    ) -> None:
        self.home = home
        self.reads: Callable[[str], bool] = lambda place: True
        self.skill_roots: list[str] = []
        self.outside_skipped: dict[str, str] = {}
        self._secrets = secrets
        self._own = {home.place(folder) for folder in own_folders}
        self._patterns: Any = None
        if exclude:
            from pathspec import GitIgnoreSpec

            try:
                self._patterns = GitIgnoreSpec.from_lines(exclude)
            except ValueError as error:
                raise UsageError(f"The setting `exclude` has a bad pattern: {error}") from None

    def skip(self, place: str, is_folder: bool) -> str | None:
        if place.startswith("/"):
            if place in self._own:
                return "Ark's own"
            if place in self.outside_skipped:
                return self.outside_skipped[place]
            if os.path.join(self.home.path(place)) == str(self.home.root):
                return "the home itself"
        if not self._secrets and layout.is_secret(place):
            return "credentials (secrets = false)"
        why = layout.why_skipped(place)
        if self._patterns:
            matched = self._patterns.check_file(place.lstrip("/") + "/" * is_folder).include
            if matched:
                return "excluded in config.toml"
            if matched is False and why != "runtime state":  # "!logs" saves them after all
                return None
        return why

    def is_skipped(self, place: str, is_folder: bool) -> bool:
        """Also when a folder above it is."""
        above = (place[:end] for end, mark in enumerate(place) if mark == "/" and end > 2)
        return any(self.skip(folder, True) for folder in above) or bool(self.skip(place, is_folder))

    def is_brain(self, place: str) -> bool:
        return layout.is_brain(place) or any(within(place, root) for root in self.skill_roots)

    def inspector(self, place: str) -> Inspector | None:
        return list_chats if split_profile(place)[1] == layout.STATE_DB else None

    def follow(self, place: str, path: str) -> str | None:
        """A link is followed where it stands for a brain piece, a profile or the chats."""
        inner = split_profile(place)[1]
        if inner.startswith("skills/"):
            stands = inner.count("/") <= MAX_SKILL_DEPTH + 1 and (
                inner.endswith("/SKILL.md") or _could_hold_skills(path)
            )
        else:
            stands = layout.leads_to_brain(place) or inner == layout.STATE_DB
        if not stands:
            return None
        real = Path(os.path.realpath(path))
        # Paperclip owns its links and their targets, and repairs a dangling one by itself.
        if inner.startswith("skills/") and _is_paperclips(real):
            return None
        if any(self.home.path(step).resolve().is_relative_to(real) for step in _above(place)):
            return None  # a loop
        target = self.home.place(real)
        own = any(within(target, folder) or within(folder, target) for folder in self._own)
        return None if own else target


def _above(place: str) -> list[str]:
    return ["", *(place[:end] for end, mark in enumerate(place) if mark == "/")]


def _could_hold_skills(path: str) -> bool:
    """A folder that is not merely part of a skill. A dangling link may have been one."""
    inside_a_skill = os.path.exists(os.path.join(os.path.dirname(path), "SKILL.md"))
    if inside_a_skill:
        return os.path.exists(os.path.join(path, "SKILL.md"))
    return os.path.isdir(path) or not os.path.exists(path)


def _is_paperclips(target: Path) -> bool:
    named = {".paperclip", "@paperclipai", "paperclipai", "hermes-paperclip-adapter"}
    return bool(named.intersection(target.parts)) or (
        target.parent.name == "skills"
        and target.name.startswith("paperclip")
        and "paperclip" in target.parent.parent.name
    )
