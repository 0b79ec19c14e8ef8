"""Taking changes back from the live items, newest first, and keeping every other change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from ark.grouping import grouped
from ark.hermes.kinds import by_key, kind_of
from ark.hermes.kinds.base import Wanted, omitted_from
from ark.hermes.kinds.reverting import Part, Reverting
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.levels import is_missed
from ark.hermes.threeway import Prefer
from ark.history.items import newest_with
from ark.history.rejected import marks_taken_out
from ark.repository.model import Change, Item, PieceKey, profile_of, show
from ark.repository.view import View
from ark.restore.model import Conflict
from ark.restore.plan.choice import Choice
from ark.restore.plan.workbench import UNSAVED, Workbench
from ark.text import some

Wants = Callable[[Change, Part], bool]


class _Slot(msgspec.Struct):
    """One item as the reverts so far have left it."""

    live: Item | None
    item: Item | None
    change: Change | None = None  # the oldest that has altered it
    is_merged: bool = False  # It is neither the live version nor a saved one.


class Reverter(msgspec.Struct):
    bench: Workbench
    choice: Choice  # It gains what is to be done.
    prefer: Prefer = "earlier"
    wants: Wants = lambda change, part: True
    why: str = "from before the loss"
    is_named: bool = False  # The user named these items or changes.
    rejects: bool = False  # What it takes out is not to come back.
    spares_reworded: bool = False  # It leaves out an entry that was since written anew.
    repeats: bool = False  # It also merges out the changes that were taken back before.

    def revert(self, changes: Sequence[Change]) -> None:
        """Take back changes to items. Each piece must have been read from the live home."""
        newest_first = sorted(
            {c.position: c for c in changes}.values(), key=_position, reverse=True
        )
        for piece, own in grouped(newest_first, lambda change: change.piece).items():
            if kind_of(piece) is SESSIONS:
                self._chats(piece, own)
            else:
                self._want(piece, self._merge(piece, own, self.bench.live_items(piece)))

    def without(self, piece: PieceKey, item: Item, changes: Sequence[Change]) -> Item | None:
        """Return what a saved item would be without those changes, which are given newest first."""
        return self._merge(piece, changes, {item.key: item})[0].item

    def _merge(
        self, piece: PieceKey, changes: Sequence[Change], live: dict[str, Item]
    ) -> list[_Slot]:
        slots = [_Slot(item, item) for item in live.values()]
        current = dict(zip(live, slots, strict=True))  # also by the keys that an item had earlier
        later = self._later(piece, changes[-1])
        for change in changes:
            known = _follow(change, current, later)
            if not known and (self.rejects or self.spares_reworded):
                known = self._written_anew(change, current, later)
                if known and self.spares_reworded:
                    self.choice.notes.append(
                        f'"{change.name}" was written again in other words, and is left out.'
                        f" To have both, add --match={change.key}"
                    )
                    continue
            slot = known or _Slot(None, None)
            if self._is_done(change, slot.item, later) or not self._apply(change, slot):
                continue
            if known is None:
                slots.append(slot)
            current |= dict.fromkeys(
                filter(None, (change.key, slot.item.key if slot.item else "")), slot
            )
        return slots

    def _later(self, piece: PieceKey, oldest: Change) -> dict[str, list[Change]]:
        """Return the piece's changes since then, oldest first, by the key that each began with."""
        saved = self.bench.history.log.after(oldest.sequence) if oldest.snapshot != UNSAVED else ()
        found = [c for c in saved if c.piece == piece][::-1]
        found += (change for change in self.bench.unsaved if change.piece == piece)
        return grouped(found, lambda change: change.key)

    def _written_anew(
        self, change: Change, current: dict[str, _Slot], later: dict[str, list[Change]]
    ) -> _Slot | None:
        """Find a removed entry that was added again in other words, lest it be doubled."""
        old = change.old
        if not (old and old.text and kind_of(change.piece).named_by_text):
            return None
        additions = (c for c in later.get("", ()) if c.sequence > change.sequence)
        slots = (_follow(c, current, later) for c in additions)
        beside = self.bench.history.log.gone_with(change)
        added = {
            slot.item.text: slot
            for slot in slots
            if slot and slot.item and slot.item.place == old.place and slot.item.key not in beside
        }
        if not added or is_missed(old.text, added):
            return None
        return next((s for text, s in added.items() if not is_missed(old.text, [text])), None)

    def _is_done(self, change: Change, item: Item | None, later: dict[str, list[Change]]) -> bool:
        """Merging an edit out twice could take a look-alike line that the user wrote."""
        new, decisions = change.new, self.bench.decisions
        done = decisions.reverted_by_name if self.rejects else decisions.reverted
        is_reverted = change.id in done and not self.repeats
        if not (is_reverted and item and new and change.key):
            return False
        by_ark = sum(c.cause.by == "ark" for c in later.get(change.new_key, ()))
        if kind_of(change.piece).is_blank(item):  # It was wiped since, so nothing can be mistaken.
            return False
        return item.digest != new.digest and by_ark < 2

    def _apply(self, change: Change, slot: _Slot) -> bool:
        """Return whether the item is altered."""
        bench, piece, kind, before = self.bench, change.piece, kind_of(change.piece), slot.item
        old, new = self._whole(change, change.old, change.parent), change.new
        new = self._whole(change, new, change.snapshot)
        if old and "" in omitted_from(old):
            self.choice.notes.append(f"No snapshot holds the large {show(old.place)} any more.")
            return False
        declined: list[Part] = []

        def wants(part: Part) -> bool:
            declined.extend([] if (wanted := self.wants(change, part)) else [part])
            return wanted

        reverting = Reverting(bench.files, bench, profile_of(piece), self.prefer, wants)
        item = kind.revert(old, new, before, reverting)
        name = (before or old or new or change).name
        self.choice.conflicts += [Conflict(piece, name, *each) for each in reverting.conflicts]
        if not declined:
            self.choice.reverted.append(change)
        if item is before:
            return False
        if self.rejects and new and change.fate in ("", "before", "replaced"):
            self.choice.rejects |= marks_taken_out(piece, old, new, item, bench.files)
        if old and item and (omitted := omitted_from(old)) and not before:
            gone = some([show(f"{old.place}/{path}") for path in omitted])
            self.choice.notes.append(f"No snapshot holds these any more: {gone}.")
        slot.item, slot.change = item, change
        slot.is_merged = item is not old
        return True

    def _whole(self, change: Change, item: Item | None, snapshot_id: str) -> Item | None:
        """Give an item what the history leaves out of it, so far as a snapshot still has that."""
        history, kind = self.bench.history, kind_of(change.piece)
        if item and omitted_from(item) and (saved := history.find(snapshot_id)):
            view = history.view(saved.snapshot)
            if whole := by_key(view.items(change.piece)).get(item.key):
                return kind.complete([whole], view, profile_of(change.piece))[0]
        return kind.restored(item, self.bench.files) if item else None

    def _want(self, piece: PieceKey, slots: list[_Slot]) -> None:
        bench, kind, choice = self.bench, kind_of(piece), self.choice
        altered = [(slot, slot.change) for slot in slots if slot.change and slot.item != slot.live]

        def order(row: tuple[_Slot, Change]) -> tuple[str, int, int, int]:
            # Undoing the latest loss first puts entries back in their old order.
            item = row[0].item or row[0].live
            assert item
            return kind.group(item), -row[1].sequence, kind.position(item), row[1].number

        wanted = choice.wanted[piece]
        for slot, change in sorted(altered, key=order):
            item, live = slot.item, slot.live
            if item is None:
                choice.removed.setdefault(piece, []).extend(filter(None, [live]))
                if change.parent:
                    choice.cite_parent(bench.history, change, self.why)
            elif not live or (item.key, item.digest, item.place) != (
                live.key,
                live.digest,
                live.place,
            ):
                view = choice.cite_parent(bench.history, change, self.why)
                view = view or (None if kind.brain else self._holder(piece, item))
                if live and live.place != item.place:
                    bench.hold(live)
                files = bench.files_beside(view) if slot.is_merged or live else view
                # What went from the archive goes back there, unless it is named.
                force = self.is_named or bool(live) or not kind.is_archived(item)
                wanted.append(Wanted(item, change.parent, files, force, live))

    def _holder(self, piece: PieceKey, item: Item) -> View | None:
        history = self.bench.history
        snapshot = None if item.node else newest_with(history, piece, item.key)
        return history.view(snapshot) if snapshot else None

    def _chats(self, piece: PieceKey, changes: list[Change]) -> None:
        """A revert only ever adds messages, so the chats need no merge of their own here."""
        history, choice = self.bench.history, self.choice
        olds = [(c, old) for c in changes if (old := c.old) and (old.node or not c.new_key)]
        if self.rejects and len(olds) < len(changes):
            choice.notes.append("Chats that were added or went on stay as they are.")
        whole = partial(SESSIONS.whole, new=None, reverting=self._reverting(piece))
        for parent, every in grouped(olds, lambda row: row[0].parent).items():
            rows = [(change, old) for change, old in every if self.wants(change, whole(old))]
            if not rows:
                continue
            view = choice.cite_parent(history, rows[0][0], self.why)
            for change, old in rows:
                holder = view or self._holder(piece, old)
                if holder and not old.node and holder is not view:
                    old = by_key(holder.items(piece))[old.key]
                choice.wanted[piece].append(Wanted(old, parent, holder, force=True))
                choice.reverted.append(change)

    def _reverting(self, piece: PieceKey) -> Reverting:
        bench = self.bench
        return Reverting(bench.files, bench, profile_of(piece), self.prefer)


def _position(change: Change) -> tuple[int, int]:
    return change.position


def _follow(
    change: Change, current: dict[str, _Slot], later: dict[str, list[Change]]
) -> _Slot | None:
    """Find the item of a change, which may have been reworded or renamed since."""
    key, position = change.new_key or change.key, change.position
    while key not in current:
        renames = (c for c in later.get(key, ()) if c.new_key not in ("", key))
        if (step := next((c for c in renames if c.position > position), None)) is None:
            return current.get(change.key)
        key, position = step.new_key, step.position
    return current[key]
