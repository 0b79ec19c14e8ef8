"""Going back one version, for a named item that has lost nothing that Ark could tell."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ark.hermes.kinds import kind_of
from ark.hermes.kinds.base import Wanted, omitted_from
from ark.hermes.kinds.sessions import SESSIONS, has_all_of
from ark.hermes.selector import Selector
from ark.history import restored
from ark.history.items import versions_of
from ark.repository.model import Change, Item, PieceKey
from ark.repository.view import View
from ark.restore.model import Older
from ark.restore.plan.choice import MOST_OLDER, Choice, another_version
from ark.restore.plan.workbench import Workbench

_WHY = "the newest version that differs"


class _Version(NamedTuple):
    items: list[Item]
    source: View | Change  # a snapshot that has it, or else the change that ended it


def take_earlier_version(
    bench: Workbench,
    choice: Choice,
    selector: Selector,
    keys: Collection[str],
    declined: Collection[bytes] = (),
) -> bool:
    """Want the newest version that differs from the live one, unless the user has dealt with it.

    Return whether that settles the matter.
    """
    piece = selector.piece
    found = list(islice(_unlike(bench, piece, keys), MOST_OLDER + 1))
    is_settled = _was_left(bench, piece, keys)
    if found and not is_settled and found[0].items[0].digest not in declined:
        (items, source), is_settled = found.pop(0), True
        if isinstance(source, View):
            choice.cite(source.snapshot, _WHY)
            choice.take(piece, items, source, force=True)
        else:
            choice.cite_parent(bench.history, source, _WHY)
            item = kind_of(piece).restored(items[0], bench.files)
            choice.wanted[piece].append(Wanted(item, source.parent, None, force=True))
    for _, source in found[:MOST_OLDER]:
        if isinstance(source, View):
            choice.older.append(another_version(selector, source))
        else:
            choice.older.append(
                Older(source.time, "an earlier edit", f"ark revert {source.short_id}")
            )
    return is_settled


def _mark(piece: PieceKey, items: Sequence[Item]) -> bytes:
    return b"".join(map(kind_of(piece).own_digest, items))


def _was_left(bench: Workbench, piece: PieceKey, keys: Collection[str]) -> bool:
    """Whether the items are still as a restore left them."""
    history, live = bench.history, bench.live_items(piece)
    left = {key: restored.last_left(history, restored.item_key(piece, key)) for key in keys}

    def is_as_left(item: Item) -> bool:
        own = restored.last_left(history, restored.own_files_key(piece, item.key))
        return item.digest == left[item.key] or own == _mark(piece, [item])

    marks = [key in live and is_as_left(live[key]) for key, mark in left.items() if mark]
    return bool(marks) and all(marks)


def _unlike(bench: Workbench, piece: PieceKey, keys: Collection[str]) -> Iterator[_Version]:
    history, live, kind = bench.history, bench.live_items(piece), kind_of(piece)

    def in_history() -> Iterator[_Version]:
        for change in history.log.newest_first() if kind.brain else ():
            if change.piece == piece and change.key in keys and (old := change.old):
                if saved := history.find(change.parent):
                    view = history.view(saved.snapshot)
                    yield _Version(view.items(piece), view)
                elif not omitted_from(old):
                    yield _Version([old], change)

    saved = (_Version(items, history.view(each)) for each, items in versions_of(history, piece))
    head = history.head_view()
    seen = {_mark(piece, [item for item in live.values() if item.key in keys]), b""}
    newest = [_Version(head.items(piece), head)] if head else []
    for items, source in chain(newest, in_history(), saved):
        items = [item for item in items if item.key in keys]
        if kind is SESSIONS:  # A chat is never wound back, only made whole.
            items = [
                item
                for item in items
                if (now := live.get(item.key)) is None
                or item.size > now.size
                or (source is head and not has_all_of(now, item))
            ]
        if (mark := _mark(piece, items)) not in seen:
            seen.add(mark)
            yield _Version(items, source)
