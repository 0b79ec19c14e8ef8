"""State that a home keeps outside itself: skill folders, and its memory provider's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from ark import disk
from ark.hermes import envfile
from ark.hermes.documents import json_object
from ark.hermes.home import Home, folder_of
from ark.hermes.kinds.config import ConfigFacts
from ark.hermes.layout import Why
from ark.repository import model
from ark.repository.model import join, within
from ark.text import to_os

SIGNET_ADVICE = (
    "Signet's secrets only open on the machine that wrote them, and other agents may share its"
    " workspace. Stop its daemon first; afterwards enter its secrets again, and run"
    " `signet setup --harness hermes-agent` and `signet doctor hermes`."
)
_SIGNET_SKIPPED = {
    ".daemon/pid": Why.RUNTIME,
    "runtime/pid": Why.RUNTIME,
    "memory/cache": Why.REGENERABLE,
}
_LOCAL_PROVIDERS = ("", "builtin", "holographic")

Variables = Callable[[str], str | None]


class Outside(msgspec.Struct):
    roots: dict[str, str] = {}  # place: what it is
    asked_for: set[str] = set()  # the roots that the user named, and so expects to exist
    skills: dict[str, list[str]] = {}  # by profile
    skipped: dict[str, Why] = {}
    not_covered: dict[str, str] = {}

    def outermost(self) -> list[str]:
        return model.outermost(place for place in self.roots if place.startswith("/"))

    def skill_roots(self) -> list[str]:
        return [root for roots in self.skills.values() for root in roots]


def find_outside(
    home: Home, configs: Mapping[str, ConfigFacts], include: tuple[str, ...] = ()
) -> Outside:
    """`configs` holds the facts of each profile's config item."""
    found = Outside()
    for path in include:
        found.roots[place := home.place(os.path.expanduser(path))] = "included in config.toml"
        found.asked_for.add(place)
    for profile, facts in configs.items():
        entries, provider = facts.get("external_dirs", ()), facts.get("provider", "")
        if not entries and provider in _LOCAL_PROVIDERS:
            continue
        folder = home.path(folder_of(profile))
        variables = _variables(folder)
        for entry in entries:
            place = home.place(folder / _expand(to_os(entry), variables))
            if place and not within(place, join(folder_of(profile), "skills")):
                found.roots[place] = "skills.external_dirs"
                found.asked_for.add(place)
                found.skills.setdefault(profile, []).append(place)
        if provider == "signet":
            _add_signet(home, variables, found)
        elif provider in ("honcho", "hindsight", "openviking"):
            found.roots[f"/~/.{provider}"] = f"{provider}'s folder"
            if provider == "openviking" and (named := variables("OPENVIKING_CLI_CONFIG_FILE")):
                found.roots[home.place(_expand(named, variables))] = "openviking's settings"
            found.not_covered[provider] = "memories that it keeps on a server or in PostgreSQL"
        elif provider not in _LOCAL_PROVIDERS:
            found.not_covered[provider] = "what this memory provider keeps outside the home"
    return found


def _variables(folder: Path) -> Variables:
    """Look variables up as that profile's Hermes does, where .env overrides the environment."""
    data = disk.read_or_empty(folder / ".env")
    inherited = {**os.environ, "HERMES_HOME": str(folder)}

    def variable(name: str) -> str | None:
        value = envfile.lookup(data, name)
        return inherited.get(name) if value is None else value

    return variable


def _expand(text: str, variables: Variables) -> str:
    def expanded(found: re.Match[str]) -> str:
        value = variables(found[1] or found[2])
        return found[0] if value is None else value

    text = re.sub(r"\$\{(\w+)\}|\$(\w+)", expanded, text.strip())
    return os.path.expanduser(text.replace("\0", ""))


def _add_signet(home: Home, variables: Variables, found: Outside) -> None:
    url = variables("SIGNET_DAEMON_URL")
    if url and not re.match(r"\w+://(127\.|localhost|\[::1\])", url):
        found.not_covered["signet"] = "its daemon runs on another host"
        return
    choice = Path.home() / ".config/signet/workspace.json"
    named = variables("SIGNET_PATH") or json_object(choice).get("workspace") or "~/.agents"
    workspace = Path(_expand(str(named), variables))
    place = home.place(workspace)
    found.roots[place] = "Signet's workspace"
    found.roots[home.place(choice)] = "Signet's choice of workspace"
    layout = json_object(workspace / "workspace-layout.json")
    skipped = _SIGNET_SKIPPED | ({"cache": Why.REGENERABLE} if layout.get("version") == 2 else {})
    found.skipped |= {join(place, inner): why for inner, why in skipped.items()}
    overrides = layout.get("overrides")
    for moved in overrides.values() if isinstance(overrides, dict) else ():
        if isinstance(moved, str) and moved:
            place = home.place(workspace / _expand(moved, variables))
            found.roots[place] = "part of Signet's workspace"
    found.not_covered["signet"] = "the key to its secrets, which stays with this machine"
