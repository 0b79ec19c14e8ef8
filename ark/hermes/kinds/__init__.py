"""One module for each kind of piece. A new kind is a new module, named in KINDS."""

from __future__ import annotations

from ark.hermes.documents import Document
from ark.hermes.home import split_profile
from ark.hermes.kinds.base import Kind
from ark.hermes.kinds.config import Config
from ark.hermes.kinds.cron import Cron
from ark.hermes.kinds.memory import Memory
from ark.hermes.kinds.plugins import Plugins
from ark.hermes.kinds.secrets import Secrets
from ark.hermes.kinds.sessions import Sessions
from ark.hermes.kinds.skills import Skills
from ark.hermes.kinds.soul import Soul

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (Memory(), Soul(), Config(), Secrets(), Skills(), Cron(), Sessions(), Plugins())
}
PROFILES = "profiles"  # the one piece of a manifest that belongs to no profile
_DOCUMENTS = {inner: doc for kind in KINDS.values() for inner, doc in kind.documents.items()}


def piece_of(profile: str, kind: Kind) -> str:
    return f"{profile}/{kind.name}"


def split_piece(piece: str) -> tuple[str, Kind | None]:
    """The profile and kind of a manifest's piece."""
    profile, _, name = piece.rpartition("/")
    return profile, KINDS.get(name)


def document_at(place: str) -> Document | None:
    return _DOCUMENTS.get(split_profile(place)[1])
