"""The scheduler. It opens no repository and keeps no database open: its children do the work."""

from __future__ import annotations

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from ark import debug, disk, processes
from ark.errors import ArkError, UsageError
from ark.hermes.home import Home
from ark.machine import config_file, homes
from ark.machine.machine import Machine
from ark.schedule import heartbeat, jobs, pace, state
from ark.schedule.agenda import FULL_BACKUPS, Agenda, Task, TaskKind, WatchedHome, key_of, path_of
from ark.schedule.jobs import JobResult
from ark.schedule.state import Cost, TaskRecord
from ark.schedule.timing import Schedule
from ark.schedule.watcher import Watcher
from ark.text import HOUR, inert, size, some, valid

TICK_SECONDS = 2.0
SLEEP_SECONDS = 60.0  # a longer gap between two ticks means that the machine slept
# Each lane has its own workers, so that nothing waits behind slower work of another kind.
WORKERS = {
    "backup": 2,
    "extra": 2,
    "checkpoint": 2,
    "push": 3,
    "upkeep": 1,
    "check": 1,
    "heartbeat": 1,
}
# A job that reports no progress for this long is ended. The other kinds have an hour.
PATIENCE_SECONDS: dict[TaskKind, float] = {"checkpoint": 600, "check": 600, "heartbeat": 600}


