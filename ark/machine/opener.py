"""Opening and creating repositories, with the keys and secrets that this takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ark import debug, disk
from ark.errors import ArkError, Damaged, NoRepository, UsageError
from ark.machine import keyring
from ark.machine.config import Config, address
from ark.machine.keeper import Keeper
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.repo import Repository, list_repository
from ark.store.base import Location, Stat, Store


class Prompts(NamedTuple):
    """How the library reaches the user. The first two are None where there is no terminal."""

    ask_secret: Callable[[str], str] | None = None
    show_recovery_key: Callable[[str], None] | None = None
    warn: Callable[[str], None] = lambda message: None


class Opener(ExitStack):
    """Opens each repository once, and closes them all at its own end."""

    def __init__(
        self, keeper: Keeper, prompts: Prompts, open_store: Callable[[Location], Store]
    ) -> None:
        super().__init__()
        self._keeper, self.prompts, self.open_store = keeper, prompts, open_store
        self.folder = keeper.folder
        self.opened: dict[str, Repository] = {}  # by address

    @property
    def config(self) -> Config:
        return self._keeper.config

    @property
    def is_new(self) -> bool:
        """Whether this machine has never created or joined a repository."""
        return not self.folder.joined().repositories

    def known_id(self, location: Location | None = None) -> str:
        """Return the id of the repository that was joined there, by default the main one, or ""."""
        name = address(location or self.config.location())
        return self.folder.joined().repositories.get(name, "")

    def open(self, remote: str | None = None, *, join: bool = False) -> Repository:
        """Open the named remote or the main repository.

        `join` keeps its key for unattended runs.
        """
        location = self.config.location(remote)
        if (name := address(location)) not in self.opened:
            expected = self.known_id(location) or (self.known_id() if remote else "")
            store = self.open_store(location)
            try:
                listing = list_repository(store)
            except NoRepository as error:
                if self.is_new and not self.config.settings.repository and remote is None:
                    raise NoRepository(
                        "This machine has no repository yet. Start one with `ark setup` or"
                        " `ark init`, or bring back your backups with `ark recover URL`."
                    ) from error
                if not self.known_id(location):
                    raise
                raise NoRepository(
                    f"The repository at {location.url} has vanished. Ark will not start an empty"
                    " one in its place. Plug in or mount its drive, or bring it back from a remote"
                    " with `ark recover`; `ark init` starts anew."
                ) from error
            with debug.timed("open", remote=bool(remote), objects=len(listing)):
                key = self.unlock(store, listing, expected)
                self.opened[name] = self.adopt(store, key, listing)
            self.opened[name].fallbacks = lambda: self._other_copies(remote)
        if join:
            self.remember(location, self.opened[name].key)
        return self.opened[name]

    def adopt(self, store: Store, key: MasterKey, listing: list[Stat]) -> Repository:
        """Open a listed store with this machine's cache. The opener closes the result."""
        return self.enter_context(self.cached(store, key, listing))

    def cached(self, store: Store, key: MasterKey, listing: list[Stat]) -> Repository:
        """Open a listed store with this machine's cache. The caller closes the result."""
        cache_folder = self.folder.cache / key.repository_id
        return Repository(store, key, listing, cache_folder, clock=self.config.now)

    def _other_copies(self, remote: str | None) -> Iterator[Repository]:
        for name in self.config.copy_names:
            if name != remote:
                with suppress(ArkError):
                    yield self.open(name)

    def unlock(self, store: Store, listing: list[Stat], expected: str = "") -> MasterKey:
        """Get the master key from this machine's key file, or else from a secret."""
        names = [stat.name for stat in listing]
        ids = keys.repository_ids(names)
        if expected and ids and expected not in ids:
            raise ArkError(
                f"{store.url} holds another repository than the one that this machine knows, and"
                " Ark never mixes two. Check the location; `ark init` joins the one that is there."
            )
        for repository_id in [expected] if expected else sorted(ids):
            if key := keyring.load_key(self.folder, repository_id):
                return key
        if not ids:
            raise Damaged(f"{store.url} has lost its keys. Use another copy of the repository.")
        ours = [name for name in names if name.startswith(f"keys/{expected}")]
        return keys.unlock(store, ours, self.secret(store))[0]

    def secret(self, store: Store) -> str:
        if secret := keyring.given_secret():
            return secret
        if self.prompts.ask_secret is None:
            memory, known = self._keeper.remembered.memory, self.folder.joined().repositories
            was_main = memory.consulted and memory.values.get("repository") == store.url
            joined = was_main or any(url.startswith(store.url) for url in known)
            lost = "This machine's key file is gone; `ark init` makes it again. " if joined else ""
            raise UsageError(
                f"{lost}{store.url} needs its passphrase or recovery key. Set ARK_PASSPHRASE,"
                " ARK_PASSPHRASE_FILE or ARK_PASSPHRASE_COMMAND, or run Ark in a terminal."
            )
        return self.prompts.ask_secret(f"Passphrase or recovery key for {store.url}")

    def remember(self, location: Location, key: MasterKey) -> None:
        """Keep the key, and note which repository is at that location."""
        if keyring.load_key(self.folder, key.repository_id) is None:
            keyring.save_key(self.folder, key)
        if self.known_id(location) != key.repository_id:
            with self.folder.edit_joined() as joined:
                joined.repositories[address(location)] = key.repository_id

    def forget(self, location: Location) -> None:
        with self.folder.edit_joined() as joined:
            joined.repositories.pop(address(location), None)

    def local_safety(self, key: MasterKey) -> Repository | None:
        """Open the local repository of safety snapshots, if a restore has ever needed one."""
        exists = (self.folder.data / "safety" / key.repository_id).is_dir()
        return self.make_local_safety(key) if exists else None

    def make_local_safety(self, key: MasterKey) -> Repository:
        """A restore saves here when it cannot write to the main repository."""
        folder = self.folder.data / "safety" / key.repository_id
        if str(folder) not in self.opened:
            store = self.open_store(Location(url=str(disk.private_folder(folder))))
            repository = Repository(store, key, store.list(), clock=self.config.now)
            self.opened[str(folder)] = self.enter_context(repository)
        return self.opened[str(folder)]
