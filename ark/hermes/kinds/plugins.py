"""Plugins: each has a folder of code and maybe one of data, and each folder is one unit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ark.hermes.home import split_profile
from ark.hermes.instructions import Instruction, PutTree
from ark.hermes.kinds.base import ItemMerge, Listing, Merging, Wanted
from ark.hermes.kinds.comparing import Around, Harm, Side
from ark.hermes.kinds.files import FolderKind
from ark.repository.model import Item, Node, join
from ark.repository.view import Files
from ark.text import size

_CODE = ("plugins", "desktop-plugins")


def _is_code(item: Item) -> bool:
    return item.key.partition("/")[0] in _CODE


def _mark(node: Node) -> str:
    """A database's chunks depend on its history, so the same one can have different chunks."""
    return str(node.mtime_ns) if node.kind == "database" else b"".join(node.chunks).hex()


class Plugins(FolderKind):
    """Their code is part of the brain. Their data is not, so its items carry no node."""

    name = "plugins"
    noun = prefix = "plugin"
    places = ("plugins", "plugin-data", "desktop-plugins")
    rank, brain, searchable, follows_links = 80, False, False, False
    shares_names, agent_verbs, highest_level = True, ("added",), "notice"

    @property
    def brain_places(self) -> tuple[str, ...]:
        return _CODE

    def items(self, listing: Listing) -> Iterator[Item]:
        for inner in self.places:
            for name, node in listing.files.children(top := listing.place(inner)).items():
                if node.kind in ("folder", "link"):
                    yield self.item_at(listing, join(top, name), node)

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        marks = (
            f"{path} {child.target} {_mark(child)}"
            for path, child in listing.files.walk("", node)
            if child.kind != "folder"
        )
        key, name = split_profile(place)[1], place.rpartition("/")[2]
        item = Item(key, name, listing.digest(*marks), place, node.size)
        return replace(item, node=node) if _is_code(item) else item

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        """Manifests without the feature "history" give no plugin its node."""
        return [replace(i, node=i.node or files.node(i.place)) if _is_code(i) else i for i in items]

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        return super().harm(old, new, around) if old.item.node and new.item.node else None

    def summary(self, item: Item) -> str:
        return f"{item.key}, {size(item.size)}"

    def is_blank(self, item: Item) -> bool:
        return not item.size

    def put(self, want: Wanted, live: Item | None, merging: Merging) -> list[Instruction]:
        node = want.item.node or (want.files.node(want.item.place) if want.files else None)
        if node is None:
            merging.notes.append(f"No snapshot holds {want.item.place} any more.")
        is_merged = want.replaces is not None and want.item.node is not None
        return [PutTree(want.item.place, node, True, keeps_data=is_merged)] if node else []

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        def as_spelled(want: Wanted) -> Wanted:
            """A plugin whose folder is merely spelled otherwise now was never lost."""
            key = keys.get(merging.spelled(want.item.place), want.item.key)
            if key == want.item.key:
                return want
            return replace(want, item=replace(want.item, key=key), force=False)

        keys = {item.place: key for key, item in merging.live.items()}
        entries = super().merge([as_spelled(want) for want in wanted], merging)
        return (entry for entry in entries if entry.instructions or entry.action == "keep")


PLUGINS = Plugins()
