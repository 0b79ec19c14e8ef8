"""Skills: folders with a SKILL.md, known by the name in it wherever they lie."""

from __future__ import annotations

import heapq
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, TypedDict, cast

from msgspec.structs import replace

from ark.content import units
from ark.hermes import yamlfile
from ark.hermes.documents import Document, Unparsable, as_text
from ark.hermes.home import folder_of
from ark.hermes.instructions import Instruction, PutTree, RemoveTree
from ark.hermes.kinds import bookkeeping
from ark.hermes.kinds.base import ItemMerge, Listing, Merging, Wanted, is_gutted, is_unparsable
from ark.hermes.kinds.comparing import Around, Harm, Items, Pair, Present, Scene, Side
from ark.hermes.kinds.files import FolderKind, files_in, own_files
from ark.hermes.kinds.reverting import Reverting
from ark.hermes.survival import share, terms
from ark.hermes.usable import skill_fault, text_fault
from ark.repository.model import Change, Item, Node, join, show
from ark.repository.view import Files
from ark.text import DAY, shorten, text_lines, valid

MAX_DEPTH = 5
MANY_ARCHIVED = 8
SKETCH_LINES = 12
RENAMED = 0.6  # this share of its lines, in a new skill, makes that the same one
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


def _lines_of(item: Item) -> Sequence[int]:
    return _facts(item).get("sketch", ())


def _lines_to_share(old: Item) -> int:
    return math.ceil(max(2, RENAMED * len(_lines_of(old))))


def _is_renamed(old: Item, new: Item) -> bool:
    return len(set(_lines_of(old)).intersection(_lines_of(new))) >= _lines_to_share(old)


def _read(listing: Listing, place: str, folder: Node) -> Item:
    facts = SkillFacts()
    main, data = listing.files.structure.children(folder)["SKILL.md"], b""
    try:
        text = as_text(data := listing.read(join(place, "SKILL.md"), main))
        if fault := text_fault(data) or skill_fault(text):
            raise Unparsable(fault)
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
    content = files_in(listing.files, item)
    facts["files"] = len(content)
    entries = units.split(listing.files.structure, "", folder)
    if any(is_unit for _, _, is_unit in entries):
        # A restore leaves a skill's live stores and databases alone, and knows its work by this.
        facts["own"] = listing.with_digest_of(item, own_files(item, listing.files)).digest
    return listing.with_digest_of(item, content)


def _continues(old: Item, new: Item) -> bool:
    """Whether a new skill is an old one under another name."""
    if new.digest == old.digest:
        return True
    is_like = new.place == old.place or _is_renamed(old, new)
    return is_like and (is_unparsable(new) or not is_gutted(old.size, new.size, 200))


