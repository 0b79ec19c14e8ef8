"""Putting Ark's plugin into each profile, and taking it out."""

from __future__ import annotations

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec

from ark import disk
from ark.disk import read_or_empty
from ark.errors import ArkError
from ark.hermes import desktop_bundle, plugin_table, yamlfile
from ark.hermes.documents import Unparsable, load_json
from ark.hermes.home import Home, folder_of

PluginState = Literal["enabled", "disabled", "missing"]

NAME = "ark"
LINK = "link.json"  # tells the plugin how to run Ark on this machine
MANIFEST = "plugin.yaml"
SIGNATURE = b"author: ark-backup"  # other plugins are called "ark" too
SOURCE = Path(__file__).parent.parent / "plugin"
MANAGED = ".managed"  # Where this file is, Hermes itself refuses to write its config.
_FORMER_FILES = (  # of the first release
    *("defence.py", "rules.py", "shell.py", "words.py"),
    *("dashboard/kit.js", "dashboard/losses.js", "dashboard/timeline.js"),
)


class ProfileProblem(msgspec.Struct, frozen=True):
    profile: str
    message: str


class PluginReport(msgspec.Struct, frozen=True):
    profiles: dict[str, PluginState]
    changed: list[str]
    problems: list[ProfileProblem]


def folder(home: Home, profile: str) -> Path:
    return home.root / folder_of(profile) / "plugins" / NAME


def state(home: Home) -> dict[str, PluginState]:
    return {profile: _state(home, profile) for profile in home.profiles()}


def is_current(home: Home, profile: str) -> bool:
    """Whether the profile holds this Ark's own files."""
    return not _stale(folder(home, profile), _files())


def has_hooks(home: Home, profile: str) -> bool:
    """Whether the profile's copy can guard tool calls without middleware."""
    return b"transform_tool_result" in read_or_empty(folder(home, profile) / MANIFEST)


def read_link(home: Home, profile: str) -> dict[str, Any]:
    with suppress(Unparsable):
        if isinstance(link := load_json(read_or_empty(folder(home, profile) / LINK)), dict):
            return link
    return {}


class PluginLink(TypedDict):
    """What the plugin reads from link.json. That file lies in the home, and holds no secret."""

    command: list[str]
    environment: dict[str, str]
    folder: str
    config_file: str
    guarded: list[str]  # the folders that the agent may not touch
    repository: str  # This shows that there were backups, should Ark's folder be lost.


def install(home: Home, link: PluginLink) -> PluginReport:
    """One profile's failure does not stop the others."""
    home.require()
    files = {LINK: json.dumps(link, indent=2).encode() + b"\n", **_files()}
    changed, problems = [], []
    for profile in home.profiles():
        target = folder(home, profile)
        try:
            if _is_foreign(target):
                raise ArkError(f"{target} is another plugin. Move it away, and try again.")
            if _write(target, files):
                changed.append(profile)
            if _state(home, profile) != "enabled":
                _switch(home, profile, enabled=True)
                changed.append(profile)
        except ArkError as error:
            problems.append(ProfileProblem(profile, str(error)))
        except OSError as error:
            problems.append(ProfileProblem(profile, _cannot(target, "written", error)))
    return PluginReport(state(home), list(dict.fromkeys(changed)), problems)


def remove(home: Home) -> PluginReport:
    home.require()
    changed, problems = [], []
    for profile in home.profiles():
        target = folder(home, profile)
        if _is_ours(target) and _state(home, profile) == "enabled":
            changed.append(profile)
            try:
                _switch(home, profile, enabled=False)
            except ArkError:
                continue  # Hermes ignores a name in its list that has no files
    for profile in home.profiles():  # afterwards, since profiles may share a linked folder
        target = folder(home, profile)
        try:
            if _is_ours(target):
                target.unlink() if target.is_symlink() else shutil.rmtree(target)
                changed.append(profile)
        except OSError as error:
            problems.append(ProfileProblem(profile, _cannot(target, "removed", error)))
    return PluginReport(state(home), list(dict.fromkeys(changed)), problems)


def _cannot(target: Path, verb: str, error: OSError) -> str:
    return f"{target} cannot be {verb}: {error.strerror}."


