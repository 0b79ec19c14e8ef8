"""Adding, opening and removing remotes."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from ark.errors import ArkError, Damaged, Forbidden, NoRepository, Unsupported, UsageError
from ark.machine import keyring, settings
from ark.machine.machine import Known, Machine, address
from ark.machine.settings import REMOTE_NAME, Remote
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.repo import Repository, list_repository
from ark.store import (
    Abilities,
    Location,
    Stat,
    Store,
    check_endpoint,
    check_location,
    endpoint_of,
    parse_url,
    probe,
)
from ark.upkeep import health, seen
from ark.upkeep.copy import copy_keys

# Under these, a folder that is not there is a drive that is not plugged in.
_MOUNT_FOLDERS = ("/media", "/mnt", "/run/media", "/Volumes")


def add_remote(
    machine: Machine, name: str, remote: Remote, credentials: tuple[str, str] | None = None
) -> bool:
    """Join the repository there, or start a copy of the main one. Says whether it started one.

    Adding it again changes its credentials and settings. Nothing is saved unless it works.
    """
    remote = checked_remote(machine, name, remote)
    known = machine.settings.remotes.get(name)
    if not remote.endpoint and (known is None or known.endpoint):
        # AWS's own settings may have given one, which a job or a new machine would lack.
        remote = msgspec.structs.replace(remote, endpoint=endpoint_of(machine.locate(remote)))
        remote = checked_remote(machine, name, remote)
    location = machine.locate(remote)
    if credentials and location.is_s3:
        key_id, secret = credentials
        location = msgspec.structs.replace(location, access_key_id=key_id, secret_access_key=secret)
    check_location(location)
    store = machine.open_store(location)
    listing = listing_or_nothing(store)
    joined = name in machine.settings.remotes and address(location) in machine.known.repositories
    if joined and not listing:
        raise vanished(name, location)
    if location.is_s3 and (location.lock_days or not listing):
        require_abilities(location)

    key = _join(machine, store, listing) if listing else _start(machine, store)
    if credentials and location.is_s3:
        keyring.save_credentials(machine.folder, remote.url, remote.endpoint, credentials)
    machine.remember(location, key)
    defaults = msgspec.structs.asdict(Remote(""))
    fields = {k: v for k, v in msgspec.structs.asdict(remote).items() if v != defaults[k]}
    with settings.edit(machine.folder) as document:
        remotes = document.setdefault("remotes", {})
        if remotes.get(name) != fields:
            remotes[name] = fields
    machine.reload()
    if not listing:
        forget_state(machine, name, key.repository_id)
    return not listing


def checked_remote(machine: Machine, name: str, remote: Remote) -> Remote:
    if not REMOTE_NAME.fullmatch(name):
        raise UsageError(
            "A remote's name is up to 64 letters, digits, - and _. Write: ark remote add NAME URL"
        )
    url = parse_url(remote.url)
    if url.startswith("s3://"):
        endpoint = remote.endpoint and check_endpoint(remote.endpoint)
        remote = msgspec.structs.replace(remote, url=url, endpoint=endpoint)
    else:
        remote = Remote(url, lock_days=remote.lock_days, no_delete=remote.no_delete)
        _check_folder(machine, Path(url))
    place = _real_address(machine.locate(remote))
    for other in (None, *machine.settings.remotes):
        there = machine.location(other)
        if other != name and _real_address(there) == place:
            what = f"the remote {other}" if other else "the main repository"
            raise UsageError(f"{url} is {what} already. A further copy needs another place.")
        if other == name and there.url != url:
            raise UsageError(
                f"There is a remote named {name} already, at {there.url}. Choose another name,"
                f" or first run: ark remote remove {name}"
            )
    return remote


def _real_address(location: Location) -> str:
    return address(location) if location.is_s3 else os.path.realpath(location.url)


def _check_folder(machine: Machine, folder: Path) -> None:
    machine.check_apart(str(folder))
    real = Path(os.path.realpath(folder))
    for home in machine.all_homes():
        if real.is_relative_to(home.root):
            raise UsageError(f"{folder} lies inside the home {home.root}. Choose another place.")
        if home.root.is_relative_to(real):
            raise UsageError(f"{folder} holds the home. Give the remote a folder of its own.")
    main = machine.location()
    if not main.is_s3 and Path(os.path.realpath(main.url)) in real.parents:
        raise UsageError(f"{folder} lies inside the main repository. Choose another place.")
    if not folder.parent.is_dir() and any(map(folder.is_relative_to, _MOUNT_FOLDERS)):
        raise NoRepository(f"There is no folder {folder.parent}. Plug in its drive, or make it.")


def require_abilities(location: Location) -> Abilities:
    """What the store lets these credentials do, if that is enough for a remote."""
    able = probe(location)
    for ability in ("write", "list", "ranged_read"):
        if ability in able.refusals:
            raise Forbidden(able.refusals[ability])
    if location.lock_days and not able.lock:
        raise Unsupported(able.refusals["lock"])
    return able


def listing_or_nothing(store: Store) -> list[Stat]:
    """Nothing for an empty prefix or a folder yet to be made. A missing bucket is an error."""
    try:
        return list_repository(store)
    except NoRepository:
        if store.url.startswith("s3://"):
            store.create()
        return []


def _start(machine: Machine, store: Store) -> MasterKey:
    main = machine.open_for_backup()
    start_copy(main, store)
    return main.key


def start_copy(source: Repository, store: Store) -> None:
    """Make a repository with the same keys in an empty store."""
    store.create()
    with Repository(store, source.key, ()) as started:
        copy_keys(source, started)
        if not seen.key_names(started):
            raise Damaged(f"{source.store.url} has no sound key to copy. Run: ark key add")


def _join(machine: Machine, store: Store, listing: list[Stat]) -> MasterKey:
    main = machine.location()
    if expected := health.main_id(machine):
        _require_same(store, listing, expected)
        return machine.unlock(store, listing, expected)
    main_store = machine.open_store(main)
    if listing_or_nothing(main_store):
        key = machine.open(join=True).key
        _require_same(store, listing, key.repository_id)
        return key
    # This machine has no repository yet, so its main one starts as a copy of the remote.
    key = machine.unlock(store, listing)
    start_copy(machine.adopt(store, key, listing), main_store)
    machine.remember(main, key)
    return key


def _require_same(store: Store, listing: list[Stat], repository_id: str) -> None:
    ids = keys.repository_ids(stat.name for stat in listing)
    if repository_id not in ids:
        what = "another repository, with a different master key" if ids else "objects but no key"
        raise ArkError(
            f"{store.url} holds {what}, and Ark never mixes two. Nothing was changed. Choose"
            " another place; or, to carry on with the backups that are there, run: ark recover URL"
        )


def vanished(name: str, location: Location) -> NoRepository:
    first = "Check the bucket." if location.is_s3 else "Plug in or mount its drive."
    return NoRepository(
        f"The remote {name} is not at {location.url}, and Ark will not start an empty one in its"
        f" place. {first} To start anew there: ark remote remove {name}, then add it again."
    )


def open_remote(machine: Machine, name: str, main: Repository) -> Repository:
    """Freshly listed, in one request. The caller closes it."""
    location = machine.location(name)
    store = machine.open_store(location)
    known = machine.known.repositories.get(address(location))
    if not (listing := listing_or_nothing(store)):
        if known:
            raise vanished(name, location)
        if not location.is_s3:  # only written into config.toml, and it may be a bare mount point
            raise NoRepository(
                f"There is no repository at {location.url}. Plug in its drive or, to start one"
                f" there, run: ark remote add {name} URL"
            )
        start_copy(main, store)
        listing = list_repository(store)
    if known != main.key.repository_id:
        _require_same(store, listing, main.key.repository_id)
        machine.remember(location, main.key)
    return Repository(store, main.key, listing, machine.folder.cache / main.key.repository_id)


def remove_remote(machine: Machine, name: str) -> str:
    """Forget it and its credentials, and return its URL. What it holds stays."""
    location = machine.location(name)
    forget_state(machine, name, health.main_id(machine) or "")
    machine.drop_remote(name)
    still_used = {address(machine.location(other)) for other in (None, *machine.settings.remotes)}
    if address(location) not in still_used:
        if keyring.load_credentials(machine.folder, location.url, location.endpoint):
            keyring.save_credentials(machine.folder, location.url, location.endpoint, None)
        with machine.folder.edit("repositories", Known) as known:
            known.repositories.pop(address(location), None)
    return location.url


def forget_state(machine: Machine, remote: str | None, repository_id: str) -> None:
    for kind in ("copy", "seen", "stock", "locks"):
        name = seen.state_name(kind, machine, remote, repository_id)
        (machine.folder.state / f"{name}.json").unlink(missing_ok=True)
