"""Searching the rows of stored SQLite databases."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ark.content.page_reader import PageReader
from ark.content.search_index import shadows_of
from ark.content.spill import Spill
from ark.content.sqlite import quoted
from ark.content.stored_database import open_pages
from ark.errors import Unreadable
from ark.repository.model import Node
from ark.repository.repo import Repository
from ark.search.match import InFile
from ark.search.needle import Needle
from ark.search.row_order import RowOrder

if TYPE_CHECKING:
    import apsw

Row = Mapping[str, str]  # without its NULLs
Cells = Sequence[bytes | None]
# Nearly every snapshot has another version of a busy database, and each costs as much to read as
# the first. So older versions are read only up to this many bytes in all.
OLDER_VERSIONS_BYTES = 100 * 10**6


class Allowance:
    """Decides which versions of the databases are read whole. Ask it newest first."""

    def __init__(self, *, unlimited: bool) -> None:
        self._unlimited, self._left_bytes = unlimited, OLDER_VERSIONS_BYTES
        self._decided: dict[str, dict[tuple[bytes, ...], bool]] = {}  # by place and page map

    def admits(self, place: str, node: Node) -> bool:
        versions = self._decided.setdefault(place, {})
        if node.chunks not in versions:
            is_free = self._unlimited or not versions
            versions[node.chunks] = is_free or node.size <= self._left_bytes
            if versions[node.chunks] and not is_free:
                self._left_bytes -= node.size
        return versions[node.chunks]


class Tables:
    """Reads any value as text. Bytes that are not valid in the database's encoding are replaced."""

    def __init__(self, connection: apsw.Connection, order: RowOrder) -> None:
        self._connection, self._order = connection, order
        self._encoding = str(connection.pragma("encoding"))
        query = "SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"
        self._roots: dict[str, int] = dict(connection.execute(query))  # 0 for a virtual table

    def names(self) -> list[str]:
        """List the tables that hold rows. A virtual table keeps its rows in ordinary ones."""
        indexes = shadows_of(name for name, root in self._roots.items() if not root)
        return [name for name, root in self._roots.items() if root and name not in indexes]

    def columns(self, table: str) -> list[str]:
        rows = self._connection.execute(f"PRAGMA table_info({quoted(table)})")
        return [str(row[1]) for row in rows]

    def rows(self, table: str, columns: Sequence[str], key: str, value: str) -> Iterator[Row]:
        """Yield the rows that have the value in the column `key`."""
        query = f"SELECT {_as_blobs(columns)} FROM {quoted(table)} WHERE {key} = ?"
        for cells in self._connection.execute(query, [value]) if columns else ():
            yield self._row(columns, cells)

    def all_rows(self, table: str) -> Iterator[Row]:
        columns = self.columns(table)
        return (self._row(columns, cells) for cells in self._scan(table, columns))

    def rows_with(
        self,
        table: str,
        columns: Sequence[str],
        needle: Needle,
        passes_over: Callable[[str], bool] | None = None,
    ) -> Iterator[Row]:
        """Yield at least the rows in which one of the columns holds the text.

        `passes_over` is asked about the value of each row's first column.
        """
        encoding = self._encoding
        blank = " ".encode(encoding)
        for cells in self._scan(table, columns):
            if passes_over and passes_over((cells[0] or b"").decode(encoding, "replace")):
                continue
            data = blank.join(filter(None, cells))
            if encoding != "UTF-8":
                data = data.decode(encoding, "replace").encode()
            if needle.may_be_in(data):
                yield self._row(columns, cells)

    def find(self, needle: Needle, tables: Iterable[str]) -> InFile | None:
        """Find the first match in those tables."""
        for table in tables:
            for row in self.rows_with(table, self.columns(table), needle):
                if passage := next(filter(None, map(needle.find, row.values())), None):
                    return InFile(passage, f"table {table}")
        return None

    def _row(self, columns: Sequence[str], cells: Cells) -> Row:
        named = zip(columns, cells, strict=True)
        return {name: c.decode(self._encoding, "replace") for name, c in named if c is not None}

    def _scan(self, table: str, columns: Sequence[str]) -> Iterator[Cells]:
        if not columns:
            return
        execute, source = self._connection.execute, quoted(table)
        has_rowids = self._roots.get(table) and "_rowid_" not in map(str.lower, columns)
        ranges = self._order.ranges(self._roots[table]) if has_rowids else None
        if ranges is None:
            yield from execute(f"SELECT {_as_blobs(columns)} FROM {source}")
            return
        query = f"SELECT _rowid_, {_as_blobs(columns)} FROM {source} WHERE _rowid_ BETWEEN ? AND ?"
        failure = None  # One lost chunk must not hide the rows in all the others.
        for first, last in ranges:
            try:
                for row in execute(query, (first, last)):
                    yield row[1:]
                    if row[0] == last:
                        break  # To learn that no row follows, SQLite would fetch the next page.
            except Unreadable as error:
                failure = error
        if failure:
            raise failure


def _as_blobs(columns: Sequence[str]) -> str:
    return ", ".join(f"CAST({quoted(name)} AS BLOB)" for name in columns)


@contextmanager
def open_tables(repository: Repository, node: Node) -> Iterator[Tables]:
    # The rows are read chunk by chunk, so a spill would cost more than it saves.
    pages = PageReader(repository.chunks, node.content, Spill(None))
    with open_pages(pages) as connection:
        yield Tables(connection, RowOrder(repository.chunks, pages))
