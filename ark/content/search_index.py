"""Deciding which FTS5 search indexes a snapshot can do without, and which pages that spares.

An index is left out only where the rows that it was built from are in the snapshot. reindex.py
builds it again.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from enum import StrEnum
from typing import BinaryIO, Literal, NamedTuple

from ark.content import btree, sqlite
from ark.content.sqlite import Queryable, quoted

# With "auto", smaller indexes are stored, so that their database comes back byte for byte.
LEAST_BYTES = 2**20
_LOCK_BYTE = 2**30  # SQLite never uses the page at this offset, nor has it on its free list.
_UNREACHED = bytes([1]) + bytes(255)
_ANY_FTS = re.compile(r"\busing\s+fts\d\b", re.IGNORECASE)
_FTS5 = re.compile(r"\busing\s+fts5\s*\(", re.IGNORECASE)
# With these options the rows that the index was built from are absent, or may have changed.
_UNPROVABLE = re.compile(r"\b(content|contentless_\w+|locale)\s*=", re.IGNORECASE)
_SOURCE = re.compile(r"""\bcontent\s*=\s*['"]?(\w+)['"]?\s*[,)]""", re.IGNORECASE)
_SOURCE_ROWID = re.compile(r"""\bcontent_rowid\s*=\s*['"]?(\w+)""", re.IGNORECASE)


class Reason(StrEnum):
    """Why an index is stored. Snapshots hold these words."""

    SETTING = "setting"
    SMALL = "small"
    FILE_FORMAT = "file-format"
    UNSUPPORTED = "unsupported"
    NO_ROWS = "no-rows"
    OUT_OF_STEP = "out-of-step"
    MALFORMED = "malformed"


class Policy(NamedTuple):
    setting: Literal["auto", "store", "rebuild"] = "store"
    # Whether a database's program indexes just what each index's external source holds. No query
    # short of a rebuild could show that, so it takes knowledge of the program.
    follows_sources: Callable[[sqlite3.Connection], bool] = lambda connection: False

    @property
    def mark(self) -> int:
        """A database's stamp ends in this, so that it is read again when the setting changes."""
        return ("store", "rebuild", "auto").index(self.setting)


class Choice(NamedTuple):
    rebuild: tuple[str, ...] = ()
    stored: tuple[tuple[str, str], ...] = ()  # Each other index, with its Reason.

    def storing_all(self, reason: Reason) -> Choice:
        return Choice((), tuple(sorted([*self.stored, *((i, reason.value) for i in self.rebuild)])))


class Source(NamedTuple):
    """The table or view whose rows an index with external content is of."""

    table: str
    rowid: str


def source_of(sql: str) -> Source | None:
    table, rowid = _SOURCE.search(sql), _SOURCE_ROWID.search(sql)
    return Source(table[1], rowid[1] if rowid else "rowid") if table else None


def definitions(connection: Queryable) -> dict[str, str]:
    """Return the statement that made each full-text index, by the index's name."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0 ORDER BY 1"
    return {name: sql for name, sql in connection.execute(query) if _ANY_FTS.search(sql)}


def search_indexes(connection: Queryable) -> list[str]:
    return list(definitions(connection))


def shadows_of(indexes: Iterable[str]) -> set[str]:
    """Name the tables that hold the indexes' own pages."""
    return {index + suffix for index in indexes for suffix in ("_data", "_idx")}


def rebuild_statement(index: str) -> str:
    return f"INSERT INTO {quoted(index)}({quoted(index)}) VALUES ('rebuild')"


def can_omit(connection: sqlite3.Connection, file: BinaryIO) -> bool:
    """Pointer maps and reserved bytes would have to be rebuilt too."""
    file.seek(0)
    return not file.read(100)[20] and not sqlite.pragma(connection, "auto_vacuum")


def choose(connection: sqlite3.Connection, file: BinaryIO, size: int, policy: Policy) -> Choice:
    """Choose by the schema and the rows. `pages_to_omit` may yet find a reason against it."""
    indexes = definitions(connection)
    everything = Choice(tuple(indexes))
    if not indexes or policy.setting == "store":
        return everything.storing_all(Reason.SETTING)
    if policy.setting == "auto" and size < LEAST_BYTES:
        return everything.storing_all(Reason.SMALL)
    if not can_omit(connection, file):
        return everything.storing_all(Reason.FILE_FORMAT)
    reasons = {}
    for name, sql in indexes.items():
        reason = obstacle(connection, name, sql)
        if not reason and (source := source_of(sql)):
            if not policy.follows_sources(connection):
                reason = Reason.NO_ROWS
            elif not _has_just_the_rows_of(connection, name, source):
                reason = Reason.OUT_OF_STEP
        if reason:
            reasons[name] = reason.value
    return Choice(tuple(name for name in indexes if name not in reasons), tuple(reasons.items()))


def obstacle(connection: sqlite3.Connection, name: str, sql: str) -> Reason | None:
    """Say what keeps a restore from filling the index, if anything does.

    An index with an external source comes back with all of that source's rows, whichever it held.
    """
    if not _FTS5.search(sql) or not all(sqlite.columns(connection, t) for t in shadows_of([name])):
        return Reason.UNSUPPORTED
    # A bare connection has only the built-in tokenizers.
    with closing(sqlite3.connect(":memory:")) as bare:
        try:
            bare.execute(sql)
        except sqlite3.Error:
            return Reason.UNSUPPORTED
        # SQLite takes abbreviated options too, so only this shows whose table that is.
        copies = f"{name}_content"
        has_rows = sqlite.columns(bare, copies) and sqlite.columns(connection, copies)
        names = sqlite.columns(bare, name)
    if source := source_of(sql):
        wanted = ", ".join(f"source.{quoted(column)}" for column in (source.rowid, *names))
        query = f"SELECT {wanted} FROM {quoted(source.table)} AS source LIMIT 0"
        return None if _answer(connection, query) is not None else Reason.NO_ROWS
    return None if has_rows and not _UNPROVABLE.search(sql) else Reason.NO_ROWS


def _answer(connection: sqlite3.Connection, query: str) -> list[tuple[int, ...]] | None:
    """Return None where a table, a column or a function of the database's program is missing."""
    try:
        return connection.execute(query).fetchall()
    except sqlite3.Error as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:
            raise
        return None


def _has_just_the_rows_of(connection: sqlite3.Connection, index: str, source: Source) -> bool:
    """FTS5 lists the rows that it has indexed in T_docsize, which a snapshot always holds."""
    sizes = quoted(f"{index}_docsize")
    counts = _answer(
        connection,
        f"SELECT count(*), count(indexed.id), (SELECT count(*) FROM {sizes})"
        f" FROM {quoted(source.table)} AS source"
        f" LEFT JOIN {sizes} AS indexed ON indexed.id = source.{quoted(source.rowid)}",
    )
    return counts is not None and len(set(counts[0])) == 1


def roots_without(connection: sqlite3.Connection, indexes: Iterable[str]) -> list[int]:
    """List the root page of everything in the database but those search indexes."""
    shadows = shadows_of(indexes)
    rows = connection.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage > 0")
    return [1, *(root for name, root in rows if name not in shadows)]


def pages_to_omit(layout: btree.Layout, page_bytes: int) -> bytes:
    """Return a 1 for each page that a walk from `roots_without` did not reach.

    Those are the indexes' pages and the free ones. Neither an index nor the free list is asked
    which pages it has, so damage there can never cost a page of rows.
    """
    omitted = bytearray(layout.uses.translate(_UNREACHED))
    if (locked := _LOCK_BYTE // page_bytes) < len(omitted):
        omitted[locked] = 0
    return bytes(omitted)
