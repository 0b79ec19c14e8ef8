"""Reading a database together with its write-ahead log, without folding the log into the database.

Folding the log in, which SQLite calls a checkpoint, overwrites pages of the main file. If the log
is not that file's own, it destroys the only copy of them, so Ark lays the log over the main file as
it reads instead. SQLite documents the log and its index, the `-shm` file, in "WAL-mode File
Format".
"""

from __future__ import annotations

import io
import os
import sqlite3
import struct
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ark.content import sqlite

# The index starts with two copies of its header, followed by the number of frames folded in.
_INDEX_HEADER = struct.Struct("=I10xHI12x8s8x")  # format, page size, committed frames, salt
_INDEX_FORMAT = 3007000
_FOLDED_FRAMES = struct.Struct("=I")
_LOG_HEADER_BYTES = 32
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # page number, salt


class Frames(NamedTuple):
    """Where the log holds the newest version of each page that the main file may lack."""

    page_bytes: int
    offsets: dict[int, int]  # by page, counted from 0


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def freeze(index: BinaryIO, log: BinaryIO, begin: Callable[[], None]) -> Frames | None:
    """Call `begin`, which starts read transactions, and find the frames that the transactions see.

    Until they end, SQLite neither reuses these frames nor folds a later one in. The result is
    None if a commit fell in between, and the caller must then end them and try again.
    """
    size = _INDEX_HEADER.size
    header = _read_at(index, 0, 2 * size)
    begin()
    folded = _read_at(index, 2 * size, _FOLDED_FRAMES.size)
    if not folded or header != _read_at(index, 0, 2 * size) or header[:size] != header[size:]:
        return None
    index_format, page_bytes, committed, salt = _INDEX_HEADER.unpack_from(header)
    if index_format != _INDEX_FORMAT:
        return None
    frames = Frames(65536 if page_bytes == 1 else page_bytes, {})
    if _FOLDED_FRAMES.unpack(folded) == (committed,):
        return frames  # The readers ignore the log, so a writer may start it afresh at any time.
    for number in range(committed):
        at = _LOG_HEADER_BYTES + number * (_FRAME_HEADER.size + frames.page_bytes)
        found = _read_at(log, at, _FRAME_HEADER.size).ljust(_FRAME_HEADER.size, b"\0")
        page, frame_salt = _FRAME_HEADER.unpack(found)
        if frame_salt != salt:
            return None
        frames.offsets[page - 1] = at + _FRAME_HEADER.size
    return frames


class Overlay(io.RawIOBase):
    """The main file as it would be once `frames` were folded into it."""

    def __init__(self, main: BinaryIO, log: BinaryIO, frames: Frames) -> None:
        self._main, self._log, self._frames = main, log, frames
        self._position = 0

    def fileno(self) -> int:
        return self._main.fileno()

    def size(self) -> int:
        """The most bytes that the two files can hold between them."""
        page_bytes, offsets = self._frames
        return os.fstat(self.fileno()).st_size + len(offsets) * page_bytes

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert whence == os.SEEK_SET
        self._position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        """`size` bytes from the start of a page. What neither file holds is zeros, as to SQLite."""
        page_bytes, offsets = self._frames
        start, self._position = self._position, self._position + size
        assert size >= 0 and not start % page_bytes
        data = _read_at(self._main, start, size).ljust(size, b"\0")
        logged = [at for at in range(0, size, page_bytes) if (start + at) // page_bytes in offsets]
        if not logged:
            return data
        patched = bytearray(data)
        for at in logged:
            offset = offsets[(start + at) // page_bytes]
            page = _read_at(self._log, offset, min(page_bytes, size - at))
            patched[at : at + len(page)] = page
        return bytes(patched)


def is_foreign(path: str | Path, reader: sqlite3.Connection) -> bool:
    """Whether the log that `reader` sees cannot be a continuation of the main file.

    SQLite applies any log that lies beside a database. In a database's own log the page size
    stays, the schema's version never falls, and the size falls only with a new schema version, as
    after VACUUM, or with auto_vacuum. Nor does it shrink to tables that are all new. A foreign log
    that keeps these rules goes unnoticed.
    `reader` must be in a transaction, so that no folding takes the main file past that version.
    """
    names = "page_size", "schema_version", "page_count", "auto_vacuum"
    page_bytes, schema, pages, vacuums = (sqlite.pragma(reader, name) for name in names)
    try:
        with closing(sqlite.connect(path, immutable=True)) as alone:
            own_page_bytes, own_schema, own_pages = (sqlite.pragma(alone, n) for n in names[:3])
            own_tables = _tables(alone)
    except sqlite3.Error as error:
        if not sqlite.is_damage(error):
            raise
        return False  # While a log is being folded in, the main file is not a database by itself.
    strangers = bool(own_tables and (tables := _tables(reader)) and tables.isdisjoint(own_tables))
    shrank = pages < own_pages and (strangers or (schema == own_schema and not vacuums))
    return page_bytes != own_page_bytes or schema < own_schema or shrank


def is_sound_together(path: str | Path, reader: sqlite3.Connection, *, has_log: bool) -> bool:
    """Whether a database passes the structure check, and any log beside it is its own."""
    return not (sqlite.find_damage(reader) or (has_log and is_foreign(path, reader)))


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT tbl_name FROM sqlite_master")}


def is_sound_alone(path: str) -> bool:
    """Whether the main file passes the structure check without its log."""
    try:
        with closing(sqlite.connect(path, immutable=True)) as alone:
            return sqlite.pragma(alone, "page_count") > 1 and sqlite.find_damage(alone) is None
    except sqlite3.Error:
        return False
