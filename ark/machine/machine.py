"""This machine's way to its homes and repositories."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
from blake3 import blake3

from ark import disk
from ark.errors import ArkError, Damaged, NoRepository, NotFound, UsageError
from ark.hermes.home import Home, charm_root, default_root
from ark.machine import homes, keyring, remembered, settings
from ark.machine.folder import ArkFolder
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.repo import Repository, list_repository
from ark.store import Location, Stat, Store, open_store
from ark.text import DAY, from_os, suggestion

NOTICE_SECONDS = 14 * DAY


class Known(msgspec.Struct):
    repositories: dict[str, str] = {}  # the id that each location held when it was joined
    unchecked: list[str] = []  # repositories whose only secret nobody has shown that they hold


def address(location: Location) -> str:
    """Tells apart two buckets of one name at different providers."""
    return from_os(f"{location.url} at {location.endpoint}" if location.endpoint else location.url)


class Machine:
    """Opens each repository once, and closes them all at its end.

    `ask_secret` prompts for a passphrase, and `show_recovery_key` shows a new one. Both are None
    where there is no terminal. `flags` may hold home, repository, endpoint and region.
    `given` takes the place of config.toml and the environment's settings.
    """

    def __init__(
        self,
        folder: ArkFolder | None = None,
        flags: Mapping[str, str | None] | None = None,
        ask_secret: Callable[[str], str] | None = None,
        show_recovery_key: Callable[[str], None] | None = None,
        given: settings.Settings | None = None,
    ) -> None:
        self.folder = folder or ArkFolder.find()
        self.flags = dict(flags or {})
        self.named_home = self.flags.pop("home", None) or os.environ.get("HERMES_HOME", "").strip()
        self.remembered = remembered.Remembered(self.folder)
        self.has_given_settings = given is not None
        if given is None:
            self.remembered.read()
        self.settings = given or self._in_force()
        self.news: list[str] = []  # what this run did about lost state, for its output
        self.warn: Callable[[str], None] = lambda message: None
        self.ask_secret = ask_secret
        self.show_recovery_key = show_recovery_key
        self.open_store: Callable[[Location], Store] = open_store
        self._open: dict[str, Repository] = {}
        self._likeness: dict[str, bool] = {}  # of the home to a history, by that one's id
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def reload(self) -> None:
        """Take in Ark's own edit of config.toml. What that removed was meant to go."""
        before = remembered.chosen(self.remembered.written)
        self.remembered.read()
        if removed := remembered.vanished(before, self.remembered.written):
            self._let_go(removed)
        self.note_settings()

    def note_settings(self) -> None:
        """Put the settings as last read in force, and remember them in case they are lost."""
        try:
            self.remembered.note()
        finally:  # A full disk must not keep a change from taking effect.
            self.settings = self._in_force()

    def drop_remote(self, name: str) -> None:
        """Take it out of the settings, also if config.toml has lost it already."""
        with settings.edit(self.folder) as document:
            document.get("remotes", {}).pop(name, None)
        self._let_go({"remotes": {name: {"url": self.settings.remotes[name].url}}})
        self.note_settings()

    def _let_go(self, values: remembered.Values) -> None:
        with self.remembered.change() as memory:
            memory.values = remembered.without(memory.values, values)

    def _in_force(self) -> settings.Settings:
        values = remembered.merged(self.remembered.written, self.remembered.lost)
        if self._has_started_over():  # nothing says whether credentials were left out before
            values = {"secrets": False} | values
        return settings.from_values(values, self.folder, self.flags)

    def _has_started_over(self) -> bool:
        """Until the user accepts the new repository, or goes back to another."""
        started = self.remembered.memory.started_over
        if not started or self.remembered.written.get("repository"):
            return False
        return self.known.repositories.get(from_os(str(self.folder.repository))) == started

    def notices(self) -> list[remembered.Notice]:
        """Those that still apply. One ends when its home takes another identity."""
        notices = self.remembered.memory.notices
        ids = {identity.id for identity in homes.known(self.folder)} if notices else set()
        since = time.time() - NOTICE_SECONDS
        return [n for n in notices if n.home in ids and (n.serious or n.time > since)]

    def deletion(self) -> str | None:
        """Tells for a while of lines that left config.toml, since a cut file looks the same."""
        memory, names = self.remembered.memory, self.remembered.deleted
        if not names and time.time() - memory.deleted_at < NOTICE_SECONDS:
            present = remembered.names(remembered.chosen(self.remembered.written))
            names = [name for name in memory.deleted if name not in present]
        text = (
            f"{self.folder.config_file} no longer has {', '.join(names)}, so Ark goes on without."
            " If you did not mean that, write it again. Or else run: ark settings accept"
        )
        return text if names else None

    def troubles(self) -> list[str]:
        """What Ark has lost of its own. Each backup and status says so until the user decides."""
        found = [notice.text for notice in self.notices() if notice.serious]
        if lost := self.remembered.lost:
            found.append(
                f"{self.folder.config_file} has lost {', '.join(remembered.names(lost))}. Ark goes"
                " on with the settings that it had. `ark settings restore` puts them back. If you"
                " meant the change, run: ark settings accept"
            )
        if self._has_started_over():
            former = self.remembered.memory.former_repository
            held = "" if self.settings.secrets else " Until then, credentials are left out."
            found.append(
                "Ark's own folder was lost, so it started a new repository and history."
                f" The earlier backups{f' were in {former}, and' if former else ''}"
                " are not in it. To go back to them: `ark init --repository URL`, or from a remote"
                f" `ark recover URL`. To stay with the new one: `ark settings accept`.{held}"
            )
        return found

    @cached_property
    def home(self) -> Home:
        if chosen := self.named_home or charm_root():
            return Home.at(chosen)
        configured = [Home.at(path) for path in self.settings.homes]
        default = Home.at(default_root())
        return configured[0] if configured and default not in configured else default

    @property
    def home_tag(self) -> str:
        """Names the home's locks and journal, even before it has an identity."""
        return blake3(os.fsencode(self.home.root)).hexdigest(8)

    @property
    def journal_file(self) -> Path:
        return self.folder.state / f"journal-{self.home_tag}"

    def home_lock(self, purpose: str, wait_seconds: float) -> AbstractContextManager[None]:
        """The "brain" lock is held briefly, to commit or apply; the others for a whole run."""
        busy = f"Another Ark is still at work on {self.home.root}. Try again when it has finished."
        return self.folder.lock(f"{purpose}-{self.home_tag}", wait_seconds, busy)

    def all_homes(self) -> list[Home]:
        """Those that the daemon looks after: the configured ones, and one that was named."""
        found = [Home.at(path).root for path in self.settings.homes]
        if self.named_home or not found:
            found.append(self.home.root)
        return [Home(root) for root in dict.fromkeys(found)]

    def identity(self) -> homes.Identity | None:
        return homes.find(self.folder, self.home, self.settings.homes, self._resembles)

    def _resembles(self, home_id: str) -> bool:
        """Judged by the repositories that are open, so that no store is waited for here."""
        from ark.machine.moves import resembles

        holders = (each for each in self._open.values() if each.ledger.kept(home_id))
        if home_id not in self._likeness and (repository := next(holders, None)):
            self._likeness[home_id] = resembles(self.home, repository, home_id)
        return self._likeness.get(home_id, False)

    def register(self, repository: Repository) -> homes.Identity:
        """The home's identity, for a snapshot that is about to be written."""
        if self.has_given_settings or repository.store.url != self.location().url:
            return self.find_or_make_identity(repository)
        identity, consulted = self.identity(), self.remembered.memory.consulted
        has_history = identity is not None and bool(repository.ledger.kept(identity.id))
        if identity and has_history and identity.id in consulted:
            return self.find_or_make_identity(repository)
        from ark.machine import rejoining

        if has_history:
            rejoining.consult(self, repository)
        else:
            rejoining.rejoin(self, repository)
        identity = self.find_or_make_identity(repository)
        with self.remembered.change() as memory:
            memory.consulted = list(dict.fromkeys([*memory.consulted, identity.id]))
        return identity

    def find_or_make_identity(self, repository: Repository) -> homes.Identity:
        """A new one gets a name that is free in that repository."""
        taken = {snapshot.home_name for snapshot in repository.snapshots.values()}
        return homes.register(self.folder, self.home, taken, self.settings.homes, self._resembles)

    def location(self, remote: str | None = None) -> Location:
        """Of that remote, or of the main repository."""
        given = self.settings
        if remote is None:
            url = given.repository or str(self.folder.repository)
            fields = given.endpoint, given.region, given.addressing, given.lock_days
            return self.locate(settings.Remote(url, *fields, given.no_delete), prefer_given=True)
        if remote not in given.remotes:
            hint = suggestion(remote, given.remotes) or " `ark remote list` shows them."
            raise NotFound(f"There is no remote named {remote}.{hint}")
        return self.locate(given.remotes[remote])

    def locate(self, remote: settings.Remote, *, prefer_given: bool = False) -> Location:
        """Adds credentials. The saved ones beat the environment's, unless `prefer_given`."""
        rate = settings.parse_rate(self.settings.bandwidth_limit)
        if not remote.url.startswith("s3://"):
            limited = remote.url != (self.settings.repository or str(self.folder.repository))
            return Location(
                url=remote.url,
                lock_days=remote.lock_days,
                no_delete=remote.no_delete,
                bytes_per_second=rate if limited else 0,
            )
        saved = keyring.load_credentials(self.folder, remote.url, remote.endpoint)
        given = keyring.given_credentials()
        key_id, secret = ((given or saved) if prefer_given else (saved or given)) or (None, None)
        return Location(
            url=remote.url,
            endpoint=remote.endpoint or None,
            region=remote.region or None,
            addressing=remote.addressing,
            access_key_id=key_id,
            secret_access_key=secret,
            lock_days=remote.lock_days,
            no_delete=remote.no_delete,
            bytes_per_second=rate,
        )

    def own_folders(self) -> list[Path]:
        """What no backup may contain."""
        urls = [self.settings.repository, *(r.url for r in self.settings.remotes.values())]
        stores = [url for url in urls if url and not url.startswith("s3://")]
        return [Path(os.path.realpath(path)) for path in (*map(str, self.folder.all), *stores)]

    def check_apart(self, *more: str) -> None:
        """Refuse to keep Ark's folder or a repository where losing the home would take it too."""
        folders = [Path(os.path.realpath(url)) for url in more if not url.startswith("s3://")]
        for folder in (*self.own_folders(), *folders):
            if folder.is_relative_to(self.home.root):
                raise UsageError(
                    f"{folder} lies inside the home {self.home.root}, and would be lost with it."
                    " Keep Ark's folder (ARK_DIR) and each repository outside the home."
                )

    @property
    def known(self) -> Known:
        return self.folder.load("repositories", Known)

    def open(self, remote: str | None = None, *, join: bool = False) -> Repository:
        """That remote or the main repository. `join` keeps its key for unattended runs."""
        location = self.location(remote)
        name = address(location)
        if name not in self._open:
            expected = self.known.repositories.get(name)
            if remote is not None and expected is None:
                expected = self.known.repositories.get(address(self.location()))
            store = self.open_store(location)
            try:
                listing = list_repository(store)
            except NoRepository as error:
                if not self.known.repositories and not self.settings.repository and remote is None:
                    raise NoRepository(
                        "This machine has no repository yet. Start one with `ark setup` or"
                        " `ark init`, or bring back your backups with `ark recover URL`."
                    ) from error
                if name not in self.known.repositories:
                    raise
                raise NoRepository(
                    f"The repository at {location.url} has vanished. Ark will not start an empty"
                    " one in its place. Plug in or mount its drive, or bring it back from a remote"
                    " with `ark recover`; `ark init` starts anew."
                ) from error
            repository = self.adopt(store, self.unlock(store, listing, expected), listing)
            repository.fallbacks = lambda: self._other_copies(remote)
            self._open[name] = repository
        if join:
            self.remember(location, self._open[name].key)
        return self._open[name]

    def adopt(self, store: Store, key: MasterKey, listing: list[Stat]) -> Repository:
        """A repository with this machine's cache, closed when the machine is."""
        cache = self.folder.cache / key.repository_id
        return self._stack.enter_context(Repository(store, key, listing, cache))

    def _other_copies(self, remote: str | None) -> Iterator[Repository]:
        for name in (None, *self.settings.remotes):
            if name != remote:
                try:
                    yield self.open(name)
                except ArkError:
                    continue

    def unlock(self, store: Store, listing: list[Stat], expected: str | None = None) -> MasterKey:
        """The master key, from this machine's key file or else from a secret."""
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
        prefix = f"keys/{expected or ''}"
        return keys.unlock(store, [n for n in names if n.startswith(prefix)], self.secret(store))[0]

    def secret(self, store: Store) -> str:
        if secret := keyring.given_secret():
            return secret
        if self.ask_secret is None:
            memory = self.remembered.memory
            was_main = memory.consulted and memory.values.get("repository") == store.url
            joined = was_main or any(url.startswith(store.url) for url in self.known.repositories)
            lost = "This machine's key file is gone; `ark init` makes it again. " if joined else ""
            raise UsageError(
                f"{lost}{store.url} needs its passphrase or recovery key. Set ARK_PASSPHRASE,"
                " ARK_PASSPHRASE_FILE or ARK_PASSPHRASE_COMMAND, or run Ark in a terminal."
            )
        return self.ask_secret(f"Passphrase or recovery key for {store.url}")

    def remember(self, location: Location, key: MasterKey) -> None:
        """Keep the key, and note which repository is at that location."""
        if keyring.load_key(self.folder, key.repository_id) is None:
            keyring.save_key(self.folder, key)
        if self.known.repositories.get(address(location)) != key.repository_id:
            with self.folder.edit("repositories", Known) as known:
                known.repositories[address(location)] = key.repository_id

    def init(self, passphrase: str | None = None) -> tuple[Repository, bool]:
        """Join the main repository, or create it. Says whether it was created."""
        self.check_apart()
        location = self.location()
        store = self.open_store(location)
        with self.folder.lock("init", 120, "Another Ark is creating the repository."):
            try:
                listing = list_repository(store)
                known = self.known.repositories.get(address(location))
                keyless = not keys.repository_ids(stat.name for stat in listing)
                key, created = self.unlock(store, listing, known if keyless else None), False
            except NoRepository:
                key, created = self._create(store, passphrase or keyring.given_secret()), True
            if created:
                self._note_start(key)  # Before `remember` lets other processes use the repository.
            self.remember(location, key)
        if not self.has_given_settings:
            self.remembered.read()
            self.settings = self._in_force()
        self._open.pop(address(location), None)
        return self.open(), created

    def _note_start(self, key: MasterKey) -> None:
        """A default repository that is made after Ark forgot another must not pass for that one."""
        from ark.machine.rejoining import former_repository

        if self.has_given_settings or self.settings.repository or self.known.repositories:
            return
        if (former := former_repository(self)) is not None:
            with self.remembered.change() as memory:
                memory.started_over, memory.former_repository = key.repository_id, former

    def _create(self, store: Store, passphrase: str | None) -> MasterKey:
        key, recovery_key = MasterKey.generate(), keys.new_recovery_key()
        store.create()
        store.list("keys")
        recovery_file = keyring.recovery_file(self.folder, key.repository_id)
        keyring.save_key(self.folder, key)
        if not passphrase:
            # Written first, so that no crash leaves a repository whose secret never existed.
            disk.write_atomically(recovery_file, f"{recovery_key}\n".encode())
            with self.folder.edit("repositories", Known) as known:
                known.unchecked.append(key.repository_id)
        kind: keys.Kind = "passphrase" if passphrase else "recovery"
        name = keys.add_key(store, key, passphrase or recovery_key, kind)
        if keys.repository_ids(stat.name for stat in store.list("keys")) != {key.repository_id}:
            store.delete(name)
            raise ArkError(f"Another machine created {store.url} just now. Run `ark init` again.")
        if not passphrase and self.show_recovery_key:
            self.show_recovery_key(recovery_key)
            recovery_file.unlink()
        if passphrase:
            from ark.repository import passphrases

            if passphrases.is_weak(passphrase):
                self.warn(passphrases.WEAK)
        return key

    def open_for_backup(self) -> Repository:
        """The main repository. On a machine that never had one, the default is created."""
        self.check_apart()
        if not self.has_given_settings:
            self.remembered.note()
        if not self.settings.repository and not self.known.repositories:
            return self.init()[0]
        return self.open(join=True)

    def spare(self, key: MasterKey, *, create: bool = False) -> Repository | None:
        """A local home for safety snapshots, for when the main repository cannot be written."""
        folder = self.folder.data / "safety" / key.repository_id
        if str(folder) not in self._open:
            if not create and not folder.is_dir():
                return None
            store = self.open_store(Location(url=str(disk.private_folder(folder))))
            repository = Repository(store, key, store.list())
            self._open[str(folder)] = self._stack.enter_context(repository)
        return self._open[str(folder)]
