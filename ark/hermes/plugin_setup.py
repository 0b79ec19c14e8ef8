"""Putting Ark's plugin into each profile, and taking it out."""

from __future__ import annotations

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec

from ark import disk, processes
from ark.disk import read_or_empty
from ark.errors import ArkError, NotFound
from ark.hermes import plugin_table, yamlfile
from ark.hermes.documents import Unparsable, load_json
from ark.hermes.home import Home, folder_of
from ark.text import shorten

PluginState = Literal["enabled", "disabled", "missing"]

NAME = "ark"
LINK = "link.json"  # tells the plugin how to run Ark on this machine
MANIFEST = "plugin.yaml"
SIGNATURE = b"author: ark-backup"  # other plugins are called "ark" too
SOURCE = Path(__file__).parent.parent / "plugin"
HERMES_SECONDS = 120
_FORMER_FILES = ("defence.py", "rules.py", "shell.py", "words.py")  # of the first release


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


def install(home: Home, link: PluginLink, hermes: str | None = None) -> PluginReport:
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
                _switch(home, profile, "enable", hermes)
                changed.append(profile)
        except ArkError as error:
            problems.append(ProfileProblem(profile, str(error)))
        except OSError as error:
            problems.append(ProfileProblem(profile, _cannot(target, "written", error)))
    return PluginReport(state(home), list(dict.fromkeys(changed)), problems)


def remove(home: Home, *, hermes: str | None = None) -> PluginReport:
    home.require()
    changed, problems = [], []
    for profile in home.profiles():
        target = folder(home, profile)
        if _is_ours(target) and _state(home, profile) == "enabled":
            changed.append(profile)
            try:
                _switch(home, profile, "disable", hermes)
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


def find_hermes(home: Home) -> str | None:
    scripts = "Scripts" if sys.platform == "win32" else "bin"
    beside = [home.root / "hermes-agent" / name / scripts for name in ("venv", ".venv")]
    beside += [Path(sys.executable).parent, Path.home() / ".local" / "bin"]
    return shutil.which("hermes") or shutil.which("hermes", path=os.pathsep.join(map(str, beside)))


def _files() -> dict[str, bytes]:
    """The manifest comes last: Hermes loads nothing from a folder without it."""
    paths = [p for p in SOURCE.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    paths.sort(key=lambda path: (path.name == MANIFEST, path))
    files = {path.relative_to(SOURCE).as_posix(): path.read_bytes() for path in paths}
    return files | {plugin_table.FILE: plugin_table.render()}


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


def _config(home: Home, profile: str) -> dict[str, Any] | None:
    """Return the profile's config, or None if the config does not parse."""
    try:
        return yamlfile.load(read_or_empty(home.root / folder_of(profile) / "config.yaml"))
    except Unparsable:
        return None


def _state(home: Home, profile: str) -> PluginState:
    target = folder(home, profile)
    if SIGNATURE not in read_or_empty(target / MANIFEST) or not (target / "__init__.py").is_file():
        return "missing"
    plugins = (_config(home, profile) or {}).get("plugins")

    def listed(key: str) -> bool:
        names = plugins.get(key) if isinstance(plugins, dict) else None
        return isinstance(names, list) and NAME in names

    return "enabled" if listed("enabled") and not listed("disabled") else "disabled"


def _switch(home: Home, profile: str, verb: str, hermes: str | None) -> None:
    words = ["-p", profile, "plugins", verb, NAME]
    by_hand = f"hermes {' '.join(words)}"
    if _config(home, profile) is None:  # Hermes could write its defaults over it
        raise ArkError(f"Its config.yaml does not parse. Mend that, then run: {by_hand}")
    if not (hermes := hermes or find_hermes(home)):
        raise NotFound(f"The hermes command was not found. Pass --hermes PATH, or run: {by_hand}")
    environment = {name: value for name, value in os.environ.items() if name[:4] != "ARK_"}
    environment["HERMES_HOME"] = str(home.root)
    try:
        # With no input, Hermes takes it that the plugin may not replace built-in tools.
        done = processes.run([hermes, *words], environment, HERMES_SECONDS)
    except TimeoutError:
        raise ArkError(f"Hermes did not answer. Run: {by_hand}") from None
    except OSError as error:
        raise ArkError(f"{hermes} cannot be run: {error.strerror}. Run: {by_hand}") from None
    if _state(home, profile) != f"{verb}d":
        said = (done.said or "nothing").splitlines()[-1]
        raise ArkError(f'Hermes did not {verb} it, and said "{shorten(said, 200)}". Run: {by_hand}')
