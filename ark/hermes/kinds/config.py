"""The config: config.yaml, compared and merged by key."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypedDict, cast

from msgspec.structs import replace

from ark.hermes import configfile, levels, migrations
from ark.hermes.documents import Unparsable
from ark.hermes.kinds.base import ItemMerge, Kind, Listing, Merging, is_unparsable
from ark.hermes.kinds.comparing import Around, Harm, Present, Side
from ark.hermes.kinds.files import FileKind
from ark.hermes.kinds.reverting import Part, Reverting
from ark.hermes.textdiff import changed_fields, unified
from ark.hermes.usable import is_masked
from ark.hermes.yamlfile import (
    NOT_SET,
    flatten,
    hidden_alike,
    is_secret,
    load,
    masked_lines,
    values,
)
from ark.repository.model import Change, Item, Node, Verb
from ark.repository.view import Files
from ark.text import count, some, text_lines, valid

_BLANK = ("null", '""')  # as `values` gives them


def _shown(key: str, had: dict[str, str], has: dict[str, str], *, reveal: bool) -> list[str]:
    """Return a key's value before and after a change."""
    sides = [side.get(key, NOT_SET) for side in (had, has)]
    return sides if reveal else hidden_alike(key, sides)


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


def _with_facts(side: Side) -> Item:
    try:
        return replace(side.item, facts=config_facts(side.read()))
    except Unparsable as why:
        return replace(side.item, facts={"unparsable": str(why)})


