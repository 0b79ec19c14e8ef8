"""Reading .env as Hermes does, and changing some of its keys with all other bytes left alone.

Hermes drops NULs, strips each line, and hands the rest to python-dotenv. This module calls that
library's parser directly, because its other entry points log a warning for each bad line.
"""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ark.errors import Busy
from ark.hermes.documents import Document, Unparsable

# The parser is slow, and takes quadratic time over a run of blanks within a value.
MAX_BYTES = 2**20
_LONG_BLANKS = r"\S[^\S\n]{4096}"
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class _Text(NamedTuple):
    mark: bytes  # the byte order mark, if there is one
    encoding: str
    lines: list[str]  # each with its own ending


class Statement(NamedTuple):
    key: str | None  # None for a comment, and for what does not parse
    value: str | None  # None for a key without "=", which leaves it unset
    rows: range  # the lines that it takes up
    broken: bool


def _decode(data: bytes) -> _Text:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise Unparsable("it is UTF-32")
    if len(data) > MAX_BYTES:
        raise Unparsable("it is too large")
    mark = next(filter(data.startswith, _MARKS), b"")
    encoding = _MARKS.get(mark, "utf-8")
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise Unparsable("it starts as UTF-16, and does not go on so") from None
        encoding, text = "latin-1", data[len(mark) :].decode("latin-1")
    return _Text(mark, encoding, io.StringIO(text, newline="").readlines())


def _clean(line: str) -> str:
    return line.replace("\0", "").rstrip("\r\n")


def _statements(lines: Sequence[str]) -> Iterator[Statement]:
    from dotenv.parser import parse_stream  # A backup with an unchanged .env never needs it.

    text = "".join(f"{_clean(line).strip()}\n" for line in lines)
    if re.search(_LONG_BLANKS, text):
        raise Unparsable("a line holds thousands of blanks in a row")
    end = 0
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        end += source.count("\n")
        rows = range(end - source.lstrip("\n").count("\n"), end)
        yield Statement(binding.key, binding.value, rows, binding.error)


def _assignments(lines: Sequence[str]) -> dict[str, Statement]:
    """The statement that gives each key its value. That is the last one to name it."""
    last = {found.key: found for found in _statements(lines) if found.key}
    return {key: found for key, found in last.items() if found.value is not None}


def values(data: bytes) -> dict[str, str]:
    """The value of each key, with any ${NAME} in it left as written."""
    return {key: found.value or "" for key, found in _assignments(_decode(data).lines).items()}


def read_entry(entry: str) -> tuple[str, str] | None:
    """The key and value of one entry, or None if Hermes cannot load it."""
    try:
        return next(iter(values(entry.encode()).items()), None)
    except Unparsable:
        return None


def lookup(data: bytes, key: str) -> str | None:
    """The value that Hermes gives the key. A file that does not mention it is not parsed."""
    try:
        lines = _decode(data).lines
        if not any(key in _clean(line) for line in lines):
            return None
        pairs = [(found.key, found.value) for found in _statements(lines) if found.key]
    except Unparsable:
        return None
    from dotenv.main import resolve_variables

    return resolve_variables(pairs, override=True).get(key)


class EnvFile(Document):
    """An entry is the whole line that sets a key, or several lines for a quoted value."""

    has_comments = True

    def parse(self, data: bytes) -> dict[str, str]:
        lines = _decode(data).lines
        return {
            key: "\n".join(_clean(lines[row]) for row in found.rows)
            for key, found in _assignments(lines).items()
        }

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        """Each candidate is read back, since a quote that is left open swallows later lines."""
        text, present = _decode(data), self.parse(data)
        changes: dict[str, str | None] = dict.fromkeys(present.keys() - entries.keys())
        changes |= {key: entry for key, entry in entries.items() if present.get(key) != entry}
        mended = _replace_broken(text.lines, changes)
        for lines, at_top in ((mended, False), (mended, True), (text.lines, True)):
            merged = "".join(_change(lines, changes, at_top=at_top))
            # Latin-1 gives way to UTF-8 only for an entry that it cannot hold.
            for mark, encoding in ((text.mark, text.encoding), (b"", "utf-8")):
                candidate = mark + merged.encode(encoding, "replace")
                if self._holds(candidate, entries):
                    return candidate
        raise Busy(
            "A quote in .env is not closed, so Hermes would not read the restored keys."
            " Close it, and run the restore again."
        )

    def _holds(self, data: bytes, entries: dict[str, str]) -> bool:
        try:
            return entries.items() <= self.parse(data).items()
        except Unparsable:
            return False


ENV = EnvFile()


def _newline(lines: Sequence[str]) -> str:
    return next((end for end in ("\r\n", "\r") if lines and lines[0].endswith(end)), "\n")


def _written(entry: str | None, newline: str) -> str:
    return "" if entry is None else f"{entry}\n".replace("\n", newline)


def _replace_broken(lines: list[str], changes: dict[str, str | None]) -> list[str]:
    """A restored key takes the place of a line such as KEY="open, which failed to set it.

    The lines that the open quote had swallowed then count again.
    """
    result = list(lines)
    for found in _statements(lines):
        if found.broken:
            meant = read_entry(_clean(lines[found.rows[0]]).partition("=")[0] + "=")
            if meant and (entry := changes.get(meant[0])):
                result[found.rows[0]] = _written(entry, _newline(lines))
    return io.StringIO("".join(result), newline="").readlines()


def _change(lines: list[str], changes: dict[str, str | None], *, at_top: bool) -> list[str]:
    """Set each key where it stands or else at the end; with `at_top`, before any open quote."""
    result, newline, placed = list(lines), _newline(lines), set()
    for found in reversed(list(_statements(lines))):
        if found.key not in changes or found.key in placed:
            continue
        for row in found.rows:
            result[row] = ""
        if not at_top and changes[found.key] is not None:
            result[found.rows[0]] = _written(changes[found.key], newline)
            placed.add(found.key)
    rest = "".join(_written(entry, newline) for key, entry in changes.items() if key not in placed)
    if at_top:
        return [rest, *result]
    if rest and result and result[-1] and not result[-1].endswith(("\r", "\n")):
        result.append(newline)
    return [*result, rest]
