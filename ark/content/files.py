"""An ordinary file to chunks."""

from __future__ import annotations

import os
import stat as modes
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ark.content import sparse, stamps
from ark.disk import open_shared
from ark.progress import Progress
from ark.repository.shuffle import add_shuffled
from ark.repository.writer import Sink, Use

if sys.platform == "win32":
    from ark import windows_reads

if TYPE_CHECKING:
    from pyfastcdc import FastCDC

WHOLE_BYTES = 2**20
LONGEST_CUT_BYTES = 2**22
# A file's node lists its chunks, and must itself fit in one chunk.
LARGEST_FILE_BYTES = 2**42
STREAM_BYTES = 2**23  # to stream a file, the cutter first clears a buffer of this size
READ_ATTEMPTS = 3
SQLITE_HEADER = b"SQLite format 3\0"
# Should a pipe have taken the file's place, opening it must not hang.
_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)


class IsDatabase(Exception):
    pass


class Content(NamedTuple):
    stat: os.stat_result
    chunks: tuple[bytes, ...]
    sizes: tuple[int, ...]
    steady: bool  # it did not change while it was read
    stamp: stamps.Stamp | None  # if that can be trusted


class _Piece(NamedTuple):
    data: bytes
    is_hole: bool = False


def read_start(path: str) -> bytes:
    """Enough of a file to show its kind."""
    with open(open_shared(path, _FLAGS), "rb", buffering=0) as file:
        return file.read(len(SQLITE_HEADER)) or b""


def is_sqlite(path: str) -> bool:
    return read_start(path) == SQLITE_HEADER


def read_file(
    path: str,
    sink: Sink,
    use: Use,
    progress: Progress,
    *,
    sniff: bool,
    between_saves: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Content:
    """With `sniff`, raises IsDatabase for a file that starts as SQLite's do.

    Windows cannot replace a file that is open. So any but a large file is read within
    `between_saves`, and is closed before the sink, which may wait for the store, sees any of it.
    """
    for _ in range(READ_ATTEMPTS):
        started_ns = time.time_ns()
        with ExitStack() as opened:
            with between_saves():
                data: bytes | None
                if sys.platform == "win32" and (
                    small := windows_reads.read_small(path, STREAM_BYTES)
                ):
                    before, data, after = small
                    if sniff and data.startswith(SQLITE_HEADER):
                        raise IsDatabase
                else:
                    file = opened.enter_context(open(open_shared(path, _FLAGS), "rb", buffering=0))
                    before = os.fstat(file.fileno())
                    if (data := _read_at_once(file, before, sniff=sniff)) is not None:
                        after = os.fstat(file.fileno())
                        file.close()
            if data is None:
                cut = _cut_sparse if sparse.has_holes(file, before.st_size) else _cut_dense
                chunks, sizes = _add(cut(file, before.st_size, _cutter(sink)), sink, progress)
                after = os.fstat(file.fileno())
            elif len(data) > WHOLE_BYTES:
                pieces = (_Piece(bytes(piece.data)) for piece in _cutter(sink).cut_buf(data))
                chunks, sizes = _add(pieces, sink, progress)
            else:
                chunks, sizes = ([sink.add(data, use)], [len(data)]) if data else ([], [])
                progress.advance(len(data))
        stamp = stamps.of_file(after)
        if steady := stamps.of_file(before) == stamp:
            break
    trusted = steady and stamps.is_settled(after.st_mtime_ns, after.st_ctime_ns, now_ns=started_ns)
    return Content(after, tuple(chunks), tuple(sizes), steady, stamp if trusted else None)


def _read_at_once(file: BinaryIO, stat: os.stat_result, *, sniff: bool) -> bytes | None:
    """Return None for a file that must be streamed: a large, a sparse or a growing one."""
    size = stat.st_size
    if not modes.S_ISREG(stat.st_mode):
        raise OSError("it stopped being an ordinary file")
    if size > LARGEST_FILE_BYTES:
        raise OSError("it is larger than 4 TiB, which is the most that Ark can save")
    data = file.read(size + 1 if size <= WHOLE_BYTES else len(SQLITE_HEADER))
    if sniff and data.startswith(SQLITE_HEADER):
        raise IsDatabase
    if WHOLE_BYTES < size < STREAM_BYTES and not sparse.has_holes(file, size):
        file.seek(0)
        data = file.read(size + 1)
    return data if len(data) == size else None


def _cutter(sink: Sink) -> FastCDC:
    from pyfastcdc import FastCDC

    return FastCDC(WHOLE_BYTES, min_size=2**18, max_size=LONGEST_CUT_BYTES, seed=sink.key.cut_seed)


def _add(cut: Iterator[_Piece], sink: Sink, progress: Progress) -> tuple[list[bytes], list[int]]:
    chunks: list[bytes] = []
    sizes: list[int] = []

    def counted(data: bytes) -> bytes:
        sizes.append(len(data))
        progress.advance(len(data))
        return data

    hole_id = cache(lambda data: sink.add(data, "data"))
    for is_hole, pieces in groupby(cut, lambda piece: piece.is_hole):
        contents = (counted(piece.data) for piece in pieces)
        chunks += map(hole_id, contents) if is_hole else add_shuffled(sink, contents)
    return chunks, sizes


def _cut_dense(file: BinaryIO, size: int, cutter: FastCDC) -> Iterator[_Piece]:
    file.seek(0)
    return (_Piece(bytes(piece.data)) for piece in cutter.cut_stream(file))


def _cut_sparse(file: BinaryIO, size: int, cutter: FastCDC) -> Iterator[_Piece]:
    """The same pieces as `_cut_dense` gives, without reading the holes.

    A cut depends only on the LONGEST_CUT_BYTES that follow the cut before it. So every piece that
    starts that far from the end of a hole is the same, and is cut and hashed once.
    """
    zeros = bytes(next(cutter.cut_buf(bytes(LONGEST_CUT_BYTES))).data)
    offset = 0
    while offset < size:
        if sparse.next_data(file, offset, size) >= offset + LONGEST_CUT_BYTES:
            yield _Piece(zeros, is_hole=True)
            offset += len(zeros)
            continue
        end = min(offset + 2 * LONGEST_CUT_BYTES, size)
        for piece in cutter.cut_buf(sparse.read_around_holes(file, offset, end)):
            if end < size and offset + LONGEST_CUT_BYTES > end:
                break  # this cut could depend on what follows the window
            yield _Piece(bytes(piece.data))
            offset += piece.length
