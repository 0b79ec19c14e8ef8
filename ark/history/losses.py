"""What went between one version of a home and the next, and what the user must hear of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ark.errors import Damaged
from ark.hermes.home import DEFAULT_PROFILE, folder_of, split_profile
from ark.hermes.kinds import KINDS, PROFILES, split_piece
from ark.hermes.kinds.base import Items, Kind, is_unparsable
from ark.hermes.layout import STATE_DB
from ark.hermes.selector import Selector
from ark.history import restored
from ark.history.chain import History
from ark.history.renames import continues, moved_alert, moved_item
from ark.repository.crypto import fresh_id
from ark.repository.model import Alert, Item, Lost, PieceKey, join, piece_key, show
from ark.repository.records import Dismiss, Restored, Undone
from ark.text import DAY

LOST_SECONDS = 365 * DAY
HOME = PieceKey("home")  # the piece of the alert for an emptied home
MOST_NAMES = 200
HARMS = ("gutted", "keys", "unparsable")  # the reasons for which an item that is there is missed


class After(msgspec.Struct):
    """The later version: a snapshot in the making, or the live home."""

    items: Callable[[PieceKey], Sequence[Item]]
    pieces: Collection[PieceKey]  # those to assess; the rest stay as they are
    covers: Callable[[str], bool]  # whether Ark still looks at that place
    newly_damaged: Collection[str] = ()
    is_damaged: Callable[[str], bool] = lambda place: True
    accepted: Collection[str] = ()  # databases that the user has accepted as ordinary files


class Assessment(msgspec.Struct):
    lost: dict[PieceKey, list[Lost]] = {}  # for each piece that was assessed
    alerts: list[Alert] = []  # all that are open
    unreadable: list[PieceKey] = []  # pieces whose past could not be read
    renamed: dict[str, str] = {}  # profiles, by their old names
    relapsed: list[Alert] = []  # closed ones that hold again


LostList = Mapping[tuple[str, Any], Lost]  # by key and how


def is_missed(kind: Kind, key: str, lost: LostList, after: Items) -> bool:
    """Whether an alert about that item still holds."""
    if (entry := lost.get((key, "before"))) and (
        key not in after or kind.harm(entry.item, after[key])
    ):
        return True
    away = (lost.get((key, how)) for how in ("gone", "archived"))
    return any(entry and not kind.is_back(entry.item, after) for entry in away)


def dismissed_at(history: History, piece: PieceKey) -> float:
    return max((d.time for d in history.records(Dismiss) if (piece, "") in d.items), default=0.0)


def by_key(items: Sequence[Item]) -> dict[str, Item]:
    return {item.key: item for item in items}


def is_populated(items: Callable[[PieceKey], Sequence[Item]], pieces: Collection[PieceKey]) -> bool:
    """Whether the agent has anything of its own. A fresh install has skills and a soul too."""
    telling = (PROFILES, "memory", "cron", "sessions")
    return any(
        piece.rpartition("/")[2] in telling
        or (piece.endswith("/soul") and not KINDS["soul"].is_blank(item))
        for piece in pieces
        for item in items(piece)[:1]
    )


def assess(history: History, after: After, now: float) -> Assessment:
    return _Assessor(history, after, now).run() if history.head else _first(after, now)


def _first(after: After, now: float) -> Assessment:
    return Assessment(alerts=[_damage_alert(place, now, "") for place in after.newly_damaged])


def damaged_piece(place: str) -> PieceKey:
    """The piece of the alert for a damaged database."""
    profile, inner = split_profile(place)
    return piece_key(profile, "sessions" if inner == STATE_DB else "files")


def _damage_alert(place: str, now: float, before: str) -> Alert:
    profile, inner = split_profile(place)
    chats, piece = inner == STATE_DB, damaged_piece(place)
    restore = str(Selector("sessions", profile) if chats else Selector("file", None, place))
    name, message = show(place), f"{show(place)} is damaged"
    return Alert(fresh_id(4), now, piece, "damaged", (place,), (name,), message, restore, before)


class _Assessor:
    def __init__(self, history: History, after: After, now: float) -> None:
        assert history.head
        self.history, self.after, self.now = history, after, now
        self.parent = history.head
        self.before = history.view(self.parent)
        self.result = Assessment(alerts=history.open_alerts())
        self.restores = history.restores()
        closed = {a.id: a for r in self.restores if r.after == self.parent.id for a in r.closed}
        self.superseded: list[Alert] = []  # by larger ones, in this run
        self.just_closed = list(closed.values())
        undone = {u.restore for u in history.records(Undone) if u.after == self.parent.id}
        # What an undo took away again goes back on the lost list, but is no news.
        self.taken_back = {n for r in history.records(Restored) if r.id in undone for n in r.left}

    def run(self) -> Assessment:
        pieces = [piece for piece in self.after.pieces if piece != PROFILES]
        moved, gone = self._profiles() if PROFILES in self.after.pieces else (set(), set())
        for old, new in self.result.renamed.items():
            self.result.alerts = [moved_alert(alert, old, new) for alert in self.result.alerts]
        for piece in pieces:
            profile, kind = split_piece(piece)
            if kind and profile not in moved:
                chats = join(folder_of(profile), STATE_DB)
                accepted = kind.name == "sessions" and chats in self.after.accepted
                try:
                    self._piece(piece, profile, kind, quiet=profile in gone or accepted)
                except Damaged:
                    self.result.unreadable.append(piece)
                    self.result.lost[piece] = []
        self._damage()
        if PROFILES in self.after.pieces:
            self._emptied()
        return self.result

    def _past(self, piece: PieceKey) -> tuple[Items, list[Lost]]:
        """Return the piece's items and lost list until now. A renamed profile takes both along."""
        profile, kind = split_piece(piece)
        old = next((old for old, new in self.result.renamed.items() if new == profile), None)
        if old is None or kind is None or not kind.brain:
            return by_key(self.before.items(piece)), self.history.lost(piece)
        name = kind.piece(old)
        items = kind.complete(self.before.items(name), self.before, old)
        lost = [
            replace(entry, item=moved_item(entry.item, old, profile))
            for entry in self.history.lost(name)
        ]
        return by_key([moved_item(item, old, profile) for item in items]), lost

    def _excused(self, piece: PieceKey, brain: bool) -> set[str]:
        """Items that a restore removed or replaced since this piece was last read."""
        return {
            key
            for record in self.restores
            if record.after == self.parent.id or (not brain and record.time > self.parent.read_at)
            for changed_piece, key in record.changed
            if changed_piece == piece
        }

    def _piece(self, piece: PieceKey, profile: str, kind: Kind, *, quiet: bool) -> None:
        (before, known), after = self._past(piece), by_key(self.after.items(piece))
        lost = self._still_lost(piece, kind, known, after)
        self._close_mended(piece, kind, lost, after)
        alerted = {key for a in self.result.alerts if a.piece == piece for key in a.keys}
        excused = self._excused(piece, kind.brain)

        peers = Counter(map(kind.group, before.values()))

        def record(item: Item, how: Any) -> Lost:
            entry = Lost(item, how, self.now, self.parent.id, peers[kind.group(item)])
            # Under an open alert, the version from before that alert is the last good one.
            if how != "before" or item.key not in alerted or (item.key, how) not in lost:
                lost[item.key, how] = entry
            if how != "before" and item.key not in alerted and (item.key, "before") in lost:
                # The user accepted that edit, so it is the later form that is missed.
                lost[item.key, "replaced"] = replace(lost.pop((item.key, "before")), how="replaced")
            return lost[item.key, how]

        gone = [
            item
            for item in kind.missing(before, after)
            if item.key not in excused and self.after.covers(item.place) and not is_stub(item)
        ]
        harmed = {
            key: harm
            for key, old in before.items()
            if key in after and key not in excused and old.digest != after[key].digest
            if kind.harm(old, after[key])
            if (harm := kind.harm(kind.as_covered(old, self.before, self.after.covers), after[key]))
        }
        fresh: list[Lost] = []
        if gone or harmed:
            is_whole = profile in self.result.renamed.values()  # `_past` has completed them
            gone = gone if is_whole else kind.complete(gone, self.before, profile)
            fates = kind.fates(gone, before, after, self.now)
            fresh = [record(item, fates[item.key]) for item in gone if item.key in fates]
            damaged = [before[key] for key in harmed]
            damaged = damaged if is_whole else kind.complete(damaged, self.before, profile)
            by_reason: dict[str, list[Lost]] = {}
            for item in damaged:
                by_reason.setdefault(harmed[item.key].reason, []).append(record(item, "before"))
            for reason, entries in by_reason.items() if not quiet else ():
                self._raise(piece, kind, reason, entries, lost, after)
        if fresh and not quiet:
            broken = {item.place for item in after.values() if is_stub(item)}
            by_reason = {"unparsable": [e for e in fresh if e.item.place in broken]}
            accepted = dismissed_at(self.history, piece)
            others = [
                entry
                for entry in lost.values()
                if entry.item.place not in broken
                and (entry.time > accepted or entry.time == self.now)
            ]
            for entry in kind.alarming(others, after, self.now):
                by_reason.setdefault(entry.how, []).append(entry)
            for reason, entries in by_reason.items():
                if any(entry.time == self.now for entry in entries):
                    self._raise(piece, kind, reason, entries, lost, after)
        self.result.lost[piece] = list(lost.values())

    def _still_lost(
        self, piece: PieceKey, kind: Kind, known: list[Lost], after: Items
    ) -> dict[tuple[str, str], Lost]:
        lost: dict[tuple[str, str], Lost] = {}
        harms = (a for a in self.result.alerts if a.piece == piece and a.reason in HARMS)
        harmed = {key for alert in harms for key in alert.keys}
        for entry in sorted(known, key=lambda entry: entry.how != "before"):
            item, now_there = entry.item, after.get(entry.item.key)
            if self.now - entry.time > LOST_SECONDS:
                continue
            if entry.how == "before":
                if now_there is None or now_there.digest != item.digest:
                    lost.setdefault((item.key, "before"), entry)
            elif not kind.is_back(item, after):
                lost[item.key, entry.how] = entry
            elif entry.how == "replaced" or not kind.brain:
                continue
            elif now_there and now_there.digest != item.digest:
                # Something else took its name, which does not bring it back.
                entry = Lost(item, "before", entry.time, entry.snapshot, entry.among)
                other = lost.get((item.key, "before"))
                if other is None or (item.key not in harmed and other.time < entry.time):
                    lost[item.key, "before"] = entry
        return lost

    def _close_mended(self, piece: PieceKey, kind: Kind, lost: LostList, after: Items) -> None:
        def missed(alert: Alert) -> list[bool]:
            return [is_missed(kind, key, lost, after) for key in alert.keys]

        reopened = {alert.id for alert in self.result.alerts} - {a.id for a in self.parent.alerts}
        self.result.alerts = [
            alert
            for alert in self.result.alerts
            if alert.piece != piece
            or alert.reason == "damaged"
            or alert.id in reopened
            or any(missed(alert))
        ]
        for alert in self.just_closed:
            if alert.piece == piece and alert.reason != "damaged" and all(missed(alert)):
                self._relapse(alert)

    def _relapse(self, alert: Alert) -> None:
        """What a restore brought back has gone again before any snapshot saw it."""
        self.result.relapsed.append(alert)
        self.result.alerts.append(replace(alert, id=fresh_id(4)))

    def _raise(
        self,
        piece: PieceKey,
        kind: Kind,
        reason: Any,
        entries: list[Lost],
        lost: Mapping[tuple[str, str], Lost],
        after: Items,
    ) -> None:
        """One alert for each piece and reason: a further loss makes it larger, under a new id."""
        alerts = self.result.alerts
        same = [a for a in alerts if (a.piece, a.reason) == (piece, reason)]
        keys = {entry.item.key for entry in entries}
        if all(restored.item_key(piece, key) in self.taken_back for key in keys):
            return
        same = [a for a in same if self.now - a.time <= DAY or keys.intersection(a.keys)]
        hows = {entry.how for entry in entries}
        earlier = [lost[k, how] for a in same for k in a.keys for how in hows if (k, how) in lost]
        entries = list({entry.item.key: entry for entry in (*earlier, *entries)}.values())
        items = [entry.item for entry in entries]
        names = [item.name for item in items]
        if reason == "keys":
            harms = (kind.harm(item, after[item.key]) for item in items)
            names = [name for harm in harms if harm for name in harm.names]
        profile, _ = split_piece(piece)
        name = None
        if len(items) == 1 and kind.prefix:
            name = items[0].key if self._is_ambiguous(kind, items[0], lost, after) else names[0]
        alert = Alert(
            fresh_id(4),
            self.now,
            piece,
            reason,
            tuple(item.key for item in items),
            tuple(names[:MOST_NAMES]),
            kind.announce(reason, items, names) + _in_profile(profile),
            str(Selector(kind.name, profile, name)),
            min(entries, key=lambda entry: entry.time).snapshot,
        )
        self.superseded += same
        self.result.alerts = [*(other for other in alerts if other not in same), alert]

    @staticmethod
    def _is_ambiguous(
        kind: Kind, item: Item, lost: Mapping[tuple[str, str], Lost], after: Items
    ) -> bool:
        others = (*after.values(), *(entry.item for entry in lost.values()))
        return any(other.key != item.key and kind.matches(other, item.name) for other in others)

    def _damage(self) -> None:
        self.result.alerts = [
            alert
            for alert in self.result.alerts
            if alert.reason != "damaged" or self.after.is_damaged(alert.keys[0])
        ]
        alerted = {alert.keys[0] for alert in self.result.alerts if alert.reason == "damaged"}
        for place in sorted(set(self.after.newly_damaged) - alerted):
            self.result.alerts.append(_damage_alert(place, self.now, self.parent.id))

    def _profiles(self) -> tuple[set[str], set[str]]:
        """The profiles that were renamed, and those that are gone."""
        after = by_key(self.after.items(PROFILES))
        try:
            before, known = by_key(self.before.items(PROFILES)), self.history.lost(PROFILES)
        except Damaged:
            before, known = {}, []
        lost = {
            entry.item.key: entry
            for entry in known
            if entry.item.key not in after and self.now - entry.time <= LOST_SECONDS
        }
        alerts = [a for a in self.result.alerts if a.piece != PROFILES or a.keys[0] not in after]
        moved, gone = set(), set()
        for name in sorted(before.keys() - after.keys()):
            excused = name in self._excused(PROFILES, brain=True)
            new = sorted(after.keys() - before.keys() - {*self.result.renamed.values()})
            heirs = (n for n in new if continues(self.before.items, name, self.after.items, n))
            if renamed := next(heirs, None):
                self.result.renamed[name] = renamed
            if excused or renamed or not self.after.covers(before[name].place):
                moved.add(name)
                continue
            gone.add(name)
            lost[name] = Lost(before[name], "gone", self.now, self.parent.id, len(before))
            if not any(alert.piece == PROFILES and alert.keys == (name,) for alert in alerts):
                fields = (name,), (name,), f"The profile {name} is gone", f"profile:{name}"
                alerts.append(
                    Alert(fresh_id(4), self.now, PROFILES, "gone", *fields, self.parent.id)
                )
        self.result.alerts, self.result.lost[PROFILES] = alerts, list(lost.values())
        for alert in self.just_closed:
            if alert.piece == PROFILES and alert.keys[0] not in after:
                self._relapse(alert)
        return moved, gone

    def _emptied(self) -> None:
        """When nearly all went at once, one alert stands for the many."""
        lost = self.result.lost
        gone_at = {e.time for entries in lost.values() for e in entries if e.how == "gone"}
        alerts = [a for a in self.result.alerts if a.piece != HOME or a.time in gone_at]
        hit = {
            piece.rpartition("/")[2]
            for piece, entries in lost.items()
            if split_piece(piece)[0] in (DEFAULT_PROFILE, "")
            if any(entry.time == self.now for entry in entries)
        }
        had = {piece.rpartition("/")[2] for piece in self.parent.manifest} - {"plugins"}
        own = [piece for piece in self.after.pieces if not piece.endswith("/sessions")]
        bare = not is_populated(self.after.items, own)
        if bare and len(hit) >= 2 and len(hit) >= 0.75 * len(had):
            message = "The home was emptied"
            alerts = [alert for alert in (*alerts, *self.superseded) if alert.time != self.now]
            alerts.append(
                Alert(
                    fresh_id(4), self.now, HOME, "emptied", (), (), message, "all", self.parent.id
                )
            )
        self.result.alerts = alerts


def is_stub(item: Item) -> bool:
    """The one item that stands for a whole document that does not parse."""
    return is_unparsable(item) and item.place.rpartition("/")[2] in _DOCUMENT_NAMES


_DOCUMENT_NAMES = {inner.rpartition("/")[2] for kind in KINDS.values() for inner in kind.documents}


def _in_profile(profile: str) -> str:
    return "" if profile == DEFAULT_PROFILE else f" (profile {profile})"
