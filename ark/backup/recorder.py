"""Appending a snapshot's changes to the home's history."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ark.backup.capture import Capture
from ark.content import units
from ark.errors import Damaged, Unreadable
from ark.grouping import grouped
from ark.hermes.kinds import by_key, split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.layout import is_log
from ark.history.chain import History
from ark.history.pages import PageWriter
from ark.repository.model import (
    HISTORY,
    Change,
    Item,
    Node,
    PageEntry,
    Problem,
    encode_item,
    join,
    show,
)
from ark.repository.view import MAX_DEPTH, Structure
from ark.repository.writer import Sink
from ark.text import count

MAX_KEPT_BYTES = 10_000_000  # A larger file follows retention, and the history has only its name.


class Slimmer:
    """Leaves large files, logs, stores and databases out of the versions in the history."""

    def __init__(self, structure: Structure, sink: Sink) -> None:
        self._structure, self._sink = structure, sink

    def kept(self, changes: Sequence[Change]) -> list[Change]:
        """Return the changes as the history keeps them."""
        found = []
        for change in changes:
            if kind := split_piece(change.piece)[1]:
                old, new = (item and kind.kept(item) for item in (change.old, change.new))
                if kind is not SESSIONS:
                    # A restore brings back a removed folder whole, but leaves live data alone.
                    old = old and self._slim(old, with_data=change.fate in ("gone", "archived"))
                    new = new and self._slim(new, with_data=False)
                change = replace(change, encoded_old=encode_item(old), encoded_new=encode_item(new))
            found.append(change)
        return found

    def _slim(self, item: Item, *, with_data: bool) -> Item:
        omitted: list[str] = []

        def slim(path: str, node: Node, depth: int) -> Node | None:
            if node.content.kind != "folder":
                is_wanted = with_data or not is_log(path or item.place)
                if is_wanted and node.content.size <= MAX_KEPT_BYTES:
                    return node
            elif with_data and node.content.size <= MAX_KEPT_BYTES:
                return node
            elif depth < MAX_DEPTH:
                return slim_folder(path, node, depth)
            omitted.append(path)
            return None

        def slim_folder(path: str, node: Node, depth: int) -> Node:
            children, staying = self._structure.children(node), list[Node]()
            for name, child in children.items():
                if not units.is_saved_unit(self._structure, inner := join(path, name), children):
                    staying += filter(None, [slim(inner, child, depth + 1)])
                elif with_data and child.content.size <= MAX_KEPT_BYTES:
                    staying.append(child)
                else:  # A store or a database is kept whole or not at all.
                    omitted.append(inner)
            if staying == list(children.values()):
                return node
            chunks = self._structure.write_tree(self._sink, staying)
            folder = replace(node.content, chunks=chunks, size=sum(n.content.size for n in staying))
            return replace(node, behind=folder) if node.behind else folder

        try:
            node = item.node and slim("", item.node, 0)
        except Damaged:
            node, omitted = None, [""]
        return (
            replace(item, node=node, facts={**item.facts, "omitted": omitted}) if omitted else item
        )


class Recorder:
    def __init__(self, capture: Capture, history: History) -> None:
        self._capture, self._history, self._structure = capture, history, capture.structure
        self._problems = capture.scanner.findings.problems
        self.is_altered = False  # whether anything but new changes and expiry sets it apart

    def mend(self) -> None:
        """Go on without what damage has taken from the history, and say what that was."""
        log = self._history.log
        log.unreadable = []
        pages = PageWriter(self._structure, self._capture.writer, log.entries)
        pages.rewrite(self._sound_part)
        if log.unreadable:
            message = "A part of the history is damaged beyond recovery, so its changes are gone."
            self._problems.append(Problem("", message))
        self.is_altered = bool(log.unreadable) or pages.entries != log.entries
        self._history.log = log.with_entries(pages.entries)

    def _sound_part(self, entry: PageEntry) -> list[Change] | None:
        try:
            changes = self._structure.page(entry.id)
        except Damaged as error:
            assert self._history.log.unreadable is not None
            self._history.log.unreadable.append(error)
            return []
        sound = self._without_damage(changes)
        return None if sound == changes else sound

    def _without_damage(self, changes: Iterable[Change]) -> list[Change]:
        """A change goes with its earlier version, but outlives damage to its later one."""
        sound = []
        for change in changes:
            old, new = change.old, change.new
            if old and not self._is_whole(old):
                continue
            if not new or self._is_whole(new):
                sound.append(change)
            elif old:
                bare = replace(new, node=None, facts={**new.facts, "omitted": [""]})
                sound.append(replace(change, encoded_new=encode_item(bare)))
        return sound

    def _is_whole(self, item: Item) -> bool:
        if item.node is None or self._capture.is_whole(item.node):
            return True
        message = f"An earlier version of {show(item.place)} is damaged beyond recovery."
        self._problems.append(Problem("", message))
        return False

    def kept(self, changes: Sequence[Change]) -> list[Change]:
        return Slimmer(self._structure, self._capture.writer).kept(changes)

    def write(self, changes: Sequence[Change]) -> tuple[bytes, ...]:
        """Store the history with the new changes, and return its index."""
        history, log = self._history, self._history.log
        pages = PageWriter(self._structure, self._capture.writer, log.entries)
        head = history.head
        # A record that was written beside the last backup, or on a remote, has an older sequence.
        dropping = head and any(
            record.sequence >= head.sequence or record.time >= head.read_at
            for record in log.removals.dropped.values()
        )
        if dropping or log.removals.expired:
            before = list(pages.entries)
            pages.rewrite(partial(self._remaining, bool(dropping)))
            self.is_altered |= bool(dropping) and pages.entries != before
        if head and HISTORY not in head.features:
            self.is_altered = True
            pages.append(self._migrated())
        pages.append(self._without_damage(changes))
        return pages.finish()

    def _remaining(self, dropping: bool, entry: PageEntry) -> Sequence[Change] | None:
        removals = self._history.log.removals
        if entry.last <= removals.expired and not removals.spared:
            return []
        if not dropping and entry.first > removals.expired:
            return None
        stored = self._structure.page(entry.id)
        return None if (remaining := removals.applied(stored)) == stored else remaining

    def _migrated(self) -> list[Change]:
        """A lost item stays whole, as it was on the lost list. A lost chat gains its messages."""
        history, head = self._history, self._history.newest
        for piece in head.lost:
            try:
                history.view(head).lost(piece)
            except Damaged:
                self._problems.append(Problem("", f"The list of what {piece} lost is damaged."))
        changes = [c if c.fate else self.kept([c])[0] for c in history.log.unwritten]
        chats = [n for n, c in enumerate(changes) if c.fate and split_piece(c.piece)[1] is SESSIONS]
        sources = self._sources([changes[number] for number in chats])
        by_source = grouped(chats, lambda n: (sources.get(changes[n].id, ""), changes[n].piece))
        for (source, _), numbers in by_source.items():
            try:
                self._add_messages(changes, numbers, source)
            except Unreadable as error:
                chats_named = count(len(numbers), "lost chat")
                message = f"The history has only the names of {chats_named}. {error}"
                self._problems.append(Problem("", message))
        return self._without_damage(changes)

    def _sources(self, changes: Sequence[Change]) -> dict[str, str]:
        """Map each lost chat's change to the last snapshot that had the chat and is still there.

        Without any such snapshot, the change is left out.
        """
        history = self._history
        found = {change.id: change.parent for change in changes if history.find(change.parent)}
        orphans = grouped((c for c in changes if c.id not in found), lambda change: change.piece)
        for piece, waiting in orphans.items():
            for snapshot in (saved.snapshot for saved in history.line):
                if due := [c for c in waiting if c.sequence > snapshot.sequence]:
                    with suppress(Damaged):
                        held = by_key(history.view(snapshot).items(piece))
                        found |= {change.id: snapshot.id for change in due if change.key in held}
                    waiting = [change for change in waiting if change.id not in found]
        return found

    def _add_messages(self, changes: list[Change], numbers: list[int], parent: str) -> None:
        from ark.history.messages import departures

        capture, saved = self._capture, self._history.find(parent)
        if saved is None:
            return
        view = self._history.view(saved.snapshot)
        olds = [old for number in numbers if (old := changes[number].old)]
        found = departures(view, olds, [], view, capture.writer)
        for number, old in zip(numbers, olds, strict=True):
            if departure := found.get(old.key):
                with_rows = encode_item(departure.held_by(old))
                changes[number] = replace(changes[number], encoded_old=with_rows)
