"""What the user's ~/.ssh holds for an SFTP server: its host keys, and keys to log in with."""

from __future__ import annotations

import base64
import hmac
import os
import shlex
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from ark import disk
from ark.errors import StoreError
from ark.text import text_lines

if TYPE_CHECKING:
    from ark.store.rclone.process import Rclone

PORT = 22
_ECDSA = "ecdsa-sha2-nistp256"
_KEY_FILES = ("id_ed25519", "id_ecdsa", "id_rsa")
_ALGORITHMS = {"ssh-rsa": "rsa-sha2-512 rsa-sha2-256 ssh-rsa"}  # The rest have the key's name.


def key_files() -> list[str]:
    if chosen := os.environ.get("RCLONE_SFTP_KEY_FILE"):
        return [chosen]
    return [str(path) for name in _KEY_FILES if (path := Path.home() / ".ssh" / name).is_file()]


def command(user: str, host: str, port: int, *more: str) -> str:
    """The command that logs in by hand, and offers to save the host key."""
    target = f"[{host}]" if ":" in host else host
    options = ["-P", str(port)] if port != PORT else []
    return shlex.join(["sftp", *more, *options, f"{user}@{target}" if user else target])


def host_key_options(host: str, port: int) -> dict[str, str]:
    """The options with which rclone accepts only a host key that the user's ssh knows.

    A server has keys of several kinds, and ssh may have saved one. rclone would ask for its own
    favourite, and take that for a changed key.
    """
    file, kinds = _known_hosts(), _known_kinds(host, port)
    options = {"known_hosts_file": str(file) if file.exists() else os.devnull}
    if kinds and "@cert-authority" not in kinds:
        options["host_key_algorithms"] = " ".join(_ALGORITHMS.get(kind, kind) for kind in kinds)
    return options


def check_old_rclone(rclone: Rclone, user: str, host: str, port: int) -> None:
    """After a host key was refused, raise if the cause may be the kind of key that ssh saves.

    rclone 1.60 cannot be told a kind. It asks for ECDSA and then RSA, where ssh prefers Ed25519.
    """
    (sftp,) = (
        each for each in rclone.call("config/providers")["providers"] if each["Name"] == "sftp"
    )
    can_choose = any(option["Name"] == "host_key_algorithms" for option in sftp["Options"])
    if not can_choose and _ECDSA not in _known_kinds(host, port):
        line = command(
            user, host, port, "-o", f"HostKeyAlgorithms={_ECDSA},rsa-sha2-512,ssh-ed25519"
        )
        raise StoreError(
            f"The host key that {host} shows to this rclone is not known yet. Run `{line}` once,"
            " check the fingerprint that it shows against the server's, and answer yes. Then try"
            " again."
        )


def is_known(host: str, port: int) -> bool:
    return bool(_known_kinds(host, port))


def _known_hosts() -> Path:
    return Path.home() / ".ssh" / "known_hosts"


def _known_kinds(host: str, port: int) -> list[str]:
    name, kinds = host.lower() if port == PORT else f"[{host.lower()}]:{port}", []
    for line in text_lines(disk.read_or_empty(_known_hosts())):
        match line.split():
            case ["@cert-authority", hosts, *_] if _names(hosts, name):
                kinds.append("@cert-authority")
            case [hosts, kind, _, *_] if _names(hosts, name):
                kinds.append(kind)
    return list(dict.fromkeys(kinds))


def _names(hosts: str, name: str) -> bool:
    """Whether the first field of a line of known_hosts names that host."""
    if hosts.startswith("|1|"):
        with suppress(ValueError):
            salt, digest = map(base64.b64decode, hosts[3:].split("|"))
            return hmac.digest(salt, name.encode(), "sha1") == digest
    patterns = hosts.lower().replace("[", "[[]").split(",")
    return not hosts.startswith("#") and any(fnmatchcase(name, each) for each in patterns)
