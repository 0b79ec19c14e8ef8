"""The kinds whose items are the entries of a document."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ark.hermes.documents import Unparsable
from ark.hermes.instructions import Instruction, SetEntry
from ark.hermes.kinds.base import (
    ItemMerge,
    Kind,
    Listing,
    Merging,
    Wanted,
    is_unparsable,
    why_unparsable,
)
from ark.hermes.kinds.comparing import Harm, Pair, Scene
from ark.repository.model import Change, Item


class EntryKind(Kind):
    """A file that does not parse is one item, which is restored as a file."""

    def items(self, listing: Listing) -> Iterator[Item]:
        for inner, document in self.documents.items():
            node = listing.files.node(place := listing.place(inner))
            if node and node.content.kind != "link":
                try:
                    entries = document.parse(listing.read(place, node))
                except Unparsable as why:
                    yield listing.whole_file(place, node, unparsable=str(why))
                else:
                    yield from self.entry_items(listing, place, entries)

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        raise NotImplementedError

    def grade(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        broken = {item.place for item in scene.after.values() if is_unparsable(item)}
        others = []
        for pair in pairs:
            if is_unparsable(pair.item):  # It only stands for a file whose entries are unknown.
                pair.fate = ""
                # It may have been damaged, or sound in a format that Ark does not know.
                if pair.new is None and scene.new_files.node(pair.item.place) is None:
                    pair.harm = Harm("notice", "gone")
            elif pair.old and pair.old.place in broken:
                pair.harm = Harm("alert", "unparsable")
            else:
                others.append(pair)
        return self.grade_entries(others, scene)

    def grade_entries(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        return super().grade(pairs, scene)

    def set_entry(self, want: Wanted, live: Item | None, merging: Merging) -> SetEntry:
        return SetEntry(want.item.place, want.item.key, want.item.text)

    def entry_key(self, item: Item) -> str:
        return item.key

    def put(self, want: Wanted, live: Item | None, merging: Merging) -> list[Instruction]:
        if is_unparsable(want.item):
            return super().put(want, live, merging)
        entry = self.set_entry(want, live, merging)
        return [replace(entry, was=live.text) if live and want.replaces else entry]

    def remove(self, live: Item, merging: Merging) -> list[Instruction]:
        if is_unparsable(live):
            return [SetEntry(live.place, "", None)]  # any edit starts such a file afresh
        return [SetEntry(live.place, self.entry_key(live), None)]

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        in_use = {item.place for item in merging.live.values()}
        broken = {item.place: item for item in merging.live.values() if is_unparsable(item)}
        for entry in super().merge(wanted, merging):
            want = entry.wanted
            if want and entry.action == "restore" and not (merging.exact or want.force):
                if is_unparsable(want.item) and want.item.place in in_use:
                    entry = replace(
                        entry, action="keep", instructions=[], detail="it does not parse"
                    )
            yield entry

        for place in broken.keys() & {want.item.place for want in wanted}:
            if not any(is_unparsable(w.item) and w.item.place == place for w in wanted):
                why = why_unparsable(broken[place])
                merging.notes.append(
                    f"The live {place} cannot be merged, as {why}. It is replaced, and kept in"
                    " the safety snapshot."
                )
