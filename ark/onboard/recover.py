"""Recovering a home from a repository's URL, so that its backups go on in the same history."""

from __future__ import annotations

import shlex
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ark.copies import remotes
from ark.errors import ArkError, NotFound, Unreadable, Unsupported, UsageError
from ark.history.chain import History
from ark.history.choose import choose_home, history_in
from ark.history.restored import RECOVERY
from ark.machine import config_file, gaps, homes, settings
from ark.machine.config import Config, address
from ark.machine.folder import ArkFolder
from ark.machine.gaps import UnfinishedRecovery
from ark.machine.machine import Machine
from ark.machine.settings import COMMAND_SETTINGS, SAVED_COMMAND, Remote, Settings
from ark.onboard import joining, mending, unfinished
from ark.onboard.head_start import HeadStart
from ark.onboard.joining import Aside
from ark.progress import Progress
from ark.prune import retention
from ark.repository.model import Problem, Snapshot
from ark.repository.records import Erase
from ark.repository.view import View
from ark.restore.apply.run import apply
from ark.restore.plan.planning import plan_restore
from ark.schedule.service import credentials_of
from ark.store.base import Location
from ark.text import count, local_time
from ark.verify import recoverable
from ark.verify.recoverable import Chosen, Unread
from ark.verify.rescue import Past


class Recovery(msgspec.Struct, frozen=True):
    """What a recovery will do. Nothing has changed yet."""

    remote: Remote
    location: Location
    past: Past  # the repository as it was before any deletion
    chosen: Chosen
    is_main: bool  # the URL is to be the main repository itself
    aside: Aside | None
    attempt: UnfinishedRecovery  # what Ark keeps of it until the home is whole

    @property
    def history(self) -> History:
        return self.chosen.history

    @property
    def snapshot(self) -> Snapshot:
        return self.chosen.snapshot


class Recovered(msgspec.Struct):
    remote_name: str | None = None
    safety: str | None = None
    problems: list[Problem] = []  # with the home's content
    troubles: list[str] = []  # with the store: pushes will fail
    notes: list[str] = []
    unread: Unread = msgspec.field(default_factory=Unread)

    @property
    def is_whole(self) -> bool:
        """Whether the home is known to be all that the copy holds of it."""
        return not self.problems and not self.unread.may_hide_a_snapshot


def plan(
    machine: Machine,
    remote: Remote,
    location: Location,
    past: Past,
    home_name: str | None,
    snapshot_text: str | None,
    options: list[str],
) -> Recovery:
    """Plan a recovery.

    `options` are the command line's options that a further attempt needs too.
    """
    machine.config.check_apart(remote.url)
    try:
        home = choose_home(past, home_name).home
    except NotFound as error:
        if not past.passed_over:
            raise
        why = next(iter(past.passed_over.values()))
        raise type(why)(f"No snapshot of that home can be read. {why}") from error
    history, now = History(past, home), machine.config.now()
    if earlier := unfinished.find(machine, history, snapshot_text):
        history = unfinished.history_before(machine, history, earlier)
        snapshot_text = earlier.named
    chosen = recoverable.choose(history, snapshot_text)
    if back := [saved for saved in history.saved if saved.snapshot.id in past.unerased]:
        erased = history.records(Erase)
        when = f" on {local_time(erased[-1].time)}" if erased else ""
        chosen.notes.append(
            f"Something was erased{when}. The store still holds {count(len(back), 'snapshot')} from"
            " before that, so it comes back. If the erase was yours, run it again afterwards. If"
            " not, change the storage's credentials: somebody else has them."
        )
    if earlier and unfinished.overwrites_new_work(machine.config, chosen, earlier):
        chosen.exact = False
        chosen.notes.append(
            "The home has changed since the last attempt, so only what it lacks comes back. To see"
            f" what else differs: ark restore all {chosen.snapshot.id[:8]} --exact --dry-run"
        )
    named = chosen.snapshot.id if snapshot_text else ""
    words = ["ark", "recover", remote.url, *filter(None, [named[:8]]), *options]
    attempt = UnfinishedRecovery(shlex.join(words), named, now, now)
    if earlier:
        attempt = replace(earlier, command=attempt.command)
    is_main = address(machine.config.location()) == address(location)
    aside = None if is_main else joining.plan_aside(machine.opener, past.key.repository_id)
    return Recovery(remote, location, past, chosen, is_main, aside, attempt)


def carry_out(
    machine: Machine, recovery: Recovery, lock_days: int | None, progress: Progress
) -> Recovered:
    """Every step can be repeated, so after a crash the same command finishes the job."""
    with HeadStart(machine.config.folder.scratch) as head_start:
        return _carry_out(machine, recovery, lock_days, head_start, progress)


