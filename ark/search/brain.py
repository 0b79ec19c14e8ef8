"""Searching every version of the items that are not chats."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

from ark.grouping import grouped
from ark.hermes.kinds import kind_of
from ark.hermes.kinds.base import omitted_from
from ark.repository.model import Change, PieceKey, profile_of
from ark.search.coverage import Coverage
from ark.search.files import FileSearch, batches
from ark.search.holdings import HeldFile, HeldItem, Holdings, Source
from ark.search.match import Match
from ark.search.needle import Needle
from ark.search.query import Query
from ark.search.tracing import follow


class BrainSearch:
    def __init__(
        self,
        holdings: Holdings,
        query: Query,
        needle: Needle,
        files: FileSearch,
        coverage: Coverage,
    ) -> None:
        self._holdings, self._query, self._needle = holdings, query, needle
        self._files, self._coverage = files, coverage

    def matches(self) -> Iterator[Match]:
        """Yield, for each item that ever held the text, the newest version that holds it."""
        found: set[tuple[PieceKey, str]] = set()
        wanted = (
            held
            for held in self._holdings.items
            if self._query.profile in (None, profile_of(held.piece))
            if held.item.node or kind_of(held.piece).brain  # A plugin's data counts as files.
        )
        for batch in batches(wanted):
            # The walk also keeps these files from being searched again as plain files.
            listed = [(held, list(self._holdings.files_of(held))) for held in batch]
            listed = [row for row in listed if (row[0].piece, row[0].item.key) not in found]
            self._files.load(file for _, files in listed for file in files)
            for held, files in listed:
                if (held.piece, held.item.key) not in found:
                    self._coverage.searched["items"] += 1
                    if match := self._match(held, files):
                        found.add((held.piece, held.item.key))
                        match = match._replace(added_by=self._added_by(held))
                        yield self._traced(match, held) if self._query.trace else match

    def _match(self, held: HeldItem, files: list[HeldFile]) -> Match | None:
        (source, piece, item), kind = held, kind_of(held.piece)
        if item.text:
            lines = kind.lines(item, source.view, reveal=self._query.reveal)
            passage = self._needle.find("\n".join(lines))
            if kind.credentials and not self._query.reveal:
                by_name = passage if self._needle.find(item.name) else None
                passage = by_name or self._files.in_credential(item.place, item.text)
            if passage:
                return Match(source, piece, item, item.place, passage, "text")
        for search in (self._files.in_text, self._files.in_name):
            for file in files:
                if found := search(file):
                    return Match(source, piece, item, file.place, *found, file.node)
        if passage := self._needle.find(item.name):
            return Match(source, piece, item, item.place, passage, "name", item.node)
        return None

    def _added_by(self, held: HeldItem) -> Change | None:
        """Find the change that a revert can take back to take the text out of a live item.

        Only the item's last change is sure to meet no conflict. The first snapshot added whole
        files and skills, which is too much to take out for some words in them.
        """
        change = self._holdings.last_changes.get((held.piece, held.item.key))
        new = change and change.new
        if not (change and new and new.digest == held.item.digest and new.key == held.item.key):
            return None
        if change.old is None:
            return change if change.parent or kind_of(held.piece).named_by_text else None
        return change if self._had_text(held, change) is False else None

    def _had_text(self, held: HeldItem, change: Change) -> bool | None:
        """Whether the version from before the change holds the text, or None if nobody knows."""
        if (old := change.old) is None:
            return False
        if any(omitted_from(item) for item in (old, change.new) if item):
            return None  # The history lacks a part, which may hold it.
        source, problems = Source(held.source.view, change), len(self._coverage.problems)
        with self._coverage.reading(old.place, f"in {source.title}"):
            walked = source.view.walk(old.place, old.node) if old.node else ()
            files = [HeldFile(source, place, node) for place, node in walked]
            self._files.load(files)
            if self._match(HeldItem(source, held.piece, old), files):
                return True
        return False if len(self._coverage.problems) == problems else None

    @cached_property
    def _changes(self) -> dict[PieceKey, list[Change]]:
        return grouped(self._holdings.changes, lambda change: change.piece)

    def _traced(self, match: Match, held: HeldItem) -> Match:
        changes, is_live = self._changes.get(held.piece, []), self._holdings.is_newest(held.source)
        had_text = partial(self._had_text, held)
        added, removed = follow(changes, held.item.key, had_text, is_live=is_live)
        return match._replace(added=added, removed=removed)
