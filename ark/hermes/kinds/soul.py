"""The soul: SOUL.md."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypedDict, cast

from ark.hermes.documents import Unparsable, as_text
from ark.hermes.kinds.base import Listing, is_unparsable
from ark.hermes.kinds.comparing import Around, Harm, Side
from ark.hermes.kinds.files import FileKind
from ark.hermes.usable import text_fault
from ark.repository.model import Item, Node

# Of the text that Hermes seeds, with its white space collapsed.
_DEFAULT_SHA256 = "2765a846e1bb371d78d3b93b403dfb0f8d1ba1a9895edb5f608367abfe81194d"


def _is_default(text: str) -> bool:
    """Older installers seeded a heading and a comment."""
    import hashlib

    words = " ".join(re.sub(r"<!--.{0,2000}?-->", "", text[:4000], flags=re.DOTALL).split())
    seeded = hashlib.sha256(words.encode()).hexdigest() == _DEFAULT_SHA256
    return len(text) < 4000 and (seeded or words in ("", "# Hermes Agent Persona"))


class SoulFacts(TypedDict, total=False):
    default: bool  # Hermes seeded it, so the user loses nothing when it is replaced.


def _soul_facts(data: bytes) -> SoulFacts:
    if fault := text_fault(data):
        raise Unparsable(fault)
    return SoulFacts(default=_is_default(as_text(data)))


class Soul(FileKind):
    name = noun = "soul"
    places = ("SOUL.md",)
    rank, single, agent_verbs = 20, True, ("added", "changed")

    def items(self, listing: Listing) -> Iterator[Item]:
        return listing.parsed_file("SOUL.md", _soul_facts)

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        return listing.parsed(place, node, _soul_facts)

    def is_blank(self, item: Item) -> bool:
        return cast(SoulFacts, item.facts).get("default", False)

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        if self.is_blank(old.item) and not is_unparsable(new.item):
            return None
        if self.is_blank(new.item):
            return Harm("alert", "gutted")
        return super().harm(old, new, around)

    def summary(self, item: Item) -> str:
        return "Hermes's default" if self.is_blank(item) else ""


SOUL = Soul()
