"""Passphrases and recovery keys. A change is made in the main repository, then in each remote."""

from __future__ import annotations

import os
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ark.errors import ArkError, Damaged, Missing, NotFound, Unsupported, UsageError, WrongKey
from ark.machine import homes, keyring
from ark.machine.machine import Known, Machine, address
from ark.repository import keys
from ark.repository.records import Revoke
from ark.repository.repo import Repository, list_repository
from ark.store import Location
from ark.upkeep import remotes, seen
from ark.upkeep.copy import copy_keys


@dataclass(frozen=True)
class Key:
    name: str
    kind: keys.Kind | None  # None for one that is damaged
    created: float | None
    removed: bool  # and yet stored, so that it still opens this copy

    @property
    def id(self) -> str:
        return self.name[-16:]


@dataclass
class Change:
    added: str | None = None  # ids of keys
    removed: str | None = None
    reached: list[str] = field(default_factory=list)  # names of remotes
    # By the remote's name, or None for the main repository.
    failed: dict[str | None, str] = field(default_factory=dict)
    undeletable: list[str | None] = field(default_factory=list)  # as the user declared


@dataclass(frozen=True)
class Kit:
    """It holds no storage credential."""

    recovery_key: str = field(repr=False)
    repository_id: str
    created: float
    homes: list[homes.Identity]
    places: dict[str | None, Location]
    change: Change


def list_keys(repository: Repository) -> list[Key]:
    """Oldest first."""
    found = []
    for name in seen.key_names(repository):
        removed = name in seen.revoked(repository)
        try:
            wrapped = keys.read_genuine(repository.store, repository.key, name)
            found.append(Key(name, wrapped.kind, wrapped.created, removed))
        except (Damaged, Unsupported):
            found.append(Key(name, None, None, removed))
        except Missing:
            continue
    return sorted(found, key=lambda key: (key.created or 0, key.name))


def working_keys(repository: Repository) -> list[Key]:
    return [key for key in list_keys(repository) if key.kind and not key.removed]


def add_key(machine: Machine, secret: str, kind: keys.Kind, replaces: Key | None = None) -> Change:
    with _changing(machine):
        main = machine.open()
        main.check_understood()
        main.refresh("keys")
        if len(main.stats("keys")) >= keys.MAX_KEYS:
            raise UsageError(f"A repository holds {keys.MAX_KEYS} keys at most. Remove one first.")
        name = keys.add_key(main.store, main.key, secret, kind)
        main.refresh("keys")
        if replaces:
            main.put_record(Revoke(key=replaces.name))
        return _spread(machine, Change(name[-16:], replaces.id if replaces else None))


def removable_key(repository: Repository, prefix: str) -> Key:
    """The key that the user means. The last one that works cannot be removed."""
    everything = list_keys(repository)
    matches = [key for key in everything if prefix and key.id.startswith(prefix.lower())]
    if not matches:
        raise NotFound("No key has that id. `ark key list` shows them.")
    if len(matches) > 1:
        raise UsageError(f"{prefix} starts the id of several keys. Type more of it.")
    if not any(key.kind and not key.removed and key != matches[0] for key in everything):
        raise UsageError(
            "That is the last key, and without one nothing opens the backups. Nothing was changed."
            " First add another: ark key add"
        )
    return matches[0]


def remove_key(machine: Machine, key_id: str) -> Change:
    with _changing(machine):
        main = machine.open()
        main.check_understood()
        main.refresh("keys", "records")
        key = removable_key(main, key_id)
        if not key.removed:
            main.put_record(Revoke(key=key.name))
        return _spread(machine, Change(removed=key.id))


def passphrase_to_replace(machine: Machine) -> Key | None:
    """The one that the given secret opens; else the only one, which the user may have forgotten."""
    main = machine.open()
    passphrases = {key.name: key for key in working_keys(main) if key.kind == "passphrase"}
    if keyring.given_secret() or len(passphrases) > 1:
        name = _opened_by(main, machine.secret(main.store))
        if name in passphrases:
            return passphrases[name]
    if len(passphrases) > 1:
        raise UsageError(
            "There are several passphrases. Give the one to change, not a recovery key."
        )
    return next(iter(passphrases.values()), None)


