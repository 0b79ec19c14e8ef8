"""Planning to take back a restore, while keeping whatever was written after it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ark.backup.live import Live
from ark.backup.safety import MOST_NODES
from ark.content import units
from ark.errors import Damaged, LeftAlone, NotFound, Unreadable
from ark.grouping import grouped
from ark.hermes import chat_schema, layout
from ark.hermes.chat_schema import Obstacle, Operation
from ark.hermes.home import DEFAULT_PROFILE, folder_of
from ark.hermes.instructions import Action, Chats, SetEntry
from ark.hermes.kinds import PROFILES, by_key, document_of, files_piece, split_piece
from ark.hermes.kinds.sessions import SESSIONS, belongs_to_parent
from ark.hermes.selector import Selector, restore_command
from ark.history import restored
from ark.history.chain import History
from ark.machine.config import Config
from ark.machine.machine import Machine
from ark.repository import model
from ark.repository.crypto import MasterKey
from ark.repository.model import Item, LeftKey, Node, PieceKey, profile_of, show
from ark.repository.records import UNDO_SECONDS, Restored
from ark.repository.view import Structure, View
from ark.restore.apply import compare, databases, documents
from ark.restore.apply.compare import same_content
from ark.restore.model import (
    Edit,
    Line,
    MakeFolder,
    Put,
    Remove,
    RemoveChats,
    RemoveFolder,
    RestorePlan,
    Source,
    Step,
    stamp_of,
    unit_of,
)
from ark.text import from_os, local_time

_REVERSED: dict[Action, Action] = {"restore": "remove", "remove": "restore", "replace": "replace"}
_SINCE = "changed since the restore"


def plan_undo(machine: Machine, history: History, profile: str | None = None) -> RestorePlan:
    """Plan to undo this home's last standing restore or, with `profile`, that profile's last."""
    here, identity = from_os(str(machine.config.home.root)), machine.identity()
    # The chain gives the order, since the clock may have gone back between two restores.
    for record in sorted(history.restores(), key=lambda record: record.sequence)[::-1]:
        saved = history.find(record.safety)
        if profile and any(profile_of(piece) != profile.lower() for piece in record.pieces):
            continue
        if machine.config.now() - record.time > UNDO_SECONDS:
            break
        ours = record.writer in (machine.config.home_tag, identity and identity.writer)
        if not ours and not (saved and saved.snapshot.path == here and identity):
            continue
        if saved is None:
            raise NotFound(f"The safety snapshot of the last restore is gone: {record.safety[:8]}.")
        safety = history.view(saved.snapshot)
        steps = b"".join(map(safety.repository.chunks.read, saved.snapshot.steps))
        done = model.decode(steps, RestorePlan, "a restore")
        del steps
        # One line carries the steps of all plain files. The others only take up memory.
        done.lines = [line for line in done.lines if line.is_item or line.steps or line.entries]
        history.repository.chunks.unsaved |= done.chunks
        plan = _Undoer(machine.config, history, safety).reverse(done)
        _note_outcome(plan, done, safety)
        plan.left |= _files_left(plan, history.repository.key)
        plan.left |= dict.fromkeys(_still_reverted(history, plan, record), b"")
        plan.is_revert, what = done.is_revert, "revert" if done.is_revert else "restore"
        why = f"from before the {what} of {record.selector}"
        plan.sources, plan.undoes = [Source(record.safety, saved.snapshot.time, why)], record.id
        plan.notes.insert(0, f"This takes back the {what} of {local_time(record.time)}.")
        databases.require_none_open(plan, machine.config.home)
        return plan
    raise NotFound("There is no restore from the last 30 days to undo.")


def _note_outcome(plan: RestorePlan, done: RestorePlan, safety: View) -> None:
    """Note how the undo leaves each item, by which the next backup knows the cause."""
    undone = {(line.piece, line.key) for line in plan.lines if line.action != "keep"}
    # Someone else has already removed these, so the undo is not the cause of their loss.
    idle = {(line.piece, line.key) for line in plan.lines if not line.steps}
    undone -= idle & {(line.piece, line.key) for line in done.lines if line.steps}
    plan.changed = sorted(undone)
    saved = cache(lambda piece: by_key(safety.items(piece)))
    for line in done.lines:
        if (line.piece, line.key) not in undone or not line.is_item:
            continue
        key = restored.item_key(line.piece, line.live_key or line.key)
        if line.live_key:
            plan.left[restored.heir_key(line.piece, line.key)] = line.live_key.encode()
        if line.live_digest:
            plan.left[key] = line.live_digest
        elif line.action != "restore" and (was := saved(line.piece).get(line.key)):
            plan.left[key] = was.digest  # The first release's plans have no `live_digest`.
        elif key in done.left and any(isinstance(step, Remove) for step in line.steps):
            plan.left[key] = done.left[key]  # The restore had only moved it.
    removed = {step.place for step in plan.steps() if isinstance(step, RemoveFolder)}
    for profile in sorted({profile_of(piece) for piece, _ in undone} - {"", DEFAULT_PROFILE}):
        if folder_of(profile) in removed:
            plan.changed.append((PROFILES, profile))
        plan.left[restored.item_key(PROFILES, profile)] = b""


def _files_left(plan: RestorePlan, key: MasterKey) -> dict[LeftKey, bytes]:
    """A folder keeps its later edits, so only its single files show what the undo did to it."""
    left = {}
    for line in plan.lines:
        kind = split_piece(line.piece)[1]
        for step in line.steps if kind and kind.folder_items and line.action == "replace" else ():
            if isinstance(step, Put | Remove):
                mark = restored.file_mark(key, step.node) if isinstance(step, Put) else b""
                left[restored.file_key(Selector("file", None, step.place))] = mark
    return left


def _still_reverted(history: History, plan: RestorePlan, record: Restored) -> list[LeftKey]:
    """A chat that stays keeps the messages that it got back, so its loss remains mended."""
    kept = {(line.piece, line.key) for line in plan.lines if line.action == "keep"}
    chats = {(piece, key) for piece, key in kept if split_piece(piece)[1] is SESSIONS}
    reverted, keys = set(record.reverted), []
    with suppress(Unreadable):  # At worst, the alert opens again.
        for change in history.log.newest_first() if chats and reverted else ():
            if (change.piece, change.key) in chats and change.id in reverted:
                keys.append(restored.reverted_key(change.id))
    return keys


class _Undoer:
    def __init__(self, config: Config, history: History, safety: View) -> None:
        self.home, self.history, self.safety = config.home, history, safety
        self.key = history.repository.key
        self.structure = Structure(history.structure.read_chunk)
        self.structure.most_nodes = MOST_NODES
        self.live = Live(config, self.key, None, lambda place: False)
        self.plan = RestorePlan("undo")
        self.cleared: set[str] = set()  # where the restore put one type of thing for another
        self.going: set[str] = set()  # those of them that the lines so far take away
        self.brought: set[str] = set()
        self.chats: dict[PieceKey, tuple[dict[str, Item], set[str]]] = {}
        self.obstacles: dict[PieceKey, list[Obstacle]] = {}  # to removing that piece's chats

    def reverse(self, done: RestorePlan) -> RestorePlan:
        self.plan.selector = done.selector
        self.cleared = {s.place for s in done.steps() if isinstance(s, Remove | RemoveFolder)}
        self.brought = {s.place for s in done.steps() if isinstance(s, Put | MakeFolder)}
        self.cleared &= self.brought
        for piece in {x.piece for x in done.lines if split_piece(x.piece)[1] is SESSIONS and x.key}:
            live = by_key(self.live.files.items(piece))
            sizes = {x.key: x.messages for x in done.lines if x.piece == piece and x.messages}
            grown = [i for i in live.values() if i.key in sizes and i.size > sizes[i.key]]
            grown += [i for i in live.values() if i.key not in sizes and belongs_to_parent(i)]
            # A chat that has gone on needs its compression chain and subagents.
            self.chats[piece] = live, set(by_key(SESSIONS.family(grown, list(live.values()))))
            place = model.join(folder_of(profile_of(piece)), layout.STATE_DB)
            found = chat_schema.inspect(self.home, place).obstacles
            self.obstacles[piece] = chat_schema.against(found, Operation.REMOVE)
        held_back: set[tuple[str, str]] = set()  # entries of items that stay
        reverted = {place: self._reverted_keys(edit) for place, edit in done.edits.items()}
        files = [step for line in done.lines if not line.is_item for step in line.steps]
        self._loose(files)
        for line in reversed(done.lines):
            if line.is_item and line.action != "keep" and (line.steps or line.entries):
                if not self._item(line, reverted):
                    held_back.update((entry.place, entry.key) for entry in line.entries)
        self.plan.lines.reverse()
        self._drop_chats_that_go_with_their_database()
        self._point_to_what_stays_away(done)
        listed = {entry.place for line in done.lines for entry in line.entries}
        for place, edit in done.edits.items():
            keys = [key for key in reverted[place] or () if (place, key) not in held_back]
            self._edit(edit, keys, listed=place in listed)
        return self.plan

    def _stays(self, piece: PieceKey, key: str, name: str, why: str, is_item: bool = True) -> None:
        self.plan.lines.append(Line(piece, key, "keep", name, why, is_item=is_item))

    def _drop_chats_that_go_with_their_database(self) -> None:
        """A chat is not listed as staying if the undo removes or replaces its whole database."""
        going = {step.place for step in self.plan.steps() if isinstance(step, Put | Remove)}

        def goes(line: Line) -> bool:
            profile, kind = split_piece(line.piece)
            is_kept_chat = kind is SESSIONS and line.is_item and line.action == "keep"
            return is_kept_chat and model.join(folder_of(profile), layout.STATE_DB) in going

        self.plan.lines[:] = [line for line in self.plan.lines if not goes(line)]

    def _point_to_what_stays_away(self, done: RestorePlan) -> None:
        """A store or database that has changed since is not put back, so say how to get it."""
        put_back = {step.place for step in self.plan.steps() if isinstance(step, Put)}
        for step in done.exclusive_steps():
            place = unit_of(step) or step.place
            if place in put_back or step.place in put_back:
                continue
            if self.safety.node(place):
                command = restore_command(f"file:{show(place)}", self.safety.snapshot.id[:8])
                self.plan.notes.append(f"To have {show(place)} as it was before: {command}")
            elif step.over_database:
                self.plan.notes.append(
                    f"The earlier {show(place)} was damaged, and lies beside it."
                )
        self.plan.notes[:] = dict.fromkeys(self.plan.notes)

    def _item(self, line: Line, reverted: Mapping[str, Collection[str] | None]) -> bool:
        steps: list[Step] = []
        changed: list[str] = []
        for step in reversed(line.steps):
            if isinstance(step, Chats):
                live, in_use = self.chats[line.piece]
                if found := self.obstacles[line.piece]:
                    self._stays(line.piece, line.key, line.name, chat_schema.NOT_UNDERSTOOD)
                    self.plan.notes.append(f"{show(step.place)} {chat_schema.in_words(found)}.")
                    return False
                if line.key not in live:
                    return True
                if line.extends:
                    self._stays(line.piece, line.key, line.name, "a live chat never loses messages")
                    return False
                if live[line.key].size != line.messages or line.key in in_use:
                    changed.append(step.place)
                steps.append(RemoveChats(step.place, {line.key: line.messages}))
            else:
                self._reverse(step, steps, changed, whole=True)
        if self._is_deleted(line):
            changed.append("")
        only_entries = not any(isinstance(step, Put | Remove | Chats) for step in line.steps)
        if only_entries and not all(
            reverted[e.place] is not None and (not e.key or e.key in (reverted[e.place] or ()))
            for e in line.entries
        ):
            changed.append("")
        if changed:
            self._stays(line.piece, line.key, line.name, _SINCE)
            return False
        action = _REVERSED[line.action]
        moves = action == "remove" and any(isinstance(step, Put) for step in steps)
        detail = "back to where it was" if moves else ""
        self._add(Line(line.piece, line.key, action, line.name, detail, steps))
        return True

    def _is_deleted(self, line: Line) -> bool:
        """Whether the restore edited a folder that has gone since, so its files would be strays."""
        kind, places = split_piece(line.piece)[1], {step.place for step in line.steps}
        if not (kind and kind.main_file and line.action == "replace"):
            return False
        mains = {model.join(f, kind.main_file) for p in places for f in model.folders_above(p)}
        return any(
            self.safety.node(main) and not self.home.path(main).parent.exists()
            for main in mains
            if not model.within_any(main, places)
        )

    def _loose(self, done: list[Step]) -> None:
        """Each file is taken back by itself, and each store or database with all its steps."""
        for group in grouped(reversed(done), lambda step: unit_of(step) or id(step)).values():
            steps: list[Step] = []
            changed: list[str] = []
            for step in group:
                self._reverse(step, steps, changed, whole=False)
            step = min(group, key=lambda other: (other.place, isinstance(other, Remove)))
            if changed and unit_of(step):
                steps, changed = [], [step.place]
            piece = files_piece(step.place)
            for place in changed:
                self._stays(piece, place, show(place), _SINCE, is_item=False)
            if steps:
                puts = any(isinstance(other, Put | MakeFolder) for other in steps)
                line = Line(piece, step.place, "remove", show(step.place), "", steps, is_item=False)
                if puts:
                    line.action = "replace" if isinstance(step, Put) else "restore"
                self._add(line)

    def _reverse(self, step: Step, steps: list[Step], changed: list[str], *, whole: bool) -> None:
        path = self.home.path_text(step.place)
        if isinstance(step, MakeFolder):
            steps += [] if step.existed else [RemoveFolder(step.place)]
        elif isinstance(step, RemoveFolder):
            old = self.safety.node(step.place)
            steps += (
                [] if os.path.isdir(path) else [MakeFolder(step.place, old.mode if old else 0o700)]
            )
        elif isinstance(step, Remove):
            old = self._old(step.place)
            if old and (not os.path.lexists(path) or self._makes_way(step.place, steps)):
                steps += self._folders_above(step.place)
                steps.append(Put(step.place, old, None, old.kind == "database", step.unit))
            elif old and not same_content(path, old, self.key):
                changed.append(step.place)
        elif isinstance(step, Put) and step.node.kind == "folder":
            self._take_away(step, steps, changed, whole=whole)
        elif isinstance(step, Put):
            old = self._old(step.place) if step.expect else None
            if not os.path.lexists(path) and not step.expect:
                return
            if not self._is_as_left(step.place, step.node) or (step.expect and not old):
                if not (old and same_content(path, old, self.key)):
                    changed.append(step.place)
                return
            expect = databases.stamp(Path(path)) if step.over_database else stamp_of(path)
            if old:
                steps.append(Put(step.place, old, expect, step.over_database, step.unit))
            else:
                steps.append(Remove(step.place, expect, step.over_database, step.unit))

    def _is_as_left(self, place: str, node: Node) -> bool:
        """A database that Ark cannot open has also changed if it has gained a sidecar."""
        path = self.home.path_text(place)
        beside = compare.live_sidecars(path) if node.kind == "file" else ()
        gained = {place + suffix for suffix in beside} - self.brought
        return not gained and same_content(path, node, self.key)

    def _makes_way(self, place: str, steps: list[Step]) -> bool:
        """Whether this undo takes away what stands there."""
        going = (s for s in steps if isinstance(s, Remove | RemoveFolder))
        return place in self.cleared and (
            place in self.going or any(step.place == place for step in going)
        )

    def _add(self, line: Line) -> None:
        self.plan.lines.append(line)
        removed = (s.place for s in line.steps if isinstance(s, Remove | RemoveFolder))
        self.going.update(self.cleared.intersection(removed))

    def _folders_above(self, place: str) -> list[Step]:
        trail = self.safety.trail(place)[:-1]
        return [MakeFolder(p, n.mode) for p, n in trail if p and not self.home.path(p).is_dir()]

    def _old(self, place: str) -> Node | None:
        node = self.safety.node(place)
        return replace(node, place="", behind=None) if node else None

    def _take_away(self, step: Put, steps: list[Step], changed: list[str], *, whole: bool) -> None:
        """A folder that the restore brought. A store or database that has changed stays whole."""

        def brought() -> Iterator[tuple[str, Node, bool]]:
            is_store = units.is_saved_store(self.structure, step.place, step.node)
            yield step.place, step.node, is_store
            yield from () if is_store else units.split(self.structure, step.place, step.node)

        differing: list[str] = []
        try:
            self.brought.update(place for place, _, _ in brought())
            found = [self._take_one_away(*each, differing, whole) for each in brought()]
        except Damaged:  # its snapshot was pruned, so there is no telling what has changed
            changed.append(step.place)
            return
        changed += reversed(differing)
        staying = {units.owner_of(place) or place for place in changed}
        steps += [step for step in filter(None, reversed(found)) if unit_of(step) not in staying]

    def _take_one_away(
        self, place: str, node: Node, is_unit: bool, changed: list[str], whole: bool
    ) -> Step | None:
        path = self.home.path_text(place)
        if not os.path.lexists(path):
            return None
        if node.kind == "folder" and is_unit:
            if compare.same_store(Path(path), node, self.structure, self.key):
                return Remove(place, compare.store_stamp(Path(path)), unit=True)
        elif node.kind == "folder" and os.path.isdir(path):
            names = (model.join(place, from_os(name)) for name in os.listdir(path))
            new = [p for p in names if p not in self.brought and not layout.why_skipped(p)]
            changed += [p for p in new if whole and not p.endswith(("-wal", "-shm"))]
            return RemoveFolder(place)
        elif self._is_as_left(place, node):
            if node.kind == "database":
                return Remove(place, databases.stamp(Path(path)), over_database=True)
            return Remove(place, stamp_of(path), unit=is_unit)
        changed.append(place)
        return None

    def _before(self, edit: Edit) -> bytes | None:
        return self.safety.read(edit.file)

    def _after(self, edit: Edit) -> bytes | None:
        before = self._before(edit)
        try:
            return documents.edited(replace(edit, expect=documents.digest(before)), before)
        except LeftAlone:  # An entry had changed since the plan, so the restore did not touch it.
            return before

    def _reverted_keys(self, edit: Edit) -> Collection[str] | None:
        """List the keys that the restore changed, and that are still as the restore left them."""
        document = document_of(edit.place)
        before, after = self._before(edit), self._after(edit)
        live = documents.read_or_none(self.home.path(edit.file))
        old, new, now = (documents.entries_of(document, data) for data in (before, after, live))
        if new is None or now is None:
            return [""] if live == after else None

        def same(one: str | None, other: str | None) -> bool:
            return one == other or bool(one and other and document.same(one, other))

        old = old or {}
        keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        as_left = dict.fromkeys(key for key in keys if same(now.get(key), new.get(key)))
        return as_left or [""] * (live == after)

    def _edit(self, done: Edit, keys: list[str], *, listed: bool) -> None:
        document = document_of(done.place)
        before, live = self._before(done), documents.read_or_none(self.home.path(done.file))
        piece = files_piece(done.place)
        if not keys or before == live:
            if not listed and before != live:
                self._stays(piece, done.place, done.place, _SINCE)
            return
        old = documents.entries_of(document, before)
        order = list(old or {})
        positions = {key: at for at, key in enumerate(order)}
        edit = Edit(done.place, done.file, documents.digest(live), remove=before is None)
        for key in keys:
            at = positions.get(key, 0)
            after = order[at - 1] if at else None
            value = document.safe_entry(old[key]) if old and key in old else None
            edit.entries.append(SetEntry(done.place, key, value, after, at))
        merged = documents.entries_of(document, documents.edited(edit, live))
        node = self.safety.node(done.file)
        untouched = live == self._after(done)
        # With nothing new in it, its old bytes return.
        if node and (untouched or (not document.has_comments and (merged or {}) == (old or {}))):
            edit.entries = []
            edit.whole, edit.mode, edit.mtime_ns = before, node.mode & 0o777, node.mtime_ns
        self.plan.edits[done.place] = edit
        if not listed:
            self.plan.lines.append(Line(piece, done.place, "replace", done.place, is_item=False))
