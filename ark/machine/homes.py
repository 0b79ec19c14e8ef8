"""The homes that this machine backs up, and what it remembers of each."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

import msgspec

from ark.hermes.home import Home
from ark.machine.folder import ArkFolder
from ark.repository.crypto import fresh_id
from ark.repository.model import Problem
from ark.text import from_os, to_os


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
    read_at: float = 0.0  # the last run that read everything, changed or not
    checked_at: float = 0.0  # the last run of any kind
    problems: list[Problem] = []
    skipped: dict[str, str] = {}
    not_covered: dict[str, str] = {}
    error: str = ""  # why the last run failed, if it did
    failures: int = 0  # in a row
    excluded: list[str] | None = None  # those of the skipped that a pattern of `exclude` matched

    def __post_init__(self) -> None:
        if self.excluded is None:  # The first release stored only this wording.
            self.excluded = [
                p for p, why in self.skipped.items() if why == "excluded in config.toml"
            ]


class _Homes(msgspec.Struct):
    homes: list[Identity] = []


def known(folder: ArkFolder) -> list[Identity]:
    return folder.load("homes", _Homes).homes


def vanished(folder: ArkFolder) -> list[Identity]:
    """The known homes whose folders are no longer there."""
    return [identity for identity in known(folder) if not os.path.isdir(to_os(identity.path))]


def find(
    folder: ArkFolder,
    home: Home,
    configured: Collection[str] = (),
    resembles: Callable[[str], bool] = lambda home_id: False,
) -> Identity | None:
    """The identity at the home's path, or else that of the one vanished home which it continues.

    `resembles` compares the home's content with the history of that id. A vanished path alone
    proves nothing, since its home may have been lost, or be on a drive that is unplugged.
    """
    path = from_os(str(home.root))
    if identity := next((other for other in known(folder) if other.path == path), None):
        return identity
    still_wanted = {from_os(str(Home.at(other).root)) for other in configured}
    moved = [
        identity
        for identity in vanished(folder)
        if not {identity.path, path} <= still_wanted and resembles(identity.id)
    ]
    return moved[0] if len(moved) == 1 else None


def register(
    folder: ArkFolder,
    home: Home,
    taken: Collection[str],
    configured: Collection[str] = (),
    resembles: Callable[[str], bool] = lambda home_id: False,
) -> Identity:
    """The home's identity, made on first use with a name that is not among `taken`."""
    path = from_os(str(home.root))
    identity = find(folder, home, configured, resembles)
    if identity and identity.path == path:
        return identity
    with folder.edit("homes", _Homes) as state:
        # Another Ark may have registered this path since.
        candidates = (other for other in state.homes if other.path == path or other == identity)
        identity = min(candidates, key=lambda other: other.path != path, default=None)
        if identity is None:
            name = _free_name(home, {*taken, *(other.name for other in state.homes)})
            state.homes.append(identity := Identity(fresh_id(8), name, path))
        identity.path = path
    return identity


def adopt(folder: ArkFolder, home: Home, home_id: str, name: str, writer: str) -> Identity:
    """Carry on the history that `writer` wrote, under a writer id of this machine's own."""
    identity = Identity(home_id, name, from_os(str(home.root)), adopted=writer)
    with folder.edit("homes", _Homes) as state:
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
    names = (base if number == 1 else f"{base}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def runs(folder: ArkFolder, home_id: str, repository_id: str) -> Runs:
    return folder.load(f"runs-{home_id}-{repository_id}", Runs)


def edit_runs(folder: ArkFolder, home_id: str, repository_id: str) -> AbstractContextManager[Runs]:
    return folder.edit(f"runs-{home_id}-{repository_id}", Runs)
