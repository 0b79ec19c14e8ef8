"""Sparse files: reading around their holes, and leaving holes when they are written again.

A snapshot does not record holes. A hole is stored as the zeros that it reads as, and cut where
written zeros would be, so a file has the same chunks however its blocks are allocated.
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

BLOCK_BYTES = 4096  # a shorter run of zeros frees no block, so it is written
# Windows has neither, and there no file counts as having holes.
_SEEK_DATA: int = getattr(os, "SEEK_DATA", -1)
_SEEK_HOLE: int = getattr(os, "SEEK_HOLE", -1)
_COPIED_BYTES = 2**20
_BLOCK = bytes(BLOCK_BYTES)
_ZEROS = re.compile(rb"\0*")


def has_holes(file: BinaryIO, size: int) -> bool:
    """False also where the system cannot tell. Moves the file's position."""
    try:
        return _SEEK_HOLE >= 0 and file.seek(0, _SEEK_HOLE) < size
    except OSError:
        return False


def next_data(file: BinaryIO, offset: int, size: int) -> int:
    """Where the first data at or after `offset` lies, or `size` if there is none."""
    try:
        return min(file.seek(offset, _SEEK_DATA), size)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return size


def read_around_holes(file: BinaryIO, start: int, end: int) -> bytearray:
    """The bytes from `start` to `end`, of which only the data is read from the disk."""
    window, offset = bytearray(end - start), start
    while (offset := next_data(file, offset, end)) < end:
        hole = min(file.seek(offset, _SEEK_HOLE), end)
        file.seek(offset)
        data = file.read(hole - offset)
        if not data:
            break  # the file has shrunk, which its stamp will show
        window[offset - start : offset - start + len(data)] = data
        offset += len(data)
    return window


def copy(source: BinaryIO, target: BinaryIO) -> None:
    """Copy a file into an empty one, and leave its holes as holes."""
    size = os.fstat(source.fileno()).st_size
    is_sparse, offset = has_holes(source, size), 0
    while (offset := next_data(source, offset, size) if is_sparse else offset) < size:
        source.seek(offset)
        if not (data := source.read(_COPIED_BYTES)):
            break
        for start, end in data_runs(data) if is_sparse else [(0, len(data))]:
            target.seek(offset + start)
            target.write(data[start:end])
        offset += len(data)
    target.truncate(size)


def data_runs(data: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each part of `data` that lies between long runs of zeros."""
    start = 0
    while start < len(data):
        end = data.find(_BLOCK, start)
        if end < 0:
            end = len(data)
        if start < end:
            yield start, end
        zeros = _ZEROS.match(data, end)
        assert zeros
        start = zeros.end()