class Daemon:
    """APScheduler holds the next run of each task, and starts it in its lane.

    Its own interval and cron triggers are not used: they forget missed runs on a restart, count
    weekdays from Monday, and skip a day after the clocks go forward.
    """

    def __init__(
        self, machine: Machine, schedule: Schedule | None, log: Callable[[str], None]
    ) -> None:
        """Where `schedule` is None, config.toml sets the schedule."""
        self.machine, self._now = machine, machine.config.now
        self.state = state.DaemonState()
        self.runs = 0
        self.failures = 0
        self._schedule = schedule
        self._log = log
        self._fallback = machine.config.folder.state / "last-valid-config.toml"
        self._config_text: str | None = None
        self._saved = b""
        self._said: set[str] = set()
        self._trouble = ""
        self._is_slow = False  # Chats take longer to be saved than was promised.
        self._found = ""  # the trouble that `ark status` last found
        self._watchers: dict[Home, Watcher] = {}
        self._armed: dict[str, Task] = {}  # the tasks that APScheduler holds or runs
        self._done: queue.SimpleQueue[tuple[Task, float, JobResult] | None] = queue.SimpleQueue()
        self._stop_asked = False
        self._stopping = threading.Event()
        self._ticked_at = 0.0
        self._scheduler: Any = None
        self._locks = ExitStack()

    @property
    def schedule(self) -> Schedule:
        chosen = self.machine.config.settings
        return self._schedule or Schedule(chosen.every, chosen.cron)

    def stop(self) -> None:
        """Ask the daemon to stop. This takes no lock, so a signal handler may call it."""
        self._stop_asked = True
        self._done.put(None)

    def run(self) -> None:
        from apscheduler.executors.pool import ThreadPoolExecutor
        from apscheduler.schedulers.background import BackgroundScheduler

        folder = self.machine.config.folder
        with self._locks:
            self._hold_lock()
            records = state.load(folder).records
            self.state = state.DaemonState(os.getpid(), self._now(), records=records)
            # A task is armed again once its result is in, which can be just before APScheduler has
            # counted that run as ended. So a second instance must be allowed.
            self._scheduler = BackgroundScheduler(
                timezone=UTC,
                executors={lane: ThreadPoolExecutor(count) for lane, count in WORKERS.items()},
                job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 2},
            )
            self._scheduler.start()
            paths = ", ".join(str(home.root) for home in self.machine.config.all_homes())
            self._log(f"Ark is backing up {paths} {self.schedule}.")
            try:
                while not self._stop_asked:
                    self._tick()
                    with suppress(queue.Empty):
                        self._take(self._done.get(timeout=TICK_SECONDS))
            finally:
                self._stopping.set()
                # APScheduler's thread crashes if it is shut down while it starts a task. This call
                # waits until it has done so, and leaves it no other to start.
                self._scheduler.remove_all_jobs()
                self._scheduler.shutdown()
                while not self._done.empty():
                    self._take(self._done.get())
            self.state.stopped_at = self._now()
            with suppress(OSError):
                self._save()
            self._log("Stopped.")

    def _tick(self) -> None:
        now = self._now()
        if abs(now - self._ticked_at) > SLEEP_SECONDS:
            self.state.awake_since = now
        self._ticked_at = now
        trouble = ""
        for step in (self._hold_lock, self._reload, self._plan, self._save):
            try:
                step()
            except (ArkError, OSError) as error:  # a full disk, say; the other steps still run
                trouble = str(error) if isinstance(error, ArkError) else f"{error.strerror}."
        if trouble and trouble != self._trouble:
            self._log(f"The scheduler is in trouble, and keeps trying: {trouble}")
        self._trouble = trouble
        self._scheduler.wakeup()  # its own wait does not count the time that the machine sleeps

    def _reload(self) -> None:
        path = self.machine.config.folder.config_file
        try:
            text = config_file.read_text(path)
            config_file.parse(text, path)
            self.machine.keeper.remembered.read()  # A loss may be accepted with no edit.
        except (UsageError, OSError) as error:
            if (message := valid(str(error))) != self.state.config_error:
                self._log(f"{message} Backups go on with the last valid settings.")
            self.state.config_error = message
            return
        changed = text != self._config_text or self.state.config_error
        self.state.config_error = ""
        self.machine.keeper.note_settings(choose_home=True)
        if changed and self._config_text is not None:
            self._log(f"Read {path} again. Backups run {self.schedule}.")
        if changed or not self._fallback.exists():
            disk.write_atomically(self._fallback, text.encode())
        self._config_text = text

    def _hold_lock(self) -> None:
        """Take the daemon's lock at the start, and again if the lock file is deleted with Ark's
        state.
        """
        folder = self.machine.config.folder
        if self.state.pid and (folder.state / f"{state.LOCK}.lock").exists():
            return
        busy = f"An Ark daemon is already running for {folder.data}. See: ark status"
        self._locks.enter_context(folder.lock(state.LOCK, 1, busy))
        if self.state.pid:
            self._log(f"{folder.state} was deleted. The next backups make it again.")
            self._saved = b""
            for record in self.state.records.values():
                if record.kind == "backup":
                    record.started_at = 0.0

    def _see(self, home: Home, now: float) -> WatchedHome:
        watcher = self._watchers.setdefault(home, Watcher(home))
        watcher.poll(now, self.machine, with_chats=self.schedule.follows_chats)
        try:
            runs = state.runs_of(self.machine.opener, home)
        except ArkError:
            runs = homes.Runs()  # the backup meets the same trouble, and reports it
        armed = self._armed.get(key_of("backup", path := str(home.root)))
        backing_up = armed is not None and armed.due <= now
        brain = watcher.fingerprint, watcher.changed_at
        return WatchedHome(path, runs, *brain, backing_up, watcher.chats)

    def tasks(self) -> dict[str, Task]:
        """Look at the homes, and return all that there is to do, by key."""
        now, records = self._now(), self.state.records
        if tzset := getattr(time, "tzset", None):
            tzset()  # a laptop travels
        self.state.every, self.state.cron = self.schedule.every, self.schedule.cron
        try:
            wanted = state.looked_after(self.machine.config)
            state.note_paths(self.machine.config.folder)
        except (ArkError, OSError):
            wanted = self.machine.config.all_homes()
        seen = [self._see(home, now) for home in wanted]
        self._watchers = {home: self._watchers[home] for home in wanted}
        chosen, is_lost = self.machine.config.settings, bool(self.machine.keeper.remembered.lost)
        error = self.state.config_error
        agenda = Agenda(now, self.schedule, chosen, records, seen, error, is_lost, self._found)
        tasks = {task.key: task for task in agenda.tasks()}
        for key, task in tasks.items():
            records.setdefault(key, TaskRecord(task.kind, task.title, known_at=now))
        return tasks

    def _plan(self) -> None:
        tasks, now, records = self.tasks(), self._now(), self.state.records
        for key in [key for key in self._armed if tasks.get(key) != self._armed[key]]:
            self._disarm(key)
        for key, task in tasks.items():
            if key not in self._armed and task.due != math.inf:
                self._arm(task, now)
        if not self.state.config_error:
            for key in records.keys() - tasks.keys() - self._armed.keys():
                del records[key]

    def _arm(self, task: Task, now: float) -> None:
        lane, due = task.kind if task.kind in WORKERS else "upkeep", max(task.due, now)
        options = {"id": task.key, "executor": lane, "run_date": datetime.fromtimestamp(due, UTC)}
        self._scheduler.add_job(self._work, "date", [task], replace_existing=True, **options)
        self._armed[task.key] = task

    def _disarm(self, key: str) -> None:
        from apscheduler.jobstores.base import JobLookupError

        with suppress(JobLookupError):  # The task has started, and stays here until it is done.
            self._scheduler.remove_job(key)
            del self._armed[key]

    def _work(self, task: Task) -> None:
        """Run a task on a worker's thread. Whatever happens, the main thread gets a result."""
        started_at = self._now()
        try:
            result = JobResult(None) if self._stopping.is_set() else self.execute(task)
        except Exception as error:
            result = JobResult(1, error=valid(f"It could not run: {error}"))
        self._done.put((task, started_at, result))

    def execute(self, task: Task) -> JobResult:
        command = [*processes.ark_command(), *task.arguments, "--json"]
        patience = PATIENCE_SECONDS.get(task.kind, HOUR)
        result = jobs.run(command, self._environment(), patience, self._stopping)
        url = self.machine.config.settings.heartbeat_url
        if task.kind != "heartbeat" or result.code is None or not url:
            return result
        error = heartbeat.ping(url, _trouble_in(result))
        return JobResult(1 if error else 0, result.value, error)

    def _environment(self) -> Mapping[str, str]:
        flags = self.machine.config.variables
        if self.machine.config.overrides.home:
            flags["HERMES_HOME"] = str(Home.at(self.machine.config.overrides.home).root)
        ours = {"ARK_PROGRESS": "json", "ARK_REPORT_CPU": "1"}
        ours[config_file.FALLBACK] = str(self._fallback)
        return {**os.environ, **processes.python_path(), **flags, **ours}

    def _take(self, done: tuple[Task, float, JobResult] | None) -> None:
        if done:
            del self._armed[done[0].key]
            self.record(*done)

    def record(self, task: Task, started_at: float, result: JobResult) -> None:
        """Note how a task that has just ended went."""
        debug.log("job", kind=task.kind, code=result.code, seconds=round(self._now() - started_at))
        if result.code is None:
            return
        # The task's home or remote may have left config.toml while it ran. `_plan` then drops the
        # records of its other tasks, and drops this one at its next turn.
        record = self.state.records[task.key]
        if error := _failure(task, result):
            self.failures += 1
            record.failures += 1
            record.failed_at, record.error = self._now(), error
            self._log(f"The {task.title} failed: {error}")
        else:
            record.started_at, record.mark = started_at, task.mark
            if task.kind == "prune":
                left = (*result.value.get("waiting", ()), *result.value.get("problems", ()))
                record.notice = valid(" ".join(left))
            record.failures, record.error = 0, ""
            for kind in ("checkpoint", "extra") if task.kind in FULL_BACKUPS else ():
                if lesser := self.state.records.get(key_of(kind, path_of(task.key))):
                    lesser.failures, lesser.error = 0, ""  # This backup has done its work.
            if task.kind not in ("check", "heartbeat"):
                self.runs += 1
                self._log(f"The {task.title} {_summary(task, result)}")
            if result.cpu_seconds is not None and _sets_the_pace(task, result):
                self._note_cost(record, result.cpu_seconds)
        if task.kind in ("check", "heartbeat"):
            self._found = _trouble_in(result)
        if notified := result.value.get("notified"):
            for key, text in notified["open"].items():
                if key not in self._said:
                    self._log(f"Needs attention: {text}")
            self._said = set(notified["open"])

    def _note_cost(self, record: TaskRecord, cpu_seconds: float) -> None:
        now = self._now()
        # A run that the machine slept through says nothing of how long the next will take.
        if record.started_at >= self.state.awake_since:
            cost = Cost(now, cpu_seconds, max(0.0, now - record.started_at))
            record.costs = [*record.costs, cost][-pace.SAMPLES :]
        excuse = pace.pace_of(self.state.records.values(), now).excuse
        if bool(excuse) != self._is_slow:
            self._log(excuse or "Changed chats are saved within 5 minutes again.")
        self._is_slow = bool(excuse)

    def _save(self) -> None:
        if (encoded := msgspec.json.encode(self.state)) != self._saved:
            disk.write_atomically(self.machine.config.folder.state / "daemon.json", encoded)
            self._saved = encoded


