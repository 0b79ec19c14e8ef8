"""Deciding what a backup leaves out.

In order of strength:

1. Ark's own folders are never saved.
2. What the patterns of `exclude` would make git ignore is skipped.
3. With `secrets = false`, a credential is skipped unless a `!` pattern names it without wildcards.
4. What a `!` pattern matches, or the configuration names as a further root, is saved.
5. What is shown to be Hermes's or a package manager's is skipped.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from ark.disk import TEMPORARY_PREFIX
from ark.hermes import brain, layout, packages
from ark.hermes.home import Home, split_profile
from ark.hermes.layout import Why
from ark.hermes.patterns import Pattern, Patterns, Pending
from ark.repository.model import join, within, within_any
from ark.text import from_os, to_os

_PACKAGE_CACHE = re.compile(
    r"/(?:\.npm|\.bun|\.pnpm-store|\.local/share/pnpm/store|\.yarn/berry/cache"
    r"|(?:\.cache|Library/Caches)/(?:pip|uv|[Yy]arn|pnpm|node-gyp|go-build|ms-playwright))\Z"
)
_SKILL_FOLDERS = ("references", "templates", "assets", "scripts")  # Hermes reads these with a skill
_FINAL = (Why.ARK, Why.HOME, Why.EXCLUDED)  # nothing beneath such a folder can be kept


class _Decision(msgspec.Struct, frozen=True, gc=False):
    """The decision on one place, with what the places beneath it inherit."""

    why: Why | None
    path: str = ""
    pending: Pending = frozenset()
    whole: bool = False  # a pattern asks for all that Ark itself would skip in it
    credentials: bool = False  # a pattern asks for these credentials


class Skips:
    """Looks at each folder's markers once, so an instance serves one run."""

    def __init__(
        self, home: Home, exclude: Collection[str], secrets: bool, own: Collection[str]
    ) -> None:
        self._home, self._secrets, self._own = home, secrets, own
        self._patterns = Patterns(exclude)
        self._roots: frozenset[str] = frozenset()
        self._skill_roots: frozenset[str] = frozenset()
        self._of_provider: Mapping[str, Why] = {}
        self._folders: dict[str, _Decision] = {}
        self._marked: dict[str, Why] = {}  # what the folders that were looked at gave evidence of

    def name_roots(
        self, roots: Collection[str], skill_roots: Collection[str], of_provider: Mapping[str, Why]
    ) -> None:
        """`of_provider` is what a memory provider can make again in its own root."""
        named = frozenset(roots), frozenset(skill_roots), of_provider
        if named != (self._roots, self._skill_roots, self._of_provider):
            self._roots, self._skill_roots, self._of_provider = named
            for known in (self._folders, self._marked):
                for place in [place for place in known if within_any(place, self._roots)]:
                    del known[place]

    def why(self, place: str, is_folder: bool) -> Why | None:
        return (self._folder(place) if is_folder else self._judge(place, is_folder=False)).why

    def why_if_absent(self, place: str) -> Why | None:
        """What is not there is judged as a folder, though it can hold no marker."""
        if place in self._folders or _PACKAGE_CACHE.search(f"/{place}"):
            return self._folder(place).why
        return self._judge(place, is_folder=True, is_there=False).why

    def may_keep_within(self, folder: str) -> bool:
        verdict = self._folder(folder)
        return verdict.why not in _FINAL and (
            self._patterns.could_keep(verdict.pending) or self._leads_to_a_root(folder)
        )

    def _leads_to_a_root(self, folder: str) -> bool:
        return any(within(root, folder) for root in self._roots)

    def marked(self) -> list[str]:
        """The places so far that were skipped for a marker, or as a package manager's."""
        places = sorted(p for p in self._marked if not self._leads_to_a_root(p))
        return [place for place in places if self.why(place, os.path.isdir(self._path(place)))]

    def _path(self, place: str) -> str:
        above, _, name = place.rpartition("/")
        if not place or place == "/~" or above == "/":
            return str(self._home.path(place))
        return os.path.join(self._folder(above).path, to_os(name))

    def _folder(self, place: str) -> _Decision:
        if place not in self._folders:
            # From the top down, as folders can nest deeper than Python can recurse.
            unknown = [place]
            while (above := _above(unknown[-1])) and above not in self._folders:
                unknown.append(above)
            for folder in reversed(unknown):
                self._folders[folder] = self._judge(folder, is_folder=True)
        return self._folders[place]

    def _judge(self, place: str, is_folder: bool, is_there: bool = True) -> _Decision:
        if not place:
            return _Decision(None, str(self._home.root), self._patterns.at_top)
        above, _, name = place.rpartition("/")
        parent = self._folders.get(above) or self._folder(_above(place))
        if parent.why in _FINAL:
            return parent
        path = self._path(place) if is_folder and is_there else ""
        if place in self._own or name.startswith(TEMPORARY_PREFIX):
            return _Decision(Why.ARK)
        if path and path == str(self._home.root):
            return _Decision(Why.HOME)

        matched: list[Pattern] = []
        if pending := parent.pending:
            matched, pending = self._patterns.match(pending, name, is_folder)
        if matched and not matched[-1].keeps:
            return _Decision(Why.EXCLUDED)
        # A "!" that only cancels an earlier pattern means no more than it does to git.
        asked = bool(matched) and all(pattern.keeps for pattern in matched)

        credentials = parent.credentials
        if not (self._secrets or credentials) and layout.is_secret(place):
            credentials = asked and any(pattern.is_literal for pattern in matched)
            if not credentials:
                return _Decision(Why.CREDENTIALS, path, pending)
        if parent.whole or asked or place in self._roots:
            return _Decision(None, path, pending, parent.whole or asked, credentials)
        why = parent.why or self._of_provider.get(place) or layout.why_skipped(place)
        if path and not why and place not in self._marked:
            self._look_for_markers(place, path)
        why = why or self._marked.get(place)
        if matched:
            return _Decision(None, path, pending, why is not None, credentials)
        return _Decision(why, path, pending, False, credentials)

    def _look_for_markers(self, place: str, path: str) -> None:
        inner, found = split_profile(place)[1], [packages.WHOLE]
        why, markers, entries = layout.MARKED_FOLDERS.get(inner, (Why.REGENERABLE, (), []))
        if markers and any(os.path.lexists(f"{path}/{marker}") for marker in markers):
            found = packages.among(path, entries)
        elif _PACKAGE_CACHE.search(f"/{place}"):
            why = Why.PACKAGE_CACHE
        elif packages.is_environment(path):  # before the tag, which uv writes into a shared folder
            why, found = Why.ENVIRONMENT, packages.in_environment(path)
        elif packages.has_cache_tag(path) and not self._holds_brain(place, Path(path)):
            why = Why.TAGGED
        elif inner == layout.TOOL_STORE:
            why, found = Why.REGENERABLE, packages.in_tool_store(path)
        elif place.rpartition("/")[2] == "node_modules" and self._has_saved_manifest(place):
            why, found = Why.NODE_PACKAGES, packages.in_node_modules(path)
        else:
            return
        for name in found:
            self._marked[join(place, from_os(name)) if name else place] = why

    def _has_saved_manifest(self, node_modules: str) -> bool:
        return not self.why(join(_above(node_modules), "package.json"), is_folder=False)

    def _holds_brain(self, place: str, path: Path) -> bool:
        """Within the brain, a tag counts only on a folder that a skill's tools made inside it."""
        is_brain = brain.leads_to_brain(place) and not brain.is_code(place)
        if not (is_brain or within_any(place, self._skill_roots)):
            return False
        skill = _above(place)
        while self._is_among_skills(skill) and not os.path.exists(f"{self._path(skill)}/SKILL.md"):
            skill = _above(skill)
        return (
            not self._is_among_skills(skill)
            or (skill == _above(place) and path.name in _SKILL_FOLDERS)
            or any(any(path.glob(pattern)) for pattern in ("SKILL.md", "*/SKILL.md"))
        )

    def _is_among_skills(self, place: str) -> bool:
        return split_profile(place)[1].startswith("skills/") or within_any(place, self._skill_roots)


def _above(place: str) -> str:
    """The folder above. Patterns see an outside place as if "~" or "srv" lay in the home."""
    above = place.rpartition("/")[0]
    return "" if above == "/" else above
