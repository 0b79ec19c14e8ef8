"""What the user has decided about changes: which are accepted, reverted, or not to come back."""

from __future__ import annotations

from ark.errors import Unreadable
from ark.hermes.home import deletion_marker
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.comparing import Pair
from ark.hermes.kinds.files import files_in
from ark.hermes.kinds.reverting import is_same_file
from ark.hermes.selector import Selector
from ark.history import restored
from ark.history.chain import History
from ark.history.log import precedes
from ark.history.rejected import moved_mark
from ark.repository.model import Cause, Change, Item, PieceKey, join, piece_key, within_any
from ark.repository.records import Dismiss, Restored, Undone
from ark.repository.view import Listed


def dismissed_at(history: History, piece: PieceKey) -> float:
    return max((d.time for d in history.records(Dismiss) if (piece, "") in d.items), default=0.0)


class Decisions:
    def __init__(self, history: History) -> None:
        self._history = history
        self._dismissals, restores = history.records(Dismiss), history.restores()
        self._accepted = {each for record in self._dismissals for each in record.accepted}
        self._settled = {p: r for r in self._dismissals for p, key in r.items if not key}
        self.reverted = {each for record in restores for each in record.reverted}  # ids of changes
        # A restore also counts a change as reverted when it has mended only the harmful part.
        self.reverted_by_name = {each for r in restores if r.is_revert for each in r.reverted}
        for undo in history.records(Undone):
            self.reverted.update(restored.still_reverted(undo.left))
        self.rejected: set[str] = set()  # marks
        records: list[Dismiss | Restored] = [*self._dismissals, *restores]
        renames = history.head.renames if history.head else ()
        for record in sorted(records, key=lambda record: (record.sequence, record.time)):
            later = [r for r in renames if r.sequence > record.sequence]
            rejects = record.rejects if isinstance(record, Restored) else ()
            self.rejected.difference_update(moved_mark(mark, later) for mark in record.admits)
            self.rejected.update(moved_mark(mark, later) for mark in rejects)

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

    def __init__(self, history: History, after: Listed) -> None:
        self._key, self._after = history.repository.key, after
        head = history.head.id if history.head else ""
        self._records = [(r, r.after == head, set(r.changed)) for r in history.pending()[::-1]]
        self._records.sort(key=lambda row: not row[1])  # The chain outranks the clock.

    def cause_of(self, piece: PieceKey, pair: Pair) -> Cause | None:
        kind = split_piece(piece)[1]
        is_brain = piece == PROFILES or bool(kind and kind.brain)
        for record, is_new, changed in self._records:
            if (is_new or not is_brain) and self._explains(record, changed, piece, pair):
                if isinstance(record, Undone):
                    return Cause("ark", "undo")
                return Cause("ark", "revert" if record.is_revert else "restore")
            if pair.new is None and restored.item_key(piece, pair.item.key) in record.left:
                break  # Ark last left the item in place, so no earlier record explains its loss.
        return None

    def _explains(
        self,
        record: Restored | Undone,
        changed: set[tuple[PieceKey, str]],
        piece: PieceKey,
        pair: Pair,
    ) -> bool:
        kind, new, left = split_piece(piece)[1], pair.new, record.left
        if piece == PROFILES and new:
            return restored.item_key(piece, new.key) in left
        if piece == PROFILES:
            marker = piece_key(pair.item.key, "files"), deletion_marker(pair.item.key)
            is_marked_again = isinstance(record, Undone) and marker in changed
            return is_marked_again or (piece, pair.item.key) in changed
        if kind is None:
            places = {key for other, key in changed if other == piece}
            if pair.verb == "removed" or pair.harm:
                return all(within_any(place, places) for place in pair.files or [pair.item.key])
            return isinstance(record, Restored) and piece in record.pieces
        if (piece, "") in changed or self._is_file_as_left(record, pair):
            return True  # The whole database or file was put back.
        if new is None:
            is_brought = restored.item_key(piece, pair.item.key) in left
            if heir := left.get(restored.heir_key(piece, pair.item.key)):
                return self._is_accounted_for(piece, heir.decode(), {pair.item.key})
            return (piece, pair.item.key) in changed and not is_brought
        if kind.name == "sessions":  # A merge gives the messages new ids, and so a new digest.
            is_whole = isinstance(record, Restored) and piece in record.pieces and not pair.old
            is_whole = is_whole and restored.item_key(piece, "") not in left
            return not pair.fate and (restored.item_key(piece, new.key) in left or is_whole)
        if isinstance(record, Undone) and kind.folder_items and (piece, new.key) in changed:
            if pair.old and self._are_files_as_left(record, pair.old, new):
                return True
        own = left.get(restored.own_files_key(piece, new.key))
        return left.get(restored.item_key(piece, new.key)) == new.digest or own == kind.own_digest(
            new
        )

    def _is_accounted_for(self, piece: PieceKey, key: str, seen: set[str]) -> bool:
        """Whether an item that Ark put in another's place is there, or went by Ark's hand too."""
        if any(item.key == key for item in self._after.items(piece)):
            return True
        for record, _, changed in self._records if key not in seen else ():
            if heir := record.left.get(restored.heir_key(piece, key)):
                return self._is_accounted_for(piece, heir.decode(), seen | {key})
            if (piece, key) in changed:
                return restored.item_key(piece, key) not in record.left
        return False

    def _are_files_as_left(self, record: Undone, old: Item, new: Item) -> bool:
        """Whether the undo wrote or removed every file in which the two folders differ."""
        try:
            before, after = (files_in(self._after, item) for item in (old, new))
        except Unreadable:
            return False

        def is_as_left(path: str) -> bool:
            mark = restored.file_mark(self._key, after[path]) if path in after else b""
            name = restored.file_key(Selector("file", None, join(new.place, path)))
            return record.left.get(name) == mark

        paths = [p for p in before | after if not is_same_file(before.get(p), after.get(p))]
        return bool(paths) and all(map(is_as_left, paths))

    def _is_file_as_left(self, record: Restored | Undone, pair: Pair) -> bool:
        place = pair.item.place
        mark = record.left.get(restored.file_key(Selector("file", None, place)))
        node = self._after.node(place) if mark else None
        return node is not None and restored.file_mark(self._key, node) == mark
