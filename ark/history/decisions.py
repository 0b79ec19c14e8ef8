"""What the user has decided about changes: which are accepted, reverted, or not to come back."""

from __future__ import annotations

from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.comparing import Pair
from ark.hermes.selector import Selector
from ark.history import restored
from ark.history.chain import History
from ark.history.log import precedes
from ark.repository.model import Cause, Change, PieceKey, within_any
from ark.repository.records import Dismiss, Restored, Undone
from ark.repository.view import Files


def dismissed_at(history: History, piece: PieceKey) -> float:
    return max((d.time for d in history.records(Dismiss) if (piece, "") in d.items), default=0.0)


class Decisions:
    def __init__(self, history: History) -> None:
        self._history = history
        self._dismissals, restores = history.records(Dismiss), history.restores()
        self._accepted = {each for record in self._dismissals for each in record.accepted}
        self._settled = {p: r for r in self._dismissals for p, key in r.items if not key}
        self.reverted = {each for record in restores for each in record.reverted}  # ids of changes
        self.rejected: set[str] = set()  # marks
        records: list[Dismiss | Restored] = [*self._dismissals, *restores]
        for record in sorted(records, key=lambda record: (record.sequence, record.time)):
            self.rejected.difference_update(record.admits)
            self.rejected.update(record.rejects if isinstance(record, Restored) else ())

    def is_accepted(self, change: Change) -> bool:
        """Dismissing an alert accepts all that its pieces had lost until then."""
        record = self._settled.get(change.piece)
        return change.id in self._accepted or (record is not None and precedes(change, record))

    def is_open(self, change: Change) -> bool:
        return change.id not in self.reverted and not self.is_accepted(change)

    def is_noticed(self, change: Change) -> bool:
        """Whether the user has dealt with this very change."""
        return change.id in self._accepted or change.id in self.reverted


class Outcomes:
    """Knows a change as Ark's own by its outcome: the very state that a restore or undo left."""

    def __init__(self, history: History, after: Files) -> None:
        self._key, self._after = history.repository.key, after
        head = history.head.id if history.head else ""
        self._records = [(r, r.after == head, set(r.changed)) for r in history.pending()[::-1]]

    def cause_of(self, piece: PieceKey, pair: Pair) -> Cause | None:
        kind = split_piece(piece)[1]
        is_brain = piece == PROFILES or bool(kind and kind.brain)
        for record, is_new, changed in self._records:
            if (is_new or not is_brain) and self._explains(record, changed, piece, pair):
                if isinstance(record, Undone):
                    return Cause("ark", "undo")
                return Cause("ark", "revert" if record.is_revert else "restore")
        return None

    def _explains(
        self,
        record: Restored | Undone,
        changed: set[tuple[PieceKey, str]],
        piece: PieceKey,
        pair: Pair,
    ) -> bool:
        kind, new, left = split_piece(piece)[1], pair.new, record.left
        if piece == PROFILES:
            return (
                restored.item_key(piece, new.key) in left
                if new
                else (piece, pair.item.key) in changed
            )
        if kind is None:
            places = {key for other, key in changed if other == piece}
            if pair.verb == "removed" or pair.harm:
                return all(within_any(place, places) for place in pair.files or [pair.item.key])
            return isinstance(record, Restored) and piece in record.pieces
        if (piece, "") in changed or self._is_file_as_left(record, pair):
            return True  # The whole database or file was put back.
        if new is None:
            is_brought = restored.item_key(piece, pair.item.key) in left
            return (piece, pair.item.key) in changed and not is_brought
        if kind.name == "sessions":  # A merge gives the messages new ids, and so a new digest.
            is_whole = isinstance(record, Restored) and piece in record.pieces and not pair.old
            return not pair.fate and (restored.item_key(piece, new.key) in left or is_whole)
        own = left.get(restored.own_files_key(piece, new.key))
        return left.get(restored.item_key(piece, new.key)) == new.digest or own == kind.own_digest(
            new
        )

    def _is_file_as_left(self, record: Restored | Undone, pair: Pair) -> bool:
        place = pair.item.place
        mark = record.left.get(restored.file_key(Selector("file", None, place)))
        node = self._after.node(place) if mark else None
        return node is not None and restored.file_mark(self._key, node) == mark
