"""The kinds whose items are files, and those whose items are folders of files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from blake3 import blake3
from msgspec.structs import replace

from ark.content import units
from ark.hermes import levels
from ark.hermes.kinds.base import Kind, Listing, is_gutted, omitted_from
from ark.hermes.kinds.comparing import Around, Harm, Side
from ark.hermes.kinds.reverting import Reverting, is_same_file
from ark.hermes.layout import holds_credentials, is_log
from ark.hermes.textdiff import unified
from ark.repository.model import Item, Node, folders_above, join
from ark.repository.view import Files
from ark.text import decode, text_lines

MAX_DIFFED_BYTES = 256 * 1024  # Larger files are neither compared by line nor graded by text.
TELLING_BYTES = 24


def text_of(files: Files, place: str, node: Node | None) -> str | None:
    """Return None for what is no small text file."""
    data = files.read(place, node) if node and node.content.size <= MAX_DIFFED_BYTES else None
    return None if data is None or b"\0" in data else decode(data, errors="replace")


def line_parts(text: str) -> list[str]:
    """Name each line that is long enough to say something by a digest, which holds no text."""
    lines = (" ".join(line.split()).encode() for line in text.splitlines())
    return [blake3(line).hexdigest(8) for line in lines if len(line) >= TELLING_BYTES]


def files_in(files: Files, item: Item) -> dict[str, Node]:
    """Return a folder's files and links by their paths within the folder."""
    walked = files.walk("", item.node) if item.node else ()
    return {path: node.content for path, node in walked if node.content.kind != "folder"}


class NodeKind(Kind):
    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        """Describe the item that this node would be at that place."""
        raise NotImplementedError

    def relisted(self, place: str, node: Node, reverting: Reverting) -> Item:
        return self.item_at(Listing.of_merge(reverting), place, node)


class FileKind(NodeKind):
    """Each item is one text file, which is merged by line."""

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        if found := super().harm(old, new, around):
            return found
        before, after = (text_of(files, item.place, item.node) for item, files in (old, new))
        if before is None or after is None:
            return Harm("alert", "gutted") if is_gutted(old.item.size, new.item.size, 100) else None
        level = levels.text_level(before, after, around.elsewhere)
        return level and Harm(level, "gutted" if level == "alert" else "rewritten")

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        if holds_credentials(item.place) and not reveal:
            return []
        data = (item.node and files.read(item.place, item.node)) or b""
        return text_lines(data) if self.single or b"\0" not in data else []

    def searched(self, item: Item, files: Files) -> str:
        return "\n".join(self.lines(item, files, reveal=False))

    def parts(self, item: Item, files: Files) -> Iterable[str]:
        return line_parts(text_of(files, item.place, item.node) or "")

    def revert_parts(self, old: Item, new: Item | None, live: Item, reverting: Reverting) -> Item:
        if is_log(live.place):
            return live
        if self.is_blank(live) or not (new and new.node):
            return super().revert_parts(old, new, live, reverting)
        node = reverting.revert_file(live.place, live.name, old.node, new.node, live.node)
        return self.relisted(live.place, node, reverting) if node and node != live.node else live


