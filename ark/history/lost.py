"""The lost list: the changes whose earlier version the home no longer has."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain

from ark.hermes.kinds import PROFILES, is_plain, split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.history import restored
from ark.history.chain import History
from ark.history.decisions import Decisions
from ark.history.items import item_arguments
from ark.history.standing import State
from ark.repository.model import Change, Fate, Item, PieceKey, profile_of, show
from ark.repository.records import Restored


def lost_among(newest_first: Iterable[Change], state: State) -> Iterator[Change]:
    """Yield the losses that stand. Of an item that went several times, the last time counts."""
    later: dict[tuple[PieceKey, str], Change] = {}  # the change that followed, for each item
    went: set[tuple[PieceKey, str, Fate]] = set()
    for change in newest_first:
        piece, key, fate = change.piece, change.key, change.fate
        following = later.get((piece, key))
        later[piece, change.new_key or key] = change
        if not fate:
            continue
        kind = split_piece(piece)[1]
        if kind is None:
            if (piece == PROFILES or change.level) and not _was_mended(change, following, state):
                if piece != PROFILES or (piece, key, fate) not in went:
                    went.add((piece, key, fate))
                    yield change
        elif fate != "before" and key not in state.present(piece).items:
            # Only a memory entry can be there under another key, and asking costs time.
            is_back = kind.named_by_text and following and not state.stands(change)
            if (piece, key, fate) not in went and not is_back:
                went.add((piece, key, fate))
                yield change
        elif fate != "replaced" and not _was_mended(change, following, state):
            yield change


def _was_mended(change: Change, following: Change | None, state: State) -> bool:
    if following and change.id in state.reverted:
        return True
    old, new = change.old, following and following.new
    return bool(old and new and old.digest and old.digest == new.digest) or not state.stands(change)


def lost_in(
    history: History, piece: PieceKey, state: State, unsaved: Collection[Change] = ()
) -> list[Change]:
    """List one piece's losses, newest first. `unsaved` lead from the newest snapshot to `state`."""
    changes = chain(reversed(list(unsaved)), history.log.newest_first())
    return list(lost_among((change for change in changes if change.piece == piece), state))


class Losses:
    """The losses in the history, newest first, less what a restore has brought back since."""

    def __init__(self, history: History, profile: str | None = None, *, reworded: bool) -> None:
        self.changes: list[Change] = []
        if history.head is None:
            return
        self._state = State.at_head(history, Decisions(history).reverted)
        pending = {record.id for record in history.pending()}
        restores = [record for record in history.restores() if record.id in pending]
        back = {name for record in restores for name in record.left}
        mended_by = {change_id: record for record in restores for change_id in record.reverted}

        def is_back(change: Change) -> bool:
            is_whole = change.fate != "before" or not change.names
            key = restored.item_key(change.piece, change.key)
            record = mended_by.get(change.id)
            return (is_whole and key in back) or bool(record and not _passed_by(record, change))

        found = [
            change
            for change in lost_among(history.log.newest_first(), self._state)
            if reworded or change.fate != "replaced" or change.level == "alert"
            if not profile or profile.lower() == (profile_of(change.piece) or change.key)
            if not (restores and is_back(change))
        ]
        # Of a skill that was archived and then deleted, the change that knows its category stands.
        archived = {(change.piece, change.key) for change in found if change.fate == "archived"}
        found = [c for c in found if c.fate != "gone" or (c.piece, c.key) not in archived]
        self.changes = sorted(found, key=lambda change: (-change.sequence, change.number))

    def how(self, change: Change) -> Fate:
        """An item that went, and whose name another has taken, counts as overwritten."""
        is_item = change.fate == "gone" and split_piece(change.piece)[1] is not None
        is_retaken = is_item and change.key in self._state.present(change.piece).items
        return "before" if is_retaken else change.fate

    def arguments(self, change: Change) -> list[str]:
        """Return the arguments of `ark restore` that bring back just this."""
        if is_plain(change.piece):
            return [f"file:{show(change.key)}"]
        name = change.key if self._has_namesake(change) else change.name
        return item_arguments(change.piece, Item(change.key, name, b"", ""))

    def _has_namesake(self, change: Change) -> bool:
        """Whether the name would also choose another lost item, so that only the key will do."""
        kind = split_piece(change.piece)[1]
        if kind is None or kind.single or kind.shares_names:
            return False
        name = _typed(change)
        first = bisect_left(self._names, (change.piece, name, ""))
        return any(
            piece == change.piece and key != change.key
            for piece, other, key in self._names[first : first + 2]
            if other == name or (kind.named_by_text and other.startswith(name))
        )

    @cached_property
    def _names(self) -> list[tuple[PieceKey, str, str]]:
        return sorted({(change.piece, _typed(change), change.key) for change in self.changes})


def _passed_by(record: Restored, change: Change) -> bool:
    """Whether the restore brought only others of the piece's items, which may look like this one.

    A record does not name every chat that it brought, so for chats this cannot tell.
    """
    if change.fate != "gone" or split_piece(change.piece)[1] in (None, SESSIONS):
        return False
    start = restored.item_key(change.piece, "")
    return any(name.startswith(start) for name in record.left)


def _typed(change: Change) -> str:
    return change.name.removesuffix("…").strip().casefold()
