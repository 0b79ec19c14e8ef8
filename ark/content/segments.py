"""Joining FTS5 indexes of different rows into one, without indexing any row again.

An index is a list of segments, which a search reads side by side. So the segments of each part are
copied under new ids, and listed together. The records are those of "FTS5 Data Structures" in
https://www.sqlite.org/fts5.html.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from ark.content.btree import read_varints, varints
from ark.content.sqlite import quoted

if TYPE_CHECKING:
    import apsw

_AVERAGES, _STRUCTURE = 1, 10  # These rows of T_data belong to no segment.
_COOKIE_BYTES = 4
_ID_SHIFT = 37  # A segment's id stands above so many bits in the rowids of its pages.
# FTS5 by default starts merging a level, during its program's writes, once that has four segments.
_MERGED_AT = 4
_MOST_ON_A_LEVEL = 2


class Segment(NamedTuple):
    id: int
    first_page: int
    last_page: int


class Joiner:
    """Fills an empty index, from parts that are attached one after another as the schema "part"."""

    def __init__(self, connection: apsw.Connection, index: str) -> None:
        self._run = connection.execute
        self._data, self._terms = quoted(f"{index}_data"), quoted(f"{index}_idx")
        self._segments: list[Segment] = []
        self._totals: list[int] = []  # The number of rows, and then of each column's tokens.

    def add_part(self) -> None:
        for old in _segments_in(self._record(_STRUCTURE)):
            new = old._replace(id=len(self._segments) + 1)
            self._run(
                f"INSERT INTO main.{self._data} SELECT id + ((?2 - ?1) << {_ID_SHIFT}), block"
                f" FROM part.{self._data}"
                f" WHERE id >= ?1 << {_ID_SHIFT} AND id < (?1 + 1) << {_ID_SHIFT}",
                (old.id, new.id),
            )
            self._run(
                f"INSERT INTO main.{self._terms} SELECT ?2, term, pgno"
                f" FROM part.{self._terms} WHERE segid = ?1",
                (old.id, new.id),
            )
            self._segments.append(new)
        more = read_varints(self._record(_AVERAGES))
        self._totals = [a + b for a, b in zip_longest(self._totals, more, fillvalue=0)]

    def finish(self) -> None:
        records = {_AVERAGES: varints(self._totals), _STRUCTURE: _structure(self._segments)}
        for rowid, record in records.items():
            self._run(f"REPLACE INTO main.{self._data} VALUES (?, ?)", (rowid, record))

    def _record(self, rowid: int) -> bytes:
        record: bytes = self._run(f"SELECT block FROM part.{self._data} WHERE id = ?", (rowid,)).get
        return record


def _segments_in(structure: bytes) -> Iterator[Segment]:
    numbers = iter(read_varints(structure, _COOKIE_BYTES))
    levels, _segments, _pages_written = next(numbers), next(numbers), next(numbers)
    for _ in range(levels):
        _merging, count = next(numbers), next(numbers)
        for _ in range(count):
            yield Segment(next(numbers), next(numbers), next(numbers))


def _structure(segments: Sequence[Segment]) -> bytes:
    """Put each segment as high as merging would have, so that the next writes need not move it."""
    levels: list[list[Segment]] = []
    for segment in sorted(segments, key=lambda each: each.last_page):
        level = 0
        while _MERGED_AT**level < segment.last_page or level < len(levels) - 1:
            level += 1
        if level < len(levels) and len(levels[level]) == _MOST_ON_A_LEVEL:
            level += 1
        levels += [[] for _ in range(len(levels), level + 1)]
        levels[level].append(segment)
    numbers = [len(levels), len(segments), 0]
    for on_level in levels:
        numbers += 0, len(on_level), *(number for segment in on_level for number in segment)
    return bytes(_COOKIE_BYTES) + varints(numbers)
