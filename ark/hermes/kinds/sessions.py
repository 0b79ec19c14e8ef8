"""Chats: the sessions of state.db, by id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from msgspec.structs import replace

from ark.hermes.chat_gaps import Saved, count_lacking
from ark.hermes.chats import Chat, id_in
from ark.hermes.instructions import Chats
from ark.hermes.kinds.base import ItemMerge, Kind, Listing, Merging, Wanted
from ark.hermes.kinds.comparing import Harm, Pair, Present, Scene
from ark.hermes.layout import STATE_DB
from ark.repository.model import Change, Item, Node
from ark.repository.view import Files
from ark.text import DAY, count, local_time, shorten, some

MANY = 10
MANY_MESSAGES = 100


class ChatFacts(TypedDict, total=False):
    source: str
    started: int
    parent: str  # Only a chat with a parent has this and the next.
    belongs: bool  # It continues its parent after compression, or is the parent's subagent.
    # The first release wrote none of the following.
    untitled: bool  # Its name is the start of its first user message.
    last: int  # the stamp of its last message
    grew_from: str  # the digest, in hex, of an earlier version whose messages it all has
    departed: int  # The item's node holds so many messages that left the chat.


_LATER_FACTS = ("untitled", "last", "grew_from")


def _facts(item: Item) -> ChatFacts:
    return cast(ChatFacts, item.facts)


def belongs_to_parent(item: Item) -> bool:
    return _facts(item).get("belongs", False)


def started_at(item: Item) -> int:
    return _facts(item).get("started", 0)


def departed_from(item: Item) -> int:
    """Count the messages that left with this earlier version of a chat."""
    return _facts(item).get("departed", item.size)


def title_of(item: Item) -> str:
    return "" if _facts(item).get("untitled") or item.name == item.key else item.name


def has_all_of(new: Item, old: Item) -> bool:
    """Whether the two items alone show that no message has left the chat."""
    return not old.size or _is_same(new, old) or _facts(new).get("grew_from") == old.digest.hex()


def _is_same(one: Item, other: Item) -> bool:
    stamps = {_facts(item).get("last") for item in (one, other)} - {None}
    return one.digest == other.digest and len(stamps) < 2


def _digest(listing: Listing, title: str, messages: int, last_message: int) -> bytes:
    return listing.digest(f"{title} {messages} {last_message}")[:8]


def _item(listing: Listing, place: str, chat: Chat, old: Item | None) -> Item:
    facts = ChatFacts(source=chat.source, started=int(chat.started_at), last=chat.last_stamp)
    if chat.parent:
        facts |= {"parent": chat.parent, "belongs": chat.belongs_to_parent}
    name = shorten(chat.title, 200)
    if not name and (name := shorten(chat.opening)):
        facts["untitled"] = True
    digest = _digest(listing, chat.title, chat.messages, chat.last_message)
    item = Item(chat.id, name or chat.id, digest, place, chat.messages, facts=facts)
    if old and _is_same(item, old):
        grew_from = _facts(old).get("grew_from")
    else:
        grew_from = old.digest.hex() if old and _only_grew(listing, chat, old) else None
    return replace(item, facts={**facts, "grew_from": grew_from}) if grew_from else item


def _only_grew(listing: Listing, chat: Chat, old: Item) -> bool:
    if (stamp := chat.stamp_at(old.size)) is None:
        return False
    if "last" in old.facts:
        return stamp == _facts(old)["last"]
    titles = (chat.title, title_of(old))
    return any(_digest(listing, title, old.size, id_in(stamp)) == old.digest for title in titles)


def _as_first_released(item: Item) -> Item:
    facts = {name: value for name, value in item.facts.items() if name not in _LATER_FACTS}
    return replace(item, name=title_of(item) or item.key, facts=facts)


def _source(want: Wanted) -> Node | None:
    """Return the file of departed messages, or else the saved database, that holds the chat."""
    if "departed" in want.item.facts:
        return want.item.node
    node = want.files.node(want.item.place) if want.files else None
    return node.content if node else None


class Sessions(Kind):
    name = "sessions"
    noun = "chat"
    prefix = "session"
    places = (STATE_DB,)
    rank, title, aliases, brain = 70, "Chats", ("chat",), False
    personal = routine = has_ids = True

    def items(self, listing: Listing) -> Iterator[Item]:
        place, previous = listing.place(STATE_DB), listing.previous()
        old = {item.key: item for item in previous}
        items = [_item(listing, place, chat, old.get(chat.id)) for chat in listing.chats(place)]
        # Items of the first release stay until a chat changes, so that an upgrade is no change.
        is_early = bool(previous) and "last" not in previous[0].facts
        unchanged = is_early and list(map(_as_first_released, items)) == list(previous)
        yield from previous if unchanged else items

    def family(self, chosen: Sequence[Item], everything: Sequence[Item]) -> Sequence[Item]:
        """A chat goes with its compression chain and its subagents. Parents come first."""
        relatives: dict[str, list[str]] = defaultdict(list)
        known = {item.key for item in everything}
        for item in filter(belongs_to_parent, everything):
            relatives[parent := _facts(item)["parent"]].append(item.key)
            relatives[item.key] += [parent] if parent in known else []
        family, waiting = set[str](), [item.key for item in chosen]
        waiting += (
            p for i in chosen if belongs_to_parent(i) and (p := _facts(i)["parent"]) in known
        )
        while waiting:
            if (key := waiting.pop()) not in family:
                family.add(key)
                waiting += relatives[key]
        return [item for item in everything if item.key in family]

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        for pair in super().pairs(scene):
            # Hermes clears away chats in which nothing was said.
            yield pair if pair.item.size else replace(pair, fate="")

    def grade(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        """People delete a chat now and then, so only many chats or messages are an alert."""
        lost = [pair for pair in pairs if pair.fate]
        gone = [pair.item for pair in lost if pair.new is None]
        today = [c for c in scene.earlier() if scene.now - c.time <= DAY] if gone else []
        today = [change for change in today if change.cause.by != "hermes"]
        gone += filter(None, (change.old for change in today))
        own = sum(not belongs_to_parent(item) for item in gone)
        most = 2 * len(gone) >= max([len(scene.before), *(change.among for change in today)])
        many = own >= MANY or (own >= 3 and most) or (own >= 2 and not scene.after)
        messages = sum(departed_from(pair.item) for pair in lost)
        for pair in lost:
            is_much = messages >= MANY_MESSAGES or (many and pair.new is None)
            pair.harm = Harm("alert" if is_much else "notice", "cut" if pair.new else "gone")
        return today if many else ()

    def is_missed(self, change: Change, present: Present) -> bool | None:
        """The items do not show which messages a chat has."""
        old, now = change.old, present.items.get(change.key)
        if old is None or now is None:
            return old is not None
        if _is_same(now, old) or (change.verb == "removed" and now.size >= old.size):
            return False
        # A chat that is much shorter than what it lost cannot have those messages.
        return True if 2 * now.size <= departed_from(old) else None

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        """An untitled chat is named by its id, since an alert holds no text of a message."""
        names = [title_of(item) or item.key for item in items]
        if reason != "cut":
            return super().announce(reason, items, names)
        messages = count(sum(map(departed_from, items)), "message")
        return f"{count(len(items), self.noun)} lost {messages}: {some(names)}"

    def summary(self, item: Item) -> str:
        started = local_time(_facts(item)["started"])
        messages = departed_from(item)
        return f"{count(messages, 'message')}, {_facts(item)['source']}, {started}"

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return [f"title: {item.name}", f"messages: {item.size}"]

    def change_in_words(self, old: Item, new: Item, *, reveal: bool) -> str:
        words = []
        if left := _facts(old).get("departed", 0):
            words.append(f"{count(left, 'message')} left")
        if grown := new.size - old.size + left:
            words.append(f"{count(abs(grown), 'message')} {'fewer' if grown < 0 else 'more'}")
        if title_of(old) != title_of(new):
            words.append(f"was titled {old.name}" if title_of(old) else "was untitled")
        return ", ".join(words) or "as many messages, written anew"

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        """A chat may be wanted several times, newest first, and still gets one line."""
        titles = {title_of(item): item.key for item in merging.live.values() if title_of(item)}
        sources: dict[str, list[Saved]] = defaultdict(list)
        first: dict[str, Wanted] = {}
        for want in wanted:
            item, live = want.item, merging.live.get(want.item.key)
            if live and "departed" not in item.facts:
                if _is_same(live, item) or (not want.force and live.size >= item.size):
                    continue
            if (node := _source(want)) is None:
                if not live or live.size < item.size:
                    merging.notes.append(f"No snapshot holds the chat {item.name} any more.")
            elif live and not want.force:
                yield want.merged("keep", [], "the live one is shorter")
            else:
                first.setdefault(item.key, want)
                size = departed_from(item)
                sources[item.key].append(Saved(node, size, _facts(item).get("last")))
        path = merging.home.path(merging.place(STATE_DB))
        lacking = count_lacking(path, merging.live.keys(), sources, merging.storage)
        for key, want in first.items():
            item, number = want.item, lacking.get(key)
            instructions = [Chats(item.place, saved.node, (key,)) for saved in sources[key]]
            if key not in merging.live:
                # An undo removes the chat only while it has just so many messages.
                size = sum(saved.messages for saved in sources[key]) if number is None else number
                facts = {name: value for name, value in item.facts.items() if name != "departed"}
                detail = self.summary(replace(item, size=size, facts=facts))
                if titles.get(title_of(item), key) != key:
                    detail += '; a live chat has its title, so it gets "(restored)" added'
                whole = replace(want, item=replace(item, size=size))
                yield whole.merged("restore", instructions, detail)
            elif number != 0:
                detail = (
                    f"adds the {count(number, 'message') if number else 'messages'} that it lost"
                )
                yield replace(want.merged("restore", instructions, detail), extends=True)

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        sources = {_facts(entry.wanted.item)["source"] for entry in entries if entry.wanted}
        if "tool" in sources:
            yield (
                "If Paperclip runs this agent, pause it for the restore, and afterwards reset any"
                " session of its that Hermes reports as not found."
            )


SESSIONS = Sessions()
