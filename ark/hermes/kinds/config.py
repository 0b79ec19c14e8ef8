"""The config: config.yaml, compared by key and restored byte for byte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ark.hermes.documents import Unparsable, decode
from ark.hermes.kinds.base import (
    Entry,
    Harm,
    Kind,
    Listing,
    Merging,
    changed_fields,
    text_lines,
    unified,
)
from ark.repository.model import Item
from ark.repository.view import Files
from ark.text import count, some, valid

HIDDEN = "(hidden)"
MAX_BYTES = 2**20
MAX_VALUES = 50_000  # aliases can make a small file expand without end
_SECRET_NAME = re.compile(
    r"(?i)(key|keys|token|secret|secrets|password|passwd|password_hash|passphrase|credentials?"
    r"|authorization|cookie|dsn|webhook(_url)?)$|(^|\.)(env|\w*headers)(\.|$)"
)
_SECRET_VALUE = re.compile(
    r"(?i)://[^/\s]*@|(key|token|secret|password|auth)\w*[= ]\S|\bbearer \S"
    r"|\b(sk|ghp|gho|github_pat|xox[a-z]|hf)[-_][\w-]{8}"
)


def load(data: bytes) -> dict[Any, Any]:
    import yaml

    if len(data) > MAX_BYTES:
        raise Unparsable("it is larger than 1 MiB")
    text = decode(data)
    # The C parser is far quicker, but deep nesting overflows its stack.
    shallow = sum(map(text.count, ("[", "{", "- ", "? "))) < 2000
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader) if shallow else yaml.SafeLoader
    if text.count("<<") > 16 and text.count("*") > 16:
        raise Unparsable("it merges too many aliases")
    try:
        value = yaml.load(text, loader)
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Unparsable("it is not YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(value, dict | None):
        raise Unparsable("it is not a mapping of keys")
    return value or {}


def flatten(config: dict[Any, Any]) -> dict[str, Any]:
    """By dotted key. A list of plain values is one value."""
    flat: dict[str, Any] = {}
    waiting: list[tuple[str, Any, int]] = [("", config, 0)]
    for _ in range(MAX_VALUES):
        if not waiting:
            return flat
        key, value, depth = waiting.pop()
        if depth > 32:
            break
        if isinstance(value, list) and any(isinstance(v, dict | list | tuple) for v in value):
            names = [v.get("name") if isinstance(v, dict) else None for v in value]
            named = all(isinstance(n, str) for n in names) and len(set(names)) == len(names)
            value = dict(zip(names, value, strict=True) if named else enumerate(value))
        elif isinstance(value, tuple):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            for name, inner in reversed(value.items()):
                waiting.append((valid(f"{key}.{name}" if key else str(name)), inner, depth + 1))
        else:
            flat[key] = value
    raise Unparsable("it is nested too deeply, or expands to too many values")


def values(data: bytes) -> dict[str, str]:
    return {
        key: valid(json.dumps(value, ensure_ascii=False, default=str))
        for key, value in flatten(load(data)).items()
    }


def shown(key: str, value: str, *, reveal: bool) -> str:
    plain = value in ('""', "null", "true", "false", "[]")
    secret = _SECRET_NAME.search(key) or _SECRET_VALUE.search(value.replace('", "', " "))
    return f"{key}: {HIDDEN if secret and not plain and not reveal else value}"


def masked_lines(data: bytes) -> list[str]:
    """The file as it is if nothing in it looks secret, and else its keys, with those hidden."""
    try:
        lines = [shown(key, value, reveal=False) for key, value in values(data).items()]
    except Unparsable as why:
        return [f"(It may hold credentials, which cannot be hidden as {why}. Add --reveal.)"]
    text = text_lines(data)
    in_comments = any(re.search(r"(?i)#.*(key|token|secret|password)\w*\W*[:=]", t) for t in text)
    return lines if in_comments or any(line.endswith(HIDDEN) for line in lines) else text


def _facts(data: bytes) -> dict[str, Any]:
    flat = flatten(load(data))
    facts: dict[str, Any] = {
        "keys": [key for key, value in flat.items() if value not in (None, "", [])],
        "empty_lists": [key for key, value in flat.items() if value == []],
        "provider": valid(str(flat.get("memory.provider") or "")).strip().lower(),
    }
    folders = flat.get("skills.external_dirs") or []
    folders = folders if isinstance(folders, list) else [folders]
    facts["external_dirs"] = [valid(str(folder)) for folder in folders if str(folder).strip()]
    for name in ("memory_char_limit", "user_char_limit"):
        if isinstance(limit := flat.get(f"memory.{name}"), int) and 0 < limit < 2**31:
            facts[name] = limit
    return facts


class Config(Kind):
    name = noun = "config"
    places = ("config.yaml",)
    single = True

    def items(self, listing: Listing) -> Iterator[Item]:
        node = listing.files.node(place := listing.place("config.yaml"))
        if node and node.content.kind != "link":
            try:
                yield listing.whole_file(place, node, **_facts(listing.read(place, node)))
            except Unparsable as why:
                yield listing.whole_file(place, node, unparsable=str(why))

    def is_blank(self, item: Item) -> bool:
        return set(item.facts.get("keys", ["?"])) <= {"_config_version"}

    def harm(self, old: Item, new: Item) -> Harm | None:
        if "keys" not in new.facts:
            return super().harm(old, new)
        keys = [*new.facts["keys"], *new.facts["empty_lists"]]
        # A value that became a section is still there.
        there = {*keys, *(key[:end] for key in keys for end, c in enumerate(key) if c == ".")}
        gone = tuple(key for key in old.facts.get("keys", ()) if key not in there)
        return Harm("keys", gone) if gone else None

    def announce(self, reason: str, items: Sequence[Item], names: Sequence[str]) -> str:
        if reason == "keys":
            return f"config.yaml lost {count(len(names), 'key')}: {some(names, 8)}"
        return super().announce(reason, items, names)

    def summary(self, item: Item) -> str:
        return count(len(item.facts["keys"]), "key") if "keys" in item.facts else ""

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        data = files.read(item.place, item.node) or b""
        return text_lines(data) if reveal else masked_lines(data)

    def difference(
        self, old: Item, old_files: Files, new: Item, new_files: Files, *, reveal: bool
    ) -> list[str]:
        before = old_files.read(old.place, old.node) or b""
        after = new_files.read(new.place, new.node) or b""
        try:
            sides = {"-": values(before), "+": values(after)}
        except Unparsable as why:
            return unified(text_lines(before), text_lines(after)) if reveal else [f" ({why})"]
        return [
            sign + shown(key, sides[sign][key], reveal=reveal)
            for sign, key in changed_fields(sides["-"], sides["+"])
        ] or [" (only comments or layout)"]

    def advise(self, entries: Sequence[Entry], merging: Merging) -> None:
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
                    merging.notes.append(f"This {verb} {total} of config.yaml: {some(keys, 40)}.")
