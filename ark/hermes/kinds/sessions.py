"""Chats: the sessions of state.db, by id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ark.hermes.changes import Chats
from ark.hermes.kinds.base import Entry, How, Items, Kind, Listing, Merging, Wanted
from ark.hermes.layout import STATE_DB
from ark.repository.model import Item, Lost
from ark.repository.view import Files
from ark.text import DAY, count, local_time, shorten

MANY = 10


def with_family(chosen: Sequence[Item], everything: Sequence[Item]) -> list[Item]:
    """Those chats with their compression chains and subagents, parents first."""
    by_key = {item.key: item for item in everything}
    children: dict[str, list[Item]] = defaultdict(list)
    for item in everything:
        if item.facts.get("belongs"):
            children[item.facts["parent"]].append(item)
    family: dict[str, Item] = {}
    waiting = list(chosen)
    while waiting:
        item = waiting.pop()
        if item.key not in family:
            family[item.key] = item
            waiting += children[item.key]
            if item.facts.get("belongs") and item.facts["parent"] in by_key:
                waiting.append(by_key[item.facts["parent"]])
    return [item for item in everything if item.key in family]


class Sessions(Kind):
    name = "sessions"
    noun = "chat"
    prefix = "session"
    places = (STATE_DB,)
    brain = False

    def items(self, listing: Listing) -> Iterator[Item]:
        for chat in listing.chats(place := listing.place(STATE_DB)):
            facts = {"source": chat.source, "started": int(chat.started_at)}
            if chat.parent:
                facts |= {"parent": chat.parent, "belongs": chat.belongs_to_parent}
            digest = listing.digest(f"{chat.title} {chat.messages} {chat.last_message}")[:8]
            name = shorten(chat.title, 200) or chat.id
            yield Item(chat.id, name, digest, place, chat.messages, facts=facts)

    def fates(
        self, gone: Sequence[Item], before: Items, after: Items, now: float
    ) -> dict[str, How]:
        """Hermes clears away chats in which nothing was said."""
        return {item.key: "gone" for item in gone if item.size}

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        today = [entry for entry in lost if now - entry.time <= DAY]
        own = sum(not entry.item.facts.get("belongs") for entry in today)
        most = 2 * len(today) >= max((entry.among for entry in today), default=0)
        return today if own >= MANY or (own >= 3 and most) or (own >= 2 and not after) else []

    def summary(self, item: Item) -> str:
        started = local_time(item.facts["started"])
        return f"{count(item.size, 'message')}, {item.facts['source']}, {started}"

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return [f"title: {item.name}", f"messages: {item.size}"]

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[Entry]:
        titles = {item.name: item.key for item in merging.live.values()}
        for want in wanted:
            item, live = want.item, merging.live.get(want.item.key)
            node = want.files.node(item.place) if want.files else None
            if live and (live.digest == item.digest or not want.force) and live.size >= item.size:
                continue
            if node is None:
                merging.notes.append(f"No snapshot holds the chat {item.name} any more.")
            elif live and not want.force:
                yield Entry(item.key, "keep", item.name, [], "the live one is shorter", want)
            elif live and live.size >= item.size:
                continue
            else:
                detail = self.summary(item)
                if live:
                    detail = f"adds the {count(item.size - live.size, 'message')} that it lost"
                elif titles.get(item.name, item.key) != item.key:
                    detail += '; a live chat has its title, so it gets "(restored)" added'
                changes = [Chats(item.place, node.content, (item.key,))]
                yield Entry(item.key, "restore", item.name, [*changes], detail, want)

    def advise(self, entries: Sequence[Entry], merging: Merging) -> None:
        sources = {entry.wanted.item.facts["source"] for entry in entries if entry.wanted}
        if "tool" in sources:
            merging.notes.append(
                "If Paperclip runs this agent, pause it for the restore, and afterwards reset any"
                " session of its that Hermes reports as not found."
            )
