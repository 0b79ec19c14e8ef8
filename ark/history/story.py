"""Telling the changes of a home: what each did, who made it, and what a snapshot changed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from ark.errors import NotFound, Unreadable
from ark.grouping import grouped
from ark.hermes.kinds import PROFILES, is_plain, split_piece
from ark.hermes.kinds.base import is_unparsable, omitted_from, why_unparsable
from ark.hermes.selector import Selector
from ark.hermes.textdiff import differing
from ark.history.chain import History
from ark.history.diff import Difference, item_diff, log_of_snapshots
from ark.history.items import find_items
from ark.repository.model import Cause, Change, Item, PageEntry, profile_of, show
from ark.repository.view import Files
from ark.text import count

MOST_TOPICS = 3  # in a snapshot's summary
_ACTIONS = {
    "update": "an update",
    "migration": "a migration",
    "curator": "the curator",
    "pruning": "pruning old chats",
    "compaction": "compaction",
    "restore": "a restore",
    "revert": "a revert",
    "undo": "an undo",
}


class Entry(NamedTuple):
    """One row of the log. What was found by comparing snapshots may have no change."""

    change: Change | None
    told: Callable[[], list[Difference]]  # A change to plain files has one for each file.


class Version(NamedTuple):
    snapshot: str
    time: float
    entries: list[Entry]


class Filter(NamedTuple):
    """What narrows a log, beside its selector."""

    since: float = 0.0
    until: float = math.inf
    chats: Sequence[str] | None = None
    by: str | None = None  # who the cause is
    only_plain_files: bool = False

    def covers(self, time: float, cause: Cause) -> bool:
        is_by = self.by in (None, cause.by) and (self.chats is None or cause.chat in self.chats)
        return is_by and self.since <= time <= self.until

    def overlaps(self, page: PageEntry) -> bool:
        return page.latest >= self.since and page.earliest <= self.until


def cause_in_words(cause: Cause) -> str:
    if cause.by == "agent":
        facts = [cause.chat and f"chat {cause.chat}", cause.tool]
    else:
        facts = [_ACTIONS.get(cause.action, "")]
    who = {"agent": "by the agent", "hermes": "by Hermes", "ark": "by Ark"}.get(cause.by)
    more = ", ".join(filter(None, facts))
    return f"{who} ({more})" if who and more else who or "cause unknown"


def told(change: Change, files: Files, *, reveal: bool, brief: bool = False) -> list[Difference]:
    """Describe a change. With `brief`, no file is read for that."""
    kind, old, new = split_piece(change.piece)[1], change.old, change.new
    if kind is None:
        return _of_files(change, old or new)
    item = new or old
    assert item
    found = Difference(change.piece, change.verb, (old or item).name, kind.summary(old or item))
    if kind.named_by_text and item.text:
        found.lines = item_diff(kind, old, new, files, reveal=reveal)
        if old and new and change.verb == "changed":
            found.name = differing(old.text, new.text)[0]
    elif old and new:
        found.name, found.detail = new.name, kind.change_in_words(old, new, reveal=reveal)
        if not (found.detail or brief or old.digest == new.digest):
            try:
                is_held = "" not in (*omitted_from(old), *omitted_from(new))
                found.lines = item_diff(kind, old, new, files, reveal=reveal) if is_held else []
            except Unreadable:
                found.detail = "a version cannot be read; run: ark verify"
        if change.verb == "archived":
            found.detail = f"from {kind.summary(old)}"
        elif old.name != new.name and kind.brain:
            found.detail = f"was named {old.name}"
        elif old.place != new.place:
            found.detail = f"from {show(old.place)} to {show(new.place)}"
    if new and is_unparsable(new):
        found.detail = f"cannot be understood: {why_unparsable(new)}"
    return [found]


def _of_files(change: Change, item: Item | None) -> list[Difference]:
    piece, verb = change.piece, change.verb
    if piece == PROFILES:
        return [Difference(piece, verb, change.name, f"to {change.new_key}" * (verb == "moved"))]
    if change.reason == "gutted":
        return [Difference(piece, verb, change.name, f"lost most of {count(change.among, 'row')}")]
    found = [Difference(piece, verb, show(place)) for place in change.names]
    if item and (more := item.size - len(found)):
        found.append(Difference(piece, verb, change.name, count(more, "more file")))
    return found


def versions(
    history: History, selector: Selector, narrowed: Filter, *, reveal: bool
) -> Iterator[Version]:
    """Yield the changes that the selector covers, snapshot by snapshot, newest first."""
    if not (selector.kind or selector.is_whole):
        yield from (
            _by_snapshots(history, selector, narrowed, reveal) if narrowed.chats is None else ()
        )
        return
    files, wants = history.head_view(), _covered_by(history, selector)
    chosen = (
        change
        for change in history.log.newest_first(narrowed.overlaps)
        if wants(change) and narrowed.covers(change.time, change.cause)
        if is_plain(change.piece) or not narrowed.only_plain_files
    )
    kind = selector.kind
    brief = bool(kind and not (selector.name or kind.single or kind.logs_lines))

    def entry(change: Change) -> Entry:
        assert files
        return Entry(change, lambda: told(change, files, reveal=reveal, brief=brief))

    for snapshot, group in groupby(chosen, lambda change: change.snapshot):
        own = list(group)[::-1]
        yield Version(snapshot, max(change.time for change in own), list(map(entry, own)))
    imports = [snapshot for snapshot in history.versions if snapshot.kind == "import"]
    for snapshot, differences in log_of_snapshots(history, imports, selector, reveal=reveal):
        if narrowed.only_plain_files:
            differences = [each for each in differences if is_plain(each.piece)]
        is_empty = narrowed.only_plain_files and not differences
        if narrowed.covers(snapshot.time, Cause()) and not is_empty:
            yield Version(snapshot.id, snapshot.time, [Entry(None, [d].copy) for d in differences])


def _by_snapshots(
    history: History, selector: Selector, narrowed: Filter, reveal: bool
) -> Iterator[Version]:
    """The history has only the names of plain files, so their content comes from the snapshots."""
    for snapshot, differences in log_of_snapshots(
        history, history.versions, selector, reveal=reveal
    ):
        if narrowed.since <= snapshot.time <= narrowed.until:
            own = history.log.of_snapshots([snapshot.sequence]) if snapshot.in_chain else []
            named = {show(place): change for change in own for place in change.names}
            entries = [Entry(named.get(d.name), [d].copy) for d in differences]
            entries = [
                entry
                for entry in entries
                if narrowed.covers(snapshot.time, entry.change.cause if entry.change else Cause())
            ]
            if entries or narrowed.by is None:
                yield Version(snapshot.id, snapshot.time, entries)


def _covered_by(history: History, selector: Selector) -> Callable[[Change], bool]:
    if selector.what == "all":
        return lambda change: True
    if selector.what == "profile":
        name = selector.profile
        return lambda c: (
            name in ((c.key, c.new_key) if c.piece == PROFILES else [profile_of(c.piece)])
        )
    piece = selector.piece
    if not selector.name:
        return lambda change: change.piece == piece
    own = [change for change in history.log.newest_first() if change.piece == piece]
    newest = history.view(history.newest).items(piece) if history.versions else []
    try:
        found = find_items(selector, newest, "")
    except NotFound:
        latest = {c.key: c for c in reversed(own) if c.key}
        imported = (history.view(s).items(piece) for s in history.versions if s.kind == "import")
        past = [*filter(None, (c.old for c in latest.values())), *(i for s in imported for i in s)]
        found = find_items(selector, [*newest, *past], "This home's history")
    keys = {item.key for item in found}
    for change in (*own, *reversed(own)):  # An item is followed through its renames, both ways.
        if change.key in keys or change.new_key in keys:
            keys.update(filter(None, (change.key, change.new_key)))
    return lambda change: change.piece == piece and (change.key or change.new_key) in keys


def summary(changes: Sequence[Change]) -> str:
    """Say in a few words what one snapshot changed."""
    if changes and not changes[0].parent:
        return "the first snapshot"

    def topic(change: Change) -> tuple[str, str]:
        return change.piece.rpartition("/")[2], change.verb

    def weight(own: list[Change]) -> tuple[bool, bool]:
        return not any(c.level == "alert" for c in own), not any(c.level for c in own)

    topics = sorted(grouped(changes, topic).values(), key=weight)
    words = [f"{_subject(own)} {_verb(own)}" for own in islice(topics, MOST_TOPICS)]
    return ", ".join(words) + " and more" * (len(topics) > MOST_TOPICS)


def _verb(changes: list[Change]) -> str:
    first = changes[0]
    is_rename = first.piece == PROFILES and first.verb == "moved" and len(changes) == 1
    return f"renamed to {first.new_key}" if is_rename else first.verb


def _subject(changes: list[Change]) -> str:
    first, kind = changes[0], split_piece(changes[0].piece)[1]
    if first.piece == PROFILES:
        return f"profile {first.name}" if len(changes) == 1 else count(len(changes), "profile")
    if kind is None:
        return count(sum(item.size for c in changes if (item := c.old or c.new)), "file")
    if kind.single:
        return kind.noun
    is_named = len(changes) == 1 and kind.prefix and not kind.routine
    return f"{kind.noun} {first.name}" if is_named else count(len(changes), kind.noun)
