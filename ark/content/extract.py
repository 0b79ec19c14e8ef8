"""Chunks back to files and databases."""

from __future__ import annotations

import errno
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark.content import maps, search_index, sparse, sqlite
from ark.content.files import LONGEST_CUT_BYTES
from ark.disk import O_BINARY, scratch_folder
from ark.errors import Damaged, Unreadable
from ark.progress import SILENT, Progress
from ark.repository.crypto import MasterKey
from ark.repository.model import Node
from ark.repository.repo import Repository

Range = tuple[int, int, int]  # offset in the file, offset in the chunk, length
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | O_BINARY


class Extracted(msgspec.Struct):
    # No file is left at a path that failed.
    failed: dict[str, Unreadable | OSError] = {}
    warnings: dict[str, str] = {}


def extract(
    repository: Repository,
    nodes: Mapping[str, Node],
    progress: Progress = SILENT,
    *,
    rebuild: bool = True,
) -> Extracted:
    """Write each file or database at its path, which must not exist, with its mode and time.

    Long runs of zeros in a file are left as holes, so that a sparse file stays sparse.
    Without `rebuild`, a database that was saved without its search index gets an empty one.
    """
    result = Extracted()
    whole: dict[bytes, list[str]] = defaultdict(list)
    pieces: dict[bytes, dict[str, list[Range]]] = defaultdict(lambda: defaultdict(list))
    assembled: dict[str, tuple[list[int], int]] = {}  # omitted pages, and the page size

    for path, node in nodes.items():
        try:
            if node.kind != "database" and len(node.chunks) == 1:
                whole[node.chunks[0]].append(path)
                continue
            with open(os.open(path, _CREATE, 0o600), "wb", buffering=0) as file:
                assembled[path] = [], 0
                file.truncate(node.size)
            if node.kind == "database":
                assembled[path] = _plan_database(repository, path, node, pieces)
            elif len(node.sizes) != len(node.chunks) or sum(node.sizes) != node.size:
                raise Damaged("Its tree contradicts itself.")
            else:
                offsets = accumulate(node.sizes, initial=0)
                for chunk_id, size, offset in zip(node.chunks, node.sizes, offsets, strict=False):
                    pieces[chunk_id][path].append((offset, 0, size))
        except (Unreadable, OSError) as error:
            result.failed[path] = error

    def take(chunk_id: bytes, data: bytes, _compressed: bytes) -> None:
        runs = cache(lambda: list(sparse.data_runs(data)))
        for path in whole.get(chunk_id, ()):
            try:
                _write_whole(path, nodes[path], data, runs())
                progress.advance(len(data))
            except OSError as error:
                result.failed[path] = error
        for path, ranges in pieces.get(chunk_id, {}).items():
            try:
                if any(start + length > len(data) for _, start, length in ranges):
                    raise Damaged("A chunk is shorter than its tree or page map says.")
                is_database = nodes[path].kind == "database"
                written = ranges if is_database else _without_holes(ranges, runs())
                _write_ranges(path, written, memoryview(data))
                progress.advance(sum(length for _, _, length in ranges))
            except (Damaged, OSError) as error:
                result.failed[path] = error

    for chunk_id, damage in repository.chunks.read_many([*pieces, *whole], take).items():
        for path in (*whole.get(chunk_id, ()), *pieces.get(chunk_id, ())):
            result.failed[path] = damage

    for path, (omitted, page_bytes) in assembled.items():
        node = nodes[path]
        try:
            if path not in result.failed:
                if node.rebuild:
                    search_index.make_sound(path, node.rebuild, omitted, page_bytes)
                if rebuild and node.rebuild:
                    progress.stage("Rebuilding the search index")
                    if advice := search_index.rebuild(path, node.rebuild):
                        result.warnings[path] = advice
                set_metadata(path, node)
        except OSError as error:
            result.failed[path] = error
        except (sqlite3.Error, KeyError) as error:
            full = isinstance(error, sqlite3.Error) and sqlite.code_of(error) == sqlite3.SQLITE_FULL
            reason = f"its search index could not be rebuilt: {error}"
            result.failed[path] = OSError(errno.ENOSPC if full else errno.EIO, reason)
        if path in result.failed:
            os.unlink(path)
    return result


@contextmanager
def for_reading(
    repository: Repository, nodes: Sequence[Node], scratch: Path
) -> Iterator[list[Path]]:
    """Write the files into a temporary folder, fetching them all in one pass."""
    with scratch_folder(scratch) as folder:
        paths = [folder / str(number) for number in range(len(nodes))]
        wanted = {str(p): replace(n.content, mode=0o600) for p, n in zip(paths, nodes, strict=True)}
        for error in extract(repository, wanted).failed.values():
            raise error
        yield paths


def disk_bytes(key: MasterKey, nodes: Iterable[Node]) -> int:
    """Return the most room that `extract` needs for the files and databases among the nodes.

    A chunk of nothing but zeros needs none. A shorter hole counts as data, since only reading its
    chunk would show it.
    """
    zeros = key.chunk_id(bytes(LONGEST_CUT_BYTES))
    contents = (node.content for node in nodes if node.content.kind != "folder")
    return sum(node.size - LONGEST_CUT_BYTES * node.chunks.count(zeros) for node in contents)


def set_metadata(path: str, node: Node) -> None:
    os.utime(path, ns=(node.mtime_ns, node.mtime_ns))
    os.chmod(path, node.mode & 0o777)  # never a setuid bit


def _write_whole(path: str, node: Node, data: bytes, runs: list[tuple[int, int]]) -> None:
    descriptor = os.open(path, _CREATE, 0o600)
    try:
        try:
            for start, end in runs:
                if start:
                    os.lseek(descriptor, start, os.SEEK_SET)
                _write_all(descriptor, memoryview(data)[start:end])
            if not runs or runs[-1][1] < len(data):
                os.ftruncate(descriptor, len(data))
        finally:
            os.close(descriptor)
        set_metadata(path, node)
    except OSError:
        os.unlink(path)
        raise


def _write_all(descriptor: int, data: memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _without_holes(ranges: list[Range], runs: list[tuple[int, int]]) -> list[Range]:
    """The parts of a file's ranges that hold data. Each of those ranges begins its chunk."""
    return [
        (offset + start, start, min(end, length) - start)
        for offset, _, length in ranges
        for start, end in runs
        if start < length
    ]


def _write_ranges(path: str, ranges: list[Range], data: memoryview) -> None:
    descriptor = os.open(path, os.O_WRONLY | O_BINARY)
    try:
        for offset, start, length in ranges:
            os.lseek(descriptor, offset, os.SEEK_SET)
            _write_all(descriptor, data[start : start + length])
    finally:
        os.close(descriptor)


def _plan_database(
    repository: Repository, path: str, node: Node, pieces: dict[bytes, dict[str, list[Range]]]
) -> tuple[list[int], int]:
    found = maps.read_whole(node, repository.chunks.read_structure)
    omitted: list[int] = []
    size = found.page_bytes
    for page, (index, first, count) in found.placed_runs():
        if index == maps.OMITTED:
            omitted += range(page + 1, page + count + 1)
        else:
            pieces[found.chunks[index]][path].append((page * size, first * size, count * size))
    return omitted, size
