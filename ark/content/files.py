"""An ordinary file to chunks."""

from __future__ import annotations

import os
import stat as modes
import time
from typing import BinaryIO, NamedTuple

from ark.content import stamps
from ark.disk import O_BINARY
from ark.progress import Progress
from ark.repository.writer import Sink, Use

WHOLE_BYTES = 2**20
STREAM_BYTES = 2**23  # to stream a file, the cutter first clears a buffer of this size
READ_ATTEMPTS = 3
SQLITE_HEADER = b"SQLite format 3\0"
# Should a pipe have taken the file's place, opening it must not hang.
_FLAGS = os.O_RDONLY | O_BINARY | getattr(os, "O_NONBLOCK", 0)


class IsDatabase(Exception):
    pass


class Content(NamedTuple):
    stat: os.stat_result
    chunks: tuple[bytes, ...]
    sizes: tuple[int, ...]
    steady: bool  # it did not change while it was read
    stamp: stamps.Stamp | None  # if that can be trusted


def read_file(path: str, sink: Sink, use: Use, progress: Progress, *, sniff: bool) -> Content:
    """With `sniff`, raises IsDatabase for a file that starts as SQLite's do."""
    for _ in range(READ_ATTEMPTS):
        started_ns = time.time_ns()
        with open(os.open(path, _FLAGS), "rb", buffering=0) as file:
            before = os.fstat(file.fileno())
            if not modes.S_ISREG(before.st_mode):
                raise OSError("it stopped being an ordinary file")
            small = before.st_size <= WHOLE_BYTES
            start = file.read(before.st_size + 1 if small else len(SQLITE_HEADER))
            if sniff and start.startswith(SQLITE_HEADER):
                raise IsDatabase
            if small and len(start) == before.st_size:
                chunks, sizes = ([sink.add(start, use)], [len(start)]) if start else ([], [])
                progress.advance(len(start))
            else:
                file.seek(0)
                chunks, sizes = _cut(file, before.st_size, sink, progress)
            after = os.fstat(file.fileno())
        stamp = stamps.of_file(after)
        if steady := stamps.of_file(before) == stamp:
            break
    trusted = steady and stamps.is_settled(after.st_mtime_ns, after.st_ctime_ns, now_ns=started_ns)
    return Content(after, tuple(chunks), tuple(sizes), steady, stamp if trusted else None)


def _cut(
    file: BinaryIO, size: int, sink: Sink, progress: Progress
) -> tuple[list[bytes], list[int]]:
    from pyfastcdc import FastCDC

    cutter = FastCDC(WHOLE_BYTES, min_size=2**18, max_size=2**22, seed=sink.key.cut_seed)
    if size < STREAM_BYTES and len(data := file.read(size + 1)) == size:
        pieces = cutter.cut_buf(data)
    else:
        file.seek(0)
        pieces = cutter.cut_stream(file)
    chunks, sizes = [], []
    for piece in pieces:
        chunks.append(sink.add(bytes(piece.data), "data"))
        sizes.append(piece.length)
        progress.advance(piece.length)
    return chunks, sizes
