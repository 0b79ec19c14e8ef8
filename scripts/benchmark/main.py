"""Measure Ark against restic and its own targets. Prints Markdown tables."""

import argparse
import itertools
import json
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import busy_day
import crowded
import erase
import find
import history
import one_chat
import recovery
import report
import scale
import sftp
import versus
from contenders import Restic
from homes import Homes

from tests.support import programs, s3

FOLDER = programs.TOOLS / "bench"
NEWER_HERMES = programs.TOOLS / "hermes-newer"


class Bench(ExitStack):
    """What one part needs. All of it is removed when the part ends."""

    def __init__(self, homes, runs):
        super().__init__()
        self.homes, self.runs = homes, runs
        self.layouts = {"0.19": homes, "newer": replace(homes, writer=NEWER_HERMES)}
        self._work = Path(self.enter_context(tempfile.TemporaryDirectory(dir=FOLDER)))
        self._numbers = itertools.count()

    def place(self):
        return self._work / str(next(self._numbers))

    def copy(self, folder):
        def copy_file(source, target):
            written_once = Path(source).parents[1].name == "repository"
            (os.link if written_once else shutil.copy2)(source, target)

        return shutil.copytree(folder, self.place(), copy_function=copy_file)

    @cached_property
    def minio(self):
        (folder := self.place()).mkdir()
        return self.enter_context(s3.run_minio(folder))

    def say(self, message):
        print(f"{time.strftime('%X')} {message}", file=sys.stderr, flush=True)


def plugin(bench):
    script = Path(__file__).with_name("plugin.py")
    command = [sys.executable, script, "--hermes", bench.homes.hermes]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


PARTS = {
    "speed": versus.speed,
    "day": versus.day,
    "busy_day": busy_day.busy_day,
    "recovery": recovery.recovery,
    "context": versus.context,
    "large": scale.large,
    "crowded": crowded.crowded,
    "snapshots": scale.snapshots,
    "history": history.history,
    "one_chat": one_chat.one_chat,
    "find": find.find,
    "erase": erase.erase,
    "network": scale.network,
    "sftp": sftp.sftp,
    "plugin": plugin,
}
# The other parts have their tables in report.py.
TABLES = {"busy_day": busy_day.table, "crowded": crowded.table}


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    restic = subprocess.run([Restic.program, "version"], capture_output=True, text=True)
    return (
        f"{os.cpu_count()} cores of {next(names, platform.machine())}, {platform.system()},"
        f" Python {platform.python_version()}, SQLite {sqlite3.sqlite_version},"
        f" restic {restic.stdout.split()[1]}"
    )


def main():
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--runs", type=int, default=5, help="rounds of speed and sftp (5)")
    parser.add_argument("--report", action="store_true", help="only show the last results")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw speed and day")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}. Choose from: {', '.join(PARTS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    hermes = Path(os.environ.get("ARK_TEST_HERMES") or programs.TOOLS / "hermes").absolute()
    if not (Restic.program and programs.find("minio") and (hermes / "bin/hermes").exists()):
        sys.exit("The benchmark needs restic, MinIO and Hermes. With micromamba, it installs them.")

    FOLDER.mkdir(parents=True, exist_ok=True)
    chosen = args.parts or list(PARTS)
    for part in () if args.report else chosen:
        with Bench(Homes(FOLDER / "homes", hermes), args.runs) as bench:
            bench.say(f"{part}: load average {os.getloadavg()[0]:.1f}")
            (FOLDER / f"{part}.json").write_text(json.dumps(PARTS[part](bench), indent=1))
    files = {part: FOLDER / f"{part}.json" for part in PARTS}
    results = {part: json.loads(path.read_text()) for part, path in files.items() if path.exists()}
    print(machine())
    for part in filter(results.__contains__, chosen):
        table = TABLES.get(part) or getattr(report, part)
        print(f"\n## {part}\n\n{table(results[part])}")
    if args.chart:
        if not {"speed", "day"} <= results.keys():
            sys.exit("The chart needs the parts speed and day.")
        args.chart.write_text(report.chart(results["speed"]["0.19"], results["day"]["0.19"]))


if __name__ == "__main__":
    main()
