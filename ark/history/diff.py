"""What differs between two versions of a home, by item."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from ark.errors import NotFound
from ark.hermes import layout
from ark.hermes.home import split_profile
from ark.hermes.kinds import by_key, document_at, files_piece, split_piece
from ark.hermes.kinds.base import Kind, is_unparsable, why_unparsable
from ark.hermes.kinds.comparing import Side
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.files import MAX_DIFFED_BYTES
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.layout import holds_credentials
from ark.hermes.rules import only
from ark.hermes.selector import Selector
from ark.hermes.similarity import successors
from ark.hermes.textdiff import differing, unified
from ark.hermes.yamlfile import masked_lines
from ark.history.chain import History
from ark.history.items import find_items
from ark.repository.model import Item, Node, PieceKey, Snapshot, Verb, show, within, within_any
from ark.repository.view import Files, Listed, View
from ark.text import size, text_lines


class Difference(msgspec.Struct):
    piece: PieceKey
    change: Verb
    name: str
    detail: str = ""
    lines: list[str] = []  # each starts with "+", "-" or a space
    has_shrunk: bool = False  # A chat has fewer messages, or a plain file was emptied.


def differences(
    old: Listed, new: Listed, selector: Selector | None = None, *, reveal: bool = False
) -> Iterator[Difference]:
    selector = selector or Selector("all", None)
    covered = _covered(old, new)
    owned: set[str] = set()
    for name in dict.fromkeys([*new.pieces(), *old.pieces()]):
        profile, kind = split_piece(name)
        wanted = selector.is_whole or (kind and kind.name == selector.what)
        if wanted and selector.profile in (None, profile):
            before, after = (
                [item for item in side.items(name) if covered(item.place)] for side in (old, new)
            )
            owned.update(item.place for item in (*before, *after) if kind)
            if selector.name:
                keys = by_key(find_items(selector, [*before, *after], "Neither version"))
                before, after = ([i for i in side if i.key in keys] for side in (before, after))
            yield from _item_changes(name, before, old, after, new, reveal=reveal)
    if not selector.kind or selector.is_credentials:
        yield from _file_changes(old, new, selector, owned, covered, reveal=reveal)


def _covered(old: Listed, new: Listed) -> Callable[[str], bool]:
    """A partial snapshot says nothing of what it never looked at, and a skip is no removal."""
    scopes = [side.snapshot.scope for side in (old, new) if isinstance(side, View)]
    tests = [only(scope) for scope in scopes if scope is not None]
    skipped = {place for place in new.skipped() if not new.node(place)}
    return lambda place: all(test(place) for test in tests) and not within_any(place, skipped)


def _item_changes(
    name: PieceKey,
    old_items: Sequence[Item],
    old: Files,
    new_items: Sequence[Item],
    new: Files,
    *,
    reveal: bool = False,
) -> Iterator[Difference]:
    kind, before, after = split_piece(name)[1], by_key(old_items), by_key(new_items)
    gone = [item for key, item in before.items() if key not in after]
    added = [item for key, item in after.items() if key not in before]
    if isinstance(kind, EntryKind):
        for item in filter(is_unparsable, after.values()):
            if item.key not in before or before[item.key].digest != item.digest:
                why = f"cannot be understood: {why_unparsable(item)}"
                yield Difference(name, "changed", item.name, why)
        gone, added = ([i for i in side if not is_unparsable(i)] for side in (gone, added))
        after = {key: item for key, item in after.items() if not is_unparsable(item)}
    if kind and kind.named_by_text:
        yield from _text_changes(name, kind, old_items, new_items, gone, added)
        return
    for item in gone:
        yield Difference(name, "removed", item.name, kind.summary(item) if kind else "")
    for key, item in after.items():
        earlier = before.get(key)
        if earlier is None or kind is None:
            continue
        if earlier.place != item.place:
            if kind.is_archived(item):
                yield Difference(name, "archived", item.name, f"from {kind.summary(earlier)}")
            else:
                where = f"from {show(earlier.place)} to {show(item.place)}"
                yield Difference(name, "moved", item.name, where)
        if earlier.digest != item.digest:
            words = kind.change_in_words(earlier, item, reveal=reveal)
            change = Difference(name, "changed", item.name, words)
            change.has_shrunk = kind is SESSIONS and item.size < earlier.size
            if not words:
                change.lines = kind.difference(Side(earlier, old), Side(item, new), reveal=reveal)
            yield change
    for item in added:
        yield Difference(name, "added", item.name, kind.summary(item) if kind else "")


def _text_changes(
    name: PieceKey,
    kind: Kind,
    before: Sequence[Item],
    after: Sequence[Item],
    gone: list[Item],
    added: list[Item],
) -> Iterator[Difference]:
    def signed(sign: str, text: str) -> list[str]:
        return [sign + line for line in text.splitlines()]

    for place in dict.fromkeys(item.place for item in (*gone, *added)):
        old, new, went = ([i.text for i in s if i.place == place] for s in (before, after, gone))
        reworded = successors(old, new, went)
        for item in (item for item in gone if item.place == place):
            heir = reworded.get(item.text, "")
            lines = signed("-", item.text) + signed("+", heir)
            verb: Verb = "changed" if heir else "removed"
            shown = differing(item.text, heir)[0] if heir else item.name
            yield Difference(name, verb, shown, kind.summary(item), lines)
        for item in (i for i in added if i.place == place and i.text not in reworded.values()):
            yield Difference(name, "added", item.name, kind.summary(item), signed("+", item.text))


def _file_changes(
    old: Files,
    new: Files,
    selector: Selector,
    owned: set[str],
    covered: Callable[[str], bool],
    *,
    reveal: bool,
) -> Iterator[Difference]:
    places = {*selector.places_in(old), *selector.places_in(new)}

    def is_wanted(place: str) -> bool:
        is_chats = split_profile(place)[1] == layout.STATE_DB
        is_item = document_at(place) or is_chats or within_any(place, owned)
        asked = any(within(place, other) for other in places) and selector.holds(place)
        return asked and covered(place) and (selector.what == "file" or not is_item)

    for top, one, two in old.changed_places(new):
        before = _leaves(old, top, one, two)
        after = _leaves(new, top, two, one)
        for place in filter(is_wanted, sorted(before.keys() | after.keys())):
            name = files_piece(place)
            was, now = before.get(place), after.get(place)
            if was and now:
                if (was.chunks, was.target) != (now.chunks, now.target):
                    lines = _text_difference(place, old, was, new, now, reveal=reveal)
                    is_emptied = was.size > 0 and now.size == 0
                    detail = size(now.size)
                    yield Difference(name, "changed", show(place), detail, lines, is_emptied)
                elif was.mode != now.mode:
                    modes = f"mode {was.mode:o} to {now.mode:o}"
                    yield Difference(name, "changed", show(place), modes)
            elif node := was or now:
                yield Difference(name, "removed" if was else "added", show(place), size(node.size))


def _leaves(files: Files, place: str, node: Node | None, other: Node | None) -> dict[str, Node]:
    if node is None or (other and node.content.kind == other.content.kind == "folder"):
        return {}
    return {p: n.content for p, n in files.walk(place, node) if n.content.kind != "folder"}


def _text_difference(
    place: str, old: Files, was: Node, new: Files, now: Node, *, reveal: bool
) -> list[str]:
    if max(was.size, now.size) > MAX_DIFFED_BYTES or (holds_credentials(place) and not reveal):
        return []
    before, after = old.read(place, was), new.read(place, now)
    if before is None or after is None or b"\0" in before + after:
        return []
    if layout.is_config(place) and not reveal:
        return unified(masked_lines(before, after), masked_lines(after, before))
    return unified(text_lines(before), text_lines(after))


def item_diff(
    kind: Kind, old: Item | None, new: Item | None, files: Files, *, reveal: bool
) -> list[str]:
    """Return the lines in which two versions differ, or all the lines of the only one."""
    if old and new and (not kind.named_by_text or is_unparsable(new)):
        is_readable = all(item.node or item.text for item in (old, new))
        return (
            kind.difference(Side(old, files), Side(new, files), reveal=reveal)
            if is_readable
            else []
        )
    sides = ((sign, item) for sign, item in (("-", old), ("+", new)) if item)
    return [sign + line for sign, item in sides for line in kind.lines(item, files, reveal=reveal)]


def log_of_snapshots(
    history: History, snapshots: Sequence[Snapshot], selector: Selector, *, reveal: bool
) -> Iterator[tuple[Snapshot, list[Difference]]]:
    """Yield each of the snapshots in which the selection differs from that in the next older."""
    views = [history.view(snapshot) for snapshot in snapshots]
    for view, earlier in zip_longest(views, views[1:]):
        if earlier is None and not selector.kind:
            if any(view.node(place) for place in selector.places() or view.roots):
                yield view.snapshot, []
            continue
        earlier = earlier or View(view.repository, replace(view.snapshot, roots={}, manifest={}))
        if selector.what == "outside" or any(
            view.node(place) != earlier.node(place) for place in selector.places()
        ):
            with suppress(NotFound):  # Neither of these two has the named item.
                if changes := list(differences(earlier, view, selector, reveal=reveal)):
                    yield view.snapshot, changes
