"""Building a history for a chain that the first release wrote, from its snapshots and lost list.

Readers build it in memory, and the next backup stores it. Nothing that is there is rewritten, so
a migration that is cut short leaves the repository as it was.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate

from msgspec.structs import replace

from ark.errors import Damaged
from ark.grouping import grouped
from ark.hermes.kinds import PROFILES, by_key, split_piece
from ark.hermes.kinds.comparing import Around, Pair, Side
from ark.history.compare import Comparison, Found
from ark.history.renames import moved_change, moved_item
from ark.repository.model import (
    Alert,
    Change,
    Lost,
    PieceKey,
    Reason,
    Rename,
    Verb,
    encode_item,
    kind_name_of,
    piece_key,
    profile_of,
)
from ark.repository.records import Restored
from ark.repository.view import View

_VERBS: dict[str, Verb] = {"archived": "archived", "before": "changed"}
_REASONS: dict[str, Reason] = {"gone": "gone", "archived": "archived"}  # by fate


def migrate(views: Sequence[View]) -> tuple[list[Change], list[Rename]]:
    """`views` is the chain, oldest first. Only the lost list says which changes were losses."""
    steps: list[list[Change]] = []
    renames: list[Rename] = []
    for before, after in zip([None, *views], views, strict=False):
        it, parent = after.snapshot, before.snapshot.id if before else ""
        pieces = list(
            dict.fromkeys([*after.pieces(), *(before.pieces() if before else ()), PROFILES])
        )
        found = Comparison(before, after, pieces, it.time, grades=False).run()
        changes = found.changes(it.id, it.sequence, parent, it.time)
        steps.append([replace(c, fate="", level=None, reason="") for c in changes])
        renames += [Rename(it.sequence, old, new) for old, new in found.renamed.items()]

    head, times = views[-1], list(accumulate((view.snapshot.time for view in views), max))
    places = {(n, c.piece, c.key): i for n, step in enumerate(steps) for i, c in enumerate(step)}
    for listed in head.snapshot.lost:
        with suppress(Damaged):  # The backup that stores the history reports this.
            for lost in sorted(head.lost(listed), key=lambda entry: entry.time):
                number = min(bisect_left(times, lost.time), len(views) - 1)
                piece, entry = _as_then(listed, lost, renames, views[number].snapshot.sequence)
                at = places.pop((number, piece, entry.item.key), None)
                _add_loss(steps[number], at, views[number], piece, entry)

    # An undo reopens the alerts that a restore closed, so their changes need a reason too.
    restores = (r for r in head.repository.ledger.records(Restored) if r.home == head.snapshot.home)
    alerts = (*head.snapshot.alerts, *(alert for record in restores for alert in record.closed))
    named = grouped(((a, key) for a in alerts for key in a.keys), lambda r: (r[0].piece, r[1]))
    history = []
    for step in steps:
        for number, change in enumerate(step, 1):
            current = reduce(moved_change, renames, change)
            rows = named.get((current.piece, current.key), ())
            own = [alert for alert, _ in rows if change.time <= alert.time]
            history.append(replace(_graded(change, own, head), number=number))
    return history, renames


def _as_then(
    piece: PieceKey, entry: Lost, renames: Sequence[Rename], sequence: int
) -> tuple[PieceKey, Lost]:
    """The lost list followed a profile to its new name, but a change is stored under the old."""
    for rename in reversed(renames):
        if rename.sequence > sequence and profile_of(piece) == rename.new:
            piece = piece_key(rename.old, kind_name_of(piece))
            entry = replace(entry, item=moved_item(entry.item, rename.new, rename.old))
    return piece, entry


def _add_loss(step: list[Change], at: int | None, view: View, piece: PieceKey, entry: Lost) -> None:
    """Mark the change at which the entry was lost, or add that change if retention took it."""
    it, old = view.snapshot, entry.item
    lost = {"time": entry.time, "parent": entry.snapshot, "among": entry.among}
    lost |= {"fate": entry.how, "encoded_old": encode_item(old)}
    if at is not None and (seen := step[at].old):
        if seen.digest != old.digest:  # The item was edited between two snapshots that are kept.
            edit = replace(step[at], verb="changed", new_key=old.key, encoded_new=encode_item(old))
            step.append(replace(step[at], **lost))
            step[at] = edit
        else:
            step[at] = replace(step[at], **lost)
        return
    new = by_key(view.items(piece)).get(old.key) if entry.how in _VERBS else None
    verb = _VERBS[entry.how] if new else "removed"
    pair = Pair(old, new, verb, entry.how, among=entry.among)
    step += Found({piece: [pair]}).changes(it.id, it.sequence, entry.snapshot, entry.time)


def _graded(change: Change, alerts: Sequence[Alert], head: View) -> Change:
    """Give a change the reason from which its alert is worded. `alerts` name the change's item."""
    if not alerts:
        return replace(change, reason=_REASONS.get(change.fate, ""))
    kind, old, new = split_piece(change.piece)[1], change.old, change.new
    went = "archived" if change.verb == "archived" else "gone" if new is None else None
    # An item that was harmed and then went is in two alerts, and each change belongs to one.
    fitting = [a.reason for a in alerts if a.reason == went or a.reason not in _REASONS]
    reason = went if went in fitting else next(iter(fitting), alerts[0].reason)
    change = replace(change, reason=reason, level="alert" if change.fate else None)
    with suppress(Damaged):
        if kind and old and new and not went:
            if harm := kind.harm(Side(old, head), Side(new, head), Around()):
                is_apt = harm.level == "alert" or harm.reason == reason
                return replace(change, reason=harm.reason, names=harm.names) if is_apt else change
    return change
