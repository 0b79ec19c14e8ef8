"""Reading a database without what is left over from its deleted rows.

SQLite leaves a deleted row in free pages, in the unused parts of other pages, and in search
indexes. After an erase, a backup must not store those again. The live file is never written to:
its indexes are left out, and its unused bytes are read as zeros.
"""

from __future__ import annotations

import io
import os
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import BinaryIO, cast

from ark.content import btree, search_index, sqlite, trigrams


class NeedsVacuum(Exception):
    """This database's leftovers cannot be passed over, so a copy of it must be rewritten."""


def indexes_to_omit(connection: sqlite3.Connection, file: BinaryIO) -> tuple[str, ...]:
    """Name all the search indexes, since each holds words of deleted rows."""
    indexes = search_index.definitions(connection)
    obstacles = (search_index.obstacle(connection, *index) for index in indexes.items())
    if not search_index.can_omit(connection, file) or any(obstacles):
        raise NeedsVacuum
    return tuple(indexes)


def hide(
    walker: btree.Walker, roots: list[int], omits_the_rest: bool, pause: Callable[[], None]
) -> tuple[btree.Layout, BinaryIO]:
    """Return the pages beneath the roots, and a file that has zeros for all else."""
    file, page_bytes = walker.file, walker.page_bytes
    try:
        layout = walker.walk(roots, btree.Layout(), pause)
    except btree.Malformed:
        raise NeedsVacuum from None
    used_bytes = _last_overflow_pages(layout, walker.chain_bytes, page_bytes)
    if not omits_the_rest:  # Then the free list comes back as it is stored.
        used_bytes |= _free_list_trunks(file, page_bytes, layout.uses)
    return layout, cast(BinaryIO, _Zeroed(file, page_bytes, layout.uses, used_bytes))


def _last_overflow_pages(
    layout: btree.Layout, chain_bytes: dict[int, int], page_bytes: int
) -> dict[int, int]:
    """Return the bytes in use on each page on which a long row ends."""
    links_of, used_bytes = layout.links_of(), {}
    for page, size in chain_bytes.items():
        while following := links_of(page):
            page, size = -following[0], size - (page_bytes - 4)
        used_bytes[page] = 4 + size
    return used_bytes


def _free_list_trunks(file: BinaryIO, page_bytes: int, uses: bytes) -> dict[int, int]:
    """Return the bytes in use on each page that lists free ones."""
    file.seek(0)
    (trunk,) = struct.unpack_from(">I", file.read(btree.FILE_HEADER_BYTES), 32)
    used_bytes: dict[int, int] = {}
    while trunk:
        if trunk > len(uses) or uses[trunk - 1] or trunk in used_bytes:
            raise NeedsVacuum
        file.seek((trunk - 1) * page_bytes)
        following, leaves = struct.unpack(">II", file.read(8))
        used_bytes[trunk], trunk = 8 + 4 * leaves, following
    return used_bytes


def vacuum(path: str, into: str) -> bool:
    """Write a temporary copy afresh, and return whether that has removed every leftover.

    A plain VACUUM would renumber rows. Where only its own program can rewrite the database, the
    file is moved as it is.
    """
    writer = sqlite.last_writer_of(path)
    with closing(sqlite.connect(path, "rw")) as connection:
        connection.execute("PRAGMA secure_delete = ON")
        filled = [_refill(connection, i, writer) for i in search_index.search_indexes(connection)]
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


def _refill(connection: sqlite3.Connection, index: str, last_writer: int) -> bool:
    """Fill the index anew as the SQLite that filled it would, or return False if Ark cannot."""
    try:
        rule = trigrams.rule_of(connection, index, last_writer)
        connection.execute(search_index.rebuild_statement(index))
        for trigram in trigrams.indexes_in(connection):
            if trigram.name == index:
                trigram.index_all_as(rule)
    except sqlite3.OperationalError as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:
            raise
        return False
    return True


class _Zeroed(io.RawIOBase):
    """A database's file with zeros wherever SQLite would not look. It is read by whole pages."""

    def __init__(
        self, file: BinaryIO, page_bytes: int, uses: bytes, used_bytes: dict[int, int]
    ) -> None:
        """`used_bytes` names the pages of which only the first bytes are in use."""
        self._file, self._page_bytes, self._uses, self._used_bytes = (
            file,
            page_bytes,
            uses,
            used_bytes,
        )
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
        if number in self._used_bytes:
            yield self._used_bytes[number], len(page)
        elif not self._uses[number - 1]:
            yield 0, len(page)
        elif self._uses[number - 1] == btree.TREE:
            yield from _unused_in_tree(page, btree.FILE_HEADER_BYTES if number == 1 else 0)


def _unused_in_tree(page: memoryview, header_at: int) -> Iterator[tuple[int, int]]:
    """Yield the gap in front of the cells, and each free block between them without its link."""
    kind, block, cells, content = struct.unpack_from(">BHHH", page, header_at)
    end = content or 65536
    yield header_at + btree.HEADER_BYTES[kind] + 2 * cells, end
    while end <= block <= len(page) - 4:
        following, length = struct.unpack_from(">HH", page, block)
        end = block + max(length, 4)
        yield block + 4, end
        block = following
