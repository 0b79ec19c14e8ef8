"""Writing new values into a YAML file, and leaving the other lines as they are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from ruamel.yaml import events

from ark.hermes import threeway, yamlfile
from ark.hermes.documents import Unparsable, as_text
from ark.hermes.keymerge import ABSENT, canonical, in_old_places, loads_as, same
from ark.hermes.yamltree import MERGE_KEY, Document, Entry, Node, walk

# This matches a key that opens a block, and captures the indentation and dash of its first line.
_NESTING = re.compile(
    r"(?m)^( *)[^\s#-].*:(?: [|>][-+]?)?(?: +#.*)? *\n(?: *(?:#.*)?\n)*+\1( *)(- +)?"
)


def _fresh(value: Any) -> Entry:
    """Return the only entry of a new mapping or list."""
    return Document(yamlfile.dump(value).encode(), value).root.entries[0]


def _can_hold(node: Node | None, wanted: Any) -> bool:
    """Whether the node is a mapping or a list that can be edited into `wanted`."""
    is_plain = node and isinstance(node.event, events.CollectionStartEvent) and not node.event.ctag
    return bool(node and is_plain and type(node.value) is type(wanted))


def _entries_for(node: Node | None, wanted: Any) -> dict[Any, Entry]:
    """Return the node's entries by their key, or by the position that they take in `wanted`."""
    if node is None or not _can_hold(node, wanted):
        return {}
    if isinstance(wanted, dict):
        return {entry.key.value: entry for entry in node.entries if entry.key}
    old, new = [canonical(e.node.value) for e in node.entries], list(map(canonical, wanted))
    found = {j: node.entries[i] for i, j in threeway.matches(old, new)}
    # An item that changed is recognised by its name, or else by its place among the others.
    for label in (canonical, lambda item: isinstance(item, dict) and item.get("name"), type):
        taken, spare = set(found.values()), dict[str, list[Entry]]()
        for entry in node.entries:
            if entry not in taken:
                spare.setdefault(repr(label(entry.node.value)), []).append(entry)
        for at, item in enumerate(wanted):
            if at not in found and label(item) and (alike := spare.get(repr(label(item)))):
                if label is not type or isinstance(item, dict | list):
                    found[at] = alike.pop(0)
    return found


def _joined(orphans: list[str], above: list[str]) -> list[str]:
    """Put orphaned lines before an entry's own, unless that would only widen a blank gap."""
    return orphans + above if any(map(str.strip, orphans)) or "" not in above else list(above)


@dataclass
class _Editor:
    """Builds the edited tree from the top of the file down, as an alias must follow its anchor."""

    live_comments: set[str]
    lasting_comments: set[str]  # These stay even if the entry below them goes.
    orphans: list[str] = field(default_factory=list)  # These wait for the next entry.
    anchors: dict[str, Any] = field(default_factory=dict)  # The value of each anchor so far.

    def node(self, live: Node | None, saved: Node | None, wanted: Any) -> Node:
        """Return a node for `wanted`, spelled as in the live file, or else as in the saved one."""
        anchor = None
        if live and not isinstance(live.event, events.AliasEvent):
            anchor = live.event.anchor
        for node in filter(None, [live, saved]):
            if isinstance(node.event, events.AliasEvent):
                if same(self.anchors.get(node.event.anchor, ABSENT), wanted):
                    return node
                continue
            if same(node.value, wanted) and not any(e.node.event.anchor for e in walk(node)):
                entries = node.entries
            elif _can_hold(node, wanted) and node.entries and wanted:
                entries = self.entries(node, saved if node is live else None, wanted)
            else:
                continue
            event = copy(node.event)
            anchor = anchor or event.anchor
            event.anchor = None if anchor in self.anchors else anchor
            if event.anchor:
                self.anchors[event.anchor] = wanted
            return Node(event, wanted, entries)
        return self.node(live, _fresh([wanted]).node, wanted)

    def inherited(self, merge: Entry | None, wanted: dict[Any, Any]) -> dict[Any, Any]:
        """Return what a "<<" entry brings in, or nothing if it cannot stay."""
        values: dict[Any, Any] = {}
        for source in (merge.node.entries or [merge]) if merge else []:
            value = self.anchors.get(source.node.event.anchor)
            if source.key not in (None, merge and merge.key) or not isinstance(value, dict):
                return {}
            values = value | values
        return values if values.keys() <= wanted.keys() else {}

    def keys(self, now: dict[Any, Entry], old: dict[Any, Entry], wanted: Any) -> list[Any]:
        """Return the keys that need a line of their own, with each returning key where it was."""
        inherited = self.inherited(now.get(MERGE_KEY), wanted)
        own = {name for name in wanted if not same(inherited.get(name, ABSENT), wanted[name])}
        own |= {n for n in now if n in old or same(now[n].node.value, wanted.get(n, ABSENT))}
        own = (own & wanted.keys()) | ({MERGE_KEY} if inherited else set())
        order = in_old_places([name for name in now if name in own], own, list(old))
        return in_old_places(order, own, list(wanted))

    def entries(self, node: Node, saved: Node | None, wanted: Any) -> list[Entry]:
        """Return the entries for `wanted`. Comments above one that goes pass to the next one."""
        now, old = _entries_for(node, wanted), _entries_for(saved, wanted)
        order = self.keys(now, old, wanted) if isinstance(wanted, dict) else range(len(wanted))
        staying, above, loose = {now.get(name) for name in order}, {}, list[str]()
        for entry in node.entries:
            if entry in staying:
                above[entry], loose = _joined(loose, entry.above), []
            else:
                loose += self.lasting([entry, *walk(entry.node)])
        result = []
        for at, name in enumerate(order):
            live, earlier = now.get(name), old.get(name)
            entry = live or earlier or _fresh({name: None} if isinstance(wanted, dict) else [None])
            if live:
                comments = above[live]
            else:
                below = next((above[now[n]] for n in order[at:] if n in now), [])
                comments = self.returning(entry.above, below)
            comments, self.orphans = _joined(self.orphans, comments), []
            inner = entry.node
            if name is not MERGE_KEY:
                nodes = live.node if live else None, earlier.node if earlier else None
                inner = self.node(*nodes, wanted[name])
            if live and not (inner.entries and _can_hold(live.node, inner.value)):
                self.orphans += self.lasting(walk(live.node))
            result.append(replace(entry, node=inner, above=comments))
        self.orphans += loose if any(map(str.strip, loose)) else []
        return result

    def lasting(self, entries: Iterable[Entry]) -> list[str]:
        """Return the lines above these entries that were not written along with them."""
        lines = (line for entry in entries for line in entry.above)
        return [line for line in lines if line.strip() in self.lasting_comments or not line.strip()]

    def returning(self, comments: list[str], below: list[str]) -> list[str]:
        """Return the comments of an entry that comes back, without doubling any that stayed."""
        if "".join(comments).strip() and below[: len(comments)] == comments:
            del below[: len(comments)]
            return comments
        return [line for line in comments if line.strip() not in self.live_comments]


