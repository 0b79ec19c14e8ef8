"""Making this machine's main repository a copy of another, without losing what it held."""

from __future__ import annotations

import os
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark import disk
from ark.copies import remotes
from ark.errors import UsageError
from ark.history.choose import choose_home
from ark.machine import homes, keyring, rejoining
from ark.machine.config import Config
from ark.machine.copy import Copy
from ark.machine.keyring import Login
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.machine.settings import Remote
from ark.onboard import providers
from ark.repository import keys
from ark.repository.repo import Repository
from ark.schedule.service import credentials_of
from ark.store.base import Location
from ark.store.registry import backend, traits
from ark.text import unique_name

DEFAULT_NAME = "offsite"


class Aside(msgspec.Struct, frozen=True):
    """An unrelated main repository, and the remotes that are copies of it."""

    folder: Path
    moved_to: Path
    key_file: Path
    remotes: dict[str, str] = {}  # URLs by name


def locate(config: Config, remote: Remote, credentials: Login | None) -> Location:
    is_main = remote.url == config.settings.repository
    return backend(config.locate(remote, credentials, prefer_given=is_main)).location


def configured_name(config: Config, url: str, endpoint: str) -> str | None:
    """Return the name of the remote at that URL, if there is one. An empty endpoint matches any."""
    known = config.settings.remotes.items()
    return next((n for n, r in known if r.url == url and endpoint in ("", r.endpoint)), None)


def name_for(config: Config, remote: Remote, wish: str = DEFAULT_NAME) -> str:
    known = configured_name(config, remote.url, remote.endpoint)
    return known or unique_name(wish, config.settings.remotes)


def plan_aside(opener: Opener, repository_id: str) -> Aside | None:
    """What stands in the way of joining that repository, if anything does."""
    main = opener.config.location()
    listing = remotes.listing_or_nothing(opener.open_store(main))
    ids = keys.repository_ids(stat.name for stat in listing)
    if not listing or repository_id in (ids or {opener.known_id()}):
        return None
    if not traits(main.url).on_disk:
        raise UsageError(
            f"The main repository {main.url} has another master key, and Ark never mixes two."
            " Nothing was changed. Unset `repository` to keep the main one on this machine."
        )
    folder = Path(os.path.realpath(main.url))
    moved_to = folder.with_name(f"{folder.name}.aside-{time.strftime('%Y%m%d-%H%M%S')}")
    old_id = min(ids, default="")
    theirs = {
        name: remote.url
        for name, remote in opener.config.settings.remotes.items()
        if opener.known_id(opener.config.location(name)) == old_id
    }
    return Aside(folder, moved_to, keyring.key_file(opener.folder, old_id), theirs)


def join(machine: Machine, source: Repository, aside: Aside | None) -> bool:
    """See that the main repository has the keys of `source`. Says whether it was started anew."""
    main, repository_id = machine.config.location(), source.key.repository_id
    if aside:
        for name in aside.remotes:
            machine.keeper.drop_remote(name)
        aside.folder.rename(aside.moved_to)
        disk.private_folder(aside.folder)  # a link may lead there
        disk.sync_folder(aside.folder.parent)
        machine.opener.forget(main)
    store = machine.opener.open_store(main)
    listing = remotes.listing_or_nothing(store)
    if not listing:
        # What this machine remembers of an earlier one here would read as missing snapshots.
        Copy(machine.opener).forget_state(repository_id)
        for identity in homes.known(machine.config.folder):
            homes.forget_runs(machine.config.folder, identity.id, repository_id)
    if not keys.repository_ids(stat.name for stat in listing):
        remotes.start_copy(source, store)
    machine.opener.remember(main, source.key)
    return not listing


def keep_main(machine: Machine, *, for_service: bool = True) -> None:
    """Write a main repository that a flag or variable named into config.toml.

    A service inherits no variable, so `for_service` also saves keys that came from AWS's own.
    """
    given, location = machine.config.settings, machine.config.location()
    if not given.repository:
        return
    has_login = traits(location.url).has_login
    with machine.keeper.edit() as document:
        for name in ("repository", "endpoint", "region") if has_login else ("repository",):
            if (value := getattr(given, name)) and document.get(name) != value:
                document[name] = value
    overrides = machine.config.overrides
    login = overrides.login if has_login and not for_service else credentials_of(location)
    if login:
        keyring.save_credentials(machine.config.folder, location, login)


def settle_in(machine: Machine, repository: Repository, home_name: str | None) -> str | None:
    """Finish `ark init`.

    Returns the name of the history that the home carries on, if it was told.
    """
    if "repository" in machine.config.overrides.flags:  # Later commands then need no flag.
        keep_main(machine, for_service=False)
    if not home_name:
        rejoining.consult(machine, repository)
        return None
    newest = choose_home(repository, home_name, "--as")
    homes.adopt(machine.config, newest.home, newest.home_name, newest.writer)
    rejoining.recall_settings(machine, newest)
    return newest.home_name


def describe_remote(
    machine: Machine, url: str, provider: str | None
) -> tuple[Remote, Login | None]:
    """Take the endpoint, region and credentials that were given as those of the remote at `url`.

    They are the main repository's too only where this command line or environment names it.
    """
    overrides, names = machine.config.overrides, ("endpoint", "region")
    given = overrides.values
    remote = providers.describe(url, given.get("endpoint", ""), given.get("region", ""), provider)
    login = overrides.login_for(remote.url)
    if remote.url == machine.config.main_url and ("repository" in given or not remote.endpoint):
        implied = {name: value for name in names if (value := getattr(remote, name))}
        flags = overrides.without(names, (), login=False).flags | implied
        machine.keeper.override(replace(overrides, flags=flags))
        return machine.config.settings.main_as_remote(remote.url), None
    if traits(remote.url).has_login and "repository" not in given:
        machine.keeper.override(overrides.without(names, names, login=False))
        main = machine.config.location()
        if keyring.load_credentials(machine.config.folder, main):
            machine.keeper.override(overrides.without(names, names, login=True))
    known = configured_name(machine.config, remote.url, remote.endpoint)
    if known and not remote.endpoint:
        remote = machine.config.settings.remotes[known]
    return remote, login
