"""Making this machine's main repository a copy of another, without losing what it held."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ark import disk
from ark.errors import UsageError
from ark.machine import homes, keyring, settings
from ark.machine.machine import Known, Machine, address
from ark.machine.settings import Remote
from ark.repository import keys
from ark.repository.repo import Repository
from ark.schedule.service import credentials_of
from ark.store import Location, check_location
from ark.upkeep import health, remotes

DEFAULT_NAME = "offsite"


@dataclass(frozen=True)
class Aside:
    """An unrelated main repository, and the remotes that are copies of it."""

    folder: Path
    moved_to: Path
    key_file: Path
    remotes: dict[str, str] = field(default_factory=dict)  # URLs by name


def locate(machine: Machine, remote: Remote, credentials: tuple[str, str] | None) -> Location:
    location = machine.locate(remote, prefer_given=remote.url == machine.settings.repository)
    if credentials and location.is_s3:
        key_id, secret = credentials
        location = msgspec.structs.replace(location, access_key_id=key_id, secret_access_key=secret)
    check_location(location)
    return location


def configured_name(machine: Machine, url: str, endpoint: str) -> str | None:
    """Of the remote at that URL, if there is one. No endpoint matches any."""
    known = machine.settings.remotes.items()
    return next((n for n, r in known if r.url == url and endpoint in ("", r.endpoint)), None)


def name_for(machine: Machine, remote: Remote, wish: str = DEFAULT_NAME) -> str:
    taken = machine.settings.remotes
    free = (
        name for n in range(1, len(taken) + 2) if (name := wish + f"-{n}" * (n > 1)) not in taken
    )
    return configured_name(machine, remote.url, remote.endpoint) or next(free)


def plan_aside(machine: Machine, repository_id: str) -> Aside | None:
    """What stands in the way of joining that repository, if anything does."""
    main = machine.location()
    listing = remotes.listing_or_nothing(machine.open_store(main))
    ids = keys.repository_ids(stat.name for stat in listing)
    if not listing or repository_id in (ids or {health.main_id(machine) or ""}):
        return None
    if main.is_s3:
        raise UsageError(
            f"The main repository {main.url} has another master key, and Ark never mixes two."
            " Nothing was changed. Unset `repository` to keep the main one on this machine."
        )
    folder = Path(os.path.realpath(main.url))
    moved_to = folder.with_name(f"{folder.name}.aside-{time.strftime('%Y%m%d-%H%M%S')}")
    old_id = min(ids, default="")
    theirs = {
        name: remote.url
        for name, remote in machine.settings.remotes.items()
        if machine.known.repositories.get(address(machine.location(name))) == old_id
    }
    return Aside(folder, moved_to, keyring.key_file(machine.folder, old_id), theirs)


def join(machine: Machine, source: Repository, aside: Aside | None) -> bool:
    """See that the main repository has the keys of `source`. Says whether it was started anew."""
    main, repository_id = machine.location(), source.key.repository_id
    if aside:
        for name in aside.remotes:
            machine.drop_remote(name)
        aside.folder.rename(aside.moved_to)
        disk.private_folder(aside.folder)  # a link may lead there
        disk.sync_folder(aside.folder.parent)
        with machine.folder.edit("repositories", Known) as known:
            known.repositories.pop(address(main), None)
    store = machine.open_store(main)
    listing = remotes.listing_or_nothing(store)
    if not listing:
        # What this machine remembers of an earlier one here would read as missing snapshots.
        remotes.forget_state(machine, None, repository_id)
        for identity in homes.known(machine.folder):
            forget_runs(machine, identity.id, repository_id)
    if not keys.repository_ids(stat.name for stat in listing):
        remotes.start_copy(source, store)
    machine.remember(main, source.key)
    return not listing


def forget_runs(machine: Machine, home_id: str, repository_id: str) -> None:
    with homes.edit_runs(machine.folder, home_id, repository_id) as runs:
        for name, value in msgspec.structs.asdict(homes.Runs()).items():
            setattr(runs, name, value)


def keep_main(machine: Machine) -> None:
    """Write a main repository that a flag or variable named into config.toml."""
    given = machine.settings
    if not given.repository:
        return
    names = ["repository"] + ["endpoint", "region"] * given.repository.startswith("s3://")
    with settings.edit(machine.folder) as document:
        for name in names:
            if (value := getattr(given, name)) and document.get(name) != value:
                document[name] = value
    location = machine.location()
    if credentials := credentials_of(location):
        keyring.save_credentials(machine.folder, location.url, location.endpoint, credentials)
