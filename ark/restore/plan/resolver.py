"""Where a place really is on the disk, and the folders and links that must lead to it."""

from __future__ import annotations

import os
import stat as modes
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ark.hermes.rules import HomeRules
from ark.repository.model import Node, join, within_any
from ark.restore.model import MakeFolder, Put, stamp_of
from ark.restore.plan.spelling import Spellings
from ark.restore.plan.walk import Walk
from ark.text import from_os, to_os


@dataclass
class Resolver:
    """A place is as Hermes names it. A `real` one has no link, and is spelled as on the disk."""

    rules: HomeRules

    def __post_init__(self) -> None:
        self.spellings = Spellings(self.rules.home)
        self._folders: dict[str, str] = {}  # the real place of each folder so far
        self._made: set[str] = set()  # real folders that a step makes
        self._taken: set[str] = set()  # real places that a step writes or removes

    def _path(self, real: str) -> Path:
        return self.rules.home.path(real)

    def _lstat(self, real: str) -> os.stat_result | None:
        if real in self._made or real.rpartition("/")[0] in self._made:
            return None
        try:
            return os.lstat(self.rules.home.path_text(real))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def real(self, place: str, walk: Walk) -> str:
        """Where the place leads, but for a link in its last part. Plans the folders above it."""
        above, _, name = place.rpartition("/")
        if not place or place in ("/~", "/"):
            return place
        if above == "/":
            return place
        return join(folder := self._folder(above, walk), self.spellings.name_in(folder, name))

    def _folder(self, place: str, walk: Walk) -> str:
        if place in ("", "/~"):
            return place
        if place not in self._folders:
            saved = walk.source.node(place)
            real = self._through_link(self.real(place, walk), saved, walk)
            if (
                self._lstat(real) is None
                and real not in self._made
                and not within_any(real, self._taken)
            ):
                self._make(real, saved.content.mode if saved else 0o700, walk)
            self._folders[place] = real
        return self._folders[place]

    def _make(self, real: str, mode: int, walk: Walk) -> None:
        walk.steps.append(MakeFolder(real, mode))
        self._made.add(real)

    def _through_link(self, real: str, saved: Node | None, walk: Walk) -> str:
        """Follows a live link, or puts a saved one back, pointing where its target now belongs."""
        home, path, live = self.rules.home, self._path(real), self._lstat(real)
        is_link = live is not None and modes.S_ISLNK(live.st_mode)
        if saved and saved.behind and real not in self._made:
            stale = is_link and not path.exists() and from_os(os.readlink(path)) == saved.target
            if live is None or stale:
                leads_there = home.place(path.parent / to_os(saved.target)) == saved.place
                target = saved.target if leads_there else from_os(str(self._path(saved.place)))
                if (live is None or not leads_there) and real not in self._taken:
                    link = replace(saved, target=target, place="", behind=None)
                    walk.steps.append(Put(real, link, stamp_of(path)))
                    walk.done.append(("restore", real, 0))
                    self._taken.add(real)
                return self.real(saved.place, walk)
        return self.real(home.place(path), walk) if is_link else real
