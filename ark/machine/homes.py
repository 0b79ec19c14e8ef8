"""The homes that this machine backs up, and what it remembers of each."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

import msgspec

from ark.hermes.chat_digest import ChatDigests
from ark.hermes.home import Home
from ark.machine.config import Config
from ark.machine.folder import ArkFolder
from ark.repository.crypto import fresh_id
from ark.repository.model import Problem
from ark.text import from_os, to_os, unique_name


class Identity(msgspec.Struct):
    id: str
    name: str
    path: str
    writer: str = msgspec.field(default_factory=lambda: fresh_id(8))
    adopted: str = ""  # the writer whose snapshots this one's first snapshot follows


class Runs(msgspec.Struct):
    """The latest backups of one home into one repository."""

    head: str = ""
    sequence: int = 0
    attempted: list[str] = []  # snapshots begun since `head`; a crash may have left one kept
    restore: str = ""  # the id of the last record of a restore or undo
    erase: str = ""  # the id of the record of an erase that no backup has followed yet
    read_at: float = 0.0  # the last run that read everything, changed or not
    regular_at: float = 0.0  # the last of those that did not skip `before_backup`
    chats: ChatDigests = {}  # as they were just before the run of `read_at`
    alerts: list[str] = []  # the ids of those that were open at the last run
    checked_at: float = 0.0  # the last run of any kind
    problems: list[Problem] = []
    skipped: dict[str, str] = {}
    not_covered: dict[str, str] = {}
    not_merged: list[str] = []  # a sentence for each brain file in a format that Ark does not know
    command_error: str = ""  # why `before_backup` failed at the last full backup, if it did
    command_failing_since: float = 0.0
    error: str = ""  # why the last run failed, if it did
    failures: int = 0  # in a row
    excluded: list[str] | None = None  # those of the skipped that a pattern of `exclude` matched

    def __post_init__(self) -> None:
        self.regular_at = self.regular_at or self.read_at  # The first release had no other runs.
        if self.excluded is None:  # The first release stored only this wording.
            wording = "excluded in config.toml"
            self.excluded = [place for place, why in self.skipped.items() if why == wording]


class _Homes(msgspec.Struct):
    homes: list[Identity] = []


def known(folder: ArkFolder) -> list[Identity]:
    return folder.load("homes", _Homes).homes


def vanished(folder: ArkFolder) -> list[Identity]:
    """The known homes whose folders are no longer there."""
    return [identity for identity in known(folder) if not os.path.isdir(to_os(identity.path))]


def find(
    config: Config, home: Home, resembles: Callable[[str], bool] = lambda home_id: False
) -> Identity | None:
    """The identity at the home's path, or else that of the one vanished home which it continues.

    `resembles` compares the home's content with the history of that id. A vanished path alone
    proves nothing, since its home may have been lost, or be on a drive that is unplugged.
    """
    folder, path = config.folder, from_os(str(home.root))
    if identity := next((other for other in known(folder) if other.path == path), None):
        return identity
    still_wanted = {from_os(str(Home.at(other).root)) for other in config.settings.homes}
    moved = [
        identity
        for identity in vanished(folder)
        if not {identity.path, path} <= still_wanted and resembles(identity.id)
    ]
    return moved[0] if len(moved) == 1 else None


def register(config: Config, identity: Identity | None, taken: Collection[str]) -> Identity:
    """Note the home's present path in the identity that `find` gave.

    A home that has none gets a new identity, with a name that is not among `taken`.
    """
    home, path = config.home, from_os(str(config.home.root))
    if identity and identity.path == path:
        return identity
    with config.folder.edit("homes", _Homes) as state:
        # Another Ark may have registered this path since.
        candidates = (other for other in state.homes if other.path == path or other == identity)
        identity = min(candidates, key=lambda other: other.path != path, default=None)
        if identity is None:
            name = _free_name(home, {*taken, *(other.name for other in state.homes)})
            state.homes.append(identity := Identity(fresh_id(8), name, path))
        identity.path = path
    return identity


def adopt(config: Config, home_id: str, name: str, writer: str) -> Identity:
    """Carry on the history that `writer` wrote, under a writer id of this machine's own."""
    identity = Identity(home_id, name, from_os(str(config.home.root)), adopted=writer)
    with config.folder.edit("homes", _Homes) as state:
        for old in state.homes:
            if old.id == home_id and writer in (old.writer, old.adopted):
                identity.writer, identity.adopted = old.writer, old.adopted
        state.homes = [i for i in state.homes if i.id != home_id and i.path != identity.path]
        state.homes.append(identity)
    return identity


def change_writer(folder: ArkFolder, identity: Identity) -> None:
    """Take a new writer id, as when a copy of Ark's folder has written under the old id."""
    with folder.edit("homes", _Homes) as state:
        identity.adopted, identity.writer = identity.writer, fresh_id(8)
        state.homes = [identity if old.id == identity.id else old for old in state.homes]


def host_name() -> str:
    import platform

    return from_os(platform.node().partition(".")[0])


def _free_name(home: Home, taken: Collection[str]) -> str:
    usual = home.root.name.lstrip(".") == "hermes"
    words = f"{host_name()}-{'' if usual else home.root.name}".lower()
    base = re.sub(r"[^a-z0-9]+", "-", words).strip("-") or "home"
    return unique_name(base, taken)


def runs(folder: ArkFolder, home_id: str, repository_id: str) -> Runs:
    return folder.load(f"runs-{home_id}-{repository_id}", Runs)


def edit_runs(folder: ArkFolder, home_id: str, repository_id: str) -> AbstractContextManager[Runs]:
    return folder.edit(f"runs-{home_id}-{repository_id}", Runs)


def forget_runs(folder: ArkFolder, home_id: str, repository_id: str) -> None:
    (folder.state / f"runs-{home_id}-{repository_id}.json").unlink(missing_ok=True)