def _sets_the_pace(task: Task, result: JobResult) -> bool:
    if task.kind == "push":
        return any(each["snapshots"] for each in result.value["pushed"])
    return task.kind == "extra"


def _trouble_in(result: JobResult) -> str:
    """Read the trouble from the answer of `ark status`. Getting no answer is trouble too."""
    return result.value.get("heartbeat_trouble", "The backups cannot be checked.") or ""


def _failure(task: Task, result: JobResult) -> str:
    """Exit code 3 mostly means that the job ran and found something, which a retry won't mend."""
    if result.error or result.code not in (0, 3):
        return result.error or f"It ended with exit code {result.code}."
    if task.kind == "push" and result.code:
        name = next(iter(task.arguments[1:]), None)
        errors = (each["error"] for each in result.value["pushed"] if each["remote"] == name)
        return valid(" ".join(filter(None, errors)))
    if task.kind == "check":
        return " ".join(result.value.get("notified", {}).get("errors", ()))
    return ""


def _summary(task: Task, result: JobResult) -> str:
    value = result.value
    problems = " It met problems; see: ark status" * bool(result.code)
    if task.kind not in (*FULL_BACKUPS, "checkpoint"):
        return f"is done.{problems}"
    if value.get("unchanged"):
        return f"found no change.{problems}"
    large = ""
    if files := value.get("large_files"):
        places = some([f"{inert(file['place'])} ({size(file['size'])})" for file in files], 3)
        large = f" New and large: {places}. The setting `exclude` leaves files out."
    return f"saved {value['snapshot'][:8]} ({size(value['stored_bytes'])}).{large}{problems}"
