"""The addresses of the stores that rclone serves. No message repeats what may be a secret."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ark.errors import UsageError

GIVE_PASSWORD = "Set ARK_STORAGE_PASSWORD instead, or let `ark setup` ask for it."
_HOST = re.compile(r"\w[\w-]*(\.[\w-]+)*\.?|[0-9a-f:.]*:[0-9a-f:.]+", re.ASCII)
_REMOTE = re.compile(r"[\w.+@]([\w.+@ -]*[\w.+@-])?")


class Server(NamedTuple):
    user: str
    host: str
    port: int | None
    path: str  # without a slash at either end


def parse_server(address: str, example: str) -> str:
    """Check `[USER@]HOST[:PORT]/PATH`, and return its canonical spelling."""
    advice = f"Give one like {example}."
    authority, _, path = address.partition("/")
    user, at, place = authority.rpartition("@")
    # A password may hold a slash, and then its first half looks like a port.
    if ":" in user or re.match(r"[^/@\[]*:(?!\d+/)[^@]*@", address):
        raise UsageError(f"The address holds a password. {GIVE_PASSWORD}")
    if "?" in address or "#" in address:
        raise UsageError(f"The address holds a ? or #. In a name, write %3F or %23. {advice}")
    try:
        server = split_server(address)
        is_sound = server.port != 0 and _HOST.fullmatch(server.host) and not place.endswith(":")
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UsageError(f"The address has no valid host and port. {advice}")
    if (at and not user) or not re.fullmatch(r"(?!-)[^\x00-\x1f\x7f:]*", server.user):
        raise UsageError(f"The address has no valid user before its @. {advice}")
    if server.path in ("", "~"):
        raise UsageError(f"The address names no folder, and Ark needs one of its own. {advice}")
    _check_path(server.path)
    return f"{user}{at}{place.lower()}/{_tidy(path)}"


def split_server(address: str) -> Server:
    authority, _, path = address.partition("/")
    user, _, place = authority.rpartition("@")
    parts = urlsplit(f"//{place}")
    return Server(unquote(user), parts.hostname or "", parts.port, _tidy(unquote(path)))


def parse_remote(address: str) -> str:
    """Check `REMOTE:PATH`, and return its canonical spelling."""
    name, colon, path = address.partition(":")
    # rclone also takes options in place of a name. Those could hold a password or a command.
    if not colon or not _REMOTE.fullmatch(name):
        raise UsageError(
            "Write rclone:REMOTE:PATH, as in rclone:gdrive:ark. REMOTE is a name that"
            " `rclone listremotes` shows, and its options belong in `rclone config`."
        )
    _check_path(path)
    return f"{name}:{'/' if path.startswith('/') else ''}{_tidy(path)}"


def _tidy(path: str) -> str:
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def _check_path(path: str) -> None:
    # In a request to rclone, square brackets enclose the path.
    if ".." in path.split("/") or re.search(r"[\]\x00-\x1f\x7f\ud800-\udfff\ufffd]", path):
        raise UsageError(
            "The folder's path holds .., ] or a character that is not text. Choose another."
        )