def _carry_out(
    machine: Machine,
    recovery: Recovery,
    lock_days: int | None,
    head_start: HeadStart,
    progress: Progress,
) -> Recovered:
    past, snapshot, done = recovery.past, recovery.snapshot, Recovered()
    head = recovery.history.head or snapshot
    remote = _as_it_was(recovery, lock_days)
    location = replace(recovery.location, lock_days=remote.lock_days)
    wanted = _worth_having(recovery)

    def mend() -> None:
        try:
            essential = {head.id, snapshot.id}
            done.notes += mending.mend(machine.opener, location, past, wanted, essential, progress)
            if not recovery.is_main:
                name = joining.name_for(machine.config, remote, _saved_name(recovery))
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
        machine.opener.remember(location, past.key)
        mend()  # before the safety snapshot relies on what is there
    else:
        is_new = joining.join(machine, past, recovery.aside)
        joining.keep_main(machine)
        if recovery.chosen.exact:  # else the databases are back already
            head_start.begin(View(past, snapshot), machine.opener.open(), progress)
        if lost := mending.copy_snapshots(past, machine.opener.open(), wanted, progress):
            done.notes.append(_left_behind(lost, wanted, snapshot))
    _adopt(machine.config, head, is_new=is_new)
    _note(machine.config.folder, recovery, recovery.attempt)
    if recovery.chosen.exact:  # else the settings are back already, and may have been edited
        saved, misfits = recoverable.saved_settings(machine.config.folder, snapshot)
        _set(machine, settings.without_default_schedule(saved))
        done.notes += [*misfits, *settings.ambiguities(machine.config.settings)]

    # A snapshot that could not be copied whole still gives what it can.
    local_safety = machine.opener.local_safety(past.key)
    source = History(past, head.home, head.writer, local_safety=local_safety)
    if not recovery.is_main and snapshot not in lost:
        source = history_in(machine, machine.opener.open(), head.home)
    planned = plan_restore(machine.config, source, recovery.chosen.request)
    planned.left[RECOVERY] = b""
    result = apply(machine, source, planned, progress, head_start.finish(progress))
    done.safety = result.safety.id if result.safety else None
    done.problems = list(dict.fromkeys([*recovery.chosen.problems, *result.problems]))
    done.unread = recoverable.unread_objects(machine.opener, location, past, snapshot)
    done.notes += [*result.notes, *done.unread.notes]
    left = replace(
        recovery.attempt,
        wrote_at=machine.config.now() if recovery.chosen.exact else recovery.attempt.wrote_at,
        places=sorted({problem.place for problem in done.problems} - {""}),
    )
    _note(machine.config.folder, recovery, None if done.is_whole else left)
    if not recovery.is_main:
        mend()
    if remote.lock_days:
        done.notes.append(f"Object Lock stays on, for {count(remote.lock_days, 'day')}.")
    done.notes += [
        f"The old machine also pushed to {other.url}. To go on: ark remote add {name} URL"
        for name, other in _saved_remotes(head).items()
        if name and other.url != remote.url and name not in machine.config.settings.remotes
        if name != done.remote_name
    ]
    return done


def saved_command(config: Config, snapshot: Snapshot) -> dict[str, str]:
    """Return the snapshot's valid `before_backup` settings, unless this machine has its own."""
    with suppress(KeyError, TypeError, UsageError):
        saved = {name: snapshot.settings[SAVED_COMMAND][name] for name in COMMAND_SETTINGS}
        checked = config_file.check(saved, config.folder.config_file)
        if checked.before_backup and not config.settings.before_backup:
            return {name: getattr(checked, name) for name in COMMAND_SETTINGS}
    return {}


def take_command(machine: Machine, command: dict[str, str]) -> None:
    """Call this only once the user has seen the command and agreed to it."""
    _set(machine, dict(command))


def _note(folder: ArkFolder, recovery: Recovery, attempt: UnfinishedRecovery | None) -> None:
    with gaps.edit(folder, recovery.history.home) as known:
        known.recovery = attempt


def _left_behind(lost: list[Snapshot], wanted: list[Snapshot], chosen: Snapshot) -> str:
    note = f"{count(len(lost), 'snapshot')} cannot be read whole, and stayed behind."
    lost_ids = {snapshot.id for snapshot in lost}
    whole = [s for s in wanted if s.id not in lost_ids and s.in_chain and s.populated]
    if chosen.id in lost_ids and whole:
        newest = max(whole, key=lambda snapshot: snapshot.sequence)
        note += (
            f" The newest whole one is of {local_time(newest.time)}. To fill the gaps from it:"
            f" ark restore all {newest.id[:8]}"
        )
    return note


def _worth_having(recovery: Recovery) -> list[Snapshot]:
    """List this home's snapshots, less what retention let go and the store's past still shows."""
    history = recovery.history
    snapshots = [saved.snapshot for saved in history.saved]
    with suppress(Unreadable, Unsupported):
        reasons = retention.reasons(history.repository, history.repository.now())
        return [s for s in snapshots if reasons.get(s.id) or s.id == recovery.snapshot.id]
    return snapshots


def _adopt(config: Config, head: Snapshot, *, is_new: bool) -> None:
    before = {identity.writer for identity in homes.known(config.folder)}
    identity = homes.adopt(config, head.home, head.home_name, head.writer)
    if is_new and identity.writer in before:
        # Its newest snapshots may be gone with the old repository, and no number is used twice.
        homes.change_writer(config.folder, identity)


def _saved_remotes(snapshot: Snapshot) -> dict[str, Remote]:
    """Return the saved remotes by name. A main repository that was on S3 has the name ""."""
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
        lock_days = mending.lock_days_of(recovery.location, recovery.past)
    elif lock_days is None:
        lock_days = old.lock_days
    return replace(remote, lock_days=lock_days, no_delete=old.no_delete)


def _set(machine: Machine, values: dict[str, object]) -> None:
    """Write the values into config.toml. A value that is at its default stays out of the file."""
    defaults = msgspec.json.decode(msgspec.json.encode(Settings()))
    with machine.keeper.edit() as document:
        for name, value in values.items():
            if document.unwrap().get(name, defaults[name]) != value:
                document[name] = value
