"""Keeping a trigram index valid for the SQLite that owns it, which need not be Ark's.

Before 3.48, FTS5's trigram tokenizer stops at a NUL. Since then it passes over the NUL and goes on.
Hermes begins each message that has an image with a NUL, and an index of such a row fails the
integrity check of the other kind of SQLite, which cannot delete the row from it either.

Every SQLite indexes a text without NULs alike. So Ark gets either result by handing the index the
text as that kind of SQLite would read it. How a row was indexed shows in its count of tokens, which
FTS5 keeps in the table T_docsize. A snapshot holds that table even when it leaves the index out.
"""

from __future__ import annotations

import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from enum import Enum
from functools import cache

from ark.content.btree import read_varints
from ark.content.sqlite import code_of, columns, quoted

SKIPS_FROM_VERSION = 3_048_000
_TRIGRAM = re.compile(r"""\busing\s+fts5\b.*\btokenize\s*=[\s'"]*trigram\b""", re.I | re.DOTALL)
_UNINDEXED = re.compile(r"(\w+)\W+unindexed\b", re.IGNORECASE)


class AtNul(Enum):
    """What a trigram tokenizer does at a NUL."""

    STOPS = "stops"
    SKIPS = "skips"

    @classmethod
    def of_version(cls, number: int) -> AtNul:
        return cls.SKIPS if number >= SKIPS_FROM_VERSION else cls.STOPS

    def read(self, text: bytes) -> bytes:
        return text.partition(b"\0")[0] if self is AtNul.STOPS else text.replace(b"\0", b"")


@cache
def own() -> AtNul:
    """Try what the standard library's SQLite does."""
    with closing(sqlite3.connect(":memory:")) as bare:
        bare.execute("CREATE VIRTUAL TABLE probe USING fts5(text, tokenize = 'trigram')")
        bare.execute("INSERT INTO probe VALUES (?)", ["\0abc"])
        return AtNul.SKIPS if bare.execute("SELECT 1 FROM probe('abc')").fetchone() else AtNul.STOPS


def is_trigram(sql: str) -> bool:
    return bool(_TRIGRAM.search(sql))


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    """Pass over what this build of SQLite cannot do, but not over damage or a failing disk."""
    try:
        yield
    except sqlite3.Error as error:
        if code_of(error) != sqlite3.SQLITE_ERROR:
            raise


def _tokens(text: bytes) -> int:
    return max(len(text.decode("utf-8", "replace")) - 2, 0)


