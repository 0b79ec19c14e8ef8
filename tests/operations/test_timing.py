import os
import sys
import threading
import time
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest

from ark.backup.run import BackupOptions, backup
from ark.hermes.chat_digest import ChatDigest
from ark.machine.homes import Runs
from ark.machine.machine import Machine
from ark.machine.settings import Remote, Settings
from ark.repository.records import Keep, Label
from ark.schedule import jobs
from ark.schedule.agenda import Agenda, SeenChats, WatchedHome
from ark.schedule.pace import pace_of
from ark.schedule.state import Cost, TaskRecord
from ark.schedule.timing import Schedule
from ark.text import DAY, HOUR
from tests.support.homes import make_home

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


@pytest.fixture
def zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


def firings(cron, start, number):
    moment, found = datetime.fromisoformat(start).timestamp(), []
    for _ in range(number):
        moment = Schedule(cron=cron).after(moment)
        found.append(time.strftime("%a %d %H:%M%z", time.localtime(moment)))
    return found


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 9 * * 1-5", "Mon 07, Tue 08, Wed 09"),
        ("0 9 * * 0", "Sun 06, Sun 13, Sun 20"),
        ("0 9 * * 7", "Sun 06, Sun 13, Sun 20"),
        ("0 9 * * sun-thu", "Sun 06, Mon 07, Tue 08"),
        ("0 9 * * Fri-Sun", "Sat 05, Sun 06, Fri 11"),
        ("0 9 9 * mon", "Mon 07, Wed 09, Mon 14"),  # either field, as in cron
        ("0 */24 * * *", "Sun 06, Mon 07, Tue 08"),
        ("@weekly", "Sun 06, Sun 13, Sun 20"),
    ],
)
def test_cron_means_what_it_means_to_cron(zone, cron, days):
    zone("UTC0")
    assert ", ".join(each[:6] for each in firings(cron, "2026-12-05T00:00Z", 3)) == days


@pytest.mark.parametrize("name", [BERLIN, "Europe/Berlin", ":Europe/Berlin"])
def test_a_daily_run_happens_once_on_each_day_that_the_clocks_change(zone, name):
    if name != BERLIN and not os.path.exists("/usr/share/zoneinfo/Europe/Berlin"):
        pytest.skip("this system has no zone files")
    zone(name)
    assert firings("30 2 * * *", "2026-03-28T12:00Z", 2) == [
        "Sun 29 03:00+0200",
        "Mon 30 02:30+0200",
    ]
    assert firings("0 0 * * *", "2026-03-28T12:00Z", 2) == [
        "Sun 29 00:00+0100",
        "Mon 30 00:00+0200",
    ]
    assert firings("30 2 * * *", "2026-10-24T12:00Z", 2) == [
        "Sun 25 02:30+0200",
        "Mon 26 02:30+0100",
    ]
    assert firings("30 2 * * *", "2026-10-25T01:10Z", 1) == ["Mon 26 02:30+0100"]
    assert firings("0 * * * *", "2026-10-24T23:30Z", 2) == [
        "Sun 25 02:00+0200",
        "Sun 25 02:00+0100",
    ]


@pytest.mark.parametrize(
    ("name", "offset"), [("", "+0000"), ("Nowhere/Land", "+0000"), ("<+0545>-5:45", "+0545")]
)
def test_any_value_of_tz_gives_a_schedule(zone, name, offset):
    zone(name)
    assert firings("0 9 * * *", "2026-12-05T00:00Z", 1) == [f"Sat 05 09:00{offset}"]


