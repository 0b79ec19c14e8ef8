"""Skills: folders with a SKILL.md, known by the name in it wherever they lie."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, TypedDict, cast

from msgspec.structs import replace

from ark.content import units
from ark.hermes import yamlfile
from ark.hermes.documents import Document, Unparsable, as_text
from ark.hermes.home import folder_of
from ark.hermes.instructions import Instruction, PutTree, RemoveTree
from ark.hermes.kinds import bookkeeping
from ark.hermes.kinds.base import (
    Fates,
    HarmfulEdit,
    ItemMerge,
    Items,
    Kind,
    Listing,
    Merging,
    Side,
    Wanted,
    is_gutted,
)
from ark.hermes.layout import holds_credentials
from ark.hermes.textdiff import unified
from ark.repository.model import Item, Lost, Node, join, show, within
from ark.repository.view import Files
from ark.text import DAY, shorten, text_lines, valid

MAX_DEPTH = 5
MANY_ARCHIVED = 8
SKETCH_LINES = 12
RENAMED = 0.6  # this share of its lines, in a new skill, makes that the same one
MAX_DIFFED_BYTES = 256 * 1024
_NOT_SEARCHED = frozenset(
    ".git .github .hub .venv venv node_modules site-packages .tox .nox .pytest_cache .mypy_cache"
    " .ruff_cache".split()
)
_SUPPORT = frozenset({"references", "templates", "assets", "scripts"})
_FRONT_MATTER = re.compile(r"---(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_NAME = re.compile(r"^name[ \t]*:(.*(?:\n[ \t].*)*)", re.MULTILINE)


class SkillFacts(TypedDict, total=False):
    unparsable: str
    sketch: list[int]
    archived: bool
    files: int
    own: bytes  # its digest without the stores and databases in it, if it has any
    books: dict[str, str]  # what each of Hermes's records says of it. Only `complete` adds this.


def _facts(item: Item) -> SkillFacts:
    return cast(SkillFacts, item.facts)


def _is_archived(item: Item) -> bool:
    return _facts(item).get("archived", False)


def _files(files: Files, item: Item) -> dict[str, Node]:
    """Return the skill's files by their paths within the skill."""
    walked = files.walk("", item.node) if item.node else ()
    return {path: node.content for path, node in walked if node.content.kind != "folder"}


def _find(files: Files, place: str, folder: Node, depth: int) -> Iterator[tuple[str, Node]]:
    children = files.structure.children(folder)
    is_skill = depth > 0 and "SKILL.md" in children and children["SKILL.md"].content.kind == "file"
    if is_skill:
        yield place, folder
    for name, child in children.items() if depth < MAX_DEPTH else ():
        hidden = name in _NOT_SEARCHED or (is_skill and name in _SUPPORT)
        if child.content.kind == "folder" and not hidden:
            yield from _find(files, join(place, name), child, depth + 1)


def _name_in(front_matter: str) -> str:
    """Read the skill's name as YAML and, as Hermes does, as plain text where that fails."""
    found = _NAME.search(front_matter)
    text = found[1].strip() if found else ""
    if found and not re.fullmatch(r"[\w-]*", text):
        try:
            text = str(yamlfile.load(found[0][:1000].encode()).get("name") or "")
        except Unparsable:
            text = text.partition("\n")[0]
    return shorten(valid(text), 200)


def _sketch(text: str) -> list[int]:
    """Sample a skill's lines, so that the skill is recognised under another name."""
    lines = {line.strip() for line in text.splitlines() if not line.startswith(("name:", "# "))}
    return sorted(zlib.crc32(line.encode()) for line in lines if len(line) > 12)[:SKETCH_LINES]


def _is_renamed(old: Item, new: Item) -> bool:
    lines = _facts(old).get("sketch", ())
    shared = len(set(lines).intersection(_facts(new).get("sketch", ())))
    return shared >= max(2, RENAMED * len(lines))


