"""Reverting and copying keys of config.yaml, and leaving the rest of the file as it is.

The result is first computed on plain values. The live text is then edited until it loads as those
values. Edits are spliced in at the positions that Hermes's own parser reports, because a library
that loads and dumps the whole file also re-indents and refolds lines that did not change.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from ark.hermes import threeway, yamlfile
from ark.hermes.documents import Unparsable, as_text
from ark.hermes.threeway import Conflict, Merged, Overlap, Prefer, Text, everything
from ark.text import valid

_ABSENT: Any = object()
_MERGE_KEY = object()
_NOT_SET = "(not set)"
_MAX_PASSES = 4  # An edit under an anchor changes its aliases, which the next pass corrects.


def _canonical(value: Any) -> str:
    """Spell a value so that true differs from 1, NaN equals itself and key order is ignored."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{k!r}: {_canonical(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_canonical, value)) + "]"
    return repr(sorted(map(repr, value))) + "set" if isinstance(value, set) else repr(value)


def _same(one: Any, other: Any) -> bool:
    return one is other or _canonical(one) == _canonical(other)


def _shown(value: Any) -> str:
    if value is _ABSENT:
        return _NOT_SET
    try:
        return valid(json.dumps(value, ensure_ascii=False, default=str))
    except TypeError:  # JSON has no spelling for a key that is a date.
        return valid(str(value))


def _dotted(path: str, name: Any) -> str:
    return valid(f"{path}.{name}" if path else str(name))


def _changed(before: Any, after: Any, path: str) -> Iterator[str]:
    """Yield the changed keys. Two keys that share a dotted spelling are compared separately."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = before.get(name, _ABSENT), after.get(name, _ABSENT)
            yield from _changed(*inner, _dotted(path, name))
    elif not _same(before, after):
        old, new = ({} if v is _ABSENT else yamlfile.flatten({path: v}) for v in (before, after))
        yield from (k for k in old | new if not _same(old.get(k, _ABSENT), new.get(k, _ABSENT)))


def _by_name(items: Any) -> dict[Any, Any] | None:
    """Return a list's items by name, if each has a name of its own, as `flatten` requires."""
    if not isinstance(items, list):
        return None
    names = [item.get("name") if isinstance(item, dict) else None for item in items]
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return dict(zip(names, items, strict=True)) if named else None


def _is_plain(items: list[Any]) -> bool:
    return not any(isinstance(item, dict | list | tuple) for item in items)


def _in_old_places(present: list[Any], missing: Collection[Any], old: list[Any]) -> list[Any]:
    """Insert each missing item after the nearest item that preceded it in `old`."""
    followers: dict[Any, list[Any]] = {item: [] for item in [_ABSENT, *present]}
    previous = _ABSENT
    for item in old:
        if item in followers:
            previous = item
        elif item in missing:
            followers[previous].append(item)
    return followers.pop(_ABSENT) + [
        i for item in present for i in [item, *followers.pop(item, [])]
    ]


