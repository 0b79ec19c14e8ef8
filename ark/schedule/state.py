"""What the scheduler keeps in Ark's folder, for its next start and for `ark status`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from ark.errors import ArkError
from ark.hermes.home import Home
from ark.machine import homes
from ark.machine.config import Config
from ark.machine.folder import ArkFolder
from ark.machine.opener import Opener
from ark.text import from_os, to_os

LOCK = "daemon"


class Cost(NamedTuple):
    """What one run of a task took."""

    time: float
    cpu_seconds: float
    seconds: float


class TaskRecord(msgspec.Struct, omit_defaults=True):
    """How one task has fared."""

    kind: str = ""
    title: str = ""
    known_at: float = 0.0  # when the daemon first had this task
    started_at: float = 0.0  # of the last run that succeeded
    mark: str = ""  # what that run covered: a brain's fingerprint, or the newest snapshots
    failed_at: float = 0.0
    failures: int = 0  # in a row
    error: str = ""
    notice: str = ""  # what the last run left for the user
    costs: list[Cost] = []  # of the latest extra backups, or pushes that sent a snapshot


class DaemonState(msgspec.Struct):
    pid: int = 0
    started_at: float = 0.0
    awake_since: float = 0.0  # its start, or the end of the machine's last sleep
    stopped_at: float = 0.0  # set only by a clean stop
    every: str = ""
    cron: str = ""
    config_error: str = ""
    records: dict[str, TaskRecord] = {}


class Service(msgspec.Struct):
    file: str = ""
    installed_at: float = 0.0


def load(folder: ArkFolder) -> DaemonState:
    try:
        return folder.load("daemon", DaemonState)
    except ArkError:
        return DaemonState()  # it only says what is due, and a backup too many does no harm


def service(folder: ArkFolder) -> Service:
    return folder.load("service", Service)


def edit_service(folder: ArkFolder) -> AbstractContextManager[Service]:
    return folder.edit("service", Service)


def passed_over(folder: ArkFolder) -> list[str]:
    """List the newest snapshots that a recovery saw and did not carry on.

    No machine writes there.
    """
    return folder.load("passed-over", list[str])


def pass_over(folder: ArkFolder, snapshot_ids: Iterable[str]) -> None:
    with folder.edit("passed-over", list[str]) as noted:
        noted += sorted(set(snapshot_ids) - set(noted))


def is_running(folder: ArkFolder) -> bool:
    """Tell by the daemon's lock, which ends with the process. A process id may have been reused."""
    return (folder.state / f"{LOCK}.lock").exists() and folder.is_locked(LOCK)


def runs_of(opener: Opener, home: Home) -> homes.Runs:
    identity = homes.find(opener.config, home)
    if identity is None or not (repository_id := opener.known_id()):
        return homes.Runs()
    return homes.runs(opener.folder, identity.id, repository_id)


def looked_after(config: Config) -> list[Home]:
    """Every configured home. One that has moved, and was backed up there, is followed."""
    found = []
    for home in config.all_homes():
        identity = None if home.root.is_dir() else _identity_once_at(config.folder, home)
        found.append(Home.at(to_os(identity.path)) if identity else home)
    return list(dict.fromkeys(found))


def note_paths(folder: ArkFolder) -> None:
    """Remember where each home is now, since its identity holds only the latest path."""
    paths = {identity.path: identity.id for identity in homes.known(folder)}
    if not paths.items() <= folder.load("paths", dict[str, str]).items():
        with folder.edit("paths", dict[str, str]) as noted:
            noted.update(paths)


def _identity_once_at(folder: ArkFolder, home: Home) -> homes.Identity | None:
    home_id = folder.load("paths", dict[str, str]).get(from_os(os.fspath(home.root)))
    return next((identity for identity in homes.known(folder) if identity.id == home_id), None)
