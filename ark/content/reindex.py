"""Building the search indexes that a snapshot left out.

One connection indexes on one core. So ranges of rows are indexed side by side, each in a temporary
database, and segments.py joins the results. All of that runs on apsw's SQLite, which has FTS5 on
every platform. Nothing else has the database open meanwhile, but to read it without locks.
"""

from __future__ import annotations

import errno
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import apsw

from ark.content import btree, search_index, sqlite, trigrams
from ark.content.segments import Joiner
from ark.content.sqlite import quoted
from ark.repository import threads

# Each part ends as one segment, and each further segment slows a search a little.
MOST_PARTS = max(4, threads.CORES)
LEAST_ROWS_IN_A_PART = 500
# A part is merged once, at its end. Only a very large one merges on the way, to bound its memory.
_WHILE_FILLING = {"automerge": 0, "crisismerge": 256}
_FLAGS = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI
_ROOT_KINDS = {"_data": btree.TABLE_LEAF, "_idx": btree.INDEX_LEAF}


class _Index(NamedTuple):
    name: str
    create: str  # This makes a like index that keeps no copy of the text.
    fill: str  # This indexes the rows between two rowids.
    ranges: list[tuple[int, int]]
    rule: Callable[[], trigrams.AtNul]


class _Part(NamedTuple):
    of: _Index
    rowids: tuple[int, int]
    path: str


def make_sound(path: str, indexes: Sequence[str], omitted: Sequence[int], page_bytes: int) -> None:
    """Make a file whose `omitted` pages are zeros into a sound database, with empty indexes.

    No row moves: each index gets empty root pages, and its other pages become the free list.
    """
    with closing(sqlite.connect(path, immutable=True)) as connection:
        root_of = dict(connection.execute("SELECT name, rootpage FROM sqlite_master").fetchall())
    roots = {root_of[index + end]: kind for index in indexes for end, kind in _ROOT_KINDS.items()}
    with open(path, "r+b") as file:
        for page, kind in roots.items():
            file.seek((page - 1) * page_bytes)
            file.write(_root_page(kind, page_bytes))
        _write_free_list(file, [page for page in omitted if page not in roots], page_bytes)


def _root_page(kind: int, page_bytes: int) -> bytes:
    """Return the root page of one of an empty index's two tables."""
    # Cells of %_data: size, rowid, record. Row 1 is the averages, and row 10 the structure.
    averages, structure = bytes([3, 1, 3, 0, 12]), bytes([10, 10, 3, 0, 26]) + bytes(7)
    cells = [averages, structure] if kind == btree.TABLE_LEAF else []
    content = b"".join(cells)
    start = page_bytes - len(content)
    head = struct.pack(">BHHHB", kind, 0, len(cells), start % 65536, 0)
    pointers = struct.pack(">HH", start, start + len(averages)) if cells else b""
    return (head + pointers).ljust(start, b"\0") + content


def _write_free_list(file: BinaryIO, pages: list[int], page_bytes: int) -> None:
    group = page_bytes // 4 - 7  # a trunk and its leaves; SQLite leaves the last six slots unused
    for start in range(0, len(pages), group):
        trunk, *leaves = pages[start : start + group]
        following = pages[start + group] if start + group < len(pages) else 0
        file.seek((trunk - 1) * page_bytes)
        file.write(struct.pack(f">II{len(leaves)}I", following, len(leaves), *leaves))
    file.seek(32)
    file.write(struct.pack(">II", pages[0] if pages else 0, len(pages)))


@cache
def _stop_counting_memory() -> None:
    """SQLite counts its memory under one lock, for which the threads would keep waiting.

    That can be switched off only while it is not in use.
    """
    if not apsw.connections():
        apsw.shutdown()
        apsw.config(apsw.SQLITE_CONFIG_MEMSTATUS, False)
        apsw.initialize()


def rebuild(path: str, names: Sequence[str]) -> str:
    """Fill the indexes of a database that `make_sound` has prepared.

    Returns "", or what to do where Ark cannot fill an index. The rows are whole either way.
    """
    _stop_counting_memory()
    beside = tempfile.TemporaryDirectory(
        prefix=".ark-", dir=Path(path).parent, ignore_cleanup_errors=True
    )
    failures: dict[str, str] = {}
    with _disk_faults(), sqlite.keeping_last_writer(path) as writer, beside as folder:
        indexes = []
        for name in names:
            with _noting_failure(name, failures):
                indexes.append(_describe(path, name, writer))
        ranges = [(index, rowids) for index in indexes for rowids in index.ranges]
        parts = [_Part(*each, f"{folder}/{number}") for number, each in enumerate(ranges)]

        def fill(part: _Part) -> None:
            with _noting_failure(part.of.name, failures):
                _fill_part(path, part)

        # The slowest parts go first, so that the quick ones even out the cores' loads.
        slowest_first = sorted(parts, key=lambda part: not trigrams.is_trigram(part.of.create))
        list(threads.in_parallel(fill, slowest_first, threads.CORES))
        _join(path, [index for index in indexes if index.name not in failures], parts)
    if not failures:
        return ""
    statements = " ".join(search_index.rebuild_statement(name) + ";" for name in sorted(failures))
    return (
        f"Every row is back, but Ark could not rebuild the search index ({min(failures.values())})."
        f" With an SQLite that has FTS5 and its tokenizers, run: {statements}"
    )


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except apsw.FullError:
        raise OSError(errno.ENOSPC, "there is no room to rebuild its search index") from None
    except apsw.Error as error:
        raise OSError(errno.EIO, f"its search index could not be rebuilt: {error}") from None


