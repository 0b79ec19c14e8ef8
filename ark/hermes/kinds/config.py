"""The config: config.yaml, compared by key and restored byte for byte."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from ark.hermes.documents import Unparsable
from ark.hermes.kinds.base import HarmfulEdit, ItemMerge, Kind, Listing, Merging, Side
from ark.hermes.textdiff import changed_fields, unified
from ark.hermes.yamlfile import HIDDEN, flatten, is_secret, load, masked_lines, values
from ark.repository.model import Item
from ark.repository.view import Files
from ark.text import count, some, text_lines, valid


def _shown(key: str, value: str, *, reveal: bool) -> str:
    return f"{key}: {HIDDEN if is_secret(key, value) and not reveal else value}"


class ConfigFacts(TypedDict, total=False):
    """All are missing from a config that does not parse."""

    keys: list[str]  # the dotted keys that have a value
    empty_lists: list[str]
    provider: str  # of memory
    external_dirs: list[str]  # of skills
    memory_char_limit: int
    user_char_limit: int


def facts_of(item: Item) -> ConfigFacts:
    return cast(ConfigFacts, item.facts)


def config_facts(data: bytes) -> ConfigFacts:
    flat = flatten(load(data))
    folders = flat.get("skills.external_dirs") or []
    folders = folders if isinstance(folders, list) else [folders]
    facts = ConfigFacts(
        keys=[key for key, value in flat.items() if value not in (None, "", [])],
        empty_lists=[key for key, value in flat.items() if value == []],
        provider=valid(str(flat.get("memory.provider") or "")).strip().lower(),
        external_dirs=[valid(str(folder)) for folder in folders if str(folder).strip()],
    )
    for name in ("memory_char_limit", "user_char_limit"):
        if isinstance(limit := flat.get(f"memory.{name}"), int) and 0 < limit < 2**31:
            facts[name] = limit
    return facts


class ConfigKind(Kind):
    name = noun = "config"
    places = ("config.yaml",)
    rank, single, searchable = 30, True, False

    def items(self, listing: Listing) -> Iterator[Item]:
        return listing.parsed_file("config.yaml", config_facts)

    def is_blank(self, item: Item) -> bool:
        return set(facts_of(item).get("keys", ["?"])) <= {"_config_version"}

    def harm(self, old: Item, new: Item) -> HarmfulEdit | None:
        if "keys" not in facts_of(new):
            return super().harm(old, new)
        keys = sorted([*facts_of(new)["keys"], *facts_of(new)["empty_lists"]])
        there = set(keys)

        def is_section(key: str) -> bool:
            """A value that became a section is still there."""
            at = bisect_left(keys, key + ".")
            return at < len(keys) and keys[at].startswith(key + ".")

        had = facts_of(old).get("keys", ())
        gone = tuple(key for key in had if key not in there and not is_section(key))
        return HarmfulEdit("keys", gone) if gone else None

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        if reason == "keys":
            return f"config.yaml lost {count(len(names), 'key')}: {some(names, 8)}"
        return super().announce(reason, items, names)

    def summary(self, item: Item) -> str:
        return count(len(facts_of(item)["keys"]), "key") if "keys" in facts_of(item) else ""

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        data = files.read(item.place, item.node) or b""
        return text_lines(data) if reveal else masked_lines(data)

    def difference(self, old: Side, new: Side, *, reveal: bool) -> list[str]:
        before, after = old.read(), new.read()
        try:
            sides = {"-": values(before), "+": values(after)}
        except Unparsable as why:
            return unified(text_lines(before), text_lines(after)) if reveal else [f" ({why})"]
        return [
            sign + _shown(key, sides[sign][key], reveal=reveal)
            for sign, key in changed_fields(sides["-"], sides["+"])
        ] or [" (only comments or layout)"]

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        for entry in entries:
            want = entry.wanted
            if entry.action != "replace" or not want or not want.files:
                continue
            try:
                live = values(merging.read_live(want.item.place))
                saved = values(want.files.read(want.item.place, want.item.node) or b"")
            except Unparsable:
                continue
            dropped = [key for key in live if key not in saved]
            changed = [key for key in live if saved.get(key, live[key]) != live[key]]
            for verb, keys in (("drops", dropped), ("changes", changed)):
                if keys:
                    total = count(len(keys), "live key")
                    yield f"This {verb} {total} of config.yaml: {some(keys, 40)}."


CONFIG = ConfigKind()
