"""Creating or joining the main repository, and giving a home its identity there."""

from __future__ import annotations

from ark import disk
from ark.errors import ArkError, NoRepository
from ark.machine import homes, keyring
from ark.machine.config import address
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.repo import Repository, list_repository
from ark.store.base import Store


def init(
    machine: Machine, passphrase: str | None = None, *, show_key: bool = True
) -> tuple[Repository, bool]:
    """Join the main repository, or create it. The second result says whether it was created.

    Without `show_key`, a new recovery key stays in its file, for the recovery kit.
    """
    opener, location = machine.opener, machine.config.location()
    machine.config.check_apart()
    store = opener.open_store(location)
    with opener.folder.lock("init", 120, "Another Ark is creating the repository."):
        try:
            listing = list_repository(store)
            keyless = not keys.repository_ids(stat.name for stat in listing)
            expected = opener.known_id() if keyless else ""
            key, created = opener.unlock(store, listing, expected), False
        except NoRepository:
            secret = passphrase or keyring.given_secret()
            key, created = _create(opener, store, secret, show_key), True
            _note_start(machine, key)  # Once it is remembered, other processes use the repository.
        opener.remember(location, key)
    if not machine.keeper.is_scratch:
        machine.keeper.remembered.read()
        machine.keeper.resolve()
    opener.opened.pop(address(location), None)
    return opener.open(), created


def _note_start(machine: Machine, key: MasterKey) -> None:
    """A default repository that is made after Ark forgot another must not pass for that one."""
    from ark.machine.rejoining import former_repository

    if machine.keeper.is_scratch or machine.config.settings.repository or not machine.opener.is_new:
        return
    if (former := former_repository(machine)) is not None:
        with machine.keeper.remembered.change() as memory:
            memory.started_over, memory.former_repository = key.repository_id, former


def _create(opener: Opener, store: Store, passphrase: str | None, show_key: bool) -> MasterKey:
    key, recovery_key = MasterKey.generate(), keys.new_recovery_key()
    store.create()
    store.list("keys")
    recovery_file = keyring.recovery_file(opener.folder, key.repository_id)
    keyring.save_key(opener.folder, key)
    if not passphrase:
        # This is written first, so that no crash leaves a repository whose secret never existed.
        disk.write_atomically(recovery_file, f"{recovery_key}\n".encode())
        with opener.folder.edit_joined() as joined:
            joined.unchecked.append(key.repository_id)
    kind: keys.KeyKind = "passphrase" if passphrase else "recovery"
    name = keys.add_key(store, key, passphrase or recovery_key, kind)
    if keys.repository_ids(stat.name for stat in store.list("keys")) != {key.repository_id}:
        store.delete(name)
        raise ArkError(f"Another machine created {store.url} just now. Run `ark init` again.")
    if passphrase:
        from ark.repository import passphrases

        if passphrases.is_weak(passphrase):
            opener.prompts.warn(passphrases.WEAK)
    elif show_key and opener.prompts.show_recovery_key:
        opener.prompts.show_recovery_key(recovery_key)
        recovery_file.unlink()
    return key


def open_for_backup(machine: Machine) -> Repository:
    """Open the main repository. On a machine that never had one, create the default."""
    machine.config.check_apart()
    if not machine.keeper.is_scratch:
        machine.keeper.remembered.note()
    if not machine.config.settings.repository and machine.opener.is_new:
        return init(machine)[0]
    return machine.opener.open(join=True)


def register(machine: Machine, repository: Repository) -> homes.Identity:
    """Return the home's identity, for a snapshot that is about to be written.

    Before a home's first snapshot in the main repository, look for backups that Ark has forgotten.
    """
    remembered = machine.keeper.remembered
    if machine.keeper.is_scratch or repository.store.url != machine.config.main_url:
        return machine.find_or_make_identity(repository)
    identity = machine.identity()
    has_history = identity is not None and bool(repository.ledger.kept(identity.id))
    if identity and has_history and identity.id in remembered.memory.consulted:
        return machine.find_or_make_identity(repository)
    from ark.machine import rejoining

    (rejoining.consult if has_history else rejoining.rejoin)(machine, repository)
    identity = machine.find_or_make_identity(repository)
    with remembered.change() as memory:
        memory.consulted = list(dict.fromkeys([*memory.consulted, identity.id]))
    return identity
