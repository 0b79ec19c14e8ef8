"""Which alerts and notices are open.

An alert is open while one of its changes stands and the user has not accepted it. Each snapshot
stores the open alerts, so that the next one has only to judge those and its own changes.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from ark.grouping import grouped
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.selector import restore_command
from ark.history.chain import History
from ark.history.compare import Found
from ark.history.decisions import Decisions
from ark.history.events import HOME, SWEEPING, describe
from ark.history.log import Position
from ark.history.rejected import marks_in
from ark.history.renames import moved_change
from ark.history.standing import State
from ark.repository.crypto import fresh_id
from ark.repository.model import HISTORY, Alert, Change, PieceKey, Rename, profile_of
from ark.repository.records import Dismiss, Restored
from ark.text import DAY

NOTICE_SECONDS = 14 * DAY
ADDS_UP_SECONDS = 30 * DAY  # Small removals within this time can add up to an alert.
MANY_PIECES = 3
MOST_RECENT = 5000  # changes that are read for either purpose, so that a backup stays quick


def command_for(alert: Alert, *options: str) -> str:
    """Return the command that takes back an alert or a notice."""
    if alert.restore and alert.reason != "returned":
        return restore_command(alert.restore, *options)
    return shlex.join(["ark", "revert", alert.id, *options])


def sweep_of(alert: Alert) -> PieceKey | None:
    return alert.piece if alert.piece in SWEEPING else None


def changes_of(history: History, alert: Alert, renames: Sequence[Rename] = ()) -> list[Change]:
    """List an alert's changes, oldest first. `renames` are those since the newest snapshot."""
    is_early = not alert.changes and alert.reason != "damaged"
    changes = _matched(history, alert) if is_early else history.log.at(alert.changes)
    for rename in renames:
        changes = [moved_change(change, rename) for change in changes]
    return changes


def _matched(history: History, alert: Alert) -> list[Change]:
    """The first release named only items, so its alerts are matched to the migrated changes."""
    before = [c for c in history.log.newest_first() if c.time <= alert.time and c.verb != "added"]
    if alert.piece in SWEEPING:
        gone = (c for c in before if c.parent == alert.before and c.verb == "removed")
        found = [c for c in gone if not alert.keys or (profile_of(c.piece) or c.key) in alert.keys]
    else:
        keys, found = set(alert.keys), []
        own = (change for change in before if change.piece == alert.piece and change.key in keys)
        for changes in grouped(own, lambda change: change.key).values():
            wanted = "before" if alert.reason in ("gutted", "keys") else None
            lost = (n for n, c in enumerate(changes) if c.fate and wanted in (None, c.fate))
            found += changes[: next(lost, 0) + 1]
    reason = "gone" if alert.piece in SWEEPING else alert.reason
    found = [replace(change, reason=change.reason or reason) for change in found]
    return sorted(found, key=lambda change: change.position)


def _recent(history: History, now: float, seconds: float) -> Iterator[Change]:
    return islice(history.log.since(now - seconds), MOST_RECENT)


def small_removals(history: History, now: float, state: State, piece: PieceKey) -> list[Change]:
    """List the piece's recent removals that stand, and that the user has not dealt with."""
    decisions = Decisions(history)
    return [
        change
        for change in _recent(history, now, ADDS_UP_SECONDS)
        if change.piece == piece and change.fate in ("gone", "archived")
        if change.cause.by != "ark" and decisions.is_open(change) and state.stands(change)
    ]


