"""The order in which a table's rows are the cheapest to read from a repository.

A table's pages lie scattered over the chunks of a database that has been in use for a while. A scan
by rowid would fetch the same chunks again and again. The table's interior pages say which rowids
each leaf page holds, so the rows can be read chunk by chunk instead.
https://sqlite.org/fileformat2.html describes those pages.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ark.content.page_reader import TABLE_INTERIOR, PageReader
from ark.errors import Damaged
from ark.repository.reader import ChunkReader

LOWEST_ROWID, HIGHEST_ROWID = -(2**63), 2**63 - 1
MAX_LEVELS = 20  # SQLite's own limit


class _Subtree(NamedTuple):
    page: int  # counted from 1
    first: int  # This and the next are the bounds of its rowids.
    last: int


class RowOrder:
    def __init__(self, chunks: ChunkReader, pages: PageReader) -> None:
        self._chunks, self._pages = chunks, pages

    def ranges(self, root_page: int) -> Iterator[tuple[int, int]] | None:
        """Divide all rowids into ranges. Those in one chunk come together, the newest first.

        Returns None for a table of one page, and for one without rowids.
        """
        leaves = self._leaves(root_page)
        if leaves is None:
            return None
        return (each for chunk_id in self._chunks.ahead(list(leaves)) for each in leaves[chunk_id])

    def _leaves(self, root_page: int) -> dict[bytes, list[tuple[int, int]]] | None:
        level = [_Subtree(root_page, LOWEST_ROWID, HIGHEST_ROWID)]
        try:
            for _ in range(MAX_LEVELS):
                # All leaves are equally deep, so one page tells what its whole level is.
                if not self._page(level[0].page).startswith(TABLE_INTERIOR):
                    return self._by_chunk(level) if len(level) > 1 else None
                level = [child for subtree in level for child in self._children(subtree)]
                if len(level) * self._pages.page_bytes > self._pages.size:
                    break
        except (IndexError, struct.error):
            pass
        raise Damaged("A saved database cannot be read: the pages of a table form no tree.")

    def _page(self, page: int) -> bytes:
        size = self._pages.page_bytes
        return self._pages.read((page - 1) * size, size)

    def _children(self, subtree: _Subtree) -> Iterator[_Subtree]:
        page, first = self._page(subtree.page), subtree.first
        cells, rightmost = struct.unpack_from(">3xH3xI", page)
        for offset in struct.unpack_from(f">{cells}H", page, 12):
            last = _varint(page, offset + 4)
            yield _Subtree(int.from_bytes(page[offset : offset + 4]), first, last)
            first = last + 1
        yield _Subtree(rightmost, first, subtree.last)

    def _by_chunk(self, leaves: list[_Subtree]) -> dict[bytes, list[tuple[int, int]]]:
        by_chunk: dict[bytes, list[tuple[int, int]]] = defaultdict(list)
        for page, first, last in reversed(leaves):
            own = by_chunk[self._pages.chunk_of(page - 1)]
            if own and own[-1][0] == last + 1:
                last = own.pop()[1]
            own.append((first, last))
        return by_chunk


def _varint(page: bytes, offset: int) -> int:
    """Each byte gives seven bits and says whether another follows. A ninth gives all eight."""
    value = 0
    for byte in page[offset : offset + 8]:
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value
    return int.from_bytes((value << 8 | page[offset + 8]).to_bytes(8), signed=True)