def _absent(keys: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """Return those of the keys that are not among the others."""
    present, there = sorted(others), set(others)

    def is_section(key: str) -> bool:
        """A value that became a section is still there."""
        at = bisect_left(present, key + ".")
        return at < len(present) and present[at].startswith(key + ".")

    return tuple(key for key in keys if key not in there and not is_section(key))


def _is_mask(key: str, value: str) -> bool:
    return is_secret(key, value) and is_masked(value)


class ConfigKind(FileKind):
    name = noun = "config"
    places = ("config.yaml",)
    rank, single, searchable, merged_parts = 30, True, False, "keys"

    def items(self, listing: Listing) -> Iterator[Item]:
        return listing.parsed_file("config.yaml", config_facts)

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        return listing.parsed(place, node, config_facts)

    def is_blank(self, item: Item) -> bool:
        return set(facts_of(item).get("keys", ["?"])) <= {"_config_version"}

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        if is_unparsable(old.item) or is_unparsable(new.item):
            return Kind.harm(self, old, new, around)
        try:
            before, after = values(old.read()), values(new.read())
        except Unparsable:
            return None
        if masked := [k for k, v in after.items() if _is_mask(k, v) and before.get(k, v) != v]:
            return Harm("alert", "masked", tuple(masked))
        had = [key for key, value in before.items() if value not in (*_BLANK, "[]")]
        versions = [side.get("_config_version", "") for side in (before, after)]
        passed = migrations.versions_passed(*versions)
        fell = all(map(str.isdecimal, versions)) and int(versions[1]) < int(versions[0])
        gone = _absent(had, [key for key, value in after.items() if value not in _BLANK])
        retired = migrations.retired_keys(gone, passed)
        had, gone = [k for k in had if k not in retired], tuple(k for k in gone if k not in retired)
        is_mostly_new = len(after.keys() - before.keys()) > len(before)
        level = levels.config_level(had, gone, fell or is_mostly_new)
        return level and Harm(level, "keys", gone)

    def is_missed(self, change: Change, present: Present) -> bool | None:
        if change.reason in ("keys", "masked") and change.names:
            return bool(self.missed_names(change, present))
        old, now = change.old, present.items.get(change.key)
        if old and now and change.verb == "removed" and not is_unparsable(now):
            # A fresh install has most of the keys too, but with its own values.
            with suppress(Unparsable):
                had, has = (
                    values(Side(old, present.past).read()),
                    values(Side(now, present.files).read()),
                )
                return 3 * sum(has.get(key) != value for key, value in had.items()) > len(had)
        return super().is_missed(change, present)

    def missed_names(self, change: Change, present: Present) -> Sequence[str]:
        now = present.items.get(change.key)
        if now is None or is_unparsable(now):
            return change.names
        if change.reason != "masked":
            return _absent(change.names, [*facts_of(now)["keys"], *facts_of(now)["empty_lists"]])
        live = values(Side(now, present.files).read())
        return [key for key in change.names if key not in live or _is_mask(key, live[key])]

    def kept(self, item: Item) -> Item:
        """The keys are many, and can be read from the file."""
        return item if is_unparsable(item) or self.is_blank(item) else replace(item, facts={})

    def restored(self, item: Item, files: Files) -> Item:
        return item if item.facts or not item.node else _with_facts(Side(item, files))

    def searched(self, item: Item, files: Files) -> str:
        """--match chooses among the keys, and never the whole file for one word in it."""
        return ""

    def parts(self, item: Item, files: Files) -> Iterable[str]:
        return facts_of(self.restored(item, files)).get("keys", ())

    def revert_parts(self, old: Item, new: Item | None, live: Item, reverting: Reverting) -> Item:
        assert live.node
        nodes = old.node, new.node if new else None, live.node
        before, after, now = (reverting.read(live.place, node) for node in nodes)
        if new and is_unparsable(new):
            after = b""  # Breaking the file lost every key, so a repaired one gets what it lacks.
        try:
            had, has = values(before), values(after)

            def sides(key: str) -> list[str]:
                return _shown(key, had, has, reveal=False)

            def shown(key: str) -> str:
                return "\n".join(f"{key}: {value}" for value in sides(key) if value != NOT_SET)

            def wants(key: str) -> bool:
                went = key in had and has.get(key, "null") in _BLANK
                verb: Verb = "removed" if went else "changed" if key in had else "added"
                return reverting.wants(Part(key, verb, lambda: shown(key), lambda: sides(key)))

            if had == has and not reverting.wants(Part("comments", "changed", str)):
                return live
            merged = configfile.revert_keys(before, after, now, reverting.prefer, wants)
        except Unparsable:
            return Kind.revert_parts(self, old, new, live, reverting)
        for key, earlier, later in merged.conflicts:
            reverting.takes_earlier(key, *hidden_alike(key, (earlier, later)))
        node = reverting.file_with(merged.data, live.node, *filter(None, [old.node]))
        return live if node == live.node else self.relisted(live.place, node, reverting)

    def _conflict(self, old: Item | None, live: Item | None, reverting: Reverting) -> bool:
        if not (old and live):
            return super()._conflict(old, live, reverting)
        before, now = (reverting.read(item.place, item.node) for item in (old, live))
        earlier, later = masked_lines(before, now), masked_lines(now, before)
        return reverting.takes_earlier("", "\n".join(earlier), "\n".join(later))

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        keys = f"{count(len(names), 'key')}: {some(names, 8)}"
        if reason == "keys":
            return f"config.yaml lost {keys}"
        if reason == "masked":
            return f"config.yaml holds masks in place of {keys}"
        return super().announce(reason, items, names)

    def summary(self, item: Item) -> str:
        return count(len(facts_of(item)["keys"]), "key") if "keys" in facts_of(item) else ""

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        data = files.read(item.place, item.node) or b""
        return text_lines(data) if reveal else masked_lines(data)

    def difference(self, old: Side, new: Side, *, reveal: bool) -> list[str]:
        before, after = old.read(), new.read()
        try:
            has, had = values(after), values(before)
        except Unparsable as why:
            is_repaired = is_unparsable(old.item) and not is_unparsable(new.item)
            words = " (it can be read again)" if is_repaired else f" ({why})"
            return unified(text_lines(before), text_lines(after)) if reveal else [words]
        return [
            f"{sign}{key}: {_shown(key, had, has, reveal=reveal)[sign == '+']}"
            for sign, key in changed_fields(had, has)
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
