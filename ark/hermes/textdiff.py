"""Comparing two versions of an item, by line or by field."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import takewhile

from ark.text import shorten

MAX_COMPARISONS = 4_000_000  # of lines; difflib takes quadratic time or worse


def _common_start(one: Sequence[str], other: Sequence[str]) -> list[tuple[str, str]]:
    return list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def unified(before: list[str], after: list[str]) -> list[str]:
    """Lines that start with "+", "-" or a space, with "…" between distant changes."""
    import difflib

    same_start = len(_common_start(before, after))
    same_end = len(_common_start(before[same_start:][::-1], after[same_start:][::-1]))
    start, end = max(0, same_start - 2), max(0, same_end - 2)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if len(before) * len(after) > MAX_COMPARISONS:
        return [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines]


def changed_fields(before: Mapping[str, str], after: Mapping[str, str]) -> list[tuple[str, str]]:
    """A sign and a name for each side of each field that differs."""
    return [
        (sign, name)
        for name in {**before, **after}
        if before.get(name) != after.get(name)
        for sign, side in (("-", before), ("+", after))
        if name in side
    ]


def differing(old: str, new: str, width: int = 60) -> tuple[str, str]:
    """Shorten two versions of a text to one line each, so that both show where they differ."""
    old, new = " ".join(old.split()), " ".join(new.split())
    start = max(0, len(_common_start(old, new)) - width // 3)
    if max(len(old), len(new)) <= width or start < 4:
        return shorten(old, width), shorten(new, width)
    return shorten("…" + old[start:], width), shorten("…" + new[start:], width)
