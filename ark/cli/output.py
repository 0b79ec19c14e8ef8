"""Results on standard output, and all else on standard error. Text from the home stays text."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import click

from ark.errors import ConfirmationNeeded
from ark.progress import SILENT, Progress
from ark.text import cells, inert

_STYLES: dict[str, dict[str, Any]] = {
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "warn": {"fg": "yellow"},
    "dim": {"dim": True},
    "bold": {"bold": True},
    "command": {"fg": "cyan"},
}
Span = str | tuple[str, str]  # text, or text and the name of its style


def _render(spans: Iterable[Span], stream: TextIO, keep: str = "") -> str:
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    parts = []
    for span in spans:
        text, style = (span, "") if isinstance(span, str) else span
        text = inert(text, keep=keep)
        parts.append(click.style(text, **_STYLES[style]) if colour and style in _STYLES else text)
    return "".join(parts)


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._answered = False
        self.on_failure: dict[str, Any] = {}  # more keys for the JSON of an error, such as a plan

    @property
    def interactive(self) -> bool:
        """Whether there is someone to ask."""
        return not self.as_json and bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()

    def line(self, *spans: Span) -> None:
        """One line of a result. Prints nothing with --json."""
        if not self.as_json:
            sys.stdout.write(_render(spans, sys.stdout, "\t").rstrip(" ") + "\n")

    def table(self, rows: Sequence[Sequence[Span]], indent: str = "") -> None:
        texts = [[inert(c if isinstance(c, str) else c[0]) for c in row] for row in rows]
        widths = [max(map(cells, column)) for column in zip(*texts, strict=True)]
        for row, plain in zip(rows, texts, strict=True):
            spans: list[Span] = [indent]
            for cell, text, width in zip(row, plain, widths, strict=True):
                spans += cell, " " * (width - cells(text) + 2)
            self.line(*spans)

    def result(self, value: dict[str, Any]) -> None:
        """The one JSON object. Prints nothing without --json."""
        if self.as_json and not self._answered:  # a failure after the answer goes to stderr alone
            self._answered = True
            sys.stdout.write(json.dumps(value) + "\n")

    def note(self, *spans: Span) -> None:
        sys.stdout.flush()
        sys.stderr.write(_render(spans, sys.stderr, "\n") + "\n")
        sys.stderr.flush()

    def warn(self, message: str) -> None:
        self.note(("Warning: ", "warn"), inert(message))

    def fail(self, code: str, message: str, exit_code: int) -> int:
        self.result({"error": {"code": code, "message": message}, **self.on_failure})
        self.note(("Error: ", "bad"), message)
        return exit_code

    def confirm(self, question: str, *, yes: bool) -> None:
        """Returns only if the user agrees. Show the plan first."""
        if yes:
            return
        if not self.interactive:
            raise ConfirmationNeeded("Nothing was changed. To go ahead, add --yes.")
        sys.stdout.flush()
        if not click.confirm(inert(question), default=False, err=True):
            raise ConfirmationNeeded("Nothing was changed.")

    def ask(self, question: str, default: str | None = None, *, secret: bool = False) -> str:
        sys.stdout.flush()
        return str(click.prompt(inert(question), default=default, hide_input=secret, err=True))

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """A bar on a terminal; with ARK_PROGRESS=json, lines of JSON on standard error."""
        as_lines = os.environ.get("ARK_PROGRESS") == "json"
        if not as_lines and not sys.stderr.isatty():
            yield SILENT
            return
        from ark.cli.bars import Bar, Lines

        with Lines() if as_lines else Bar() as shown:
            yield shown
