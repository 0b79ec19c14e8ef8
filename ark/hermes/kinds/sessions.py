"""Chats: the sessions of state.db, by id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from msgspec.structs import replace

from ark.hermes.instructions import Chats
from ark.hermes.kinds.base import Fates, ItemMerge, Items, Kind, Listing, Merging, Wanted
from ark.hermes.layout import STATE_DB
from ark.repository.model import Item, Lost
from ark.repository.view import Files
from ark.text import DAY, count, local_time, shorten

MANY = 10


class ChatFacts(TypedDict, total=False):
    source: str
    started: int
    parent: str  # Only a chat with a parent has this and the next.
    belongs: bool  # It continues its parent after compression, or is the parent's subagent.


def _facts(item: Item) -> ChatFacts:
    return cast(ChatFacts, item.facts)


def belongs_to_parent(item: Item) -> bool:
    return _facts(item).get("belongs", False)


class Sessions(Kind):
    name = "sessions"
    noun = "chat"
    prefix = "session"
    places = (STATE_DB,)
    rank, title, aliases, brain = 70, "Chats", ("chat",), False
    personal = routine = has_ids = True

    def items(self, listing: Listing) -> Iterator[Item]:
        for chat in listing.chats(place := listing.place(STATE_DB)):
            facts = ChatFacts(source=chat.source, started=int(chat.started_at))
            if chat.parent:
                facts |= {"parent": chat.parent, "belongs": chat.belongs_to_parent}
            digest = listing.digest(f"{chat.title} {chat.messages} {chat.last_message}")[:8]
            name = shorten(chat.title, 200) or chat.id
            yield Item(chat.id, name, digest, place, chat.messages, facts=facts)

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

    def fates(self, gone: Sequence[Item], before: Items, after: Items, now: float) -> Fates:
        """Hermes clears away chats in which nothing was said."""
        return {item.key: "gone" for item in gone if item.size}

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        today = [entry for entry in lost if now - entry.time <= DAY]
        own = sum(not belongs_to_parent(entry.item) for entry in today)
        most = 2 * len(today) >= max((entry.among for entry in today), default=0)
        return today if own >= MANY or (own >= 3 and most) or (own >= 2 and not after) else []

    def summary(self, item: Item) -> str:
        started = local_time(_facts(item)["started"])
        return f"{count(item.size, 'message')}, {_facts(item)['source']}, {started}"

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return [f"title: {item.name}", f"messages: {item.size}"]

    def change_in_words(self, old: Item, new: Item, *, reveal: bool) -> str:
        words = []
        if grown := new.size - old.size:
            words.append(f"{count(abs(grown), 'message')} {'fewer' if grown < 0 else 'more'}")
        if old.name != new.name:
            words.append(f"was titled {old.name}")
        return ", ".join(words) or "as many messages, written anew"

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        titles = {item.name: item.key for item in merging.live.values()}
        for want in wanted:
            item, live = want.item, merging.live.get(want.item.key)
            node = want.files.node(item.place) if want.files else None
            if live and (live.digest == item.digest or not want.force) and live.size >= item.size:
                continue
            if node is None:
                merging.notes.append(f"No snapshot holds the chat {item.name} any more.")
            elif live and not want.force:
                yield want.merged("keep", [], "the live one is shorter")
            elif live and live.size >= item.size:
                continue
            else:
                detail = self.summary(item)
                if live:
                    detail = f"adds the {count(item.size - live.size, 'message')} that it lost"
                elif titles.get(item.name, item.key) != item.key:
                    detail += '; a live chat has its title, so it gets "(restored)" added'
                instructions = [Chats(item.place, node.content, (item.key,))]
                yield replace(want.merged("restore", instructions, detail), extends=bool(live))

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        sources = {_facts(entry.wanted.item)["source"] for entry in entries if entry.wanted}
        if "tool" in sources:
            yield (
                "If Paperclip runs this agent, pause it for the restore, and afterwards reset any"
                " session of its that Hermes reports as not found."
            )


SESSIONS = Sessions()
