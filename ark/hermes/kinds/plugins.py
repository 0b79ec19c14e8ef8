"""Plugins: each has a folder of code and maybe one of data, and each folder is one unit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ark.hermes.instructions import Instruction, PutTree
from ark.hermes.kinds.base import ItemMerge, Items, Kind, Listing, Merging, Wanted
from ark.repository.model import Item, Lost, Node, join
from ark.text import size


def _mark(node: Node) -> str:
    """A database's chunks depend on its history, so the same one can have different chunks."""
    return str(node.mtime_ns) if node.kind == "database" else b"".join(node.chunks).hex()


class Plugins(Kind):
    name = "plugins"
    noun = prefix = "plugin"
    places = ("plugins", "plugin-data", "desktop-plugins")
    rank, brain, searchable = 80, False, False
    folder_items = shares_names = True

    def items(self, listing: Listing) -> Iterator[Item]:
        for inner in self.places:
            for name, node in listing.files.children(top := listing.place(inner)).items():
                if node.kind in ("folder", "link"):
                    marks = (
                        f"{path} {child.target} {_mark(child)}"
                        for path, child in listing.files.walk("", node)
                        if child.kind != "folder"
                    )
                    digest = listing.digest(*marks)
                    yield Item(f"{inner}/{name}", name, digest, join(top, name), node.size)

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        return []

    def summary(self, item: Item) -> str:
        return f"{item.key}, {size(item.size)}"

    def is_blank(self, item: Item) -> bool:
        return not item.size

    def put(self, want: Wanted, live: Item | None, merging: Merging) -> list[Instruction]:
        node = want.files.node(want.item.place) if want.files else None
        if node is None:
            merging.notes.append(f"No snapshot holds {want.item.place} any more.")
        return [PutTree(want.item.place, node, replace=True)] if node else []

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
