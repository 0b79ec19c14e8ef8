"""How the changes of a home are stored: in pages, which an index lists from oldest to newest.

An append writes one small page and the index's last chunk. Small pages are joined now and then,
so that a long history is read in few pieces.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ark.repository import model
from ark.repository.model import Change, PageEntry
from ark.repository.view import Structure
from ark.repository.writer import Sink

PAGE_CHANGES = 128
PAGE_BYTES = 2**18  # A page is also full at this size.
MOST_SMALL_PAGES = 16
INDEX_ENTRIES = 48


def _weight(change: Change) -> int:
    return len(change.encoded_old) + len(change.encoded_new) + sum(map(len, change.names))


class PageWriter:
    def __init__(self, structure: Structure, sink: Sink, entries: Sequence[PageEntry]) -> None:
        self._structure, self._sink, self.entries = structure, sink, list(entries)

    def _write(self, changes: Sequence[Change]) -> list[PageEntry]:
        pages: list[list[Change]] = []
        weight = 0
        for change in changes:
            if not pages or len(pages[-1]) >= PAGE_CHANGES or weight >= PAGE_BYTES:
                pages.append([])
                weight = 0
            pages[-1].append(change)
            weight += _weight(change)
        entries = []
        for number, page in enumerate(pages, 1):
            page_id, times = self._sink.add(model.encode(page), "structure"), [c.time for c in page]
            is_full = number < len(pages) or len(page) >= PAGE_CHANGES or weight >= PAGE_BYTES
            span = page[0].sequence, page[-1].sequence, min(times), max(times)
            entries.append(PageEntry(page_id, is_full, *span))
        return entries

    def append(self, changes: Sequence[Change]) -> None:
        start = len(self.entries)
        while start and not self.entries[start - 1].is_full:
            start -= 1
        small = self.entries[start:]
        if len(small) < MOST_SMALL_PAGES and len(changes) < PAGE_CHANGES:
            self.entries += self._write(changes)
        else:
            earlier = [change for entry in small for change in self._structure.page(entry.id)]
            self.entries[start:] = self._write([*earlier, *changes])

    def rewrite(self, edit: Callable[[PageEntry], Sequence[Change] | None]) -> None:
        """Give each page the changes that `edit` returns for it. None leaves a page as it is."""
        edited = ((entry, edit(entry)) for entry in self.entries)
        self.entries = [
            each for old, new in edited for each in ([old] if new is None else self._write(new))
        ]

    def finish(self) -> tuple[bytes, ...]:
        """Write the index, and return the ids of its chunks."""
        starts = range(0, len(self.entries), INDEX_ENTRIES)
        groups = (self.entries[start : start + INDEX_ENTRIES] for start in starts)
        return tuple(self._sink.add(model.encode(group), "structure") for group in groups)
