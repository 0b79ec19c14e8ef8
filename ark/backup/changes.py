"""What a backup finds changed, who changed it, and which alerts are open afterwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ark.backup.capture import Capture
from ark.backup.inventory import Inventory
from ark.backup.recorder import Recorder
from ark.content.scan import DAMAGED_SUFFIX
from ark.errors import Damaged
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.comparing import Pair
from ark.hermes.kinds.sessions import has_all_of
from ark.history.alerts import Assessor, is_in_brain, small_removals
from ark.history.causes import Witness
from ark.history.chain import History
from ark.history.compare import Comparison
from ark.history.decisions import Decisions, Outcomes
from ark.history.events import damage_alert, damaged_piece
from ark.history.plain_files import FEW_ROWS
from ark.history.standing import State
from ark.repository.model import Alert, Cause, Change, Item, PieceKey, Problem, Rename
from ark.repository.view import View

if TYPE_CHECKING:
    from ark.history.messages import Departure

MOST_DATABASES = 100  # whose rows a snapshot counts


class Stamp(NamedTuple):
    """The snapshot that the changes will belong to."""

    id: str
    sequence: int
    time: float
    is_checkpoint: bool


class Recorded(NamedTuple):
    history: tuple[bytes, ...]
    renames: tuple[Rename, ...]
    rows: dict[str, int]
    alerts: tuple[Alert, ...]
    emptied: bool
    is_news: bool  # The history has changed in a way that is worth a snapshot.


def record(
    capture: Capture,
    inventory: Inventory,
    history: History,
    witness: Witness,
    stamp: Stamp,
    *,
    after_damage: bool,
) -> Recorded:
    recorder, findings = Recorder(capture, history), capture.scanner.findings
    if after_damage:
        recorder.mend()
    parent, decisions = history.head_view(), Decisions(history)
    rows, outcomes = _rows(capture, inventory, parent), Outcomes(history, inventory)
    state = State.of(inventory, inventory, rows, decisions.reverted)

    def cause_of(piece: PieceKey, pair: Pair) -> Cause:
        items = (pair.old, pair.new) if split_piece(piece)[1] or not pair.files else (None, None)
        return outcomes.cause_of(piece, pair) or witness.cause_of(piece, *items)

    found = Comparison(
        parent,
        inventory,
        list(dict.fromkeys([*inventory.pieces(), *(parent.pieces() if parent else ())])),
        stamp.time,
        capture.covers,
        cause_of if parent else lambda piece, pair: Cause(),
        partial(small_removals, history, stamp.time, state),
        partial(_departures, capture, inventory, parent),
        decisions.rejected,
        quiet=[damaged_piece(place) for place in findings.accepted],
        rows=rows,
    ).run()
    findings.problems += [
        Problem("", f"The earlier version of {piece} is damaged, so a change may go unnoticed.")
        for piece in dict.fromkeys(found.unreadable)
    ]
    before = parent.snapshot.id if parent else ""
    changes = recorder.kept(found.changes(stamp.id, stamp.sequence, before, stamp.time))
    renames = [Rename(stamp.sequence, old, new) for old, new in found.renamed.items()]
    state.fresh, state.log = found.fresh(), history.log
    state.forget()

    def is_read(change: Change) -> bool:
        return not stamp.is_checkpoint or is_in_brain(change)

    alerts = Assessor(history, state, stamp.time, is_read, renames).alerts(found, changes)
    alerts += _damage_alerts(capture, inventory, history, stamp.time)
    index = recorder.write(changes)
    all_renames, is_news = (*history.log.renames, *renames), bool(changes) or recorder.is_altered
    return Recorded(index, all_renames, rows, tuple(alerts), found.emptied, is_news)


def _rows(capture: Capture, inventory: Inventory, parent: View | None) -> dict[str, int]:
    carried = parent.snapshot.rows if parent else {}
    nodes = ((place, inventory.node(place)) for place in carried)
    rows = {place: carried[place] if node.content.size else 0 for place, node in nodes if node}
    rows |= capture.scanner.findings.rows
    # A database that is counted stays counted, or it would seem to have lost its rows.
    ranked = sorted(rows, key=lambda place: (place not in carried, -rows[place], place))
    counted = [place for place in ranked if rows[place] >= FEW_ROWS or place in carried]
    return {place: rows[place] for place in sorted(counted[:MOST_DATABASES])}


def _departures(
    capture: Capture,
    inventory: Inventory,
    parent: View | None,
    before: Sequence[Item],
    after: Sequence[Item],
) -> Mapping[str, Departure]:
    staying = {item.key: item for item in after}
    if parent is None or all(i.key in staying and has_all_of(staying[i.key], i) for i in before):
        return {}
    from ark.history.messages import departures

    capture.writer.flush()
    return departures(parent, before, after, inventory, capture.writer)


def _damage_alerts(
    capture: Capture, inventory: Inventory, history: History, now: float
) -> list[Alert]:
    """A damaged database is no change, since the snapshot carries its last sound version."""
    findings, parent = capture.scanner.findings, history.head_view()

    def was_damaged(place: str) -> bool:
        with suppress(Damaged):
            return bool(parent and parent.node(place + DAMAGED_SUFFIX))
        return False

    alerts = [
        alert
        for alert in history.open_alerts()
        if alert.reason == "damaged" and inventory.node(alert.keys[0] + DAMAGED_SUFFIX)
    ]
    new = {
        place for place in findings.damaged if place in findings.foreign or not was_damaged(place)
    }
    new -= {alert.keys[0] for alert in alerts}
    before = parent.snapshot.id if parent else ""
    return alerts + [damage_alert(place, now, before) for place in sorted(new)]