def _changing(machine: Machine) -> AbstractContextManager[None]:
    return machine.folder.lock("keys", 120, "Another Ark is changing the keys.")


def _spread(machine: Machine, change: Change) -> Change:
    main = machine.open()

    def finish(name: str | None, repository: Repository) -> None:
        seen.note(machine, name, repository)
        if change.removed and machine.location(name).no_delete:
            change.undeletable.append(name)
        elif change.removed:
            delete_revoked(repository)

    try:
        finish(None, main)
    except ArkError as error:
        change.failed[None] = str(error)
    for name in machine.settings.remotes:
        try:
            with remotes.open_remote(machine, name, main) as remote:
                remote.check_understood()
                copy_keys(main, remote)
                finish(name, remote)
            change.reached.append(name)
        except ArkError as error:
            change.failed[name] = str(error)
    return change


def delete_revoked(repository: Repository) -> None:
    """Finish the removals that the user asked for, unless no key would be left."""
    if not (names := seen.revoked(repository) & repository.listed.keys()):
        return
    if not working_keys(repository):
        raise Damaged(f"{repository.store.url} would be left with no key. Run: ark key add")
    for name in sorted(names):
        repository.store.delete(name)
        del repository.listed[name]


def _opened_by(repository: Repository, secret: str) -> str:
    names = [name for name in seen.key_names(repository) if name not in seen.revoked(repository)]
    return keys.unlock(repository.store, names, secret)[1]


def check_key(machine: Machine, remote: str | None = None) -> tuple[Key, list[Path]]:
    """Open that copy with the user's secret, never with the key file.

    Returns the key that it opened, and the files of recovery keys that it has removed.
    """
    location = machine.location(remote)
    store = machine.open_store(location)
    listing = list_repository(store)
    expected = machine.known.repositories.get(address(location), "")
    names = [stat.name for stat in listing if stat.name.startswith(f"keys/{expected}")]
    secret = machine.secret(store)
    master, name = keys.unlock(store, names, secret)
    repository = machine.adopt(store, master, listing)
    if name in seen.revoked(repository):
        with suppress(WrongKey):
            name = _opened_by(repository, secret)
    if name in seen.revoked(repository):
        raise WrongKey("That key was removed. Check another one, or make a new one: ark kit")
    wrapped = keys.read_key(store, name)

    folder, repository_id = machine.folder, master.repository_id
    files = [keyring.recovery_file(folder, repository_id), kit_file(machine, name[-16:])]
    files = [path for path in files if path.exists()]
    given = not os.environ.get("ARK_PASSPHRASE") and os.environ.get("ARK_PASSPHRASE_FILE")
    if given and any(path.samefile(Path(given).expanduser()) for path in files):
        raise UsageError(
            f"The key works, but it was read from {given}, which is lost with this machine."
            " Keep it somewhere else, and check it from there."
        )
    for path in files:
        path.unlink()
    with folder.edit("repositories", Known) as known:
        known.unchecked = [each for each in known.unchecked if each != repository_id]
    return Key(name, wrapped.kind, wrapped.created, removed=False), files


def make_kit(machine: Machine) -> Kit:
    """Adds a new recovery key. The earlier ones go on working."""
    recovery_key = keys.new_recovery_key()
    change = add_key(machine, recovery_key, "recovery")
    places = {
        name: Location(url=at.url, endpoint=at.endpoint, region=at.region, lock_days=at.lock_days)
        for name in (*machine.settings.remotes, None)
        for at in [machine.location(name)]
    }
    repository_id = machine.open().key.repository_id
    return Kit(
        recovery_key, repository_id, time.time(), homes.known(machine.folder), places, change
    )


def kit_file(machine: Machine, key_id: str) -> Path:
    """Where a kit goes that no terminal can show, until `ark key check` has its key."""
    return machine.folder.keys / f"recovery-kit-{key_id}.txt"
