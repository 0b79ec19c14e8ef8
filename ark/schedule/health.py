"""Whether a home is protected, and if not, why not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ark.machine import keyring
from ark.machine.machine import Machine
from ark.repository.model import show
from ark.schedule import state
from ark.schedule.agenda import key_of
from ark.schedule.state import DaemonState
from ark.schedule.survey import Survey, survey
from ark.schedule.timing import Schedule
from ark.text import DAY, HOUR, count, local_time, some, span
from ark.upkeep.health import Copy, copies

REPEATED = 3  # failures in a row, before anyone is disturbed
BY_HAND_SECONDS = 26 * HOUR  # without the daemon, a backup a day is enough
BEHIND_SECONDS = 26 * HOUR  # a night offline, or a drive that is plugged in daily, is no fault
START_SECONDS = 30.0  # for a service that was just installed
CATCH_UP_SECONDS = 15 * 60.0  # after sleep, before a stale backup is worth a notification
QUIET_FORK_SECONDS = 7 * DAY  # after which the other side counts as switched off
OLD_FORK_SECONDS = 30 * DAY  # after which it is no longer worth a warning
DRILL_SECONDS = 15 * DAY


@dataclass(frozen=True)
class Finding:
    """`tell` is the text for a notification, if it deserves one: never an error's own text."""

    key: str  # the same for as long as the trouble lasts
    text: str
    unhealthy: bool = True
    tell: str = ""


@dataclass(frozen=True)
class Scheduler:
    running: bool
    service: state.Service
    state: DaemonState
    schedule: Schedule


@dataclass(frozen=True)
class Report:
    home: Survey
    findings: list[Finding]  # of this home alone, and without its alerts

    @property
    def healthy(self) -> bool:
        return not self.home.alerts and not any(finding.unhealthy for finding in self.findings)


@dataclass(frozen=True)
class Health:
    reports: list[Report]  # the chosen home first, then the other configured ones
    findings: list[Finding]  # of the machine and its repositories
    copies: list[Copy]
    scheduler: Scheduler


def assess(machine: Machine, now: float) -> Health:
    scheduler, looked_after = scheduler_of(machine), state.looked_after(machine)
    surveys = [survey(machine)]
    for home in looked_after:
        if home.root != machine.home.root:
            with Machine(machine.folder, {**machine.flags, "home": str(home.root)}) as other:
                surveys.append(survey(other, offline=surveys[0].offline))
    reports = [Report(each, list(_of_home(each, scheduler, now))) for each in surveys]
    known_copies = copies(machine)
    findings = [
        *_of_repository(machine, surveys[0]),
        *_of_scheduler(scheduler, now),
        *_of_copies(known_copies, scheduler, now),
    ]
    return Health(reports, findings, known_copies, scheduler)


def scheduler_of(machine: Machine) -> Scheduler:
    saved, running = state.load(machine.folder), state.is_running(machine.folder)
    source = saved if running and saved.every else machine.settings
    schedule = Schedule(source.every, source.cron)
    return Scheduler(running, state.service(machine.folder), saved, schedule)


def _warning(key: str, text: str, tell: str = "") -> Finding:
    return Finding(key, text, unhealthy=False, tell=tell)