class _Heirs:
    """The new skills that no old one has claimed, indexed by what an heir must share with it."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.free = dict(enumerate(items))
        self._having: dict[object, dict[int, None]] = defaultdict(dict)  # their numbers, in order
        for number, item in self.free.items():
            for clue in (item.digest, item.place, *_lines_of(item)):
                self._having[clue][number] = None

    def claim(self, old: Item) -> Item | None:
        """Take the first skill that continues the old one."""
        # An heir lacks only a few of the old skill's lines, so it has one of the rarest.
        lines = sorted(set(_lines_of(old)), key=lambda line: len(self._having[line]))
        rarest = lines[: max(0, len(lines) - _lines_to_share(old) + 1)]
        numbers = heapq.merge(*(self._having[clue] for clue in (old.digest, old.place, *rarest)))
        number = next((n for n in numbers if _continues(old, self.free[n])), None)
        if number is None:
            return None
        heir = self.free.pop(number)
        for clue in (heir.digest, heir.place, *_lines_of(heir)):
            self._having[clue].pop(number, None)
        return heir


class Skills(FolderKind):
    name = "skills"
    noun = prefix = "skill"
    places = ("skills",)
    rank, title, main_file = 50, "Skills", "SKILL.md"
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

    def item_at(self, listing: Listing, place: str, node: Node) -> Item:
        return _read(listing, place, node)

    def complete(self, items: Sequence[Item], files: Files, profile: str) -> list[Item]:
        books = bookkeeping.read_books(lambda inner: files.read(join(folder_of(profile), inner)))

        def said_of(name: str) -> dict[str, str]:
            return {file: book[name] for file, book in books.items() if name in book}

        return [replace(item, facts=_facts(item) | {"books": said_of(item.name)}) for item in items]

    def is_archived(self, item: Item) -> bool:
        return _is_archived(item)

    def own_digest(self, item: Item) -> bytes:
        return _facts(item).get("own", item.digest)

    def is_back(self, item: Item, after: Items) -> bool:
        return item.key in after and (_is_archived(item) or not _is_archived(after[item.key]))

    def pairs(self, scene: Scene) -> Iterator[Pair]:
        """A skill is followed into the archive, to another category and to another name."""
        before, after = scene.before, scene.after
        by_place = {(item.name, item.place): key for key, item in after.items()}
        # Where two skills share a name, their keys can swap, so those that stayed are paired first.
        stayed = {key: by_place.get((item.name, item.place)) for key, item in before.items()}
        taken = set(stayed.values())
        free = {key: item for key, item in after.items() if key not in taken}
        left = []
        for key, old in before.items():
            if (same := stayed[key]) is not None:
                if after[same].digest != old.digest:
                    yield Pair(old, after[same], "changed")
            elif (new := free.pop(key, None)) is None:
                left.append(old)
            elif _is_archived(new) and not _is_archived(old):
                yield Pair(old, new, "archived", "archived")
            else:
                yield Pair(old, new, "moved")
        heirs = _Heirs(free.values())
        for old in left:
            if (heir := heirs.claim(old)) is None:
                yield Pair(old, None, "removed", "gone")
            elif heir.digest == old.digest:
                yield Pair(old, heir, "moved")
            else:
                yield Pair(old, heir, "changed", "replaced")
        yield from (Pair(None, new, "added") for new in heirs.free.values())

    def grade(self, pairs: Sequence[Pair], scene: Scene) -> Sequence[Change]:
        """The curator archives a skill now and then, so only many within a day are an alert."""
        archived = [pair for pair in pairs if pair.verb == "archived"]
        others = (p for p in pairs if p.verb != "archived" and not _is_archived(p.item))
        super().grade(list(others), scene)
        if not archived:
            return ()
        today = [c for c in scene.earlier() if c.fate == "archived" and scene.now - c.time <= DAY]
        total, had = len(archived) + len(today), max([len(scene.before), *(c.among for c in today)])
        many = total >= MANY_ARCHIVED or (total >= 3 and 2 * total >= had)
        for pair in archived:
            pair.harm = Harm("alert" if many else "notice", "archived")
        return today if many else ()

    def is_missed(self, change: Change, present: Present) -> bool | None:
        """A lost skill is back if it is there with small edits, as in an earlier version of it."""
        is_missed = super().is_missed(change, present)
        old, now = change.old, present.items.get(change.key)
        if not (is_missed and old and now and change.verb == "removed"):
            return is_missed
        sides = Side(old, present.past), Side(now, present.files)
        harm = self.harm(*sides, Around())
        if not (harm and harm.level == "notice" and self.is_back(old, present.items)):
            return True
        texts = ("\n".join(self.lines(*side, reveal=False)) for side in sides)
        had, has = (terms(_FRONT_MATTER.sub("", text, count=1)) for text in texts)
        return share(had, has) < RENAMED

    def marks(self, item: Item) -> set[str]:
        return {item.name}

    def revert(
        self, old: Item | None, new: Item | None, live: Item | None, reverting: Reverting
    ) -> Item | None:
        """A skill that the change moved or archived goes back to its folder."""
        if not (old and new) or old.place == new.place:
            return super().revert(old, new, live, reverting)
        if live is None and _is_archived(new):  # Emptying the archive is no later edit.
            return super().revert(old, None, None, reverting)
        item = super().revert(old, new, live, reverting) if old.digest != new.digest else live
        if not (item and item.node and item.place == new.place):
            return item
        if not reverting.wants(self.whole(old, new, reverting)):
            return item
        moved = self.relisted(old.place, item.node, reverting)
        return replace(moved, facts=_facts(moved) | {"books": _facts(old).get("books", {})})

    def summary(self, item: Item) -> str:
        return show(item.place.rpartition("/")[0])

    def lines(self, item: Item, files: Files, *, reveal: bool) -> list[str]:
        return text_lines(
            files.read(join(item.place, "SKILL.md"), files_in(files, item).get("SKILL.md"))
        )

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

    def advise(self, entries: Sequence[ItemMerge], merging: Merging) -> Iterator[str]:
        if any(entry.action == "restore" for entry in entries):
            books = bookkeeping.read_books(lambda inner: merging.read_live(merging.place(inner)))
            for place in (merging.place(inner) for inner in self.documents if inner not in books):
                yield (
                    f"{place} cannot be understood, so Ark does not enter the skill there. To go"
                    f" back to an earlier version of the whole file: ark restore file:{place}"
                )

    def remove(self, live: Item, merging: Merging) -> list[Instruction]:
        return [RemoveTree(live.place, merging.nested_in(live.place))]

    def _merged_in(self, want: Wanted, live: Item, merging: Merging, at_place: Items) -> ItemMerge:
        """Put a skill that a merge has made in the place of the live one."""
        assert want.item.node
        place = merging.spelled(want.item.place)
        while place != live.place and place in at_place:
            place = merging.spelled(place + "-restored")
        nested = merging.nested_in(place)
        put = PutTree(place, want.item.node, place == live.place, nested, keeps_data=True)
        gone = self.remove(live, merging) if place != live.place else []
        return want.merged("replace", [put, *gone], show(place.rpartition("/")[0]))

    def _merge_one(
        self, want: Wanted, merging: Merging, books: bookkeeping.Books, at_place: Items
    ) -> ItemMerge | None:
        item, live = want.item, merging.live.get(want.item.key)
        assert item.node
        if want.replaces and (_is_archived(item) or not _is_archived(want.replaces)):
            return self._merged_in(want, want.replaces, merging, at_place)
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

        nested = merging.nested_in(place) if live else ()
        replaces = present or merging.exact
        instructions.insert(0, PutTree(place, item.node, replaces, nested, keeps_data=True))
        if not place.startswith("/"):
            saved = _facts(item).get("books", {})
            instructions += bookkeeping.put_back(item.name, saved, books, merging, active=active)
        detail = show(place.rpartition("/")[0]) + detail
        return want.merged("replace" if present else "restore", instructions, detail)


SKILLS = Skills()
