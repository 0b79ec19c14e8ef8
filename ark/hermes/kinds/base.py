"""What every kind of piece provides: list its items, compare them, and merge them back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import msgspec

from ark.hermes.chats import Chat
from ark.hermes.documents import Document, Unparsable
from ark.hermes.home import Home, folder_of
from ark.hermes.instructions import Action, Instruction, PutTree, RemoveTree
from ark.hermes.textdiff import unified
from ark.repository.crypto import MasterKey
from ark.repository.model import Item, Lost, Node, PieceKey, join, piece_key
from ark.repository.view import Files
from ark.text import count, some

How = Literal["gone", "archived", "replaced"]
Fates = dict[str, How]  # by key
Items = Mapping[str, Item]  # by key


class HarmfulEdit(NamedTuple):
    reason: Literal["gutted", "keys", "unparsable"]
    names: tuple[str, ...]


class Listing(msgspec.Struct):
    """One profile, as a kind lists its items from it."""

    files: Files
    profile: str
    key: MasterKey
    previous: Callable[[], Sequence[Item]]  # to reuse those that have not changed
    chats: Callable[[str], Sequence[Chat]]  # of the database at a place
    skill_roots: Callable[[], Sequence[str]]  # the further skill folders that its config names

    def place(self, inner: str) -> str:
        return join(folder_of(self.profile), inner)

    def digest(self, *parts: str | bytes) -> bytes:
        encoded = (part if isinstance(part, bytes) else part.encode() for part in parts)
        return self.key.digest(b"\0".join(encoded))

    def read(self, place: str, node: Node) -> bytes:
        data = self.files.read(place, node)
        if data is None:
            raise Unparsable("it is too large, or not a file")
        return data

    def whole_file(self, place: str, node: Node, **facts: object) -> Item:
        name = place.rpartition("/")[2]
        digest = self.digest(*node.content.chunks)
        return Item(name, name, digest, place, node.content.size, node=node, facts=facts)

    def parsed_file(
        self, inner: str, facts_of: Callable[[bytes], Mapping[str, object]]
    ) -> Iterator[Item]:
        """The one item of a piece that is a file, if that file is there."""
        node = self.files.node(place := self.place(inner))
        if node and node.content.kind != "link":
            try:
                facts = facts_of(self.read(place, node))
            except Unparsable as why:
                facts = {"unparsable": str(why)}
            yield self.whole_file(place, node, **facts)


class Wanted(msgspec.Struct):
    """A saved item that a restore is asked for."""

    item: Item
    snapshot: str
    files: Files | None  # that snapshot, unless retention has taken it
    force: bool = False  # the user or an alert named it, so it replaces a live item that differs

    def merged(self, action: Action, instructions: Sequence[Instruction], detail: str) -> ItemMerge:
        return ItemMerge(self.item.key, action, self.item.name, list(instructions), detail, self)


class Side(NamedTuple):
    """One of two versions of an item that are compared, with the files that hold it."""

    item: Item
    files: Files

    def read(self) -> bytes:
        return self.files.read(self.item.place, self.item.node) or b""


class ItemMerge(msgspec.Struct):
    """What a restore will do with one item. It becomes one line of the plan."""

    key: str
    action: Action
    name: str
    instructions: list[Instruction] = []
    detail: str = ""  # This is only shown. No code may decide on it.
    wanted: Wanted | None = None
    extends: bool = False  # It adds to a live item, which an undo must therefore never remove.


class Merging(msgspec.Struct):
    """The live side of a restore into one profile."""

    home: Home
    profile: str
    live: Items
    live_of: Callable[[Kind], Items]
    read_live: Callable[[str], bytes]  # nothing, for a missing file
    exact: bool
    now: float
    notes: list[str]  # A merge appends what the user should know. Each merge gets a new list.
    is_coming: Callable[[str], bool]  # whether the same restore brings back that place or item
    spelled: Callable[[str], str]  # a place as the disk spells it, if that folds letter case
    # Writes saved files and databases into a temporary folder, and gives their paths.
    fetch: Callable[[Sequence[Node]], AbstractContextManager[list[Path]]] | None = None

    def place(self, inner: str) -> str:
        return join(folder_of(self.profile), inner)


class Kind:
    """A subclass sets `name`, `noun` and `places`, and implements `items`. All else is optional."""

    name: ClassVar[str]
    noun: ClassVar[str]  # for one item
    places: ClassVar[tuple[str, ...]]  # within a profile
    prefix: ClassVar[str | None] = None  # as in "skill:NAME"
    aliases: ClassVar[tuple[str, ...]] = ()  # other words that a user may type for `name`
    rank: ClassVar[int] = 100  # Kinds are listed and restored in this order.
    title: ClassVar[str] = ""  # `ark list` counts the items in a column with this title.
    documents: ClassVar[Mapping[str, Document]] = {}  # by place within a profile
    also_reads: ClassVar[tuple[str, ...]] = ()  # the live places of other kinds that `advise` needs
    main_file: ClassVar[str] = ""  # what `ark cat` prints of an item that is a folder
    brain: ClassVar[bool] = True  # A checkpoint reads it.
    single: ClassVar[bool] = False  # The piece is one file.
    folder_items: ClassVar[bool] = False  # Each item is a folder.
    searchable: ClassVar[bool] = True  # `ark find` looks in it, and a chat may show its lines.
    credentials: ClassVar[bool] = False  # The piece also stands for the profile's other logins.
    personal: ClassVar[bool] = False  # Two agents rarely share an item, so items tell homes apart.
    routine: ClassVar[bool] = False  # Agents drop an item or two all the time.
    named_by_text: ClassVar[bool] = False  # An item is only its text, so an edit makes a new item.
    has_ids: ClassVar[bool] = False  # An item's key is an id that the user may need to type.
    shares_names: ClassVar[bool] = False  # The items that have one name belong together.
    logs_lines: ClassVar[bool] = False  # Items are short enough for `ark log` to show each edit.

    @property
    def tops(self) -> tuple[str, ...]:
        """The places within a profile that belong to the piece, with all that lies beneath them."""
        return self.places

    @property
    def words(self) -> list[str]:
        """The words that select this kind, each of which may also be typed with an "s" added."""
        words = self.name.removesuffix("s"), *self.aliases, self.prefix
        return list(dict.fromkeys(filter(None, words)))

    def is_folder(self, inner: str) -> bool:
        return not self.single and inner not in self.documents

    def piece(self, profile: str) -> PieceKey:
        return piece_key(profile, self.name)

    def inputs(self, listing: Listing) -> list[str]:
        """List the places that the items are made from.

        While none changes, the items are reused.
        """
        return [listing.place(inner) for inner in self.places]

    def items(self, listing: Listing) -> Iterator[Item]:
        raise NotImplementedError

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        """Add what a restore needs, and what changes too often to be in every manifest."""
        return list(items)

    def family(self, chosen: Sequence[Item], everything: Sequence[Item]) -> Sequence[Item]:
        """Add to the chosen items those that must come and go with them."""
        return chosen

    def is_archived(self, item: Item) -> bool:
        return False

    def own_digest(self, item: Item) -> bytes:
        """Return the item's digest without the live data in it that a restore leaves alone."""
        return item.digest

    def position(self, item: Item) -> int:
        """Return where the item stood in its file, for a kind in which order matters."""
        return 0

    def as_covered(self, item: Item, files: Files, covers: Callable[[str], bool]) -> Item:
        """Return the item without its files that backups skip now, since those have not gone."""
        return item

    def missing(self, before: Items, after: Items) -> list[Item]:
        return [item for key, item in before.items() if key not in after]

    def fates(self, gone: Sequence[Item], before: Items, after: Items, now: float) -> Fates:
        """What became of each missing item, by key. One that moved or finished is left out."""
        return {item.key: "gone" for item in gone}

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after

    def harm(self, old: Item, new: Item) -> HarmfulEdit | None:
        """What is alarming in this edit, if anything."""
        if is_unparsable(new) and not is_unparsable(old):
            return HarmfulEdit("unparsable", (new.name,))
        return None

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        """Which of the lost items the user must hear of. The newest have the time `now`."""
        return [entry for entry in lost if entry.time == now and entry.how == "gone"]

    def group(self, item: Item) -> str:
        """A loss is measured against the items of the same group."""
        return ""

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        """Word an alert's message, which holds nothing from the home but names."""
        one = len(items) == 1
        subject = names[0] if self.single else count(len(items), self.noun)
        listed = "" if self.single else f": {some(names)}"
        what = {
            "gone": "is gone" if one else "are gone",
            "archived": "was archived" if one else "were archived at once",
            "gutted": f"lost most of {'its' if one else 'their'} content",
            "unparsable": "can no longer be read",
        }[reason]
        return f"{subject} {what}{listed}"

    def matches(self, item: Item, name: str) -> bool:
        return " ".join(name.lower().split()) in (item.key.lower(), item.name.lower())

    def searched(self, item: Item) -> str:
        """Return the text that --match looks in, beside the item's name."""
        return item.text

    def summary(self, item: Item) -> str:
        """Return a few words to show beside the item's name in a list."""
        return ""

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        """Return the item's content, to show, search and compare."""
        return item.text.splitlines()

    def heading(self, item: Item, earlier: Item | None) -> list[str]:
        """Return the lines that `ark cat` prints before an item, which follows `earlier`."""
        return []

    def change_in_words(self, old: Item, new: Item, *, reveal: bool) -> str:
        """Describe an edit in a few words, or return "" to have `difference` show its lines."""
        return ""

    def difference(self, old: Side, new: Side, *, reveal: bool) -> list[str]:
        return unified(self.lines(*old, reveal=reveal), self.lines(*new, reveal=reveal))

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        """Bring back what is missing, replace what was named, and with `exact` remove the rest."""
        for want in wanted:
            item, live = want.item, merging.live.get(want.item.key)
            if live and live.digest == item.digest:
                continue
            if live is None or want.force or merging.exact or self.is_blank(live):
                put = self.put(want, live, merging)
                yield want.merged("replace" if live else "restore", put, self.summary(item))
            else:
                yield want.merged("keep", [], "the live one differs")
        keys = {want.item.key for want in wanted}
        for key, live in merging.live.items() if merging.exact else ():
            if key not in keys:
                yield ItemMerge(key, "remove", live.name, self.remove(live, merging))

    def is_blank(self, item: Item) -> bool:
        """Whether nothing is lost when a restore replaces the item."""
        return False

    def put(self, want: Wanted, live: Item | None, merging: Merging) -> list[Instruction]:
        assert want.item.node
        return [PutTree(want.item.place, want.item.node, replace=live is not None or want.force)]

    def remove(self, live: Item, merging: Merging) -> list[Instruction]:
        return [RemoveTree(live.place)]

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterable[str]:
        """Return what the user should know about the merges that were chosen."""
        return ()


def why_unparsable(item: Item) -> str:
    """This is the one fact that every kind may set. It is "" for an item that parses."""
    return str(item.facts.get("unparsable", ""))


def is_unparsable(item: Item) -> bool:
    return "unparsable" in item.facts


def is_gutted(old_size: int, new_size: int, at_least: int) -> bool:
    return (old_size > 0 and new_size == 0) or (old_size >= at_least and new_size * 3 < old_size)