def _of_home(found: Survey, scheduler: Scheduler, now: float) -> Iterator[Finding]:
    root, runs = found.home.root, found.runs
    if not root.is_dir():
        text = f"The home {root} is missing. If it was lost, bring it back: ark restore all"
        if not found.home_name:
            text = f"There is no Hermes home at {root}. Check --home, HERMES_HOME and `homes`."
        yield Finding("no-home", text, tell=text)
    if found.restore_pending:
        text = "A restore was interrupted, and cannot be finished yet. Each command tries again."
        yield Finding("restore", text, tell=text)
    yield from _of_age(found, scheduler, now)

    record = scheduler.state.records.get(key_of("backup", str(root)), state.Record())
    scheduled = record.failures if scheduler.running or record.failed_at > runs.read_at else 0
    if failures := max(runs.failures, scheduled):
        what = "The last backup" if failures == 1 else f"The last {failures} backups"
        tell = f"{what} failed. See why: ark status" * (failures >= REPEATED and root.is_dir())
        yield Finding("failing", f"{what} failed: {runs.error or record.error}", tell=tell)
    elif scheduler.running and record.kind == "" and _knows_its_homes(scheduler):
        text = "The scheduler does not look after this home. Add it: ark service install"
        yield _warning("unscheduled", text)

    for tip in found.forks:
        other = f"Another installation ({tip.path} on {tip.host})"
        kept = f"Both histories are kept; the other's newest snapshot is {tip.id[:8]}."
        quiet = now - tip.time
        if tip.id in found.passed_over:
            text = f"The recovery passed over snapshot {tip.id[:8]}, which stays as a fork."
        elif quiet >= QUIET_FORK_SECONDS:
            text = f"{other} forked this home, and stopped on {local_time(tip.time)}. {kept}"
        else:
            text = f"{other} backs up this home too: a fork. {kept} Switch one of the two off."
            yield Finding(f"fork-{tip.writer}", text, tell=text)
            continue
        if quiet < OLD_FORK_SECONDS:
            yield _warning(f"quiet-fork-{tip.writer}", text)
    if found.head and not found.own:
        text = f"These are the backups of {found.home_name}, which this machine has not joined."
        yield _warning("unjoined", f"{text} To carry them on: ark init --as {found.home_name}")
    problems = runs.problems if runs.head else found.head.problems if found.head else ()
    for problem in problems[:5]:
        yield _warning("problem", f"{show(problem.place)}: {problem.message}")
    if len(problems) > 5:
        yield _warning(
            "problem", f"The last backup met {count(len(problems) - 5, 'more problem')}."
        )
    if warning := found.home.split_warning():
        yield _warning("split", warning)


def _knows_its_homes(scheduler: Scheduler) -> bool:
    return any(record.kind == "backup" for record in scheduler.state.records.values())


def _of_age(found: Survey, scheduler: Scheduler, now: float) -> Iterator[Finding]:
    def is_stale(time: float) -> bool:
        patience = 0 if scheduler.running else BY_HAND_SECONDS
        return now > max(scheduler.schedule.stale_at(time), time + patience)

    last = found.last_backup
    if not last or (found.opened and not found.offline and not found.head):
        if not found.error:
            yield Finding("none", "This home has no full backup. Run `ark setup` or `ark backup`.")
    elif is_stale(last):
        text = f"The last backup is {span(now - last)} old. Run: ark backup"
        waking = scheduler.running and now - scheduler.state.awake_since < CATCH_UP_SECONDS
        yield Finding("stale", text, tell="" if waking else text)
    elif last > now + HOUR:
        yield _warning("clock", f"The last backup is dated {local_time(last)}. Check the clock.")
    carried = found.head.carried if found.head else {}
    if places := sorted(show(place) for place in carried if place):
        since = min(time for place, time in carried.items() if place)
        when = f"as of {local_time(since)}" if since else "missing"
        text = f"The last backup could not read {some(places)}. The saved copy is {when}."
        old = bool(since) and is_stale(since) and not is_stale(last)
        yield Finding("carried", text, unhealthy=old, tell=text * old)


def _of_repository(machine: Machine, found: Survey) -> Iterator[Finding]:
    if found.error:
        tell = "The main repository cannot be opened. See why: ark status"
        yield Finding("repository", found.error, tell=tell)
    if found.offline:
        text = f"{machine.location().url} does not answer. This is how Ark last saw it."
        yield _warning("offline", text)
    if found.missing:
        ids = some([snapshot[:8] for snapshot in found.missing])
        text = f"{count(len(found.missing), 'snapshot')} went missing ({ids}). Run: ark verify"
        yield Finding("missing", text, tell=text)
    if found.unreadable:
        text = f"{count(len(found.unreadable), 'stored object')} cannot be read. Run: ark verify"
        yield Finding("unreadable", text, tell=text)
    files = sorted(machine.folder.keys.glob("recovery-kit-*.txt"))
    if files or found.repository_id in machine.known.unchecked:
        file = keyring.recovery_file(machine.folder, found.repository_id)
        files += [file] * file.exists()
        where = f"is in {' and '.join(map(str, files))}" if files else "has not been checked"
        text = f"The recovery key {where}. Keep it off this machine, then run: ark key check"
        yield _warning("unchecked", text)


