"""Files of keyed entries, which a restore merges instead of replacing."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import msgspec

from ark import disk
from ark.text import decode

MAX_DEPTH = 100  # far enough below the recursion limit that whatever loads can be written again


class Unparsable(Exception):
    """Says why, without quoting the file."""


class Document:
    """One format. Entries are text by key, in the file's order."""

    has_comments = False  # Its entries are then not all that the file says.
    has_counters = False  # Hermes rewrites the file as it runs, though nothing was learned.
    run_state: tuple[str, ...] = ()  # Hermes rewrites these fields of an entry as it runs.

    def essence(self, data: bytes) -> object:
        """Return what a file with counters says apart from them, or None if that is nothing."""
        return None

    def parse(self, data: bytes) -> dict[str, str]:
        raise NotImplementedError

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        """Return the file with exactly the given entries.

        All else in the file comes from `data`.
        """
        raise NotImplementedError

    def lock_file(self, path: Path) -> Path | None:
        """Where Hermes takes its lock before it changes the file."""
        return None

    def same(self, one: str, other: str) -> bool:
        """Whether two values differ only in what Hermes changes by itself."""
        return one == other

    def make_safe(self, data: bytes) -> bytes:
        """Return a saved file in the form in which a restore may put the whole file back."""
        return data

    def safe_entry(self, value: str) -> str:
        """Return a saved entry in the form in which a restore may put the entry back."""
        return value


def as_text(data: bytes) -> str:
    """Decode text as Hermes does, except that a byte order mark is dropped."""
    try:
        return decode(data)
    except UnicodeDecodeError:
        raise Unparsable("it is not UTF-8") from None


def load_json(data: bytes) -> Any:
    try:
        text = as_text(data)
        value = json.loads(text, strict=False) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise Unparsable(f"it is not JSON at line {error.lineno}") from None
    except (RecursionError, ValueError):
        raise Unparsable("it is nested too deeply, or holds too long a number") from None
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        if not (level := [inner for values in nested for inner in values]):
            return value
    raise Unparsable("it is nested too deeply")


def dump_json(value: object) -> bytes:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return text.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape


def json_object(path: str | Path) -> dict[str, Any]:
    """Read another program's JSON file. Whatever is not a readable object counts as empty."""
    try:  # Unlike `json`, msgspec refuses a lone surrogate, which no path or snapshot can hold.
        return msgspec.json.decode(decode(disk.read_or_empty(path, 2**24)), type=dict[str, Any])
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return {}
