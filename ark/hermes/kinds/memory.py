"""Memory: the entries of MEMORY.md and USER.md."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, TypedDict, cast

from ark.grouping import grouped
from ark.hermes import levels, threeway
from ark.hermes.documents import Document, Unparsable, as_text
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds.base import ItemMerge, Listing, Merging, Wanted, is_unparsable
from ark.hermes.kinds.comparing import Harm, Items, Pair, Present, Scene
from ark.hermes.kinds.config import CONFIG, facts_of
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.reverting import Reverting
from ark.hermes.similarity import successors
from ark.hermes.usable import delimiter_fault, text_fault
from ark.repository.model import Change, Fate, Item
from ark.text import count, shorten

DELIMITER = "\n§\n"
MOST_FRESH = 200  # new entries in which a lost one is looked for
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
        if fault := text_fault(data):
            raise Unparsable(fault)
        entries = (entry.strip() for entry in as_text(data).split(DELIMITER))
        return {entry: entry for entry in entries if entry}

    def render(self, data: bytes, entries: dict[str, str]) -> bytes:
        return DELIMITER.join(entries).encode()

    def lock_file(self, path: Path) -> Path:
        return path.with_name(path.name + ".lock")


def _file(item: Item) -> str:
    return item.place.rpartition("/")[2]


def _limit(file: str, config: Item | None) -> int:
    setting, default = LIMITS[file]
    return facts_of(config).get(setting, default) if config else default


def _texts(items: Items, place: str) -> list[str]:
    return [item.text for item in items.values() if item.place == place and item.text]


class Memory(EntryKind):
    name = "memory"
    noun = "memory entry"
    places = ("memories/MEMORY.md", "memories/USER.md")
    documents: ClassVar[Mapping[str, Document]] = dict.fromkeys(places, MemoryFile())
    rank, title, aliases = 10, "Memory", ("memories",)
    merged_parts = "entries"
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

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        """A reworded entry is one change. Entries that were folded into one are each removed."""
        before, after = scene.before, scene.after
        added = {key: item for key, item in after.items() if key not in before}
        went = [item for key, item in before.items() if key not in after]
        yield from (p for p in super().pairs(scene) if p.old and p.new)
        for place, items in grouped(went, lambda item: item.place).items():
            texts = [item.text for item in items if item.text and not self.is_back(item, after)]
            heirs = successors(_texts(before, place), _texts(after, place), texts)
            shares = Counter(heirs.values())
            keys = {item.text: key for key, item in added.items() if item.place == place}
            for item in items:
                heir, twin = heirs.get(item.text), _facts(item).get("twin", "")
                if twin in added:
                    yield Pair(item, added.pop(twin), "moved")
                elif heir and shares[heir] == 1 and keys.get(heir) in added:
                    yield Pair(item, added.pop(keys[heir]), "changed", "replaced")
                else:
                    fate: Fate = "" if twin in after else "replaced" if heir else "gone"
                    yield Pair(item, None, "removed", fate)
        yield from (Pair(None, item, "added") for item in added.values())

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after or _facts(item).get("twin") in after

    def group(self, item: Item) -> str:
        return item.place

    def grade_entries(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        if not any(pair.fate for pair in pairs):
            return ()
        places = {_file(i): i.place for i in (*scene.before.values(), *scene.after.values())}
        before, after = (
            {file: _texts(side, place) for file, place in places.items()}
            for side in (scene.before, scene.after)
        )
        run_together = {file for file in places if delimiter_fault(before[file], after[file])}
        earlier = {old.text: (change, old) for change in scene.earlier() if (old := change.old)}
        past = [
            levels.Earlier(text, _file(old), scene.now - change.time, change.among)
            for text, (change, old) in earlier.items()
        ]
        config = next(iter(scene.items_of(CONFIG.name)), None)
        limits = {file: _limit(file, config) for file in LIMITS}
        found = levels.memory_levels(before, after, scene.around.elsewhere, past, limits)
        alerted = {_file(pair.item) for pair in pairs if found.get(pair.item.text) == "alert"}
        for pair in pairs:
            if _file(pair.item) in run_together:
                pair.harm = Harm("alert", "unparsable")
            elif pair.fate == "gone" and _file(pair.item) in alerted:  # It is all one accident.
                pair.harm = Harm("alert", "gone")
            elif pair.fate and (level := found.get(pair.item.text)):
                pair.harm = Harm(level, "gone" if pair.fate == "gone" else "rewritten")
        return [change for text, (change, _) in earlier.items() if found.get(text) == "alert"]

    def is_missed(self, change: Change, present: Present) -> bool | None:
        old = change.old
        if old is None or change.reason == "returned":
            return change.new_key in present.items
        if self.is_back(old, present.items):
            return False
        fresh = [i.text for i in present.fresh[:MOST_FRESH] if i.key not in present.gone_with]
        if change.reason == "unparsable" and not self.harm_after_repair(change, present):
            return True
        return not fresh or levels.is_missed(old.text, fresh)

    def harm_after_repair(self, change: Change, present: Present) -> Harm | None:
        """An entry that has run together with others still cannot be read."""
        old = change.old
        if old is None or change.new_key in present.items:
            return None
        if any(old.text in text and "§" in text for text in _texts(present.items, old.place)):
            return None
        return super().harm_after_repair(change, present)

    def marks(self, item: Item) -> set[str]:
        return {item.key, _facts(item).get("twin", item.key)}

    def revert_parts(self, old: Item, new: Item | None, live: Item, reverting: Reverting) -> Item:
        if new and live.text and live.digest != new.digest:
            if text := (threeway.revert_entry(old.text, new.text, live.text) or "").strip():
                if not reverting.wants(self.whole(old, new, reverting)) or text == live.text:
                    return live
                return next(self.entry_items(Listing.of_merge(reverting), live.place, {text: text}))
        return super().revert_parts(old, new, live, reverting)

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        files = " and ".join(sorted({_file(item) for item in items}))
        if reason == "unparsable":
            return f"{files} can no longer be read"
        verb = "is" if len(items) == 1 else "are"
        entries = count(len(items), self.noun)
        if reason == "returned":
            return f"{entries} that you took out {verb} back in {files}"
        if reason == "rewritten":
            return f"{entries} of {files} lost part of what {'it' if verb == 'is' else 'they'} said"
        return f"{entries} {verb} gone from {files}"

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
        for entry in super().merge(wanted, merging):
            item = entry.wanted.item if entry.wanted else None
            if item and entry.wanted and (other := entry.wanted.replaces) and other.text:
                if other.place == item.place:  # It goes in just behind the entry that it replaces.
                    entry.instructions[0] = SetEntry(item.place, item.text, item.text, other.text)
            elif item and entry.action == "restore" and not is_unparsable(item):
                if self.is_back(item, live) and not merging.exact:
                    continue
                after, text = _facts(item)["after"], item.text
                if previous := live.get(after) or by_key.get(after):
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
            setting, limit = LIMITS[name][0], _limit(name, config)
            if (size := len(DELIMITER.join(texts))) > limit:
                yield (
                    f"{name} will hold {size:,} characters, over Hermes's limit of {limit:,}. All"
                    " are written and read, but Hermes will refuse new entries. Choose fewer with"
                    f" --pick, or raise memory.{setting} in config.yaml."
                )
        if instructions:
            yield "New chats see restored memory. Resumed ones keep what they had."


MEMORY = Memory()
