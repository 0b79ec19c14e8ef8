"""Which profile Hermes is serving. One gateway can serve several, so ask on each call."""

from __future__ import annotations

import importlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT = "default"
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
PLUGIN_FOLDER = Path(os.path.abspath(__file__)).parent


@dataclass(frozen=True)
class Profile:
    root: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.root if self.name == DEFAULT else self.root / "profiles" / self.name

    def all(self) -> list[Profile]:
        """Every profile of the same home."""
        try:
            names = set(filter(NAME.fullmatch, os.listdir(self.root / "profiles")))
        except OSError:
            names = set()
        return [Profile(self.root, name) for name in [DEFAULT, *sorted(names - {DEFAULT})]]


def current() -> Profile:
    home = _ask_hermes("hermes_constants", "get_hermes_home") or os.environ.get("HERMES_HOME")
    path = Path(os.path.abspath(os.path.expanduser(home or PLUGIN_FOLDER.parent.parent)))
    if path.parent.name == "profiles":
        return Profile(path.parent.parent, path.name)
    return Profile(path, DEFAULT)


def in_plugin_host() -> bool:
    """Whether Hermes runs the plugin in a child process, as `plugins.isolation: host` asks."""
    return os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1"


def working_folder() -> str:
    """Where the agent's commands start. The plugin host's own folder is the home instead."""
    if folder := os.environ.get("TERMINAL_CWD"):
        return os.path.abspath(folder)
    if in_plugin_host():
        return os.environ.get("PWD") or os.path.expanduser("~")
    return os.getcwd() if os.path.exists(".") else os.sep


def external_skill_folders() -> list[str]:
    """The current profile's `skills.external_dirs`."""
    found = _ask_hermes("agent.skill_utils", "get_external_skills_dirs")
    return [str(path) for path in found or ()]


def _ask_hermes(module: str, function: str) -> Any:
    """Only of modules that Hermes has loaded, since its import paths move between versions.

    The plugin host starts with next to none of them, so there the module is imported.
    """
    try:
        loaded = importlib.import_module(module) if in_plugin_host() else sys.modules[module]
        return getattr(loaded, function)()
    except Exception:
        return None
