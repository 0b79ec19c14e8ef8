"""Whether the harm of a change still stands, judged by what is there now."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import msgspec

from ark.hermes.kinds import PROFILES, by_key, split_piece
from ark.hermes.kinds.comparing import Present
from ark.history.chain import History
from ark.history.log import Log
from ark.history.plain_files import is_about_rows, is_gutted, were_empty
from ark.repository.model import Change, Item, PieceKey
from ark.repository.view import Files, Listed


class State(msgspec.Struct):
    """A snapshot, the home as a backup has just read it, or the home as a restore will leave it."""

    items: Callable[[PieceKey], Sequence[Item]]
    files: Files
    past: Files
    size: Callable[[str], int | None]  # of the file at that place, if there is one
    rows: Callable[[str], int | None]  # of the database at that place, if that is known
    reverted: Collection[str]  # These changes count as mended where the state cannot tell.
    fresh: Mapping[PieceKey, Sequence[Item]] = {}  # the items that have only just come
    log: Log | None = None  # A state with fresh items needs it.
    _present: dict[PieceKey, Present] = {}

    @classmethod
    def of(
        cls, listed: Listed, past: Files, rows: Mapping[str, int], reverted: Collection[str]
    ) -> State:
        def size(place: str) -> int | None:
            node = listed.node(place)
            return node.content.size if node else None

        return cls(listed.items, listed, past, size, lambda place: rows.get(place, 0), reverted)

    @classmethod
    def at_head(cls, history: History, reverted: Collection[str]) -> State:
        view = history.view(history.newest)
        return cls.of(view, view, view.snapshot.rows, reverted)

    def present(self, piece: PieceKey) -> Present:
        if piece not in self._present:
            items = by_key(self.items(piece))
            self._present[piece] = Present(items, self.files, self.past, self.fresh.get(piece, ()))
        return self._present[piece]

    def forget(self) -> None:
        """Call this after changing `fresh`."""
        self._present.clear()

    def is_missed(self, change: Change) -> bool | None:
        """None means that the state cannot tell."""
        if kind := split_piece(change.piece)[1]:
            present = self.present(change.piece)
            if kind.named_by_text and present.fresh and self.log:
                present = present._replace(gone_with=self.log.gone_with(change))
            return kind.is_missed(change, present)
        if change.piece == PROFILES:
            return change.key not in self.present(PROFILES).items
        if is_about_rows(change):
            rows = self.rows(change.key) if self.size(change.key) else 0
            return None if rows is None else is_gutted(change.among, rows)
        return 2 * len(self.missed_names(change)) > len(change.names)

    def stands(self, change: Change) -> bool:
        is_missed = self.is_missed(change)
        return change.id not in self.reverted if is_missed is None else is_missed

    def missed_names(self, change: Change) -> Sequence[str]:
        if kind := split_piece(change.piece)[1]:
            return kind.missed_names(change, self.present(change.piece)) if change.names else ()
        # An empty file that has only taken the name does not bring a file back.
        empty = were_empty(change)
        sizes = ((place, self.size(place)) for place in change.names)
        return [place for place, size in sizes if size is None or not (size or place in empty)]