@contextmanager
def _noting_failure(index: str, failures: dict[str, str]) -> Iterator[None]:
    """One row that cannot be indexed must not keep all the others from coming back."""
    try:
        yield
    except (apsw.FullError, apsw.IOError):
        raise
    except (apsw.Error, sqlite3.Error) as error:
        failures[index] = str(error)


def _open_part(path: str, source: str) -> apsw.Connection:
    """Open a new database, with the one whose rows it is to index attached as "source"."""
    address = sqlite.address(source, "ro", immutable=True)
    with closing(apsw.Connection(address, _FLAGS)) as reader:
        encoding = reader.pragma("encoding")
    connection = apsw.Connection(path, _FLAGS)
    for name, value in {"encoding": encoding, "journal_mode": "off", "synchronous": "off"}.items():
        connection.pragma(name, value)
    connection.execute("ATTACH ? AS source", (address,))
    return connection


def _describe(path: str, name: str, last_writer: int) -> _Index:
    with closing(_open_part(":memory:", path)) as probe:
        create = probe.execute("SELECT sql FROM source.sqlite_master WHERE name = ?", (name,)).get
        source = search_index.source_of(create)
        if not source:
            create = f"{create.rstrip().removesuffix(')')}\n, content = '')"
        probe.execute(create)
        names = list(map(quoted, sqlite.columns(probe, name)))
        table, rowid = map(quoted, source or (f"{name}_content", "id"))
        cells = names if source else [f"c{number}" for number in range(len(names))]
        if trigrams.is_trigram(create) and probe.pragma("encoding") == "UTF-8":
            cells = [
                f"iif(instr(CAST({cell} AS BLOB), x'00'),"
                f" CAST(as_tokenized(CAST({cell} AS BLOB)) AS TEXT), {cell})"
                for cell in cells
            ]
        fill = (
            f"INSERT INTO main.{quoted(name)} (rowid, {', '.join(names)})"
            f" SELECT {rowid}, {', '.join(cells)} FROM source.{table}"
            f" WHERE {rowid} BETWEEN ? AND ? ORDER BY {rowid}"
        )
        rule = cache(partial(_rule_of, path, name, last_writer))
        return _Index(name, create, fill, _ranges(probe, name), rule)


def _ranges(probe: apsw.Connection, name: str) -> list[tuple[int, int]]:
    """Divide all possible rowids into ranges that held about equally many of the index's rows."""
    rowids = []
    if sqlite.columns(probe, f"{name}_docsize", "source"):
        listed = probe.execute(f"SELECT id FROM source.{quoted(name + '_docsize')} ORDER BY id")
        rowids = [rowid for (rowid,) in listed]
    step = max(LEAST_ROWS_IN_A_PART, -(-len(rowids) // MOST_PARTS))
    starts = rowids[step::step]
    return list(zip([-(2**63), *starts], [*(s - 1 for s in starts), 2**63 - 1], strict=True))


def _rule_of(path: str, name: str, last_writer: int) -> trigrams.AtNul:
    with closing(sqlite.connect(path, immutable=True)) as connection:
        return trigrams.rule_of(connection, name, last_writer)


def _fill_part(path: str, part: _Part) -> None:
    index, table = part.of, quoted(part.of.name)

    def as_tokenized(*text: Any) -> bytes:
        return index.rule().read(*text)

    with closing(_open_part(part.path, path)) as connection:
        connection.create_scalar_function("as_tokenized", as_tokenized, 1)
        connection.execute(index.create)
        command = f"INSERT INTO main.{table} ({table}, rank) VALUES (?, ?)"
        connection.executemany(command, _WHILE_FILLING.items())
        connection.execute(index.fill, part.rowids)
        connection.execute(command, ("optimize", None))


def _join(path: str, indexes: Sequence[_Index], parts: Sequence[_Part]) -> None:
    with closing(apsw.Connection(path)) as connection:
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        journal_mode = connection.pragma("journal_mode")
        connection.pragma("journal_mode", "off")
        connection.pragma("synchronous", "off")
        for index in indexes:
            joiner = Joiner(connection, index.name)
            for part in (part for part in parts if part.of is index):
                connection.execute("ATTACH ? AS part", (part.path,))
                joiner.add_part()
                _take_sizes(connection, part)
                connection.execute("DETACH part")
                Path(part.path).unlink()
            joiner.finish()
        if journal_mode == "wal":
            connection.pragma("journal_mode", "wal")


def _take_sizes(connection: apsw.Connection, part: _Part) -> None:
    """Bring the rows' counts of tokens up to date. They differ only where an erase edited rows."""
    if sqlite.columns(connection, name := f"{part.of.name}_docsize"):
        ours, theirs = f"main.{quoted(name)}", f"part.{quoted(name)}"
        gone = f"id BETWEEN ? AND ? AND id NOT IN (SELECT id FROM {theirs})"
        connection.execute(f"DELETE FROM {ours} WHERE {gone}", part.rowids)
        connection.execute(
            f"REPLACE INTO {ours} SELECT id, sz FROM {theirs} AS new"
            f" WHERE sz IS NOT (SELECT sz FROM {ours} WHERE id = new.id)"
        )
