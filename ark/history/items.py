"""Finding items by name, now and in the past."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from ark.errors import NotFound, UsageError
from ark.hermes.home import DEFAULT_PROFILE, Home
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.selector import Selector
from ark.history.chain import History
from ark.repository.model import Item, PieceKey, Snapshot, profile_of
from ark.text import inert, suggestion


def find_items(
    selector: Selector, items: Sequence[Item], where: str, prefer: Collection[str] = ()
) -> list[Item]:
    """Find the item that the selector names. A plugin's name gives each of the plugin's folders.

    Where a lost item and a live one share a name, those with a key in `prefer` are meant.
    """
    kind, name = selector.kind, selector.name
    assert kind and name
    tests: tuple[Callable[[Item], bool], ...] = (
        lambda item: item.key == name,
        lambda item: item.name == name,
        lambda item: kind.matches(item, name),
        lambda item: item.key.startswith(name) and len(name) >= 6 and item.key != item.name,
        lambda item: item.place.rpartition("/")[2] == name and kind.folder_items,
    )
    for test in tests:
        found = {item.key: item for item in reversed(items) if test(item)}
        lost = found.keys() & set(prefer)
        if len(found) > 1 and not kind.shares_names and lost:
            found = {key: found[key] for key in lost}
        if len(found) > 1 and not kind.shares_names:
            rows = "".join(
                f"\n  {kind.prefix}:{key}  ({item.name}; {kind.summary(item)})"
                for key, item in found.items()
            )
            raise UsageError(f"{name} could be any of these. Name one:{rows}")
        if found:
            return list(reversed(found.values()))
    hint = suggestion(name, [item.name for item in items]) or f" See: ark ls {kind.name}"
    raise NotFound(f"{where} has no {kind.noun} named {name}.{hint}")


def versions_of(history: History, piece: PieceKey) -> Iterator[tuple[Snapshot, list[Item]]]:
    """The newest snapshot with each distinct state of a piece, newest first."""
    seen = set()
    for snapshot in history.versions:
        block = snapshot.manifest.get(piece)
        if block and block not in seen:
            seen.add(block)
            yield snapshot, history.view(snapshot).items(piece)


def newest_with(history: History, piece: PieceKey, key: str) -> Snapshot | None:
    holders = (s for s, items in versions_of(history, piece) if any(i.key == key for i in items))
    return next(holders, None)


def require_profile(history: History, home: Home, selector: Selector) -> None:
    profile = selector.profile
    if profile in (None, DEFAULT_PROFILE) or profile in home.profiles():
        return
    snapshots, head = (saved.snapshot for saved in history.saved), history.head_view()
    known = {profile_of(piece) for s in snapshots for piece in s.manifest} - {""}
    if profile not in known:
        known.update(c.key for c in history.log.newest_first() if c.piece == PROFILES and c.key)
    if profile not in known and not (head and head.node(selector.folder)):
        hint = suggestion(profile, known) or f" There are: {', '.join(sorted(known))}."
        raise NotFound(f"There is no profile named {profile}.{hint}")


def item_arguments(name: PieceKey, item: Item, *, lost: bool = True) -> list[str]:
    """The arguments of `ark restore` for one item."""
    profile, kind = split_piece(name)
    if kind is None:
        return [f"profile:{item.key}"]
    # Control characters are shown spelled out, and would not match when typed back.
    by_key = kind is SESSIONS or "@" in item.key or inert(item.name) != item.name
    text = item.key if by_key else item.name.removesuffix("…").strip()
    if kind.prefix:
        return [str(Selector(kind.name, profile, item.key if by_key else item.name))]
    return [name] if kind.single and not lost else [name, f"--match={text}"]