def _read(listing: Listing, place: str, folder: Node) -> Item:
    facts = SkillFacts()
    main, data = listing.files.structure.children(folder)["SKILL.md"], b""
    try:
        text = as_text(data := listing.read(join(place, "SKILL.md"), main))
    except Unparsable as why:
        facts["unparsable"] = str(why)
        text = "\n".join(text_lines(data))  # its name may still be legible
    front = _FRONT_MATTER.match(text)
    name = (front and _name_in(front[1])) or place.rpartition("/")[2]
    size = len(text[front.end() if front else 0 :].strip()) if data else main.content.size
    facts["sketch"] = _sketch(text)
    if "/.archive/" in place:
        facts["archived"] = True
    item = Item(name, name, b"", place, size, node=folder, facts=facts)
    content = _files(listing.files, item)
    facts["files"] = len(content)
    entries = list(units.split(listing.files.structure, "", folder))
    if any(is_unit for _, _, is_unit in entries):
        # A restore leaves a skill's live stores and databases alone, and knows its work by this.
        own = {p: n.content for p, n, unit in entries if not unit and n.content.kind != "folder"}
        facts["own"] = _digest(listing, own)
    return replace(item, digest=_digest(listing, content))


def _digest(listing: Listing, content: Mapping[str, Node]) -> bytes:
    marks = (
        f"{path} {node.mode & 0o100} {node.target} {b''.join(node.chunks).hex()}"
        for path, node in content.items()
    )
    return listing.digest(*marks)


