"""Lining text up in columns. In a terminal a character takes no, one or two cells."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from ark.text import cells, inert

Styled = str | tuple[str, str]  # text, or text and the name of its style
WIDEST_NAME = 60


def column(names: Iterable[str], widest: float = WIDEST_NAME) -> list[str]:
    """Pad the names to one width. A name wider than `widest` is not cut, and widens no other."""
    texts = [inert(name) for name in names]
    width = max((n for n in map(cells, texts) if n <= widest), default=0)
    return [text + " " * (width - cells(text)) for text in texts]


def aligned(rows: Sequence[Sequence[Styled]]) -> Iterator[list[Styled]]:
    """Follow each cell by the spaces that start the next column."""
    texts = [[inert(cell if isinstance(cell, str) else cell[0]) for cell in row] for row in rows]
    padded = zip(*(column(each, math.inf) for each in zip(*texts, strict=True)), strict=True)
    for row, plain, wide in zip(rows, texts, padded, strict=True):
        gaps = (" " * (len(full) - len(bare) + 2) for bare, full in zip(plain, wide, strict=True))
        yield [part for pair in zip(row, gaps, strict=True) for part in pair]
