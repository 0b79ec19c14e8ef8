"""The part of `ark setup` that looks at a store and connects this machine to it."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark.copies import remotes
from ark.errors import Forbidden, StoreError, UsageError
from ark.history.choose import homes_in
from ark.machine import first_use, homes
from ark.machine.config import Config, address
from ark.machine.keyring import Login
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.machine.settings import Remote
from ark.onboard import joining, providers
from ark.onboard.joining import Aside
from ark.repository.repo import Repository
from ark.schedule.service import credentials_of
from ark.store.base import Location
from ark.store.registry import backend, traits
from ark.text import unique_name


class Destination(msgspec.Struct, frozen=True):
    """A remote as it was found. Nothing of the remote is saved yet."""

    name: str
    remote: Remote
    location: Location
    existing: Repository | None  # what the remote holds already
    aside: Aside | None
    can_lock: bool = False
    notes: list[str] = []


def inspect(
    opener: Opener, remote: Remote, credentials: Login | None, lock_days: int | None
) -> Destination:
    """Try the remote, and raise if the store cannot serve or its repository cannot be opened."""
    name = joining.name_for(opener.config, remote)
    if known := opener.config.settings.remotes.get(name):
        remote = replace(known, region=remote.region or known.region)
    if lock_days is not None:
        remote = replace(remote, lock_days=lock_days)
    opener.config.check_apart(remote.url)
    location = joining.locate(opener.config, remote, credentials)
    if address(location) == address(opener.config.location()):
        raise UsageError(f"{remote.url} is the main repository. A remote needs another place.")
    store = opener.open_store(location)
    listing = remotes.listing_or_nothing(store)
    if known and not listing and opener.known_id(location):
        raise remotes.vanished(name, location)
    existing = aside = None
    if listing:
        existing = opener.adopt(store, opener.unlock(store, listing), listing)
        aside = joining.plan_aside(opener, existing.key.repository_id)
    if traits(location.url).on_disk:
        remotes.checked_remote(opener.config, name, remote)
        _require_writable(Path(location.url))
        return Destination(name, remote, location, existing, aside)

    remotes.checked_folder_here(opener.config, location)
    able = remotes.require_abilities(location)
    notes = [provider.note] if (provider := providers.provider_of(remote)) else []
    notes += backend(location).cautions()
    if not able.delete:
        remote = replace(remote, no_delete=True)
        notes.append("These credentials cannot delete. Backups work, but nothing there is freed.")
    elif able.versioning:
        notes.append(
            "The bucket keeps old versions, so what Ark prunes is freed only by a lifecycle rule"
            " that expires them."
        )
    return Destination(name, remote, location, existing, aside, able.lock, notes)


def _require_writable(folder: Path) -> None:
    """Setup makes the folder only after the user has agreed, which is too late to ask again."""
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)), folder)
    if not nearest.is_dir():
        raise StoreError(f"{nearest} is not a folder. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise Forbidden(f"You may not write to {nearest}. Choose another place.")


def connect(machine: Machine, destination: Destination | None) -> None:
    """Leave the machine with a main repository and, if one is given, the remote."""
    if destination and destination.existing:
        joining.join(machine, destination.existing, destination.aside)
    elif machine.opener.known_id():
        machine.opener.open(join=True)  # one that has vanished is an error
    else:
        first_use.init(machine, show_key=False)  # The kit carries the key, so there is one to keep.
    joining.keep_main(machine)
    if destination:
        credentials = credentials_of(destination.location)
        remotes.add_remote(machine, destination.name, destination.remote, credentials)
        if destination.existing:
            _take_free_name(machine, destination.existing)


def _take_free_name(machine: Machine, shared: Repository) -> None:
    """Two machines may have one host name, and a recovery asks for a home by its name."""
    own = first_use.register(machine, shared)
    taken = {each.home_name for each in homes_in(shared) if each.home != own.id}
    if own.name in taken and not shared.ledger.kept(own.id):
        taken |= {identity.name for identity in homes.known(machine.config.folder)}
        homes.adopt(machine.config, own.id, unique_name(own.name, taken), own.writer)


def other_homes(machine: Machine, destination: Destination | None) -> list[str]:
    """The homes in a joined repository that are not this one."""
    if not destination or not destination.existing:
        return []
    identity = machine.identity()
    found = homes_in(destination.existing)
    return [each.home_name for each in found if not identity or each.home != identity.id]


def is_exposed(config: Config) -> bool:
    """Whether there is a further or a far copy, and none that an attacker could not destroy."""
    has_copy = config.settings.remotes or not traits(config.main_url).on_disk
    return bool(has_copy) and not any(config.location(n).lock_days for n in config.copy_names)


def add_notification(machine: Machine, url: str) -> None:
    with machine.keeper.edit() as document:
        document["notify"] = [*machine.config.settings.notify, url]


def choose_search_index(machine: Machine, choice: str) -> None:
    with machine.keeper.edit() as document:
        document["search_index"] = choice
