"""Whether a home is protected, and if not, why not. Only `Health.verdict` decides that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ark.content import files, sidecars
from ark.copies.copy_status import CopyStatus, copies
from ark.hermes import brain, chat_schema
from ark.hermes.home import Home
from ark.hermes.selector import restore_command
from ark.machine import keyring, settings
from ark.machine.config import Config
from ark.machine.copy import remote_option
from ark.machine.machine import Machine
from ark.repository.model import Alert, show
from ark.schedule import state
from ark.schedule.agenda import FULL_BACKUPS, TaskKind, key_of
from ark.schedule.pace import Pace, pace_of
from ark.schedule.state import DaemonState, TaskRecord
from ark.schedule.timing import Schedule
from ark.status.offsite import BEHIND_SECONDS, Standing, standing
from ark.status.survey import Look, Survey, survey
from ark.text import DAY, HOUR, count, local_time, some, span

REPEATED = 3  # failures in a row, before anyone is disturbed
BY_HAND_SECONDS = 26 * HOUR  # without the daemon, a backup a day is enough
START_SECONDS = 30.0  # for a service that was just installed
CATCH_UP_SECONDS = 15 * 60.0  # after sleep, before a stale backup is worth a notification
QUIET_FORK_SECONDS = 7 * DAY  # after which the other side counts as switched off
OLD_FORK_SECONDS = 30 * DAY  # after which it is no longer worth a warning
DRILL_SECONDS = 15 * DAY


class Finding(msgspec.Struct, frozen=True):
    """`tell` is the text for a notification, if it deserves one: never an error's own text."""

    key: str  # the same for as long as the trouble lasts
    text: str
    unhealthy: bool = True
    tell: str = ""


class Scheduler(msgspec.Struct, frozen=True):
    running: bool
    service: state.Service
    state: DaemonState
    schedule: Schedule
    pace: Pace | None  # only while it runs, and follows the chats

    def record(self, kind: TaskKind, path: str = "", remote: str | None = None) -> TaskRecord:
        return self.state.records.get(key_of(kind, path, remote), TaskRecord())


class HomeReport(msgspec.Struct, frozen=True):
    survey: Survey
    findings: list[Finding]  # of this home alone, and without its alerts
    standings: dict[str | None, Standing]  # of each copy, by name


class Verdict(msgspec.Struct, frozen=True):
    protected: bool
    offsite: bool
    stranded: bool  # copies are meant to leave this machine, and none does
    summary: str  # one sentence, with no name or path in it
    reasons: list[str]  # why it is not protected, apart from its alerts
    warnings: list[str]


class Health(msgspec.Struct, frozen=True):
    reports: list[HomeReport]  # the chosen home first, then the other configured ones
    findings: list[Finding]  # of the machine and its repositories
    copies: list[CopyStatus]
    scheduler: Scheduler
    looked_after: list[Home]

    def verdict(self, report: HomeReport, alerts: Sequence[Alert] | None = None) -> Verdict:
        """A home is protected when it has no open alert, and nothing unhealthy was found in it,
        its repositories or the machine. `alerts` stands for the home's, where only some count.
        """
        findings = [*report.findings, *self.findings]
        reasons = [finding.text for finding in findings if finding.unhealthy]
        warnings = [finding.text for finding in findings if not finding.unhealthy]
        protected = not reasons and not (report.survey.alerts if alerts is None else alerts)
        offsite = [copy for copy in self.copies if report.standings[copy.name] is Standing.OFFSITE]
        stranded = not offsite and any(each.is_trouble for each in report.standings.values())
        if not protected:
            summary = "The backups need attention."
        elif any(copy.is_bucket for copy in offsite):
            summary = "Backed up, with a copy off this machine."
        elif offsite:
            summary = "Backed up, with a copy on another drive."
        elif stranded:
            summary = "Backed up on this machine, but no copy is leaving it."
        else:
            summary = "Backed up, on this machine only."
        return Verdict(protected, bool(offsite), stranded, summary, reasons, warnings)

    def trouble(self) -> str:
        """What the heartbeat reports as a failure: nothing, while all is well with every home."""
        roots = {home.root for home in self.looked_after}
        verdicts = (self.verdict(r) for r in self.reports if r.survey.home.root in roots)
        return next((v.summary for v in verdicts if not v.protected or v.stranded), "")


