"""Searching the content of files. A chunk is read once, however many versions share it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ark.errors import Unreadable
from ark.grouping import grouped
from ark.repository.repo import Repository
from ark.search.coverage import Coverage
from ark.search.holdings import HeldFile
from ark.search.needle import MARGIN_CHARACTERS, Needle, Passage

# A name is enough to know these as binary, so none of them is downloaded.
_MEDIA_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".gif", ".webp", ".heic"),
    *(".mp3", ".m4a", ".ogg", ".opus", ".wav", ".flac", ".mp4", ".mov", ".mkv", ".webm"),
)
# One character of the needle may be stored as several letters and accents, each of them escaped.
MOST_BYTES_PER_CHARACTER = 32
_BLANKS = re.compile(rb"\s+")


class _Edges(NamedTuple):
    """The start and the end of a chunk. Each run of white space in them is cut to one byte."""

    head: bytes
    tail: bytes


class Contents:
    """`load` reads the chunks of many files together, and `find` then answers for each file."""

    def __init__(self, needle: Needle, coverage: Coverage, *, reads_binary: bool) -> None:
        self._needle, self._coverage, self._reads_binary = needle, coverage, reads_binary
        self._edge_bytes = MOST_BYTES_PER_CHARACTER * len(needle.text) + MARGIN_CHARACTERS
        self._edge = re.compile(rb"(?:\s++|\S){0,%d}+" % self._edge_bytes)
        # These four are by chunk id.
        self._passages: dict[bytes, Passage | None] = {}
        self._edges: dict[bytes, _Edges] = {}
        self._failed: dict[bytes, Unreadable] = {}
        self._binary: set[bytes] = set()

    def load(self, files: Iterable[HeldFile]) -> None:
        """A file is binary if its first chunk holds a NUL, and is then read no further."""
        for repository, own in grouped(files, lambda file: file.source.view.repository).items():
            wanted = [file for file in own if not self._is_passed_over(file)]
            self._read(repository, wanted, only_first=True)
            wanted = [file for file in wanted if not self._is_passed_over(file)]
            self._read(repository, wanted, only_first=False)

    def _read(self, repository: Repository, files: list[HeldFile], *, only_first: bool) -> None:
        contents = [file.node.content.chunks for file in files]
        joined = {chunk for chunks in contents if len(chunks) > 1 for chunk in chunks}

        def take(chunk_id: bytes, data: bytes, _compressed: bytes) -> None:
            self._coverage.progress.advance(len(data))
            if b"\0" in data:
                self._binary.add(chunk_id)
                if only_first and not self._reads_binary:
                    return
            self._passages[chunk_id] = self._needle.find_in(data)
            if chunk_id in joined:
                self._edges[chunk_id] = _Edges(self._start(data), self._start(data[::-1])[::-1])

        unread = (
            chunk
            for chunks in contents
            for chunk in (chunks[:1] if only_first else chunks)
            if chunk not in (self._edges if chunk in joined else self._passages)
            if chunk not in self._failed
        )
        self._failed |= repository.chunks.read_many(unread, take)

    def _start(self, data: bytes) -> bytes:
        found = self._edge.match(data)
        assert found
        return _BLANKS.sub(b" ", found[0])

    def _is_binary(self, file: HeldFile) -> bool:
        chunks = file.node.content.chunks
        return bool(chunks) and (
            chunks[0] in self._binary or file.place.lower().endswith(_MEDIA_SUFFIXES)
        )

    def _is_passed_over(self, file: HeldFile) -> bool:
        return not self._reads_binary and self._is_binary(file)

    def find(self, file: HeldFile) -> Passage | None:
        """Search a file that was loaded. What could not be read is noted, and the rest searched."""
        if self._is_binary(file):
            self._coverage.skipped["raw" if self._reads_binary else "binary"].add(file.place)
        if self._is_passed_over(file):
            return None
        chunks, found, tail = file.node.content.chunks, None, b""
        for chunk in chunks:
            if error := self._failed.get(chunk):
                self._coverage.fail(file.place, f"in {file.source.title}", error)
                tail = b""
            elif len(chunks) == 1:
                found = self._passages[chunk]
            elif found is None:
                edges = self._edges[chunk]
                seam = _BLANKS.sub(b" ", tail + edges.head)
                found = (self._needle.find_in(seam) if tail else None) or self._passages[chunk]
                # A chunk that is nearly all white space leaves the text before it within reach.
                is_short = len(edges.tail) < self._edge_bytes
                tail = seam[-self._edge_bytes :] if is_short else edges.tail
        return found
