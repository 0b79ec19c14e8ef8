"""A database's page map: which chunk holds each page. Changed pages go into new chunks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from ark.errors import Damaged
from ark.repository import model
from ark.repository.crypto import SHORT_DIGEST_BYTES as DIGEST
from ark.repository.model import MapPart
from ark.repository.writer import Sink

CHUNK_BYTES = 2**20
EXTENT_BYTES = 2**18
OMITTED = -1
# Superseded pages stay in old chunks. Past the first ratio of held to live pages, the deadest
# chunks' pages are stored again until the second is reached.
MAX_HELD_RATIO = 1.3
TIDY_HELD_RATIO = 1.25

Run = tuple[int, int, int]  # index of the chunk, first page in it, number of pages
PageHashes = dict[bytes, bytes]  # by chunk id: the digests of its pages, end to end


def read_parts(ids: Sequence[bytes], read_chunk: Callable[[bytes], bytes]) -> list[MapPart]:
    parts = [model.decode(read_chunk(chunk_id), MapPart, "a page map") for chunk_id in ids]
    for part in parts:
        sound = len(part.runs) % 3 == 0 and len(part.chunks) == len(part.chunk_pages)
        if not sound or not all(
            0 < count <= part.extent_pages
            and OMITTED <= index < len(part.chunks)
            and (index == OMITTED or 0 <= first <= part.chunk_pages[index] - count)
            for index, first, count in runs_of(part)
        ):
            raise Damaged("A page map contradicts itself.")
    return parts


def runs_of(part: MapPart) -> Iterator[Run]:
    return zip(part.runs[::3], part.runs[1::3], part.runs[2::3], strict=True)


def _extents_per_part(extents: int) -> int:
    """A snapshot stores each changed part whole, and the id of every part.

    The sum is least near a quarter of the square root. A power of two keeps the cuts in place
    while the database grows.
    """
    return max(4, 2 ** math.isqrt(extents).bit_length() // 8)


class PageMap:
    """Starts as the previous version's map, and is brought up to date by `sync`."""

    def __init__(self, sink: Sink, parts: Sequence[MapPart], hashes: PageHashes) -> None:
        self._sink = sink
        self.hashes = hashes
        self.page_bytes = parts[0].page_bytes if parts else 0
        self._chunks: list[bytes] = []
        self._chunk_pages: list[int] = []
        self._digests: list[bytes] = []
        self._runs: list[list[Run]] = []  # for each extent
        self._open_pages: list[bytes | memoryview] = []
        self._open_hashes: list[bytes] = []
        self._open_size = 0
        self.stored_bytes = 0
        index_of: dict[bytes, int] = {}
        for part in parts:
            if part.extent_pages != self._extent_pages:
                break
            self._load(part, index_of)
        self._stale = {index for chunk, index in index_of.items() if not sink.has(chunk)}

    @property
    def _extent_pages(self) -> int:
        return EXTENT_BYTES // self.page_bytes

    def _load(self, part: MapPart, index_of: dict[bytes, int]) -> None:
        for chunk_id, pages in zip(part.chunks, part.chunk_pages, strict=True):
            if chunk_id not in index_of:
                index_of[chunk_id] = len(self._chunks)
                self._chunks.append(chunk_id)
                self._chunk_pages.append(pages)
        indexes = [*(index_of[chunk_id] for chunk_id in part.chunks), OMITTED]
        self._digests += [part.digests[i : i + DIGEST] for i in range(0, len(part.digests), DIGEST)]
        room = 0
        for index, first, count in runs_of(part):
            if room <= 0:
                self._runs.append([])
                room = part.extent_pages
            self._runs[-1].append((indexes[index], first, count))
            room -= count

    def unhashed(self, file: BinaryIO) -> set[bytes]:
        """Chunks that `sync` would compare pages with, and whose hashes the cache has lost."""
        lacking = {i for i, chunk in enumerate(self._chunks) if chunk not in self.hashes}
        lacking -= self._stale
        wanted: set[int] = set()
        for number, runs in enumerate(self._runs if lacking else ()):
            if used := {run[0] for run in runs} & lacking - wanted:
                mask = b"".join(bytes([index == OMITTED]) * count for index, _, count in runs)
                file.seek(number * EXTENT_BYTES)
                if self._digest(file.read(EXTENT_BYTES), mask) != self._digests[number]:
                    wanted |= used
        return {self._chunks[index] for index in wanted}

    def learn(self, chunk_id: bytes, data: bytes, _compressed: bytes) -> None:
        self.hashes[chunk_id] = b"".join(self._page_hashes(memoryview(data)))

    def _page_hashes(self, view: memoryview) -> list[bytes]:
        digest, size = self._sink.key.digester(), self.page_bytes
        return [digest(view[start : start + size]) for start in range(0, len(view), size)]

    def _digest(self, data: bytes, mask: bytes) -> bytes:
        if 1 not in mask:
            return self._sink.key.digest(data)
        view, size = memoryview(data), self.page_bytes
        kept = [view[i * size : (i + 1) * size] for i, omitted in enumerate(mask) if not omitted]
        return self._sink.key.digest(b"".join([*kept, mask]))

    def sync(self, file: BinaryIO, page_bytes: int, pages: int, omitted: bytes) -> Iterator[int]:
        """Make the map match the file, yielding the bytes read at each step.

        `omitted` has a 1 for each page to leave out, or is empty.
        """
        if page_bytes != self.page_bytes:
            self.page_bytes, self._digests, self._runs = page_bytes, [], []
        per_extent = self._extent_pages
        extents = -(-pages // per_extent)
        self._digests = (self._digests + [b""] * extents)[:extents]
        self._runs = (self._runs + [[] for _ in range(extents)])[:extents]

        def update(number: int) -> int:
            first = number * per_extent
            size = min(per_extent, pages - first) * page_bytes
            mask = omitted[first : first + per_extent]
            file.seek(number * EXTENT_BYTES)
            data = file.read(size)
            if len(data) != size:  # it shrank while unpinned, and another round will follow
                data = data.ljust(size, b"\0")
            digest = self._digest(data, mask)
            if digest != self._digests[number] or self._is_stale(number):
                self._runs[number] = self._store_changes(data, mask, self._runs[number])
                self._digests[number] = digest
            return size

        yield from map(update, range(extents))
        self._close_chunk()
        self._stale = self._mostly_dead()
        for number in filter(self._is_stale, range(extents)):
            update(number)
            yield 0
        self._close_chunk()
        self._stale = set()

    def _is_stale(self, number: int) -> bool:
        return bool(self._stale) and any(run[0] in self._stale for run in self._runs[number])

    def _store_changes(self, data: bytes, mask: bytes, old: list[Run]) -> list[Run]:
        view, size = memoryview(data), self.page_bytes
        if not old and 1 not in mask:  # all new, as in a first backup
            return [self._store(view, self._page_hashes(view))]
        known: list[tuple[int, int, bytes]] = []
        for index, first, count in old:
            usable = index != OMITTED and index not in self._stale
            hashes = self.hashes.get(self._chunks[index], b"") if usable else b""
            known += [
                (index, page, hashes[page * DIGEST : (page + 1) * DIGEST])
                for page in range(first, first + count)
            ]
        runs: list[Run] = []
        digest = self._sink.key.digester()
        for number in range(len(data) // size):
            if mask and mask[number]:
                index, page = OMITTED, 0
            else:
                content = view[number * size : (number + 1) * size]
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

    def _store(self, pages: bytes | memoryview, hashes: list[bytes]) -> Run:
        if self._open_size + len(pages) > CHUNK_BYTES:
            self._close_chunk()
        run = len(self._chunks), len(self._open_hashes), len(hashes)
        self._open_pages.append(pages)
        self._open_hashes += hashes
        self._open_size += len(pages)
        self.stored_bytes += len(pages)
        return run

    def _close_chunk(self) -> None:
        if self._open_pages:
            chunk_id = self._sink.add(b"".join(self._open_pages), "data")
            self._chunks.append(chunk_id)
            self._chunk_pages.append(len(self._open_hashes))
            self.hashes[chunk_id] = b"".join(self._open_hashes)
            self._open_pages, self._open_hashes, self._open_size = [], [], 0

    def _live_pages(self) -> Counter[int]:
        live: Counter[int] = Counter()
        for runs in self._runs:
            for index, _, count in runs:
                live[index] += count
        del live[OMITTED]
        return live

    def _mostly_dead(self) -> set[int]:
        live = self._live_pages()
        needed, held = live.total(), sum(self._chunk_pages[index] for index in live)
        chosen: set[int] = set()
        if held > MAX_HELD_RATIO * needed:
            for index in sorted(live, key=lambda index: live[index] / self._chunk_pages[index]):
                if held <= TIDY_HELD_RATIO * needed:
                    break
                chosen.add(index)
                held -= self._chunk_pages[index] - live[index]
        return chosen

    def live_hashes(self) -> PageHashes:
        chunks = (self._chunks[index] for index in self._live_pages())
        return {chunk: self.hashes[chunk] for chunk in chunks if chunk in self.hashes}

    def write(self) -> tuple[bytes, ...]:
        """Store the map, and return the ids of its parts."""
        ids = []
        per_part = _extents_per_part(len(self._runs))
        for start in range(0, len(self._runs), per_part):
            end = start + per_part
            local: dict[bytes, int] = {}
            chunk_pages, flat = [], list[int]()
            for runs in self._runs[start:end]:
                for index, first, count in runs:
                    if index != OMITTED and self._chunks[index] not in local:
                        local[self._chunks[index]] = len(local)
                        chunk_pages.append(self._chunk_pages[index])
                    flat += (
                        OMITTED if index == OMITTED else local[self._chunks[index]],
                        first,
                        count,
                    )
            digests = b"".join(self._digests[start:end])
            part = MapPart(
                self.page_bytes, self._extent_pages, digests, list(local), chunk_pages, flat
            )
            ids.append(self._sink.add(model.encode(part), "structure"))
        return tuple(ids)