def assess(machine: Machine, now: float, *, is_patient: bool = False) -> Health:
    surveys = [survey(machine, is_patient=is_patient)]
    scheduler, looked_after = scheduler_of(machine.config), state.looked_after(machine.config)
    for home in looked_after:
        if home.root != machine.config.home.root:
            with machine.afresh(home) as other:
                surveys.append(survey(other, offline=surveys[0].offline, is_patient=is_patient))
    known_copies = [_with_crashes(copy, scheduler) for copy in copies(machine.opener)]
    reports = []
    for each in surveys:
        standings = {copy.name: standing(copy, each, now) for copy in known_copies}
        found = [*_of_home(each, scheduler, now), *_of_standings(standings)]
        reports.append(HomeReport(each, found, standings))
    findings = [
        *_of_settings(machine),
        *_of_repository(machine.config, surveys[0]),
        *_of_scheduler(scheduler, now),
        *_of_copies(known_copies, surveys[0], scheduler, now),
    ]
    return Health(reports, findings, known_copies, scheduler, looked_after)


def _with_crashes(copy: CopyStatus, scheduler: Scheduler) -> CopyStatus:
    """A push that crashed or hung noted no error itself, but the daemon saw it."""
    record = scheduler.record("push", remote=copy.name)
    if copy.error or record.failed_at <= (copy.pushed_at or 0.0):
        return copy
    return replace(copy, error=record.error)


def scheduler_of(config: Config) -> Scheduler:
    saved, running = state.load(config.folder), state.is_running(config.folder)
    source = saved if running and saved.every else config.settings
    schedule = Schedule(source.every, source.cron)
    follows = running and schedule.follows_chats
    pace = pace_of(saved.records.values(), config.now()) if follows else None
    return Scheduler(running, state.service(config.folder), saved, schedule, pace)


def _warning(key: str, text: str, tell: str = "") -> Finding:
    return Finding(key, text, unhealthy=False, tell=tell)


def _told(key: str, text: str, *, urgent: bool = True) -> Finding:
    """An urgent finding is also sent as a notification, word for word."""
    return Finding(key, text, unhealthy=urgent, tell=text if urgent else "")


def _of_home(found: Survey, scheduler: Scheduler, now: float) -> Iterator[Finding]:
    root, runs = found.home.root, found.runs
    if not root.is_dir():
        text = f"The home {root} is missing. If it was lost, bring it back: ark restore all"
        if not found.home_name:
            text = f"There is no Hermes home at {root}. Check --home, HERMES_HOME and `homes`."
        yield _told("no-home", text)
    if found.restore_pending:
        text = "A restore was interrupted, and cannot be finished yet. Each command tries again."
        yield _told("restore", text)
    if recovery := found.gaps.recovery:
        tell = "The recovery of this home is not finished."
        places = some([show(place) for place in recovery.places], 3)
        text = (
            f"{tell}{f' It did not bring back {places}.' * bool(places)} Once the copy can be read,"
            f" finish it: `{recovery.command}`. Or go on without the rest: ark settings accept"
        )
        yield Finding("recovery", text, tell=f"{tell} See why: ark status")
    yield from _of_age(found, scheduler, now)
    yield from _of_content(found)

    record, extra = (scheduler.record(kind, str(root)) for kind in FULL_BACKUPS)
    if extra.failures > record.failures and extra.failed_at > runs.read_at:
        record = extra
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
            yield _told(f"fork-{tip.writer}", text)
            continue
        if quiet < OLD_FORK_SECONDS:
            yield _warning(f"quiet-fork-{tip.writer}", text)
    if found.head and not found.own:
        text = f"These are the backups of {found.home_name}, which this machine has not joined."
        tell = "This machine has no record of this home's backups. See why: ark status"
        text += f" To carry them on: `ark init --as {found.home_name}`. Or else run: ark backup"
        yield Finding("unjoined", text, tell=tell)
    problems = runs.problems if runs.head else found.head.problems if found.head else ()
    for problem in problems[:5]:
        yield _warning("problem", f"{show(problem.place)}: {problem.message}")
    if more := problems[5:]:
        yield _warning("problem", f"The last backup met {count(len(more), 'more problem')}.")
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
    if (since := found.runs.command_failing_since) and found.has_command:
        text = f"The before_backup command has failed since {local_time(since)}."
        old = is_stale(since) and not is_stale(last)
        yield Finding("command", f"{text} {found.runs.command_error}", old, tell=text * old)
    carried = found.head.carried if found.head else {}
    unsaved = set(found.unsaved)
    if times := {place: time for place, time in carried.items() if place and place not in unsaved}:
        places, since = sorted(map(show, times)), min(times.values())
        when = f"as of {local_time(since)}" if since else "missing"
        text = f"The last backup could not read {some(places)}. The saved copy is {when}."
        old = bool(since) and is_stale(since) and not is_stale(last)
        yield _told("carried", text, urgent=old)
    if others := [place for place in found.unsaved if not _is_vital(found.home, place)]:
        since = min((carried[place] for place in others if carried.get(place)), default=last)
        old = is_stale(since) and not is_stale(last)
        yield _told("unsaved-files", _never_saved(others), urgent=old)


