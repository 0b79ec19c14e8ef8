"""Scripts: the files in scripts/, which jobs run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ark.content import units
from ark.hermes.kinds.base import Listing
from ark.hermes.kinds.comparing import Pair, Scene
from ark.hermes.kinds.cron import CRON, scripts_of
from ark.hermes.kinds.files import FileKind
from ark.hermes.layout import is_log
from ark.repository.model import Change, Item, Node
from ark.text import size


class Scripts(FileKind):
    name = "scripts"
    noun = prefix = "script"
    places = ("scripts",)
    rank, follows_links, from_trees = 55, False, True

    def items(self, listing: Listing) -> Iterator[Item]:
        top = listing.files.node(folder := listing.place("scripts"))
        structure = listing.files.structure
        if top and not units.is_saved_store(structure, folder, top):
            for place, node, is_unit in units.split(structure, folder, top):
                if not is_unit and node.kind != "folder":
                    yield self.item_at(listing, place, node)

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        name = place.removeprefix(listing.place("scripts/"))
        digest = listing.digest(f"{node.mode & 0o100} {node.target}", *node.chunks)
        return Item(name, name, digest, place, node.size, node=node)

    def grade(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        """Agents write and drop scripts as they go, so only one that a job runs is an alert."""
        super().grade(pairs, scene)
        in_use = {name for job in scene.items_of(CRON.name) for name in scripts_of(job)}
        for pair in pairs:
            if is_log(pair.item.key):
                pair.harm = None
            elif pair.harm and pair.item.key not in in_use:
                pair.harm = pair.harm._replace(level="notice")
        return ()

    def summary(self, item: Item) -> str:
        return size(item.size)


SCRIPTS = Scripts()