def _comment_lines(text: str) -> set[str]:
    return set(map(str.strip, re.findall(r"(?m)^[ \t]*#.*", text)))


def _indentations(text: str) -> list[tuple[int, int, int]]:
    """Return the ways in which a text indents, as `YAML.indent` takes them, the usual one first."""
    found = [(len(step), len(dash)) for _, step, dash in _NESTING.findall(text)]
    mappings = Counter(step for step, dash in found if step and not dash).most_common(2)
    lists = Counter((step + dash, step) for step, dash in found if dash).most_common(2)
    pairs = product(mappings or [(2, 0)], lists or [((4, 2), 0)])
    return [(mapping, *sequence) for (mapping, _), (sequence, _) in pairs]


def _edited(now: Document, old: Document, wanted: dict[Any, Any], undone: str) -> Document:
    present, added = _comment_lines(now.text), _comment_lines(undone) - _comment_lines(old.text)
    editor, edited = _Editor(present, present - added), copy(now)
    edited.root = replace(now.root, entries=editor.entries(now.root, old.root, wanted))
    edited.footer = editor.orphans + now.footer
    return edited


def rewritten(live: Document, wanted: dict[Any, Any], saved: Document, undone: bytes) -> bytes:
    """Edit `live` so that it loads as `wanted`. No result is returned without that check.

    What comes back is spelled as in `saved`. A key that goes takes along the comments that
    `undone`, the version that is being taken back, added above it.
    """
    edited = _edited(live, saved, wanted, as_text(undone))
    candidates, dumps = [], []
    # A dump lays the whole file out anew, so only the difference between two dumps is carried over
    # to the live bytes. It fits best if the dumps are indented like the edited place.
    for indentation in _indentations(live.text + saved.text):
        dump, unedited = edited.dumped(indentation), live.dumped(indentation)
        dumps.append(dump)
        data, conflicts = threeway.revert_text(dump, unedited, live.data, "earlier")
        if data.count(b"#") == dump.count(b"#") and loads_as(data, wanted):
            if not conflicts:
                return data
            candidates.append(data)  # The lines in conflict take the spacing of the dump.
    # The last resort is a whole dump, in the line endings of the live file.
    layout = threeway.Text.read(live.data)
    for dump in dumps:
        lines = threeway.Text.read(dump).lines
        text = layout.with_lines(lines, layout.usual_ending(), final_newline=True)
        candidates.append(text.encoded())
    for data in candidates:
        if loads_as(data, wanted):
            return data
    raise Unparsable("its layout does not let Ark change these keys and leave the others intact")
