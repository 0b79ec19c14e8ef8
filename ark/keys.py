"""Passphrases and recovery keys. A change is made in the main repository, then in each remote."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ark.copies import expected_objects, remotes
from ark.copies.key_objects import Key, delete_revoked, list_keys, working_keys
from ark.copies.transfer import copy_keys
from ark.errors import ArkError, NotFound, UsageError, WrongKey
from ark.machine import homes, keyring
from ark.machine.copy import Copy, all_copies
from ark.machine.folder import ArkFolder
from ark.machine.opener import Opener
from ark.repository import keys
from ark.repository.records import Revoke
from ark.repository.repo import Repository, list_repository
from ark.store.base import Location


class KeyChange(msgspec.Struct):
    added: str | None = None  # ids of keys
    removed: str | None = None
    reached: list[str] = []  # names of remotes
    failed: dict[str | None, str] = {}  # by the remote's name, or None for the main repository
    undeletable: list[str | None] = []  # as the user declared

    @property
    def not_reached(self) -> list[dict[str, str | None]]:
        return [{"remote": name, "message": why} for name, why in self.failed.items()]


@dataclass(frozen=True)
class Kit:
    """The facts on a recovery kit. A kit holds no storage credential."""

    recovery_key: str = field(repr=False)
    repository_id: str
    created: float
    homes: list[homes.Identity]
    places: dict[str | None, Location]
    change: KeyChange


def add_key(
    opener: Opener, secret: str, kind: keys.KeyKind, replaces: Key | None = None
) -> KeyChange:
    with _changing(opener) as main:
        if len(main.stats("keys")) >= keys.MAX_KEYS:
            raise UsageError(f"A repository holds {keys.MAX_KEYS} keys at most. Remove one first.")
        name = keys.add_key(main.store, main.key, secret, kind)
        main.refresh("keys")
        if replaces:
            main.put_record(Revoke(key=replaces.name))
        return _spread(opener, KeyChange(name[-16:], replaces.id if replaces else None))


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


def remove_key(opener: Opener, key_id: str) -> KeyChange:
    with _changing(opener) as main:
        main.refresh("records")
        key = removable_key(main, key_id)
        if not key.removed:
            main.put_record(Revoke(key=key.name))
        return _spread(opener, KeyChange(removed=key.id))


def passphrase_to_replace(opener: Opener) -> Key | None:
    """Choose the passphrase that the given secret opens, or else the only one, which may be
    forgotten.
    """
    main = opener.open()
    passphrases = {key.name: key for key in working_keys(main) if key.kind == "passphrase"}
    if keyring.given_secret() or len(passphrases) > 1:
        name = _opened_by(main, opener.secret(main.store))
        if name in passphrases:
            return passphrases[name]
    if len(passphrases) > 1:
        raise UsageError(
            "There are several passphrases. Give the one to change, not a recovery key."
        )
    return next(iter(passphrases.values()), None)


@contextmanager
def _changing(opener: Opener) -> Iterator[Repository]:
    """Yield the main repository with a fresh listing of keys, which no other Ark here changes."""
    with opener.folder.lock("keys", 120, "Another Ark is changing the keys."):
        main = opener.open()
        main.check_understood()
        main.refresh("keys")
        yield main


def _spread(opener: Opener, change: KeyChange) -> KeyChange:
    main = opener.open()

    def finish(copy: Copy, repository: Repository) -> None:
        expected_objects.note(copy, repository)
        if change.removed and copy.location.no_delete:
            change.undeletable.append(copy.name)
        elif change.removed:
            delete_revoked(repository)

    for copy in all_copies(opener):
        try:
            if copy.name is None:
                finish(copy, main)
                continue
            with remotes.open_remote(copy, main) as remote:
                remote.check_understood()
                copy_keys(main, remote)
                finish(copy, remote)
            change.reached.append(copy.name)
        except ArkError as error:
            change.failed[copy.name] = str(error)
    return change


def _opened_by(repository: Repository, secret: str) -> str:
    return keys.unlock(repository.store, sorted(repository.standing_keys()), secret)[1]


def check_key(opener: Opener, remote: str | None = None) -> tuple[Key, list[Path]]:
    """Open that copy with the user's secret, never with the key file.

    Returns the key that it opened, and the files of recovery keys that it has removed.
    """
    location = opener.config.location(remote)
    store = opener.open_store(location)
    listing = list_repository(store)
    expected = opener.known_id(location)
    names = [stat.name for stat in listing if stat.name.startswith(f"keys/{expected}")]
    secret = opener.secret(store)
    master, name = keys.unlock(store, names, secret)
    repository = opener.adopt(store, master, listing)
    if name in repository.revoked():
        with suppress(WrongKey):
            name = _opened_by(repository, secret)
    if name in repository.revoked():
        raise WrongKey("That key was removed. Check another one, or make a new one: ark kit")
    wrapped = keys.read_key(store, name)

    folder, repository_id = opener.folder, master.repository_id
    files = [keyring.recovery_file(folder, repository_id), kit_file(opener.folder, name[-16:])]
    files = [path for path in files if path.exists()]
    given = not os.environ.get("ARK_PASSPHRASE") and os.environ.get("ARK_PASSPHRASE_FILE")
    if given and any(path.samefile(Path(given).expanduser()) for path in files):
        raise UsageError(
            f"The key works, but it was read from {given}, which is lost with this machine."
            " Keep it somewhere else, and check it from there."
        )
    for path in files:
        path.unlink()
    with folder.edit_joined() as known:
        known.unchecked = [each for each in known.unchecked if each != repository_id]
    return Key(name, wrapped.kind, wrapped.created, removed=False), files


def make_kit(opener: Opener) -> Kit:
    """Adds a new recovery key. The earlier ones go on working."""
    recovery_key = keys.new_recovery_key()
    return kit_for(opener, recovery_key, add_key(opener, recovery_key, "recovery"))


def kit_for(opener: Opener, recovery_key: str, change: KeyChange) -> Kit:
    places = {
        name: Location(url=at.url, endpoint=at.endpoint, region=at.region, lock_days=at.lock_days)
        for name in (*opener.config.settings.remotes, None)
        for at in [opener.config.location(name)]
    }
    repository_id, known = opener.open().key.repository_id, homes.known(opener.folder)
    return Kit(recovery_key, repository_id, opener.config.now(), known, places, change)


def kit_file(folder: ArkFolder, key_id: str) -> Path:
    """Where a kit goes that no terminal can show, until `ark key check` has its key."""
    return folder.keys / f"recovery-kit-{key_id}.txt"