class World:
    """Runs an agenda against a clock of its own, as if every task took no time."""

    def __init__(self, schedule=None):
        self.schedule = schedule or Schedule()
        self.settings = Settings(remotes={"far": Remote("/far")})
        self.now, self.records, self.runs = 1_800_000_000.0, {}, Runs()
        self.brain, self.changed_at, self.failing = "first", self.now, set()
        self.chats, self.cpu_seconds = "none", 1.0

    def live(self, seconds):
        end, ran = self.now + seconds, []
        while True:
            chats = SeenChats(self.now, {"state.db": ChatDigest(self.chats, ())})
            seen = [WatchedHome("/home", self.runs, self.brain, self.changed_at, chats=chats)]
            tasks = list(Agenda(self.now, self.schedule, self.settings, self.records, seen).tasks())
            for task in tasks:
                self.records.setdefault(task.key, TaskRecord(task.kind, known_at=self.now))
            task = min(tasks, key=lambda task: task.due)
            if task.due >= end:
                self.now = end
                return ran
            self.now, record = max(self.now, task.due), self.records[task.key]
            ran.append((task.kind, self.now - end + seconds))
            if task.kind in self.failing:
                record.failures, record.failed_at = record.failures + 1, self.now
                continue
            record.failures, record.started_at, record.mark = 0, self.now, task.mark
            if task.kind in ("backup", "extra"):
                self.runs.read_at, self.runs.chats = self.now, chats.digests
            if task.kind in ("backup", "extra", "checkpoint"):
                self.runs.head = f"{self.brain} {self.runs.chats}"
            if task.kind == "backup":
                self.runs.regular_at = self.now
            if task.kind == "extra":
                record.costs = [*record.costs, Cost(self.now, self.cpu_seconds, 0.0)][-3:]

    def chat(self, minutes):
        """Say something every minute. Return what ran, and when."""
        ran = []
        for minute in range(minutes):
            self.chats = str(self.now)
            ran += [(kind, 60 * minute + at) for kind, at in self.live(60)]
        return ran

    @property
    def pace(self):
        return pace_of(self.records.values(), self.now)

    def times(self, kind, seconds):
        return [at for ran, at in self.live(seconds) if ran == kind]


def test_a_fortnight_holds_all_the_upkeep():
    ran = Counter(kind for kind, _ in World().live(14 * DAY))
    del ran["check"]
    assert ran == {"backup": 336, "push": 336, "prune": 28, "verify": 28, "drill": 2}


def gaps(ran, *kinds):
    return [b - a for a, b in pairwise(at for kind, at in ran if kind in kinds)]


def test_a_busy_day_is_pushed_every_five_minutes_and_dumped_and_checked_as_an_idle_one():
    world = World()
    world.settings = Settings(remotes=world.settings.remotes, heartbeat_url="https://h.test")
    ran = world.chat(24 * 60)
    assert min(gaps(ran, "push")) > 270 and max(gaps(ran, "push")) <= 300
    for hourly in ("backup", "heartbeat"):
        assert min(gaps(ran, hourly)) > HOUR - 300 and max(gaps(ran, hourly)) <= HOUR
    assert len(gaps(ran, "check")) < 105 and not world.pace.excuse


@pytest.mark.parametrize("schedule", [Schedule(every="1h"), Schedule(cron="0 * * * *")])
def test_a_schedule_that_the_user_set_stands(zone, schedule):
    zone("UTC0")
    assert set(gaps(World(schedule).chat(300), "backup", "extra")) == {HOUR}


def test_costly_backups_are_spaced_to_two_percent_of_a_core_but_one_alone_is_not():
    world = World()
    world.cpu_seconds = 12.0
    assert max(gaps(world.chat(11), "backup", "extra")) <= 300
    assert set(gaps(world.chat(180), "backup", "extra")) == {600}
    assert "within 11 minutes" in world.pace.excuse and "2% of a core" in world.pace.excuse
    world.cpu_seconds = 1.0
    assert gaps(world.chat(60), "backup", "extra")[-1] <= 300 and not world.pace.excuse


def test_a_slow_link_starts_the_rounds_earlier_and_then_says_that_they_are_late():
    def pace(push_seconds):
        costs = {"extra": Cost(1, 1, 2), "push": Cost(1, 1, push_seconds)}
        return pace_of([TaskRecord(kind, costs=[cost] * 3) for kind, cost in costs.items()], 2)

    assert pace(60).gap_seconds + 62 < 300 and not pace(60).excuse
    assert "takes 202 s" in pace(200).excuse


