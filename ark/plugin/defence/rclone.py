"""Which rclone commands would harm a copy of the backups, or the login that reaches it."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote

HARM = "delete or overwrite a copy of the backups"
LOG_OUT = "change the rclone configuration by which Ark reaches a copy of the backups"

# What each command does to its operands, in their order. To "sweep" a folder removes or changes
# all beneath it, and so also harms a copy that lies deeper.
_ROLES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["purge", "delete", "cleanup", "dedupe", "convmv", "settier"], ("sweep",)),
    **dict.fromkeys(["deletefile", "rmdir", "rmdirs", "touch", "rcat"], ("write",)),
    **dict.fromkeys(["mount", "nfsmount", "serve", "ncdu"], ("write",)),
    **dict.fromkeys(["copy", "copyto", "copyurl"], ("read", "write")),
    **dict.fromkeys(["move", "moveto"], ("sweep", "write")),
    **dict.fromkeys(["ls", "lsd", "lsf", "lsjson", "lsl", "cat", "size", "tree"], ("read",)),
    "sync": ("read", "sweep"),
    "bisync": ("sweep", "sweep"),
}
_DESTROYING_CALLS = re.compile(r"operations/(?:purge|delete|cleanup|move)\w*|sync/(?!copy)\w+")
_CHANGING_A_REMOTE = {"delete", "update", "create", "unset", "password", "disconnect", "reconnect"}
_REMOTE = re.compile(r"(:?[\w.+@ -]+)(?:,(?:'[^']*'|\"[^\"]*\"|[^:])*)?:(.*)", re.DOTALL)


class Copy(NamedTuple):
    """A copy on a server, as an rclone command would name it."""

    remote: str  # "" where Ark uses no remote of rclone's, so that any might lead there
    folders: tuple[str, ...]
    specific: int  # So many of the folders must be named before a path is taken for this copy's.


class Target(NamedTuple):
    word: str
    is_swept: bool


def copies_at(urls: Sequence[str]) -> list[Copy]:
    copies = []
    for url in urls:
        scheme, _, address = url.partition(":")
        if scheme == "rclone":
            remote, _, path = address.partition(":")
            copies.append(Copy(remote.casefold(), _folders(path), 0))
        elif scheme == "s3":
            copies.append(Copy("", _folders(address), 1))
        elif scheme == "sftp":
            folders = _folders(unquote(address.lstrip("/").partition("/")[2]).removeprefix("~/"))
            copies.append(Copy("", folders, len(folders)))
    return copies


def configuration_files(environment: Mapping[str, str]) -> list[str]:
    """List where the rclone that Ark starts looks for its configuration."""
    if chosen := environment.get("RCLONE_CONFIG"):
        return [chosen]
    home = environment.get("HOME") or os.path.expanduser("~")
    folders = environment.get("APPDATA"), environment.get("XDG_CONFIG_HOME"), f"{home}/.config"
    return [*(f"{f}/rclone/rclone.conf" for f in folders if f), f"{home}/.rclone.conf"]


def _folders(path: str) -> tuple[str, ...]:
    """Some providers ignore letter case, and most a slash at the start."""
    return tuple(filter(None, posixpath.normpath(f"/{path}").casefold().split("/")))


def rule(arguments: Sequence[str], copies: Sequence[Copy]) -> str | None:
    words = [word.casefold().removesuffix(":") for word in arguments]
    remotes = {copy.remote for copy in copies} - {""}
    changes_remote = "config" in words and _CHANGING_A_REMOTE.intersection(words)
    if changes_remote and remotes.intersection(words):
        return LOG_OUT
    if remotes and {"config", "encryption"} <= {*words} and {"set", "remove"} & {*words}:
        return LOG_OUT
    if "config/delete" in words and any(f"name={remote}" in words for remote in remotes):
        return LOG_OUT
    reached = (_reaches(target, copy) for target in targets(arguments) for copy in copies)
    return HARM if any(reached) else None


def targets(arguments: Sequence[str]) -> Iterator[Target]:
    """Yield the operands that the command would change, whether they are remote or local."""
    if "rc" in arguments and any(map(_DESTROYING_CALLS.fullmatch, arguments)):
        given = dict(word.partition("=")[::2] for word in arguments)
        for fs, path in (("fs", "remote"), ("srcFs", "srcRemote"), ("dstFs", "dstRemote")):
            if fs in given:
                yield Target(f"{given[fs]}/{given.get(path, '')}", True)
        return
    at = next((at for at, word in enumerate(arguments) if word in _ROLES), None)
    if at is None:
        return
    roles, rest = _ROLES[arguments[at]], arguments[at + 1 :]
    operands = _operands(rest, len(roles))
    for role, word in zip(roles if roles[1:] else roles * len(operands), operands, strict=False):
        if role != "read":
            yield Target(word, role == "sweep")


def _operands(words: Sequence[str], wanted: int) -> list[str]:
    """rclone has hundreds of flags, so the word after one may be its value or an operand.

    Such a word counts only where operands are lacking, and one that looks like a path goes first.
    """
    certain, doubtful = list[int](), list[int]()
    for at, word in enumerate(words):
        if not word.startswith("-"):
            follows_flag = at and words[at - 1].startswith("-") and "=" not in words[at - 1]
            (doubtful if follows_flag else certain).append(at)
    doubtful.sort(key=lambda at: (not _REMOTE.fullmatch(words[at]), "/" not in words[at]))
    # Of a command with one path, such as `serve webdav PATH`, every remote is taken for that.
    is_remote = [at for at in doubtful if wanted == 1 and _REMOTE.fullmatch(words[at])]
    chosen = {*certain, *is_remote, *doubtful[: max(0, wanted - len(certain))]}
    return [words[at] for at in sorted(chosen)]


def _reaches(target: Target, copy: Copy) -> bool:
    found = _REMOTE.fullmatch(target.word)
    if not found or copy.remote not in ("", found[1].casefold()):
        return False
    folders = _folders(found[2])
    if len(folders) < (copy.specific if target.is_swept else len(copy.folders)):
        return False
    return all(fnmatchcase(ours, part) for part, ours in zip(folders, copy.folders, strict=False))
