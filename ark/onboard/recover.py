"""From a repository's URL to a home that goes on backing up into the same history."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from ark.errors import ArkError, Damaged, NotFound, Unsupported, UsageError
from ark.history.choose import choose_home, choose_snapshot, history_in
from ark.history.line import History
from ark.machine import homes, settings
from ark.machine.machine import Machine, address
from ark.machine.settings import Remote, Settings
from ark.onboard import joining, mending
from ark.onboard.joining import Aside
from ark.progress import Progress
from ark.repository.model import Problem, Snapshot
from ark.repository.repo import Repository
from ark.restore.applying import apply
from ark.restore.plan import Plan
from ark.restore.planning import Request, plan_restore
from ark.schedule.service import credentials_of
from ark.store import Location
from ark.text import count, local_time
from ark.upkeep import remotes, retention


@dataclass(frozen=True)
class Recovery:
    """What a recovery will do. Nothing has changed yet."""

    remote: Remote
    location: Location
    history: History  # in the repository as it was before any deletion
    snapshot: Snapshot
    is_main: bool  # the URL is to be the main repository itself
    aside: Aside | None
    notes: list[str]

    @property
    def request(self) -> Request:
        return Request(piece="all", snapshot=self.snapshot.id, exact=True, credentials=True)


@dataclass
class Recovered:
    remote_name: str | None = None
    safety: str | None = None
    problems: list[Problem] = field(default_factory=list)  # with the home's content
    troubles: list[str] = field(default_factory=list)  # with the store: pushes will fail
    notes: list[str] = field(default_factory=list)


def plan(
    machine: Machine,
    remote: Remote,
    location: Location,
    past: Repository,
    home_name: str | None,
    snapshot_text: str | None,
) -> Recovery:
    machine.check_apart(remote.url)
    history = History(past, choose_home(past, home_name).home)
    notes = []
    if snapshot_text:
        snapshot = choose_snapshot(history, snapshot_text).snapshot
        if snapshot.kind == "safety":
            raise UsageError(f"{snapshot_text} is a safety snapshot, which holds no whole home.")
        if snapshot.in_chain and all(s.snapshot.id != snapshot.id for s in history.line):
            history = History(past, history.home, snapshot.writer)
    else:
        snapshot = _default(history)
        if history.head and history.head.id != snapshot.id and snapshot.in_chain:
            notes.append(
                f"The newest snapshot ({local_time(history.head.time)}) is of an emptied or partial"
                " home, so this is an earlier one. To take that one, name `latest`."
            )
    notes += [
        f"The home has a fork. Its other side, last saved on {tip.host} at {local_time(tip.time)},"
        f" is snapshot {tip.id[:8]}."
        for tip in history.forks
    ]
    is_main = address(machine.location()) == address(location)
    aside = None if is_main else joining.plan_aside(machine, past.key.repository_id)
    return Recovery(remote, location, history, snapshot, is_main, aside, notes)


def _default(history: History) -> Snapshot:
    """The newest of a whole, populated home. A wipe that was backed up is not what is wanted."""
    if not (versions := history.versions):
        raise NotFound("This home has no snapshot to recover from.")
    return max(versions, key=lambda s: (s.populated and not s.emptied, s.populated, not s.scope))


def preview(machine: Machine, recovery: Recovery) -> Plan:
    """Under the settings that will be recovered, since they say what a restore leaves alone."""
    before, (saved, _) = machine.settings, _saved_settings(machine, recovery.snapshot)
    parsed = settings.check(saved, machine.folder.config_file)
    machine.settings = msgspec.structs.replace(before, **{n: getattr(parsed, n) for n in saved})
    try:
        return plan_restore(machine, recovery.history, recovery.request)
    finally:
        machine.settings = before


def carry_out(
    machine: Machine, recovery: Recovery, lock_days: int | None, progress: Progress
) -> Recovered:
    """Every step can be repeated, so after a crash the same command finishes the job."""
    past, snapshot, done = recovery.history.repository, recovery.snapshot, Recovered()
    head = recovery.history.head or snapshot
    remote = _as_it_was(recovery, lock_days)
    location = msgspec.structs.replace(recovery.location, lock_days=remote.lock_days)
    wanted = _worth_having(recovery)

    def mend() -> None:
        try:
            essential = {head.id, snapshot.id}
            done.notes += mending.mend(machine, location, past, wanted, essential, progress)
            if not recovery.is_main:
                name = joining.name_for(machine, remote, _saved_name(recovery))
                remotes.add_remote(machine, name, remote, credentials_of(location))
                done.remote_name = name
        except ArkError as error:
            done.troubles.append(
                f"The home is back, but new backups will not reach {remote.url}: {error} Once that"
                " is mended, add it with: ark setup --remote URL"
            )

    is_new = False
    if recovery.is_main:
        joining.keep_main(machine)
        _set(machine, {"lock_days": remote.lock_days, "no_delete": remote.no_delete})
        machine.remember(location, past.key)
        mend()  # before the safety snapshot relies on what is there
    else:
        is_new = joining.join(machine, past, recovery.aside)
        joining.keep_main(machine)
        if lost := mending.copy_snapshots(past, machine.open(), wanted, progress):
            done.notes.append(f"{count(len(lost), 'snapshot')} cannot be read whole any more.")
    _adopt(machine, head, is_new=is_new)
    saved, misfits = _saved_settings(machine, snapshot)
    _set(machine, saved)
    done.notes += misfits

    # A snapshot that could not be copied whole still gives what it can.
    source = History(past, head.home, head.writer, spare=machine.spare(past.key))
    if not recovery.is_main and snapshot not in lost:
        source = history_in(machine, machine.open(), head.home)
    result = apply(machine, source, plan_restore(machine, source, recovery.request), progress)
    done.safety, done.problems = result.safety.id if result.safety else None, result.problems
    done.notes += result.notes
    if not recovery.is_main:
        mend()
    if remote.lock_days:
        done.notes.append(f"Object Lock stays on, for {count(remote.lock_days, 'day')}.")
    done.notes += [
        f"The old machine also pushed to {other.url}. To go on: ark remote add {name} URL"
        for name, other in _saved_remotes(head).items()
        if name and other.url != remote.url and name not in machine.settings.remotes
        if name != done.remote_name
    ]
    return done


def _worth_having(recovery: Recovery) -> list[Snapshot]:
    """This home's snapshots, less those that retention had let go: the past still shows them."""
    history = recovery.history
    snapshots = [saved.snapshot for saved in history.saved]
    with suppress(Damaged, Unsupported):
        reasons = retention.reasons(history.repository, time.time())
        return [s for s in snapshots if reasons.get(s.id) or s.id == recovery.snapshot.id]
    return snapshots


