"""Turning what the user typed into the subject of an erase."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ark.content import units
from ark.content.scan import DAMAGED_SUFFIX
from ark.erase.masks import LEAST_BYTES, MOST_BYTES, Masker, tidy
from ark.erase.planning import Target, repositories
from ark.erase.subject import Subject
from ark.errors import NotFound, UsageError
from ark.grouping import grouped
from ark.hermes.home import folder_of, split_profile
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.base import Kind, is_unparsable
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.layout import STATE_DB
from ark.hermes.selector import Selector
from ark.history.items import find_items
from ark.repository.crypto import MasterKey
from ark.repository.model import (
    Change,
    Item,
    PieceKey,
    Rename,
    Snapshot,
    folders_above,
    join,
    profile_of,
    within,
    within_any,
)
from ark.repository.view import Structure
from ark.text import valid

Snapshots = Sequence[tuple[Target, Snapshot]]
Listed = tuple[PieceKey, Item]
_TRANSCRIPTS = "sessions"  # Hermes writes dumps of chats here, with the chat's id in their names.


def of_text(targets: Sequence[Target], home: str, own_home: str, text: str) -> Subject:
    """No message of this function quotes the text."""
    opened = repositories(targets)
    key = opened[0].key
    if "\0" in text or valid(text) != text:
        raise UsageError("The text to erase has bytes that are no text. Nothing was changed.")
    text = tidy(text)
    if not LEAST_BYTES <= len(text.encode()) <= MOST_BYTES:
        raise UsageError(
            f"The text to erase must have {LEAST_BYTES} to {MOST_BYTES:,} bytes. A shorter one"
            " would be found in many places by chance. Nothing was changed."
        )
    masker = Masker(key, [text])
    pieces = {p for r in opened for s in r.snapshots.values() for p in s.manifest}
    layout = (join(folder_of(profile_of(p)), inner) for p in pieces for inner in _places(p))
    if any(masker.holds(name.encode()) for name in (*pieces, *layout)):
        raise UsageError(
            "That text is part of the name of a profile or of one of Hermes's own files, so no"
            " snapshot would restore without it. To erase a profile: ark erase profile:NAME"
        )
    mark = key.digest(b"erase text " + text.encode().lower()).hex()
    return Subject(
        what="a text", mark=mark, home=home, own_home=own_home, is_text=True, masker=masker
    )


def _places(piece: PieceKey) -> Sequence[str]:
    kind = split_piece(piece)[1]
    return kind.places if kind else ()


def of_piece(
    targets: Sequence[Target],
    home: str,
    own_home: str,
    selector: Selector,
    match: str | None,
) -> Subject:
    """The subject is empty where no copy has such an item, as after an erase that was cut short.

    A target whose lists of items cannot be read is left alone by the erase, and says why.
    """
    key, kind = repositories(targets)[0].key, selector.kind
    is_whole_home = kind is None and "" in selector.places()
    if is_whole_home or selector.what == "outside":
        raise UsageError(
            "Name what to erase, such as file:PATH or session:ID. To delete whole snapshots, use"
            " `ark forget`."
        )
    if match is not None and (not kind or kind.single or selector.name or not match.strip()):
        raise UsageError(
            "--match takes some words, to choose among the items of a piece such as memory. To"
            " erase words from within a file or an item, use --text."
        )
    held = ((t, s) for t in targets if t.repository for s in t.repository.snapshots.values())
    snapshots = [(target, snapshot) for target, snapshot in held if snapshot.home == home]
    selectors, passed_over = _under_each_name(selector, snapshots)
    subject = Subject(
        what="a profile" if selector.what == "profile" else "a file or folder",
        mark=key.digest(f"erase {home} {selector} {match or ''}".encode()).hex(),
        home=home,
        own_home=own_home,
        passed_over=tuple(map(str, passed_over)),
    )
    if kind is None:
        places = _with_companions({place for each in selectors for place in each.places()})
        return replace(subject, removes=lambda place: within_any(place, places))

    versions = list(_versions(snapshots, {each.piece for each in selectors}))
    if not selector.name and match is None:
        places = _with_companions({item.place for _, item in versions})
        places.update(_by_products(kind, versions))
        places.update(join(each.folder, _TRANSCRIPTS) for each in selectors if kind is SESSIONS)

        def removes(place: str) -> bool:
            selected = (s for s in selectors if any(within(place, top) for top in s.places()))
            return within_any(place, places) or any(each.holds(place) for each in selected)

        return replace(subject, what=f"the piece {kind.name}", removes=removes)
    keys = _chosen(kind, selector, match, [item for _, item in versions])
    chosen = [(piece, item) for piece, item in versions if item.key in keys]
    items = frozenset((piece, item.key) for piece, item in chosen)
    subject = replace(subject, what=f"a {kind.noun}", items=items)
    if kind is SESSIONS:
        return _of_chats(subject, chosen)
    if isinstance(kind, EntryKind):
        return _of_entries(subject, key, kind, chosen)
    return _of_folders(subject, chosen, versions)


def _under_each_name(
    selector: Selector, snapshots: Snapshots
) -> tuple[list[Selector], list[Selector]]:
    """Return the selector under the present and the earlier names of its profile.

    The second list has the earlier names that another profile has had too, before or since.
    """
    profile, inner = selector.profile, ""
    if selector.what == "file":
        profile, inner = split_profile(f"{selector.name}/")
    renames = {rename for _, snapshot in snapshots for rename in snapshot.renames}
    names, shared, before = [profile], list[str](), math.inf
    for rename in sorted(renames, key=lambda rename: -rename.sequence):
        if rename.new == profile and rename.sequence < before:
            profile, before = rename.old, rename.sequence
            is_shared = rename.old not in names and _was_shared(rename, renames, snapshots)
            (shared if is_shared else names).append(rename.old)

    def under(name: str | None) -> Selector:
        if selector.what == "file" and name:
            return replace(selector, name=join(folder_of(name), inner).rstrip("/"))
        return replace(selector, profile=name)

    return [selector, *map(under, names[1:])], list(map(under, shared))


def _was_shared(rename: Rename, renames: set[Rename], snapshots: Snapshots) -> bool:
    since = (p for _, s in snapshots if s.sequence >= rename.sequence for p in s.manifest)
    changes = _changes(snapshots, {PROFILES})
    return (
        any(profile_of(piece) == rename.old for piece in since)
        or any(other.old == rename.old for other in renames - {rename})
        or any(change.verb == "removed" and change.key == rename.old for change in changes)
    )


def _with_companions(places: set[str]) -> set[str]:
    """A database goes with its sidecars, and with the raw bytes from when it was damaged."""
    databases = {place + end for place in places for end in ("", DAMAGED_SUFFIX)}
    raw = {name for p in places for name in units.companions(p + DAMAGED_SUFFIX)}
    named = (place for place in places if units.is_database_name(place))
    return databases | raw | {name for place in named for name in units.companions(place)}


def _versions(snapshots: Snapshots, pieces: set[PieceKey]) -> Iterator[Listed]:
    """Yield the items of the pieces in every manifest, lost list and history, the newest first."""
    seen: set[tuple[str, PieceKey, bytes]] = set()
    for target, snapshot in sorted(snapshots, key=lambda row: -row[1].time):
        structure = _structure(target)
        waiting = [*snapshot.manifest.items(), *snapshot.lost.items()]
        for piece, block_id in waiting:
            if target.why_not or piece not in pieces or (target.where, piece, block_id) in seen:
                continue
            seen.add((target.where, piece, block_id))
            with target.left_alone_on_error():
                block = structure.block(block_id)
                waiting += ((piece, leaf) for leaf in block.blocks)
                yield from ((piece, item) for item in block.items)
                yield from ((piece, entry.item) for entry in block.lost)
    for change in _changes(snapshots, pieces):
        yield from ((change.piece, item) for item in (change.new, change.old) if item)


def _changes(snapshots: Snapshots, pieces: set[PieceKey]) -> Iterator[Change]:
    read: set[bytes] = set()  # the ids of the history's indexes and pages
    for target, snapshot in snapshots:
        structure = _structure(target)
        with target.left_alone_on_error():
            for index in (i for i in snapshot.history if i not in read and not target.why_not):
                for page in (entry.id for entry in structure.history_index(index)):
                    if page not in read:
                        yield from (c for c in structure.page(page) if c.piece in pieces)
                        read.add(page)
                read.add(index)


def _structure(target: Target) -> Structure:
    assert target.repository
    return Structure(target.repository.chunks.read_structure)


def _chosen(kind: Kind, selector: Selector, match: str | None, items: Sequence[Item]) -> set[str]:
    """Return the keys of the items that the user means, each with those that belong to it.

    `match` has no second choice, or repeating an erase would go on to other items.
    """
    words = " ".join((match or "").split()).casefold()

    def matches(item: Item) -> bool:
        if kind.credentials:  # Its value has no place on a command line.
            return item.name == match
        return words == item.key or words in " ".join(f"{item.name} {item.text}".split()).casefold()

    try:
        found = list(filter(matches, items)) if match else find_items(selector, items, "")
    except NotFound:
        return set()
    return {item.key for item in kind.family(found, items)}


def _by_products(kind: Kind, versions: Sequence[Listed]) -> set[str]:
    folders = ((folder_of(profile_of(piece)), item) for piece, item in versions)
    return {join(folder, inner) for folder, item in folders for inner in kind.by_products(item)}


def _by_place(
    versions: Iterable[Listed], key_of: Callable[[Item], str]
) -> dict[str, frozenset[str]]:
    found = grouped((item for _, item in versions), lambda item: item.place)
    return {place: frozenset(map(key_of, items)) for place, items in found.items()}


def _of_chats(subject: Subject, chosen: Sequence[Listed]) -> Subject:
    folders = {join(folder_of(profile_of(piece)), _TRANSCRIPTS) for piece, _ in chosen}
    ids = {item.key for _, item in chosen}

    def is_transcript(place: str) -> bool:
        folder, _, name = place.rpartition("/")
        if folder not in folders:
            return False
        stem = name.rpartition(".")[0].removeprefix("session_")
        return stem in ids or any(stem.startswith(f"request_dump_{chat}_") for chat in ids)

    return replace(subject, chats=_by_place(chosen, lambda item: item.key), removes=is_transcript)


def _of_entries(
    subject: Subject, key: MasterKey, kind: EntryKind, chosen: Sequence[Listed]
) -> Subject:
    chosen = [(piece, item) for piece, item in chosen if not is_unparsable(item)]
    places = _by_products(kind, chosen)
    subject = replace(
        subject,
        items=frozenset((piece, item.key) for piece, item in chosen),
        entries=_by_place(chosen, kind.entry_key),
        removes=lambda place: within_any(place, places),
    )
    texts = sorted({tidy(item.text) for _, item in chosen if kind.named_by_text})
    if not (texts := [text for text in texts if LEAST_BYTES <= len(text.encode()) <= MOST_BYTES]):
        return subject
    # Hermes copies memory into the system prompt of each chat.
    folders = {folder_of(profile_of(piece)) for piece, _ in chosen}
    quoting = {
        join(folder, top) for folder in folders for top in (STATE_DB, _TRANSCRIPTS, *kind.tops)
    }
    masker = Masker(key, texts, whole_lines=True)
    return replace(subject, masker=masker, quoting=frozenset(_with_companions(quoting)))


def _of_folders(subject: Subject, chosen: Sequence[Listed], versions: Sequence[Listed]) -> Subject:
    """A skill's folder may hold another skill, or have become a category. Those skills stay."""
    places = frozenset(item.place for _, item in chosen)
    others = {item.place for _, item in versions} - places
    spared = {place for place in others if within_any(place, places)}
    above = {folder for place in spared for folder in folders_above(place)}

    def removes(place: str) -> bool:
        return within_any(place, places) and not within_any(place, spared) and place not in above

    return replace(subject, removes=removes, item_places=places)
