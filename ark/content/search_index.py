"""Leaving FTS5 indexes and free pages out of a snapshot, and rebuilding them afterwards."""

from __future__ import annotations

import re
import sqlite3
import struct
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import BinaryIO

from ark.content import page_uses, sqlite, trigrams
from ark.content.sqlite import quoted

_TABLE_LEAF, _INDEX_LEAF = 0x0D, 0x0A
_SHADOWS = {"_data": _TABLE_LEAF, "_idx": _INDEX_LEAF}
_FTS5 = re.compile(r"\busing\s+fts5\s*\(", re.IGNORECASE)
# With these options the rows that the index was built from are absent, or may have changed.
_UNPROVABLE = re.compile(r"\b(content|contentless_\w+|locale)\s*=", re.IGNORECASE)
_SOURCE = re.compile(r"""\bcontent\s*=\s*['"]?(\w+)['"]?\s*[,)]""", re.IGNORECASE)


def rebuildable(connection: sqlite3.Connection, *, external: bool = False) -> list[str]:
    """List the FTS5 tables that a restore can fill again.

    With `external`, that includes an index of the rows of another table or view. It comes back as
    an index of all those rows, whichever it held before.
    """
    rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')")
    tables = dict(rows.fetchall())
    found = []
    for name, sql in tables.items():
        if (
            (sql or "").upper().startswith("CREATE VIRTUAL TABLE")
            and _FTS5.search(sql)
            and all(name + suffix in tables for suffix in _SHADOWS)
        ):
            # A bare connection has only the built-in tokenizers.
            with closing(sqlite3.connect(":memory:")) as bare:
                try:
                    bare.execute(sql)
                except sqlite3.Error:
                    continue
                # SQLite takes abbreviated options too, so only this shows whose table that is.
                has_rows = name + "_content" in tables and sqlite.columns(bare, name + "_content")
            source = _SOURCE.search(sql) if external else None
            if (has_rows and not _UNPROVABLE.search(sql)) or (source and source[1] in tables):
                found.append(name)
    return sorted(found)


def shadows_of(indexes: Iterable[str]) -> set[str]:
    """Name the tables that hold the indexes' own pages."""
    return {index + suffix for index in indexes for suffix in _SHADOWS}


def can_omit(connection: sqlite3.Connection, file: BinaryIO) -> bool:
    """Pointer maps and reserved bytes would have to be rebuilt too."""
    file.seek(0)
    return not file.read(100)[20] and not sqlite.pragma(connection, "auto_vacuum")


def pages_to_omit(
    readers: Sequence[sqlite3.Connection], file: BinaryIO, page_bytes: int, pages: int
) -> tuple[tuple[str, ...], bytes]:
    """The indexes to leave out, and a 1 for each of their pages and each free page."""
    indexes = rebuildable(readers[0]) if can_omit(readers[0], file) else []
    uses = indexes and page_uses.survey(readers, file, page_bytes, pages, shadows_of(indexes))
    return (tuple(indexes), page_uses.omitted(uses)) if uses else ((), b"")


def make_sound(path: str, indexes: Sequence[str], omitted: Sequence[int], page_bytes: int) -> None:
    """Make a file whose `omitted` pages are zeros into a sound database, with empty indexes.

    No row moves: each index gets empty root pages, and its other pages become the free list.
    """
    with closing(sqlite.connect(path, immutable=True)) as connection:
        root_of = dict(connection.execute("SELECT name, rootpage FROM sqlite_master").fetchall())
    roots = {root_of[index + end]: kind for index in indexes for end, kind in _SHADOWS.items()}
    with open(path, "r+b") as file:
        for page, kind in roots.items():
            file.seek((page - 1) * page_bytes)
            file.write(_root_page(kind, page_bytes))
        _write_free_list(file, [page for page in omitted if page not in roots], page_bytes)


def rebuild(path: str, indexes: Sequence[str]) -> str:
    """Fill the indexes of a database that `make_sound` has prepared.

    Returns "", or what to do where this SQLite cannot fill an index. The rows are whole either way.
    """
    with (
        sqlite.keeping_last_writer(path) as writer,
        closing(sqlite.connect(path, "rw")) as connection,
    ):
        journal_mode = connection.execute("PRAGMA journal_mode").fetchone()[0]
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("PRAGMA synchronous = OFF")
        unfilled = [index for index in indexes if not fill(connection, index, writer)]
        if journal_mode == "wal":
            connection.execute("PRAGMA journal_mode = WAL")
    if not unfilled:
        return ""
    statements = " ".join(_fill_statement(index) + ";" for index in unfilled)
    return (
        f"Every row is back, but this machine's SQLite ({sqlite3.sqlite_version}) cannot rebuild"
        f" the search index. With an SQLite that has FTS5 and its tokenizers, run: {statements}"
    )


def _root_page(kind: int, page_bytes: int) -> bytes:
    """That of an empty index. Some builds of SQLite let no statement write these tables."""
    # Cells of %_data: size, rowid, record. Row 1 is the averages, and row 10 the structure.
    averages, structure = bytes([3, 1, 3, 0, 12]), bytes([10, 10, 3, 0, 26]) + bytes(7)
    cells = [averages, structure] if kind == _TABLE_LEAF else []
    content = b"".join(cells)
    start = page_bytes - len(content)
    head = struct.pack(">BHHHB", kind, 0, len(cells), start % 65536, 0)
    pointers = struct.pack(">HH", start, start + len(averages)) if cells else b""
    return (head + pointers).ljust(start, b"\0") + content


def _fill_statement(index: str) -> str:
    return f"INSERT INTO {quoted(index)}({quoted(index)}) VALUES ('rebuild')"


def fill(connection: sqlite3.Connection, index: str, last_writer: int) -> bool:
    """Fill the index as the SQLite that filled it before would, or return False if Ark cannot."""
    try:
        trigram = next((t for t in trigrams.indexes_in(connection) if t.name == index), None)
        rowids = list(trigram.rows_with_nul()) if trigram else []
        rule = trigram.newest_rule(rowids) if trigram else None
        connection.execute(_fill_statement(index))
        if trigram:
            trigram.index_all_as(rule or trigrams.AtNul.of_version(last_writer), rowids)
    except sqlite3.OperationalError as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:
            raise
        return False
    return True


def _write_free_list(file: BinaryIO, pages: list[int], page_bytes: int) -> None:
    group = page_bytes // 4 - 7  # a trunk and its leaves; SQLite leaves the last six slots unused
    for start in range(0, len(pages), group):
        trunk, *leaves = pages[start : start + group]
        following = pages[start + group] if start + group < len(pages) else 0
        file.seek((trunk - 1) * page_bytes)
        file.write(struct.pack(f">II{len(leaves)}I", following, len(leaves), *leaves))
    file.seek(32)
    file.write(struct.pack(">II", pages[0] if pages else 0, len(pages)))
