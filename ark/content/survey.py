"""Working out which pages of one version of a database a snapshot stores."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from ark.content import btree, leftovers, search_index, sqlite
from ark.content.pagemap import PageMap
from ark.content.search_index import Choice, Policy, Reason


class Pages(NamedTuple):
    indexes: Choice
    omitted: bytes  # This has a 1 for each page to leave out, and a 0 for each of the others.
    file: BinaryIO  # The others are read from this.
    layout: btree.Layout | None = None
    unchanged: Sequence[bytes | None] = ()  # See `PageMap.compare`.


class Survey:
    """It asks the connection all its questions at the start, so that a check can use that next."""

    def __init__(
        self, connection: sqlite3.Connection, file: BinaryIO, policy: Policy, *, scrub: bool
    ) -> None:
        """With `scrub`, nothing that is left over from deleted rows is stored."""
        self._file, self._policy, self._scrub = file, policy, scrub
        self._page_bytes, self._pages, self._free_pages = (
            sqlite.pragma(connection, name)
            for name in ("page_size", "page_count", "freelist_count")
        )
        if scrub:
            self.indexes = Choice(leftovers.indexes_to_omit(connection, file))
        else:
            size = self._page_bytes * self._pages
            self.indexes = search_index.choose(connection, file, size, policy)
        self._roots = search_index.roots_without(connection, self.indexes.rebuild)

    def find_pages(
        self, previous: PageMap, known: btree.Layout | None, pause: Callable[[], None]
    ) -> Pages:
        """The file must hold still meanwhile. `known` is the layout of the `previous` version."""
        whole = Pages(self.indexes, bytes(self._pages), self._file)
        walker = btree.Walker(self._file, self._page_bytes, self._pages)
        if self._scrub:
            layout, zeroed = leftovers.hide(walker, self._roots, bool(self.indexes.rebuild), pause)
            omitted = search_index.pages_to_omit(layout, self._page_bytes)
            return Pages(self.indexes, omitted if self.indexes.rebuild else whole.omitted, zeroed)
        if not self.indexes.rebuild:
            return whole

        known, unchanged = self._still_true(previous, known, pause) if known else (None, [])
        whole = whole._replace(unchanged=unchanged)
        try:
            layout = walker.walk(self._roots, known or btree.Layout(), pause)
        except btree.Malformed:
            return whole._replace(indexes=self.indexes.storing_all(Reason.MALFORMED))
        omitted = search_index.pages_to_omit(layout, self._page_bytes)
        index_bytes = (omitted.count(1) - self._free_pages) * self._page_bytes
        if self._policy.setting == "auto" and index_bytes < search_index.LEAST_BYTES:
            return whole._replace(indexes=self.indexes.storing_all(Reason.SMALL), layout=layout)
        return whole._replace(omitted=omitted, layout=layout)

    def _still_true(
        self, previous: PageMap, known: btree.Layout, pause: Callable[[], None]
    ) -> tuple[btree.Layout, list[bytes | None]]:
        """Return the layout without the pages of changed extents, and what the comparison found."""
        uses, unchanged, step = bytearray(), [], previous.map.extent_pages
        for mask in previous.compare(self._file, self._page_bytes):
            uses += known.uses[len(uses) : len(uses) + step] if mask else bytes(step)
            unchanged.append(mask)
            pause()
        return replace(known, uses=bytes(uses)), unchanged
