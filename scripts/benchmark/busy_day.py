"""A day of the default schedule: a message every minute, and then a day with none.

The real daemon decides what runs, on a clock that is passed in, and its jobs are real processes
that read the same clock. Only the waiting between jobs is skipped.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from checks import compare, restore_and_compare
from contenders import Ark, Restic
from report import _mb, _table

from ark.machine.machine import Machine
from ark.schedule.daemon import Daemon
from tests.support.proxy import Proxy

BY_MINUTE = Path(__file__).with_name("by_minute.py")
BYTES_TARGET, REQUESTS_TARGET, CPU_TARGET, DELAY_TARGET_SECONDS = 0.02, 3000, 0.02, 300
# The daemon gets to look at the home only this often, to save time. A real one looks every 4 to
# 30 s, so it notices changes sooner and spends more on looking.
POLL_SECONDS = 60
# Each job loads this, and so reads the daemon's clock.
SHIM = """\
import os, time
offset, real_time = float(os.environ["BENCH_CLOCK_OFFSET"]), time.time
time.time = lambda: real_time() + offset
"""


class Clock:
    """Runs as the system's does, and can skip ahead."""

    def __init__(self):
        # The first prune comes after an hour, and refuses a clock that is far from the store's.
        self._offset = -3600.0
        self.skip_to(0)

    def __call__(self):
        return time.time() + self._offset

    def skip_to(self, moment):
        self._offset += max(0.0, moment - self())
        os.environ["BENCH_CLOCK_OFFSET"] = str(self._offset)

    @contextmanager
    def stopped(self):
        """The time that another program takes is no part of Ark's day."""
        started = time.time()
        yield
        self._offset -= time.time() - started
        self.skip_to(0)


class Day:
    """One daemon, and a count of all that it does."""

    def __init__(self, daemon, clock):
        self.daemon, self.clock = daemon, clock
        self.jobs, self.cpu_seconds = Counter(), Counter()
        self.waiting = []  # the times of the messages that are not off-site yet
        self.longest_wait_seconds = 0.0
        self._read_at = 0.0

    def live_until(self, end):
        while True:
            before = time.process_time()
            task = min(self.daemon.tasks().values(), key=lambda task: task.due)
            self.cpu_seconds["looking"] += time.process_time() - before
            if task.due <= self.clock():
                self._run(task)
            elif self.clock() < end:
                self.clock.skip_to(min(task.due, end, self.clock() + POLL_SECONDS))
            else:
                return

    def _run(self, task):
        started_at = self.clock()
        result = self.daemon.execute(task)
        self.daemon.record(task, started_at, result)
        if self.daemon.failures or (result.code and task.kind != "check"):
            sys.exit(f"The {task.title} failed: {result}")
        self.jobs[task.kind] += 1
        self.cpu_seconds[task.kind] += result.cpu_seconds
        is_backup = task.kind in ("backup", "extra")
        self._read_at = started_at if is_backup else self._read_at
        if task.kind == "push" if self.daemon.machine.config.settings.remotes else is_backup:
            waits = [self.clock() - said_at for said_at in self.waiting if said_at <= self._read_at]
            self.longest_wait_seconds = max([self.longest_wait_seconds, *waits])
            del self.waiting[: len(waits)]


@contextmanager
def _hermes(homes, home):
    job = homes.in_hermes("chat", home, "later")
    python, _, _, database, passages = job["args"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [python, BY_MINUTE, database, passages], env=job["env"], **pipes
    ) as process:

        def tell(word):
            print(word, file=process.stdin, flush=True)
            if not process.stdout.readline():
                sys.exit("Hermes stopped writing.")

        tell("fold")
        yield tell