def _of_content(found: Survey) -> Iterator[Finding]:
    if found.lacks_data:
        text = (
            "Data that the newest snapshot needs is gone from the main repository. `ark backup`"
            " stores again what the home still has. To see what is affected: ark verify"
        )
        yield _told("data", text)
    if vital := [place for place in found.unsaved if _is_vital(found.home, place)]:
        yield _told("unsaved", _never_saved(vital))
    if links := [show(place) for place in found.dead_links if place not in found.unsaved]:
        text = (
            f"No backup holds {some(links)}: the last one found a link there that led nowhere."
            " Mount its drive, or mend or remove the link. Then run: ark backup"
        )
        yield _told("dead-links", text)
    # Leaving these out is the user's right, but a pattern such as *.db may not mean to.
    meant: list[str] = []
    doubted: list[str] = []
    for each in found.left_out:
        is_meant = each.is_named or each.place in found.gaps.accepted
        (meant if is_meant else doubted).extend(map(show, each.hidden))
    if doubted:
        text = (
            f"Backups leave out {some(doubted)}, because of a pattern in `exclude`. Narrow it and"
            " run `ark backup`. If you meant that, run: ark settings accept"
        )
        yield _told("left-out", text)
    if meant:
        yield _warning("excluded", f"Backups leave out {some(meant)}, as `exclude` asks.")
    for place, obstacles, _ in found.unmergeable:
        whole = restore_command(f"file:{show(place)}", "SNAPSHOT")
        text = f"{show(place)} {chat_schema.in_words(obstacles)}. It is saved whole, and comes back"
        yield _warning(f"unmergeable {place}", f"{text} whole with: {whole}")


def _never_saved(places: list[str]) -> str:
    names = some([show(place) for place in places])
    return f"No snapshot holds {names}, which could not be read. Mend that, then run: ark backup"


def _is_vital(home: Home, place: str) -> bool:
    """The brain, skills outside the home, and databases. No home is protected without them."""
    outside_skill = place.startswith("/") and "skills" in place.split("/")
    if brain.leads_to_brain(place) or outside_skill or place.endswith(sidecars.DATABASE_NAMES):
        return True
    try:
        path = home.path(place)
        return path.is_file() and files.is_sqlite(str(path))
    except OSError:
        return False


def _of_settings(machine: Machine) -> Iterator[Finding]:
    """Their texts name settings, homes and paths, but no URL of `notify` or `heartbeat_url`."""
    for text in machine.keeper.troubles():
        yield _told(text, text)  # The text is the key, so a further loss is told too.
    if deletion := machine.keeper.deletion():
        yield _warning(deletion, deletion, tell=deletion)
    for notice in machine.keeper.notices():
        if not notice.serious:
            yield _warning(f"history-{notice.home}", notice.text, tell=notice.text)
    for text in settings.ambiguities(machine.config.settings):
        yield _warning("ambiguity", text)


