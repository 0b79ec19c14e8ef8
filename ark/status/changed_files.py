"""Finding when a home came to differ from a snapshot, by sizes and times alone."""

from __future__ import annotations

import os
import stat as modes
from collections import deque
from collections.abc import Container, Iterator

from ark import disk
from ark.content import sidecars
from ark.content.database import last_write_ns
from ark.hermes.rules import HomeRules
from ark.repository.model import Node, join, show
from ark.repository.view import View
from ark.text import from_os

MOST_ENTRIES = 20_000  # about a tenth of a second, so that status stays quick in any home


class ChangedFiles:
    """`read_at` is when the home last matched `view`. `ignored` has places as they are shown."""

    def __init__(
        self, rules: HomeRules, view: View, read_at: float, ignored: Container[str]
    ) -> None:
        self._rules, self._view, self._read_at, self._ignored = rules, view, read_at, ignored
        self._folders: deque[tuple[str, str, Node]] = deque()
        self._entries_left = MOST_ENTRIES
        self.is_complete = True  # No folder was passed over for its size.

    def times(self) -> Iterator[float]:
        """Yield the time of each change. Folders near the top come first, as the brain is there."""
        for place, node in self._view.roots.items():
            yield from self._entry(place, os.path.realpath(self._rules.home.path(place)), node)
        while self._folders:
            place, path, node = self._folders.popleft()
            try:
                yield from self._folder(place, path, node)
            except OSError:
                yield self._saved_at(place)

    def _saved_at(self, place: str) -> float:
        return self._view.snapshot.carried.get(place) or self._read_at

    def _folder(self, place: str, path: str, node: Node) -> Iterator[float]:
        names = {from_os(name): name for name in os.listdir(path)}
        if len(names) > self._entries_left:
            self.is_complete = False
            return
        self._entries_left -= len(names)
        saved = self._view.structure.children(node)
        for name, usual in self._rules.respellings(place, names.keys()).items():
            if usual in saved and usual not in names:
                names[usual] = names.pop(name)
        if any(saved[name].kind != "damaged" for name in saved.keys() - names.keys()):
            yield max(os.stat(path).st_mtime, self._read_at)
        for key, name in names.items():
            inner, old = join(place, key), saved.get(key)
            if show(inner) not in self._ignored and (old or sidecars.database_of(key) not in names):
                yield from self._entry(inner, os.path.join(path, name), old)

    def _entry(self, place: str, path: str, old: Node | None) -> Iterator[float]:
        try:
            stat = os.stat(path) if old and old.behind else disk.lstat(path)
            saved, is_folder = old and old.content, modes.S_ISDIR(stat.st_mode)
            if saved is None:
                is_same = self._rules.is_skipped(place, is_folder)
            elif saved.kind == "database":
                # Folding a log in moves a database's time, so an earlier write may be no change.
                written_ns = last_write_ns(os.path.realpath(path))
                if written_ns != saved.mtime_ns and written_ns / 1e9 > self._saved_at(place):
                    yield self._saved_at(place)  # Its time is only that of its latest write.
                return
            elif saved.kind == "folder":
                self._folders += [(place, path, saved)] if (is_same := is_folder) else []
            elif saved.kind == "link":
                is_same = os.path.islink(path) and from_os(os.readlink(path)) == saved.target
            else:
                is_same = (stat.st_size, stat.st_mtime_ns) == (saved.size, saved.mtime_ns)
        except OSError:
            yield from [self._saved_at(place)] if old else []
            return
        if not is_same:  # A file that was moved or copied here may bring an old time along.
            yield stat.st_mtime if stat.st_mtime >= self._read_at else stat.st_ctime
