"""Telling SQLite's -wal, -shm and -journal files from files that are merely named so."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from ark.content import files, sqlite, stamps

DATABASE_NAMES = (".db", ".sqlite", ".sqlite3")
_JOURNAL_HEADER = b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
# How a WAL, its index and a rollback journal begin, also those of an encrypted database.
_HEADERS = (
    b"\x37\x7f\x06\x82",
    b"\x37\x7f\x06\x83",
    (3007000).to_bytes(4, sys.byteorder),
    _JOURNAL_HEADER,
)


def names(database: str) -> list[str]:
    return [database + suffix for suffix in sqlite.SIDECARS]


def database_of(name: str) -> str | None:
    """The name of the database that a file of this name would belong to."""
    return name.rpartition("-")[0] if name.endswith(sqlite.SIDECARS) else None


def shows_a_database(path: str, beside: list[str]) -> bool:
    """Whether the file's name, its header, or that of a file `beside` it is SQLite's."""
    if path.endswith(DATABASE_NAMES):
        return True
    with suppress(OSError):
        if files.is_sqlite(path):
            return True
    for sidecar in beside:
        with suppress(OSError):
            if files.read_start(sidecar).startswith(_HEADERS):
                return True
    return False


def has_hot_journal(database: str) -> bool:
    """Whether a journal lies beside it that the next writer to open it would roll back."""
    journal = f"{database}-journal"
    return os.path.isfile(journal) and files.read_start(journal).startswith(_JOURNAL_HEADER)


def has_foreign_journal(database: str) -> bool:
    """A database in WAL mode writes no journal. This opens its file, so hold no connection."""
    if not has_hot_journal(database):
        return False
    with open(database, "rb") as file:
        return sqlite.uses_wal(file)


def stamp(database: str) -> dict[str, stamps.Stamp]:
    """Changes when the database or one of its logs does. Readers too write to the -shm file."""
    found = {}
    for suffix in ("", "-wal", "-journal"):
        with suppress(OSError):
            found[suffix] = stamps.of_file(os.stat(database + suffix))
    return found
