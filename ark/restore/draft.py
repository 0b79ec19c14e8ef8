"""A plan in the making, and what each part of the planning needs to know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ark.backup.live import Live
from ark.hermes.kinds.base import Entry
from ark.hermes.piece import Piece
from ark.history.line import History
from ark.repository.view import View
from ark.restore.plan import Line, Plan
from ark.restore.sources import Choice
from ark.restore.trees import TreePlanner

Pick = Callable[[Sequence[Line]], Sequence[Line]]


@dataclass
class Draft:
    history: History
    live: Live
    piece: Piece
    choice: Choice
    source: View | None  # the one snapshot to draw on, if it was named or --exact needs one
    exact: bool
    match: str  # folded; empty for everything
    pick: Pick | None
    plan: Plan
    trees: TreePlanner
    entries: dict[str, list[Entry]] = field(default_factory=dict)  # by the manifest's piece
    handled: set[str] = field(default_factory=set)  # places that items have taken care of

    @property
    def selective(self) -> bool:
        return bool(self.match or self.pick)

    @property
    def head(self) -> View | None:
        return self.history.view(self.history.head) if self.history.head else None


def line_for(name: str, entry: Entry) -> Line:
    line = Line(name, entry.key, entry.action, entry.name, entry.detail)
    if entry.wanted and name.endswith("/sessions") and not entry.detail.startswith("adds"):
        line.messages = entry.wanted.item.size
    return line
