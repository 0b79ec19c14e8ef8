"""What every part of the planning reads, and the shape of what each part returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ark.backup.live import Live
from ark.hermes.kinds import kind_of
from ark.hermes.kinds.base import ItemMerge
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.selector import Selector
from ark.history.chain import History
from ark.repository.model import Item, PieceKey, Problem
from ark.repository.view import View
from ark.restore.model import Line
from ark.restore.plan.choice import Choice
from ark.restore.plan.parts import Pick
from ark.restore.plan.workbench import Workbench

Merges = dict[PieceKey, list[ItemMerge]]


class Context(NamedTuple):
    """The request once it is resolved."""

    bench: Workbench
    selector: Selector
    choice: Choice
    source: View | None  # the one snapshot to draw on, if it was named or --exact needs one
    exact: bool
    match: str  # in folded case, and empty for everything
    pick: Pick | None
    pieces: tuple[PieceKey, ...]  # those that were read from the live home
    is_revert: bool = False

    @property
    def history(self) -> History:
        return self.bench.history

    @property
    def live(self) -> Live:
        return self.bench.live

    @property
    def selective(self) -> bool:
        return bool(self.match or self.pick)

    @property
    def replaces_whole(self) -> bool:
        """Whether --exact applies to whole pieces, and not to some of their items."""
        return self.exact and not self.selector.name and not self.selective

    def live_items(self, piece: PieceKey) -> dict[str, Item]:
        return self.bench.live_items(piece)


class Planned(msgspec.Struct):
    """One part's share of the plan."""

    lines: list[Line] = []
    notes: list[str] = []
    problems: list[Problem] = []
    folders: list[str] = []  # of the items that it replaces, which the safety snapshot saves whole
    handled: list[str] = []  # the places that it has taken care of
    used: list[str] = []  # the ids of the snapshots that it takes files from

    @classmethod
    def joined(cls, parts: Sequence[Planned]) -> Planned:
        fields = cls.__struct_fields__
        return cls(*([each for part in parts for each in getattr(part, name)] for name in fields))


def line_for(piece: PieceKey, merge: ItemMerge) -> Line:
    line = Line(piece, merge.key, merge.action, merge.name, merge.detail, extends=merge.extends)
    if merge.wanted and kind_of(piece) is SESSIONS and not merge.extends:
        line.messages = merge.wanted.item.size
    return line
