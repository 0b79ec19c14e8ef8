"""From a request to a plan. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ark.backup.live import Live, look
from ark.errors import Busy, NotFound, UsageError
from ark.hermes import layout
from ark.hermes.changes import Chats, PutTree, RemoveTree, SetEntry
from ark.hermes.home import folder_of, split_profile
from ark.hermes.kinds import PROFILES, document_at, split_piece
from ark.hermes.kinds.base import Entry, Kind, Merging, Wanted
from ark.hermes.outside import SIGNET_ADVICE
from ark.hermes.piece import Piece, parse_piece
from ark.hermes.rules import HomeRules, only
from ark.history.choose import choose_snapshot
from ark.history.items import require_profile
from ark.history.line import History
from ark.history.losses import HOME, by_key
from ark.machine.machine import Machine
from ark.repository.model import Alert, Problem, Snapshot, join, show, within
from ark.repository.view import Files, View
from ark.restore import databases, edits, loose
from ark.restore.plan import Line, Plan, Put, Remove, stamp_of
from ark.restore.sources import Choice, Chooser, left_name, pieces_in, require_covered
from ark.restore.trees import TreePlanner, Walk
from ark.text import count, local_time, some

Pick = Callable[[Sequence[Line]], Sequence[Line]]


@dataclass(frozen=True)
class Request:
    piece: str = "all"
    snapshot: str | None = None
    exact: bool = False
    profile: str | None = None
    match: str | None = None
    credentials: bool = False  # replace live ones too, though `secrets` is not named
    pick: Pick | None = None  # shown the choices, returns those that are wanted


def plan_restore(machine: Machine, history: History, request: Request) -> Plan:
    piece = parse_piece(request.piece, machine.home, request.profile)
    machine.check_apart()
    if not history.versions and not request.snapshot:
        raise NotFound("There are no snapshots to restore from. Make one: ark backup")
    if request.match is not None and not request.match.strip():
        raise UsageError("--match needs some text to look for.")
    snapshot = choose_snapshot(history, request.snapshot).snapshot if request.snapshot else None
    if piece.what != "profile":
        require_profile(history, machine.home, piece)
    planner = _Planner(machine, history, piece, request, snapshot)
    plan = planner.make()
    over = (s for s in plan.steps() if isinstance(s, Put | Remove) and s.over_database and s.expect)
    databases.require_unused([machine.home.path(step.place) for step in over])
    return plan


def _reads(piece: Piece) -> Callable[[str], bool]:
    """The live items that planning needs."""
    folder = folder_of(piece.profile or "default")
    if piece.is_whole:
        plugins = ("plugins", "plugin-data", "desktop-plugins")
        return lambda place: (
            layout.leads_to_brain(place) or split_profile(place)[1].split("/")[0] in plugins
        )
    if piece.kind is None:
        return lambda place: False
    extra = ["config.yaml", *(["skills"] if piece.what == "cron" else [])]
    return only([join(folder, inner) for inner in (*piece.kind.places, *extra)])


class _Planner:
    def __init__(
        self,
        machine: Machine,
        history: History,
        piece: Piece,
        request: Request,
        snapshot: Snapshot | None,
    ) -> None:
        self.home, self.history, self.piece, self.request = machine.home, history, piece, request
        self.snapshot, self.exact = snapshot, request.exact
        self.selective = bool(request.match or request.pick)
        self.plan = Plan(str(piece))
        self.head = history.view(history.head) if history.head else None
        self.live: Live = look(
            machine,
            history.repository.key,
            self.head,
            _reads(piece),
            check_chats=True,
            trust_stamps=not request.exact,
        )
        self.trees = TreePlanner(
            self.live.rules,
            history.repository.key,
            self.plan.edits,
            self.plan.problems,
            self._is_protected,
            self._is_excluded,
        )
        self.saved_rules: HomeRules | None = None
        self.handled: set[str] = set()

    def _is_protected(self, place: str, real: str) -> bool:
        piece = self.piece
        if layout.is_secret(place) and piece.what not in ("secrets", "outside"):
            return not self.request.credentials
        return real.startswith("/") and (piece.is_whole or piece.what in ("media", "secrets"))

    def _is_excluded(self, place: str, is_folder: bool) -> bool:
        """Now, or when the snapshot was taken; or it could not be read then."""
        unread = (p.place for p in self.snapshot.problems) if self.snapshot else ()
        return (
            any(
                rules and rules.skip(place, is_folder)
                for rules in (self.live.rules, self.saved_rules)
            )
            or place in unread
        )

    def make(self) -> Plan:
        choice = self._choose()
        entries = {
            name: self._merge(name, wanted, choice) for name, wanted in choice.wanted.items()
        }
        if self.selective and any(entries.values()):
            entries = self._select(entries, choice)
        for name, chosen in entries.items():
            self._add_entries(name, chosen)
        if not (self.selective and any(choice.wanted.values())):
            self._add_files(choice)
        self._start_blank_documents_whole(choice)
        self._finish(choice, entries)
        return self.plan

    def _choose(self) -> Choice:
        chooser = Chooser(self.history, self.live, self.piece, broad=self.selective)
        if self.snapshot is None and self.exact:
            self.snapshot = self._last_good(
                Chooser(self.history, self.live, self.piece, broad=False)
            )
        if self.snapshot is None:
            return chooser.by_default()
        if self.exact:
            require_covered(self.snapshot, self.piece)
            saved = self.snapshot.settings
            self.saved_rules = HomeRules(
                self.home, exclude=saved.get("exclude", ()), secrets=saved.get("secrets", True)
            )
        view = self.history.view(self.snapshot)
        folder = folder_of(self.piece.profile or "default")
        if not view.node(folder):
            when = local_time(self.snapshot.time)
            raise NotFound(f"The snapshot of {when} has no profile named {self.piece.profile}.")
        why = "as you asked" if self.request.snapshot else "the last before any loss"
        return chooser.from_snapshot(self.snapshot, why)

    def _last_good(self, chooser: Chooser) -> Snapshot:
        """For --exact: the oldest snapshot that the default would draw on."""
        choice = chooser.by_default()
        ids = {want.snapshot for wanted in choice.wanted.values() for want in wanted}
        ids.update(view.snapshot.id for view in choice.files)
        versions = self.history.versions
        return next((s for s in reversed(versions) if s.id in ids), versions[0])

    def _merging(self, name: str) -> Merging:
        profile, files = split_piece(name)[0], self.live.files
        return Merging(
            self.home,
            profile,
            by_key(files.items(name)),
            lambda kind: by_key(files.items(f"{profile}/{kind}")),
            lambda place: edits.read_or_none(self.home.path(place)) or b"",
            self.exact,
            self.plan.notes,
        )

    def _merge(self, name: str, wanted: list[Wanted], choice: Choice) -> list[Entry]:
        kind, merging = split_piece(name)[1], self._merging(name)
        assert kind
        if self.piece.name:
            merging.exact = False  # else the piece's other items would go
        if kind.name == "secrets" and self._is_protected(merging.place(".env"), ""):
            merging.exact = False
            wanted = [Wanted(want.item, want.snapshot, want.files) for want in wanted]
        entries = list(kind.merge(wanted, merging))
        for entry in entries:
            if entry.key in choice.reworded and entry.action == "restore" and not self.exact:
                entry.action, entry.detail = "keep", "reworded since; --pick offers it"
        return entries

    def _select(self, entries: dict[str, list[Entry]], choice: Choice) -> dict[str, list[Entry]]:
        match, pick = (self.request.match or "").casefold(), self.request.pick
        offered = [
            (name, entry)
            for name, found in entries.items()
            for entry in found
            if entry.changes and (pick or entry.action != "keep")
            if match in _searched(name, entry).casefold()
        ]
        if pick:
            lines = [_line(name, entry) for name, entry in offered]
            picked = {(line.piece, line.key) for line in pick(lines)} if lines else set()
            offered = [(name, entry) for name, entry in offered if (name, entry.key) in picked]
        chosen: dict[str, list[Entry]] = {}
        for name, entry in offered:
            if entry.action == "keep":
                entry.action, entry.detail = "restore", "an earlier wording"
            chosen.setdefault(name, []).append(entry)
        for name, found in chosen.items():
            if name.endswith("/sessions"):
                chosen[name] = loose.with_relatives(found, entries[name])
        return chosen

    def _add_entries(self, name: str, entries: list[Entry]) -> None:
        kind = split_piece(name)[1]
        assert kind
        if kind.name == "sessions" and self._put_whole_database(name, entries):
            return
        for entry in entries:
            line = _line(name, entry)
            walk = Walk(self._source(entry), steps=line.steps)
            for change in entry.changes if entry.action != "keep" else ():
                self._add_change(change, line, walk)
            if entry.action != "keep" and not line.steps and not line.entries:
                if not any(action == "keep" for action, _, _ in walk.done):
                    continue
                line.action, line.detail = (
                    "keep",
                    f"what is there stays; name {kind.name} to replace it",
                )
            self.plan.lines.append(line)
        kind.advise([entry for entry in entries if entry.action != "keep"], self._merging(name))

    def _source(self, entry: Entry) -> Files:
        """An item whose snapshot is gone is read through the newest, which holds its chunks."""
        files = entry.wanted.files if entry.wanted else None
        return files or self.head or self.history.view(self.history.versions[0])

    def _add_change(self, change: Any, line: Line, walk: Walk) -> None:
        if isinstance(change, SetEntry):
            self.trees.edit(change.place, walk).entries.append(change)
            line.entries.append(change)
        elif isinstance(change, Chats):
            line.steps.append(change)
        elif isinstance(change, PutTree):
            walk.replace = walk.prune = change.replace
            walk.spare = change.spare
            edited = set(self.plan.edits)
            self.trees.put(change.place, change.node, walk)
            line.entries += [SetEntry(place, "", None) for place in self.plan.edits.keys() - edited]
            self.handled.add(change.place)
            if line.action == "replace" and not change.place.startswith("/"):
                self.plan.folders.append(change.place)
        elif isinstance(change, RemoveTree):
            exact_source = (
                self.history.view(self.snapshot) if self.exact and self.snapshot else None
            )
            if not (exact_source and exact_source.node(change.place)):
                walk.spare = change.spare
                self.trees.remove(change.place, walk)

    def _put_whole_database(self, name: str, entries: list[Entry]) -> bool:
        """Where there is nothing sound to merge into, or --exact asks for it."""
        profile = split_piece(name)[0]
        place = join(folder_of(profile), layout.STATE_DB)
        path, live = self.home.path(place), self.live.files.items(name)
        merges = [e for e in entries if e.changes and isinstance(e.changes[0], Chats)]
        exact = self.exact and not self.piece.name and not self.selective
        damaged = place in self.live.damaged
        if exact and self.snapshot:
            source: Files | None = self.history.view(self.snapshot)
        else:
            source = merges[0].wanted.files if merges and merges[0].wanted else None
            source = source or (self.head if damaged else None)
        node = source.node(place) if source else None
        if not isinstance(source, View) or node is None or node.content.kind != "database":
            if damaged:
                self.plan.problems.append(
                    Problem(place, "is damaged, and no snapshot has it sound.")
                )
            return damaged or exact
        saved = by_key(source.items(name))
        if not (exact or damaged or not path.exists() or not (stamp_of(path) or (0,))[0]):
            if (
                live
                or not saved.keys() <= {e.key for e in merges} | _empty(saved)
                or _is_held(path)
            ):
                return False

        line = Line(name, "", "replace" if path.exists() else "restore", layout.STATE_DB)
        line.detail = f"whole, with {count(len(saved), 'chat')}"
        self.trees.put(place, node, Walk(source, replace=True, steps=line.steps))
        self.handled.add(place)
        if not line.steps:
            return True
        self.plan.lines.append(line)
        if damaged:
            read_at = source.snapshot.carried.get(place, source.snapshot.read_at)
            self.plan.notes.append(
                f"The live {place} is damaged. It is set aside, not deleted, and the sound version"
                f" of {local_time(read_at or source.snapshot.time)} takes its place."
            )
        for item in live:
            if item.key not in saved or item.size > saved[item.key].size:
                detail = "it is newer" if item.key not in saved else "loses its later messages"
                action: Any = "remove" if item.key not in saved else "replace"
                self.plan.lines.append(Line(name, item.key, action, item.name, detail))
        for entry in merges:
            if entry.key not in saved:
                self.plan.lines.append(later := _line(name, entry))
                later.steps += (change for change in entry.changes if isinstance(change, Chats))
        return True

    def _add_files(self, choice: Choice) -> None:
        owned = set(self.handled)
        for view in choice.files if not self.exact else ():
            for name in view.snapshot.manifest:
                kind = split_piece(name)[1]
                if kind and kind.name in ("skills", "plugins") and name in self._pieces(choice):
                    owned.update(item.place for item in view.items(name))
        asked = loose.Asked(self.piece, self.exact, self.snapshot is not None, self.request.match)
        loose.add_files(
            self.history, self.trees, self.plan, choice, asked, owned, self.request.pick
        )

    def _pieces(self, choice: Choice) -> set[str]:
        return set(pieces_in(self.piece, [n for v in choice.files for n in v.snapshot.manifest]))

    def _start_blank_documents_whole(self, choice: Choice) -> None:
        """Where the merge would give just what a saved file holds, use that file's very bytes."""
        for place, edit in self.plan.edits.items():
            document = document_at(place)
            assert document
            live = edits.read_or_none(self.home.path(edit.file))
            if edit.whole is not None or edits.entries_of(document, live):
                continue
            merged = edits.entries_of(document, edits.edited(edit, live)) or {}
            sources = {id(w.files): w.files for ws in choice.wanted.values() for w in ws if w.files}
            for files in sources.values():
                node = files.node(place)
                saved = files.read(place, node) if node else None
                entries = edits.entries_of(document, saved) or {}
                if node and entries and list(entries) == list(merged):
                    if all(document.same(entries[key], merged[key]) for key in merged):
                        edit.whole, edit.mode = saved, node.content.mode & 0o777
                        edit.mtime_ns = node.content.mtime_ns
                        break

    def _finish(self, choice: Choice, entries: dict[str, list[Entry]]) -> None:
        plan, piece = self.plan, self.piece
        self._welcome_profiles()
        used = {e.wanted.snapshot for es in entries.values() for e in es if e.wanted and e.changes}
        used |= choice.used_for_files
        plan.sources = [source for key, source in choice.why.items() if key in used]
        if not plan.sources and (self.snapshot or not plan.is_empty):
            plan.sources = list(choice.why.values())[:1]
        plan.older, plan.left = choice.older, choice.left
        plan.changed = [
            (line.piece, line.key) for line in plan.lines if line.action in ("replace", "remove")
        ]
        if self.exact and self.snapshot and piece.what == "all":
            kept = by_key(self.history.view(self.snapshot).items(PROFILES))
            plan.changed += [(PROFILES, p) for p in self.live.files.profiles()[1:] if p not in kept]
        for name, wanted in choice.wanted.items():
            if wanted and piece.kind and (piece.name or piece.kind.single):
                keys = [want.item.key for want in wanted] if piece.name else None
                plan.left[left_name(name, keys)] = b"".join(want.item.digest for want in wanted)
        plan.closes = [alert for alert in choice.alerts if self._answers(alert, choice)]
        if outside := loose.outermost(self.trees.outside):
            plan.notes.append(
                f"Outside the home, this writes to {some(list(map(show, outside)), 12)}."
            )
            if any(self._is_signets(place) for place in outside):
                plan.notes.append(SIGNET_ADVICE)
        if any(layout.is_secret(s.place) and isinstance(s, Put) for s in plan.steps()):
            plan.notes.append("A restored login may have expired, and then needs renewing.")
        plan.notes = list(dict.fromkeys(plan.notes))

    def _is_signets(self, place: str) -> bool:
        view = self.history.view(self.snapshot) if self.snapshot else self.head
        roots = [root for root in view.roots if root and within(place, root)] if view else []
        marks = ("agent.yaml", "workspace-layout.json", "memory/memories.db")
        return bool(view) and any(view and view.node(join(r, m)) for r in roots for m in marks)

    def _welcome_profiles(self) -> None:
        """Later versions of Hermes refuse a deleted profile until its marker is gone."""
        touched = {split_profile(step.place + "/x")[0] for step in self.plan.steps()}
        for profile in touched - {"default"}:
            marker = f"profiles/.deleted/{profile}"
            if self.home.path(marker).is_file():
                line = Line(
                    f"{profile}/files", marker, "remove", marker, "Hermes's note of its deletion"
                )
                line.steps.append(Remove(marker, stamp_of(self.home.path(marker))))
                self.plan.lines.append(line)

    def _answers(self, alert: Alert, choice: Choice) -> bool:
        done = {(line.piece, line.key) for line in self.plan.lines if line.action != "keep"}
        if alert.reason == "damaged":
            return any(isinstance(s, Put) and s.place == alert.keys[0] for s in self.plan.steps())
        if alert.piece in (HOME, PROFILES):
            source = self.snapshot
            has_it = source is None or (
                source.populated
                if alert.piece == HOME
                else self.history.view(source).node(folder_of(alert.keys[0])) is not None
            )
            return has_it and not self.selective
        kind = split_piece(alert.piece)[1]
        assert kind
        live = by_key(self.live.files.items(alert.piece))
        wanted = {want.item.key: want.item for want in choice.wanted.get(alert.piece, ())}
        lost = {entry.item.key: entry for entry in self.history.lost(alert.piece)}

        def is_mended(key: str) -> bool:
            put = key in wanted and ((alert.piece, key) in done or (alert.piece, "") in done)
            if key not in lost:
                return True
            after = {key: wanted[key]} if put else live
            return _is_mended(kind, lost[key].item, lost[key].how, after)

        return all(map(is_mended, alert.keys))


def _is_mended(kind: Kind, item: Any, how: str, after: dict[str, Any]) -> bool:
    return kind.is_back(item, after) and (how != "before" or not kind.harm(item, after[item.key]))


def _line(name: str, entry: Entry) -> Line:
    line = Line(name, entry.key, entry.action, entry.name, entry.detail)
    if entry.wanted and name.endswith("/sessions") and not entry.detail.startswith("adds"):
        line.messages = entry.wanted.item.size
    return line


def _searched(name: str, entry: Entry) -> str:
    text = entry.wanted.item.text if entry.wanted and not name.endswith("/secrets") else ""
    return f"{entry.key}\n{entry.name}\n{' '.join(text.split())}"


def _empty(chats: dict[str, Any]) -> set[str]:
    return {key for key, item in chats.items() if not item.size}


def _is_held(path: Any) -> bool:
    try:
        databases.require_unused([path])
    except Busy:
        return True
    return False
