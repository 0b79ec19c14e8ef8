"""Writing a snapshot again without the subject: its trees, manifest, history and description."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from msgspec.structs import replace

from ark.erase.masks import masked
from ark.erase.mentions import Mentions
from ark.erase.trees import TreeEraser, breaks
from ark.errors import Damaged
from ark.hermes.documents import Unparsable
from ark.hermes.kinds import is_plain, split_piece
from ark.hermes.kinds.base import Listing, is_unparsable, omitted_from
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.files import NodeKind
from ark.history.pages import PageWriter
from ark.history.plain_files import were_empty
from ark.machine.settings import SAVED_COMMAND
from ark.repository.model import (
    Change,
    Item,
    ItemBlock,
    PieceKey,
    Snapshot,
    encode,
    encode_item,
)

T = TypeVar("T")


class SnapshotEraser:
    """Whatever snapshots share is rewritten once, and is shared again afterwards."""

    def __init__(self, trees: TreeEraser, new_keys: Mapping[str, str]) -> None:
        """`new_keys` comes from an earlier pass, as a key may be mentioned before its item."""
        self.trees, self._subject, self._structure = trees, trees.subject, trees.structure
        self.found, self.new_keys = trees.found, dict(new_keys)
        self.mentions = Mentions(self._subject, self.found, self.new_keys)
        self._digests: dict[bytes, bytes] = {}  # of items whose files have changed
        self._block = cache(self._new_block)
        self._page = cache(self._new_page)
        self._index = cache(self._new_index)

    def snapshot(self, old: Snapshot) -> Snapshot:
        if old.home != self._subject.home and not self._subject.is_text:
            return old
        roots = {place: self.trees.node(place, node) for place, node in old.roots.items()}
        manifest = {piece: self._block(piece, block) for piece, block in old.manifest.items()}
        lost = {piece: self._block(piece, block) for piece, block in old.lost.items()}
        counts = {piece: n - manifest[piece][1] for piece, n in old.counts.items()}
        new = replace(
            old,
            roots=self._by_place({place: node for place, node in roots.items() if node}),
            manifest={piece: block for piece, (block, _) in manifest.items() if block},
            lost={piece: block for piece, (block, _) in lost.items() if block},
            counts={piece: n for piece, n in counts.items() if manifest[piece][0]},
            history=tuple(chunk for index in old.history for chunk in self._index(index)),
            settings=self._settings(old.settings),
            rows=self._by_place(old.rows),
            carried=self._by_place(old.carried),
            scope=old.scope and self._places(old.scope),
            skipped=old.skipped and self._places(old.skipped),
            problems=tuple(
                self.mentions.masked(p) for p in old.problems if not self._subject.removes(p.place)
            ),
        )
        # These only mention items, so they follow the walks that have found the items.
        steps = old.steps and self.mentions.steps(old.steps, self._structure, self.trees.sink)
        new = replace(new, alerts=self.mentions.alerts(old.alerts), steps=steps)
        if new != old:
            self.found.snapshots.add(old.id)
            self.found.homes.add(old.home)
        return new

    def _settings(self, old: dict[str, Any]) -> dict[str, Any]:
        """Of Ark's own settings, only the `before_backup` command is free text."""
        if not (self._subject.is_text and SAVED_COMMAND in old):
            return old
        command = {name: self.mentions.masked(text) for name, text in old[SAVED_COMMAND].items()}
        return old | {SAVED_COMMAND: command}

    def _by_place(self, values: Mapping[str, T]) -> dict[str, T]:
        staying = (place for place in values if not self._subject.removes(place))
        return {self.trees.name(place, place): values[place] for place in staying}

    def _places(self, places: Iterable[str]) -> tuple[str, ...]:
        return tuple(self._by_place(dict.fromkeys(places)))

    def _new_block(self, piece: PieceKey, block_id: bytes) -> tuple[bytes | None, int]:
        """Return the new block, unless it is empty, and how many counted items it has lost."""
        old, kind = self._structure.block(block_id), split_piece(piece)[1]
        leaves = [self._block(piece, leaf) for leaf in old.blocks]
        items = [(item, self._item(piece, item)) for item in old.items]
        lost = ((entry, self._item(piece, entry.item)) for entry in old.lost)
        new = ItemBlock(
            [item for _, item in items if item],
            [replace(entry, item=item) for entry, item in lost if item],
            [leaf for leaf, _ in leaves if leaf],
        )
        if new == old:
            return block_id, 0
        gone = sum(not (item or (kind and kind.is_archived(was))) for was, item in items)
        gone += sum(number for _, number in leaves)
        if len(new.blocks) == 1:
            return new.blocks[0], gone
        return self.trees.sink.add(encode(new), "structure") if new != ItemBlock() else None, gone

    def _item(self, piece: PieceKey, old: Item) -> Item | None:
        node, is_removed = None, self._subject.removes_item(piece, old)
        if old.node and not is_removed:
            node = self.trees.node(old.place, old.node)
        is_dangling = bool(node and old.node and old.node.behind and not node.behind)
        new = None
        if not (is_removed or is_dangling):
            new = replace(old, node=None)
            if masker := self._subject.masker_at(old.place):
                new = masked(new, masker, self.new_keys)
            new = self._relisted(piece, old, replace(new, node=node))
        if new is None:
            self.found.items[piece, old.key] = old.name
        elif new.text != old.text or new.name != old.name or new.node != old.node:
            self.found.masked_items.setdefault((piece, new.key), new.name)
        return new

    def _relisted(self, piece: PieceKey, old: Item, new: Item) -> Item | None:
        """Give an item the identity that a backup of its new content would give it."""
        profile, kind = split_piece(piece)
        listing = Listing(self.trees.files, profile, self.trees.sink.key)
        if isinstance(kind, EntryKind) and new.text != old.text:
            try:
                entries = {kind.entry_key(new): new.text}
                fresh = next(kind.entry_items(listing, new.place, entries), None)
            except (Unparsable, ValueError):
                raise breaks(self._subject.shown(new.place)) from None
            if fresh and kind.named_by_text:
                self.new_keys[old.key] = fresh.key
                self.new_keys[str(old.facts.get("twin"))] = str(fresh.facts.get("twin"))
            return fresh and replace(new, key=fresh.key, name=fresh.name, digest=fresh.digest)
        if isinstance(kind, NodeKind) and old.node and new.node and new.node != old.node:
            had, has = (self._structure.children(node) for node in (old.node, new.node))
            if kind.main_file in had.keys() - has.keys():
                raise breaks(self._subject.shown(new.place))
            # The history's version may lack files, so it takes the digest of the manifest's.
            if old.digest not in self._digests and not omitted_from(old):
                with suppress(Damaged):  # A large file outside the brain is not stored yet.
                    fresh = kind.item_at(listing, new.place, new.node)
                    if is_unparsable(fresh) and not is_unparsable(old):
                        raise breaks(self._subject.shown(new.place))
                    self._digests[old.digest] = fresh.digest
            return replace(new, digest=self._digests.get(old.digest, old.digest))
        return new

    def _new_index(self, index_id: bytes) -> tuple[bytes, ...]:
        entries = self._structure.history_index(index_id)
        pages = PageWriter(self._structure, self.trees.sink, entries)
        pages.rewrite(lambda entry: self._page(entry.id))
        return (index_id,) if pages.entries == entries else pages.finish()

    def _new_page(self, page_id: bytes) -> list[Change] | None:
        pairs = [(change, self._change(change)) for change in self._structure.page(page_id)]
        touched = {old.id for old, new in pairs if new != old}
        self.found.changes |= touched
        return [new for _, new in pairs if new] if touched else None

    def _change(self, change: Change) -> Change | None:
        before = change.old, change.new
        if is_plain(change.piece):
            return self._of_plain_files(change)
        old, new = (item and self._item(change.piece, item) for item in before)
        if not (side := old or new):
            return None
        if (old, new) == before and not self._subject.is_text:
            return change
        change = self.mentions.masked(change)
        if before[0] and not old:  # The erased item was rewritten into one that stays.
            change = replace(change, verb="added", key="", name=side.name, fate="")
            change = replace(change, level=None, reason="", names=())
        elif before[1] and not new:
            change = replace(change, verb="removed", new_key="", name=side.name)
        return replace(change, encoded_old=encode_item(old), encoded_new=encode_item(new))

    def _of_plain_files(self, change: Change) -> Change | None:
        """The history has only the names of these files, and counts them in its one item."""
        names = tuple(place for place in change.names if not self._subject.removes(place))
        empty = [number for number, place in enumerate(names) if place in were_empty(change)]

        def without_them(item: Item | None) -> Item | None:
            if item is None or self._subject.removes(item.place):
                return None
            if gone := len(change.names) - len(names):
                item = replace(item, size=item.size - gone, facts={"empty": empty} if empty else {})
            return self.mentions.masked(item) if item.size else None

        old, new = map(without_them, (change.old, change.new))
        if not (old or new):
            return None
        change = self.mentions.masked(replace(change, names=names))
        return replace(change, encoded_old=encode_item(old), encoded_new=encode_item(new))
