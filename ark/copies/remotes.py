"""Adding, opening and removing remotes."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark.copies import copy_status
from ark.copies.transfer import copy_keys
from ark.errors import ArkError, Damaged, Forbidden, NoRepository, Unsupported, UsageError
from ark.machine import config_file, first_use, keyring
from ark.machine.config import Config, address
from ark.machine.copy import Copy, all_copies
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.machine.settings import REMOTE_NAME, Remote
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.repo import Repository, list_repository
from ark.store.address import check_endpoint, parse_url
from ark.store.base import Location, Stat, Store
from ark.store.probing import Abilities, probe
from ark.store.registry import backend, open_store, traits

# Under these, a folder that is not there is a drive that is not plugged in.
_MOUNT_FOLDERS = ("/media", "/mnt", "/run/media", "/Volumes")


def add_remote(
    machine: Machine, name: str, remote: Remote, credentials: tuple[str, str] | None = None
) -> bool:
    """Join the repository there, or start a copy of the main one. Says whether it started one.

    Adding it again changes its credentials and settings. Nothing is saved unless it works.
    """
    remote = checked_remote(machine.config, name, remote)
    known = machine.config.settings.remotes.get(name)
    if not remote.endpoint and (known is None or known.endpoint):
        # AWS's own settings may have given one, which a job or a new machine would lack.
        remote = replace(remote, endpoint=backend(machine.config.locate(remote)).endpoint())
        remote = checked_remote(machine.config, name, remote)
    location = machine.config.locate(remote, credentials)
    store = machine.opener.open_store(location)
    listing = listing_or_nothing(store)
    folder = checked_folder_here(machine.config, location)
    joined = name in machine.config.settings.remotes and machine.opener.known_id(location)
    if joined and not listing:
        raise vanished(name, location)
    if not traits(location.url).on_disk and (location.lock_days or not listing):
        require_abilities(location)

    key = _join(machine.opener, store, listing) if listing else _start(machine, store)
    if credentials and traits(location.url).has_login:
        keyring.save_credentials(machine.config.folder, remote, credentials)
    if traits(location.url).has_password:
        login = location.user or "", location.password or ""
        keyring.save_credentials(machine.config.folder, remote, login)
    machine.opener.remember(location, key)
    defaults = msgspec.structs.asdict(Remote(""))
    fields = {k: v for k, v in msgspec.structs.asdict(remote).items() if v != defaults[k]}
    with machine.keeper.edit() as document:
        remotes = document.setdefault("remotes", {})
        if remotes.get(name) != fields:
            remotes[name] = fields
    if not listing:
        Copy(machine.opener, name).forget_state(key.repository_id)
    if folder:
        with copy_status.edit(Copy(machine.opener, name), key.repository_id) as state:
            state.folder = folder
    return not listing


def checked_remote(config: Config, name: str, remote: Remote) -> Remote:
    if not REMOTE_NAME.fullmatch(name):
        raise UsageError(
            "A remote's name is up to 64 letters, digits, - and _. Write: ark remote add NAME URL"
        )
    url = parse_url(remote.url)
    if traits(url).has_login:
        endpoint = remote.endpoint and check_endpoint(remote.endpoint)
        remote = replace(remote, url=url, endpoint=endpoint)
    else:
        remote = Remote(url, lock_days=remote.lock_days, no_delete=remote.no_delete)
    if traits(url).on_disk:
        _check_folder(config, Path(url))
    place = _real_address(config.locate(remote))
    for other in config.copy_names:
        there = config.location(other)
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
    return os.path.realpath(location.url) if traits(location.url).on_disk else address(location)


def checked_folder_here(config: Config, location: Location) -> str:
    """An address may stand for a folder on this machine, which must then suit a remote too."""
    if folder := backend(location).folder_here():
        _check_folder(config, Path(folder))
    return folder


def _check_folder(config: Config, folder: Path) -> None:
    config.check_apart(str(folder))
    real = Path(os.path.realpath(folder))
    for home in config.all_homes():
        if real.is_relative_to(home.root):
            raise UsageError(f"{folder} lies inside the home {home.root}. Choose another place.")
        if home.root.is_relative_to(real):
            raise UsageError(f"{folder} holds the home. Give the remote a folder of its own.")
    main = config.location()
    if traits(main.url).on_disk and Path(os.path.realpath(main.url)) in real.parents:
        raise UsageError(f"{folder} lies inside the main repository. Choose another place.")
    if not folder.parent.is_dir() and any(map(folder.is_relative_to, _MOUNT_FOLDERS)):
        raise NoRepository(f"There is no folder {folder.parent}. Plug in its drive, or make it.")


def require_abilities(location: Location) -> Abilities:
    """Try what the store lets the credentials do, and raise if that is not enough for a remote."""
    if traits(location.url).makes_folder:
        open_store(location).create()
    able = probe(location)
    for ability in ("write", "list", "ranged_read"):
        if ability in able.refusals:
            raise Forbidden(able.refusals[ability])
    if location.lock_days and not able.lock:
        raise Unsupported(able.refusals["lock"])
    return able


def listing_or_nothing(store: Store) -> list[Stat]:
    """List the repository.

    An empty prefix or unmade folder lists nothing; a missing bucket raises.
    """
    try:
        return list_repository(store)
    except NoRepository:
        if not traits(store.url).makes_folder:
            store.create()
        return []


def _start(machine: Machine, store: Store) -> MasterKey:
    main = first_use.open_for_backup(machine)
    start_copy(main, store)
    return main.key


def start_copy(source: Repository, store: Store) -> None:
    """Make a repository with the same keys in an empty store."""
    store.create()
    with Repository(store, source.key, (), clock=source.now) as started:
        copy_keys(source, started)
        if not started.key_names():
            raise Damaged(f"{source.store.url} has no sound key to copy. Run: ark key add")


def _join(opener: Opener, store: Store, listing: list[Stat]) -> MasterKey:
    main = opener.config.location()
    if expected := opener.known_id():
        _require_same(store, listing, expected)
        return opener.unlock(store, listing, expected)
    main_store = opener.open_store(main)
    if listing_or_nothing(main_store):
        key = opener.open(join=True).key
        _require_same(store, listing, key.repository_id)
        return key
    # This machine has no repository yet, so its main one starts as a copy of the remote.
    key = opener.unlock(store, listing)
    start_copy(opener.adopt(store, key, listing), main_store)
    opener.remember(main, key)
    return key


def _require_same(store: Store, listing: list[Stat], repository_id: str) -> None:
    ids = keys.repository_ids(stat.name for stat in listing)
    if repository_id not in ids:
        what = "another repository, with a different master key" if ids else "objects but no key"
        raise ArkError(
            f"{store.url} holds {what}, and Ark never mixes two. Nothing was changed. Choose"
            " another place; or, to carry on with the backups that are there, run: ark recover URL"
        )


def vanished(name: str | None, location: Location) -> NoRepository:
    kind = traits(location.url)
    elsewhere = "Check that its disk is mounted." if kind.makes_folder else "Check the bucket."
    first = "Plug in or mount its drive." if kind.on_disk else elsewhere
    return NoRepository(
        f"The remote {name} is not at {location.url}, and Ark will not start an empty one in its"
        f" place. {first} To start anew there: ark remote remove {name}, then add it again."
    )


def open_remote(copy: Copy, main: Repository) -> Repository:
    """Open a remote with a fresh listing, in one request. The caller closes the result."""
    name, location, store = copy.name, copy.location, copy.store()
    known = copy.opener.known_id(location)
    if not (listing := listing_or_nothing(store)):
        if known:
            raise vanished(name, location)
        # A folder that was only written into config.toml may be a bare mount point.
        if traits(location.url).on_disk:
            raise NoRepository(
                f"There is no repository at {location.url}. Plug in its drive or, to start one"
                f" there, run: ark remote add {name} URL"
            )
        start_copy(main, store)
        listing = list_repository(store)
    if known != main.key.repository_id:
        _require_same(store, listing, main.key.repository_id)
        copy.opener.remember(location, main.key)
    return copy.opener.cached(store, main.key, listing)


def remove_remote(machine: Machine, name: str) -> str:
    """Forget the remote and its credentials, and return its URL. The backups there stay."""
    location, folder = machine.config.location(name), machine.config.folder
    Copy(machine.opener, name).forget_state(machine.opener.known_id())
    machine.keeper.drop_remote(name)
    if all(address(copy.location) != address(location) for copy in all_copies(machine.opener)):
        if keyring.load_credentials(folder, location):
            keyring.save_credentials(folder, location, None)
        machine.opener.forget(location)
    return location.url


def keep_overrides_from_main(machine: Machine) -> None:
    """`ark remote add` is given a remote's settings.

    A joined main repository keeps its saved ones.
    """
    config = machine.config
    saved = config_file.check(machine.keeper.remembered.written, config.folder.config_file)
    main = config.locate(saved.main_as_remote(config.main_url))
    if traits(main.url).has_login and machine.opener.known_id(main):
        names = ("endpoint", "region")
        has_own = bool(keyring.load_credentials(config.folder, main))
        variables = names if saved.region else names[:1]
        machine.keeper.override(config.overrides.without(names, variables, login=has_own))
