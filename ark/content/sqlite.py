"""Opening and checking SQLite databases.

Closing any descriptor of a database drops this process's locks on it. So a file is opened before
the first connection and closed after the last, and its sidecars are not opened meanwhile.
"""

from __future__ import annotations

import os
import sqlite3
import sys
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeVar

from ark.repository import threads

T = TypeVar("T")
LOCK_WAIT_SECONDS = 5.0
_WRITER_OFFSET = 96  # of the version number in a database's header
SIDECARS = ("-wal", "-shm", "-journal")
_NOT_LOCAL = ("nfs", "cifs", "smb", "fuse", "9p", "virtiofs", "afp", "webdav", "ceph", "vboxsf")
# quick_check also reports rows that break a declared rule. Those pages are sound.
_NOT_STRUCTURE = ("NULL value in", "CHECK constraint", "non-", "NUMERIC value", "TEXT value")
# The endings of the tables in which FTS3, FTS4, FTS5 and R*Tree keep a virtual table.
_SHADOWS = (
    *("content", "docsize", "segdir", "segments", "stat", "config", "data", "idx"),
    *("node", "parent", "rowid"),
)


class Queryable(Protocol):
    """An open database: a file through sqlite3, or a stored one through apsw."""

    def execute(self, statement: str, values: Any = ..., /) -> Iterable[Any]: ...


def address(path: str | Path, mode: str, *, immutable: bool = False) -> str:
    """Return the URI by which SQLite opens the file."""
    plain = Path(path).absolute().as_uri().removeprefix("file://")
    # SQLite takes the host of a Windows share only within the path.
    if not plain.startswith("/"):
        plain = f"//{plain}"
    return f"file://{plain}?mode={mode}{'&immutable=1' if immutable else ''}"


def connect(path: str | Path, mode: str = "ro", *, immutable: bool = False) -> sqlite3.Connection:
    # SQLite deletes the log beside an empty file, even for a reader. The log may be all there is.
    immutable = immutable or (mode == "ro" and os.path.isfile(path) and not os.path.getsize(path))
    uri = address(path, mode, immutable=immutable)
    connection = sqlite3.connect(
        uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = lambda raw: raw.decode("utf-8", "replace")
    # On macOS, a plain fsync ends in the drive's cache.
    connection.execute("PRAGMA fullfsync = ON")
    return connection


def uses_wal(file: BinaryIO) -> bool:
    """Read from the open file's header whether the database uses a write-ahead log."""
    file.seek(0)
    return file.read(20)[18:] == b"\2\2"


def last_writer(file: BinaryIO) -> int:
    """Read the version, such as 3040001, of the last SQLite that wrote the file's first page."""
    file.seek(_WRITER_OFFSET)
    return int.from_bytes(file.read(4))


def last_writer_of(path: str | Path) -> int:
    """This process must have no connection to the database."""
    with open(path, "rb") as file:
        return last_writer(file)


def set_last_writer(path: str | Path, version: int) -> None:
    """Nothing may have the database open. SQLite itself never reads this number."""
    with open(path, "r+b") as file:
        file.seek(_WRITER_OFFSET)
        file.write(version.to_bytes(4))


@contextmanager
def keeping_last_writer(path: str | Path) -> Iterator[int]:
    """Let a copy that Ark edits go on naming its own program's SQLite, as trigrams.py needs."""
    version = last_writer_of(path)
    yield version
    set_last_writer(path, version)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def columns(connection: Queryable, table: str, schema: str = "main") -> list[str]:
    """List a table's columns. A table that is not there has none."""
    return [row[1] for row in connection.execute(f"PRAGMA {schema}.table_info({quoted(table)})")]


def code_of(error: sqlite3.Error) -> int:
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    return code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def share_out(
    readers: Sequence[sqlite3.Connection],
    work: Callable[[sqlite3.Connection, str], T],
    tables: Sequence[str],
) -> Generator[T, None, None]:
    """`work` for each table, in order. All readers are busy at once, so must see one version.

    They are idle again once this has ended, or is closed.
    """
    if len(readers) == 1:
        yield from (work(readers[0], table) for table in tables)
        return
    idle = list(readers)

    def take_turn(table: str) -> T:
        reader = idle.pop()
        try:
            return work(reader, table)
        finally:
            idle.append(reader)

    with threads.pool(len(readers)) as pool:
        yield from pool.map(take_turn, tables)


def find_damage(*readers: sqlite3.Connection, but_for: Container[str] = ()) -> str | None:
    """Check the structure of each ordinary table. Virtual ones may need a missing extension."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    try:
        tables = [name for (name,) in readers[0].execute(query) if name not in but_for]
        with closing(share_out(readers, _damage_in, tables)) as findings:
            return next(filter(None, findings), None)
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        return str(error)


def _damage_in(reader: sqlite3.Connection, table: str) -> str | None:
    try:
        found = reader.execute(f"PRAGMA quick_check({quoted(table)})").fetchall()
    except sqlite3.Error as error:
        if code_of(error) != sqlite3.SQLITE_ERROR:  # else an unknown collation or function
            raise
        return None
    for (finding,) in found:
        if finding != "ok" and not finding.startswith(_NOT_STRUCTURE):
            return str(finding).splitlines()[-1]
    return None


def count_rows(reader: sqlite3.Connection) -> int:
    """Count the rows of all ordinary tables, without SQLite's own and those behind an index."""
    query = "SELECT name, rootpage > 0 FROM sqlite_master WHERE type = 'table'"
    tables = reader.execute(query).fetchall()
    shadows = {f"{name}_{end}" for name, stored in tables if not stored for end in _SHADOWS}
    # SQLite would count through an index, which may need a collation that only its program has.
    return sum(
        reader.execute(f"SELECT count(*) FROM {quoted(name)} NOT INDEXED").fetchone()[0]
        for name, stored in tables
        if stored and name not in shadows and not name.startswith("sqlite_")
    )


def on_local_disk(path: str) -> bool:
    if sys.platform == "linux":
        try:
            with open("/proc/self/mounts", errors="replace") as table:
                rows = [line.split() for line in table]
        except OSError:
            return False
        mounts = [(row[1].replace("\\040", " "), row[2]) for row in rows]
    else:
        import psutil

        try:
            drives = psutil.disk_partitions(all=True)
        except OSError:
            return False
        # Windows gives a mapped share the server's own type of file system.
        mounts = [(p.mountpoint, p.fstype) for p in drives if "remote" not in p.opts.split(",")]
    real = Path(os.path.realpath(path))
    holding = [mount for mount in reversed(mounts) if real.is_relative_to(mount[0])]
    if not holding:
        return False
    kind = max(holding, key=lambda mount: len(mount[0]))[1].lower()
    return not any(mark in kind for mark in _NOT_LOCAL)
