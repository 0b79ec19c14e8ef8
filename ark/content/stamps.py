"""Telling from its metadata alone that a file has not changed."""

from __future__ import annotations

import os
import time

import msgspec
from blake3 import blake3

from ark import disk
from ark.repository.model import encode

# A file written again within one tick of its file system's clock keeps its stamp.
FINE_TICK_NS = 50_000_000
COARSE_TICK_NS = 2_100_000_000  # FAT counts in two seconds

Stamp = tuple[int, ...]
Stamps = dict[str, tuple[Stamp, tuple[bytes, ...]]]  # by place: a stamp and the chunks it had


class Known(msgspec.Struct):
    """The stamps that a run could trust, which the cache keeps for the next."""

    databases: Stamps = {}
    files: set[bytes] = set()  # their marks


def mark(place: str, stamp: Stamp, chunks: tuple[bytes, ...]) -> bytes:
    """A short digest stands for an ordinary file's stamp, since a home may have very many."""
    return blake3(encode((place, stamp, chunks))).digest(16)


def of_file(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_mtime_ns % 2**63, stat.st_ctime_ns % 2**63, stat.st_ino % 2**63


def of_log(path: str) -> Stamp:
    """A database's WAL. Merely opening a database makes an empty one, and may set its ctime."""
    try:
        stat = os.stat(path + "-wal")
    except FileNotFoundError:
        return ()
    return (stat.st_size, stat.st_mtime_ns % 2**63, stat.st_ino % 2**63) if stat.st_size else ()


def of_database(path: str) -> Stamp:
    return of_file(disk.lstat(os.path.realpath(path))) + of_log(path)


def is_settled(*times_ns: int, now_ns: int | None = None) -> bool:
    """Whether a write at `now_ns` or later would have to change one of these times."""
    now_ns = now_ns or time.time_ns()
    return all(
        abs(now_ns - moment) > (FINE_TICK_NS if moment % 10**9 else COARSE_TICK_NS)
        for moment in times_ns
    )
