"""What the daemon has to do, and when. It is worked out afresh from what last happened.

Nothing is queued, so any amount of sleep or downtime leaves each task due exactly once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ark.hermes import chat_digest
from ark.hermes.chat_digest import ChatDigests
from ark.machine.homes import Runs
from ark.machine.settings import Settings
from ark.schedule.pace import pace_of
from ark.schedule.state import TaskRecord
from ark.schedule.timing import Schedule, back_off
from ark.text import DAY, HOUR, from_os, to_os

# "backup" is a regular backup, on the schedule. "extra" is one in between, for changed chats.
TaskKind = Literal[
    "backup", "extra", "checkpoint", "push", "prune", "verify", "drill", "check", "heartbeat"
]

FULL_BACKUPS: tuple[TaskKind, ...] = ("backup", "extra")

CHECKPOINT_GAP_SECONDS = 20.0  # with the slowest poll, still within a minute of a change
CHECK_SECONDS = 15 * 60.0  # what goes stale does so without any event
FIRST_UPKEEP_SECONDS = HOUR  # a new installation makes its first backup and push in peace
UPKEEP_SECONDS: dict[TaskKind, float] = {"prune": DAY, "verify": DAY, "drill": 7 * DAY}
CLOCK_SLACK_SECONDS = 60.0
_STATUS = ("status", "--unattended")


class Task(msgspec.Struct, frozen=True):
    kind: TaskKind
    key: str
    title: str
    arguments: tuple[str, ...]
    due: float
    mark: str = ""


class SeenChats(NamedTuple):
    time: float
    digests: ChatDigests


class WatchedHome(msgspec.Struct, frozen=True):
    """One home as the daemon finds it."""

    path: str
    runs: Runs
    fingerprint: str
    changed_at: float
    backing_up: bool = False
    chats: SeenChats | None = None


def key_of(kind: TaskKind, path: str = "", remote: str | None = None) -> str:
    return f"{kind}|{remote or ''}|{from_os(path)}"


def path_of(key: str) -> str:
    return to_os(key.split("|", 2)[2])


class Agenda(msgspec.Struct, frozen=True):
    now: float
    schedule: Schedule
    settings: Settings
    records: Mapping[str, TaskRecord]
    homes: Sequence[WatchedHome]
    config_error: str = ""
    lost_settings: bool = False
    trouble: str = ""  # as the last health check found it

    def tasks(self) -> Iterator[Task]:
        """A task that waits for a change is due at infinity."""
        for home in self.homes:
            backup = self._backup(home)
            if self.schedule.follows_chats:
                backup, extra = self._with_extra(home, backup)
                yield extra
            yield backup
            yield self._checkpoint(home, backup.due)
        if any(home.runs.head for home in self.homes):
            yield from self._pushes()
            yield from self._upkeep()
        yield self._check()
        if self.settings.heartbeat_url:
            yield self._heartbeat()

    def _record(self, key: str) -> TaskRecord:
        return self.records.get(key) or TaskRecord(known_at=self.now)

    def _past(self, *times: float) -> float:
        """Return the latest of the times.

        A time in the future is from before the clock was set back.
        """
        return max((t for t in times if t <= self.now + CLOCK_SLACK_SECONDS), default=0.0)

    def _retry(self, record: TaskRecord, first_seconds: float, most_seconds: float) -> float:
        if not record.failures:
            return 0.0
        return self._past(record.failed_at) + back_off(record.failures, first_seconds, most_seconds)

    def _backup(self, home: WatchedHome) -> Task:
        record = self._record(key := key_of("backup", home.path))
        last = self._past(record.started_at, home.runs.regular_at)
        if record.failures:
            regular = self.schedule.after(self._past(record.failed_at))
            due = min(self._retry(record, 60, HOUR), regular)
            if self._past(home.runs.read_at) > record.failed_at:  # the user may have mended it
                due = 0.0
        else:
            due = last and self.schedule.after(last)
        arguments = ("backup", "--no-push", f"--home={home.path}")
        title = f"backup of {from_os(home.path)}"
        return Task("backup", key, title, arguments, due, home.fingerprint)

    @property
    def _gap_seconds(self) -> float:
        return pace_of(self.records.values(), self.now).gap_seconds

    def _with_extra(self, home: WatchedHome, regular: Task) -> tuple[Task, Task]:
        """A regular backup that would soon follow an extra one comes early, in place of it."""
        extra = self._extra(home)
        is_near = regular.due < max(extra.due + self._gap_seconds, self.now) < math.inf
        if is_near and not self._record(regular.key).failures:
            return replace(regular, due=min(regular.due, extra.due)), replace(extra, due=math.inf)
        return regular, replace(extra, due=math.inf) if home.backing_up else extra

    def _extra(self, home: WatchedHome) -> Task:
        """Back up changed chats at once, but no sooner than the pace allows after any backup.

        A change is never older than the last backup's start, so that keeps the promise. This skips
        `before_backup`, whose dump may be slow, and is no reason for a heartbeat.
        """
        record = self._record(key := key_of("extra", home.path))
        last, seen = self._past(record.started_at, home.runs.read_at), home.chats
        due = last + self._gap_seconds
        if record.failures and record.failed_at >= last:
            due = self._retry(record, 60, self._gap_seconds)
        is_new = seen and seen.time >= last and chat_digest.differing(seen.digests, home.runs.chats)
        if not (is_new and home.runs.read_at):
            due = math.inf
        arguments = ("backup", "--skip-before-backup", "--no-push", f"--home={home.path}")
        title = f"extra backup of {from_os(home.path)}"
        return Task("extra", key, title, arguments, due, home.fingerprint)

    def _checkpoint(self, home: WatchedHome, backup_due: float) -> Task:
        record = self._record(key := key_of("checkpoint", home.path))
        backup, extra = (self._record(key_of(kind, home.path)) for kind in FULL_BACKUPS)
        latest = max(record, backup, extra, key=lambda each: self._past(each.started_at))
        due = self._past(record.started_at) + CHECKPOINT_GAP_SECONDS
        if home.backing_up or backup_due <= self.now:  # it reads the brain too, unless it is slow
            due = max(due, self._past(home.changed_at) + CHECKPOINT_GAP_SECONDS)
        due = max(due, self._retry(record, 30, 15 * 60))
        if home.fingerprint in ("", latest.mark):
            due = math.inf
        arguments = ("backup", "--checkpoint", "--no-push", f"--home={home.path}")
        title = f"checkpoint of {from_os(home.path)}"
        return Task("checkpoint", key, title, arguments, due, home.fingerprint)

    @property
    def _heads(self) -> str:
        return " ".join(home.runs.head for home in self.homes)

    def _pushes(self) -> Iterator[Task]:
        """Push after each new snapshot, whoever made it, and hourly for labels, keys and locks."""
        mark = self._heads
        for name in (*self.settings.remotes, *[None] * bool(self.settings.lock_days)):
            record = self._record(key := key_of("push", remote=name))
            due = 0.0 if name and mark != record.mark else self._past(record.started_at) + HOUR
            due = self._retry(record, 60, self._push_patience(name, record)) or due
            title = f"push to {name}" if name else "renewal of locks"
            yield Task("push", key, title, ("push", *filter(None, [name])), due, mark)

    def _push_patience(self, name: str | None, record: TaskRecord) -> float:
        """While chats go on, a remote that has come back is found within the usual few minutes."""
        saved_at = (self._record(key_of("extra", home.path)).started_at for home in self.homes)
        return self._gap_seconds if name and self._past(*saved_at) > record.failed_at else HOUR

    def _upkeep(self) -> Iterator[Task]:
        for name in (None, *self.settings.remotes):
            if name and not self._record(key_of("push", remote=name)).started_at:
                continue
            where = name or "the main repository"
            if not self.config_error:  # the edit that broke it may have asked to keep more
                yield self._regular("prune", f"prune of {where}", name, "--unattended")
            yield self._regular("verify", f"verify of {where}", name, "--rolling")
            for home in self.homes:
                if home.runs.head and (name or not self.settings.remotes):
                    title = f"drill of {from_os(home.path)} from {where}"
                    yield self._regular("drill", title, name, "--drill", path=home.path)

    def _regular(
        self, kind: TaskKind, title: str, remote: str | None, *options: str, path: str = ""
    ) -> Task:
        record = self._record(key := key_of(kind, path, remote))
        if last := self._past(record.started_at):
            due = last + UPKEEP_SECONDS[kind]
        else:
            due = self._past(record.known_at) + FIRST_UPKEEP_SECONDS
        arguments = ["prune" if kind == "prune" else "verify", *options]
        arguments += [f"--remote={remote}"] * bool(remote) + [f"--home={path}"] * bool(path)
        return Task(kind, key, title, tuple(arguments), self._retry(record, 900, 6 * HOUR) or due)

    def _check(self) -> Task:
        """`ark status --notify`, whenever there may be news: also from another process.

        A snapshot that opens no alert and meets no new problem is no news. There may be one every
        few minutes, and each check costs requests.
        """
        record = self._record(key := key_of("check"))
        news = [
            [(bool(h.runs.head), h.runs.alerts, len(h.runs.problems)) for h in self.homes],
            [(min(h.runs.failures, 3), bool(h.fingerprint)) for h in self.homes],
            [
                (min(other.failures, 3), other.started_at * (other.kind in UPKEEP_SECONDS))
                for other in self.records.values()
                if other.kind not in ("check", "heartbeat")
            ],
            (len(self.settings.notify), bool(self.config_error), self.lost_settings),
        ]
        due = self._past(record.started_at) + (CHECK_SECONDS if record.mark == str(news) else 5)
        if not any(self._attempted(home) for home in self.homes):
            due = math.inf
        due = self._retry(record, 60, CHECK_SECONDS) or due
        return Task("check", key, "health check", (*_STATUS, "--notify"), due, str(news))

    def _attempted(self, home: WatchedHome) -> bool:
        return bool(home.runs.head or self._record(key_of("backup", home.path)).failures)

    def _heartbeat(self) -> Task:
        """Send a heartbeat after regular backups and their pushes, and as trouble comes or goes.

        The daemon then asks `ark status` which signal to send. A backup or push that hangs sends
        none, and that silence is an alarm too.
        """
        record = self._record(key := key_of("heartbeat"))
        backups = [self._record(key_of("backup", home.path)) for home in self.homes]
        pushes = [self._record(key_of("push", remote=name)) for name in self.settings.remotes]
        oldest = min(self._past(home.runs.regular_at) for home in self.homes)
        failing = [bool(each.failures) for each in (*backups, *pushes)]
        tried = all(h.runs.read_at or b.failures for h, b in zip(self.homes, backups, strict=True))
        fresh = oldest and self.schedule.after(oldest) + 60 > self.now
        pushed = all(p.failures or p.mark == self._heads or p.started_at > oldest for p in pushes)
        ready = tried and ((fresh and pushed) or any(failing) or self.trouble)
        mark = str((oldest, failing, self.trouble))
        due = self._retry(record, 60, 900) if ready and record.mark != mark else math.inf
        return Task("heartbeat", key, "heartbeat", _STATUS, due, mark)