def _files() -> dict[str, bytes]:
    """The manifest comes last: Hermes loads nothing from a folder without it."""
    paths = [p for p in SOURCE.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    paths.sort(key=lambda path: (path.name == MANIFEST, path))
    files = {path.relative_to(SOURCE).as_posix(): path.read_bytes() for path in paths}
    files[plugin_table.FILE] = plugin_table.render()
    return {desktop_bundle.FILE: desktop_bundle.render(files), **files}


def _is_ours(target: Path) -> bool:
    manifest, link = read_or_empty(target / MANIFEST), read_or_empty(target / LINK)
    return SIGNATURE in manifest or b'"guarded"' in link


def _is_foreign(target: Path) -> bool:
    if _is_ours(target) or not os.path.lexists(target):
        return False
    return not target.is_dir() or any(path.name != "__pycache__" for path in target.iterdir())


def _stale(target: Path, files: dict[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in files.items() if read_or_empty(target / name) != data}


def _write(target: Path, files: dict[str, bytes]) -> bool:
    for name, data in (stale := _stale(target, files)).items():
        disk.private_folder((target / name).parent)
        disk.write_atomically(target / name, data, 0o600 if name == LINK else 0o644)
    for name in _FORMER_FILES:
        (target / name).unlink(missing_ok=True)
    return bool(stale)


def hermes_settings(home: Home, profile: str) -> dict[str, Any]:
    """Return the `plugins` section of the profile's config. One that does not parse has none."""
    with suppress(Unparsable):
        config = yamlfile.load(read_or_empty(home.root / folder_of(profile) / "config.yaml"))
        if isinstance(plugins := config.get("plugins"), dict):
            return plugins
    return {}


def _state(home: Home, profile: str) -> PluginState:
    target = folder(home, profile)
    if SIGNATURE not in read_or_empty(target / MANIFEST) or not (target / "__init__.py").is_file():
        return "missing"
    plugins = hermes_settings(home, profile)

    def listed(key: str) -> bool:
        names = plugins.get(key)
        return isinstance(names, list) and NAME in names

    return "enabled" if listed("enabled") and not listed("disabled") else "disabled"


def _switch(home: Home, profile: str, *, enabled: bool) -> None:
    """Edit the lists of plugins in config.yaml, and leave every other line as it is.

    Hermes's own command drops the file's comments. After 0.19 it also rebuilds Hermes's
    environment, with downloads, which a plugin that has no dependencies does not need.
    """
    from ark.hermes import yamledit, yamltree  # Only an edit pays for importing ruamel.yaml.

    place = home.root / folder_of(profile)
    path = Path(os.path.realpath(place / "config.yaml"))
    by_hand = f"list {NAME} under plugins.enabled, and not under plugins.disabled"
    if (home.root / MANAGED).exists() or (place / MANAGED).exists():
        raise ArkError(
            f"A package manager, such as Nix, writes {path}. In its settings, {by_hand}."
        )
    try:
        data, mode = b"", 0o600
        with suppress(FileNotFoundError):
            data, mode = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
        config = yamlfile.load(data)
        wanted = config | {"plugins": _switched(config.get("plugins") or {}, enabled)}
        document = yamltree.Document(data, config)
        edited = yamledit.rewritten(document, wanted, document, data)
        disk.write_atomically(path, edited, mode)
        disk.match_owner(path, path.parent)
    except Unparsable as error:
        raise ArkError(f"Ark cannot edit {path}, as {error}. Mend that, or {by_hand}.") from None
    except OSError as error:
        raise ArkError(f"{_cannot(path, 'edited', error)} In that file, {by_hand}.") from None


def _switched(plugins: object, enabled: bool) -> dict[str, Any]:
    if not isinstance(plugins, dict):
        raise Unparsable("plugins is not a mapping of keys")
    switched = dict(plugins)
    for key, is_listed in (("enabled", enabled), ("disabled", False)):
        names = plugins.get(key) or []
        if not isinstance(names, list):
            raise Unparsable(f"plugins.{key} is not a list")
        if (NAME in names) != is_listed:
            switched[key] = [*names, NAME] if is_listed else [n for n in names if n != NAME]
    return switched
