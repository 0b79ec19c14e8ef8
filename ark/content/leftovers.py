"""Reading a database without what is left over from its deleted rows.

SQLite leaves a deleted row in free pages, in the unused parts of other pages, and in search
indexes. After an erase, a backup must not store those again. The live file is never written to:
its indexes are left out, and its unused bytes are read as zeros.
"""

from __future__ import annotations

import io
import os
import re
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import BinaryIO, cast

from ark.content import page_uses, search_index, sqlite

_ANY_FTS = re.compile(r"\busing\s+fts\d\b", re.IGNORECASE)
_HEADER_BYTES = {0x02: 12, 0x05: 12, 0x0A: 8, 0x0D: 8}  # of a b-tree's page, by its type
_FILE_HEADER_BYTES = 100


class NeedsVacuum(Exception):
    """This database's leftovers cannot be passed over, so a copy of it must be rewritten."""


def search_indexes(connection: sqlite.Queryable) -> list[str]:
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
    return sorted(name for name, sql in connection.execute(query) if _ANY_FTS.search(sql))


def hide(
    readers: Sequence[sqlite3.Connection], file: BinaryIO, page_bytes: int, pages: int
) -> tuple[tuple[str, ...], bytes, BinaryIO]:
    """Return the indexes and the pages to leave out, and the file to read the other pages from."""
    connection = readers[0]
    indexes = search_indexes(connection)
    omits = search_index.can_omit(connection, file)
    if not omits or indexes != search_index.rebuildable(connection, external=True):
        raise NeedsVacuum
    shadows = search_index.shadows_of(indexes)
    if (uses := page_uses.survey(readers, file, page_bytes, pages, shadows)) is None:
        raise NeedsVacuum
    kept = [table for table in page_uses.tables_of(connection) if table not in shadows]
    overflow = dict(row for rows in sqlite.share_out(readers, _overflow, kept) for row in rows)
    zeroed = cast(BinaryIO, _Zeroed(file, page_bytes, uses, overflow))
    return tuple(indexes), page_uses.omitted(uses) if indexes else b"", zeroed


def _overflow(reader: sqlite3.Connection, table: str) -> list[tuple[int, int]]:
    query = "SELECT pageno, payload FROM dbstat WHERE name = ? AND pagetype = 'overflow'"
    return reader.execute(query, [table]).fetchall()


def vacuum(path: str, into: str) -> bool:
    """Write a temporary copy afresh, and return whether that has removed every leftover.

    A plain VACUUM would renumber rows. Where only its own program can rewrite the database, the
    file is moved as it is.
    """
    writer = sqlite.last_writer_of(path)
    with closing(sqlite.connect(path, "rw")) as connection:
        connection.execute("PRAGMA secure_delete = ON")
        filled = [search_index.fill(connection, i, writer) for i in search_indexes(connection)]
        uses_wal = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        try:
            connection.execute("VACUUM INTO ?", [into])
            is_written = True
        except sqlite3.Error as error:
            if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:  # else an unknown collation
                raise
            is_written = False
    if not is_written:
        os.replace(path, into)
    elif uses_wal:
        with closing(sqlite.connect(into, "rw")) as written:
            written.execute("PRAGMA journal_mode = WAL")
    sqlite.set_last_writer(into, writer)
    return is_written and all(filled)


class _Zeroed(io.RawIOBase):
    """A database's file with zeros wherever SQLite would not look. It is read by whole pages."""

    def __init__(
        self, file: BinaryIO, page_bytes: int, uses: bytes, overflow: dict[int, int]
    ) -> None:
        """`overflow` gives the bytes of content on each page that continues a long row."""
        self._file, self._page_bytes, self._uses, self._overflow = file, page_bytes, uses, overflow
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = self._file.seek(offset, whence)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data, page_bytes = bytearray(self._file.read(size)), self._page_bytes
        first, self._position = self._position // page_bytes + 1, self._position + len(data)
        for number, at in enumerate(range(0, len(data) - page_bytes + 1, page_bytes), first):
            page = memoryview(data)[at : at + page_bytes]
            for start, end in self._unused(number, page):
                if start < end <= page_bytes:
                    page[start:end] = bytes(end - start)
        return bytes(data)

    def _unused(self, number: int, page: memoryview) -> Iterator[tuple[int, int]]:
        """The layouts are those of https://www.sqlite.org/fileformat.html."""
        use, size = self._uses[number - 1], len(page)
        if use == page_uses.FREE_LEAF:
            yield 0, size
        elif use == page_uses.FREE_TRUNK:
            yield 8 + 4 * struct.unpack_from(">I", page, 4)[0], size
        elif number in self._overflow:
            if not any(page[:4]):  # No page follows it, so the row ends here.
                yield 4 + self._overflow[number], size
        elif use == page_uses.KEPT:
            yield from _unused_in_tree(page, _FILE_HEADER_BYTES if number == 1 else 0)


def _unused_in_tree(page: memoryview, header_at: int) -> Iterator[tuple[int, int]]:
    """Yield the gap in front of the cells, and each free block between them without its link."""
    kind, block, cells, content = struct.unpack_from(">BHHH", page, header_at)
    if kind not in _HEADER_BYTES:
        return
    end = content or 65536
    yield header_at + _HEADER_BYTES[kind] + 2 * cells, end
    while end <= block <= len(page) - 4:
        following, length = struct.unpack_from(">HH", page, block)
        end = block + max(length, 4)
        yield block + 4, end
        block = following
