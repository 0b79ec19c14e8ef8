"""Hermes's records about skills, without which it hides, archives or stops updating them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ark.hermes.documents import Document, Unparsable, as_text, dump_json, load_json
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds.base import Merging
from ark.hermes.layout import USAGE_FILE
from ark.text import valid

BUNDLED_FILE = "skills/.bundled_manifest"
SUPPRESSED_FILE = "skills/.curator_suppressed"
HUB_FILE = "skills/.hub/lock.json"


class NameLines(Document):
    """Lines of `name` or `name:hash`."""

    def parse(self, data: bytes) -> dict[str, str]:
        lines = (line.strip() for line in as_text(data).split("\n"))
        return {line.partition(":")[0].strip(): line for line in lines if line}

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        return "".join(f"{line}\n" for line in sorted(entries.values())).encode()


def _entries(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise Unparsable("it is not a mapping of skills")
    return {valid(name): json.dumps(record) for name, record in value.items()}


class UsageFile(Document):
    has_counters = True

    def parse(self, data: bytes) -> dict[str, str]:
        return _entries(load_json(data))

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        return dump_json({name: json.loads(entries[name]) for name in sorted(entries)})

    def lock_file(self, path: Path) -> Path:
        return path.with_name(path.name + ".lock")

    def same(self, one: str, other: str) -> bool:
        return _record(one).get("state") == _record(other).get("state")


class HubLock(Document):
    def parse(self, data: bytes) -> dict[str, str]:
        value = load_json(data)
        return _entries(value.get("installed", {}) if isinstance(value, dict) else value)

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        installed = {name: json.loads(record) for name, record in entries.items()}
        return dump_json({"version": 1} | load_json(data) | {"installed": installed})


DOCUMENTS: dict[str, Document] = {
    BUNDLED_FILE: NameLines(),
    SUPPRESSED_FILE: NameLines(),
    USAGE_FILE: UsageFile(),
    HUB_FILE: HubLock(),
}
Books = Mapping[str, Mapping[str, str]]  # by file, then by skill


def _record(text: str | None) -> dict[str, Any]:
    value = json.loads(text or "{}")
    return value if isinstance(value, dict) else {}


def read_books(read: Callable[[str], bytes | None]) -> Books:
    """A file that does not parse is left out, and so is never edited."""
    books = {}
    for inner, document in DOCUMENTS.items():
        try:
            books[inner] = document.parse(read(inner) or b"")
        except Unparsable:
            continue
    return books


def put_back(
    name: str, saved: Mapping[str, str], live: Books, merging: Merging, *, active: bool
) -> Iterator[SetEntry]:
    """Put back what each file said of the skill, and mark it as just used if it is to be active."""
    wanted: dict[str, str | None] = {inner: saved[inner] for inner in DOCUMENTS if inner in saved}
    if active:
        wanted[SUPPRESSED_FILE] = None
        if record := _record(live.get(USAGE_FILE, {}).get(name) or saved.get(USAGE_FILE)):
            # Else the curator would archive it again on its next pass.
            now = datetime.fromtimestamp(merging.now, UTC).isoformat()
            record |= {"state": "active", "archived_at": None, "last_used_at": now}
            wanted[USAGE_FILE] = json.dumps(record)
    for inner, value in wanted.items():
        if inner in live and live[inner].get(name) != value:
            yield SetEntry(merging.place(inner), name, value)
