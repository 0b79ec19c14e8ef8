"""What the API's child process inherits from a program that may be running Hermes.

Hermes copies .env into os.environ, and the agent can write to .env. A variable from there could
run a command, load code, or send the backups elsewhere, so no variable passes unless it is listed
here, and none passes with a value that may have come from .env.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

import psutil

from ark.disk import read_or_empty
from ark.hermes import envfile
from ark.hermes.documents import Unparsable
from ark.hermes.home import Home, charm_root, default_root, folder_of

# The plugin passes the same two lists. It may not import them, so a test keeps them equal.
BASICS = (
    *("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA", "SYSTEMROOT", "PATH", "LANG", "TZ"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "AWS_EC2_METADATA_DISABLED"),
)
SURROUNDINGS = """
    USER LOGNAME USERNAME LC_ALL LC_CTYPE CHARM_WORKSPACE_DIR SSL_CERT_FILE SSL_CERT_DIR
    HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy
""".split()
_SETTINGS = ("ARK_", "AWS_", "RCLONE_CONFIG", "RCLONE_CA_CERT", "RCLONE_CLIENT_", "RCLONE_SFTP_KEY")
_RUNS_A_COMMAND = (
    "ARK_PASSPHRASE_COMMAND",
    "ARK_NEW_PASSPHRASE_COMMAND",
    "RCLONE_PASSWORD_COMMAND",
)
_SET_BY_HERMES = ("PATH",)  # It adds folders of its own while it runs.
_LOADERS = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")


class Inherited(NamedTuple):
    environment: dict[str, str]
    withheld: list[str]  # names of settings that are in os.environ, and did not pass as they are


def inherit(given_home: str | None) -> Inherited:
    now, at_start = dict(os.environ), _at_start()
    first_home = _home(at_start.get("HERMES_HOME"))
    homes = {first_home, _home(now.get("HERMES_HOME")), _home(given_home or now.get("HERMES_HOME"))}
    named = {home: _named_in_env_files(home) for home in homes}
    written = set().union(*named.values())

    doubted = set(written)
    if "hermes_cli.env_loader" in sys.modules:
        # A line can be taken out of .env again after Hermes has loaded it. Where the values
        # from the start were erased, as by setproctitle, Ark still needs the basics to run.
        changed = {name for name in now if now[name] != at_start.get(name)}
        doubted |= changed - {*(_SET_BY_HERMES if "PATH" in at_start else BASICS)}
    # Programs choose their home while they run, so only a change that .env asks for is doubted.
    if "HERMES_HOME" not in named[first_home] or _home(now.get("HERMES_HOME")) == first_home:
        doubted.discard("HERMES_HOME")

    environment, withheld = _loaders(now, at_start, written), []
    for name, value in now.items():
        if name in _RUNS_A_COMMAND:
            if name in written or value != at_start.get(name):
                withheld.append(name)
            else:
                environment[name] = value
        elif name in (*BASICS, *SURROUNDINGS, "HERMES_HOME") or name.startswith(_SETTINGS):
            if name not in doubted:
                environment[name] = value
                continue
            withheld.append(name)
            # An equal value proves nothing, since a child of Hermes starts with all of .env.
            if at_start.get(name, value) != value:
                environment[name] = at_start[name]
    return Inherited(environment, sorted(withheld))


def _loaders(
    now: Mapping[str, str], at_start: Mapping[str, str], written: set[str]
) -> dict[str, str]:
    """The variables that load code pass only as far as this process itself runs with them."""
    found = {
        name: at_start[name]
        for name in _LOADERS
        if name in at_start and (name not in written or at_start[name] != now.get(name))
    }
    in_use = [path for path in now.get("PYTHONPATH", "").split(os.pathsep) if path in sys.path]
    if paths := [path for path in (found.get("PYTHONPATH"), *in_use) if path]:
        found["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
    return found


def _at_start() -> Mapping[str, str]:
    """The environment as the system gave it to this process, before any .env was loaded."""
    try:
        return psutil.Process().environ()
    except (psutil.Error, OSError):
        return {}


def _home(folder: str | None) -> Home:
    return Home.at(folder or charm_root() or default_root())


def _named_in(data: bytes) -> set[str]:
    try:
        return set(envfile.values(data))
    except Unparsable:
        # Hermes loads a file that is past Ark's limits, so any mention in it counts.
        return {word.decode() for word in re.findall(rb"\w+", data.replace(b"\0", b""))}


def _named_in_env_files(home: Home) -> set[str]:
    names: set[str] = set()
    for profile in home.profiles():
        for file in (".env", ".op.env"):
            path = home.root / folder_of(profile) / file
            names.update(_named_in(read_or_empty(path)))
    return {name.upper() for name in names} if sys.platform == "win32" else names
