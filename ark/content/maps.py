"""A page map as it is stored: blocks that each describe some extents, the later over the earlier.

An hour's changes are scattered over the whole file. Blocks with fixed ranges would nearly all be
stored again each time, so the changed extents go into a new block, and the others stay.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import msgspec

from ark.errors import Damaged
from ark.repository import model
from ark.repository.crypto import SHORT_DIGEST_BYTES as DIGEST
from ark.repository.model import MapBlock, Node
from ark.repository.writer import Sink

OMITTED = -1
SEEK = -2
EXTENTS_PER_BLOCK = 128
SMALL_BLOCK_EXTENTS = 32
MOST_SMALL_BLOCKS = 16

PageRun = tuple[int, int, int]  # index of the chunk, first page in it, number of pages


class Map(msgspec.Struct):
    """Where each page of a database is."""

    page_bytes: int = 0
    extent_pages: int = 0
    chunks: list[bytes] = []
    chunk_pages: list[int] = []  # how many pages each chunk holds, live or not
    digests: list[bytes] = []  # for each extent
    runs: list[list[PageRun]] = []  # for each extent
    blocks: list[tuple[MapBlock, list[int]]] = []  # as they were read, and the extents in each
    changed: set[int] = set()  # extents that those blocks no longer describe

    def placed_runs(self) -> Iterator[tuple[int, PageRun]]:
        """Each run, after the number of its first page in the file."""
        page = 0
        for runs in self.runs:
            for run in runs:
                yield page, run
                page += run[2]

    def live_pages(self) -> Counter[int]:
        """Count the live pages of each chunk that is in use, by the chunk's index."""
        live = [0] * (len(self.chunks) + 1)  # the last is OMITTED's
        for runs in self.runs:
            for index, _, count in runs:
                live[index] += count
        return Counter({index: count for index, count in enumerate(live[:-1]) if count})


def read(ids: Sequence[bytes], read_chunk: Callable[[bytes], bytes]) -> Map:
    blocks = [model.decode(read_chunk(chunk_id), MapBlock, "a page map") for chunk_id in ids]
    found = Map(blocks[0].page_bytes, blocks[0].extent_pages) if blocks else Map()
    index_of: dict[bytes, int] = {}
    extents: dict[int, tuple[bytes, list[PageRun], bool]] = {}
    following = 0
    for block in blocks:
        _require((block.page_bytes, block.extent_pages) == (found.page_bytes, found.extent_pages))
        _require(len(block.runs) % 3 == 0 and len(block.chunks) == len(block.chunk_pages))
        for chunk_id, pages in zip(block.chunks, block.chunk_pages, strict=True):
            if index_of.setdefault(chunk_id, len(found.chunks)) == len(found.chunks):
                found.chunks.append(chunk_id)
                found.chunk_pages.append(pages)
        numbers: list[int] = []
        for number, runs, full in _extents(block, [index_of[c] for c in block.chunks], following):
            extents[number] = block.digests[len(numbers) * DIGEST :][:DIGEST], runs, full
            numbers.append(number)
            following = number + 1
        found.blocks.append((block, numbers))
    for number in range(len(extents)):
        _require(number in extents)
        digest, runs, full = extents[number]
        _require(full or number == len(extents) - 1)
        found.digests.append(digest)
        found.runs.append(runs)
    return found


def read_whole(node: Node, read_chunk: Callable[[bytes], bytes]) -> Map:
    """Read a database's map, and check that it describes as many bytes as the database has."""
    found = read(node.chunks, read_chunk)
    if sum(run[2] for runs in found.runs for run in runs) * found.page_bytes != node.size:
        raise Damaged("Its page map does not cover it.")
    return found


def _require(sound: bool) -> None:
    if not sound:
        raise Damaged("A page map contradicts itself.")


def _extents(
    block: MapBlock, indexes: list[int], number: int
) -> Iterator[tuple[int, list[PageRun], bool]]:
    """Each extent's number, its runs by the whole map's `indexes`, and whether they fill it."""
    runs: list[PageRun] = []
    room, held = block.extent_pages, block.chunk_pages
    for index, first, count in zip(
        block.runs[::3], block.runs[1::3], block.runs[2::3], strict=True
    ):
        if index == SEEK:
            _require(not runs)
            number = first
            continue
        there = index == OMITTED or (0 <= index < len(held) and 0 <= first <= held[index] - count)
        _require(there and 0 < count <= room)
        runs.append((OMITTED if index == OMITTED else indexes[index], first, count))
        if not (room := room - count):
            yield number, runs, True
            number, runs, room = number + 1, [], block.extent_pages
    if runs:
        yield number, runs, False


def write(whole: Map, sink: Sink) -> tuple[bytes, ...]:
    """Store the map, and return the ids of its blocks."""
    kept = _worth_keeping(whole)
    described = {number for _, current in kept for number in current}
    rest = [number for number in range(len(whole.runs)) if number not in described]
    blocks = [block for block, _ in kept] + [
        _block_of(whole, rest[start : start + EXTENTS_PER_BLOCK])
        for start in range(0, len(rest), EXTENTS_PER_BLOCK)
    ]
    return tuple(sink.add(model.encode(block), "structure") for block in blocks)


def _worth_keeping(whole: Map) -> list[tuple[MapBlock, list[int]]]:
    """Stored blocks, each with the extents for which it still counts."""
    live = {whole.chunks[index] for index in whole.live_pages()}
    outdated, kept = set(whole.changed), []
    for block, numbers in reversed(whole.blocks):
        current = [number for number in numbers if number not in outdated]
        outdated.update(numbers)
        if (
            block.runs[:1] == [SEEK]  # else its place depends on the block before it
            and 2 * len(current) >= len(numbers) > 0
            and max(numbers) < len(whole.runs)
            and live.issuperset(block.chunks)  # a snapshot needs all that its blocks name
        ):
            kept.append((block, current))
    large = [entry for entry in kept if len(entry[1]) >= SMALL_BLOCK_EXTENTS]
    merge = len(kept) - len(large) >= MOST_SMALL_BLOCKS and whole.changed
    return (large if merge else kept)[::-1]


def _block_of(whole: Map, numbers: list[int]) -> MapBlock:
    local: dict[int, int] = {}
    flat: list[int] = []
    following = None
    for number in numbers:
        if number != following:
            flat += SEEK, number, 0
        following = number + 1
        for index, first, count in whole.runs[number]:
            flat += index if index == OMITTED else local.setdefault(index, len(local)), first, count
    return MapBlock(
        whole.page_bytes,
        whole.extent_pages,
        b"".join(whole.digests[number] for number in numbers),
        [whole.chunks[index] for index in local],
        [whole.chunk_pages[index] for index in local],
        flat,
    )