@dataclass
class _Revert:
    """The three-way merge of plain values."""

    prefer: Prefer
    wants: Callable[[str], bool]
    conflicts: list[Conflict] = field(default_factory=list)

    def value(self, before: Any, after: Any, live: Any, path: str) -> Any:
        if _same(before, after) or _same(before, live):
            return live
        if not any(map(self.wants, list(_changed(before, after, path)) or [path])):
            return live
        versions = before, after, live
        for kind, merge in ((dict, self.section), (list, self.items)):
            filled = [v for v in versions if v is not _ABSENT and v is not None]
            if all(isinstance(v, kind) for v in filled) and kind in (type(before), type(after)):
                old, new, now = (v if isinstance(v, kind) else kind() for v in versions)
                if merged := merge(old, new, now, path):
                    return merged
                # What is left empty takes the form that it had before the change.
                if not isinstance(live, kind) and not _same(live, after):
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
        return before if _same(live, after) else self.conflict(before, live, path)

    def conflict(self, earlier: Any, later: Any, path: str) -> Any:
        if not _same(earlier, later):
            self.conflicts.append(Conflict(path, _shown(earlier), _shown(later)))
        return earlier if self.prefer == "earlier" else later

    def section(self, before: Any, after: Any, live: Any, path: str) -> Any:
        merged = {}
        for name in _in_old_places(list(live), before, list(before)):
            old, new, now = (each.get(name, _ABSENT) for each in (before, after, live))
            if (value := self.value(old, new, now, _dotted(path, name))) is not _ABSENT:
                merged[name] = value
        return merged

    def items(self, before: Any, after: Any, live: Any, path: str) -> Any:
        if not all(map(self.wants, _changed(before, after, path))):
            before = self.wanted_items(before, after, path)
        if _same(live, after):
            return before
        whole = _Revert(self.prefer, everything, self.conflicts)
        old_named, new_named, now_named = map(_by_name, (before, after, live))
        if old_named is not None and new_named is not None and now_named is not None:
            # Only a change of order needs the merge by position below.
            if [n for n in old_named if n in new_named] == [n for n in new_named if n in old_named]:
                return whole.named_items(old_named, new_named, now_named, path)
        values = {_canonical(item): item for item in [*before, *after, *live]}
        old, new, now = ([_canonical(item) for item in each] for each in (before, after, live))
        distinct = all(len(set(each)) == len(each) for each in (old, new, now))
        one_way = len(threeway.matches(old, new)) == min(len(old), len(new))
        if distinct and one_way and _is_plain(before + after):
            # The change only added or only removed, so it does not matter where an item is now.
            added = set(new) - set(old)
            kept = [item for item in now if item not in added]
            return [values[item] for item in _in_old_places(kept, set(old) - set(new), old)]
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
                merged += self.conflict(earlier, later, path)
        return merged

    def named_items(self, before: Any, after: Any, live: Any, path: str) -> list[Any]:
        """Merge a list by name. An item is never left half there, without its name."""
        merged = []
        for name in _in_old_places(list(live), before, list(before)):
            old, new, now = (each.get(name, _ABSENT) for each in (before, after, live))
            key = _dotted(path, name)
            if _ABSENT not in (old, new, now):
                now = self.value(old, new, now, key)
            elif any(map(self.wants, _changed(old, new, key))):
                now = old if _same(new, now) else self.conflict(old, now, key)
            if now is not _ABSENT:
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


@dataclass
class _Node:
    """Where a value stands in the text. Unlike PyYAML's node, an alias has a place of its own."""

    kind: Literal["scalar", "alias", "mapping", "sequence"]
    start: int
    end: int
    is_block: bool = False
    event: Any = None
    children: list[_Node] = field(default_factory=list)


class _Entry(NamedTuple):
    """A key with its value, or a list item, which starts at its dash."""

    name: Any
    start: int
    node: _Node
    value: Any
    in_block: bool = False