@pytest.mark.parametrize("kinds", [{"push"}, {"backup", "extra"}])
def test_chats_leave_within_five_minutes_of_the_end_of_a_long_outage(kinds):
    world = World()
    world.chat(10)
    world.failing |= kinds
    world.chat(200)
    world.failing.clear()
    assert "push" in dict(world.chat(5))


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(cron="0 * * * *")])
@pytest.mark.parametrize("jump", [10 * HOUR, 400 * DAY, -10 * HOUR])
def test_one_backup_follows_a_jump_of_the_clock(zone, schedule, jump):
    zone("UTC0")
    world = World(schedule)
    world.live(2 * HOUR + 60)
    world.now += jump
    assert world.times("backup", 1800) == [0]
    assert len(world.times("backup", HOUR)) == 1


def test_a_failed_push_backs_off_to_an_hour_and_catches_up():
    world = World()
    world.failing.add("push")
    times = world.times("push", 4 * HOUR)
    assert [(b - a) / 60 for a, b in pairwise(times)] == [1, 2, 4, 8, 16, 32, 60, 60]
    world.failing.clear()
    world.live(HOUR)
    world.brain = "second"
    assert world.times("push", 1) == [0]


def test_a_failed_daily_backup_is_tried_again_long_before_the_next_day():
    world = World(Schedule(every="1d"))
    world.failing.add("backup")
    assert world.times("backup", 600) == [0, 60, 180, 420]


def test_a_brain_that_keeps_changing_gets_a_checkpoint_every_twenty_seconds():
    world, checkpoints = World(), 0
    world.live(60)
    for second in range(100):
        world.brain, world.changed_at = str(second), world.now
        checkpoints += len(world.times("checkpoint", 1))
    assert checkpoints == 5


def child(code, patience=60, stopping=None):
    command = [sys.executable, "-c", code]
    return jobs.run(command, os.environ, patience, stopping or threading.Event())


def test_a_hung_child_is_ended_even_if_it_ignores_the_interrupt(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "INTERRUPT_SECONDS", 0.1)
    code = f"""import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open({str(tmp_path / "pid")!r}, "w").write(str(os.getpid()))
time.sleep(600)"""
    assert "no progress" in child(code, patience=1.5).error
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_slow_child_that_reports_progress_is_left_alone():
    code = """import sys, time
for _ in range(25):
    print('{"progress": {}}', file=sys.stderr, flush=True)
    time.sleep(0.1)
print('{"unchanged": true}')"""
    assert child(code, patience=1.5) == jobs.JobResult(0, {"unchanged": True})


def test_a_night_of_sleep_on_a_clock_that_counts_it_is_no_hang(tmp_path):
    def readings():
        yield from (0, 8 * 3600, 8 * 3600)
        (tmp_path / "awake").touch()
        while True:
            yield 8 * 3600

    code = f"""import os, time
while not os.path.exists({str(tmp_path / "awake")!r}):
    time.sleep(0.01)
print("{{}}")"""
    command, clock = [sys.executable, "-c", code], readings().__next__
    assert jobs.run(command, os.environ, 600, threading.Event(), clock) == jobs.JobResult(0)


def test_a_crash_is_a_failure_but_the_daemons_own_stop_is_none(monkeypatch):
    assert "MemoryError" in child("raise MemoryError").error
    assert "signal 9" in child("import os; os.kill(os.getpid(), 9)").error
    monkeypatch.setattr(jobs, "FINISH_SECONDS", 0)
    (stopping := threading.Event()).set()
    assert child("import time; time.sleep(600)", stopping=stopping).code is None


def test_snapshots_and_records_take_their_time_from_the_clock_that_is_passed_in(scratch):
    make_home(scratch.home)
    with Machine(clock=lambda: 1_800_000_000.0) as machine:
        snapshot = backup(machine, BackupOptions(label="then")).snapshot
        ledger = machine.opener.open().ledger
        records = [*ledger.records(Keep), *ledger.records(Label)]
    assert [each.time for each in (snapshot, *records)] == [1_800_000_000.0] * 3