def _live(homes, home, folder, bucket, hours, *, busy, as_main, every="auto", with_restic=False):
    """Run in a process of its own, since the daemon hands its environment on to its jobs."""
    (shim := folder / "shim").mkdir(parents=True)
    (shim / "sitecustomize.py").write_text(SHIM)
    with ExitStack() as stack:
        front = stack.enter_context(Proxy(bucket, folder))
        tell = stack.enter_context(_hermes(homes, home))
        ark = Ark(folder / "ark", home, front.bucket if as_main else None)
        ark.env |= {n: os.environ[n] for n in ("PYTHONPATH",) if n in os.environ}
        ark.init()
        (config := ark.ark_dir / "config.toml").touch()
        config.write_text(f"every = {json.dumps(every)}\n{config.read_text()}")
        if not as_main:
            ark.run("remote", "add", "far", front.bucket.url, env=front.bucket.env)
        restic = with_restic and Restic(folder / "restic", home).init()
        if restic:
            restic.backup()
        restic_before = restic and restic.stored_bytes()

        os.environ.clear()
        os.environ.update(ark.env)
        os.environ["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(shim), ark.env.get("PYTHONPATH")])
        )
        clock = Clock()
        daemon = Daemon(stack.enter_context(Machine(clock=clock)), None, lambda line: None)
        Day(daemon, clock).live_until(clock() + 60)  # The first backup and push are not counted.
        front.reset()

        day, start = Day(daemon, clock), clock()
        for minute in range(1, round(hours * 60) + 1):
            tell("say" if busy else "rest")
            day.waiting += [clock()] if busy else []
            if minute % 60 == 0:
                tell("fold")  # as in the part `day`, so that restic finds the hour in the main file
                if restic:
                    with clock.stopped():
                        restic.backup()
            day.live_until(start + 60 * minute)
        while day.waiting:
            if clock() - day.waiting[0] > 2 * 3600:
                sys.exit("The last messages never left the machine.")
            day.live_until(clock() + POLL_SECONDS)
        found = {
            "jobs": day.jobs,
            "cpu_seconds": day.cpu_seconds,
            "bytes": front.bytes_up,
            "requests": len(front.requests),
            "methods": Counter(request.method for request in front.requests),
            "longest_wait_seconds": day.longest_wait_seconds,
            "restic_bytes": restic and restic.stored_bytes() - restic_before,
        }
        tell("fold")
        if not busy:  # Only an hourly backup saves the heartbeats of a resting Hermes.
            ark.backup()
        source = () if as_main else ("--remote", "far")
        front.reset()
        ark.run("restore", "all", "latest", *source, "--target", target := folder / "restored")
        found["restore_requests"] = len(front.requests)
        compare(home, target, by_rows=True)
        if restic:
            restore_and_compare(restic, by_rows=True)
    return found


def busy_day(bench, hours=24):
    """Bytes and time are measured on the standard homes. Requests hardly depend on a home's size,
    so the other days use the small one.
    """
    homes, small = bench.homes, bench.homes.small()
    remote = {"busy": True, "as_main": False, "with_restic": True}
    idle = {"busy": False, "as_main": True}
    days = {
        f"Busy, Hermes {layout}, S3 as a remote": (each, each.standard(), remote)
        for layout, each in bench.layouts.items()
    } | {
        "Busy, small home, S3 as the main copy": (homes, small, {"busy": True, "as_main": True}),
        "Idle, small home": (homes, small, idle),
        'Idle, small home, `every = "1h"`': (homes, small, idle | {"every": "1h"}),
    }
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
        running = {
            name: pool.submit(
                _live, by, bench.copy(of), bench.place(), bench.minio.bucket(), hours, **options
            )
            for name, (by, of, options) in days.items()
        }
        return {"hours": hours, "days": {name: each.result() for name, each in running.items()}}


def _against(measured, target, form):
    return format(measured, form), "**missed** " * (measured > target) + format(target, form)


def _saving_seconds(day):
    return sum(day["cpu_seconds"].get(kind, 0) for kind in ("backup", "extra", "push"))


def table(results):
    seconds, rows = results["hours"] * 3600, []
    for name, day in results["days"].items():
        cpu, wait = day["cpu_seconds"], day["longest_wait_seconds"]
        saving = _saving_seconds(day)
        backups = day["jobs"].get("backup", 0) + day["jobs"].get("extra", 0)
        rows.append(
            [
                name,
                backups,
                _mb(day["bytes"]),
                f"{day['requests']:,}",
                f"{saving:.0f} s, {saving / seconds:.2%}",
                f"{sum(cpu.values()) - saving:.0f} s",
                f"{wait:.0f} s" if wait else "",
                f"{day['restore_requests']:,}",
            ]
        )
    head = [f"{results['hours']} hours", "Backups", "Sent", "Requests"]
    head += ["CPU of backups and pushes", "Other CPU", "Longest wait", "Requests of a restore"]
    days = results["days"].values()
    requests = max(day["requests"] for day in days)
    wait = max(day["longest_wait_seconds"] for day in days)
    cpu = max(map(_saving_seconds, days))
    targets = [
        [
            f"Bytes ÷ restic's hourly {_mb(day['restic_bytes'])}",
            *_against(day["bytes"] / day["restic_bytes"], BYTES_TARGET, ".3f"),
        ]
        for day in days
        if day["restic_bytes"]
    ] + [
        ["Requests", *_against(requests, REQUESTS_TARGET, ",")],
        ["Share of a core", *_against(cpu / seconds, CPU_TARGET, ".2%")],
        [
            "Seconds from a message until it is off-site",
            *_against(wait, DELAY_TARGET_SECONDS, ".0f"),
        ],
    ]
    return f"{_table(head, rows)}\n\n{_table(['A busy day', 'Measured', 'Target'], targets)}"