class Skills(Kind):
    name = "skills"
    noun = prefix = "skill"
    places = ("skills",)
    rank, title, main_file, folder_items = 50, "Skills", "SKILL.md", True
    documents: ClassVar[Mapping[str, Document]] = bookkeeping.DOCUMENTS

    def inputs(self, listing: Listing) -> list[str]:
        return [listing.place("skills"), listing.place("config.yaml"), *listing.skill_roots()]

    def items(self, listing: Listing) -> Iterator[Item]:
        known = {item.place: item for item in listing.previous()}
        found = []
        for root in (listing.place("skills"), *listing.skill_roots()):
            top = listing.files.node(root)
            for place, folder in _find(listing.files, root, top, 0) if top else ():
                old = known.get(place)
                if old and old.node and old.node.content.chunks == folder.content.chunks:
                    found.append(replace(old, key=old.name, node=folder))
                else:
                    found.append(_read(listing, place, folder))
        taken = set()
        for item in sorted(found, key=_is_archived):
            yield replace(item, key=f"{item.name}@{item.place}") if item.name in taken else item
            taken.add(item.name)

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        books = bookkeeping.read_books(lambda inner: files.read(join(folder_of(profile), inner)))

        def said_of(name: str) -> dict[str, str]:
            return {file: book[name] for file, book in books.items() if name in book}

        return [replace(item, facts=_facts(item) | {"books": said_of(item.name)}) for item in items]

    def is_archived(self, item: Item) -> bool:
        return _is_archived(item)

    def own_digest(self, item: Item) -> bytes:
        return _facts(item).get("own", item.digest)

    def as_covered(self, item: Item, files: Files, covers: Callable[[str], bool]) -> Item:
        covered = sum(covers(join(item.place, inner)) for inner in _files(files, item))
        return replace(item, facts=_facts(item) | {"files": covered})

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after and (_is_archived(item) or not _is_archived(after[item.key]))

    def missing(self, before: Items, after: Items) -> list[Item]:
        return [item for item in before.values() if not self.is_back(item, after)]

    def fates(self, gone: Sequence[Item], before: Items, after: Items, now: float) -> Fates:
        new = [item for key, item in after.items() if key not in before]
        earlier = {item.place for item in before.values()}
        everywhere = {(item.name, item.place) for item in after.values()}
        fates: Fates = {}
        for item in gone:
            if (item.name, item.place) in everywhere or any(o.digest == item.digest for o in new):
                continue
            heirs = (o for o in new if o.place == item.place or _is_renamed(item, o))
            if item.key in after and after[item.key].place not in earlier:
                fates[item.key] = "archived"
            elif heir := next((other for other in heirs if not self.harm(item, other)), None):
                new.remove(heir)
                fates[item.key] = "replaced"
            else:
                fates[item.key] = "gone"
        return fates

    def harm(self, old: Item, new: Item) -> HarmfulEdit | None:
        files_went = _facts(old)["files"] - _facts(new)["files"]
        stripped = files_went >= 3 and files_went > _facts(new)["files"]
        gutted = stripped or is_gutted(old.size, new.size, 200)
        return super().harm(old, new) or (HarmfulEdit("gutted", (old.name,)) if gutted else None)

    def alarming(self, lost: Sequence[Lost], after: Items, now: float) -> list[Lost]:
        gone = [e for e in super().alarming(lost, after, now) if not _is_archived(e.item)]
        archived = [e for e in lost if e.how == "archived" and now - e.time <= DAY]
        had = max((entry.among for entry in archived), default=0)
        many = len(archived) >= MANY_ARCHIVED or (len(archived) >= 3 and 2 * len(archived) >= had)
        return gone + (archived if many and any(e.time == now for e in archived) else [])

    def summary(self, item: Item) -> str:
        return show(item.place.rpartition("/")[0])

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return text_lines(files.read(join(item.place, "SKILL.md"), _files(files, item)["SKILL.md"]))

    def difference(self, old: Side, new: Side, *, reveal: bool) -> list[str]:
        before, after = _files(old.files, old.item), _files(new.files, new.item)
        lines = []
        for path in sorted(before.keys() | after.keys()):
            if path not in before or path not in after:
                lines.append(f"{'-' if path in before else '+'}(file) {path}")
            elif before[path].chunks != after[path].chunks:
                lines.append(f" ({path})")
                small = max(before[path].size, after[path].size) <= MAX_DIFFED_BYTES
                if small and (reveal or not holds_credentials(join(new.item.place, path))):
                    one = old.files.read(join(old.item.place, path), before[path]) or b""
                    other = new.files.read(join(new.item.place, path), after[path]) or b""
                    if b"\0" not in one + other:
                        lines += unified(text_lines(one), text_lines(other))
        return lines

    def merge(self, wanted: Sequence[Wanted], merging: Merging) -> Iterator[ItemMerge]:
        books = bookkeeping.read_books(lambda inner: merging.read_live(merging.place(inner)))
        at_place = {item.place: item for item in merging.live.values()}
        for want in wanted:
            if entry := self._merge_one(want, merging, books, at_place):
                yield entry
        keys = {want.item.key for want in wanted}
        for key, live in merging.live.items() if merging.exact else ():
            if key not in keys and not live.place.startswith("/"):
                yield ItemMerge(key, "remove", live.name, [RemoveTree(live.place)])

    def _merge_one(
        self, want: Wanted, merging: Merging, books: bookkeeping.Books, at_place: Items
    ) -> ItemMerge | None:
        item, live = want.item, merging.live.get(want.item.key)
        assert item.node
        active = not _is_archived(item) or (want.force and not merging.exact)
        place = item.place
        if _is_archived(item) and active:
            place = merging.place("skills/" + item.place.rpartition("/")[2])
        place = merging.spelled(place)
        present = live is not None and (not active or not _is_archived(live))
        instructions: list[Instruction] = []
        detail = ""
        if live and present and not merging.exact:
            if live.digest == item.digest or not active:
                return None
            if not want.force:
                return want.merged("keep", [], "the live one differs")
            place = live.place
        elif merging.exact:
            if live and (live.digest, live.place) == (item.digest, place):
                return None
            instructions += [RemoveTree(live.place)] if live and live.place != place else []
        else:
            while place in at_place:
                place = merging.spelled(place + "-restored")
            if live and live.digest == item.digest:
                instructions.append(RemoveTree(live.place))
                detail = ", from the archive"
            elif live:
                detail = f"; a different copy stays in {live.place}"

        nested = tuple(p for p in at_place if p != place and within(p, place)) if live else ()
        replaces = present or merging.exact
        instructions.insert(0, PutTree(place, item.node, replaces, nested, keeps_data=True))
        if not place.startswith("/"):
            saved = _facts(item).get("books", {})
            instructions += bookkeeping.put_back(item.name, saved, books, merging, active=active)
        detail = show(place.rpartition("/")[0]) + detail
        return want.merged("replace" if present else "restore", instructions, detail)


SKILLS = Skills()
