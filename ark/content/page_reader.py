"""Reading any part of a stored database, by fetching only the chunks that hold it."""

from __future__ import annotations

from collections import OrderedDict
from itertools import islice

from ark.content import maps
from ark.content.spill import Spill
from ark.errors import Damaged
from ark.repository.model import Node
from ark.repository.reader import ChunkReader

CACHE_BYTES = 16 * 2**20
# Looking up a few rows jumps about in the file. So many fetches, each near the one before, show a
# scan, and from then on each request brings the following chunks too.
SCAN_FETCHES = 16
NEAR_BYTES = 8 * 2**20
READ_AHEAD_CHUNKS = 8
TABLE_INTERIOR = b"\x05"  # begins a page that leads to other pages of a table


class PageReader:
    """Pages that the snapshot left out read as zeros.

    The chunks last used stay in memory, and the earlier ones go to `spill`. SQLite reuses freed
    pages, so even a scan of one table keeps going back to chunks that it has passed.
    """

    def __init__(self, chunks: ChunkReader, node: Node, spill: Spill) -> None:
        self.size = node.size
        self._chunks, self._spill = chunks, spill
        self._map = maps.read_whole(node, chunks.read_structure)
        self.page_bytes = self._map.page_bytes
        self._interior: dict[int, bytes] = {}  # Each lookup passes through these few pages again.
        self._cached: OrderedDict[int, bytes] = OrderedDict()  # by the chunk's index in the map
        self._cached_bytes = 0
        self._last_extent = 0  # where the last fetch ended
        self._near_fetches = 0

    def read(self, offset: int, length: int) -> bytes:
        """Return fewer bytes only at the end of the file."""
        end, parts = min(offset + length, self.size), []
        while offset < end:
            page, inside = divmod(offset, self._map.page_bytes)
            parts.append(self._page(page)[inside : inside + end - offset])
            offset += len(parts[-1])
        return b"".join(parts)

    def _locate(self, page: int) -> tuple[int, int]:
        """Return the index of the page's chunk, and the page's offset in that chunk."""
        extent, skipped = divmod(page, self._map.extent_pages)
        for index, first, count in self._map.runs[extent]:
            if skipped < count:
                return index, (first + skipped) * self.page_bytes
            skipped -= count
        raise IndexError(page)

    def chunk_of(self, page: int) -> bytes:
        """Return the id of the chunk that holds the page, which is counted from 0."""
        if (index := self._locate(page)[0]) == maps.OMITTED:
            raise IndexError(page)
        return self._map.chunks[index]

    def _page(self, page: int) -> bytes:
        if content := self._interior.get(page):
            return content
        (index, start), size = self._locate(page), self.page_bytes
        if index == maps.OMITTED:
            return bytes(size)
        content = None if index in self._cached else self._spill.read(index, start, size)
        if content is None:
            if index not in self._cached:
                self._fetch(index, page // self._map.extent_pages)
            self._cached.move_to_end(index)
            content = self._cached[index][start : start + size]
        if len(content) < size:
            raise Damaged("A chunk is shorter than its page map says.")
        if content.startswith(TABLE_INTERIOR) and len(self._interior) * size < CACHE_BYTES:
            self._interior[page] = content
        return content

    def _fetch(self, index: int, extent: int) -> None:
        step_bytes = (extent - self._last_extent) * self._map.extent_pages * self._map.page_bytes
        is_near = abs(step_bytes) <= NEAR_BYTES
        self._near_fetches = self._near_fetches + 1 if is_near else self._near_fetches // 2
        self._last_extent = extent
        if self._near_fetches < SCAN_FETCHES:
            self._keep(index, self._chunks.read(self._map.chunks[index]))
            return
        wanted = {self._map.chunks[each]: each for each in self._following(index, extent)}
        found: dict[int, bytes] = {}
        failed = self._chunks.read_many(
            wanted, lambda chunk_id, data, _: found.update({wanted[chunk_id]: data})
        )
        # A chunk that was only read ahead may be unreadable, and never be needed.
        if index not in found:
            raise failed[self._map.chunks[index]]
        for each in sorted(found, key=lambda each: each == index):
            self._keep(each, found[each])

    def _following(self, index: int, extent: int) -> set[int]:
        """Choose the chunk and the next that the file uses, and note how far those reach."""
        chosen = {index}
        for number, runs in enumerate(islice(self._map.runs, extent, None), extent):
            for each, _, _ in runs:
                if len(chosen) == READ_AHEAD_CHUNKS:
                    return chosen
                if each != maps.OMITTED and each not in self._cached and not self._spill.has(each):
                    chosen.add(each)
                    self._last_extent = number
        return chosen

    def _keep(self, index: int, data: bytes) -> None:
        while self._cached and self._cached_bytes + len(data) > CACHE_BYTES:
            oldest, content = self._cached.popitem(last=False)
            self._cached_bytes -= len(content)
            self._spill.add(oldest, content)
        self._cached[index] = data
        self._cached_bytes += len(data)
