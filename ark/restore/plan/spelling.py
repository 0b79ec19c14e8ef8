"""Two spellings of one name, on a file system that folds letter case or Unicode forms."""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress
from functools import cache

from ark.errors import Damaged
from ark.grouping import grouped
from ark.hermes.home import Home
from ark.repository.model import join
from ark.repository.view import Files
from ark.text import from_os


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


class Spellings:
    """The disk decides: a name is another spelling if it opens a file that is listed otherwise.

    Each folder is listed once, so an instance serves one plan.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self.names = cache(self._list)  # in a live folder; none for anything else
        self._live_folds = cache(lambda folder: grouped(self.names(folder), folded))
        self._saved_folds = cache(lambda files, folder: grouped(files.children(folder), folded))

    def _list(self, folder: str) -> frozenset[str]:
        try:
            return frozenset(map(from_os, os.listdir(self._home.path(folder))))
        except (OSError, Damaged):
            return frozenset()

    def name_in(self, folder: str, name: str) -> str:
        """Return the name in the spelling that the live folder lists."""
        listed = self.names(folder)
        if not listed or name in listed:
            return name
        with suppress(OSError, ValueError, Damaged):
            stat = os.lstat(self._home.path_text(join(folder, name)))
            alike = self._live_folds(folder).get(folded(name), ())
            if len(alike) == 1:
                return alike[0]
            for other in sorted(alike or listed):  # Windows also ignores a name's last dots.
                if os.path.samestat(stat, os.lstat(self._home.path(join(folder, other)))):
                    return other
        return name

    def live(self, place: str) -> str:
        """Return the place in the spelling that the live folders list."""
        folder, _, name = place.rpartition("/")
        if not place or place == "/~" or folder == "/":
            return place
        return join(folder := self.live(folder), self.name_in(folder, name))

    def folds(self, place: str) -> bool:
        """Whether another spelling of this live place leads to it too."""
        other = place.swapcase() if place != place.swapcase() else folded(place)
        return other != place and self.live(other) == place

    def is_in(self, files: Files, live_place: str) -> bool:
        """Whether the saved files hold the live place, under any spelling that leads there."""
        if live_place.startswith("/") or files.node(live_place):
            return files.node(live_place) is not None
        found = [""]
        for name in live_place.split("/"):
            found = [
                join(folder, saved)
                for folder in found
                for saved in self._saved_folds(files, folder).get(folded(name), ())
            ]
        return any(self.live(place) == live_place for place in found)
