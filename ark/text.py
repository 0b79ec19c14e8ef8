"""Names, sizes and times as text."""

from __future__ import annotations

import codecs
import itertools
import os
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime

_RAW_BYTE = re.compile("[\udc80-\udcff]")
_ESCAPED_BYTE = re.compile("\0([89a-f][0-9a-f])")
# Control characters, bidirectional overrides and line separators, which a terminal would obey.
_ACTIVE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)

HOUR = 3600.0
DAY = 24 * HOUR


def from_os(name: str) -> str:
    """A file name as valid Unicode. A byte that is not UTF-8 becomes NUL and two hex digits."""
    if name.isascii():
        return name
    decoded = os.fsencode(name).decode("utf-8", "surrogateescape")
    return _RAW_BYTE.sub(lambda found: f"\0{ord(found[0]) - 0xDC00:02x}", decoded)


def to_os(name: str) -> str:
    if name.isascii() and "\0" not in name:
        return name
    raw = _ESCAPED_BYTE.sub(lambda found: chr(0xDC00 + int(found[1], 16)), name)
    return os.fsdecode(raw.encode("utf-8", "surrogateescape"))


def valid(text: str) -> str:
    """`text` without lone surrogates, which no encoder takes."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def decode(data: bytes, *, errors: str = "strict", utf16: bool = False) -> str:
    """Read UTF-8 without its byte order mark, and turn every line ending into "\\n".

    With `utf16`, a UTF-16 byte order mark selects that encoding, which PowerShell writes.
    """
    wide = utf16 and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_lines(data: bytes | None) -> list[str]:
    return decode(data or b"", errors="replace").splitlines()


def inert(text: str, *, keep: str = "") -> str:
    """`text` with every control character spelled out, but for those in `keep`."""
    text = _ESCAPED_BYTE.sub(r"\\x\1", text)
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def cells(text: str) -> int:
    """Return the text's width in a terminal, where a character takes no, one or two cells."""
    if text.isascii():
        return len(text)
    shown = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)


def shorten(text: str, width: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    plural = noun[:-1] + "ies" if noun.endswith(("ry", "py")) else noun + "s"
    return f"{number:,} {'indexes' if noun == 'index' else plural}"


def some(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def unique_name(wish: str, taken: Container[str]) -> str:
    """Return the first of wish, wish-2, wish-3 and so on that is not taken."""
    numbered = (f"{wish}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wish], numbered) if name not in taken)


def size(number_of_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number_of_bytes < 1000:
            return f"{number_of_bytes:.{0 if unit == 'B' else 1}f} {unit}"
        number_of_bytes /= 1000
    return f"{number_of_bytes:.1f} TB"


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def iso_or_none(seconds: float | None) -> str | None:
    return iso(seconds) if seconds else None


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


def span(seconds: float) -> str:
    for unit, length in (("day", DAY), ("hour", HOUR), ("minute", 60)):
        if seconds >= length:
            return count(int(seconds // length), unit)
    return count(max(0, int(seconds)), "second")


def split_commas(arguments: Iterable[str]) -> list[str]:
    """The names in arguments such as "a,b", or "a," and "b"."""
    return [name for text in arguments for part in text.split(",") if (name := part.strip())]


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or nothing."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[near[0]]}?" if near else ""
