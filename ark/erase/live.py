"""What the live home still holds of the subject. An erase never writes there."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from ark.backup.reader import rules_for
from ark.content import files, sidecars
from ark.disk import read_or_empty
from ark.erase.masks import MOST_BYTES, Masker
from ark.erase.rows import read_rows
from ark.erase.subject import Subject
from ark.hermes.chat_rows import look_at
from ark.hermes.chats import list_chats
from ark.hermes.documents import Unparsable
from ark.hermes.home import Home
from ark.hermes.kinds import document_of
from ark.hermes.layout import Why
from ark.hermes.rules import HomeRules
from ark.machine.config import Config
from ark.repository.model import join
from ark.repository.view import MAX_PARSED_BYTES
from ark.text import from_os

_BLOCK_BYTES = 2**22
# Skipped folders are searched too, unless they are of another kind than these.
_SEARCHED = (None, Why.COPIES, Why.CREDENTIALS, Why.EXCLUDED, Why.RUNTIME)


class Live(msgspec.Struct):
    """Each set has places in that home."""

    home: Home
    holding: set[str] = set()
    unsaved: set[str] = set()  # those of them that backups leave out
    leftovers: set[str] = set()  # databases that have the text only in what is left of deleted rows
    databases: set[str] = set()  # all that have the text in any way
    unread: set[str] = set()


def search_home(config: Config, home: Home, subject: Subject, known: Collection[str]) -> Live:
    """`known` has the roots of the saved home for a text, and else the places that are erased."""
    rules, live, visited = rules_for(config, home), Live(home), set[str]()
    for root in sorted(known if subject.is_text else subject.quoting):
        for place in _walk(rules, root, visited, live):
            try:
                if masker := subject.masker_at(place):
                    _search_file(home.path(place), place, masker, live)
            except (OSError, sqlite3.Error):
                live.unread.add(place)
    if not subject.is_text:
        live.holding.update(place for place in known if os.path.lexists(home.path(place)))
    for place in (*subject.entries, *subject.chats):
        try:
            if _has_parts(home.path(place), place, subject):
                live.holding.add(place)
        except (OSError, sqlite3.Error, Unparsable):
            live.unread.add(place)
    live.unsaved = {p for p in live.holding if rules.skip(p, home.path(p).is_dir())}
    return live


def _walk(rules: HomeRules, place: str, visited: set[str], live: Live) -> Iterator[str]:
    path = rules.home.path(place)
    if path.is_file():
        yield place
    elif path.is_dir() and (real := os.path.realpath(path)) not in visited:
        visited.add(real)
        if place and rules.skip(place, is_folder=True) not in _SEARCHED:
            return
        try:
            entries = list(os.scandir(path))
        except OSError:
            live.unread.add(place)
            return
        names = {entry.name for entry in entries}
        for entry in entries:
            child = join(place, from_os(entry.name))
            is_sidecar = sidecars.database_of(entry.name) in names and _is_beside_sqlite(entry.path)
            if not is_sidecar and (not entry.is_symlink() or rules.follow(child, entry.path)):
                yield from _walk(rules, child, visited, live)


def _is_beside_sqlite(path: str) -> bool:
    with suppress(OSError):
        return files.is_sqlite(sidecars.database_of(path) or "")
    return False


def _search_file(path: Path, place: str, masker: Masker, live: Live) -> None:
    if masker.mask_name(place) != place:
        live.holding.add(place)
    if not files.is_sqlite(str(path)):
        if _holds(path, masker):
            live.holding.add(place)
        return
    with closing(look_at(path)) as connection:
        in_rows = bool(read_rows(connection, masker).holding)
    beside = map(Path, sidecars.names(str(path.resolve())))
    if in_rows or any(_holds(each, masker) for each in (path, *beside) if each.is_file()):
        live.databases.add(place)
        (live.holding if in_rows else live.leftovers).add(place)


def _holds(path: Path, masker: Masker) -> bool:
    with path.open("rb") as file:
        tail = b""
        while block := file.read(_BLOCK_BYTES):
            if masker.holds(tail + block):
                return True
            tail = block[-8 * MOST_BYTES :]  # Escapes make a text longer.
    return False


def _has_parts(path: Path, place: str, subject: Subject) -> bool:
    if not path.is_file():
        return False
    if place in subject.chats:
        with closing(look_at(path)) as connection:
            return any(chat.id in subject.chats[place] for chat in list_chats(connection))
    entries = document_of(place).parse(read_or_empty(path, MAX_PARSED_BYTES))
    return not subject.entries[place].isdisjoint(entries)