def _adopt(machine: Machine, head: Snapshot, *, is_new: bool) -> None:
    before = {identity.writer for identity in homes.known(machine.folder)}
    identity = homes.adopt(machine.folder, machine.home, head.home, head.home_name, head.writer)
    if is_new and identity.writer in before:
        # Its newest snapshots may be gone with the old repository, and no number is used twice.
        homes.change_writer(machine.folder, identity)


def _saved_remotes(snapshot: Snapshot) -> dict[str, Remote]:
    """By name. The main repository, where that was on S3, has none."""
    with suppress(msgspec.ValidationError, TypeError):
        saved = dict(snapshot.settings.get("remotes", {}))
        saved |= {"": main} if (main := snapshot.settings.get("main")) else {}
        return msgspec.convert(saved, dict[str, Remote])
    return {}


def _saved_name(recovery: Recovery) -> str:
    saved = _saved_remotes(recovery.history.head or recovery.snapshot)
    names = (name for name, remote in saved.items() if remote.url == recovery.remote.url)
    return next(filter(settings.REMOTE_NAME.fullmatch, names), joining.DEFAULT_NAME)


def _as_it_was(recovery: Recovery, lock_days: int | None) -> Remote:
    """The remote, locked as the old machine locked it."""
    remote = recovery.remote
    saved = _saved_remotes(recovery.history.head or recovery.snapshot).values()
    old = next((each for each in saved if each.url == remote.url), remote)
    if lock_days is None and old is remote:
        lock_days = mending.lock_days_of(recovery.location, recovery.history.repository)
    elif lock_days is None:
        lock_days = old.lock_days
    return msgspec.structs.replace(remote, lock_days=lock_days, no_delete=old.no_delete)


def _saved_settings(machine: Machine, snapshot: Snapshot) -> tuple[dict[str, object], list[str]]:
    """Those that are valid here, and a note for each of the others."""
    valid: dict[str, object] = {}
    notes = []
    for name in Settings().saved_with_snapshots():
        if name != "remotes" and name in snapshot.settings:
            try:
                settings.check({name: snapshot.settings[name]}, machine.folder.config_file)
                valid[name] = snapshot.settings[name]
            except UsageError as error:
                notes.append(f"The setting {name} was not recovered. {error}")
    return valid, notes


def _set(machine: Machine, values: dict[str, object]) -> None:
    """What is at its default stays out of the file."""
    defaults = msgspec.json.decode(msgspec.json.encode(Settings()))
    with settings.edit(machine.folder) as document:
        for name, value in values.items():
            if document.unwrap().get(name, defaults[name]) != value:
                document[name] = value
    machine.reload()
