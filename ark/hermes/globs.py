"""Globs for the files in a snapshot, as a shell reads them.

`*`, `?` and `[...]` match within one name, a leading dot included. `**` stands for any number of
folders.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from ark.errors import Damaged
from ark.repository.model import Node, join
from ark.repository.view import MAX_DEPTH, Files

F = TypeVar("F", bound=Files)
ANY_FOLDERS = "**"


def is_glob(name: str) -> bool:
    return re.search(r"[*?]|\[.+\]", name) is not None


def ends_like(path: str, glob: str) -> bool:
    """Whether the glob matches the path's last name, or with slashes its last names."""

    def matches(names: Sequence[str], steps: Sequence[str]) -> bool:
        if not steps:
            return True
        if steps[-1] == ANY_FOLDERS:
            return any(matches(names[:end], steps[:-1]) for end in range(len(names) + 1))
        is_match = bool(names) and (names[-1] == steps[-1] or fnmatchcase(names[-1], steps[-1]))
        return is_match and matches(names[:-1], steps[:-1])

    return matches(path.split("/"), glob.strip("/").split("/"))


def expand(glob: str, snapshots: Iterable[F]) -> Iterator[tuple[F, str]]:
    """Yield each place that matches once, with the first of the snapshots that has it.

    Where a folder has the very name that a step of the glob spells, the step means only that one.
    """
    steps = glob.split("/")
    steps += ["*"] if steps[-1] == ANY_FOLDERS else []
    searched: set[tuple[str, int, tuple[bytes, ...]]] = set()  # Snapshots share most folders.

    def beneath(files: Files, place: str, folder: Node, at: int) -> Iterator[str]:
        if at == len(steps):
            yield place
            return
        if (place, at, folder.content.chunks) in searched:
            return
        if place.count("/") > 2 * MAX_DEPTH:
            raise Damaged(f"A tree is nested more than {MAX_DEPTH} deep.")
        searched.add((place, at, folder.content.chunks))
        step, children = steps[at], files.structure.children(folder)
        if step == ANY_FOLDERS:
            yield from beneath(files, place, folder, at + 1)
            for name, child in children.items():
                if child.content.kind == "folder":
                    yield from beneath(files, join(place, name), child, at)
        else:
            for name in [step] if step in children else children:
                if name == step or fnmatchcase(name, step):
                    yield from beneath(files, join(place, name), children[name], at + 1)

    found: set[str] = set()
    for files in snapshots:
        for root, node in files.roots.items():
            # A glob for a place outside the home has to reach as far as that root, name by name.
            names = root.split("/") if root else []
            leads_there = len(names) <= len(steps) and all(map(fnmatchcase, names, steps))
            if leads_there and root.startswith("/") == glob.startswith("/"):
                for place in beneath(files, root, node, len(names)):
                    if place not in found:
                        found.add(place)
                        yield files, place
