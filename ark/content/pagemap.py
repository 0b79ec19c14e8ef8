"""Bringing a database's page map up to date. Changed pages go into new chunks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from ark.content.maps import OMITTED, Map, PageRun
from ark.repository.crypto import SHORT_DIGEST_BYTES as DIGEST
from ark.repository.writer import Sink

CHUNK_BYTES = 2**20
EXTENT_BYTES = 2**18
# Superseded pages stay in old chunks. Past the first ratio of held to live pages, the deadest
# chunks' pages are stored again until the second is reached.
MAX_HELD_RATIO = 1.3
TIDY_HELD_RATIO = 1.25
_KEPT, _ALIKE = re.compile(rb"\x00+"), re.compile(rb"\x00+|\x01+")  # runs of pages in a mask

PageHashes = dict[bytes, bytes]  # by chunk id: the digests of its pages, end to end


class PageMap:
    """`map` starts as the previous version's, and is brought up to date by `sync`."""

    def __init__(self, sink: Sink, previous: Map, hashes: PageHashes) -> None:
        self._sink = sink
        self.hashes = hashes
        usable = previous.page_bytes * previous.extent_pages == EXTENT_BYTES
        self.map = previous if usable else Map()
        self._open_pages: list[bytes | memoryview] = []
        self._open_hashes: list[bytes] = []
        self._open_size = 0
        self.stored_bytes = 0
        self._stale = {index for index, chunk in enumerate(self.map.chunks) if not sink.has(chunk)}

    def unhashed(self, file: BinaryIO) -> set[bytes]:
        """Chunks that `sync` would compare pages with, and whose hashes the cache has lost."""
        lacking = {i for i, chunk in enumerate(self.map.chunks) if chunk not in self.hashes}
        lacking -= self._stale
        wanted: set[int] = set()
        for number, runs in enumerate(self.map.runs if lacking else ()):
            if used := {run[0] for run in runs} & lacking - wanted:
                if not self._matches(file, number, self._mask_of(number)):
                    wanted |= used
        return {self.map.chunks[index] for index in wanted}

    def compare(self, file: BinaryIO, page_bytes: int) -> Iterator[bytes | None]:
        """For each extent, yield its mask if its stored pages are still the file's, or else None.

        A mask has a 1 for each page that was left out, and a 0 for each of the others.
        """
        for number in range(len(self.map.runs) if page_bytes == self.map.page_bytes else 0):
            mask = self._mask_of(number)
            yield mask if self._matches(file, number, mask) else None

    def _mask_of(self, number: int) -> bytes:
        runs = self.map.runs[number]
        return b"".join([(b"\1" if index == OMITTED else b"\0") * n for index, _, n in runs])

    def _matches(self, file: BinaryIO, number: int, mask: bytes) -> bool:
        return self._digest(self._read(file, number, mask), mask) == self.map.digests[number]

    def _read(self, file: BinaryIO, number: int, mask: bytes) -> bytes:
        """Read an extent's pages, but for those that are left out."""
        size, pieces = self.map.page_bytes, []
        for kept in _KEPT.finditer(mask):
            first, end = kept.span()
            file.seek(number * EXTENT_BYTES + first * size)
            # A file that has shrunk is not frozen, so another round will follow.
            pieces.append(file.read((end - first) * size).ljust((end - first) * size, b"\0"))
        return b"".join(pieces)

    def learn(self, chunk_id: bytes, data: bytes, _compressed: bytes) -> None:
        self.hashes[chunk_id] = b"".join(self._page_hashes(memoryview(data)))

    def _page_hashes(self, view: memoryview) -> list[bytes]:
        digest, size = self._sink.key.digester(), self.map.page_bytes
        return [digest(view[start : start + size]) for start in range(0, len(view), size)]

    def _digest(self, kept: bytes, mask: bytes) -> bytes:
        return self._sink.key.digest(kept, mask if 1 in mask else b"")

    def sync(
        self,
        file: BinaryIO,
        page_bytes: int,
        omitted: bytes,
        unchanged: Sequence[bytes | None] = (),
    ) -> Iterator[int]:
        """Make the map match the file, yielding the bytes dealt with at each step.

        `omitted` is the mask of the whole file. `unchanged` is what `compare` found for this very
        version, whose extents are then not read again.
        """
        if page_bytes != self.map.page_bytes:
            self.map, self._stale = Map(page_bytes, EXTENT_BYTES // page_bytes), set()
        per_extent = self.map.extent_pages
        extents = -(-len(omitted) // per_extent)
        self.map.digests = (self.map.digests + [b""] * extents)[:extents]
        self.map.runs = (self.map.runs + [[] for _ in range(extents)])[:extents]

        def update(number: int) -> int:
            mask = omitted[number * per_extent : (number + 1) * per_extent]
            is_stale = self._is_stale(number)
            if is_stale or number >= len(unchanged) or unchanged[number] != mask:
                kept = self._read(file, number, mask)
                digest = self._digest(kept, mask)
                if is_stale or digest != self.map.digests[number]:
                    self.map.runs[number] = self._store_changes(kept, mask, self.map.runs[number])
                    self.map.digests[number] = digest
                    self.map.changed.add(number)
            return len(mask) * page_bytes

        yield from map(update, range(extents))
        self._close_chunk()
        self._stale = self._mostly_dead()
        for number in filter(self._is_stale, range(extents)):
            update(number)
            yield 0
        self._close_chunk()
        self._stale = set()

    def _is_stale(self, number: int) -> bool:
        return bool(self._stale) and any(run[0] in self._stale for run in self.map.runs[number])

    def _store_changes(self, kept: bytes, mask: bytes, old: list[PageRun]) -> list[PageRun]:
        view, size = memoryview(kept), self.map.page_bytes
        if not old:
            return self._store_all(view, mask)
        known: list[tuple[int, int, bytes]] = []
        for index, first, count in old:
            usable = index != OMITTED and index not in self._stale
            hashes = self.hashes.get(self.map.chunks[index], b"") if usable else b""
            known += [
                (index, page, hashes[page * DIGEST : (page + 1) * DIGEST])
                for page in range(first, first + count)
            ]
        runs: list[PageRun] = []
        digest = self._sink.key.digester()
        for number, is_omitted in enumerate(mask):
            if is_omitted:
                index, page = OMITTED, 0
            else:
                content, view = view[:size], view[size:]
                page_hash = digest(content)
                if number < len(known) and known[number][2] == page_hash:
                    index, page, _ = known[number]
                else:
                    index, page, _ = self._store(bytes(content), [page_hash])
            last = runs[-1] if runs else None
            if last and last[0] == index and (index == OMITTED or last[1] + last[2] == page):
                runs[-1] = index, last[1], last[2] + 1
            else:
                runs.append((index, page, 1))
        return runs

    def _store_all(self, kept: memoryview, mask: bytes) -> list[PageRun]:
        """Store an extent that is all new, as in a first backup."""
        index, page, _ = self._store(kept, self._page_hashes(kept)) if kept else (OMITTED, 0, 0)
        runs = []
        for alike in map(re.Match.group, _ALIKE.finditer(mask)):
            runs.append((OMITTED, 0, len(alike)) if alike[0] else (index, page, len(alike)))
            page += 0 if alike[0] else len(alike)
        return runs

    def _store(self, pages: bytes | memoryview, hashes: list[bytes]) -> PageRun:
        if self._open_size + len(pages) > CHUNK_BYTES:
            self._close_chunk()
        run = len(self.map.chunks), len(self._open_hashes), len(hashes)
        self._open_pages.append(pages)
        self._open_hashes += hashes
        self._open_size += len(pages)
        self.stored_bytes += len(pages)
        return run

    def _close_chunk(self) -> None:
        if self._open_pages:
            chunk_id = self._sink.add(b"".join(self._open_pages), "data")
            self.map.chunks.append(chunk_id)
            self.map.chunk_pages.append(len(self._open_hashes))
            self.hashes[chunk_id] = b"".join(self._open_hashes)
            self._open_pages, self._open_hashes, self._open_size = [], [], 0

    def _mostly_dead(self) -> set[int]:
        live = self.map.live_pages()
        needed, held = live.total(), sum(self.map.chunk_pages[index] for index in live)
        chosen: set[int] = set()
        if held > MAX_HELD_RATIO * needed:
            for index in sorted(live, key=lambda index: live[index] / self.map.chunk_pages[index]):
                if held <= TIDY_HELD_RATIO * needed:
                    break
                chosen.add(index)
                held -= self.map.chunk_pages[index] - live[index]
        return chosen

    def live_hashes(self) -> PageHashes:
        chunks = (self.map.chunks[index] for index in self.map.live_pages())
        return {chunk: self.hashes[chunk] for chunk in chunks if chunk in self.hashes}
