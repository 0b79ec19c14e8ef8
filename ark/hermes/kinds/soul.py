"""The soul: SOUL.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypedDict, cast

from msgspec.structs import replace

from ark.errors import Unreadable
from ark.hermes.documents import Unparsable, as_text
from ark.hermes.kinds.base import Listing, is_unparsable
from ark.hermes.kinds.comparing import Around, Harm, Pair, Scene, Side
from ark.hermes.kinds.files import FileKind
from ark.hermes.usable import text_fault
from ark.repository.model import Change, Item, Node
from ark.repository.view import Files

MOST_DEFAULT_BYTES = 2**16


class SoulFacts(TypedDict, total=False):
    default: bool  # Hermes seeded it, so the user loses nothing when it is replaced.
    installed: bool  # Ark knows that only from the source of a Hermes that was installed.


def _facts(item: Item) -> SoulFacts:
    return cast(SoulFacts, item.facts)


def _soul_facts(data: bytes) -> SoulFacts:
    from ark.hermes.default_souls import is_known_default

    if fault := text_fault(data):
        raise Unparsable(fault)
    return SoulFacts(default=len(data) < MOST_DEFAULT_BYTES and is_known_default(as_text(data)))


class Soul(FileKind):
    name = noun = "soul"
    places = ("SOUL.md",)
    rank, single, agent_verbs, asks_hermes = 20, True, ("added", "changed"), True

    def items(self, listing: Listing) -> Iterator[Item]:
        node = listing.files.node(place := listing.place("SOUL.md"))
        if node and node.content.kind != "link":
            yield self.item_at(listing, place, node)

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        """A default stays one after the Hermes that seeded it has been updated or removed."""
        item = listing.parsed(place, node, _soul_facts)
        if is_unparsable(item) or self.is_blank(item):
            return item
        was = any(
            i.digest == item.digest and _facts(i).get("installed") for i in listing.previous()
        )
        if was or " ".join(as_text(listing.read(place, node)).split()) in listing.default_souls():
            return replace(item, facts=SoulFacts(default=True, installed=True))
        return item

    def restored(self, item: Item, files: Files) -> Item:
        """An earlier Ark may have saved a default that it did not know."""
        if item.node and not (self.is_blank(item) or is_unparsable(item)):
            with suppress(Unparsable, Unreadable):
                return replace(item, facts=_soul_facts(Side(item, files).read() or b"?"))
        return item

    def is_blank(self, item: Item) -> bool:
        return _facts(item).get("default", False)

    def grade(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        """Hermes is the cause only where it has replaced or removed text of its own."""
        return super().grade(
            [pair for pair in pairs if pair.cause.action not in ("update", "migration")], scene
        )

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        if self.is_blank(self.restored(*old)) and not is_unparsable(new.item):
            return None
        if self.is_blank(new.item):
            return Harm("alert", "gutted")
        return super().harm(old, new, around)

    def summary(self, item: Item) -> str:
        return "Hermes's default" if self.is_blank(item) else ""


SOUL = Soul()