def _of_scheduler(scheduler: Scheduler, now: float) -> Iterator[Finding]:
    saved, service = scheduler.state, scheduler.service
    if not scheduler.running:
        starting = saved.started_at < service.installed_at > now - START_SECONDS
        if starting:
            yield _warning("scheduler", "The scheduler was just installed, and has yet to start.")
        elif service.file or (saved.started_at and not saved.stopped_at):
            text = "The scheduler is not running, so no backups are made. Start it: ark "
            text += "service install" if service.file else "daemon"
            yield Finding("scheduler", text, tell=text)
        else:
            text = "The scheduler was stopped" if saved.stopped_at else "No backups are scheduled"
            yield _warning("scheduler", f"{text}. To run them unattended: ark service install")
        return
    if saved.config_error:
        tell = "config.toml is not valid. Backups go on with the last valid settings."
        yield Finding("config", saved.config_error, tell=f"{tell} See why: ark status")
    for key, record in saved.records.items():
        if record.notice:
            yield _warning("notice", f"The last {record.title}: {record.notice}")
        if record.failures and record.kind not in ("backup", "push"):
            times = f" {record.failures} times in a row" * (record.failures > 1)
            text = f"The {record.title} failed{times}"
            serious = record.failures >= REPEATED and record.kind not in ("check", "heartbeat")
            tell = f"{text}. See why: ark status" * serious
            yield Finding(key, f"{text}: {record.error}", unhealthy=serious, tell=tell)


def _of_copies(known: list[Copy], scheduler: Scheduler, now: float) -> Iterator[Finding]:
    if not any(is_offsite(copy) for copy in known):
        text = "There is no off-site copy, so losing this machine loses the backups too."
        yield _warning("offsite", f"{text} Add one: ark setup")
    for copy in known:
        name = copy.name or "the main repository"
        option = f" --remote {copy.name}" if copy.name else ""
        if copy.damage:
            tell = f"Damage was found in {name}. Run: ark verify{option}"
            text = f"Damage was found in {name}: {copy.damage} Run: ark repair{option}"
            yield Finding(f"damage-{copy.name}", text, tell=tell)
        if copy.locked_until and copy.locked_until < now:
            text = f"A lock in {name} ran out on {local_time(copy.locked_until)}. Run: ark push"
            yield Finding(f"lock-{copy.name}", text, tell=text)
        drilled = scheduler.running and (copy.name or len(known) == 1)
        if drilled and copy.drilled_at and now - copy.drilled_at > DRILL_SECONDS:
            text = f"The last drill of {name} is {span(now - copy.drilled_at)} old."
            yield _warning("drill", f"{text} Run: ark verify --drill{option}")
        yield from _of_push(copy, scheduler, now)


def _of_push(copy: Copy, scheduler: Scheduler, now: float) -> Iterator[Finding]:
    record = scheduler.state.records.get(key_of("push", remote=copy.name), state.Record())
    pushed_at = copy.pushed_at or 0.0
    error = copy.error or (record.error if record.failed_at > pushed_at else "")
    if copy.name is None:
        if error:
            yield _warning("locks", f"The main repository's locks were not renewed: {error}")
        return
    if not error and not copy.behind:
        return
    if pushed_at:
        text = f"{copy.name} was last brought up to date {span(now - pushed_at)} ago."
    else:
        text = f"{copy.name} holds no copy yet."
    long_ago = now - pushed_at > BEHIND_SECONDS
    if error:
        tell = f"Pushes keep failing. {text} See why: ark status"
        repeated = long_ago and (record.failures >= REPEATED or not scheduler.running)
        text = f"The push failed, and {text} {error}"
        yield Finding(f"push-{copy.name}", text, unhealthy=long_ago, tell=tell * repeated)
    elif long_ago or not scheduler.running:
        yield _warning(f"push-{copy.name}", f"{text} It lacks newer snapshots. Run: ark push")


def is_offsite(copy: Copy) -> bool:
    """A folder on another disk counts: Ark cannot tell that from a mounted server."""
    return (
        bool(copy.pushed_at) and not copy.same_disk if copy.name else copy.url.startswith("s3://")
    )
