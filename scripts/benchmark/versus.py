"""Ark beside other programs: time, memory and bytes."""

import os
import shutil
import sqlite3
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing

import zstandard
from blake3 import blake3
from checks import compare, restore_and_compare, rows_digest
from contenders import Ark, Borg, Cost, HermesZip, Litestream, Restic

PAGE_BYTES = 4096


def summary(costs):
    """Medians, and the range of the wall times."""
    middle = Cost(*(statistics.median(values) for values in zip(*costs, strict=True)))
    seconds = [cost.seconds for cost in costs]
    return middle._asdict() | {"fastest": min(seconds), "slowest": max(seconds)}


def ordinary_hour(hour, tools):
    while hour():  # Hermes merged its indexes, so take the next one
        for tool in tools:
            tool.backup()


def _contenders(bench, home):
    return {"Ark store": Ark(bench.place(), home, search_index="store").init()} | {
        f"{name} {store}": kind(bench.place(), home, bucket and bucket()).init()
        for store, bucket in (("folder", None), ("MinIO", bench.minio.bucket))
        for name, kind in (("Ark", Ark), ("restic", Restic))
    }


def speed(bench):
    return {layout: _speed(bench, homes) for layout, homes in bench.layouts.items()}


def _speed(bench, homes):
    """Each round has fresh repositories, and the programs take turns at going first."""
    home = bench.copy(homes.standard())
    costs = defaultdict(lambda: defaultdict(list))

    def each(operation, action):
        for name, tool in sorted(tools.items(), reverse=bool(round_number % 2)):
            os.sync()  # so that nobody pays for another's writes
            costs[operation][name].append(action(tool))

    with homes.chatting(home) as hour:
        hour()
        for round_number in range(bench.runs):
            tools = _contenders(bench, home)
            each("first", lambda tool: tool.backup())
            ordinary_hour(hour, tools.values())
            each("hour", lambda tool: tool.backup())
            each("idle", lambda tool: tool.backup())
            each("restore", restore_and_compare)
            each("memory", lambda tool: tool.restore_memory())
            ark = tools["Ark folder"]
            costs["list"]["key file"].append(ark.list_snapshots(key_file=True))
            costs["list"]["passphrase"].append(ark.list_snapshots(key_file=False))
            empty = ark.folder / "empty-home"
            os.sync()
            cost = ark.run("restore", "all", "--yes", env={"HERMES_HOME": str(empty)})
            costs["restore in place"]["Ark folder"].append(cost)
            compare(home, empty, by_rows=True)
            for tool in tools.values():
                tool.remove()
            bench.say(f"round {round_number + 1} of {bench.runs}")
    return {what: {name: summary(c) for name, c in by.items()} for what, by in costs.items()}


def context(bench):
    """One run each of Ark, borg, `hermes backup` and Litestream."""
    home = bench.copy(bench.homes.standard())
    tools = {"Ark": Ark(bench.place(), home).init()}
    if Borg.program:
        tools["borg"] = Borg(bench.place(), home).init()
    else:
        bench.say("borg is not installed, so it is left out")
    found = defaultdict(dict)

    def back_up(operation, name, tool):
        os.sync()
        before = tool.stored_bytes()
        cost = tool.backup()
        found[name][operation] = cost._asdict() | {"bytes": tool.stored_bytes() - before}

    with bench.homes.chatting(home) as hour:
        for operation in ("first", "hour", "idle"):
            if operation != "idle":
                ordinary_hour(hour, tools.values())
            for name, tool in tools.items():
                back_up(operation, name, tool)
    for name, tool in tools.items():
        found[name]["restore"] = restore_and_compare(tool)._asdict()
    # On a copy, because Hermes adds files of its own to a home.
    zipper = HermesZip(bench.place(), bench.copy(home), bench.homes.hermes)
    back_up("first", "hermes backup", zipper)
    found["hermes backup"]["restore"] = zipper.restore(target := bench.place())._asdict()
    compare(home, target, by_rows=True, more_allowed=True)

    (alone := bench.place()).mkdir()
    shutil.copy(bench.homes.standard() / "state.db", alone)
    litestream = Litestream(bench.place(), alone)
    back_up("first", "Litestream", litestream)
    found["Litestream"] |= _follow_a_day(bench, litestream)
    return found


def _follow_a_day(bench, litestream):
    """Count each file that it ships, though its compaction later replaces some of them."""
    with litestream.following(), bench.homes.chatting(litestream.home, folds_log=False) as hour:
        first, shipped = set(litestream.repository.rglob("*.ltx")), {}
        for _ in range(24):
            hour()
            time.sleep(3)
            new = set(litestream.repository.glob("ltx/0/*.ltx")) - first - shipped.keys()
            shipped |= {path: path.stat().st_size for path in new}
    with closing(sqlite3.connect(litestream.home / "state.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    cost = litestream.restore(target := bench.place())
    if rows_digest(target / "state.db") != rows_digest(litestream.home / "state.db"):
        sys.exit("Litestream did not bring the database back.")
    return {"restore": cost._asdict(), "day_bytes": sum(shipped.values())}


def _pages(path):
    with open(path, "rb") as file:
        while page := file.read(PAGE_BYTES):
            yield page


def floor(path, hashes):
    """The pages that changed since `hashes` was updated, as one stream under zstd 3."""
    stream, size = zstandard.ZstdCompressor(level=3).compressobj(), 0
    for number, page in enumerate(_pages(path)):
        if hashes.get(number) != (digest := blake3(page).digest()):
            hashes[number] = digest
            size += len(stream.compress(page))
    return size + len(stream.flush())


def day(bench):
    return {layout: _day(bench, homes) for layout, homes in bench.layouts.items()}


def _day(bench, homes):
    """Bytes stored by a first backup and 24 hourly ones."""
    home = bench.copy(homes.standard())
    tools = _contenders(bench, home)
    totals, hashes, steps = dict.fromkeys(tools, 0), {}, []
    with homes.chatting(home) as hour:
        for number in range(25):
            step = {"merged": number > 0 and hour(), "floor": floor(home / "state.db", hashes)}
            for name, tool in tools.items():
                tool.backup()
                step[name] = tool.stored_bytes() - totals[name]
                totals[name] += step[name]
            steps.append(step)
    for tool in tools.values():
        restore_and_compare(tool)

    ordinary = [step for step in steps[1:] if not step["merged"]]
    found = {
        name: {
            "first": steps[0][name],
            "hour": statistics.median(step[name] for step in ordinary),
            "day": sum(step[name] for step in steps[1:]),
        }
        for name in (*tools, "floor")
    }
    found["worst_over_floor"] = max(step["Ark store"] / step["floor"] for step in ordinary)
    return found | {"steps": steps}
