"""The PIECE argument, which selects pieces, an item or a file: `memory`, `work/skill:weather`,
`file:notes/todo.md`, `file:notes/*.md`.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

import msgspec

from ark.errors import UsageError
from ark.hermes import brain, layout
from ark.hermes.home import DEFAULT_PROFILE, Home, folder_of
from ark.hermes.kinds import KINDS
from ark.hermes.kinds.base import Kind
from ark.hermes.rules import only
from ark.repository.model import PieceKey, join, piece_key, show, within
from ark.repository.view import Files
from ark.text import from_os, suggestion

_ALIASES = {
    "medium": "media",
    **{word: name for name, kind in KINDS.items() for word in kind.words},
    **{name: name for name in ("all", "media", "outside", "profile", "file")},
}
_PREFIXES = [*(kind.prefix for kind in KINDS.values() if kind.prefix), "profile", "file"]
NAMES = ("all", *KINDS, "media", "outside", *(f"{prefix}:" for prefix in _PREFIXES))


class Selector(msgspec.Struct, frozen=True):
    what: str  # a kind's name, or all, media, outside, profile or file
    profile: str | None  # None for the whole home
    name: str | None = None  # of an item; for a file, its place or a glob
    matches: tuple[str, ...] = ()  # the places that a glob stands for, once they are known

    @property
    def kind(self) -> Kind | None:
        return KINDS.get(self.what)

    @property
    def piece(self) -> PieceKey:
        """The piece that a selector of one kind stands for."""
        return piece_key(self.profile or DEFAULT_PROFILE, self.what)

    @property
    def folder(self) -> str:
        """The place of the selected profile."""
        return folder_of(self.profile or DEFAULT_PROFILE)

    @property
    def is_credentials(self) -> bool:
        return bool(self.kind and self.kind.credentials)

    @property
    def is_whole(self) -> bool:
        """Whether the selector stands for every piece of the home, or of one profile."""
        return self.what in ("all", "profile")

    def places(self) -> list[str]:
        """List the places in the home where the selected files lie. Outside roots are left out."""
        if self.what == "file":
            return list(self.matches) or [self.name or ""]
        if self.is_credentials or self.is_whole:
            return [self.folder]
        inner = self.kind.tops if self.kind else layout.MEDIA if self.what == "media" else ()
        return [join(self.folder, place) for place in inner]

    def places_in(self, files: Files) -> list[str]:
        outside = [root for root in files.roots if root] if self.what in ("all", "outside") else []
        return [*self.places(), *outside]

    def holds(self, place: str) -> bool:
        """Whether a place beneath `places()` is selected.

        The default profile's folder holds others too.
        """
        if self.is_credentials and not layout.is_secret(place):
            return False
        shared = within(place, "profiles") or place == "active_profile"
        return not (shared and self.profile == DEFAULT_PROFILE)

    def reads(self) -> Callable[[str], bool]:
        """Make a test for the places of a live home that the selection needs read."""
        if self.what == "all":
            return lambda place: True
        places = self.places()
        if self.what == "outside" or any(place.startswith("/") for place in places):
            return brain.leads_to_brain
        if "" in places:
            return lambda place: self.what == "file" or not within(place, "profiles")
        return only([*places, join(self.folder, "config.yaml")])

    def __str__(self) -> str:
        if self.what == "file":
            return f"file:{show(self.name or '')}"
        if self.what == "profile":
            return f"profile:{self.profile}"
        word = f"{self.kind.prefix}:{self.name}" if self.kind and self.name else self.what
        return f"{self.profile}/{word}" if self.profile else word


def restore_command(piece: str, *more: str) -> str:
    """A command to paste into a shell."""
    return shlex.join(["ark", "restore", piece, *more])


def parse_selector(text: str, home: Home, profile: str | None = None) -> Selector:
    found = re.fullmatch(r"(?:([^/:]+)/)?([^/:]*)(?::(.*))?", from_os(text.strip()), re.DOTALL)
    word = found[2].lower() if found else ""
    what = _ALIASES.get(word) or _ALIASES.get(word.removesuffix("s"))
    if not found or what is None:
        hint = suggestion(word, NAMES) or (f" For a file, write file:{text}" if text else "")
        raise UsageError(f'"{text}" is not a piece.{hint}\nPieces: {", ".join(NAMES)}')
    prefix, name = found[1] and found[1].lower(), found[3]
    profile = profile and profile.lower()
    if prefix and profile and prefix != profile:
        raise UsageError(f"{text} and --profile {profile} name different profiles.")
    profile = prefix or profile

    takes_name = what in ("profile", "file") or (what in KINDS and KINDS[what].prefix)
    if name is not None and not takes_name:
        raise UsageError(f"{what} takes no name. To choose among its items, use --match or --pick.")
    if not name and (name is not None or what in ("profile", "file")):
        raise UsageError(f"{text} needs a name after a colon, as in {word}:NAME.")
    if what == "file":
        return Selector(what, None, _place(name or "", home, profile))
    if what == "profile" and name:
        if profile and profile != name.lower():
            raise UsageError(f"{text} is not within the profile {profile}.")
        return Selector(what, name.lower())
    if what == "all":
        return Selector("profile", profile) if profile else Selector(what, None)
    if what == "outside":
        return Selector(what, None)
    return Selector(what, profile or home.active_profile(), name)


def _place(name: str, home: Home, profile: str | None) -> str:
    path = Path(os.path.normpath(os.path.expanduser(name)))
    folder = folder_of(profile or DEFAULT_PROFILE)
    if path.is_absolute():
        inside = path.is_relative_to(home.root)
        place = path.relative_to(home.root).as_posix() if inside else None
        place = place or join(home.place(path.parent), path.name)
    elif ".." in path.parts:
        raise UsageError(f"file:{name} leads out of the home. Give a path within it.")
    else:
        place = join(folder, path.as_posix())
    place = "" if place == "." else place.removesuffix("/.")
    is_shared = not folder and place.split("/")[0] in ("", "profiles")
    if profile and (is_shared or not within(place, folder)):
        raise UsageError(f"file:{name} is not within the profile {profile}.")
    return place
