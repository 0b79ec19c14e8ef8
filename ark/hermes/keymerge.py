"""Deciding the values that config.yaml holds once a change is taken back.

The merge works on plain values, key by key and list item by list item.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ark.hermes import threeway, yamlfile
from ark.hermes.documents import Unparsable
from ark.hermes.threeway import Conflict, Overlap, Prefer, everything
from ark.text import valid

ABSENT: Any = object()


def canonical(value: Any) -> str:
    """Spell a value so that true differs from 1, NaN equals itself and key order is ignored."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{k!r}: {canonical(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(canonical, value)) + "]"
    return repr(sorted(map(repr, value))) + "set" if isinstance(value, set) else repr(value)


def same(one: Any, other: Any) -> bool:
    return one is other or canonical(one) == canonical(other)


def loads_as(data: bytes, wanted: dict[Any, Any]) -> bool:
    try:
        return same(yamlfile.load(data), wanted)
    except Unparsable:
        return False


def _shown(value: Any) -> str:
    if value is ABSENT:
        return yamlfile.NOT_SET
    # A section is hidden as a whole if any key inside it is secret.
    inside = yamlfile.flatten({"": value})
    if any(key and yamlfile.is_secret(key, _shown(inner)) for key, inner in inside.items()):
        return yamlfile.HIDDEN
    try:
        return valid(json.dumps(value, ensure_ascii=False, default=str))
    except TypeError:  # JSON has no spelling for a key that is a date.
        return valid(str(value))


def _dotted(path: str, name: Any) -> str:
    return valid(f"{path}.{name}" if path else str(name))


def changed(before: Any, after: Any, path: str) -> Iterator[str]:
    """Yield the changed keys. Two keys that share a dotted spelling are compared separately."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = before.get(name, ABSENT), after.get(name, ABSENT)
            yield from changed(*inner, _dotted(path, name))
    elif not same(before, after):
        old, new = ({} if v is ABSENT else yamlfile.flatten({path: v}) for v in (before, after))
        yield from (k for k in old | new if not same(old.get(k, ABSENT), new.get(k, ABSENT)))


def _by_name(items: Any) -> dict[Any, Any] | None:
    """Return a list's items by name, if each has a name of its own, as `flatten` requires."""
    if not isinstance(items, list):
        return None
    names = [item.get("name") if isinstance(item, dict) else None for item in items]
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return dict(zip(names, items, strict=True)) if named else None


def _is_plain(items: list[Any]) -> bool:
    return not any(isinstance(item, dict | list | tuple) for item in items)


def in_old_places(present: list[Any], missing: Collection[Any], old: list[Any]) -> list[Any]:
    """Insert each missing item after the nearest item that preceded it in `old`."""
    followers: dict[Any, list[Any]] = {item: [] for item in [ABSENT, *present]}
    previous = ABSENT
    for item in old:
        if item in followers:
            previous = item
        elif item in missing:
            followers[previous].append(item)
    return followers.pop(ABSENT) + [i for item in present for i in [item, *followers.pop(item, [])]]


def _is_replaced(old: list[str], new: list[str], now: list[str]) -> bool:
    """Whether an item that the change added is gone, and a later one stands in its place."""
    stayed = set(new) & set(now)

    def gaps(items: list[str], chosen: set[str]) -> set[tuple[int, str | None]]:
        """Name the places of the chosen items by the nearest item on each side that stayed."""
        found = set[tuple[int, str | None]]()
        for direction in (1, -1):
            neighbour = None
            for item in items[::direction]:
                if item in stayed:
                    neighbour = item
                elif item in chosen:
                    found.add((direction, neighbour))
        return found

    gone, came = set(new) - set(old) - stayed, set(now) - set(old) - stayed
    return not gaps(new, gone).isdisjoint(gaps(now, came))


