"""A restore's plan: the lines that the user sees, and the steps behind them.

A step's place has no link in it. `expect` is the stamp of what was there when the plan was made,
and a step that finds anything else leaves it alone. The steps with `unit` set that concern one
store, or one database and its sidecars, are carried out together or not at all.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ark.content import units
from ark.hermes.instructions import Action, Chats, SetEntry
from ark.repository.model import Alert, LeftKey, Node, PieceKey, Problem, encode

FileMark = tuple[int, int]


def stamp_of(path: str | Path) -> FileMark | None:
    try:
        stat = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_size, stat.st_mtime_ns % 2**63


class Put(msgspec.Struct, tag=True):
    """A file, link or database; or a whole folder, where there is none."""

    place: str
    node: Node
    expect: FileMark | None = None
    over_database: bool = False
    unit: bool = False


class Remove(msgspec.Struct, tag=True):
    """A file, link or database; with `unit`, also a whole store."""

    place: str
    expect: FileMark | None
    over_database: bool = False
    unit: bool = False


class MakeFolder(msgspec.Struct, tag=True):
    place: str
    mode: int
    existed: bool = False


class RemoveFolder(msgspec.Struct, tag=True):
    """Removes a folder, but only if the folder is empty."""

    place: str


class RemoveChats(msgspec.Struct, tag=True):
    place: str
    messages: dict[str, int]  # by id; a chat that has more by then stays


Step = Put | Remove | MakeFolder | RemoveFolder | Chats | RemoveChats


def unit_of(step: Step) -> str | None:
    """The place of the store or database that the step is for, if it is for one."""
    if isinstance(step, Put | Remove) and step.unit:
        return units.owner_of(step.place) or step.place
    return None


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


class Line(msgspec.Struct, omit_defaults=True):
    piece: PieceKey
    key: str
    action: Action
    name: str
    detail: str = ""
    steps: list[Step] = []
    entries: list[SetEntry] = []
    is_item: bool = True  # so its steps succeed, and are undone, together or not at all
    messages: int = 0  # in a chat that did not exist before
    live_digest: bytes = b""  # of the item that it replaces or removes
    extends: bool | None = None  # It adds messages to a live chat, which an undo must never remove.
    live_key: str = ""  # of the item that it replaces, where that has another key
    diff: list[str] = []  # Each line starts with "+", "-" or a space.
    command: str = ""  # that does what the plan leaves undone

    def __post_init__(self) -> None:
        # The first release stored this fact only in a detail whose wording can no longer change.
        if self.extends is None and any(isinstance(step, Chats) for step in self.steps):
            self.extends = self.detail.startswith("adds")


class Source(msgspec.Struct, frozen=True):
    snapshot: str
    time: float
    why: str


class Older(msgspec.Struct, frozen=True):
    time: float
    text: str
    command: str


class Conflict(msgspec.Struct, frozen=True):
    """A later change has touched what the plan would take back."""

    piece: PieceKey
    name: str  # of the item
    part: str
    earlier: str
    later: str


class RestorePlan(msgspec.Struct):
    selector: str = msgspec.field(name="piece")  # as the user typed it
    lines: list[Line] = []
    edits: dict[str, Edit] = {}
    sources: list[Source] = []
    notes: list[str] = []
    older: list[Older] = []
    problems: list[Problem] = []
    closes: list[Alert] = []
    changed: list[tuple[PieceKey, str]] = []  # items that it replaces or removes
    left: dict[LeftKey, bytes] = {}
    folders: list[str] = []  # of the items that it replaces, to be saved whole
    undoes: str = ""  # the id of a Restored record
    is_revert: bool = False
    conflicts: list[Conflict] = []
    is_held: bool = False  # It may not be applied until the user has chosen a side.
    chunks: dict[bytes, bytes] = {}  # by id: the files and trees that its merges made
    remaining: list[Alert] = []  # This and the rest are as in `Restored`.
    reverted: list[str] = []
    rejects: list[str] = []
    admits: list[str] = []

    def steps(self) -> Iterator[Step]:
        return (step for line in self.lines for step in line.steps)

    def places(self) -> list[str]:
        """List every place that the plan changes, by a step or by editing a document."""
        return [*(step.place for step in self.steps()), *(e.file for e in self.edits.values())]

    def pieces(self) -> tuple[PieceKey, ...]:
        """List the pieces that the plan changes."""
        return tuple(sorted({line.piece for line in self.lines if line.action != "keep"}))

    @property
    def is_empty(self) -> bool:
        return not self.edits and not any(line.steps for line in self.lines)

    def exclusive_steps(self) -> list[Put | Remove]:
        """List the steps that replace or remove a live database or store, which nothing may have
        open.
        """
        steps = (step for step in self.steps() if isinstance(step, Put | Remove))
        return [step for step in steps if step.expect and (step.over_database or step.unit)]

    @property
    def id(self) -> str:
        """Covers all that the plan shows, what it brings, and the live versions that it replaces.

        It leaves out what moves by itself and is merged anyway, such as a job's run state, so that
        a plan stays valid beside a running Hermes.
        """
        shown = (
            [(x.piece, x.key, x.action, x.name, x.detail, x.live_digest) for x in self.lines],
            [(line.diff, line.command) for line in self.lines],
            self.conflicts,
            [(source.snapshot, source.why) for source in self.sources],
            [(older.text, older.command) for older in self.older],
            self.notes,
            self.problems,
        )
        documents = [
            (edit.file, edit.expect, edit.whole)
            for _, edit in sorted(self.edits.items())
            if edit.whole is not None
        ]
        done = list(self.steps()), documents, sorted(self.left.items())
        return hashlib.sha256(encode((self.selector, self.undoes, shown, done))).hexdigest()[:16]
