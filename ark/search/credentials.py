"""Keeping credentials out of what a search shows.

A key from .env is often copied elsewhere, as when the agent prints that file in a chat. So the
values that the credential files ever had are hidden wherever they appear, and so is whatever has
the look of a key.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby

from ark.errors import Unreadable
from ark.hermes import envfile, layout
from ark.hermes.documents import Unparsable
from ark.hermes.kinds import kind_of
from ark.hermes.redaction import secret_spans, values_in
from ark.hermes.yamlfile import HIDDEN, MAX_BYTES, is_secret
from ark.repository.model import Node, join
from ark.repository.view import View
from ark.search.holdings import Holdings
from ark.search.needle import Passage

SHORTEST_SECRET = 4
# A shorter value in .env, under a name that says nothing of a secret, is a setting such as "true".
SHORTEST_UNNAMED = 8
# A secret may have been cut short or broken across lines. A part of it this long is hidden too.
TELLING_CHARACTERS = 12


class Credentials:
    def __init__(self, holdings: Holdings, *, reveal: bool) -> None:
        self._holdings, self._reveal = holdings, reveal

    @cached_property
    def _known(self) -> tuple[set[str], set[str]]:
        """The values that are hidden only whole, and the telling parts of the others."""
        whole, parts = set[str](), set[str]()
        for value, is_named in set(self._values()):
            if is_named and len(value) >= TELLING_CHARACTERS:
                parts.update(part for _, part in _parts_of(value))
            elif len(value) >= (SHORTEST_SECRET if is_named else SHORTEST_UNNAMED):
                whole.add(value)
        return whole, parts

    def _values(self) -> Iterator[tuple[str, bool]]:
        """Yield each value, and whether its name or form says that it is a secret."""
        files: dict[tuple[bytes, ...], tuple[View, str, Node]] = {}
        for source, piece, item in self._holdings.items:
            if item.node and _may_hold_secrets(item.place, item.node):
                files[item.node.content.chunks] = source.view, item.place, item.node
            elif kind_of(piece).credentials and (entry := envfile.read_entry(item.text)):
                yield entry[1], is_secret(*entry)
        for view, place, node in _in_profile_folders(self._holdings):
            if _may_hold_secrets(place, node):
                files[node.content.chunks] = view, place, node
        for view, place, node in files.values():
            with suppress(Unreadable, Unparsable):  # The search itself reports damage.
                yield from values_in(place, view.read(place, node) or b"")

    def _covered(self, text: str) -> set[int]:
        """Return the offsets of the characters that belong to a known credential."""
        whole, parts = self._known
        covered: set[int] = set()
        for value in (value for value in whole if value in text):
            for found in re.finditer(re.escape(value), text):
                covered.update(range(*found.span()))
        for at, part in _parts_of(text) if parts else ():
            if part in parts:
                covered.update(range(at, at + TELLING_CHARACTERS))
        return covered

    def masked(self, passage: Passage) -> Passage:
        """The match is what the user typed, so only a known credential is hidden in it."""
        if self._reveal:
            return passage
        text, start = "".join(passage), len(passage.before)
        end = start + len(passage.match)
        covered = self._covered(text)
        for span in secret_spans(text):
            covered.update(at for at in range(*span) if not start <= at < end)

        def part(first: int, last: int) -> str:
            runs = groupby(range(first, last), covered.__contains__)
            return "".join(HIDDEN if hide else "".join(text[n] for n in run) for hide, run in runs)

        if not covered:
            return passage
        return Passage(part(0, start), part(start, end), part(end, len(text)))

    def masked_name(self, name: str) -> str:
        return self.masked(Passage(name, "", "")).before


def _parts_of(text: str) -> Iterator[tuple[int, str]]:
    starts = range(len(text) - TELLING_CHARACTERS + 1)
    return ((at, text[at : at + TELLING_CHARACTERS]) for at in starts)


def _may_hold_secrets(place: str, node: Node) -> bool:
    is_small_file = node.content.kind == "file" and node.content.size <= MAX_BYTES
    return is_small_file and (layout.holds_credentials(place) or layout.is_config(place))


def _in_profile_folders(holdings: Holdings) -> Iterator[tuple[View, str, Node]]:
    """Yield the entries at the top of each profile, in each snapshot."""
    for view in (source.view for source in holdings.snapshots):
        with suppress(Unreadable):
            for folder in ("", *(join("profiles", name) for name in view.children("profiles"))):
                for name, node in view.children(folder).items():
                    yield view, join(folder, name), node
