"""The configuration of one run.

It is resolved once, and replaced whole when the settings change.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from ark.clock import Clock, system_time
from ark.errors import NotFound, UsageError
from ark.hermes.home import Home, charm_root, default_root
from ark.machine import keyring
from ark.machine.folder import ArkFolder
from ark.machine.keyring import Login
from ark.machine.rates import parse_rate
from ark.machine.settings import ENVIRONMENT, Remote, Settings
from ark.store.base import Location
from ark.store.registry import traits
from ark.text import from_os, suggestion


class Overrides(msgspec.Struct, frozen=True):
    """What the command line and the environment say. Flags beat the environment."""

    home: str = ""
    flags: dict[str, str] = {}  # by the name of the setting that each one replaces
    environment: dict[str, str] = {}
    given_login: Login = ("", "")
    password_login: Login | None = None  # for a store that takes a user and a password

    @classmethod
    def read(cls, flags: Mapping[str, str | None] | None = None) -> Overrides:
        """`flags` may hold home, repository, endpoint and region."""

        def variable(name: str) -> str:
            return os.environ.get(name, "").strip()

        flagged = {name: value for name, value in (flags or {}).items() if value}
        values = {name: value for name, of in ENVIRONMENT.items() if (value := variable(of))}
        home = flagged.pop("home", variable("HERMES_HOME"))
        login = variable("ARK_S3_ACCESS_KEY_ID"), variable("ARK_S3_SECRET_ACCESS_KEY")
        password = os.environ.get("ARK_STORAGE_PASSWORD")
        account = (variable("ARK_STORAGE_USER"), password) if password else None
        return cls(home, flagged, values, login, account)

    @property
    def login(self) -> Login | None:
        if bool(self.given_login[0]) != bool(self.given_login[1]):
            raise UsageError(
                "Set both ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY, or neither."
            )
        return self.given_login if self.given_login[0] else None

    def login_for(self, url: str) -> Login | None:
        """Return the given login of the sort that this store takes."""
        return self.password_login if traits(url).has_password else self.login

    @property
    def values(self) -> dict[str, str]:
        return self.environment | self.flags

    def without(
        self, flags: Collection[str], environment: Collection[str], *, login: bool
    ) -> Overrides:
        """Drop what describes a remote, so that it does not apply to the main repository too."""
        return Overrides(
            self.home,
            {name: value for name, value in self.flags.items() if name not in flags},
            {name: value for name, value in self.environment.items() if name not in environment},
            ("", "") if login else self.given_login,
            self.password_login,
        )

    def __repr__(self) -> str:
        return f"Overrides({sorted(self.values)})"


def choose_home_folder(overrides: Overrides, settings: Settings) -> Home:
    """A named home comes first, then Charm's, then the default unless `homes` leaves it out."""
    if chosen := overrides.home or charm_root():
        return Home.at(chosen)
    configured, default = [Home.at(path) for path in settings.homes], Home.at(default_root())
    return configured[0] if configured and default not in configured else default


class Config(msgspec.Struct, frozen=True):
    folder: ArkFolder
    overrides: Overrides
    settings: Settings  # with the overrides applied
    home: Home
    now: Clock = system_time

    @property
    def variables(self) -> dict[str, str]:
        """The overridden settings, as the variables that give them to another Ark process."""
        return {ENVIRONMENT[name]: getattr(self.settings, name) for name in self.overrides.values}

    @property
    def main_url(self) -> str:
        return self.settings.repository or str(self.folder.repository)

    @property
    def copy_names(self) -> list[str | None]:
        """None stands for the main repository, and the remotes follow."""
        return [None, *self.settings.remotes]

    @property
    def home_tag(self) -> str:
        """Names the home's locks and journal, even before the home has an identity."""
        return blake3(os.fsencode(self.home.root)).hexdigest(8)

    @property
    def journal_file(self) -> Path:
        return self.folder.state / f"journal-{self.home_tag}"

    def home_lock(self, purpose: str, wait_seconds: float) -> AbstractContextManager[None]:
        """The "brain" lock is held briefly, to commit or apply. The others last a whole run."""
        busy = f"Another Ark is still at work on {self.home.root}. Try again when it has finished."
        return self.folder.lock(f"{purpose}-{self.home_tag}", wait_seconds, busy)

    def is_restoring(self) -> bool:
        return self.folder.is_locked(f"restore-{self.home_tag}")

    def all_homes(self) -> list[Home]:
        """List the homes that the daemon looks after: the configured ones, and a named one."""
        found = [Home.at(path).root for path in self.settings.homes]
        if self.overrides.home or not found:
            found.append(self.home.root)
        return [Home(root) for root in dict.fromkeys(found)]

    def location(self, remote: str | None = None) -> Location:
        """Locate the named remote, or else the main repository."""
        remotes = self.settings.remotes
        if remote is None:
            return self.locate(self.settings.main_as_remote(self.main_url), prefer_given=True)
        if remote not in remotes:
            hint = suggestion(remote, remotes) or " `ark remote list` shows them."
            raise NotFound(f"There is no remote named {remote}.{hint}")
        return self.locate(remotes[remote])

    def locate(
        self, remote: Remote, login: Login | None = None, *, prefer_given: bool = False
    ) -> Location:
        """Without a `login`, a saved one beats the environment's, unless `prefer_given` is set."""
        limited = remote.url != self.main_url or not traits(remote.url).on_disk
        location = Location(
            url=remote.url,
            lock_days=remote.lock_days,
            no_delete=remote.no_delete,
            bytes_per_second=parse_rate(self.settings.bandwidth_limit) if limited else 0,
        )
        if not takes_login(remote.url):
            return location
        saved = keyring.load_credentials(self.folder, remote)
        if traits(remote.url).has_password:
            # A password is sent to its server, so one that was given for another store must not
            # be tried here. For that reason a login is saved even if it is empty.
            given = self.overrides.password_login
            is_meant = prefer_given and "repository" in self.overrides.values
            user, password = login or (is_meant and given) or saved or given or ("", "")
            return replace(location, user=user or None, password=password or None)
        given = self.overrides.login
        key_id, secret = login or (prefer_given and given) or saved or given or (None, None)
        return replace(
            location,
            endpoint=remote.endpoint or None,
            region=remote.region or None,
            addressing=remote.addressing,
            access_key_id=key_id,
            secret_access_key=secret,
        )

    def own_folders(self, *more_urls: str) -> list[Path]:
        """List Ark's folders and its repositories on this machine. No backup may hold these."""
        remotes = (remote.url for remote in self.settings.remotes.values())
        urls = [self.settings.repository, *remotes, *more_urls]
        stores = [url for url in urls if url and traits(url).on_disk]
        return [Path(os.path.realpath(path)) for path in (*map(str, self.folder.all), *stores)]

    def check_apart(self, *more_urls: str) -> None:
        """Refuse to keep Ark's folder or a repository where losing the home would take it too."""
        for folder in self.own_folders(*more_urls):
            if folder.is_relative_to(self.home.root):
                raise UsageError(
                    f"{folder} lies inside the home {self.home.root}, and would be lost with it."
                    " Keep Ark's folder (ARK_DIR) and each repository outside the home."
                )


def takes_login(url: str) -> bool:
    return traits(url).has_login or traits(url).has_password


def address(location: Location) -> str:
    """Name a location so that two buckets of one name at different providers differ."""
    return from_os(f"{location.url} at {location.endpoint}" if location.endpoint else location.url)
