"""The soul: SOUL.md."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from ark.hermes.documents import as_text
from ark.hermes.kinds.base import HarmfulEdit, Items, Kind, Listing, is_gutted
from ark.repository.model import Item, Lost
from ark.repository.view import Files
from ark.text import text_lines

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


class Soul(Kind):
    name = noun = "soul"
    places = ("SOUL.md",)
    rank, single = 20, True

    def items(self, listing: Listing) -> Iterator[Item]:
        return listing.parsed_file(
            "SOUL.md", lambda data: SoulFacts(default=_is_default(as_text(data)))
        )

    def is_blank(self, item: Item) -> bool:
        return cast(SoulFacts, item.facts).get("default", False)

    def harm(self, old: Item, new: Item) -> HarmfulEdit | None:
        if not self.is_blank(old) and (self.is_blank(new) or is_gutted(old.size, new.size, 100)):
            return HarmfulEdit("gutted", (old.name,))
        return super().harm(old, new)

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        return [e for e in super().alarming(lost, after, now) if not self.is_blank(e.item)]

    def summary(self, item: Item) -> str:
        return "Hermes's default" if self.is_blank(item) else ""

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return text_lines(files.read(item.place, item.node))


SOUL = Soul()
