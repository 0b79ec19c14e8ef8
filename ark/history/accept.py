"""Accepting a loss: dismissing an alert, or taking an item off the lost list."""

from __future__ import annotations

import msgspec

from ark.errors import NotFound, UsageError
from ark.hermes.kinds import split_piece
from ark.history import restored
from ark.history.chain import History
from ark.repository.model import Alert, Lost, PieceKey, Snapshot
from ark.repository.records import Dismiss
from ark.text import shorten, suggestion


def all_lost(history: History, profile: str | None = None) -> list[tuple[PieceKey, Lost]]:
    """List the lost items, newest first, less what a restore has brought back since the last
    backup.
    """
    head = history.head
    back = {name for r in history.restores() if head and r.after == head.id for name in r.left}
    found = [
        (piece, entry)
        for piece in (head.lost if head else ())
        for entry in history.lost(piece)
        if restored.item_key(piece, entry.item.key) not in back
        if not profile or profile.lower() == (split_piece(piece)[0] or entry.item.key)
    ]
    # Of a skill that was archived and then deleted, the entry that knows its category stands.
    archived = {(piece, entry.item.key) for piece, entry in found if entry.how == "archived"}
    found = [(p, e) for p, e in found if e.how != "gone" or (p, e.item.key) not in archived]
    return sorted(found, key=lambda row: -row[1].time)


def _named(alerts: list[Alert], name: str) -> list[Alert]:
    word = name.lower()
    chosen = [alert for alert in alerts if word == "all" or (word and alert.id.startswith(word))]
    if not chosen:
        hint = f"Open: {', '.join(a.id for a in alerts)}." if alerts else "None is open."
        raise NotFound(f"There is no open alert {name}. {hint}")
    if len(chosen) > 1 and word != "all":
        raise UsageError(f"{name} starts several alerts' ids: {', '.join(a.id for a in chosen)}.")
    return chosen


def dismiss(history: History, *names: str) -> list[Alert]:
    """Each name is an alert's id or the start of one, or "all". One bad name dismisses nothing."""
    alerts = history.open_alerts()
    chosen = list(dict.fromkeys(alert for name in names for alert in _named(alerts, name)))
    # A piece with no key says that the user has dealt with its losses so far.
    pieces = {alert.piece for alert in chosen}
    if history.head and not all("/" in piece for piece in pieces):
        times = {alert.time for alert in chosen}
        pieces.update(piece for piece, entry in all_lost(history) if entry.time in times)
    _record(history, chosen, [(piece, "") for piece in sorted(pieces)])
    return chosen


def _record(history: History, alerts: list[Alert], items: list[tuple[PieceKey, str]]) -> None:
    history.repository.check_understood()
    ids = tuple(alert.id for alert in alerts)
    history.repository.put_record(Dismiss(home=history.home, alerts=ids, items=tuple(items)))


class Dropped(msgspec.Struct):
    piece: PieceKey
    entry: Lost
    holders: list[Snapshot]  # those that still have it, as an item or on their lost list


def drop(history: History, name: str, profile: str | None = None) -> Dropped:
    """`name` is a lost item's key or name, maybe as in "skill:NAME", or some of its text."""
    lost = all_lost(history, profile)

    def names(piece: PieceKey, entry: Lost) -> set[str]:
        where, kind = split_piece(piece)
        prefix = kind.prefix if kind else "profile"
        plain = {entry.item.key, entry.item.name}
        spelled = {f"{start}{prefix}:{text}" for text in plain for start in ("", f"{where}/")}
        return {text.casefold() for text in plain | spelled}

    wanted = name.casefold()
    found = [row for row in lost if wanted in names(*row)] or [
        (piece, entry)
        for piece, entry in lost
        if (kind := split_piece(piece)[1])
        and kind.named_by_text
        and wanted.strip()
        and wanted in entry.item.text.casefold()
    ]
    found = list({(piece, entry.item.key): (piece, entry) for piece, entry in found}.values())
    if not found:
        hint = suggestion(name, [entry.item.name for _, entry in lost]) or " See: ark lost"
        raise NotFound(f"Nothing on the lost list is called {name}.{hint}")
    if len(found) > 1:
        rows = "".join(f"\n  {e.item.key}  ({p}: {shorten(e.item.name)})" for p, e in found)
        raise UsageError(f"{name} could be any of these. Name one, maybe with --profile:{rows}")
    piece, entry = found[0]
    key = entry.item.key
    only_this = [a for a in history.open_alerts() if (a.piece, a.keys) == (piece, (key,))]
    _record(history, only_this, [(piece, key)])

    def holds(snapshot: Snapshot) -> bool:
        view = history.view(snapshot)
        items = (*view.items(piece), *(other.item for other in view.lost(piece)))
        return any((item.key, item.digest) == (key, entry.item.digest) for item in items)

    return Dropped(piece, entry, [s.snapshot for s in history.listed if holds(s.snapshot)])