def _of_repository(config: Config, found: Survey) -> Iterator[Finding]:
    if found.error:
        tell = "The main repository cannot be opened. See why: ark status"
        yield Finding("repository", found.error, tell=tell)
    if found.offline:
        text = f"{config.main_url} does not answer. This is how Ark last saw it."
        yield _warning("offline", text)
    if found.lacks_keys:
        fetch = " `ark repair` fetches them from a remote." * bool(config.settings.remotes)
        text = (
            "The main repository has lost its keys, so no passphrase or recovery key opens it on"
            f" another machine.{fetch} To make a new one: ark kit"
        )
        yield _told("keys", text)
    if found.missing:
        ids = some([snapshot[:8] for snapshot in found.missing])
        text = f"{count(len(found.missing), 'snapshot')} went missing ({ids}). Run: ark verify"
        yield _told("missing", text)
    if found.unreadable:
        text = f"{count(len(found.unreadable), 'stored object')} cannot be read. Run: ark verify"
        yield _told("unreadable", text)
    files = sorted(config.folder.keys.glob("recovery-kit-*.txt"))
    if files or found.repository_id in config.folder.joined().unchecked:
        file = keyring.recovery_file(config.folder, found.repository_id)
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
            yield _told("scheduler", text)
        else:
            text = "The scheduler was stopped" if saved.stopped_at else "No backups are scheduled"
            yield _warning("scheduler", f"{text}. To run them unattended: ark service install")
        return
    if saved.config_error:
        tell = "config.toml is not valid. Backups go on with the last valid settings."
        yield Finding("config", saved.config_error, tell=f"{tell} See why: ark status")
    if scheduler.pace and scheduler.pace.excuse:
        yield _warning("pace", f"{scheduler.pace.excuse} To choose the schedule, set `every`.")
    for key, record in saved.records.items():
        if record.notice:
            yield _warning("notice", f"The last {record.title}: {record.notice}")
        if record.failures and record.kind not in (*FULL_BACKUPS, "push"):
            times = f" {record.failures} times in a row" * (record.failures > 1)
            text = f"The {record.title} failed{times}"
            serious = record.failures >= REPEATED and record.kind not in ("check", "heartbeat")
            tell = f"{text}. See why: ark status" * serious
            yield Finding(key, f"{text}: {record.error}", unhealthy=serious, tell=tell)


def _of_standings(standings: dict[str | None, Standing]) -> Iterator[Finding]:
    for name, how in standings.items():
        if name and how is Standing.INCOMPLETE:
            text = f"{name} has lost data of this home. To send it again: ark push {name}"
            yield _told(f"incomplete-{name}", text)
    if Standing.OFFSITE in standings.values():
        return
    risk = "so losing this machine loses the backups too."
    if any(how.is_trouble for how in standings.values()):
        risk = "so losing this machine may lose the backups too."
        yield _warning("offsite", f"There is no off-site copy that Ark can vouch for, {risk}")
    elif any(name and how is Standing.EMPTY for name, how in standings.items()):
        yield _warning("offsite", f"There is no off-site copy yet, {risk} Run: ark push")
    else:
        yield _warning("offsite", f"There is no off-site copy, {risk} Add one: ark setup")


def _of_copies(
    known: list[CopyStatus], found: Survey, scheduler: Scheduler, now: float
) -> Iterator[Finding]:
    for copy in known:
        name = copy.name or "the main repository"
        option = remote_option(copy.name)
        if copy.damage:
            tell = f"Damage was found in {name}. Run: ark verify{option}"
            text = f"Damage was found in {name}: {copy.damage} Run: ark repair{option}"
            yield Finding(f"damage-{copy.name}", text, tell=tell)
        if copy.drill_error:
            failed, again = f"The last drill failed for {name}.", f"ark verify --drill{option}"
            text = f"{failed} {copy.drill_error} This stands until a drill passes: {again}"
            yield Finding(f"drill-{copy.name}", text, tell=f"{failed} See why: ark status")
        if copy.unerased:
            yield _warning(f"unerased-{copy.name}", copy.unerased_note)
        if copy.locked_until and copy.locked_until < now:
            text = f"A lock in {name} ran out on {local_time(copy.locked_until)}. Run: ark push"
            yield _told(f"lock-{copy.name}", text)
        drilled = scheduler.running and (copy.name or len(known) == 1)
        if drilled and copy.drilled_at and now - copy.drilled_at > DRILL_SECONDS:
            text = f"The last drill of {name} is {span(now - copy.drilled_at)} old."
            yield _warning("drill", f"{text} Run: ark verify --drill{option}")
        if copy.name and found.looks.get(copy.name) is Look.ABSENT and not copy.error:
            yield from _of_absence(copy, now)
        else:
            yield from _of_push(copy, scheduler, now)


def _of_absence(copy: CopyStatus, now: float) -> Iterator[Finding]:
    """A drive that is away is a fault only once it has missed a day's backups."""
    text = f"The remote {copy.name} cannot be read at {copy.url}. Plug in or mount its drive."
    long_ago = bool(copy.behind) and now - (copy.pushed_at or 0.0) > BEHIND_SECONDS
    yield _told(f"push-{copy.name}", text, urgent=long_ago)


def _of_push(copy: CopyStatus, scheduler: Scheduler, now: float) -> Iterator[Finding]:
    record = scheduler.record("push", remote=copy.name)
    pushed_at, error = copy.pushed_at or 0.0, copy.error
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