class _File:
    """A parsed file. Its text has only "\\n" for line endings, and ends with one."""

    def __init__(self, text: str) -> None:
        import yaml

        self.text = text if text.endswith("\n") or not text else text + "\n"
        self.value = yamlfile.load(self.text.encode())
        starts = [0, *(found.end() for found in re.finditer("[\n\x85\u2028\u2029]", self.text))]
        top = _Node("sequence", 0, 0)
        opened = [top]
        events: Iterator[Any] = yaml.parse(self.text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        for event in events:
            if not isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                continue
            marks: Any = event.start_mark, event.end_mark
            start, end = (starts[mark.line] + mark.column for mark in marks)
            if isinstance(event, yaml.CollectionEndEvent):
                closed = opened.pop()
                closed.end = closed.children[-1].end if closed.is_block else end
                continue
            node = _Node("alias", start, end, event=event)
            opened[-1].children.append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                node.kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "sequence"
                node.is_block = not event.flow_style
                opened.append(node)
            elif isinstance(event, yaml.ScalarEvent):
                node.kind, node.is_block = "scalar", event.style in ("|", ">")
                if node.is_block:
                    # Blank lines after a block scalar belong to it only if its value keeps them.
                    keeps = event.value.endswith("\n\n")
                    node.end = end - 1 if keeps else start + len(self.text[start:end].rstrip("\n"))
        self.root = top.children[0] if top.children else None

    def line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def line_end(self, at: int) -> int:
        return self.text.index("\n", at) + 1

    def column(self, at: int) -> int:
        return at - self.line_start(at)

    def comments_above(self, at: int, floor: int) -> int:
        """Return where the comment lines directly above the entry at `at` start."""
        start = self.line_start(at)
        if self.text[start:at].strip():
            return start
        while start > floor and self.text[self.line_start(start - 1) : start].lstrip()[:1] == "#":
            start = self.line_start(start - 1)
        return start

    def entries(self, node: _Node, value: Any) -> list[_Entry]:
        import yaml

        found = []
        if node.kind == "mapping" and isinstance(value, dict):
            loader: Any = yaml.SafeLoader("")
            for key, inner in zip(node.children[::2], node.children[1::2], strict=True):
                name = _MERGE_KEY
                if key.kind == "scalar":
                    word = key.event.value
                    tag = key.event.tag or loader.resolve(yaml.ScalarNode, word, key.event.implicit)
                    if not tag.endswith((":merge", ":value")):
                        name = loader.construct_object(yaml.ScalarNode(tag, word))
                found.append(
                    _Entry(name, key.start, inner, value.get(name, _ABSENT), node.is_block)
                )
        elif node.kind == "sequence" and isinstance(value, list):
            at = node.start
            dash = re.compile(r"(?:\s|#.*+|[&!]\S*+)*+-")
            for inner, item in zip(node.children, value, strict=False):
                dashed = dash.match(self.text, at) if node.is_block else None
                start = dashed.end() - 1 if dashed else inner.start
                found.append(_Entry(None, start, inner, item, node.is_block))
                at = inner.end
        return found


def _nodes(node: _Node) -> Iterator[_Node]:
    yield node
    for child in node.children:
        yield from _nodes(child)


def _dumped(value: Any, *, flow: bool) -> str:
    """Write a value out in full, without anchors. In flow style it takes one line."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

        def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
            super().increase_indent(flow, False)  # Hermes indents list items, too.

    options: Any = {"allow_unicode": True, "sort_keys": False, "width": 2**30}
    if not flow:
        return str(yaml.dump(value, Dumper=Dumper, default_flow_style=False, **options))
    text = yaml.dump([value], Dumper=Dumper, default_flow_style=True, **options)
    if text.count("\n") > 1:
        text = yaml.dump(
            [value], Dumper=Dumper, default_flow_style=True, default_style='"', **options
        )
    return str(text[1:-2])


def _shifted(text: str, columns: int) -> str:
    if columns >= 0:
        return re.sub(r"(?m)^(?=.)", " " * columns, text)
    return re.sub(rf"(?m)^ {{1,{-columns}}}", "", text)


class _Slot(NamedTuple):
    """One entry of the result, and the entries of the live and the saved file that it matches."""

    name: Any
    value: Any
    live: _Entry | None
    saved: _Entry | None


def _paired(entries: list[_Entry], items: list[Any]) -> dict[int, _Entry]:
    """Match list items by position to entries that equal them, or that stand in their place."""
    named = _by_name([entry.value for entry in entries]) and _by_name(items)
    old, new = (
        [item["name"] if named else _canonical(item) for item in each]
        for each in ([entry.value for entry in entries], items)
    )
    pairs = threeway.matches(old, new)
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
        if next_i - i == next_j - j and not named:
            pairs += [(i + n, j + n) for n in range(1, next_i - i)]
    return {j: entries[i] for i, j in pairs}


@dataclass
class _Editor:
    """One pass over the live text, which borrows the text of returning values from `saved`."""

    live: _File
    saved: _File
    # Whether to leave aliases and inherited keys alone, and to copy anchors and aliases.
    trusts_anchors: bool

    def __post_init__(self) -> None:
        self.live_lines = {line.strip() for line in self.live.text.split("\n")}
        self.saved_lines = {line.strip() for line in self.saved.text.split("\n")}

    def edited(self, wanted: dict[Any, Any]) -> str:
        text, root = self.live.text, self.live.root
        if root is None or root.kind != "mapping":
            # The file has no keys yet. A placeholder gives the new ones a place after its comments.
            text = text[: root.start] + text[root.end :] if root else text
            return _Editor(_File(text + "~: ~\n"), self.saved, self.trusts_anchors).edited(wanted)
        saved = _Entry(None, 0, self.saved.root, self.saved.value) if self.saved.root else None
        start, end, new = self.collection(_Entry(None, 0, root, self.live.value), wanted, saved)
        return text[:start] + new + text[end:]

    def slots(self, entry: _Entry, wanted: Any, saved: _Entry | None) -> list[_Slot]:
        now = self.live.entries(entry.node, entry.value)
        old = []
        if saved and saved.node.kind == entry.node.kind:
            old = self.saved.entries(saved.node, saved.value)
        if isinstance(wanted, list):
            in_live, in_saved = _paired(now, wanted), _paired(old, wanted)
            return [_Slot(None, v, in_live.get(n), in_saved.get(n)) for n, v in enumerate(wanted)]
        own, earlier = {e.name: e for e in now}, {e.name: e for e in old}
        inherited = entry.value.keys() - own.keys()
        if not inherited <= wanted.keys() and not self.trusts_anchors:
            # An inherited key cannot be removed, so the others are written out in place of "<<".
            own.pop(_MERGE_KEY, None)
            inherited = set()
        missing = {
            name
            for name in wanted.keys() - own.keys()
            if name not in inherited
            or not (
                _same(entry.value[name], wanted[name])
                or (self.trusts_anchors and name not in earlier)
            )
        }
        kept = [name for name in own if name in wanted or name is _MERGE_KEY]
        if saved and self.trusts_anchors and _MERGE_KEY in own and _MERGE_KEY in earlier:
            # A key that returns to the value that it used to inherit needs no line of its own.
            overriding = {n for n in kept if n in wanted and not _same(own[n].value, wanted[n])}
            inherits = {n for n in overriding - earlier.keys() if n in saved.value}
            kept = [n for n in kept if n not in inherits or not _same(saved.value[n], wanted[n])]
        order = _in_old_places(kept, missing, list(earlier))
        order = _in_old_places(order, missing, list(wanted))
        return [_Slot(n, wanted.get(n, _ABSENT), own.get(n), earlier.get(n)) for n in order]

    def collection(self, entry: _Entry, wanted: Any, saved: _Entry | None) -> tuple[int, int, str]:
        """Return the span that a collection's entries take, and the text that replaces it."""
        entries = self.live.entries(entry.node, entry.value)
        slots = self.slots(entry, wanted, saved)
        if entry.node.is_block:
            return self.block(entry.node, entries, slots)
        return self.flow(entry.node, entries, slots)

    def block(self, node: _Node, entries: list[_Entry], slots: list[_Slot]) -> tuple[int, int, str]:
        file, first = self.live, entries[0].start
        column = file.column(first)
        start = file.line_start(first)
        dashes = file.text[start:first] if "-" in file.text[start:first] else ""
        # Comments at the top of the file are its heading, and do not move with the first key.
        at = start = start if node is file.root else file.comments_above(first, 0)
        staying = {slot.live.start for slot in slots if slot.live}
        above, loose = {}, ""
        for entry in entries:
            own, line = file.comments_above(entry.start, at), file.line_start(entry.start)
            loose += file.text[at:own]
            comments = file.text[own:line]
            if entry.start in staying:
                above[entry.start], loose = loose + comments, ""
            else:
                # A comment that is older than the entry that goes was not written for it.
                lines = comments.splitlines(keepends=True)
                loose += "".join(each for each in lines if each.strip() in self.saved_lines)
            at = file.line_end(entry.node.end)
        parts = []
        for slot in slots:
            if slot.live:
                rest = file.text[slot.live.node.end : file.line_end(slot.live.node.end)]
                parts.append(above[slot.live.start] + self.changed_lines(slot, node, column, rest))
            else:
                parts.append(self.new_lines(slot, node, column, with_comments=True))
        text = "".join(parts) + loose
        if dashes:
            text = re.sub(rf"(?m)^ {{{column}}}(?=[^\s#])", lambda _: dashes, text, count=1)
        return start, at, text

    def changed_lines(self, slot: _Slot, parent: _Node, column: int, rest: str) -> str:
        """Return a live entry's lines with the wanted value. `rest` ends its last line."""
        assert slot.live
        node, text = slot.live.node, self.live.text
        if edit := self.in_place(slot, in_flow=False):
            start, end, new = edit
            line_end = node.end + len(rest)
            if start <= slot.live.start:  # The item's first key shares a line with its dash.
                return new + text[end:line_end]
            return " " * column + text[slot.live.start : start] + new + text[end:line_end]
        lines = self.new_lines(slot, parent, column, with_comments=False)
        first = text[slot.live.start : self.live.line_end(slot.live.start)]
        header = re.fullmatch(r"[^#'\"]*?(\s+#.*)\n", first) if node.is_block else None
        comment = header[1] if header else rest.rstrip("\n") if "#" in rest else ""
        head, _, tail = lines.partition("\n")
        if comment.strip() in head or (tail and not re.search(r"(:|[|>][-+\d]*)$", head)):
            return lines
        return f"{head}{comment}\n{tail}"

    def in_place(self, slot: _Slot, *, in_flow: bool) -> tuple[int, int, str] | None:
        """Return the edit of a live entry's value, or None if the entry must be written anew."""
        assert slot.live
        node, wanted = slot.live.node, slot.value
        if _same(slot.live.value, wanted):
            return node.end, node.end, ""
        source = self.source(slot)
        if node.kind == "alias" and self.trusts_anchors:
            if (
                source is None
                or self.saved.text[source.node.start : source.node.end] == f"*{node.event.anchor}"
            ):
                return node.end, node.end, ""
        same_kind = isinstance(wanted, {"mapping": dict, "sequence": list}.get(node.kind, ()))
        if same_kind and type(wanted) is type(slot.live.value):
            if wanted if node.is_block else node.children or in_flow or not source:
                return self.collection(slot.live, wanted, slot.saved)
        needs_lines = source.node.is_block if source else isinstance(wanted, dict | list) and wanted
        if not in_flow and (node.is_block or needs_lines or node.start == node.end):
            return None
        new = self.inline(slot, in_flow=in_flow)
        if not in_flow and not new:
            return None
        if node.kind != "alias" and node.event.anchor and not new.startswith(("&", "*")):
            new = f"&{node.event.anchor} {new}"
        return node.start, node.end, new

    def source(self, slot: _Slot) -> _Entry | None:
        """Return the saved entry, if its text can stand for the wanted value."""
        if slot.saved is None or not _same(slot.saved.value, slot.value):
            return None
        anchored = any(node.event.anchor for node in _nodes(slot.saved.node))
        return slot.saved if self.trusts_anchors or not anchored else None

    def inline(self, slot: _Slot, *, in_flow: bool) -> str:
        if (source := self.source(slot)) and not source.node.is_block:
            text = self.saved.text[source.node.start : source.node.end]
            unsafe = in_flow and not re.fullmatch(r"""['"\[{].*|[^,\[\]{}?]+""", text)
            if "\n" not in text and not unsafe:
                return text
        return _dumped(slot.value, flow=True)

    def new_lines(self, slot: _Slot, parent: _Node, column: int, *, with_comments: bool) -> str:
        saved, source = self.saved, self.source(slot)
        comments = ""
        if slot.saved and with_comments:
            start = slot.saved.start
            above = saved.text[saved.comments_above(start, 0) : saved.line_start(start)]
            gone = [c for c in above.splitlines(keepends=True) if c.strip() not in self.live_lines]
            comments = _shifted("".join(gone), column - saved.column(start))
        if source:
            lead = saved.text[saved.line_start(source.start) : source.start]
            if source.in_block and not lead.strip(" -"):
                lines = saved.text[source.start : saved.line_end(source.node.end)]
                return comments + _shifted(" " * len(lead) + lines, column - len(lead))
        old = slot.saved
        if old and old.in_block and old.node.is_block and old.node.children and self.trusts_anchors:
            if slot.value and type(slot.value) is type(old.value):
                # Only a part of the saved section returns, so the rest is edited out of its text.
                rest = saved.text[old.node.end : saved.line_end(old.node.end)]
                part, old_column = slot._replace(live=old, saved=None), saved.column(old.start)
                lines = self.trimmer.changed_lines(part, parent, old_column, rest)
                return comments + _shifted(lines, column - old_column)
        value = {slot.name: slot.value} if parent.kind == "mapping" else [slot.value]
        return comments + _shifted(_dumped(value, flow=False), column)

    @cached_property
    def trimmer(self) -> _Editor:
        """An editor of the saved text, which drops the comments of the entries that it drops."""
        return _Editor(self.saved, _File(""), self.trusts_anchors)

    def flow(self, node: _Node, entries: list[_Entry], slots: list[_Slot]) -> tuple[int, int, str]:
        text, close = self.live.text, node.end - 1
        start = entries[0].start if entries else close
        gaps = {one.start: text[one.node.end : other.start] for one, other in pairwise(entries)}
        usual = re.sub(r"[ \t]*#.*", "", next(iter(gaps.values()), ", "))
        tail = text[entries[-1].node.end : close] if entries else ""
        parts = []
        for slot in slots:
            if slot.live and (edit := self.in_place(slot, in_flow=True)):
                new = text[slot.live.start : edit[0]] + edit[2] + text[edit[1] : slot.live.node.end]
                parts += [new, gaps.get(slot.live.start, usual)]
            else:
                key = f"{_dumped(slot.name, flow=True)}: " if node.kind == "mapping" else ""
                parts += [key + self.inline(slot, in_flow=True), usual]
        # The last gap is kept only for its comment. YAML allows the comma that then trails.
        if parts and "#" not in parts[-1]:
            parts[-1] = tail
        return start, close, "".join(parts)


def _without_aliases(file: _File) -> str:
    """Return the text with each alias replaced by the value that it stands for."""
    import yaml

    if file.root is None:
        return file.text
    aliases = [node for node in _nodes(file.root) if node.kind == "alias"]
    loader: Any = yaml.SafeLoader(file.text)
    anchored: dict[str, Any] = {}
    loader.get_event(), loader.get_event()  # The stream and the document start.
    loader.compose_node(None, None)
    parts, at = [], 0
    for alias in aliases:
        name = alias.event.anchor
        if name not in anchored:
            anchored[name] = _dumped(loader.construct_document(loader.anchors[name]), flow=True)
        parts += [file.text[at : alias.start], anchored[name]]
        at = alias.end
    return "".join([*parts, file.text[at:]])


def _loads_as(data: bytes, wanted: dict[Any, Any]) -> bool:
    try:
        return _same(yamlfile.load(data), wanted)
    except Unparsable:
        return False


def _rewritten(live: bytes, wanted: dict[Any, Any], saved: bytes) -> bytes:
    """Edit `live` so that it loads as `wanted`. No result is returned without that check."""
    import yaml

    if _loads_as(live, wanted):
        return live
    layout, old, now = Text.read(live), _File(as_text(saved)), _File(as_text(live))
    ending = layout.usual_ending() or Text.read(saved).usual_ending()
    # Each attempt gives up more of the anchors, and runs only if the one before it failed.
    for trusts_anchors, expands in ((True, False), (False, False), (False, True)):
        try:
            file = _File(_without_aliases(now)) if expands else now
            for number in range(_MAX_PASSES):
                file = _File(_Editor(file, old, trusts_anchors and not number).edited(wanted))
                lines = file.text.split("\n")[:-1]
                # A block scalar at the end of the file may need the final newline for its value.
                for ended in [False, True] if layout.lacks_final_newline() else [True]:
                    data = layout.with_lines(lines, ending, final_newline=ended).encoded()
                    if _loads_as(data, wanted):
                        return data
        except (Unparsable, yaml.YAMLError):
            continue
    raise Unparsable("its layout does not let Ark change these keys and leave the others intact")


def _load(data: bytes) -> dict[Any, Any]:
    config = yamlfile.load(data)
    yamlfile.flatten(config)  # This refuses a file whose dotted keys are too long.
    return config


def changed_keys(before: bytes, after: bytes) -> list[str]:
    """Return the dotted keys whose values differ, spelled as `yamlfile.flatten` spells them."""
    return list(dict.fromkeys(_changed(_load(before), _load(after), "")))


def revert_keys(
    before: bytes,
    after: bytes,
    live: bytes,
    prefer: Prefer,
    wants: Callable[[str], bool] = everything,
) -> Merged:
    """Take the wanted keys of a change back out of `live`, and within a list its items.

    Every conflict is reported, and resolved as `prefer` says. Raise `Unparsable` if a version does
    not parse, or if the live text cannot be edited to hold the merged values.
    """
    old, new, now = _load(before), _load(after), _load(live)
    wants = cache(wants)
    whole = all(map(wants, _changed(old, new, "")))
    if whole and live == after:
        return Merged(before, [])
    revert = _Revert(prefer, everything if whole else wants)
    wanted = revert.section(old, new, now, "")
    if whole and _same(old, new):
        # The change touched only comments or layout, which only a merge by line can take back.
        # A line whose value was edited since stays as it is, whichever side is preferred.
        for side in (prefer, "later"):
            by_line = threeway.revert_text(before, after, live, side)
            if _loads_as(by_line.data, now):
                return by_line
        raise Unparsable("its earlier comments and layout do not fit the keys that it has now")
    return Merged(_rewritten(live, wanted, before), revert.conflicts)


def copy_keys(saved: bytes, live: bytes, keys: Collection[str]) -> bytes:
    """Set dotted keys or whole sections as they are in `saved`, and remove those that it lacks."""
    named = set(keys)

    def wants(key: str) -> bool:
        return key in named or any(key[: dot.start()] in named for dot in re.finditer(r"\.", key))

    now = _load(live)
    return _rewritten(live, _Revert("earlier", wants).section(_load(saved), now, now, ""), saved)
