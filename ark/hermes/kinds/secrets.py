"""Credentials: the keys of .env. The other credential files are restored as files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from ark.hermes.documents import Document, Unparsable
from ark.hermes.kinds.base import Listing
from ark.hermes.kinds.entries import EntryKind
from ark.repository.model import Item
from ark.repository.view import Files
from ark.text import count, some

# A quoted value may run over several lines.
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([^\s=#]+)[ \t]*=[ \t]*"""
    r"""("(?:\\.|[^"\\])*+"|'[^']*+')?[^\n]*$""",
    re.MULTILINE,
)


def _decode(data: bytes) -> str:
    """Hermes reads UTF-16 too, falls back on Latin-1, and drops the NULs that pasting leaves."""
    if data[:4] in (b"\xff\xfe\0\0", b"\0\0\xfe\xff"):
        raise Unparsable("it is UTF-32")
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = data.decode("utf-16", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("latin-1")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


def value_of(line: str) -> str:
    found = _ASSIGNMENT.match(line)
    if found and found[2]:
        return found[2][1:-1]
    return re.split(r"\s#", line.partition("=")[2])[0].strip()


class EnvFile(Document):
    """An entry is its whole line. Comments and the other lines stay where they are."""

    has_comments = True

    def parse(self, data: bytes) -> dict[str, str]:
        return {found[1]: found[0] for found in _ASSIGNMENT.finditer(_decode(data))}

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        text = _decode(data)
        present = self.parse(data)

        def rewrite(found: re.Match[str]) -> str:
            name = found[1]
            return found[0] if entries.get(name) == present[name] else entries.get(name, "\0")

        text = re.sub("\0\n?", "", _ASSIGNMENT.sub(rewrite, text))
        if text and not text.endswith("\n"):
            text += "\n"
        added = "".join(f"{line}\n" for name, line in entries.items() if name not in present)
        return (text + added).encode()


ENV = EnvFile()


class Secrets(EntryKind):
    name = "secrets"
    noun = "key"
    places = (".env",)
    documents: ClassVar[Mapping[str, Document]] = {".env": ENV}

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        for name, line in entries.items():
            if value := value_of(line):  # a key that was blanked is as lost as one that went
                yield Item(name, name, listing.digest(value), place, text=line)

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        if reason == "gone":
            return f".env lost {count(len(items), 'key')}: {some(names, 8)}"
        return ".env can no longer be read"

    def searched(self, item: Item) -> str:
        return ""

    def summary(self, item: Item) -> str:
        return ".env"

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return item.text.splitlines() if reveal else [f"{item.name}=(hidden)"]
