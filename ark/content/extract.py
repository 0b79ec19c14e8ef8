"""Chunks back to files and databases."""

from __future__ import annotations

import errno
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark.content import maps, sparse
from ark.content.files import LONGEST_CUT_BYTES
from ark.disk import O_BINARY, scratch_folder
from ark.errors import Damaged, Unreadable
from ark.progress import SILENT, Progress
from ark.repository import threads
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

    databases = {path for path in assembled if nodes[path].kind == "database"}

    def take(chunk_id: bytes, data: bytes, _compressed: bytes) -> None:
        is_of_a_file = chunk_id in whole or not databases.issuperset(pieces[chunk_id])
        runs = list(sparse.data_runs(data)) if is_of_a_file else []
        for path in whole.get(chunk_id, ()):
            try:
                _write_whole(path, nodes[path], data, runs)
                progress.advance(len(data))
            except OSError as error:
                result.failed[path] = error
        for path, ranges in pieces.get(chunk_id, {}).items():
            try:
                if any(start + length > len(data) for _, start, length in ranges):
                    raise Damaged("A chunk is shorter than its tree or page map says.")
                written = ranges if path in databases else _without_holes(ranges, runs)
                _write_ranges(path, written, memoryview(data))
                progress.advance(sum(length for _, _, length in ranges))
            except (Damaged, OSError) as error:
                result.failed[path] = error

    def fetch(chunk_ids: Iterable[bytes]) -> None:
        for chunk_id, damage in repository.chunks.read_many(chunk_ids, take).items():
            for path in (*whole.get(chunk_id, ()), *pieces.get(chunk_id, ())):
                result.failed[path] = damage

    def finish(path: str) -> None:
        try:
            if path not in result.failed:
                if advice := _complete(path, nodes[path], *assembled[path], rebuild=rebuild):
                    result.warnings[path] = advice
                set_metadata(path, nodes[path])
        except OSError as error:
            result.failed[path] = error
        if path in result.failed:
            os.unlink(path)

    # Databases that need a search index come first, so that it is built while the rest is fetched.
    early = dict.fromkeys(path for path in assembled if nodes[path].rebuild)
    first = dict.fromkeys(c for c, paths in pieces.items() if not early.keys().isdisjoint(paths))
    fetch(first)
    with threads.beside(finish, early) as wait:
        fetch(chunk_id for chunk_id in (*pieces, *whole) if chunk_id not in first)
        for path in assembled:
            if path not in early:
                finish(path)
        if early and rebuild:
            progress.stage("Rebuilding the search index")
        wait()
    return result


def _complete(path: str, node: Node, omitted: list[int], page_bytes: int, *, rebuild: bool) -> str:
    """Make up for a database's omitted pages. Return what is left for the user to do, or ""."""
    if not node.rebuild:
        return ""
    from ark.content import reindex  # It loads apsw, which is slow, and few restores need it.

    try:
        reindex.make_sound(path, node.rebuild, omitted, page_bytes)
    except (sqlite3.Error, KeyError) as error:
        raise OSError(errno.EIO, f"its search index could not be rebuilt: {error}") from None
    return reindex.rebuild(path, node.rebuild) if rebuild else ""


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
    chunk would show it. A search index is built beside its database, and then moved into it.
    """
    zeros = key.chunk_id(bytes(LONGEST_CUT_BYTES))
    total = building = 0
    for node in (node.content for node in nodes if node.content.kind != "folder"):
        total += node.size - LONGEST_CUT_BYTES * node.chunks.count(zeros)
        building = max(building, node.size if node.rebuild else 0)
    return total + building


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
