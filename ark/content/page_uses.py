"""Finding out what each page of a live SQLite database is used for."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Container, Iterable, Sequence
from typing import BinaryIO

from ark.content import sqlite

# The uses of a page. One with none of them is 0, as a pointer map is.
KEPT, INDEX, FREE_TRUNK, FREE_LEAF = range(1, 5)
_IS_OMITTED = bytes(use in (INDEX, FREE_TRUNK, FREE_LEAF) for use in range(256))


def tables_of(connection: sqlite3.Connection) -> list[str]:
    """Name every table and index that has pages, as SQLite's `dbstat` does."""
    query = "SELECT name FROM sqlite_master WHERE rootpage > 0"
    return [*(name for (name,) in connection.execute(query)), "sqlite_schema"]


def _pages_of(reader: sqlite3.Connection, table: str) -> str | None:
    query = "SELECT group_concat(pageno) FROM dbstat WHERE name = ?"
    numbers: str | None = reader.execute(query, [table]).fetchone()[0]
    return numbers


def survey(
    readers: Sequence[sqlite3.Connection],
    file: BinaryIO,
    page_bytes: int,
    pages: int,
    index_tables: Container[str],
) -> bytes | None:
    """Return one byte for each page with its use, or None where that cannot be told for sure."""
    uses = bytearray(pages + 1)  # by page number

    def claim(numbers: Iterable[int], use: int) -> bool:
        for number in numbers:
            if not 0 < number <= pages or uses[number]:
                return False
            uses[number] = use
        return True

    # In a damaged file an index or the free list can name a page that holds rows, and no check of
    # a single table shows it. So every table is walked, and no page may have two owners.
    try:
        tables = tables_of(readers[0])
        owned = list(sqlite.share_out(readers, _pages_of, tables))
    except sqlite3.Error as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:  # else this SQLite has no dbstat
            raise
        return None
    for table, numbers in zip(tables, owned, strict=True):
        use = INDEX if table in index_tables else KEPT
        if not numbers or not claim(map(int, numbers.split(",")), use):
            return None

    file.seek(0)
    (trunk,) = struct.unpack_from(">I", file.read(100), 32)
    while trunk:
        if not claim([trunk], FREE_TRUNK):
            return None
        file.seek((trunk - 1) * page_bytes)
        content = file.read(page_bytes)
        trunk, leaves = struct.unpack_from(">II", content)
        most = page_bytes // 4 - 2
        if leaves > most or not claim(struct.unpack_from(f">{leaves}I", content, 8), FREE_LEAF):
            return None
    return bytes(uses[1:])


def omitted(uses: bytes) -> bytes:
    """Return a 1 for each page that a restore can make again, and a 0 for each of the others."""
    return uses.translate(_IS_OMITTED)
