"""Accepting a change: dismissing an alert or a notice, or dropping old versions for good."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ark.errors import NotFound, UsageError
from ark.hermes.kinds import is_plain, split_piece
from ark.history.alerts import changes_of, open_notices
from ark.history.chain import History
from ark.history.decisions import Decisions
from ark.history.lost import Losses
from ark.history.rejected import marks_in
from ark.repository.model import HISTORY, Alert, Change, PieceKey, Snapshot, profile_of
from ark.repository.records import Dismiss
from ark.text import shorten, suggestion


def _named(alerts: list[Alert], name: str) -> list[Alert]:
    word = name.lower()
    chosen = [alert for alert in alerts if word == "all" or (word and alert.id.startswith(word))]
    if not chosen:
        hint = f"Open: {', '.join(a.id for a in alerts)}." if alerts else "None is open."
        if word == "all":
            raise NotFound("There is no open alert or notice.")
        raise NotFound(f"There is no open alert {name}, and no such notice. {hint}")
    if len(chosen) > 1 and word != "all":
        raise UsageError(f"{name} starts several alerts' ids: {', '.join(a.id for a in chosen)}.")
    return chosen


def dismiss(history: History, *names: str) -> list[Alert]:
    """Each name is an id or the start of one, or "all". One bad name dismisses nothing."""
    history.log.unreadable = []  # An alert can be dismissed even where its changes are damaged.
    alerts = history.open_alerts()
    both = [*alerts, *open_notices(history)]
    chosen = list(dict.fromkeys(alert for name in names for alert in _named(both, name)))
    changes = {alert: changes_of(history, alert) for alert in chosen}
    # A piece with no key says that the user has dealt with its losses so far.
    losses = [alert for alert in chosen if alert in alerts and alert.reason != "returned"]
    pieces = {alert.piece for alert in losses} | {c.piece for a in losses for c in changes[a]}
    accepted = [change for own in changes.values() for change in own]
    _record(history, chosen, [(piece, "") for piece in sorted(pieces)], accepted)
    return chosen


def _record(
    history: History,
    alerts: Sequence[Alert],
    items: Sequence[tuple[PieceKey, str]],
    accepted: Sequence[Change] = (),
) -> None:
    history.repository.check_understood()
    rejected, head = Decisions(history).rejected, history.view(history.newest)
    back = ((c.piece, new) for c in accepted if c.reason == "returned" and (new := c.new))
    record = Dismiss(
        home=history.home,
        alerts=tuple(alert.id for alert in alerts),
        items=tuple(items),
        sequence=head.snapshot.sequence,
        accepted=tuple(c.id for c in accepted if c.level != "alert" or c.reason == "unparsable"),
        admits=tuple(sorted({mark for row in back for mark in marks_in(rejected, *row, head)})),
    )
    history.repository.put_record(record)


class Dropped(msgspec.Struct):
    change: Change
    holders: list[Snapshot]  # those that still have the item, themselves or in their history


def _find(history: History, name: str, profile: str | None) -> Change:
    """A lost item comes first. Any other with an earlier version may hold a leaked secret too."""
    lost = Losses(history, profile, reworded=True).changes

    def names(change: Change) -> set[str]:
        where, kind = split_piece(change.piece)
        prefix = kind.prefix if kind else "profile"
        plain = {change.key, change.name}
        spelled = {f"{start}{prefix}:{text}" for text in plain for start in ("", f"{where}/")}
        return {text.casefold() for text in plain | spelled}

    def holds_text(change: Change) -> bool:
        kind, old = split_piece(change.piece)[1], change.old
        return bool(kind and kind.named_by_text and old and wanted in old.text.casefold())

    wanted = name.casefold()
    found = [change for change in lost if wanted in names(change)]
    found = found or [change for change in lost if wanted.strip() and holds_text(change)]
    if not found:
        past = (c for c in history.log.newest_first() if c.key and split_piece(c.piece)[1])
        own = (c for c in past if not profile or profile.lower() == profile_of(c.piece))
        found = [change for change in own if wanted in names(change)]
    found = list({(change.piece, change.key): change for change in reversed(found)}.values())
    if not found:
        hint = suggestion(name, [change.name for change in lost]) or " See: ark lost"
        raise NotFound(f"Nothing on the lost list is called {name}.{hint}")
    if len(found) > 1:
        rows = "".join(f"\n  {c.key}  ({c.piece}: {shorten(c.name)})" for c in found)
        raise UsageError(f"{name} could be any of these. Name one, maybe with --profile:{rows}")
    return found[0]


def drop(history: History, name: str, profile: str | None = None) -> Dropped:
    """Take an item's earlier versions out of the history.

    `name` is the item's key or name, maybe as in "skill:NAME", or some of its text.
    """
    change = _find(history, name, profile)
    piece, key, old = change.piece, change.key, change.old
    assert old
    own = [c for c in history.log.newest_first() if c.piece == piece and key in (c.key, c.new_key)]
    only_this = [a for a in history.open_alerts() if (a.piece, a.keys) == (piece, (key,))]
    _record(history, only_this, [(piece, key)])

    def holds(snapshot: Snapshot) -> bool:
        if is_plain(piece):  # The history has only their names.
            return any(map(history.view(snapshot).node, change.names))
        if HISTORY in snapshot.features and snapshot.sequence >= own[-1].sequence:
            return True
        view = history.view(snapshot)
        items = (*view.items(piece), *(entry.item for entry in view.lost(piece)))
        return any((item.key, item.digest) == (key, old.digest) for item in items)

    return Dropped(change, [saved.snapshot for saved in history.listed if holds(saved.snapshot)])
