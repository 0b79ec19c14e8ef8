"""What every kind of piece provides: list its items, compare them, and take changes back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, cast

import msgspec
from msgspec.structs import replace

from ark.hermes.chat_gaps import Storage
from ark.hermes.chats import Chat
from ark.hermes.documents import Document, Unparsable
from ark.hermes.home import Home, folder_of
from ark.hermes.instructions import Action, Instruction, PutTree, RemoveTree
from ark.hermes.kinds.comparing import Around, Harm, Items, Pair, Present, Scene, Side
from ark.hermes.kinds.reverting import ABSENT, Part, Reverting
from ark.hermes.textdiff import unified
from ark.repository.crypto import MasterKey
from ark.repository.model import (
    Change,
    Item,
    Level,
    Node,
    PieceKey,
    Verb,
    folders_above,
    join,
    piece_key,
)
from ark.repository.view import Files
from ark.text import count, some


class Listing(msgspec.Struct):
    """One profile, as a kind lists its items from it."""

    files: Files
    profile: str
    key: MasterKey
    previous: Callable[[], Sequence[Item]] = tuple  # to reuse those that have not changed
    chats: Callable[[str], Sequence[Chat]] = lambda place: ()  # of the database at a place
    skill_roots: Callable[[], Sequence[str]] = tuple  # the further skill folders in its config
    default_souls: Callable[[], Collection[str]] = tuple  # of the installed Hermes

    @classmethod
    def of_merge(cls, reverting: Reverting) -> Listing:
        return cls(reverting.files, reverting.profile, reverting.sink.key)

    def place(self, inner: str) -> str:
        return join(folder_of(self.profile), inner)

    def digest(self, *parts: str | bytes) -> bytes:
        encoded = (part if isinstance(part, bytes) else part.encode() for part in parts)
        return self.key.digest(b"\0".join(encoded))

    def with_digest_of(self, item: Item, files: Mapping[str, Node]) -> Item:
        """Give a folder's item the digest of its files, which are given by path."""
        marks = (
            f"{path} {node.mode & 0o100} {node.target} {b''.join(node.chunks).hex()}"
            for path, node in files.items()
        )
        return replace(item, digest=self.digest(*marks))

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
            yield self.parsed(place, node, facts_of)

    def parsed(
        self, place: str, node: Node, facts_of: Callable[[bytes], Mapping[str, object]]
    ) -> Item:
        try:
            facts = facts_of(self.read(place, node))
        except Unparsable as why:
            facts = {"unparsable": str(why)}
        return self.whole_file(place, node, **facts)


class Wanted(msgspec.Struct):
    """A saved item that a restore is asked for."""

    item: Item
    snapshot: str
    files: Files | None  # that snapshot, unless retention has taken it
    force: bool = False  # the user or an alert named it, so it replaces a live item that differs
    replaces: Item | None = None  # the live item from which a merge has made it
    is_chosen: bool = False  # --match has been applied to its parts already
    fills: bool = False  # It is the live item with the keys or files that it lacked.

    def merged(self, action: Action, instructions: Sequence[Instruction], detail: str) -> ItemMerge:
        return ItemMerge(self.item.key, action, self.item.name, list(instructions), detail, self)


class ItemMerge(msgspec.Struct):
    """What a restore will do with one item. It becomes one line of the plan."""

    key: str
    action: Action
    name: str
    instructions: list[Instruction] = []
    detail: str = ""  # This is only shown. No code may decide on it.
    wanted: Wanted | None = None
    extends: bool = False  # It adds to a live item, which an undo must therefore never remove.


