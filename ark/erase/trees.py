"""Writing files and folders again without the subject."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import suppress

from msgspec.structs import replace

from ark.erase.databases import with_content_of
from ark.erase.masks import Masker
from ark.erase.subject import Found, Subject
from ark.errors import Damaged, UsageError
from ark.hermes import brain
from ark.hermes.documents import Document, Unparsable, load_json
from ark.hermes.kinds import document_at
from ark.repository import pack
from ark.repository.model import Node, join
from ark.repository.repo import Repository
from ark.repository.view import MAX_DEPTH, MAX_PARSED_BYTES, Files, Structure
from ark.repository.writer import Sink, Use

EditDatabase = Callable[[str, Node], Node]  # by place and node


def breaks(shown: str) -> UsageError:
    return UsageError(
        f"With that erased, {shown} could no longer be read, and the rest of it could not be"
        " restored. Erase only the secret value, or the whole item."
    )


def _parses(parse: Callable[[bytes], object], data: bytes) -> bool:
    with suppress(Unparsable):
        parse(data)
        return True
    return False


class _Remembering:
    """A sink that keeps the new trees and brain files, since they are read again at once."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self.key, self.has, self.settle = sink, sink.key, sink.has, sink.settle
        self.made: dict[bytes, bytes] = {}

    def add(self, data: bytes, use: Use) -> bytes:
        chunk_id = self._sink.add(data, use)
        if use != "data":
            self.made[chunk_id] = data
        return chunk_id