class FolderKind(NodeKind):
    """Each item is a folder, which is merged by file. Its logs, stores and databases stay."""

    folder_items = True

    def harm(self, old: Side, new: Side, around: Around) -> Harm | None:
        if found := super().harm(old, new, around):
            return found
        before, after = (
            {path: node for path, node in own_files(*side).items() if not is_log(path)}
            for side in (old, new)
        )

        def file(side: Side, path: str, node: Node) -> levels.File:
            return levels.File(
                node.size, partial(text_of, side.files, join(side.item.place, path), node)
            )

        has = {path: file(new, path, node) for path, node in after.items()}
        had = {
            path: has[path] if is_same_file(node, after.get(path)) else file(old, path, node)
            for path, node in before.items()
            if path in after or around.covers(join(new.item.place, path))
        }
        level = levels.folder_level(had, has, self.main_file, around.elsewhere)
        return level and Harm(level, "gutted" if level == "alert" else "rewritten")

    def texts(self, item: Item, files: Files) -> Iterator[str]:
        for path, node in own_files(item, files).items():
            if not holds_credentials(place := join(item.place, path)):
                yield text_of(files, place, node) or ""

    def parts(self, item: Item, files: Files) -> Iterable[str]:
        own = own_files(item, files)
        main = text_of(files, join(item.place, self.main_file), own.get(self.main_file))
        return [*own, *line_parts(main or "")]

    def searched(self, item: Item, files: Files) -> str:
        return "\n".join([*own_files(item, files), *self.texts(item, files)])

    def difference(self, old: Side, new: Side, *, reveal: bool) -> list[str]:
        before, after = files_in(old.files, old.item), files_in(new.files, new.item)
        lines = []
        for path in sorted(before.keys() | after.keys()):
            if path not in before or path not in after:
                lines.append(f"{'-' if path in before else '+'}(file) {path}")
            elif before[path].chunks != after[path].chunks:
                lines.append(f" ({path})")
                if reveal or not holds_credentials(join(new.item.place, path)):
                    one = text_of(old.files, join(old.item.place, path), before[path])
                    other = text_of(new.files, join(new.item.place, path), after[path])
                    if one is not None and other is not None:
                        lines += unified(one.splitlines(), other.splitlines())
        return lines

    def revert_parts(self, old: Item, new: Item | None, live: Item, reverting: Reverting) -> Item:
        if not (old.node and live.node) or live.node.content.kind != "folder":
            return super().revert_parts(old, new, live, reverting)
        files, unknown = reverting.files, {*omitted_from(old), *omitted_from(new or old)}
        before, now = own_files(old, files), own_files(live, files)
        after = own_files(new, files) if new else {}
        edits: dict[str, Node | None] = {}
        for path in sorted((before.keys() | after.keys()) - unknown):
            sides = before.get(path), after.get(path), now.get(path)
            if not (is_same_file(*sides[:2]) or (is_log(path) and path in now)):
                node = reverting.revert_file(join(live.place, path), path, *sides)
                edits |= {path: node} if node != sides[2] else {}
        if not edits:
            return live
        folder = _edited(live.node.content, old.node.content, edits, reverting)
        if self.main_file and self.main_file not in files.structure.children(folder):
            return live
        return self.relisted(live.place, folder, reverting)


def own_files(item: Item, files: Files) -> dict[str, Node]:
    """Return a folder's files by path, without the stores and databases in it."""
    entries = units.split(files.structure, "", item.node) if item.node else ()
    return {p: n.content for p, n, is_unit in entries if not is_unit and n.content.kind != "folder"}


def _edited(
    live: Node, old: Node | None, edits: Mapping[str, Node | None], reverting: Reverting
) -> Node:
    """Build the live folder with those files set or removed. A folder that is left empty goes."""
    structure = reverting.files.structure
    children, earlier = dict(structure.children(live)), structure.children(old)
    beneath: dict[str, dict[str, Node | None]] = {}
    for path, node in edits.items():
        if folders_above(path):
            name, _, rest = path.partition("/")
            beneath.setdefault(name, {})[rest] = node
        elif node:
            children[path] = replace(node, name=path)
        else:
            children.pop(path, None)
    for name, inner in beneath.items():
        there = children.get(name)
        if there is None or there.content.kind != "folder":
            if name not in earlier or not any(inner.values()):
                continue
            there = replace(earlier[name].content, name=name, chunks=())
        children[name] = _edited(there.content, earlier.get(name), inner, reverting)
        if not children[name].chunks and name not in earlier:
            del children[name]
    nodes = [replace(children[name], name=name) for name in sorted(children)]
    chunks = structure.write_tree(reverting.sink, nodes)
    return replace(live, chunks=chunks, size=sum(node.content.size for node in nodes))