def open_notices(history: History) -> list[Alert]:
    """List the notices of the last 14 days whose cause stands, newest first."""
    if history.head is None or HISTORY not in history.head.features:
        return []
    now, decisions = history.repository.now(), Decisions(history)
    alerted = {position for alert in history.open_alerts() for position in alert.changes}
    state = State.at_head(history, decisions.reverted)

    def is_notice(change: Change) -> bool:
        """A file that was broken and then repaired may still lack a little."""
        kind = split_piece(change.piece)[1]
        if kind and change.reason == "unparsable" and decisions.is_open(change):
            if harm := kind.harm_after_repair(change, state.present(change.piece)):
                return harm.level == "notice"
        return change.level == "notice" and state.stands(change)

    changes = (
        change
        for change in _recent(history, now, NOTICE_SECONDS)
        if change.level and change.time <= now + NOTICE_SECONDS
        if change.position not in alerted and not decisions.is_noticed(change)
        if is_notice(change)
    )
    notices = []
    for (snapshot, piece), group in grouped(changes, lambda c: (c.snapshot, c.piece)).items():
        notice_id = blake3(f"{snapshot} {piece}".encode()).hexdigest(4)
        notice = describe(notice_id, group[0].time, group, state, None)
        # A bare `ark restore PIECE` would choose for itself, so only a named item keeps that form.
        is_named = (
            len(group) == 1 and group[0].fate in ("gone", "archived") and ":" in notice.restore
        )
        notices.append(
            notice if is_named and split_piece(piece)[1] else replace(notice, restore="")
        )
    return notices


def relapses(
    history: History,
    state: State,
    is_read: Callable[[Change], bool],
    opened: Sequence[tuple[Alert, list[Change]]],
    renames: Sequence[Rename] = (),
) -> Iterator[tuple[Alert, list[Change]]]:
    """Find what a restore brought back, and what has gone again before any snapshot saw it."""
    told = {change.position for _, changes in opened for change in changes}
    pending = {record.id for record in history.pending()}
    dismissed = {alert for record in history.records(Dismiss) for alert in record.alerts}
    for record in history.restores():
        for alert in record.closed if record.id in pending else ():
            changes = [
                change
                for change in changes_of(history, alert, renames)
                if change.position not in told and alert.id not in dismissed
                if record.after == history.newest.id or not is_in_brain(change)
                if is_read(change) and state.is_missed(change)
            ]
            told.update(change.position for change in changes)
            if changes:
                yield alert, changes


def _dismissed(history: History) -> set[Position]:
    """Find the changes of the dismissed alerts that the newest snapshot or a restore names."""
    ids = {alert for record in history.records(Dismiss) for alert in record.alerts}
    closed = (alert for record in history.records(Restored) for alert in record.closed)
    # An alert keeps its id as it shrinks, and only its latest form was dismissed.
    alerts = {a.id: a for a in (*closed, *(history.head.alerts if history.head else ()))}.values()
    return {position for alert in alerts if alert.id in ids for position in alert.changes}


class _Event(msgspec.Struct):
    changes: list[Change]
    time: float
    sweep: PieceKey | None = None
    id: str = msgspec.field(default_factory=lambda: fresh_id(4))

    @property
    def is_return(self) -> bool:
        return self.changes[0].reason == "returned"


