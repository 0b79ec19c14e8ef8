"""Results on standard output, and all else on standard error. Text from the home stays text."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TextIO

import click
import msgspec

from ark.cli.render.tables import Styled, aligned
from ark.errors import ConfirmationNeeded
from ark.progress import SILENT, Progress
from ark.text import inert

# This module loads before Ctrl-C is handled, so it must not import the engine.
if TYPE_CHECKING:
    from ark.repository.model import Problem

_STYLES: dict[str, dict[str, Any]] = {
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "warn": {"fg": "yellow"},
    "dim": {"dim": True},
    "bold": {"bold": True},
    "command": {"fg": "cyan"},
}


def _render(spans: Iterable[Styled], stream: TextIO, keep: str = "") -> str:
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    parts = []
    for span in spans:
        text, style = (span, "") if isinstance(span, str) else span
        text = inert(text, keep=keep)
        parts.append(click.style(text, **_STYLES[style]) if colour and style in _STYLES else text)
    return "".join(parts)


def plain(*results: object) -> dict[str, Any]:
    """Join the fields of structs, dataclasses and dictionaries into one JSON object."""
    parts = (msgspec.to_builtins(r, builtin_types=(datetime,), enc_hook=str) for r in results)
    return {name: value for part in parts for name, value in part.items()}


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._answered = False
        self.on_failure: dict[str, Any] = {}  # more keys for the JSON of an error, such as a plan

    @property
    def interactive(self) -> bool:
        """Whether there is someone to ask."""
        return not self.as_json and bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()

    def line(self, *spans: Styled) -> None:
        """One line of a result. Prints nothing with --json."""
        if not self.as_json:
            sys.stdout.write(_render(spans, sys.stdout, "\t").rstrip(" ") + "\n")

    def suggest(self, words: str, command: str) -> None:
        self.line(words, (command, "command"))

    def table(self, rows: Sequence[Sequence[Styled]], indent: str = "") -> None:
        for row in aligned(rows):
            self.line(indent, *row)

    def remark(self, note: str) -> None:
        """A terminal gets the note wrapped, unless the note holds a command to copy."""
        import shutil
        import textwrap

        width = min(100, shutil.get_terminal_size().columns) - len("Note: ")
        wraps = sys.stdout.isatty() and "ark " not in note and width > 30
        lines = textwrap.wrap(inert(note), width, break_on_hyphens=False) if wraps else [note]
        for number, line in enumerate(lines):
            self.line(("      " if number else "Note: ", "warn"), line)

    def problems(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.note(("Problem: ", "warn"), inert(str(problem)))

    def result(self, *parts: object) -> None:
        """Print the one JSON object, made of the fields of all parts. This needs --json."""
        if self.as_json and not self._answered:  # A failure after the answer goes to stderr alone.
            self._answered = True
            sys.stdout.write(json.dumps(plain(*parts), default=datetime.isoformat) + "\n")

    def note(self, *spans: Styled) -> None:
        sys.stdout.flush()
        sys.stderr.write(_render(spans, sys.stderr, "\n") + "\n")
        sys.stderr.flush()

    def warn(self, *messages: str) -> None:
        for message in messages:
            self.note(("Warning: ", "warn"), inert(message))

    def fail(self, code: str, message: str, exit_code: int) -> int:
        self.result({"error": {"code": code, "message": message}}, self.on_failure)
        self.note(("Error: ", "bad"), message)
        return exit_code

    def confirm(self, question: str, *, yes: bool) -> None:
        """Returns only if the user agrees. Show the plan first."""
        if yes:
            return
        if not self.interactive:
            raise ConfirmationNeeded("Nothing was changed. To go ahead, add --yes.")
        if not self.agrees(question):
            raise ConfirmationNeeded("Nothing was changed.")

    def agrees(self, question: str) -> bool:
        sys.stdout.flush()
        return click.confirm(inert(question), default=False, err=True)

    def ask(self, question: str, default: str | None = None, *, secret: bool = False) -> str:
        sys.stdout.flush()
        answer = click.prompt(
            inert(question), default, hide_input=secret, show_default=bool(default), err=True
        )
        return str(answer)

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """A bar on a terminal; with ARK_PROGRESS=json, lines of JSON on standard error."""
        as_lines = os.environ.get("ARK_PROGRESS") == "json"
        if not as_lines and not sys.stderr.isatty():
            yield SILENT
            return
        from ark.cli.render.progress import Bar, Lines

        with Lines() if as_lines else Bar() as shown:
            yield shown
