"""Lining text up in a terminal, where a character takes no, one or two cells."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable

from ark.cli.output import Output
from ark.text import cells, inert

WIDEST_NAME = 60


def column(names: Iterable[str]) -> list[str]:
    """Padded to one width. A very long name is never cut, and does not widen the rest."""
    texts = [inert(name) for name in names]
    width = max((n for n in map(cells, texts) if n <= WIDEST_NAME), default=0)
    return [text + " " * (width - cells(text)) for text in texts]


def show_note(out: Output, note: str) -> None:
    """Wrapped on a terminal, unless it holds a command to copy."""
    width = min(100, shutil.get_terminal_size().columns) - len("Note: ")
    wraps = sys.stdout.isatty() and "ark " not in note and width > 30
    lines = textwrap.wrap(inert(note), width, break_on_hyphens=False) if wraps else [note]
    for number, line in enumerate(lines):
        out.line(("      " if number else "Note: ", "warn"), line)
