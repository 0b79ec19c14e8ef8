"""Searching files by their names and their text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from ark.hermes import layout
from ark.hermes.yamlfile import HIDDEN, masked_lines
from ark.repository.model import show
from ark.search.contents import Contents
from ark.search.coverage import Coverage
from ark.search.databases import Allowance, open_tables
from ark.search.holdings import HeldFile
from ark.search.match import InFile
from ark.search.needle import Needle, Passage
from ark.search.query import Query

T = TypeVar("T")
BATCH = 256  # So many things are read together, and their hits are shown before the next are read.
# The agent may run `ark find`. If any part of a credential matched, it could guess one letter by
# letter. So without --reveal only a whole token matches, and only one of at least this length.
SHORTEST_CREDENTIAL = 8
CREDENTIAL = Passage("", HIDDEN, "")


def batches(things: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(things)
    while batch := list(islice(rest, BATCH)):
        yield batch


class FileSearch:
    """`load` reads many files together, and `in_text` then answers for each."""

    def __init__(self, query: Query, needle: Needle, coverage: Coverage, older: Allowance) -> None:
        self._query, self._needle, self._coverage, self._older = query, needle, coverage, older
        self._whole = Needle(needle.text, whole=True)
        self._open = Contents(needle, coverage, reads_binary=query.thorough)
        self._guarded = Contents(self._whole, coverage, reads_binary=query.thorough)

    def _is_guarded(self, place: str) -> bool:
        return not self._query.reveal and layout.holds_credentials(place)

    def _may_match_credential(self, place: str) -> bool:
        self._coverage.skipped["credentials"].add(place)
        return len(self._needle.text) >= SHORTEST_CREDENTIAL

    def load(self, files: Iterable[HeldFile]) -> None:
        plain = [file for file in files if file.node.content.kind in ("file", "damaged")]
        self._open.load(file for file in plain if not self._is_guarded(file.place))
        guarded = (file for file in plain if self._is_guarded(file.place))
        self._guarded.load(file for file in guarded if self._may_match_credential(file.place))

    def in_credential(self, place: str, text: str) -> Passage | None:
        is_match = self._may_match_credential(place) and self._whole.find(text)
        return CREDENTIAL if is_match else None

    def in_name(self, file: HeldFile) -> InFile | None:
        """A folder's name is a hit for that folder, and not for each file in it."""
        folder, _, name = show(file.place).rpartition("/")
        if "/" in self._needle.text and not self._needle.find(folder):
            name = show(file.place)
        passage = self._needle.find(name) or self._needle.find(file.node.target)
        return InFile(passage, "name") if passage and file.place else None

    def in_text(self, file: HeldFile) -> InFile | None:
        kind, is_guarded = file.node.content.kind, self._is_guarded(file.place)
        if kind in ("folder", "link"):
            return None
        if is_guarded and not self._may_match_credential(file.place):
            return None
        self._coverage.searched["files"] += 1
        with self._coverage.reading(file.place, f"in {file.source.title}"):
            found = None
            if kind == "database":
                found = self._in_database(file, self._whole if is_guarded else self._needle)
            elif passage := (self._guarded if is_guarded else self._open).find(file):
                found = InFile(passage, "text")
            if layout.is_config(file.place) and not self._query.reveal:
                self._coverage.skipped["credentials"].add(file.place)
                found = found and self._in_masked_config(file)
            return found._replace(passage=CREDENTIAL) if found and is_guarded else found
        return None

    def _in_database(self, file: HeldFile, needle: Needle) -> InFile | None:
        if not self._older.admits(file.place, file.node.content):
            self._coverage.skipped["older_database"].add(file.place)
            return None
        with open_tables(file.source.view.repository, file.node) as tables:
            return tables.find(needle, tables.names())

    def _in_masked_config(self, file: HeldFile) -> InFile | None:
        data = file.source.view.read(file.place, file.node) or b""
        passage = self._needle.find("\n".join(masked_lines(data)))
        passage = passage or self.in_credential(file.place, data.decode(errors="replace"))
        return InFile(passage, "text") if passage else None
