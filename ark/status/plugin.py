"""Whether the plugin that the user installed is still there, current, and leads to this Ark."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ark.disk import read_or_empty
from ark.hermes import plugin_setup
from ark.history.calls import notes_folder
from ark.machine.config import Config
from ark.text import from_os, some

# Before a call, the plugin may wait 5 s for Ark to be found, and twice 10 s for checkpoints.
LONGEST_HOOK_SECONDS = 25


class _Running(msgspec.Struct):
    """What the plugin noted of the Hermes that it last ran in."""

    middleware: bool = True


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
    if names := [name for name in enabled if not plugin_setup.read_link(home, name)]:
        warnings.append(
            f"The Hermes plugin in {_profiles(names)} is not linked to this Ark, so it works only"
            f" if Hermes finds ark on its PATH, with backups in the default folder. {fix}"
        )
    elif names := [name for name in enabled if not _leads_here(config, name)]:
        warnings.append(
            f"The Hermes plugin in {_profiles(names)} was set up for another Ark or machine. {fix}"
        )
    elif names := [name for name in enabled if not plugin_setup.is_current(home, name)]:
        warnings.append(f"The Hermes plugin in {_profiles(names)} is out of date or edited. {fix}")
    warnings += _host_warnings(config, enabled)
    if enabled and not _running(config).middleware:
        warnings.append(
            "This Hermes is too old to let the plugin answer a call to its memory tool, so the"
            " agent hears of lost memory only after its next other call. Update Hermes."
        )
    return warnings


def _host_warnings(config: Config, enabled: list[str]) -> Iterator[str]:
    """What `plugins.isolation: host`, which runs plugins in a child process, keeps from working."""
    settings = {name: plugin_setup.hermes_settings(config.home, name) for name in enabled}
    hosted = [n for n in enabled if str(settings[n].get("isolation")).strip().lower() == "host"]

    def in_host(names: list[str]) -> str:
        return f"Hermes runs the plugin in its plugin host in {_profiles(names)}"

    if names := [name for name in hosted if not plugin_setup.has_hooks(config.home, name)]:
        yield (
            f"{in_host(names)}, where this copy of it has no wipe guard. Run: ark plugin install"
        )
    if names := [name for name in hosted if _has_launcher(settings[name].get("host"))]:
        yield (
            f"{in_host(names)}, under plugins.host.launcher. If that is a sandbox without Ark's"
            " folder, there are no checkpoints and no wipe guard. To see, send /ark in a chat."
        )
    if names := [n for n in hosted if _is_short(settings[n].get("hook_callback_timeout"))]:
        yield (
            f"{in_host(names)}, where a slow checkpoint blocks the tool or loses its warning. Set"
            f" plugins.hook_callback_timeout to {LONGEST_HOOK_SECONDS} or more."
        )
    if hosted and config.settings.shared_chats != "all":
        yield (
            f"{in_host(hosted)}, where every chat counts as shared. With your shared_chats"
            " setting, only /ark status works there."
        )


def _has_launcher(host: object) -> bool:
    return isinstance(host, dict) and bool(host.get("launcher"))


def _is_short(seconds: object) -> bool:
    return isinstance(seconds, int | float) and 0 < seconds < LONGEST_HOOK_SECONDS


def _running(config: Config) -> _Running:
    with suppress(OSError, msgspec.MsgspecError, UnicodeError, RecursionError):
        noted = read_or_empty(notes_folder(config) / "running.json", 2**16)
        return msgspec.json.decode(noted, type=_Running)
    return _Running()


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
