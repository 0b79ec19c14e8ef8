"""Finding the version of the installed Hermes without running it, and comparing versions."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from ark import disk
from ark.hermes.documents import dump_json, json_object
from ark.hermes.home import Home

_VERSION = r"\d{1,9}(?:\.\d{1,9}){1,5}[A-Za-z0-9.+-]{0,40}"
_SOURCE = "hermes_cli/__init__.py"
_STAGES = {"dev": 0, "a": 1, "alpha": 1, "b": 2, "beta": 2, "rc": 3, "": 4, "post": 5}


def installed_version(home: Home, notes: Path, earlier: str) -> str:
    """Return Hermes's version, or `earlier` if it cannot be found.

    `notes` is the folder in which the plugin says which Hermes it runs in. The PATH is asked last
    and its answer is kept there too, so that a daemon with another PATH finds the same Hermes.
    """
    running = json_object(notes / "running.json")
    found = (
        _in_source(str(running.get("source", "")))
        or _in_source(home.root / "hermes-agent" / _SOURCE)
        or _beside(str(json_object(notes / "command.json").get("path", "")))
        or _on_path(notes / "command.json")
    )
    # Hermes may run in a container whose files Ark cannot see. That note can be out of date.
    noted = str(running.get("version", ""))
    is_news = re.fullmatch(_VERSION, noted) and (not earlier or is_newer(noted, earlier))
    return found or (noted if is_news else earlier)


def is_newer(version: str, other: str) -> bool:
    """A version that is unknown is neither newer nor older than another."""
    ours, theirs = _order(version), _order(other)
    return ours is not None and theirs is not None and ours > theirs


def _order(version: str) -> tuple[list[int], int, int] | None:
    pattern = r"v?(\d{1,9}(?:\.\d{1,9})*)(?:[.-]?(dev|alpha|beta|a|b|rc|post)\.?(\d{0,9}))?"
    if not (found := re.match(pattern, version.lower())):
        return None
    release = [int(number) for number in found[1].split(".")]
    while release and not release[-1]:
        release.pop()
    return release, _STAGES[found[2] or ""], int(found[3] or 0)


def _head(path: str | Path) -> str:
    return disk.read_or_empty(path, 2**16).decode("utf-8", "replace")


def _in_source(path: str | Path) -> str:
    found = re.search(rf"""(?m)^__version__\b[^=\n]*=\s*["']({_VERSION})["']""", _head(path))
    return found[1] if found else ""


def _on_path(note: Path) -> str:
    for folder in filter(os.path.isabs, os.get_exec_path()):
        for command in (os.path.join(folder, name) for name in ("hermes", "hermes.exe")):
            if version := _beside(command):
                with suppress(OSError):
                    disk.private_folder(note.parent)
                    disk.write_atomically(note, dump_json({"path": command}), durable=False)
                return version
    return ""


def _beside(command: str) -> str:
    """Read the version in the environment of a command, or of the program that its script runs."""
    if not os.path.isfile(command):
        return ""
    launched = re.findall(r"""(?m)^(?:#!|\s*exec\s+["']?)(/[^\s"'\0]+)""", _head(command)[:4096])
    for program in (os.path.realpath(command), *launched):
        with suppress(OSError):
            if version := _in_environment(Path(program).parent.parent):
                return version
    return ""


def _in_environment(prefix: Path) -> str:
    """The source comes before the package's record, which an editable install leaves behind."""
    sites = [*sorted(prefix.glob("lib/python3*/*-packages")), prefix / "Lib" / "site-packages"]
    for folder in (*sites, prefix.parent):  # An environment often lies in Hermes's checkout.
        if version := _in_source(folder / _SOURCE):
            return version
    for record in (each for site in sites for each in site.glob("hermes_agent-*.dist-info")):
        if found := re.fullmatch(rf"hermes_agent-({_VERSION})\.dist-info", record.name):
            return found[1]
    return ""