class TreeEraser:
    """Whatever holds nothing of the subject comes back as it is, and is looked at once."""

    def __init__(
        self,
        repository: Repository,
        sink: Sink,
        subject: Subject,
        suspects: Container[bytes],
        edit_database: EditDatabase,
    ) -> None:
        """`suspects` are the chunks that may hold a part of the text."""
        self._repository, self.sink, self.subject = repository, _Remembering(sink), subject
        self._suspects, self._edit_database = suspects, edit_database
        self._made = self.sink.made
        self._seen: dict[tuple[str, str, tuple[bytes, ...]], Node] = {}
        self.structure = Structure(self._read_structure, remembers=False)
        self.files = Files(self.structure, {}, lambda _, node: self._read_whole(node))
        self.found = Found()
        self._removed_content: set[tuple[bytes, ...]] = set()
        self._kept_content: dict[tuple[bytes, ...], str] = {}  # one place of each

    def twins(self) -> set[str]:
        return {self._kept_content[c] for c in self._removed_content & self._kept_content.keys()}

    def _read_structure(self, chunk_id: bytes) -> bytes:
        return self._made.get(chunk_id) or self._repository.chunks.read_structure(chunk_id)

    def _read(self, chunk_id: bytes) -> bytes:
        return self._made.get(chunk_id) or self._repository.chunks.read(chunk_id)

    def _read_whole(self, node: Node) -> bytes:
        return b"".join(map(self._read, node.chunks))

    def name(self, name: str, place: str) -> str:
        """Mask the name of something that lies at that place."""
        masker = self.subject.masker_at(place)
        return masker.mask_name(name) if masker else name

    def node(self, place: str, node: Node, depth: int = 0) -> Node | None:
        """Return None for what goes altogether."""
        if depth > 2 * MAX_DEPTH:
            raise Damaged(f"A tree is nested more than {MAX_DEPTH} deep.")
        if self.subject.removes(place):
            self.found.removed.add(place)
            self._removed_content.update(self._files_in(place, node))
            return None
        new = self._link(place, node, depth) if node.behind else self._content(place, node, depth)
        name, target = self.name(node.name, place), self.name(node.target, place)
        if (name, target) != (node.name, node.target):
            self.found.files.add(self.name(place, place))
            return replace(new, name=name, target=target)
        return new

    def _files_in(self, place: str, node: Node) -> list[tuple[bytes, ...]]:
        if (place, "removed", node.content.chunks) in self._seen:
            return []
        self._seen[place, "removed", node.content.chunks] = node
        contents = (each.content for _, each in self.files.walk(place, node))
        return [each.chunks for each in contents if each.kind == "file" and each.chunks]

    def _link(self, place: str, link: Node, depth: int) -> Node:
        """What a followed link led to is known by two places, and the subject may name either."""
        behind = link.behind
        for each in (place, link.place):
            behind = behind and self.node(each, behind, depth + 1)
        return replace(link, behind=behind, place=self.name(link.place, place) if behind else "")

    def _content(self, place: str, node: Node, depth: int) -> Node:
        seen = place, node.kind, node.chunks
        if seen not in self._seen:
            if node.kind == "folder":
                self._seen[seen] = self._folder(place, node, depth)
            elif node.kind == "database":
                self._seen[seen] = self._edit_database(place, node)
            elif place in self.subject.entries or any(c in self._suspects for c in node.chunks):
                self._seen[seen] = self._file(place, node)
            else:
                if not self.subject.is_text:
                    self._kept_content[node.chunks] = place
                return node
        new = self._seen[seen]
        if new.chunks == node.chunks:
            return node
        return with_content_of(new, node)

    def _folder(self, place: str, folder: Node, depth: int) -> Node:
        children = list(self.structure.children(folder).values())
        edited = (self.node(join(place, child.name), child, depth + 1) for child in children)
        if (staying := list(filter(None, edited))) == children:
            return folder
        staying.sort(key=lambda node: node.name)
        if len({node.name for node in staying}) < len(staying):
            raise UsageError(
                f"Two files in {self.subject.shown(place)} would get the same name. Erase one"
                " of them first: ark erase file:PATH"
            )
        chunks = self.structure.write_tree(self.sink, staying)
        return replace(folder, chunks=chunks, size=sum(node.content.size for node in staying))

    def _file(self, place: str, node: Node) -> Node:
        new, document = node, document_at(place) if node.size <= MAX_PARSED_BYTES else None
        if document and (keys := self.subject.entries.get(place)):
            new = self._without_entries(place, node, document, keys)
        if masker := self.subject.masker_at(place):
            new = self._masked(place, new, masker)
        if new.chunks != node.chunks:
            self.found.files.add(self.name(place, place))
            if document and _parses(document.parse, self._read_whole(node)):
                if not _parses(document.parse, self._read_whole(new)):
                    raise breaks(self.subject.shown(place))
            if masker and place.endswith(".json") and node.size <= MAX_PARSED_BYTES:
                data = self._read_whole(node)
                if _parses(load_json, data) and not _parses(load_json, masker.mask(data)):
                    self.found.fragile.add(self.name(place, place))
        return new

    def _without_entries(
        self, place: str, node: Node, document: Document, keys: frozenset[str]
    ) -> Node:
        try:
            entries = document.parse(data := self._read_whole(node))
        except Unparsable:
            why = "A saved version of it cannot be read by entry, so it may hold this one."
            self.found.stuck[place] = f"{why} To erase its words: ark erase --text"
            return node
        if keys.isdisjoint(entries):
            return node
        data = document.render(data, {k: entry for k, entry in entries.items() if k not in keys})
        chunks = (self.sink.add(data, "brain"),) if data else ()
        return replace(node, size=len(data), chunks=chunks, sizes=())

    def _masked(self, place: str, node: Node, masker: Masker) -> Node:
        """Each chunk is masked together with the next, since the text may run on into that one."""
        ids, carried = list(node.chunks), None
        for at in range(len(ids)):
            pair = node.chunks[at : at + 2]
            if carried is None and not any(c in self._suspects or c in self._made for c in pair):
                continue
            old, following = self._read(pair[0]), b"".join(map(self._read, pair[1:]))
            both = masker.mask((carried or old) + following)
            new, rest = both[: len(old)], both[len(old) :]
            carried = rest if rest != following else None
            if new != old:
                ids[at] = self._store_like(pair[0], place, new)
                if b"\0" in new:
                    self.found.fragile.add(self.name(place, place))
        return replace(node, chunks=tuple(ids))

    def _store_like(self, old: bytes, place: str, data: bytes) -> bytes:
        slots = self._repository.locator.slots(old)
        if brain.is_brain(place) or any(pack.group_of(slot.pack) == "meta" for slot in slots):
            return self.sink.add(data, "brain")
        return self.sink.add(data, "data")
