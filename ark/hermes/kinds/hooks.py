"""Hooks: the folders in hooks/, whose code the gateway runs on its events."""

from __future__ import annotations

from collections.abc import Iterator

from ark.hermes.kinds.base import Listing
from ark.hermes.kinds.files import FolderKind, files_in
from ark.repository.model import Item, Node, join
from ark.text import size


class Hooks(FolderKind):
    name = "hooks"
    noun = prefix = "hook"
    places = ("hooks",)
    rank, follows_links, from_trees = 85, False, True
    agent_verbs, highest_level = ("added",), "notice"

    def items(self, listing: Listing) -> Iterator[Item]:
        for name, node in listing.files.children(top := listing.place("hooks")).items():
            if node.kind == "folder" and node.size and not name.startswith("."):
                yield self.item_at(listing, join(top, name), node)

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        name = place.rpartition("/")[2]
        item = Item(name, name, b"", place, node.size, node=node)
        return listing.with_digest_of(item, files_in(listing.files, item))

    def summary(self, item: Item) -> str:
        return size(item.size)


HOOKS = Hooks()
