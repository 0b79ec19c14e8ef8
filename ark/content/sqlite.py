"""Opening and checking SQLite databases.

Closing any descriptor of a database drops this process's locks on it. So a file is opened before
the first connection and closed after the last, and its sidecars are not opened meanwhile.
"""

from __future__ import annotations

import os
import sqlite3
import sys
from pathlib import Path

LOCK_WAIT_SECONDS = 5.0
SIDECARS = ("-wal", "-shm", "-journal")
_NOT_LOCAL = ("nfs", "cifs", "smb", "fuse", "9p", "virtiofs", "afp", "webdav", "ceph", "vboxsf")
# quick_check also reports rows that break a declared rule. Those pages are sound.
_NOT_STRUCTURE = ("NULL value in", "CHECK constraint", "non-", "NUMERIC value", "TEXT value")


def connect(path: str | Path, mode: str = "ro", *, immutable: bool = False) -> sqlite3.Connection:
    uri = f"{Path(path).absolute().as_uri()}?mode={mode}{'&immutable=1' if immutable else ''}"
    connection = sqlite3.connect(
        uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = lambda raw: raw.decode("utf-8", "replace")
    return connection


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def columns(connection: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    """Nothing, for a table that is not there."""
    return [row[1] for row in connection.execute(f"PRAGMA {schema}.table_info({quoted(table)})")]


def code_of(error: sqlite3.Error) -> int:
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    return code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def find_damage(connection: sqlite3.Connection) -> str | None:
    """Check the structure of each ordinary table. Virtual ones may need a missing extension."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    try:
        for (table,) in connection.execute(query).fetchall():
            try:
                found = connection.execute(f"PRAGMA quick_check({quoted(table)})").fetchall()
            except sqlite3.Error as error:
                if code_of(error) != sqlite3.SQLITE_ERROR:  # else an unknown collation or function
                    raise
                continue
            for (finding,) in found:
                if finding != "ok" and not finding.startswith(_NOT_STRUCTURE):
                    return str(finding).splitlines()[-1]
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        return str(error)
    return None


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

        mounts = [(p.mountpoint, p.fstype) for p in psutil.disk_partitions(all=True)]
    real = Path(os.path.realpath(path))
    holding = [mount for mount in reversed(mounts) if real.is_relative_to(mount[0])]
    if not holding:
        return False
    kind = max(holding, key=lambda mount: len(mount[0]))[1].lower()
    return not any(mark in kind for mark in _NOT_LOCAL)
