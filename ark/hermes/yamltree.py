"""A YAML file as a tree that keeps its comments and the spelling of its values.

ruamel.yaml parses the file and writes it again. The tree holds ruamel's events, because the
objects that ruamel loads respell `null` and `True`, and hang a key's comment on the value before
it. Here a comment belongs to the key or list item that it stands above or beside.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.emitter import Emitter
from ruamel.yaml.error import YAMLError
from ruamel.yaml.tag import Tag

from ark.hermes import yamlfile
from ark.hermes.documents import Unparsable, as_text
from ark.hermes.keymerge import ABSENT

MERGE_KEY = object()  # This is the name of a "<<" entry.
_COMMENT = re.compile(r"(?:^|[ \t])[ \t]*#.*")


@dataclass
class Node:
    event: Any  # A scalar, an alias, or the start of a mapping or a list.
    value: Any  # What Hermes loads for this node.
    entries: list[Entry] = field(default_factory=list)


@dataclass(eq=False)
class Entry:
    """A key with its value, or a list item, which has no key."""

    node: Node
    key: Node | None = None
    above: list[str] = field(default_factory=list)  # Comment lines and blank lines.
    beside: str = ""


def walk(node: Node) -> Iterator[Entry]:
    for entry in node.entries:
        yield entry
        yield from walk(entry.node)


@lru_cache(maxsize=1024)
def _plain_key(word: str) -> Any:
    """Load a key as Hermes does: in YAML 1.1, keys such as `on` and `010` are not strings."""
    if word == "<<":
        return MERGE_KEY
    is_text = word[:1].isalpha() and len(word) > len("false")
    return word if is_text else next(iter(yamlfile.load(f"? {word}".encode())))


def _key_name(event: Any) -> Any:
    word = getattr(event, "value", None)
    return word if word is None or event.style else _plain_key(word)


class Document:
    """A parsed file. Its heading and its footer are comments that belong to no key."""

    def __init__(self, data: bytes, value: Any) -> None:
        """Parse `data`, which `yamlfile.load` has loaded as `value`."""
        self.data, text = data, as_text(data)
        self.text, self._read_up_to = text if text.endswith("\n") else text + "\n", 0
        try:
            self._events = iter(list(YAML().parse(text)))
        except YAMLError:
            raise Unparsable("it uses YAML that Ark cannot edit") from None
        self.root = Node(events.MappingStartEvent(None, None, True, flow_style=False), value)
        self._last = outside = Entry(self.root)  # This entry takes the next comment beside it.
        self._opened: list[Entry] = []  # These entries started since the last scalar.
        for event in self._events:
            if isinstance(event, events.CollectionStartEvent):
                self.root = self._node(event, value)
        self.footer = self._comments(len(self.text))
        first = self.root.entries[0].above if self.root.entries else []
        cut = max((at + 1 for at, line in enumerate(first) if not line.strip()), default=0)
        self.heading = [*outside.above, *filter(None, [outside.beside]), *first[:cut]]
        del first[:cut]
        if not self.root.entries:
            self.heading, self.footer = self.heading + self.footer if text else [], []

    def _comments(self, end: int) -> list[str]:
        """Read up to `end`, and return the comments that have lines of their own."""
        lines = self.text[self._read_up_to : end].split("\n")[:-1]
        if lines and self._read_up_to:
            self._last.beside += "".join(_COMMENT.findall(lines.pop(0)))
        found = (_COMMENT.findall(line) if line.strip() else [line] for line in lines)
        return [line for each in found for line in each]

    def _node(self, event: Any, value: Any) -> Node:
        node, start, end = Node(event, value), event.start_mark.index, event.end_mark.index
        style = getattr(event, "style", None)
        is_collection = isinstance(event, events.CollectionStartEvent)
        if event.flow_style if is_collection else style or getattr(event, "value", "an alias"):
            (self._opened or [self._last])[0].above += self._comments(start)
            # Inside brackets, only an entry that starts a line can have a comment beside it.
            lead = self.text[self.text.rfind("\n", 0, start) + 1 : start]
            if self._opened and not lead.strip(" -"):
                self._last = self._opened[-1]
            self._opened, self._read_up_to = [], end
            if style in ("|", ">"):
                source = self.text[start:end]
                self._last.beside += "".join(_COMMENT.findall(source.partition("\n")[0]))
                keeps_blanks = event.value.endswith("\n\n")
                self._read_up_to = end - 1 if keeps_blanks else start + len(source.rstrip("\n"))
        while is_collection and isinstance(inner := next(self._events), events.NodeEvent):
            entry = Entry(node)
            self._opened.append(entry)
            if isinstance(event, events.MappingStartEvent):
                entry.key = self._node(inner, _key_name(inner))
                child = value.get(entry.key.value, ABSENT) if isinstance(value, dict) else ABSENT
                inner = next(self._events)
            else:
                at = len(node.entries)
                child = value[at] if isinstance(value, list) and at < len(value) else ABSENT
            entry.node = self._node(inner, child)
            node.entries.append(entry)
        return node

    def dumped(self, indentation: tuple[int, int, int]) -> bytes:
        """Write the file with ruamel, and put each comment at the line where its entry starts."""
        starts: list[int] = []

        class LineRecorder(Emitter):
            def expect_node(self, *args: Any, **options: Any) -> None:
                starts.append(self.line)
                super().expect_node(*args, **options)

        body, stream, yaml = list(_events(self.root, None, in_flow=False)), io.StringIO(), YAML()
        yaml.Emitter, yaml.width = LineRecorder, 2**30
        yaml.indent(*indentation)
        opening = [events.StreamStartEvent(), events.DocumentStartEvent()]
        closing = [events.DocumentEndEvent(), events.StreamEndEvent()]
        yaml.emit([*opening, *(event for event, _ in body), *closing], stream)
        lines = re.findall("[^\n\x85\u2028\u2029]*.", stream.getvalue(), re.DOTALL)
        owners = [entry for event, entry in body if isinstance(event, events.NodeEvent)]
        for at, entry in reversed(list(zip(starts, owners, strict=True))):
            if entry:
                lines[at] = "\n".join([*entry.above, lines[at][:-1] + entry.beside]) + lines[at][-1]
        heading, footer = ([f"{line}\n" for line in each] for each in (self.heading, self.footer))
        return "".join(heading + (lines if self.root.entries else []) + footer).encode()


def _events(node: Node, entry: Entry | None, *, in_flow: bool) -> Iterator[tuple[Any, Any]]:
    """Yield a node's events, each with the entry that starts at it, if any."""
    event = copy(node.event)
    event.comment = None
    if isinstance(event, events.ScalarEvent):
        if "\n" in event.value and event.style not in ("|", ">"):
            event.style = '"'  # The value then takes one line, so a comment can stand beside it.
        # The first two flags let the emitter write the scalar, plain or quoted, without a tag.
        event.implicit = (event.ctag is None, event.ctag is None, False)
        if event.ctag is None:
            event.ctag = Tag(suffix=None)  # The emitter reads the tag of an empty scalar.
            if not event.style and not event.value:
                # An empty value is null only without quotes, which the style "-" rules out.
                event.value, event.style = ("null", None) if in_flow else ("", "-")
    if not isinstance(event, events.CollectionStartEvent):
        yield event, entry
        return
    # Comments need lines to stand on, so brackets that hold any are written as a block.
    in_flow = in_flow or bool(event.flow_style)
    event.flow_style = in_flow = in_flow and not any(e.above or e.beside for e in walk(node))
    yield event, entry
    for inner in node.entries:
        if inner.key:
            yield from _events(inner.key, inner, in_flow=in_flow)
        yield from _events(inner.node, None if inner.key else inner, in_flow=in_flow)
    is_mapping = isinstance(event, events.MappingStartEvent)
    yield events.MappingEndEvent() if is_mapping else events.SequenceEndEvent(), None
