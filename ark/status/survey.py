"""The facts that `ark status` judges, gathered without waiting for the network."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import NoReturn, TypeVar

import msgspec

from ark.copies import copy_status, expected_objects
from ark.errors import ArkError, Damaged, Forbidden, NoRepository, Unreachable, UsageError, WrongKey
from ark.hermes import chat_schema
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
from ark.history.alerts import open_notices
from ark.history.chain import History
from ark.history.choose import WhichHome, history_in, history_of
from ark.machine import gaps, homes, keyring, rejoining
from ark.machine.copy import Copy
from ark.machine.gaps import Gaps
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.repository import catalog
from ark.repository.cache import Cache
from ark.repository.crypto import MasterKey
from ark.repository.model import Alert, Snapshot
from ark.repository.repo import Repository, list_repository
from ark.restore.apply import journal
from ark.schedule import state
from ark.status import omitted
from ark.status.presence import Presence
from ark.store.base import Location
from ark.store.registry import backend, traits
from ark.usage.tally import total_bytes

T = TypeVar("T")
ANSWER_SECONDS = 3.0  # how long a main repository on S3 has to answer before the cache does
DRIVE_SECONDS = 10.0  # how long a folder remote has, since a disk may need to spin up


class Look(Enum):
    """What a folder remote holds of one home."""

    ABSENT = auto()
    NO_SNAPSHOT = auto()
    INCOMPLETE = auto()  # its newest snapshot lacks data
    WHOLE = auto()


class Survey(msgspec.Struct):
    home: Home
    runs: homes.Runs
    home_name: str = ""
    repository_id: str = ""
    opened: bool = False
    error: str = ""  # why the main repository could not be opened
    offline: bool = False  # it did not answer, so what follows is as this machine last saw it
    own: bool = False  # the history is this installation's, not merely one that it can read
    history: History | None = None
    head: Snapshot | None = None
    snapshots: int = 0
    stored_bytes: int | None = None  # of the main repository, if it was listed
    alerts: list[Alert] = []
    notices: list[Alert] = []  # newest first
    forks: list[Snapshot] = []
    passed_over: list[str] = []
    missing: list[str] = []
    unreadable: list[str] = []
    restore_pending: bool = False
    lacks_data: bool = False  # the repository has lost some of what `head` needs
    unsaved: list[str] = []  # places that no backup could read yet
    lacks_keys: bool = False  # only this machine's key file still opens the repository
    has_command: bool = False  # `before_backup` is set
    dead_links: list[str] = []  # chats or brain, with nothing behind them
    left_out: list[omitted.LeftOut] = []
    unmergeable: list[chat_schema.Inspected] = []  # chat databases that Ark does not understand
    gaps: Gaps = msgspec.field(default_factory=Gaps)
    looks: dict[str, Look] = {}  # at each folder remote

    @property
    def last_backup(self) -> float:
        return self.runs.read_at or (self.head.read_at if self.head else 0.0)


def survey(machine: Machine, *, offline: bool = False, is_patient: bool = False) -> Survey:
    """Gather the facts about the machine's home.

    With `offline`, the store is known not to answer. With `is_patient`, the request is saved that
    finds that out quickly.
    """
    config, opener = machine.config, machine.opener
    found = Survey(config.home, state.runs_of(opener, config.home))
    location, identity = config.location(), machine.identity()
    found.repository_id = opener.known_id(location)
    found.home_name = identity.name if identity else ""
    found.restore_pending = journal.pending(config) and not config.is_restoring()
    try:
        is_far = found.repository_id and not traits(location.url).on_disk
        if offline or (is_far and not is_patient and not _answers(opener, location)):
            raise Unreachable(f"{location.url} does not answer.")
        repository = machine.opener.open()
    except (WrongKey, UsageError):
        if not found.repository_id and not machine.keeper.remembered.memory.consulted:
            raise
        found.error = "This machine's key file is gone. `ark init` makes it from your passphrase."
        return found
    except ArkError as error:
        if isinstance(error, NoRepository) and not found.repository_id:
            return found
        cached = _as_last_seen(machine.opener, location, found.repository_id)
        if not isinstance(error, Unreachable) or cached is None:
            found.error = str(error)
            return found
        repository, found.offline = cached, True
    found.opened, found.repository_id = True, repository.key.repository_id
    if identity is None and not found.offline and (identity := machine.identity()):
        found.runs = homes.runs(config.folder, identity.id, found.repository_id)  # It has moved.
    rejoining.consult(machine, repository)  # This may bring lost settings back.
    if not found.offline:
        found.missing = copy_status.missing_snapshots(Copy(machine.opener), repository)
        found.lacks_keys = not expected_objects.has_a_key(repository)
    found.has_command = bool(config.settings.before_backup)
    found.unmergeable = chat_schema.unmergeable(config.home)
    found.left_out = omitted.left_out(machine.config, found.runs)
    found.gaps = gaps.load(machine.config.folder, identity.id) if identity else Gaps()
    if history := _history(machine, repository, identity):
        found.own = identity is not None and identity.id == history.home
        found.history, found.head, found.snapshots = history, history.head, len(history.saved)
        found.alerts = history.open_alerts()
        try:
            found.notices = open_notices(history)
        except (Damaged, Forbidden) as error:
            if not found.offline:  # Offline, the cache may merely lack that part of the history.
                found.error = str(error)
        found.home_name = history.head.home_name if history.head else found.home_name
        _check_content(machine.opener, history, found)
        if identity and found.own:
            found.forks = _forks(machine.opener, history, identity)
            found.passed_over = state.passed_over(machine.config.folder)
    if not found.offline:
        found.unreadable = sorted(repository.unreadable)
        found.stored_bytes = total_bytes(repository)
    return found


def _check_content(opener: Opener, history: History, found: Survey) -> None:
    """Whether the newest snapshot holds all of the home, and each copy all of that snapshot."""
    if (head := history.head) is None:
        return
    presence = Presence()
    try:
        found.lacks_data = not found.offline and not presence.is_whole(history.repository, head)
        found.unsaved = [] if found.lacks_data else _unsaved(history, head, offline=found.offline)
        with suppress(*[Damaged, Forbidden] * (found.offline or found.lacks_data)):
            rules = HomeRules(opener.config.home)
            found.dead_links = list(omitted.dead_links(rules, history.view(head)))
    except ArkError as error:
        found.error = str(error)
    for name in opener.config.settings.remotes:
        if traits((location := opener.config.location(name)).url).on_disk:
            found.looks[name] = _look(opener, location, history.repository.key, head, presence)


def _unsaved(history: History, head: Snapshot, *, offline: bool) -> list[str]:
    """What a backup cannot read is carried over from the one before. These never were read."""
    view, unsaved = history.view(head), []
    for place in sorted({*head.carried, *(problem.place for problem in head.problems)} - {""}):
        try:
            node = view.node(place)
        except (Damaged, Forbidden):
            if offline:  # the cache lacks that tree
                continue
            raise
        if node is None or node.content.kind == "link":
            unsaved.append(place)
    return unsaved


def _look(
    opener: Opener, location: Location, key: MasterKey, head: Snapshot, presence: Presence
) -> Look:
    store = opener.open_store(location)
    with suppress(ArkError):
        if listing := _within(DRIVE_SECONDS, lambda: list_repository(store)):
            remote = opener.adopt(store, key, listing)
            newest = History(remote, head.home, head.writer, *head.ancestry).head
            if newest is None:
                return Look.NO_SNAPSHOT
            whole = expected_objects.has_a_key(remote) and presence.is_whole(remote, newest)
            return Look.WHOLE if whole else Look.INCOMPLETE
    return Look.ABSENT


def _history(
    machine: Machine, repository: Repository, identity: homes.Identity | None
) -> History | None:
    """Another home's backups must never pass for this one's."""
    if identity:
        return history_of(machine.opener, repository, identity)
    if homes.known(machine.config.folder):
        return None
    try:
        return history_in(machine, repository)
    except WhichHome:
        return None


def _forks(opener: Opener, history: History, identity: homes.Identity) -> list[Snapshot]:
    """Two machines that each have a local repository meet only at a remote."""
    tips, repository_id = list(history.forks), history.repository.key.repository_id
    for name in opener.config.settings.remotes:
        if remote := _as_last_seen(opener, opener.config.location(name), repository_id):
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


def _answers(opener: Opener, location: Location) -> bool:
    """A refusal is an answer too."""

    def ask() -> bool:
        try:
            opener.open_store(location).list("keys")
        except ArkError as error:
            return not isinstance(error, Unreachable)
        return True

    backend(location).load()  # Loading a library is not the network's fault.

    return bool(_within(ANSWER_SECONDS, ask))


def _within(seconds: float, ask: Callable[[], T]) -> T | None:
    """Return None if the call fails or takes longer.

    A call that hangs on a dead mount is left behind.
    """
    answers: list[T] = []

    def run() -> None:
        with suppress(ArkError):
            answers.append(ask())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    return answers[0] if answers else None


def _as_last_seen(opener: Opener, location: Location, repository_id: str) -> Repository | None:
    """A repository made of the snapshots and records that the cache holds of that store."""
    key = keyring.load_key(opener.folder, repository_id)
    if key is None:
        return None
    cache = Cache(opener.folder.cache / repository_id, key)
    listing = catalog.last_seen(cache, key, location.url)
    try:
        return opener.adopt(_Away(location.url), key, listing) if listing else None
    except Forbidden:  # another process replaced the cache's files meanwhile
        return None


class _Away:
    """A store that is not to be asked."""

    def __init__(self, url: str) -> None:
        self.url = url

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Forbidden(f"{self.url} is not read while Ark is offline.")

    create = put = get = stat = list = delete = _refuse
