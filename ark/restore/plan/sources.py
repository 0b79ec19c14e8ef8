"""Which saved versions a restore draws on, when the user names a snapshot and when not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from ark.backup.live import Live
from ark.errors import NotFound, Unreadable, UsageError
from ark.grouping import grouped
from ark.hermes.home import folder_of
from ark.hermes.kinds import KINDS, PROFILES, document_at, kind_of, split_piece
from ark.hermes.kinds.base import Kind, Wanted
from ark.hermes.selector import Selector, restore_command
from ark.history import restored
from ark.history.chain import History
from ark.history.items import find_items, item_arguments, newest_with, versions_of
from ark.history.losses import (
    HARMS,
    HOME,
    After,
    Assessment,
    assess,
    by_key,
    dismissed_at,
    is_populated,
)
from ark.repository.model import Alert, Item, Lost, PieceKey, Snapshot, join, profile_of, within
from ark.repository.view import View
from ark.restore.model import Older, Source
from ark.restore.plan.related import in_profile, is_widespread, lost_with
from ark.text import count, shorten, some, suggestion

MOST_OLDER = 4


class Choice(msgspec.Struct):
    wanted: dict[PieceKey, list[Wanted]] = msgspec.field(default_factory=lambda: defaultdict(list))
    files: list[View] = []  # whose missing files come back
    why: dict[str, Source] = {}  # by snapshot id
    alerts: list[Alert] = []  # that it answers
    older: list[Older] = []
    reworded: set[str] = set()  # keys that are offered, not merged
    renamed: set[str] = set()  # folders of profiles that live on elsewhere
    unread: dict[PieceKey, Unreadable] = {}  # pieces that come only as files
    # By snapshot id, for a source that only alerts call for: tests of which files they are about.
    related: dict[str, list[Callable[[str], bool]]] = {}

    def is_related(self, view: View, place: str) -> bool:
        tests = self.related.get(view.snapshot.id)
        return tests is None or any(test(place) for test in tests)

    def cite(self, snapshot: Snapshot, why: str) -> None:
        self.why.setdefault(snapshot.id, Source(snapshot.id, snapshot.time, why))


def pieces_in(selector: Selector, known: Collection[PieceKey]) -> list[PieceKey]:
    """The manifest's pieces that the user's piece stands for."""
    if selector.kind and selector.profile:
        return [selector.kind.piece(selector.profile)]
    if not selector.is_whole:
        return []
    found = {split_piece(piece)[0] for piece in known} - {""}
    profiles = (
        [selector.profile] if selector.profile else sorted(found, key=lambda p: (p != "default", p))
    )
    return [kind.piece(profile) for profile in profiles for kind in KINDS.values()]


def another_version(selector: Selector, view: View) -> Older:
    command = restore_command(str(selector), view.snapshot.id[:8])
    return Older(view.snapshot.time, "another version", command)


def settled_at(history: History, piece: str) -> float:
    """When the user last dealt with that piece. An earlier loss is not taken up unasked."""
    # Lost chats come back all together, so bringing back one says nothing of the others.
    records = (
        r
        for r in history.restores()
        if not (piece.endswith("/sessions") and "/session:" in r.selector)
    )
    restored = (record.time for record in records if piece in (record.selector, *record.pieces))
    return max([*restored, dismissed_at(history, PieceKey(piece))])


class Chooser:
    """With `broad`, every lost item is on offer, for the user to choose among."""

    def __init__(self, history: History, live: Live, selector: Selector, *, broad: bool) -> None:
        self.history, self.live, self.selector, self.broad = history, live, selector, broad
        self.choice = Choice()
        self.now = history.repository.now()

    def from_snapshot(self, snapshot: Snapshot, why: str) -> Choice:
        selector, choice, view = self.selector, self.choice, self.history.view(snapshot)
        choice.cite(snapshot, why)
        for piece in pieces_in(selector, [*snapshot.manifest, *self.live.files.pieces()]):
            try:
                self._take_piece(piece, view)
            except Unreadable as error:
                if not selector.is_whole:
                    raise
                choice.wanted.pop(piece, None)
                choice.unread[piece] = error
        choice.files = [] if selector.name and selector.kind else [view]
        choice.alerts = [a for a in self.history.open_alerts() if self._concerns(a)]
        return choice

    def _take_piece(self, piece: PieceKey, view: View) -> None:
        """Raises Unreadable unless all that merging its items will read is there."""
        selector, items = self.selector, view.items(piece)
        if selector.name:
            items = find_items(selector, items, f"Snapshot {view.snapshot.id[:8]}")
        profile, kind = profile_of(piece), kind_of(piece)
        places = {join(folder_of(profile), inner) for inner in kind.places}
        for place in places.union(item.place for item in items) if selector.is_whole else ():
            if view.node(place) and (kind.single or document_at(place)):
                view.read(place)
        named = bool(selector.kind and (selector.name or selector.kind.single))
        self._take(piece, items, view, force=named or selector.what == "secrets")
        if piece.endswith("/memory") and view.snapshot.in_chain:
            with suppress(Unreadable):  # at worst, a reworded entry is there in both forms
                self._note_reworded(piece)

    def _note_reworded(self, piece: PieceKey) -> None:
        """While nothing was lost since, whatever an entry became is still there."""
        if self.history.head and self.live.files.items(piece):
            lost = self._assess([piece]).lost.get(piece, [])
            last_loss = max((entry.time for entry in lost if entry.how == "gone"), default=0)
            replaced = (e for e in lost if e.how == "replaced" and e.time > last_loss)
            self.choice.reworded.update(entry.item.key for entry in replaced)

    def _take(self, piece: PieceKey, items: Sequence[Item], view: View, *, force: bool) -> None:
        profile, kind = profile_of(piece), kind_of(piece)
        if kind.name == "sessions":
            items = kind.family(items, view.items(piece))
        taken = {want.item.key for want in self.choice.wanted[piece]}
        for item in kind.complete([i for i in items if i.key not in taken], view, profile):
            self.choice.wanted[piece].append(Wanted(item, view.snapshot.id, view, force))

    def _concerns(self, alert: Alert) -> bool:
        selector, (profile, _) = self.selector, split_piece(alert.piece)
        if selector.what == "all":
            return True
        if selector.what == "profile":
            return selector.profile == (alert.keys[0] if alert.piece == PROFILES else profile)
        if selector.what == "file":
            return alert.reason == "damaged" and alert.keys == (selector.name,)
        return alert.piece == selector.piece

    def _assess(self, pieces: Collection[PieceKey]) -> Assessment:
        """What a backup would find if it ran now."""
        after = After(self.live.files.items, pieces, self.live.rules.covers)
        return assess(self.history, after, self.now)

    def oldest_source(self, more: Sequence[View]) -> Snapshot:
        """Return the oldest snapshot among `more` and what `by_default` drew on. --exact restores
        that.
        """
        choice, history = self.choice, self.history
        ids = {want.snapshot for wanted in choice.wanted.values() for want in wanted}
        ids.update(view.snapshot.id for view in (*choice.files, *more))
        # The newest snapshot may be of the very loss that a restore has mended since.
        piece, head = restored.source_key(self.selector), history.head
        since = [r for r in history.restores() if head and r.after == head.id and piece in r.left]
        ids.update(record.left[piece].decode() for record in since[-1:])
        found = [snapshot for snapshot in history.listed if snapshot.snapshot.id in ids]
        if len(found) < len(ids):
            raise NotFound(
                "The snapshot from before the loss is no longer kept. Leave --exact out to bring"
                " back the lost items, or name a snapshot."
            )
        return found[-1].snapshot if found else history.versions[0]

    def by_default(self) -> Choice:
        history, selector, choice = self.history, self.selector, self.choice
        head = history.head
        if head is None:
            return self.from_snapshot(history.versions[0], "the newest snapshot")
        pieces = pieces_in(selector, [*head.manifest, *head.lost])
        found = self._assess([*pieces, *([PROFILES] if selector.what == "all" else [])])
        alerts = [*history.open_alerts(), *found.relapsed]
        choice.alerts = [alert for alert in alerts if self._concerns(alert)]
        is_alerted = any(alert.piece == HOME for alert in choice.alerts)
        if head.emptied and selector.what == "all" and not is_alerted:
            full = next((s for s in history.versions if s.populated and not s.emptied), None)
            if full and not is_populated(self.live.files.items, self.live.files.pieces()):
                return self.from_snapshot(full, "the last before the home was emptied")
        choice.renamed = set(map(folder_of, found.renamed))
        choice.cite(head, "the newest snapshot")
        if not (selector.name and selector.kind):
            choice.files.append(history.view(head))

        sweeping = self._sweeping_losses(alerts)
        if selector.what == "profile" and not sweeping and not self._is_known(head):
            holders = (s for s in history.versions if history.view(s).node(selector.folder))
            if (holder := next(holders, None)) is None:
                raise NotFound(_no_such_profile(history, selector.profile or ""))
            choice.why.clear()
            return self.from_snapshot(holder, "the last snapshot with that profile")
        for (profile, _), snapshot_id in sweeping.items():
            self._add_files(snapshot_id, in_profile(profile))
        for alert in choice.alerts if selector.is_whole or selector.what == "skills" else ():
            self._add_files(alert.before, lost_with(history, alert, choice.alerts))
        for piece in pieces:
            if split_piece(piece)[0] not in found.renamed:
                self._losses(piece, found, sweeping)
        return choice

    def _add_files(self, snapshot_id: str, is_related: Callable[[str], bool]) -> None:
        """Bring back from that snapshot the missing files that pass the test, and no others."""
        choice, saved = self.choice, self.history.find(snapshot_id)
        if not (saved and choice.files) or saved.snapshot == self.history.head:
            return
        if snapshot_id not in choice.related:
            choice.cite(saved.snapshot, "from before the loss")
            choice.files.append(self.history.view(saved.snapshot))
        choice.related.setdefault(snapshot_id, []).append(is_related)

    def _is_known(self, head: Snapshot) -> bool:
        folder = self.selector.folder
        return bool(self.history.view(head).node(folder)) or self.live.home.path(folder).is_dir()

    def _sweeping_losses(self, alerts: list[Alert]) -> dict[tuple[str | None, float], str]:
        """The snapshot from before each emptied home or deleted profile, by profile and time."""
        found: dict[tuple[str | None, float], str] = {}
        for alert in alerts:
            profile = alert.keys[0] if alert.piece == PROFILES else None
            if alert.piece == HOME or (profile and self.selector.profile in (None, profile)):
                found[profile, alert.time] = alert.before
        for entry in self.history.lost(PROFILES):
            if entry.item.key == self.selector.profile:
                if not self.live.home.path(entry.item.place).is_dir():
                    found[entry.item.key, entry.time] = entry.snapshot
        return found

    def _losses(
        self, piece: PieceKey, found: Assessment, sweeping: Collection[tuple[str | None, float]]
    ) -> None:
        profile, kind = profile_of(piece), kind_of(piece)
        assert self.history.head
        selector, lost = self.selector, found.lost.get(piece, [])
        alerted = {key for alert in found.alerts if alert.piece == piece for key in alert.keys}
        times = {self.now} | {at for where, at in sweeping if where in (None, profile)}

        if kind.name == "plugins" and selector.is_whole:  # they raise no alert of their own
            times |= {a.time for a in self.choice.alerts if is_widespread(a, self.choice.alerts)}
        harms = (alert for alert in found.alerts if alert.piece == piece and alert.reason in HARMS)
        harmed = {key for alert in harms for key in alert.keys}
        away = {entry.item.key for entry in lost if entry.how in ("gone", "archived")}

        def is_urgent(entry: Lost) -> bool:
            key = entry.item.key
            # Of an item that went later, the version from before some closed alert is stale.
            if entry.how == "replaced" or (entry.how == "before" and key in away - harmed):
                return False
            return key in alerted or (entry.time in times and entry.how != "archived")

        if selector.name:
            self._named(piece, kind, lost, [entry for entry in lost if is_urgent(entry)])
            return
        chosen = [entry for entry in lost if is_urgent(entry)]
        missing = [
            entry for entry in lost if entry.how in ("gone", "archived") and not is_urgent(entry)
        ]
        head = self.history.view(self.history.head)
        if self.broad:
            # Where the item is there, its version from before an alert is on offer too.
            rest = (entry for entry in lost if not is_urgent(entry))
            chosen += [e for e in rest if e.how != "before" or e.item.key not in away]
            self.choice.reworded.update(e.item.key for e in chosen if e.how == "replaced")
        elif not chosen and not selector.is_whole and not self._is_blank(piece, kind):
            since = settled_at(self.history, piece)
            latest = max((entry.time for entry in missing), default=0.0)
            every = kind.name == "sessions"
            chosen = [e for e in missing if e.time > since and (every or e.time == latest)]
            if not chosen and kind.single:
                accepted = dismissed_at(self.history, piece)
                declined = {entry.item.digest for entry in lost if entry.time <= accepted}
                self._other_version(piece, kind, set(kind.places), declined)
        self._take_lost(piece, kind, chosen)
        if selector.what == "secrets":
            self._take(piece, head.items(piece), head, force=True)
        elif self._is_blank(piece, kind):
            self._take(piece, head.items(piece), head, force=False)
        if not selector.is_whole:
            taken = {entry.item.key for entry in chosen}
            self._offer_older(piece, kind, [e for e in missing if e.item.key not in taken])

    def _is_blank(self, piece: PieceKey, kind: Kind) -> bool:
        """Whether a default soul or an empty config stands where a saved one belongs."""
        assert self.history.head
        live = by_key(self.live.files.items(piece))
        saved = self.history.view(self.history.head).items(piece) if kind.single else ()
        return any(
            not kind.is_blank(item) and (item.key not in live or kind.is_blank(live[item.key]))
            for item in saved
        )

    def _take_lost(self, piece: PieceKey, kind: Kind, entries: list[Lost]) -> None:
        def order(entry: Lost) -> tuple[int, str, float, int]:
            # Undoing the latest loss first puts entries back in their old order.
            rank, item = {"before": 0, "archived": 1}.get(entry.how, 2), entry.item
            return rank, kind.group(item), -entry.time, kind.position(item)

        chats: dict[str, list[Item]] = defaultdict(list)
        taken = {want.item.key for want in self.choice.wanted[piece]}
        for entry in sorted(entries, key=order):
            saved = self.history.find(entry.snapshot)
            snapshot = saved.snapshot if saved else None
            if snapshot is None and not kind.brain:
                snapshot = newest_with(self.history, piece, entry.item.key)
            if snapshot:
                self.choice.cite(snapshot, "from before the loss")
            elif self.selector.name and not kind.brain:
                raise NotFound(f"No snapshot holds the {kind.noun} {entry.item.name} any more.")
            else:
                source = Source(entry.snapshot, entry.time, "kept in the list of lost items")
                self.choice.why.setdefault(entry.snapshot, source)
            if snapshot and kind.name == "sessions":
                chats[snapshot.id].append(entry.item)
            elif entry.item.key not in taken:
                taken.add(entry.item.key)
                view = self.history.view(snapshot) if snapshot else None
                item = entry.item
                if view and not kind.brain:
                    item = by_key(view.items(piece)).get(item.key, item)
                snapshot_id = snapshot.id if snapshot else entry.snapshot
                # What went from the archive goes back there, unless it is named.
                force = bool(self.selector.name) or not kind.is_archived(item)
                self.choice.wanted[piece].append(Wanted(item, snapshot_id, view, force))
        for snapshot_id, items in chats.items():
            saved = self.history.find(snapshot_id)
            assert saved
            self._take(piece, items, self.history.view(saved.snapshot), force=True)

    def _named(self, piece: PieceKey, kind: Kind, lost: list[Lost], urgent: list[Lost]) -> None:
        assert self.history.head
        live = self.live.files.items(piece)
        known = [*(entry.item for entry in lost), *live]
        try:
            keys = {item.key for item in find_items(self.selector, known, "The home", prefer=lost)}
        except NotFound:
            past = [i for _, items in versions_of(self.history, piece) for i in items]
            keys = set(by_key(find_items(self.selector, known + past, "This home's history")))
        away = [entry for entry in lost if entry.how != "before"]
        for entries in (urgent, away):
            if chosen := [entry for entry in entries if entry.item.key in keys]:
                self._take_lost(piece, kind, chosen)
                return
        self._other_version(piece, kind, keys)
        if not self.choice.wanted[piece] and not self._was_left(piece, keys):
            self._take_lost(piece, kind, [entry for entry in lost if entry.item.key in keys])

    def _mark(self, piece: PieceKey, items: Sequence[Item], keys: Collection[str]) -> bytes:
        return b"".join(kind_of(piece).own_digest(item) for item in items if item.key in keys)

    def _was_left(self, piece: PieceKey, keys: Collection[str]) -> bool:
        """Whether the items are still as a restore left them."""
        live = by_key(self.live.files.items(piece))
        left = {
            key: restored.last_left(self.history, restored.item_key(piece, key)) for key in keys
        }

        def is_as_left(item: Item) -> bool:
            own = restored.last_left(self.history, restored.own_files_key(piece, item.key))
            return item.digest == left[item.key] or bool(
                own and own == self._mark(piece, [item], keys)
            )

        marks = [key in live and is_as_left(live[key]) for key, mark in left.items() if mark]
        return bool(marks) and all(marks)

    def _other_version(
        self, piece: PieceKey, kind: Kind, keys: Collection[str], declined: Collection[bytes] = ()
    ) -> None:
        """The newest version that differs from the live one, unless the user has dealt with it."""
        live = by_key(self.live.files.items(piece))
        found = list(islice(self._versions_unlike(piece, kind, keys, live), MOST_OLDER + 1))
        if found and not self._was_left(piece, keys) and found[0][1][0].digest not in declined:
            view, items = found.pop(0)
            self.choice.cite(view.snapshot, "the newest version that differs")
            self._take(piece, items, view, force=True)
        self.choice.older += [
            another_version(self.selector, view) for view, _ in found[:MOST_OLDER]
        ]

    def _versions_unlike(
        self, piece: PieceKey, kind: Kind, keys: Collection[str], live: dict[str, Item]
    ) -> Iterator[tuple[View, list[Item]]]:
        seen = {self._mark(piece, list(live.values()), keys), b""}
        for snapshot, items in versions_of(self.history, piece):
            items = [item for item in items if item.key in keys]
            if kind.name == "sessions":  # a chat is never wound back, only made whole
                items = [i for i in items if i.key not in live or i.size > live[i.key].size]
            if (mark := self._mark(piece, items, keys)) not in seen:
                seen.add(mark)
                yield self.history.view(snapshot), items

    def _offer_older(self, piece: PieceKey, kind: Kind, entries: list[Lost]) -> None:
        by_time = grouped(entries, lambda entry: entry.time)
        for at in sorted(by_time, reverse=True)[:MOST_OLDER]:
            first, names = by_time[at][0], [entry.item.name for entry in by_time[at]]
            text = (
                f"{count(len(names), kind.noun)} went: {some([shorten(n, 32) for n in names], 2)}"
            )
            if len(names) == 1:
                command = restore_command(*item_arguments(piece, first.item))
            elif not self.history.find(first.snapshot):
                command = restore_command(str(self.selector), "--pick")
            else:
                command = restore_command(str(self.selector), first.snapshot[:8])
            self.choice.older.append(Older(at, text, command))


def _no_such_profile(history: History, profile: str) -> str:
    known = {split_piece(piece)[0] for snapshot in history.versions for piece in snapshot.manifest}
    return f"No snapshot holds a profile named {profile}.{suggestion(profile, known - {''})}"


def require_covered(snapshot: Snapshot, selector: Selector) -> None:
    """What a partial snapshot never looked at must not be removed for its sake."""
    if snapshot.scope is None or (selector.kind and selector.name):
        return
    inner = selector.kind.places if selector.kind and selector.what != "secrets" else None
    places = [join(selector.folder, p) for p in inner] if inner else selector.places()
    if not places or not all(any(within(p, covered) for covered in snapshot.scope) for p in places):
        raise UsageError(
            f"Snapshot {snapshot.id[:8]} holds only part of {selector}, so --exact would remove"
            " what it never saw. Leave --exact out, or choose another snapshot."
        )
