"""Finding a home and its profiles, and turning places into paths."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import msgspec

from ark.disk import is_valid_name, read_or_empty
from ark.errors import Damaged, NotFound
from ark.text import decode, from_os, to_os

DEFAULT_PROFILE = "default"
DELETED_PROFILES = "profiles/.deleted"
PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_SHARES = "//UNC/"  # begins the place of what lies on a Windows share
_NOT_NAMES = frozenset({"", ".", ".."})


def default_root() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local") / "hermes"
    return Path.home() / ".hermes"


def charm_root() -> Path | None:
    workspace = os.environ.get("CHARM_WORKSPACE_DIR", "").strip()
    return Path(workspace) / ".hermes" if workspace else None


def folder_of(profile: str) -> str:
    return "" if profile == DEFAULT_PROFILE else f"profiles/{profile}"


def deletion_marker(profile: str) -> str:
    """Name the file by which later versions of Hermes remember that they deleted the profile."""
    return f"{DELETED_PROFILES}/{profile}"


def split_profile(place: str) -> tuple[str, str]:
    """The profile that a place in the home belongs to, and the place within that profile."""
    if place.startswith("profiles/"):
        name, _, rest = place[9:].partition("/")
        if rest:
            return name, rest
    return DEFAULT_PROFILE, place


def _on_windows(place: str) -> str:
    """The last slash makes a bare drive mean its top, and not its working directory."""
    path = f"//{place.removeprefix(_SHARES)}" if place.startswith(_SHARES) else place[2:]
    return f"{path}/"


def _safe_names(place: str, path: str) -> list[str]:
    names = path.split("/") if path else []
    if not (_NOT_NAMES.isdisjoint(names) and all(map(is_valid_name, names))):
        raise Damaged(f"{place} is not a path that can be written safely here.")
    return names


class Home(msgspec.Struct, frozen=True):
    root: Path
    named_profile: str | None = None  # when the user pointed at a profile's folder

    @classmethod
    def at(cls, folder: str | Path) -> Home:
        path = Path(os.path.abspath(os.path.expanduser(folder)))
        if path.parent.name == "profiles":
            return cls(Path(os.path.realpath(path.parent.parent)), path.name)
        return cls(Path(os.path.realpath(path)))

    def require(self) -> None:
        if not self.root.is_dir():
            raise NotFound(
                f"There is no Hermes home at {self.root}. If it is elsewhere, pass --home or set"
                " HERMES_HOME. On a new machine, run `ark recover URL`. If it was lost from this"
                " one, bring it back with: ark restore all"
            )

    def active_profile(self) -> str:
        """The profile that Hermes itself would use."""
        if self.named_profile:
            return self.named_profile
        name = decode(read_or_empty(self.root / "active_profile"), errors="replace").strip()
        return name if PROFILE_NAME.fullmatch(name) else DEFAULT_PROFILE

    def profiles(self) -> list[str]:
        try:
            names = [path.name for path in (self.root / "profiles").iterdir() if path.is_dir()]
        except OSError:
            names = []
        named = {name for name in names if PROFILE_NAME.fullmatch(name)} - {DEFAULT_PROFILE}
        return [DEFAULT_PROFILE, *sorted(named)]

    def is_deleted(self, profile: str) -> bool:
        """Whether Hermes refuses the profile as deleted, whatever its folder still holds."""
        return bool(PROFILE_NAME.fullmatch(profile)) and os.path.isfile(
            self.path(deletion_marker(profile))
        )

    def path(self, place: str) -> Path:
        """Where a place is on this machine. Places come from snapshots, so they are checked."""
        if place.startswith("//"):
            # A place from another system names no drive, and is taken to be on the home's.
            text = place[1:] if sys.platform != "win32" else _on_windows(place)
            absolute = Path(self.root.anchor, to_os(text))
            base, rest = Path(absolute.anchor), "/".join(absolute.parts[1:])
        elif place.startswith("/"):
            base, rest = Path(os.path.realpath(Path.home())), to_os(place[3:])
        else:
            base, rest = self.root, to_os(place)
        return base.joinpath(*_safe_names(place, rest))

    def path_text(self, place: str) -> str:
        """As `path`, for code that handles very many places. A Path takes far longer to make."""
        if not place or place.startswith("/"):
            return str(self.path(place))
        return os.sep.join((str(self.root).rstrip(os.sep), *_safe_names(place, to_os(place))))

    def has(self, place: str) -> bool:
        """Whether anything is at that place now. This system may not even allow its name."""
        try:
            return os.path.lexists(self.path_text(place))
        except Damaged:
            return False

    def place(self, path: str | Path) -> str:
        real = Path(os.path.realpath(path))
        for base, prefix in ((self.root, ""), (Path(os.path.realpath(Path.home())), "/~")):
            if real.is_relative_to(base) and base != base.parent:
                parts = [prefix] * bool(prefix) + list(real.relative_to(base).parts)
                return from_os("/".join(parts))
        start = _SHARES if real.drive.startswith("\\") else "//"
        return from_os(start + real.as_posix().lstrip("/"))

    def split_warning(self) -> str | None:
        """Under Charm, importing Hermes too early leaves its chats in the ordinary home."""
        charm, stray = charm_root(), default_root() / "state.db"
        if charm and Home.at(charm).root == self.root != Home.at(stray.parent).root:
            if stray.exists():
                return (
                    f"This Charm home may be split: {stray} holds chats too, and is not in this"
                    f" backup. Save it as well: ark backup --home {stray.parent}"
                )
        return None