@dataclass
class Revert:
    """The three-way merge of plain values."""

    prefer: Prefer
    wants: Callable[[str], bool]
    conflicts: list[Conflict] = field(default_factory=list)

    def value(self, before: Any, after: Any, live: Any, path: str) -> Any:
        if same(before, after) or same(before, live):
            return live
        if not any(map(self.wants, list(changed(before, after, path)) or [path])):
            return live
        versions = before, after, live
        for kind, merge in ((dict, self.section), (list, self.items)):
            filled = [v for v in versions if v is not ABSENT and v is not None]
            if all(isinstance(v, kind) for v in filled) and kind in (type(before), type(after)):
                old, new, now = (v if isinstance(v, kind) else kind() for v in versions)
                if merged := merge(old, new, now, path):
                    return merged
                # What is left empty takes the form that it had before the change.
                if not isinstance(live, kind) and not same(live, after):
                    return live
                return merged if isinstance(before, kind) else before
        if isinstance(before, dict) and isinstance(live, dict):
            return self.section(before, {}, live, path)
        if not self.wants(path):
            # A value became a section, or the reverse, and only keys inside it are wanted.
            if isinstance(after, dict) and isinstance(live, dict):
                return self.section({}, after, live, path) or before
            if isinstance(before, dict):
                old = after if isinstance(after, dict) else {}
                before = self.section(before, old, old, path)
        return before if same(live, after) else self.conflict(before, live, path, versions)

    def conflict(self, earlier: Any, later: Any, path: str, around: Sequence[Any] = ()) -> Any:
        """`around` holds the versions of the value, whose other items may mark a side as secret."""
        if not same(earlier, later):
            sides, whole = [_shown(earlier), _shown(later)], [_shown(each) for each in around]
            self.conflicts.append(Conflict(path, *yamlfile.hidden_alike(path, sides, whole)))
        return earlier if self.prefer == "earlier" else later

    def section(self, before: Any, after: Any, live: Any, path: str) -> Any:
        merged = {}
        for name in in_old_places(list(live), before, list(before)):
            old, new, now = (each.get(name, ABSENT) for each in (before, after, live))
            if (value := self.value(old, new, now, _dotted(path, name))) is not ABSENT:
                merged[name] = value
        return merged

    def items(self, before: Any, after: Any, live: Any, path: str) -> Any:
        if not all(map(self.wants, changed(before, after, path))):
            before = self.wanted_items(before, after, path)
        if same(live, after):
            return before
        whole = Revert(self.prefer, everything, self.conflicts)
        old_named, new_named, now_named = map(_by_name, (before, after, live))
        if old_named is not None and new_named is not None and now_named is not None:
            # Only a change of order needs the merge by position below.
            if [n for n in old_named if n in new_named] == [n for n in new_named if n in old_named]:
                return whole.named_items(old_named, new_named, now_named, path)
        values = {canonical(item): item for item in [*before, *after, *live]}
        old, new, now = ([canonical(item) for item in each] for each in (before, after, live))
        distinct = all(len(set(each)) == len(each) for each in (old, new, now))
        one_way = len(threeway.matches(old, new)) == min(len(old), len(new))
        if distinct and one_way and _is_plain(before + after) and not _is_replaced(old, new, now):
            # The change only added or only removed, so it does not matter where an item is now.
            added = set(new) - set(old)
            kept = [item for item in now if item not in added]
            return [values[item] for item in in_old_places(kept, set(old) - set(new), old)]
        merged = []
        for run in threeway.merge(old, new, now):
            if not isinstance(run, Overlap):
                merged += [values[item] for item in run]
                continue
            earlier, middle, later = ([values[item] for item in each] for each in run[:3])
            if len(earlier) == len(middle) == len(later) and not _is_plain(later):
                triples = enumerate(zip(earlier, middle, later, strict=True), run.live_start)
                merged += [whole.value(a, b, c, _dotted(path, at)) for at, (a, b, c) in triples]
            else:
                merged += self.conflict(earlier, later, path, (before, after, live))
        return merged

    def named_items(self, before: Any, after: Any, live: Any, path: str) -> list[Any]:
        """Merge a list by name. An item is never left half there, without its name."""
        merged = []
        for name in in_old_places(list(live), before, list(before)):
            old, new, now = (each.get(name, ABSENT) for each in (before, after, live))
            key = _dotted(path, name)
            if ABSENT not in (old, new, now):
                now = self.value(old, new, now, key)
            elif any(map(self.wants, changed(old, new, key))):
                now = old if same(new, now) else self.conflict(old, now, key)
            if now is not ABSENT:
                merged.append(now)
        return merged

    def wanted_items(self, before: list[Any], after: list[Any], path: str) -> list[Any]:
        """Return the list `after` with only the wanted keys as they were before."""
        old, new = _by_name(before), _by_name(after)
        if old is not None and new is not None:
            return self.named_items(old, new, new, path)
        if old or new or any(each and _is_plain(each) for each in (before, after)):
            # The two versions spell their keys differently, so none can be singled out.
            return before
        old, new = dict(enumerate(before)), dict(enumerate(after))
        return list(self.section(old, new, new, path).values())
