"""Building a history for a chain that the first release wrote, from its snapshots and lost list.

Readers build it in memory, and the next backup stores it. Nothing that is there is rewritten, so
a migration that is cut short leaves the repository as it was.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from msgspec.structs import replace

from ark.errors import Damaged
from ark.hermes.kinds import PROFILES, by_key, split_piece
from ark.hermes.kinds.comparing import Around, Pair, Side
from ark.history.compare import Comparison, Found
from ark.repository.model import (
    Change,
    Lost,
    PieceKey,
    Rename,
    Verb,
    encode_item,
)
from ark.repository.view import View

_VERBS: dict[str, Verb] = {"archived": "archived", "before": "changed"}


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
    for piece in head.snapshot.lost:
        with suppress(Damaged):  # The backup that stores the history reports this.
            for entry in sorted(head.lost(piece), key=lambda entry: entry.time):
                number = min(bisect_left(times, entry.time), len(views) - 1)
                at = places.pop((number, piece, entry.item.key), None)
                _add_loss(steps[number], at, views[number], piece, entry)

    alerted = {(alert.piece, key) for alert in head.snapshot.alerts for key in alert.keys}
    history = []
    for step in steps:
        for number, change in enumerate(step, 1):
            if (change.piece, change.key) in alerted:
                change = _graded(change, head)
            history.append(replace(change, number=number))
    return history, renames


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


def _graded(change: Change, head: View) -> Change:
    """Give its reason to a change that an open alert is about."""
    kind, old, new = split_piece(change.piece)[1], change.old, change.new
    with suppress(Damaged):
        if kind and old and new and (harm := kind.harm(Side(old, head), Side(new, head), Around())):
            change = replace(change, reason=harm.reason, names=harm.names)
    return replace(change, level="alert") if change.fate else change
