"""Whether the plugin that the user installed is still there, current, and leads to this Ark."""

from __future__ import annotations

import os

import msgspec

from ark.hermes import plugin_setup
from ark.machine.config import Config
from ark.text import from_os, some


class _Installed(msgspec.Struct):
    """Kept outside the home, so that a plugin which vanished differs from one that was removed."""

    homes: list[str] = []


def plugin_warnings(config: Config) -> list[str]:
    """What keeps a plugin that the user installed, or recovered with the home, from working."""
    home, fix = config.home, "Run: ark plugin install"
    states = plugin_setup.state(home)
    enabled = [name for name, how in states.items() if how == "enabled"]
    warnings = []
    if from_os(str(home.root)) in config.folder.load("plugin", _Installed).homes:
        for bad, word in (("disabled", "disabled"), ("missing", "not installed")):
            if names := [name for name, how in states.items() if how == bad]:
                warnings.append(
                    f"The Hermes plugin is {word} in {_profiles(names)}, so changes there get no"
                    f" checkpoint. {fix}"
                )
    if names := [name for name in enabled if not _leads_here(config, name)]:
        warnings.append(
            f"The Hermes plugin in {_profiles(names)} was set up for another Ark or machine. {fix}"
        )
    elif names := [name for name in enabled if not plugin_setup.is_current(home, name)]:
        warnings.append(f"The Hermes plugin in {_profiles(names)} is out of date or edited. {fix}")
    return warnings


def _profiles(names: list[str]) -> str:
    return f"profile{'s' * (len(names) > 1)} {some(names)}"


def _leads_here(config: Config, profile: str) -> bool:
    link = plugin_setup.read_link(config.home, profile)
    words = link.get("command")
    runs = isinstance(words, list) and bool(words) and os.path.exists(str(words[0]))
    return runs and link.get("folder") == str(config.folder.data)


def note_wanted(config: Config, wanted: bool) -> None:
    root = from_os(str(config.home.root))
    with config.folder.edit("plugin", _Installed) as state:
        state.homes = [path for path in state.homes if path != root] + [root] * wanted
