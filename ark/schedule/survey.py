"""The facts that `ark status` judges, gathered without waiting for the network."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import NoReturn

from ark.errors import ArkError, Busy, Forbidden, NoRepository, Unreachable, UsageError, WrongKey
from ark.hermes.home import Home
from ark.history.choose import WhichHome, history_in
from ark.history.line import History
from ark.machine import homes, keyring
from ark.machine.machine import Machine, address
from ark.repository import catalog
from ark.repository.cache import Cache
from ark.repository.model import Alert, Snapshot
from ark.repository.repo import Repository
from ark.restore import journal
from ark.schedule import state
from ark.store import Location
from ark.upkeep import health

ANSWER_SECONDS = 3.0  # how long a main repository on S3 has to answer before the cache does


@dataclass
class Survey:
    home: Home
    runs: homes.Runs
    home_name: str = ""
    repository_id: str = ""
    opened: bool = False
    error: str = ""  # why the main repository could not be opened
    offline: bool = False  # it did not answer, so what follows is as this machine last saw it
    own: bool = False  # the history is this installation's, not merely one that it can read
    head: Snapshot | None = None
    snapshots: int = 0
    alerts: list[Alert] = field(default_factory=list)
    forks: list[Snapshot] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    restore_pending: bool = False

    @property
    def last_backup(self) -> float:
        return self.runs.read_at or (self.head.read_at if self.head else 0.0)


def survey(machine: Machine, *, offline: bool = False) -> Survey:
    """Of `machine.home`. With `offline`, the store is known not to answer."""
    found = Survey(machine.home, state.runs_of(machine, machine.home))
    location, identity = machine.location(), machine.identity()
    found.repository_id = machine.known.repositories.get(address(location), "")
    found.home_name = identity.name if identity else ""
    found.restore_pending = journal.pending(machine) and not _is_restoring(machine)
    try:
        if offline or (location.is_s3 and found.repository_id and not _answers(machine, location)):
            raise Unreachable(f"{location.url} does not answer.")
        repository = machine.open()
    except (WrongKey, UsageError):
        if not found.repository_id:
            raise
        found.error = "This machine's key file is gone. `ark init` makes it from your passphrase."
        return found
    except ArkError as error:
        if isinstance(error, NoRepository) and not found.repository_id:
            return found
        cached = _as_last_seen(machine, location, found.repository_id)
        if not isinstance(error, Unreachable) or cached is None:
            found.error = str(error)
            return found
        repository, found.offline = cached, True
    found.opened, found.repository_id = True, repository.key.repository_id
    if not found.offline:
        found.missing = health.missing_snapshots(machine, repository)
        found.unreadable = sorted(repository.unreadable)
    history = _history(machine, repository, identity)
    if history is None:
        return found
    found.own = identity is not None and identity.id == history.home
    found.head, found.snapshots = history.head, len(history.saved)
    found.alerts = history.open_alerts()
    found.home_name = history.head.home_name if history.head else found.home_name
    if identity and found.own:
        found.forks = _forks(machine, history, identity)
        found.passed_over = state.passed_over(machine.folder)
    return found


def _is_restoring(machine: Machine) -> bool:
    try:
        with machine.home_lock("restore", 0.02):
            return False
    except Busy:
        return True


def _history(
    machine: Machine, repository: Repository, identity: homes.Identity | None
) -> History | None:
    """Another home's backups must never pass for this one's."""
    if identity:
        spare = machine.spare(repository.key)
        return History(repository, identity.id, identity.writer, identity.adopted, spare=spare)
    if homes.known(machine.folder):
        return None
    try:
        return history_in(machine, repository)
    except WhichHome:
        return None


def _forks(machine: Machine, history: History, identity: homes.Identity) -> list[Snapshot]:
    """Two machines that each have a local repository meet only at a remote."""
    tips = list(history.forks)
    for name in machine.settings.remotes:
        remote = _as_last_seen(
            machine, machine.location(name), history.repository.key.repository_id
        )
        if remote:
            tips += History(remote, identity.id, identity.writer).tips
    head = history.head
    newest = {tip.writer: tip for tip in sorted(tips, key=lambda tip: tip.sequence)}
    return [
        tip
        for tip in newest.values()
        if head
        and tip.writer not in (identity.writer, head.writer)
        and tip.sequence > head.ancestry.get(tip.writer, 0)
    ]


def _answers(machine: Machine, location: Location) -> bool:
    """A refusal is an answer too."""
    answered = threading.Event()

    def ask() -> None:
        try:
            machine.open_store(location).list("keys")
        except Unreachable:
            return
        except ArkError:
            pass
        answered.set()

    import ark.store.s3_client  # noqa: F401  Loading botocore is not the network's fault.

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(ANSWER_SECONDS)
    return answered.is_set()


def _as_last_seen(machine: Machine, location: Location, repository_id: str) -> Repository | None:
    """A repository made of the snapshots and records that the cache holds of that store."""
    key = keyring.load_key(machine.folder, repository_id)
    if key is None:
        return None
    cache = Cache(machine.folder.cache / repository_id, key)
    listing = catalog.last_seen(cache, key, location.url)
    try:
        return machine.adopt(_Away(location.url), key, listing) if listing else None
    except Forbidden:  # another process replaced the cache's files meanwhile
        return None


class _Away:
    """A store that is not to be asked."""

    def __init__(self, url: str) -> None:
        self.url = url

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Forbidden(f"{self.url} is not read while Ark is offline.")

    create = put = get = stat = list = delete = _refuse
