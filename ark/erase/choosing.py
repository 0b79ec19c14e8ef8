"""Turning what the user typed into the subject of an erase."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from ark.content import units
from ark.content.scan import DAMAGED_SUFFIX
from ark.erase.masks import LEAST_BYTES, MOST_BYTES, Masker, tidy
from ark.erase.subject import Subject, nowhere
from ark.errors import NotFound, UsageError
from ark.hermes.home import folder_of
from ark.hermes.kinds import KINDS, split_piece
from ark.hermes.kinds.base import Kind, is_unparsable
from ark.hermes.kinds.entries import EntryKind
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.layout import STATE_DB
from ark.hermes.selector import Selector
from ark.history.items import find_items
from ark.repository.crypto import MasterKey
from ark.repository.model import Item, PieceKey, Snapshot, join, profile_of, within, within_any
from ark.repository.repo import Repository
from ark.repository.view import Structure
from ark.text import valid

_TRANSCRIPTS = "sessions"  # Hermes writes dumps of chats here, with the chat's id in their names.


def of_text(repositories: Sequence[Repository], home: str, text: str) -> Subject:
    """No message of this function quotes the text."""
    key = repositories[0].key
    if "\0" in text or valid(text) != text:
        raise UsageError("The text to erase has bytes that are no text. Nothing was changed.")
    text = tidy(text)
    if not LEAST_BYTES <= len(text.encode()) <= MOST_BYTES:
        raise UsageError(
            f"The text to erase must have {LEAST_BYTES} to {MOST_BYTES:,} bytes. A shorter one"
            " would be found in many places by chance. Nothing was changed."
        )
    masker = Masker(key, [text])
    pieces = {p for r in repositories for s in r.snapshots.values() for p in s.manifest}
    layout = (join(folder_of(profile_of(p)), inner) for p in pieces for inner in _places(p))
    if any(masker.holds(name.encode()) for name in (*pieces, *layout)):
        raise UsageError(
            "That text is part of the name of a profile or of one of Hermes's own files, so no"
            " snapshot would restore without it. To erase a profile: ark erase profile:NAME"
        )
    mark = key.digest(b"erase text " + text.encode().lower()).hex()
    return Subject(
        what="a text", mark=mark, home=home, is_text=True, masker=masker, masks_at=lambda _: True
    )


def _places(piece: PieceKey) -> Sequence[str]:
    kind = split_piece(piece)[1]
    return kind.places if kind else ()


def of_piece(
    repositories: Sequence[Repository], home: str, selector: Selector, match: str | None
) -> Subject:
    """The subject is empty where no copy has such an item, as after an erase that was cut short."""
    key, kind = repositories[0].key, selector.kind
    if selector.what in ("all", "outside") or selector.places() == [""] * (not kind):
        raise UsageError(
            "Name what to erase, such as file:PATH or session:ID. To delete whole snapshots, use"
            " `ark forget`."
        )
    if match is not None and (not kind or selector.name or not match.strip()):
        raise UsageError("--match takes some words, to choose among the items of a whole piece.")
    mark = key.digest(f"erase {home} {selector} {match or ''}".encode()).hex()
    snapshots = [(r, s) for r in repositories for s in r.snapshots.values() if s.home == home]
    names = _former_names([snapshot for _, snapshot in snapshots], selector.profile)
    selectors = [replace(selector, profile=name) for name in names]
    if kind is None:
        places = _with_companions({place for each in selectors for place in each.places()})
        what = "a profile" if selector.what == "profile" else "a file or folder"
        return Subject(what=what, mark=mark, home=home, removes=lambda p: within_any(p, places))

    versions = list(_versions(snapshots, {each.piece for each in selectors}))
    if not selector.name and match is None:
        places = _with_companions({item.place for _, item in versions})
        places.update(join(each.folder, _TRANSCRIPTS) for each in selectors if kind is SESSIONS)

        def removes(place: str) -> bool:
            selected = (s for s in selectors if any(within(place, top) for top in s.places()))
            return within_any(place, places) or any(each.holds(place) for each in selected)

        return Subject(what=f"the piece {kind.name}", mark=mark, home=home, removes=removes)
    chosen = _chosen(kind, selector, match, [item for _, item in versions])
    subject = Subject(what=f"a {kind.noun}", mark=mark, home=home)
    return _of_items(subject, key, kind, [row for row in versions if row[1].key in chosen])


def _former_names(snapshots: Sequence[Snapshot], profile: str | None) -> list[str | None]:
    """Add the names that the profile had earlier, unless another profile has had them since."""
    names = [profile]
    for rename in sorted({r for s in snapshots for r in s.renames}, key=lambda r: -r.sequence):
        later = (p for s in snapshots if s.sequence >= rename.sequence for p in s.manifest)
        if rename.new in names and all(profile_of(piece) != rename.old for piece in later):
            names.append(rename.old)
    return names


def _with_companions(places: set[str]) -> set[str]:
    """A database goes with its sidecars, and with the raw bytes from when it was damaged."""
    databases = {place + end for place in places for end in ("", DAMAGED_SUFFIX)}
    raw = {name for p in places for name in units.companions(p + DAMAGED_SUFFIX)}
    named = (place for place in places if units.is_database_name(place))
    return databases | raw | {name for place in named for name in units.companions(place)}


def _versions(
    snapshots: Sequence[tuple[Repository, Snapshot]], pieces: set[PieceKey]
) -> Iterator[tuple[PieceKey, Item]]:
    """Yield the items of the pieces in every manifest, lost list and history, the newest first."""
    structure_of = cache(lambda repository: Structure(repository.chunks.read_structure))
    seen: set[object] = set()

    def is_new(*mark: object) -> bool:
        was_seen = mark in seen
        seen.add(mark)
        return not was_seen

    for repository, snapshot in sorted(snapshots, key=lambda row: -row[1].time):
        structure = structure_of(repository)
        for piece, top in (*snapshot.manifest.items(), *snapshot.lost.items()):
            if piece in pieces and is_new(piece, top):
                for leaf in structure.block(top).blocks or [top]:
                    if is_new(piece, leaf, "leaf"):
                        block = structure.block(leaf)
                        yield from ((piece, item) for item in block.items)
                        yield from ((piece, entry.item) for entry in block.lost)
        for index in filter(is_new, snapshot.history):
            for page in filter(is_new, (entry.id for entry in structure.history_index(index))):
                for change in (c for c in structure.page(page) if c.piece in pieces):
                    yield from ((change.piece, item) for item in (change.new, change.old) if item)


def _chosen(kind: Kind, selector: Selector, match: str | None, items: Sequence[Item]) -> set[str]:
    """Return the keys of the items that the user means, each with those that belong to it."""
    if match is None:
        try:
            found = find_items(selector, items, "")
        except NotFound:
            return set()
    else:
        words = " ".join(match.split()).casefold()
        found = [item for item in items if words in (item.key.casefold(), item.name.casefold())]
        if not found:
            # A credential's value is no name, and has no place on a command line.
            texts = ((i, f"{i.name} {i.text * kind.searchable}") for i in items)
            found = [item for item, text in texts if words in " ".join(text.split()).casefold()]
    return {item.key for item in kind.family(found, items)}


def _of_items(
    subject: Subject, key: MasterKey, kind: Kind, versions: Sequence[tuple[PieceKey, Item]]
) -> Subject:
    places: set[str] = set()
    parts: dict[str, set[str]] = defaultdict(set)  # entries or chats, by place
    for _, item in versions:
        if kind is SESSIONS:
            parts[item.place].add(item.key)
        elif isinstance(kind, EntryKind) and not is_unparsable(item):
            parts[item.place].add(kind.entry_key(item))
        else:
            places.add(item.place)
    by_place = {place: frozenset(keys) for place, keys in parts.items()}
    folders = {folder_of(profile_of(piece)) for piece, _ in versions}
    subject = replace(subject, items=frozenset((piece, item.key) for piece, item in versions))
    if kind is SESSIONS:
        transcripts = {join(folder, _TRANSCRIPTS) for folder in folders}
        ids = {item.key for _, item in versions}

        def is_transcript(place: str) -> bool:
            folder, _, name = place.rpartition("/")
            stem = name.rpartition(".")[0]
            is_dump = any(stem.startswith(f"request_dump_{chat}_") for chat in ids)
            return folder in transcripts and (is_dump or stem in ids)

        return replace(subject, chats=by_place, removes=is_transcript)
    subject = replace(subject, entries=by_place)
    subject = replace(subject, removes=(lambda p: within_any(p, places)) if places else nowhere)
    texts = sorted({tidy(item.text) for _, item in versions if kind.named_by_text})
    if texts := [text for text in texts if LEAST_BYTES <= len(text.encode()) <= MOST_BYTES]:
        # Hermes copies memory into the system prompt of each chat.
        inner = (STATE_DB, _TRANSCRIPTS, *KINDS[kind.name].tops)
        quoting = _with_companions({join(folder, place) for folder in folders for place in inner})
        masker = Masker(key, texts)
        subject = replace(subject, masker=masker, masks_at=lambda p: within_any(p, quoting))
    return subject
