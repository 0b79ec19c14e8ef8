"""Looking into snapshots: where a piece is, what it holds, and where some text was."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ark.errors import NotFound
from ark.hermes.home import Home
from ark.hermes.kinds import kind_of, split_piece
from ark.hermes.kinds.files import MAX_DIFFED_BYTES
from ark.hermes.layout import holds_credentials
from ark.hermes.selector import Selector
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.history.items import find_items, require_profile
from ark.history.lost import Losses
from ark.repository.model import Change, Item, PieceKey
from ark.repository.view import View
from ark.text import decode, shorten

EXCERPT_CHARACTERS = 100


def view_holding(history: History, home: Home, selector: Selector, snapshot: str | None) -> View:
    """The named snapshot; else the newest, or for a named thing the newest that has it."""
    require_profile(history, home, selector)
    chosen = history.view(choose_snapshot(history, snapshot).snapshot)
    if snapshot is None and (selector.name or selector.what == "profile"):
        for view in map(history.view, history.versions):
            if selector.kind:
                with suppress(NotFound):
                    find_items(selector, view.items(selector.piece), "")
                    return view
            elif view.node(selector.name or selector.folder):
                return view
    return chosen


class Match(msgspec.Struct):
    piece: PieceKey
    item: Item
    excerpt: str
    snapshot: str  # the newest that holds this text
    time: float
    current: bool  # it is in the newest snapshot
    on_lost_list: bool
    change: str | None  # the id of the change that ended this version, if no snapshot has it


def _is_searched(piece: PieceKey) -> bool:
    kind = split_piece(piece)[1]
    return bool(kind and kind.searchable)


class _Held(NamedTuple):
    piece: PieceKey
    item: Item
    snapshot: str
    time: float
    change: Change | None = None  # that ended this version, where only the history has it
    is_lost: bool = False


def _held(history: History) -> Iterator[_Held]:
    """Each version of each item once, the newest first."""
    seen: set[object] = set()

    def is_new(*mark: object) -> bool:
        new = mark not in seen
        seen.add(mark)
        return new

    for snapshot in history.versions:
        for piece, block in snapshot.manifest.items():
            if _is_searched(piece) and is_new(piece, block):
                structure = history.view(snapshot).structure
                for leaf in structure.block(block).blocks or [block]:
                    for item in structure.block(leaf).items if is_new(piece, leaf, 0) else ():
                        if is_new(piece, item.key, item.digest):
                            yield _Held(piece, item, snapshot.id, snapshot.time)
    lost = {change.position for change in Losses(history, reworded=True).changes}
    for change in history.log.newest_first():
        if _is_searched(change.piece) and (old := change.old):
            if is_new(change.piece, old.key, old.digest):
                yield _Held(
                    change.piece, old, change.parent, change.time, change, change.position in lost
                )


def find_text(history: History, text: str, profile: str | None = None) -> list[Match]:
    """Find the newest version that holds the text, for each item that ever held the text."""
    needle = " ".join(text.split()).casefold()
    held = [row for row in _held(history) if profile in (None, split_piece(row[0])[0])]
    if not held:
        return []
    view = history.view(history.newest)
    chunks_of = [
        [
            node.content.chunks[0]
            for place, node in (view.walk(item.place, item.node) if item.node else ())
            if kind_of(piece).brain and not holds_credentials(place)
            if node.content.kind == "file" and 0 < node.content.size <= 4 * MAX_DIFFED_BYTES
        ]
        for piece, item, *_ in held
    ]
    excerpts: dict[bytes, str] = {}

    def search(chunk_id: bytes, data: bytes, _compressed: bytes) -> None:
        if b"\0" not in data and (found := _excerpt(decode(data, errors="replace"), needle)):
            excerpts[chunk_id] = found

    failed = history.repository.chunks.read_many((c for cs in chunks_of for c in cs), search)
    if failed:
        raise next(iter(failed.values()))
    matches: dict[tuple[PieceKey, str], Match] = {}
    for row, chunks in zip(held, chunks_of, strict=True):
        piece, item, snapshot_id, time, change, lost = row
        own = "\n".join(kind_of(piece).lines(item, view, reveal=False)) if item.text else ""
        found = _excerpt(own, needle) or next((excerpts[c] for c in chunks if c in excerpts), "")
        if found := found or _excerpt(item.name, needle):
            current = bool(history.head and history.head.id == snapshot_id)
            match = Match(
                piece,
                item,
                found,
                snapshot_id,
                time,
                current,
                lost,
                change.short_id if change else None,
            )
            matches.setdefault((piece, item.key), match)
    return list(matches.values())


def _excerpt(text: str, needle: str) -> str:
    flat = " ".join(text.split())
    at = flat.casefold().find(needle)
    if at < 0:
        return ""
    start = max(0, at - EXCERPT_CHARACTERS // 3) if len(flat) > EXCERPT_CHARACTERS else 0
    return "…" * bool(start) + shorten(flat[start : start + 400], EXCERPT_CHARACTERS)
