"""Memory: the entries of MEMORY.md and USER.md."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from ark.hermes.changes import SetEntry
from ark.hermes.documents import Document, decode
from ark.hermes.kinds.base import Entry, How, Items, Listing, Merging, Wanted, is_unparsable
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.similarity import successors
from ark.repository.model import Item, Lost
from ark.text import DAY, count, shorten

DELIMITER = "\n§\n"
SEVERAL = 3
MANY_AT_ONCE = 5
LIMITS = {"MEMORY.md": ("memory_char_limit", 2200), "USER.md": ("user_char_limit", 1375)}


class MemoryFile(Document):
    """An entry is its own key."""

    def parse(self, data: bytes) -> dict[str, str]:
        entries = (entry.strip() for entry in decode(data).split(DELIMITER))
        return {entry: entry for entry in entries if entry}

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        return DELIMITER.join(entries).encode()

    def lock_file(self, path: Path) -> Path:
        return path.with_name(path.name + ".lock")


def _file(item: Item) -> str:
    return item.place.rpartition("/")[2]


def _texts(items: Items, place: str) -> list[str]:
    return [item.text for item in items.values() if item.place == place and item.text]


class Memory(EntryKind):
    name = "memory"
    noun = "memory entry"
    places = ("memories/MEMORY.md", "memories/USER.md")
    documents: ClassVar[Mapping[str, Document]] = dict.fromkeys(places, MemoryFile())

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        previous, other_file = "", next(name for name in LIMITS if not place.endswith(name))
        for position, text in enumerate(entries):
            digest = listing.digest(place.rpartition("/")[2], text)
            key, facts = digest.hex()[:12], {"after": previous, "position": position}
            facts["twin"] = listing.digest(other_file, text).hex()[:12]  # its key, if it moves
            yield Item(key, shorten(text), digest, place, len(text), text, facts=facts)
            previous = key

    def fates(
        self, gone: Sequence[Item], before: Items, after: Items, now: float
    ) -> dict[str, How]:
        fates: dict[str, How] = {}
        for place in {item.place for item in gone}:
            texts = {item.text: item.key for item in gone if item.place == place}
            reworded = successors(_texts(before, place), _texts(after, place), texts)
            fates |= {key: "replaced" if t in reworded else "gone" for t, key in texts.items()}
        return fates

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after or item.facts.get("twin") in after

    def group(self, item: Item) -> str:
        return item.place

    def missing(self, before: Items, after: Items) -> list[Item]:
        return [item for item in before.values() if not self.is_back(item, after)]

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        """An agent at its size limit drops an entry for each that it adds, and that is ordinary."""
        gone = [entry for entry in lost if entry.how == "gone"]
        today = [entry for entry in gone if now - entry.time <= DAY]
        places = {entry.item.place for entry in today}

        def shrinkage(entries: list[Lost], place: str) -> tuple[int, int, int]:
            """How many went from that file, how many it had at most, and how many it has.

            Entries that were merged into one still count as several.
            """
            own = [entry for entry in entries if entry.item.place == place]
            since, live = min(entry.time for entry in own), _texts(after, place)
            replaced = [
                entry.item.text
                for entry in lost
                if entry.how == "replaced" and entry.time >= since and entry.item.place == place
            ]
            heirs = successors(replaced, live, replaced)
            merged = len(heirs) - len(set(heirs.values()))
            return len(own), max(entry.among for entry in own), len(live) + merged

        days = [shrinkage(today, place) for place in places]
        net = sum(max(0, min(went, had - has)) for went, had, has in days)
        if net >= SEVERAL or sum(entry.time == now for entry in gone) >= MANY_AT_ONCE:
            return today
        for place in {entry.item.place for entry in gone if entry.time == now}:
            went, had, has = shrinkage(today, place)
            at_once = [e.among for e in gone if e.time == now and e.item.place == place]
            swept = len(at_once) >= 2 and 2 * len(at_once) >= at_once[0]
            if swept or not has or (went >= 2 and 2 * has <= had):
                return today
            month = [e for e in gone if now - e.time <= 30 * DAY and e.item.place == place]
            went, had, has = shrinkage(month, place)
            if went >= SEVERAL and 2 * has <= had:
                return month
        return []

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        files = " and ".join(sorted({_file(item) for item in items}))
        if reason == "unparsable":
            return f"{files} can no longer be read"
        verb = "is" if len(items) == 1 else "are"
        return f"{count(len(items), self.noun)} {verb} gone from {files}"

    def summary(self, item: Item) -> str:
        return _file(item)

    def entry_key(self, item: Item) -> str:
        return item.text

    def set_entry(self, want: Wanted, live: Item | None, merging: Merging) -> SetEntry:
        item = want.item
        return SetEntry(item.place, item.text, item.text, None, item.facts["position"])

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[Entry]:
        live = merging.live
        by_key = {want.item.key: want.item for want in wanted}
        reworded: dict[str, str] = {}
        for place in {want.item.place for want in wanted} if not merging.exact else ():
            open_to_doubt = [w.item for w in wanted if w.item.place == place and not w.force]
            gone = {item.text for item in open_to_doubt if item.key not in live}
            reworded |= successors(_texts(by_key, place), _texts(live, place), gone - {""})

        for entry in super().merge(wanted, merging):
            item = entry.wanted.item if entry.wanted else None
            if item and entry.action == "restore" and not is_unparsable(item):
                if self.is_back(item, live) and not merging.exact:
                    continue
                if item.text in reworded:
                    entry.action = "keep"
                    entry.detail = f'reworded since, as "{shorten(reworded[item.text], 40)}"'
                elif previous := live.get(item.facts["after"]) or by_key.get(item.facts["after"]):
                    position = item.facts["position"]
                    entry.changes = [
                        SetEntry(item.place, item.text, item.text, previous.text, position)
                    ]
            yield entry

    def advise(self, entries: Sequence[Entry], merging: Merging) -> None:
        changes = [c for entry in entries for c in entry.changes if isinstance(c, SetEntry)]
        config = merging.live_of("config").get("config.yaml")
        for place in sorted({change.place for change in changes}):
            texts = set(_texts(merging.live, place))
            texts -= {c.key for c in changes if c.place == place and c.value is None}
            texts |= {c.key for c in changes if c.place == place and c.value}
            name = place.rpartition("/")[2]
            setting, limit = LIMITS[name]
            limit = config.facts.get(setting, limit) if config else limit
            if (size := len(DELIMITER.join(texts))) > limit:
                merging.notes.append(
                    f"{name} will hold {size:,} characters, over Hermes's limit of {limit:,}. All"
                    " are written and read, but Hermes will refuse new entries. Choose fewer with"
                    f" --pick, or raise memory.{setting} in config.yaml."
                )
        if changes:
            merging.notes.append("New chats see restored memory. Resumed ones keep what they had.")
