"""What one run reads of a home."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from ark.content.database import Inspector
from ark.hermes import brain, layout, saves
from ark.hermes.chats import list_chats
from ark.hermes.home import Home, split_profile
from ark.hermes.skips import Skips
from ark.repository.model import folders_above, within, within_any

if TYPE_CHECKING:
    from ark.hermes.outside import Outside

MAX_SKILL_DEPTH = 3


def only(places: Collection[str]) -> Callable[[str], bool]:
    """Make a test that accepts the given places, all beneath each, and the folders above each."""
    wanted = set(places)
    one_in_each = {place.rpartition("/")[0]: place for place in wanted}.values()
    above = {folder for place in one_in_each for folder in folders_above(place)}
    return lambda place: place in above or within_any(place, wanted)


class HomeRules:
    def __init__(
        self,
        home: Home,
        *,
        exclude: Collection[str] = (),
        include: tuple[str, ...] = (),
        secrets: bool = True,
        own_folders: Iterable[Path] = (),
        respells: bool = True,
        follows_links: bool = True,
        default_souls: Callable[[], Collection[str]] = tuple,
    ) -> None:
        """Without `respells`, names are saved as the disk spells them, and not as Hermes does."""
        self._respells, self._follows_links = respells, follows_links
        self.home, self.include, self.default_souls = home, include, default_souls
        self.reads: Callable[[str], bool] = lambda place: True
        self.skill_roots: list[str] = []
        self._own = {home.place(folder) for folder in own_folders}
        self.skips = Skips(home, exclude, secrets, self._own)

    def learn(self, outside: Outside) -> None:
        """Take in the further folders that the home's configuration names."""
        self.skill_roots = outside.skill_roots()
        self.skips.name_roots(outside.roots, self.skill_roots, outside.skipped)

    def skip(self, place: str, is_folder: bool) -> layout.Why | None:
        """Why this is not saved, be the cause its name, its content or a folder above it."""
        return self.skips.why(place, is_folder)

    def is_skipped(self, place: str, is_folder: bool) -> bool:
        return self.skip(place, is_folder) is not None

    def searches(self, folder: str) -> bool:
        return self.skips.may_keep_within(folder)

    def covers(self, place: str) -> bool:
        """Whether an item at that place would be saved, so that its absence is a loss."""
        path = self.home.path_text(place)
        with self.between_saves(place):
            if not os.path.lexists(path):
                return not self.skips.why_if_absent(place)
            is_folder = os.path.isdir(path)
        if not is_folder:
            return not self.skip(place, is_folder=False)
        if os.path.exists(os.path.join(path, "SKILL.md")):
            return not self.skip(f"{place}/SKILL.md", is_folder=False)
        return not self.skip(place, is_folder=True)

    def between_saves(self, place: str) -> AbstractContextManager[object]:
        return saves.between_saves(self.home, place)

    def respellings(self, folder: str, names: Collection[str]) -> dict[str, str]:
        return brain.respellings(folder, names) if self._respells else {}

    def is_brain(self, place: str) -> bool:
        return brain.is_brain(place) or any(within(place, root) for root in self.skill_roots)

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
            is_brain = brain.leads_to_brain(place) and not brain.is_code(place)
            stands = is_brain or inner == layout.STATE_DB
        if not (stands and self._follows_links):
            return None
        real = Path(os.path.realpath(path))
        # Paperclip owns its links and their targets, and repairs a dangling one by itself.
        if inner.startswith("skills/") and _is_paperclips(real):
            return None
        if any(
            self.home.path(step).resolve().is_relative_to(real)
            for step in ["", *folders_above(place)]
        ):
            return None  # a loop
        target = self.home.place(real)
        own = any(within(target, folder) or within(folder, target) for folder in self._own)
        return None if own else target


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
