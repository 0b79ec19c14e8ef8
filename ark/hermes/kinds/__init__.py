"""The kinds of piece. Each module in this folder that holds an instance of `Kind` adds that kind.

All else that depends on the kinds is derived from `KINDS`, so a new kind is one new module.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

from ark.hermes.documents import Document
from ark.hermes.home import split_profile
from ark.hermes.kinds.base import Kind
from ark.repository.model import Item, PieceKey, kind_name_of, piece_key, profile_of


def _discover() -> dict[str, Kind]:
    names = (name[:-3] for name in os.listdir(__path__[0]) if re.fullmatch(r"[a-z]\w*\.py", name))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    found = {each for module in modules for each in vars(module).values() if isinstance(each, Kind)}
    return {kind.name: kind for kind in sorted(found, key=lambda kind: (kind.rank, kind.name))}


KINDS = _discover()
PROFILES = PieceKey("profiles")  # the one piece of a manifest that belongs to no profile
_DOCUMENTS = {inner: doc for kind in KINDS.values() for inner, doc in kind.documents.items()}


@cache
def split_piece(piece: PieceKey) -> tuple[str, Kind | None]:
    """Return the piece's profile and kind.

    The pieces "profiles" and "default/files" have no kind.
    """
    return profile_of(piece), KINDS.get(kind_name_of(piece))


def kind_of(piece: PieceKey) -> Kind:
    return KINDS[kind_name_of(piece)]


def is_plain(piece: PieceKey) -> bool:
    """Whether the piece stands for files that belong to no item."""
    return piece != PROFILES and split_piece(piece)[1] is None


def by_key(items: Iterable[Item]) -> dict[str, Item]:
    return {item.key: item for item in items}


def shows_use(piece: PieceKey) -> bool:
    """Whether a fresh install of Hermes has no item of the piece."""
    return kind_name_of(piece) in (PROFILES, "memory", "cron", "sessions")


def is_populated(items: Callable[[PieceKey], Sequence[Item]], pieces: Collection[PieceKey]) -> bool:
    """Whether the agent has anything of its own. A fresh install has skills and a soul too."""
    return any(
        shows_use(piece) or (piece.endswith("/soul") and not KINDS["soul"].is_blank(item))
        for piece in pieces
        for item in items(piece)[:1]
    )


def files_piece(place: str) -> PieceKey:
    """Name the piece under which plans and diffs list a file that belongs to no item."""
    if place.startswith("/"):
        return PieceKey("outside")
    # A plan may have a line for each of very many files, and they all share this string.
    return PieceKey(sys.intern(piece_key(split_profile(place)[0], "files")))


def document_at(place: str) -> Document | None:
    return _DOCUMENTS.get(split_profile(place)[1])


def document_of(place: str) -> Document:
    """Return the format of a place that is known to be a document."""
    return _DOCUMENTS[split_profile(place)[1]]