class TrigramIndex:
    """An FTS5 table with the trigram tokenizer. The caller holds the transaction for a change."""

    def __init__(self, connection: sqlite3.Connection, name: str, sql: str) -> None:
        self._connection, self.name, self._table = connection, name, quoted(name)
        self._columns = list(map(quoted, columns(connection, name)))
        unindexed = set(map(quoted, _UNINDEXED.findall(sql)))
        self._indexed = [n for n, column in enumerate(self._columns) if column not in unindexed]
        self.has_own_rows = "c0" in columns(connection, f"{name}_content")

    def rows_with_nul(self) -> Iterator[int]:
        """Yield their ids, the newest first. This reads every row that it passes."""
        tests = (f"instr(CAST({self._columns[n]} AS BLOB), x'00')" for n in self._indexed)
        query = f"SELECT rowid FROM {self._table} WHERE {' OR '.join(tests)} ORDER BY rowid DESC"
        with closing(self._connection.execute(query)) as rows:
            yield from (rowid for (rowid,) in rows)

    def _texts(self, rowid: int) -> list[bytes | None]:
        cells = ", ".join(f"CAST({column} AS BLOB)" for column in self._columns)
        query = f"SELECT {cells} FROM {self._table} WHERE rowid = ?"
        return [text for row in self._connection.execute(query, [rowid]) for text in row]

    def _indexed_as(self, rowid: int, texts: Sequence[bytes | None]) -> AtNul | None:
        """Return None for a row that is not in the index, or that every SQLite indexes alike."""
        query = f"SELECT sz FROM {quoted(self.name + '_docsize')} WHERE id = ?"
        for number in self._indexed if texts else ():
            if b"\0" in (text := texts[number] or b""):
                before_nul = _tokens(AtNul.STOPS.read(text))
                if before_nul < _tokens(AtNul.SKIPS.read(text)):
                    for (sizes,) in self._connection.execute(query, [rowid]).fetchall():
                        tokens = dict(enumerate(read_varints(sizes))).get(number, 0)
                        return AtNul.SKIPS if tokens > before_nul else AtNul.STOPS
        return None

    def newest_rule(self, rowids: Iterable[int]) -> AtNul | None:
        """Tell how the first of these rows that shows it was indexed."""
        return next(filter(None, (self._indexed_as(n, self._texts(n)) for n in rowids)), None)

    def index_as(self, rowid: int, wanted: AtNul | None, *, keep_nul: bool = True) -> None:
        """Index the row as an SQLite with that rule would have. None keeps the row's own rule.

        Without `keep_nul`, an index that has its own copy of the row keeps the text as it was
        read, which then passes the check of every SQLite.
        """
        texts = self._texts(rowid)
        present = self._indexed_as(rowid, texts)
        if present is None:
            return
        wanted = wanted or present
        if present is wanted and (keep_nul or not self.has_own_rows):
            return
        if self.has_own_rows:
            self._reindex_own_row(rowid, texts, present, wanted, keep_nul)
            return
        names, marks = ", ".join(self._columns), ", CAST(? AS TEXT)" * len(texts)
        insert = f"INSERT INTO {self._table} ({self._table}, rowid, {names}) VALUES (?, ?{marks})"
        for command, rule in (("delete", present), (None, wanted)):
            self._connection.execute(insert, [command, rowid, *(t and rule.read(t) for t in texts)])

    def _reindex_own_row(
        self,
        rowid: int,
        texts: Sequence[bytes | None],
        present: AtNul,
        wanted: AtNul,
        keep_nul: bool,
    ) -> None:
        """FTS5 finds the tokens to delete by reading its copy, so that must give the old ones."""
        run, copies = self._connection.execute, quoted(f"{self.name}_content")
        changing = {n: text for n in self._indexed if b"\0" in (text := texts[n] or b"")}
        types = {
            n: run(f"SELECT typeof(c{n}) FROM {copies} WHERE id = ?", [rowid]).fetchone()[0]
            for n in changing
        }

        def set_copy(values: Iterable[bytes]) -> None:
            if sys.version_info >= (3, 12):  # Apple's SQLite guards such tables unless told not to.
                self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, False)
            cells = ", ".join(f"c{n} = CAST(? AS {types[n]})" for n in changing)
            run(f"UPDATE {copies} SET {cells} WHERE id = ?", [*values, rowid])

        if present is wanted:
            with _unless_unsupported():  # The row is valid for its own SQLite as it is.
                set_copy(map(present.read, changing.values()))
            return
        if keep_nul or present is not own():
            set_copy(map(present.read, changing.values()))
        cells = ", ".join(f"{self._columns[n]} = CAST(? AS TEXT)" for n in changing)
        update = f"UPDATE {self._table} SET {cells} WHERE rowid = ?"
        run(update, [*map(wanted.read, changing.values()), rowid])
        if keep_nul:
            set_copy(changing.values())

    def index_all_as(self, wanted: AtNul | None, *, keep_nul: bool = True) -> None:
        """This makes its own transaction."""
        self._connection.execute("BEGIN")
        try:
            for rowid in sorted(self.rows_with_nul()):
                self.index_as(rowid, wanted, keep_nul=keep_nul)
            self._connection.execute("COMMIT")
        finally:
            self._connection.rollback()


def indexes_in(connection: sqlite3.Connection) -> list[TrigramIndex]:
    """List the trigram indexes that count their rows' tokens, and that this SQLite can read."""
    if connection.execute("PRAGMA encoding").fetchone()[0] != "UTF-8":
        return []  # The bytes of such a text are not those that the tokenizer is given.
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
    found = []
    for name, sql in connection.execute(query).fetchall():
        if is_trigram(sql) and columns(connection, f"{name}_docsize"):
            with _unless_unsupported():
                connection.execute(f"SELECT * FROM {quoted(name)} LIMIT 1").fetchall()
                found.append(TrigramIndex(connection, name, sql))
    return found


def rule_of(connection: sqlite3.Connection, index: str, last_writer: int) -> AtNul:
    """Tell how the SQLite that filled the index treats a NUL, by its rows or else its version."""
    named = (each for each in indexes_in(connection) if each.name == index)
    shown = (each.newest_rule(each.rows_with_nul()) for each in named)
    return next(shown, None) or AtNul.of_version(last_writer)