class Merging(msgspec.Struct, dict=True):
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
    storage: Storage | None = None
    _parsed: dict[str, dict[str, str]] = {}

    def place(self, inner: str) -> str:
        return join(folder_of(self.profile), inner)

    def live_entries(self, place: str, document: Document) -> Mapping[str, str]:
        """Parse a live document once, however many of its entries are merged."""
        if place not in self._parsed:
            self._parsed[place] = document.parse(self.read_live(place))
        return self._parsed[place]

    def nested_in(self, place: str) -> tuple[str, ...]:
        """List the places of the live items that lie beneath a place."""
        return tuple(self._nested.get(place, ()))

    @cached_property
    def _nested(self) -> dict[str, list[str]]:
        nested: dict[str, list[str]] = {}
        for place in dict.fromkeys(item.place for item in self.live.values()):
            for folder in folders_above(place):
                nested.setdefault(folder, []).append(place)
        return nested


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
    merged_parts: ClassVar[str] = ""  # what a restore merges singly, if the file can be parsed
    brain: ClassVar[bool] = True  # A checkpoint reads it.
    single: ClassVar[bool] = False  # The piece is one file.
    folder_items: ClassVar[bool] = False  # Each item is a folder.
    searchable: ClassVar[bool] = True  # It holds no credentials, so a chat may show its lines.
    credentials: ClassVar[bool] = False  # The piece also stands for the profile's other logins.
    personal: ClassVar[bool] = False  # Two agents rarely share an item, so items tell homes apart.
    routine: ClassVar[bool] = False  # Agents drop an item or two all the time.
    named_by_text: ClassVar[bool] = False  # An item is only its text, so an edit makes a new item.
    has_ids: ClassVar[bool] = False  # An item's key is an id that the user may need to type.
    shares_names: ClassVar[bool] = False  # The items that have one name belong together.
    logs_lines: ClassVar[bool] = False  # Items are short enough for `ark log` to show each edit.
    follows_links: ClassVar[bool] = True  # A backup saves what a link in its places leads to.
    from_trees: ClassVar[bool] = False  # Manifests without the feature "history" do not list it.
    asks_hermes: ClassVar[bool] = False  # Its items also depend on the Hermes that is installed.
    agent_verbs: ClassVar[tuple[Verb, ...]] = ()  # These get a notice when the agent is the cause.
    highest_level: ClassVar[Level] = "alert"

    @property
    def tops(self) -> tuple[str, ...]:
        """The places within a profile that belong to the piece, with all that lies beneath them."""
        return self.places

    @property
    def brain_places(self) -> tuple[str, ...]:
        """The places within a profile that a checkpoint reads."""
        return self.tops if self.brain else ()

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

    def by_products(self, item: Item) -> Sequence[str]:
        """List the places within a profile that Hermes fills from the item. An erase takes them."""
        return ()

    def is_archived(self, item: Item) -> bool:
        return False

    def own_digest(self, item: Item) -> bytes:
        """Return the item's digest without the live data in it that a restore leaves alone."""
        return item.digest

    def position(self, item: Item) -> int:
        """Return where the item stood in its file, for a kind in which order matters."""
        return 0

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        """Pair each item that differs with its other version."""
        for key, old in scene.before.items():
            if (new := scene.after.get(key)) is None:
                yield Pair(old, None, "removed", "gone")
            elif new.digest != old.digest:
                yield Pair(old, new, "changed")
        yield from (Pair(None, i, "added") for k, i in scene.after.items() if k not in scene.before)

    def grade(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        """Set the harm of each pair. Return the earlier removals that now add up to an alert."""
        for pair in pairs:
            if pair.old and pair.new and pair.old.digest != pair.new.digest:
                sides = Side(pair.old, scene.old_files), Side(pair.new, scene.new_files)
                pair.harm = self.harm(*sides, scene.around)
            elif pair.fate == "gone" and not self.is_blank(pair.item):
                pair.harm = Harm("alert", "gone")
        return ()

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        """What the user should hear of in this edit, if anything."""
        if is_unparsable(new.item) and not is_unparsable(old.item):
            return Harm("alert", "unparsable")
        return None

    def is_missed(self, change: Change, present: Present) -> bool | None:
        """Whether the harm of a change still stands. None means that the items cannot tell."""
        old, new = change.old, change.new
        if old is None or change.reason in ("added", "returned"):
            now = present.items.get(change.new_key)
            if old and new and now and change.reason == "returned":
                return self._has_addition(old, new, now, present)
            return now is not None and (old is None or now.digest != old.digest)
        went = change.verb in ("removed", "archived")
        now = present.items.get(change.key if went else change.new_key)
        if now is None or (went and not self.is_back(old, present.items)):
            return not self.is_back(old, present.items)
        if now.digest == old.digest or (new and now.digest == new.digest):
            return now.digest != old.digest and not went
        if change.level == "notice" and not change.fate:
            return True  # This soon fades, and grading it again would slow each backup.
        # Something else that has taken the item's name does not bring the item back.
        harm = self.harm(Side(old, present.past), Side(now, present.files), Around())
        # A file that can be read again is still missed only if it has lost enough for an alert.
        return harm is not None and (change.reason != "unparsable" or harm.level == "alert")

    def harm_after_repair(self, change: Change, present: Present) -> Harm | None:
        """What is left of a change that made an item unreadable. None while it still is so."""
        old, items = change.old, present.items
        if old is None or any(is_unparsable(i) and i.place == old.place for i in items.values()):
            return None
        now = items.get(change.new_key or change.key)
        if now is None:
            return Harm("alert", "gone")
        return self.harm(Side(old, present.past), Side(now, present.files), Around())

    def _has_addition(self, old: Item, new: Item, now: Item, present: Present) -> bool:
        """Whether the item still has something that the change from `old` to `new` added."""
        added = set(self.parts(new, present.past)) - set(self.parts(old, present.past))
        return now.digest == new.digest or not added.isdisjoint(self.parts(now, present.files))

    def missed_names(self, change: Change, present: Present) -> Sequence[str]:
        """Return those of a change's `names` whose harm still stands."""
        return change.names

    def kept(self, item: Item) -> Item:
        """Return the item without the facts that the history does not need."""
        return item

    def restored(self, item: Item, files: Files) -> Item:
        """Give an item from the history the facts that `kept` left out."""
        return item

    def marks(self, item: Item) -> set[str]:
        """Return what the item is known by when it returns after the user has rejected it."""
        return {item.digest.hex() if self.single else item.key}

    def parts(self, item: Item, files: Files) -> Iterable[str]:
        """Name the parts that can be added to an item by themselves, and so be rejected."""
        return ()

    def revert(
        self, old: Item | None, new: Item | None, live: Item | None, reverting: Reverting
    ) -> Item | None:
        """Return what the live item becomes when the change from `old` to `new` is taken back."""
        if old and live:
            is_back = live.digest == old.digest
            return live if is_back else self.revert_parts(old, new, live, reverting)
        if old is None and live is None:
            return None
        if not reverting.wants(self.whole(old, new, reverting)):
            return live
        if (live and live.digest) == (new and new.digest):
            return old
        return old if self._conflict(old, live, reverting) else live

    def revert_parts(self, old: Item, new: Item | None, live: Item, reverting: Reverting) -> Item:
        """Merge where the item is still there. Without `new`, another has taken its name."""
        if not reverting.wants(self.whole(old, new, reverting)):
            return live
        is_untouched = self.is_blank(live) or (new is not None and live.digest == new.digest)
        return old if is_untouched or self._conflict(old, live, reverting) else live

    def whole(self, old: Item | None, new: Item | None, reverting: Reverting) -> Part:
        def text() -> str:
            return "\n".join(self.searched(item, reverting.files) for item in (old, new) if item)

        return Part("", "changed" if old and new else "removed" if old else "added", text)

    def _conflict(self, old: Item | None, live: Item | None, reverting: Reverting) -> bool:
        earlier, later = (
            "\n".join(self.lines(item, reverting.files, reveal=False)) if item else ABSENT
            for item in (old, live)
        )
        return reverting.takes_earlier("", earlier, later)

    def group(self, item: Item) -> str:
        """A loss is measured against the items of the same group."""
        return ""

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        """Word an alert's message, which holds nothing from the home but names."""
        one = len(items) == 1
        was = "was" if one else "were"
        subject = names[0] if self.single else count(len(items), self.noun)
        listed = "" if self.single else f": {some(names)}"
        what = {
            "gone": "is gone" if one else "are gone",
            "archived": "was archived" if one else "were archived at once",
            "gutted": f"lost most of {'its' if one else 'their'} content",
            "unparsable": "can no longer be read",
            "added": f"{was} {'changed' if self.single else 'added'} by the agent",
            "returned": f"that you took out {'is' if one else 'are'} back",
        }.get(reason, f"lost or changed part of {'its' if one else 'their'} content")
        return f"{subject} {what}{listed}"

    def matches(self, item: Item, name: str) -> bool:
        return " ".join(name.lower().split()) in (item.key.lower(), item.name.lower())

    def searched(self, item: Item, files: Files) -> str:
        """Return the text that --match looks in, beside the item's name."""
        return item.text

    def texts(self, item: Item, files: Files) -> Iterable[str]:
        """Return the item's texts, in which a fact that left another item may live on."""
        return [self.searched(item, files)] if self.searchable and self.brain else []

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
            if live and live.digest == item.digest and not want.replaces:
                continue
            if (other := want.replaces) and other.key != item.key:
                put = [*self.put(want, live, merging), *self.remove(other, merging)]
                yield want.merged("replace", put, self.summary(item))
            elif live is None or want.force or merging.exact or self.is_blank(live):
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


def omitted_from(item: Item) -> list[str]:
    """List the paths within an item that the history leaves to the snapshots. "" is all of it."""
    return cast(list[str], item.facts.get("omitted", []))


def is_gutted(old_size: int, new_size: int, at_least: int) -> bool:
    return (old_size > 0 and new_size == 0) or (old_size >= at_least and new_size * 3 < old_size)
