"""Credentials: the keys of .env. The other credential files are restored as files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from msgspec.structs import replace

from ark.hermes.documents import Document
from ark.hermes.envfile import ENV, read_entry
from ark.hermes.kinds.base import ItemMerge, Listing, Merging, Wanted, is_unparsable
from ark.hermes.kinds.comparing import Around, Harm, Items, Pair, Scene, Side
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.usable import is_masked
from ark.repository.model import Change, Item
from ark.repository.view import Files
from ark.text import count, some

_QUOTED = r"""[^=]*=[ \t]*("(?:\\.|[^"\\])*+"|'[^']*+')\s*+(?:#.*)?"""


def _value_of(entry: str) -> str:
    loaded = read_entry(entry)
    return loaded[1] if loaded else ""


def _as_spelled(entry: str, value: str) -> str:
    """What a key's digest covers. Stored digests cover a quoted value with its escapes in it."""
    quoted = re.fullmatch(_QUOTED, entry)
    return quoted[1][1:-1] if quoted else value


def _as_loaded(items: Iterable[Item]) -> list[Item]:
    """Name the keys as Hermes does, and leave out the keys that Hermes cannot load.

    The first release of Ark listed KEY="open as a key, and kept the quotes of 'KEY'=x in its name.
    """
    found = []
    for item in items:
        if is_unparsable(item):
            found.append(item)
        elif loaded := read_entry(item.text):
            found.append(replace(item, key=loaded[0], name=loaded[0]))
    return found


class Secrets(EntryKind):
    name = "secrets"
    noun = "key"
    places = (".env",)
    merged_parts = "keys"
    rank, credentials, searchable = 40, True, False
    documents: ClassVar[Mapping[str, Document]] = {".env": ENV}

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        # An unchanged line keeps its digest, whichever release of Ark read it first.
        digests = {item.text: item.digest for item in listing.previous()}
        for name, entry in entries.items():
            if value := _value_of(entry):  # a key that was blanked is as lost as one that went
                digest = digests.get(entry) or listing.digest(_as_spelled(entry, value))
                yield Item(name, name, digest, place, text=entry)

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        return _as_loaded(items)

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        before = {item.key: item for item in _as_loaded(scene.before.values())}
        after = {item.key: item for item in _as_loaded(scene.after.values())}
        return super().pairs(replace(scene, before=before, after=after))

    def grade_entries(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        """Hermes cannot log in without a key, unless its own migration has moved the key."""
        return super().grade_entries([pair for pair in pairs if pair.cause.by != "hermes"], scene)

    def is_blank(self, item: Item) -> bool:
        return is_masked(_value_of(item.text))

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        is_hidden = self.is_blank(new.item) and not self.is_blank(old.item)
        return Harm("alert", "masked") if is_hidden else None

    def marks(self, item: Item) -> set[str]:
        return {f"{item.key} {item.digest.hex()}"}

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after or item.key.strip("'") in after

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        live = {item.key: item for item in _as_loaded(merging.live.values())}
        return super().merge(wanted, replace(merging, live=live))

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        if reason == "gone":
            return f".env lost {count(len(items), 'key')}: {some(names, 8)}"
        if reason == "masked":
            return f".env holds masks in place of {count(len(items), 'key')}: {some(names, 8)}"
        if reason == "unparsable":
            return ".env can no longer be read"
        return super().announce(reason, items, names)

    def searched(self, item: Item, files: Files) -> str:
        return ""

    def summary(self, item: Item) -> str:
        return ".env"

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return item.text.splitlines() if reveal else [f"{item.name}=(hidden)"]

    def change_in_words(self, old: Item, new: Item, *, reveal: bool) -> str:
        return "" if reveal else "another value; --reveal shows it"


SECRETS = Secrets()
