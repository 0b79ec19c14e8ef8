"""Memory: the entries of MEMORY.md and USER.md."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, TypedDict, cast

from ark.hermes.documents import Document, as_text
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds.base import Fates, ItemMerge, Items, Listing, Merging, Wanted, is_unparsable
from ark.hermes.kinds.config import CONFIG, facts_of
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.similarity import successors
from ark.repository.model import Item, Lost
from ark.text import DAY, count, shorten

DELIMITER = "\n§\n"
SEVERAL = 3
MANY_AT_ONCE = 5
# For each file, the setting that limits its characters, and Hermes's default for that setting.
LIMITS: dict[str, tuple[Literal["memory_char_limit", "user_char_limit"], int]] = {
    "MEMORY.md": ("memory_char_limit", 2200),
    "USER.md": ("user_char_limit", 1375),
}


class MemoryFacts(TypedDict):
    after: str  # the key of the entry before this one, or ""
    position: int
    twin: str  # the key that the same text has in the other memory file


def _facts(item: Item) -> MemoryFacts:
    return cast(MemoryFacts, item.facts)


class MemoryFile(Document):
    """The format of MEMORY.md and USER.md. An entry has no id, so its text is its key."""

    def parse(self, data: bytes) -> dict[str, str]:
        entries = (entry.strip() for entry in as_text(data).split(DELIMITER))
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
    rank, title, aliases = 10, "Memory", ("memories",)
    personal = routine = named_by_text = True

    @property
    def tops(self) -> tuple[str, ...]:
        return ("memories",)

    def entry_items(self, listing: Listing, place: str, entries: dict[str, str]) -> Iterator[Item]:
        previous, other_file = "", next(name for name in LIMITS if not place.endswith(name))
        for position, text in enumerate(entries):
            digest = listing.digest(place.rpartition("/")[2], text)
            key, twin = digest.hex()[:12], listing.digest(other_file, text).hex()[:12]
            facts = MemoryFacts(after=previous, position=position, twin=twin)
            yield Item(key, shorten(text), digest, place, len(text), text, facts=facts)
            previous = key

    def fates(self, gone: Sequence[Item], before: Items, after: Items, now: float) -> Fates:
        fates: Fates = {}
        for place in {item.place for item in gone}:
            texts = {item.text: item.key for item in gone if item.place == place}
            reworded = successors(_texts(before, place), _texts(after, place), texts)
            fates |= {key: "replaced" if t in reworded else "gone" for t, key in texts.items()}
        return fates

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after or _facts(item).get("twin") in after

    def group(self, item: Item) -> str:
        return item.place

    def missing(self, before: Items, after: Items) -> list[Item]:
        return [item for item in before.values() if not self.is_back(item, after)]

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        """Raise an alert when memory shrinks, and not when entries merely turn over.

        An agent at its size limit drops an entry for each that it adds, which is ordinary. It is
        alarming when memory has SEVERAL entries fewer within a day, when MANY_AT_ONCE go together,
        or when a file is emptied or halved, at once, within a day or within a month.
        """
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

    def position(self, item: Item) -> int:
        return _facts(item).get("position", 0)

    def heading(self, item: Item, earlier: Item | None) -> list[str]:
        if earlier and earlier.place == item.place:
            return ["§"]
        return [*([""] if earlier else []), f"# {item.place}"]

    def entry_key(self, item: Item) -> str:
        return item.text

    def set_entry(self, want: Wanted, live: Item | None, merging: Merging) -> SetEntry:
        item = want.item
        return SetEntry(item.place, item.text, item.text, None, _facts(item)["position"])

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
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
                after, text = _facts(item)["after"], item.text
                if text in reworded:
                    entry.action = "keep"
                    entry.detail = f'reworded since, as "{shorten(reworded[text], 40)}"'
                elif previous := live.get(after) or by_key.get(after):
                    position = self.position(item)
                    entry.instructions = [SetEntry(item.place, text, text, previous.text, position)]
            yield entry

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        instructions = [
            c for entry in entries for c in entry.instructions if isinstance(c, SetEntry)
        ]
        config = merging.live_of(CONFIG).get("config.yaml")
        for place in sorted({each.place for each in instructions}):
            texts = set(_texts(merging.live, place))
            texts -= {c.key for c in instructions if c.place == place and c.value is None}
            texts |= {c.key for c in instructions if c.place == place and c.value}
            name = place.rpartition("/")[2]
            setting, limit = LIMITS[name]
            limit = facts_of(config).get(setting, limit) if config else limit
            if (size := len(DELIMITER.join(texts))) > limit:
                yield (
                    f"{name} will hold {size:,} characters, over Hermes's limit of {limit:,}. All"
                    " are written and read, but Hermes will refuse new entries. Choose fewer with"
                    f" --pick, or raise memory.{setting} in config.yaml."
                )
        if instructions:
            yield "New chats see restored memory. Resumed ones keep what they had."


MEMORY = Memory()