class Assessor(msgspec.Struct, dict=True):
    """Works out the alerts that are open in a later state of the home than the newest snapshot."""

    history: History
    state: State
    now: float
    is_read: Callable[[Change], bool]  # whether the state has looked at the change's place afresh
    renames: Sequence[Rename] = ()  # since the newest snapshot

    def alerts(self, found: Found, changes: Sequence[Change]) -> list[Alert]:
        """Shrink and close the open alerts, and raise those for the new changes.

        The alerts for damaged databases are not among them.
        """
        history, events, unknown = self.history, [], []
        opened = [(a, changes_of(history, a, self.renames)) for a in history.open_alerts()]
        # An undo opens an alert again, though a later alert may tell of the same changes already.
        settled = _dismissed(history)
        carried = {p for alert in history.newest.alerts for p in alert.changes} if opened else ()
        for alert, own in opened:
            if own:
                untold = [change for change in own if change.position not in settled]
                untold = [c for c in untold if c.position in carried or not self._is_reworded(c)]
                settled.update(change.position for change in own)
                if standing := [c for c in untold if not self.is_read(c) or self._stands(c)]:
                    events.append(_Event(standing, alert.time, sweep_of(alert), alert.id))
            elif (
                alert.reason != "damaged"
            ):  # Its changes were lost to damage, so it stays as it is.
                unknown.append(alert)
        for alert, own in relapses(history, self.state, self.is_read, opened, self.renames):
            again = [change for change in own if not self._is_reworded(change)]
            if standing := [c for c in again if c.reason != "returned" or self._stands(c)]:
                events.append(_Event(standing, self.now, sweep_of(alert)))
        told = {change.position for event in events for change in event.changes}
        new = [c for c in (*found.joined, *changes) if c.position not in told]
        joined = {change.position for change in found.joined}
        self._raise(events, [c for c in new if c.level == "alert" or c.position in joined], found)
        described = (describe(e.id, e.time, e.changes, self.state, e.sweep) for e in events)
        return [*unknown, *described]

    def _is_reworded(self, change: Change) -> bool:
        """Whether an entry lives on in any live one, and not only in those that have just come.

        An undo leaves an entry that was reworded after its restore, and yet opens its alert again.
        """
        kind, state = split_piece(change.piece)[1], self.state
        if not (kind and kind.named_by_text and change.reason == "gone"):
            return False
        present, beside = state.present(change.piece), self.history.log.gone_with(change)
        present = present._replace(fresh=list(present.items.values()), gone_with=beside)
        return not kind.is_missed(change, present)

    def _stands(self, change: Change) -> bool:
        """A return stands only while the item has something that is still rejected."""
        if not self.state.stands(change):
            return False
        if change.reason != "returned":
            return True
        now = self.state.present(change.piece).items.get(change.new_key)
        return bool(now and marks_in(self._rejected, change.piece, now, self.state.files))

    @cached_property
    def _rejected(self) -> set[str]:
        return Decisions(self.history).rejected

    def _raise(self, events: list[_Event], changes: list[Change], found: Found) -> None:
        """One event makes one alert. An alert that grows gets a new id, so that it is told anew."""
        gone = {change.key for change in changes if change.piece == PROFILES}
        was_emptied = bool(self.history.head and self.history.head.emptied)

        def size_of(change: Change) -> PieceKey | None:
            if found.emptied or (was_emptied and any(event.sweep == HOME for event in events)):
                return HOME
            return (
                PROFILES if change.piece == PROFILES or profile_of(change.piece) in gone else None
            )

        def accident_of(group: list[Change]) -> object:
            """Losses in several pieces are one accident if they are many, or one call made them."""
            piece, cause = group[0].piece, group[0].cause
            hit = {c.piece for c in changes if profile_of(c.piece) == profile_of(piece)}
            return None if len(hit) >= MANY_PIECES else cause if cause.by == "agent" else piece

        new: dict[object, _Event] = {}
        topics = grouped(changes, lambda c: (size_of(c), c.piece, c.reason == "returned"))
        for (sweep, piece, is_return), group in topics.items():
            event = next((e for e in events if self._continues(e, sweep, group)), None)
            if event:
                event.id, event.time = fresh_id(4), self.now
            else:
                topic = sweep or (profile_of(piece), is_return or accident_of(group))
                event = new.setdefault(topic, _Event([], self.now, sweep))
            event.changes += group
        events += new.values()

    def _continues(self, event: _Event, sweep: PieceKey | None, changes: list[Change]) -> bool:
        if sweep or event.sweep:
            return sweep == event.sweep == HOME
        keys = {change.key for change in event.changes if change.piece == changes[0].piece}
        is_near = self.now - event.time <= DAY or any(change.key in keys for change in changes)
        return bool(keys) and is_near and event.is_return == (changes[0].reason == "returned")


def is_in_brain(change: Change) -> bool:
    """Whether a checkpoint reads what the change is about."""
    kind, item = split_piece(change.piece)[1], change.old or change.new
    if kind is None or kind.brain or item is None:
        return change.piece == PROFILES or kind is not None
    return item.node is not None and bool(kind.brain_places)
