"""What a restore wants when the user names no snapshot: the harms that stand, taken back."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from msgspec.structs import replace

from ark.errors import NotFound
from ark.grouping import grouped
from ark.hermes.home import folder_of
from ark.hermes.kinds import PROFILES, is_populated, kind_of, split_piece
from ark.hermes.kinds.base import Wanted
from ark.hermes.kinds.config import CONFIG
from ark.hermes.kinds.reverting import Part
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.selector import Selector, restore_command
from ark.history import restored
from ark.history.alerts import changes_of, open_notices, relapses, sweep_of
from ark.history.chain import History
from ark.history.events import HOME
from ark.history.items import find_items, item_arguments, versions_of
from ark.history.log import precedes
from ark.history.lost import lost_among, lost_in
from ark.repository.model import Change, PieceKey, Snapshot, profile_of
from ark.repository.view import View
from ark.restore.model import Older
from ark.restore.plan import parts, related
from ark.restore.plan.choice import MOST_OLDER, Choice, pieces_in, restores_of
from ark.restore.plan.earlier_versions import take_earlier_version
from ark.restore.plan.from_snapshot import from_snapshot
from ark.restore.plan.reverter import Reverter
from ark.restore.plan.workbench import Workbench
from ark.text import count, shorten, some, suggestion

_WHY = "from before the loss"
MOST_CONFIG_CHANGES = 200  # in which --match looks for a key


class Chooser:
    """With `broad`, every lost item is on offer, for the user to choose among."""

    def __init__(
        self, bench: Workbench, selector: Selector, *, broad: bool = False, match: str = ""
    ) -> None:
        self.bench, self.selector, self.broad, self.match = bench, selector, broad, match
        self.history, self.choice = bench.history, Choice()

    def choose(self) -> Choice:
        bench, history, selector, choice = self.bench, self.history, self.selector, self.choice
        head = history.head
        if head is None:
            return from_snapshot(bench, selector, history.versions[0], "the newest snapshot")
        alerts = history.open_alerts()
        if head.emptied and selector.what == "all" and not any(a.piece == HOME for a in alerts):
            full = next((s for s in history.versions if s.populated and not s.emptied), None)
            if full and not is_populated(bench.live.files.items, bench.live.files.pieces()):
                return from_snapshot(bench, selector, full, "the last before the home was emptied")
        choice.renamed = set(map(folder_of, bench.found.renamed))
        choice.cite(head, "the newest snapshot")
        if not (selector.name and selector.kind):
            choice.files.append(history.view(head))

        urgent = self._alerted() + self._of_missing_profile()
        if selector.what == "profile" and not urgent and not self._is_known(head):
            holders = (s for s in history.versions if history.view(s).node(selector.folder))
            if (holder := next(holders, None)) is None:
                raise NotFound(_no_such_profile(history, selector.profile or ""))
            return from_snapshot(bench, selector, holder, "the last snapshot with that profile")
        urgent += filter(_is_unsaved_harm, bench.unsaved)
        by_piece = grouped(urgent, lambda change: change.piece)
        for piece in pieces_in(selector, [*head.manifest, *by_piece]):
            if profile_of(piece) not in bench.found.renamed:
                self._piece(piece, by_piece.get(piece, []))
        return choice

    def _concerns(self, change: Change) -> bool:
        selector, (profile, kind) = self.selector, split_piece(change.piece)
        if selector.is_whole:
            own = change.key if change.piece == PROFILES else profile
            return selector.profile in (None, own) and own not in self.bench.found.renamed
        if kind or change.piece == PROFILES:
            return selector.kind is not None and change.piece == selector.piece
        if selector.what == "outside":
            return change.key.startswith("/")
        return selector.what == "file" and change.key == selector.name

    def _alerted(self) -> list[Change]:
        """List the standing changes of the alerts, and want the files that went with them."""
        history, state = self.history, self.bench.state
        events = [(alert, changes_of(history, alert)) for alert in history.open_alerts()]
        relapsed = list(relapses(history, state, self._concerns, events))
        self.choice.relapsed = [alert for alert, _ in relapsed]
        standing = [
            (sweep_of(alert), change)
            for alert, changes in (*events, *relapsed)
            for change in changes
            if self._concerns(change) and state.stands(change)
        ]
        urgent = [change for _, change in standing]
        # What one snapshot saw in several alerts may still be one accident.
        for (sweep, _), rows in grouped(standing, lambda row: (row[0], row[1].sequence)).items():
            own = [change for _, change in rows]
            if self.selector.is_whole:
                companions = related.companions(history, own)
                urgent += (c for c in companions if self._concerns(c) and state.stands(c))
            self._want_files(own, sweep)
        return urgent

    def _want_files(self, changes: list[Change], sweep: PieceKey | None) -> None:
        history, choice, selector = self.history, self.choice, self.selector
        saved = history.find(changes[0].parent)
        for change in changes:
            if split_piece(change.piece)[1] is None:
                related.want_files(self.bench, choice, change, _WHY)
        if not (saved and choice.files and (selector.is_whole or selector.what == "skills")):
            return
        view = history.view(saved.snapshot)
        if sweep == HOME:
            choice.add_files(view, related.in_profile(None), _WHY)
        elif sweep == PROFILES:
            for profile in {profile_of(change.piece) or change.key for change in changes}:
                choice.add_files(view, related.in_profile(profile), _WHY)
        else:
            choice.add_files(view, related.lost_with(history, changes), _WHY)

    def _of_missing_profile(self) -> list[Change]:
        """A deleted profile that is named comes back as it last was, even with no alert open."""
        history, selector, state = self.history, self.selector, self.bench.state
        home = self.bench.live.home
        is_there = home.path(selector.folder).is_dir() and not home.is_deleted(
            selector.profile or ""
        )
        if selector.what != "profile" or is_there:
            return []
        lost = lost_in(history, PROFILES, state)
        gone = next((change for change in lost if change.key == selector.profile), None)
        if gone is None:
            return []
        related.want_files(self.bench, self.choice, gone, _WHY)
        later = (c for c in history.log.after(gone.sequence - 1) if self._concerns(c))
        return [gone, *(c for c in later if c.fate == "gone" and c.sequence == gone.sequence)]

    def _is_known(self, head: Snapshot) -> bool:
        folder = self.selector.folder
        is_live = self.bench.live.home.path(folder).is_dir()
        return is_live or bool(self.history.view(head).node(folder))

    def _revert(self, changes: Sequence[Change]) -> None:
        """Of a config that merely lost a few keys, only those come back."""

        def wants(change: Change, part: Part) -> bool:
            is_small = change.reason == "keys" and change.level != "alert"
            return not is_small or part.verb == "removed" or part.name in change.names

        reverter = Reverter(self.bench, self.choice, wants=wants)
        reverter.is_named, reverter.spares_reworded = bool(self.selector.name), not self.broad
        reverter.revert(changes)

    def _piece(self, piece: PieceKey, urgent: list[Change]) -> None:
        bench, selector, choice, kind = self.bench, self.selector, self.choice, kind_of(piece)
        if kind is CONFIG and self.match not in ("", *kind.places):
            self._config_keys(piece)
            return
        if selector.is_whole and not self.broad:
            lost = []
        else:
            lost = lost_in(self.history, piece, bench.state, bench.unsaved)
        if selector.name:
            self._named(piece, lost, urgent)
            return
        taken = {change.position for change in urgent}
        rest = [change for change in lost if change.position not in taken]
        missing = [
            c
            for c in rest
            if c.fate != "replaced" and (c.fate != "before" or not kind.brain or kind.single)
        ]
        if self.broad:
            self._revert([*urgent, *_one_each(c for c in rest if c.fate != "replaced")])
            self._offer_rewritten(piece, [change for change in rest if change.fate == "replaced"])
        elif urgent or selector.is_whole or self._is_blank(piece):
            self._revert(urgent)
        else:
            urgent = self._latest_loss(piece, missing) or (
                self._noticed(piece) if kind.single else []
            )
            self._revert(urgent)
            if not urgent and kind.single:
                accepted = (c.old for c in lost if bench.decisions.is_accepted(c))
                declined = {old.digest for old in accepted if old}
                take_earlier_version(bench, choice, selector, set(kind.places), declined)
        head = self.history.view(self.history.newest)
        if selector.what == "secrets":
            usable = [item for item in head.items(piece) if not kind.is_blank(item)]
            choice.take(piece, usable, head, force=True)
        elif self._is_blank(piece):
            choice.take(piece, head.items(piece), head, force=False)
        if not (selector.is_whole or self.broad or kind.single):
            keys = {change.key for change in urgent}
            self._offer_older(piece, [change for change in missing if change.key not in keys])

    def _latest_loss(self, piece: PieceKey, missing: list[Change]) -> list[Change]:
        """Take the last loss that the user has not dealt with. Lost chats come all together."""
        restores, decisions = restores_of(self.history, piece), self.bench.decisions
        if kind_of(piece) is not SESSIONS:
            missing = [change for change in missing if change.sequence == missing[0].sequence]
        undecided = [
            change
            for change in _one_each(missing)
            if not decisions.is_accepted(change) and not any(precedes(change, r) for r in restores)
        ]
        # The chats that Hermes pruned are meant only where no others are missing.
        return [change for change in undecided if change.cause.action != "pruning"] or undecided

    def _noticed(self, piece: PieceKey) -> list[Change]:
        """List the piece's newest rewrite that an open notice tells of."""
        notices = (
            n for n in open_notices(self.history) if n.piece == piece and n.reason != "added"
        )
        changes = (c for notice in notices for c in changes_of(self.history, notice))
        return [c for c in changes if not c.fate and self.bench.state.stands(c)]

    def _is_blank(self, piece: PieceKey) -> bool:
        """Whether a default soul or an empty config stands where a saved one belongs."""
        kind, live = kind_of(piece), self.bench.live_items(piece)
        saved = self.history.view(self.history.newest).items(piece) if kind.single else ()
        return any(
            not kind.is_blank(item) and (item.key not in live or kind.is_blank(live[item.key]))
            for item in saved
        )

    def _named(self, piece: PieceKey, lost: list[Change], urgent: list[Change]) -> None:
        bench, selector, choice, kind = self.bench, self.selector, self.choice, kind_of(piece)
        live = bench.live_items(piece)
        known = [*(old for change in lost if (old := change.old)), *live.values()]
        prefer = {change.key for change in urgent} or {change.key for change in lost}
        try:
            found = find_items(selector, known, "The home", prefer)
        except NotFound:
            past = [i for _, items in versions_of(self.history, piece) for i in items]
            changes = (c for c in self.history.log.newest_first() if c.piece == piece)
            past += filter(None, (change.old for change in changes))
            found = find_items(selector, known + past, "This home's history")
        keys = {item.key for item in kind.family(found, known)}

        def own(changes: Collection[Change]) -> list[Change]:
            return [
                change for change in changes if keys & {change.key, change.new_key} and change.key
            ]

        away = [
            c for c in own(lost) if c.key in keys and (c.key not in live or c.fate == "archived")
        ]
        rewritten = [change for change in away if change.fate == "replaced"]
        if kind is SESSIONS:
            chosen = own([*lost, *urgent])
        else:
            chosen = own(urgent) or _one_each(c for c in away if c.fate != "replaced")
        if chosen := chosen or ([] if rewritten else own(self._noticed(piece))[:1]):
            self._revert(chosen)
        elif rewritten:
            self._take_old(piece, rewritten[:1])
        elif not take_earlier_version(bench, choice, selector, keys):
            self._revert(own(lost)[:1])

    def _take_old(self, piece: PieceKey, changes: Sequence[Change]) -> None:
        for change in changes:
            if (old := change.old) and old.key not in self.bench.state.present(piece).items:
                view = self.choice.cite_parent(self.history, change, _WHY)
                self.choice.wanted[piece].append(Wanted(old, change.parent, view, force=True))

    def _offer_rewritten(self, piece: PieceKey, changes: Sequence[Change]) -> None:
        taken = {want.item.key for want in self.choice.wanted[piece]}
        changes = [change for change in changes if change.key not in taken]
        self._take_old(piece, changes)
        self.choice.heirs |= {(piece, change.key): None for change in changes}

    def _config_keys(self, piece: PieceKey) -> None:
        """Take back the newest change to the keys that --match names, and only to those."""
        bench, choose = self.bench, parts.by_name if self.selector.is_whole else parts.matching
        changes = chain(reversed(bench.unsaved), self.history.log.newest_first())
        own = (c for c in changes if c.piece == piece and c.key and c.cause.by != "ark")
        recent = list(islice(own, MOST_CONFIG_CHANGES))
        for change in (*lost_among(recent, bench.state), *recent):
            if chosen := choose(parts.offers(bench, [change]), self.match):
                Reverter(bench, self.choice, wants=parts.only(chosen)).revert([change])
                wanted = self.choice.wanted[piece]
                wanted[:] = [replace(want, is_chosen=True) for want in wanted]
                return

    def _offer_older(self, piece: PieceKey, changes: list[Change]) -> None:
        noun = kind_of(piece).noun
        for own in islice(grouped(changes, lambda change: change.sequence).values(), MOST_OLDER):
            first, names = own[0], [shorten(change.name, 32) for change in reversed(own)]
            if len(own) == 1 and first.old:
                command = restore_command(*item_arguments(piece, first.old))
            elif self.history.find(first.parent):
                command = restore_command(str(self.selector), first.parent[:8])
            else:
                command = restore_command(str(self.selector), "--pick")
            text = f"{count(len(names), noun)} went: {some(names, 2)}"
            self.choice.older.append(Older(first.time, text, command))

    def oldest_source(self, more: Sequence[View]) -> Snapshot:
        """Return the oldest of `more` and of what `choose` drew on, which --exact restores."""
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


def _is_unsaved_harm(change: Change) -> bool:
    """What Hermes took away on schedule or in a migration comes back only when it is asked for."""
    is_routine = change.cause.by == "hermes"
    return change.level == "alert" or (change.fate in ("gone", "before") and not is_routine)


def _one_each(newest_first: Iterator[Change] | Sequence[Change]) -> list[Change]:
    """Of an item that went, a harm from before that is stale, unless it was the archiving."""
    went: set[str] = set()
    found = []
    for change in newest_first:
        is_chat = split_piece(change.piece)[1] is SESSIONS
        if change.key not in went or change.fate == "archived" or is_chat:
            found.append(change)
            went.add(change.key)
    return found


def _no_such_profile(history: History, profile: str) -> str:
    known = {split_piece(piece)[0] for snapshot in history.versions for piece in snapshot.manifest}
    return f"No snapshot holds a profile named {profile}.{suggestion(profile, known - {''})}"
