"""A restore's plan: the lines that the user sees, and the steps behind them.

A step's place has no link in it. `expect` is the stamp of what was there when the plan was made,
and a step that finds anything else leaves it alone.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ark.hermes.changes import Action, Chats, SetEntry
from ark.repository.model import Alert, Node, Problem

Stamp = tuple[int, int]


def stamp_of(path: Path) -> Stamp | None:
    try:
        stat = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_size, stat.st_mtime_ns % 2**63


class Put(msgspec.Struct, tag=True):
    """A file, link or database; or a whole folder, where there is none."""

    place: str
    node: Node
    expect: Stamp | None = None
    over_database: bool = False


class Remove(msgspec.Struct, tag=True):
    place: str
    expect: Stamp | None
    over_database: bool = False


class MakeFolder(msgspec.Struct, tag=True):
    place: str
    mode: int
    existed: bool = False


class RemoveFolder(msgspec.Struct, tag=True):
    """Only if it is empty."""

    place: str


class RemoveChats(msgspec.Struct, tag=True):
    place: str
    messages: dict[str, int]  # by id; a chat that has more by then stays


Step = Put | Remove | MakeFolder | RemoveFolder | Chats | RemoveChats


class Edit(msgspec.Struct):
    """All changes to one document, made at once under Hermes's lock."""

    place: str  # as Hermes names it
    file: str  # where that leads
    expect: bytes  # digest of its content when the plan was made
    entries: list[SetEntry] = []
    whole: bytes | None = None  # a saved file to start from, if the live one is still as expected
    mode: int = 0o600
    mtime_ns: int | None = None
    remove: bool = False  # if nothing is left in it


class Line(msgspec.Struct):
    piece: str
    key: str
    action: Action
    name: str
    detail: str = ""
    steps: list[Step] = []
    entries: list[SetEntry] = []
    is_item: bool = True  # so its steps succeed, and are undone, together or not at all
    messages: int = 0  # in a chat that did not exist before


class Source(msgspec.Struct, frozen=True):
    snapshot: str
    time: float
    why: str


class Older(msgspec.Struct, frozen=True):
    time: float
    text: str
    command: str


class Plan(msgspec.Struct):
    piece: str
    lines: list[Line] = []
    edits: dict[str, Edit] = {}
    sources: list[Source] = []
    notes: list[str] = []
    older: list[Older] = []
    problems: list[Problem] = []
    closes: list[Alert] = []
    changed: list[tuple[str, str]] = []  # items that it replaces or removes
    left: dict[str, bytes] = {}
    folders: list[str] = []  # of the items that it replaces, to be saved whole
    undoes: str = ""  # the id of a Restored record

    def steps(self) -> Iterator[Step]:
        return (step for line in self.lines for step in line.steps)

    @property
    def is_empty(self) -> bool:
        return not self.edits and not any(line.steps for line in self.lines)

    @property
    def id(self) -> str:
        """The same for two plans that would do the same."""
        shown = [(line.piece, line.key, line.action, line.name) for line in self.lines]
        described = ascii((self.piece, self.undoes, shown, sorted(self.left.items())))
        return hashlib.sha256(described.encode()).hexdigest()[:16]
