"""Ark beside other programs: time, memory and bytes."""

import os
import shutil
import statistics
from collections import defaultdict

import zstandard
from blake3 import blake3
from checks import compare, restore_and_compare
from contenders import Ark, Borg, Cost, HermesZip, Restic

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
    return {
        f"{name} {store}": kind(bench.place(), home, bucket and bucket()).init()
        for store, bucket in (("folder", None), ("MinIO", bench.minio.bucket))
        for name, kind in (("Ark", Ark), ("restic", Restic))
    }


def speed(bench):
    """Each round has fresh repositories, and the programs take turns at going first."""
    home = bench.copy(bench.homes.standard())
    costs = defaultdict(lambda: defaultdict(list))

    def each(operation, action):
        for name, tool in sorted(tools.items(), reverse=bool(round_number % 2)):
            os.sync()  # so that nobody pays for another's writes
            costs[operation][name].append(action(tool))

    with bench.homes.chatting(home) as hour:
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
            compare(home, empty)
            for tool in tools.values():
                tool.remove()
            bench.say(f"round {round_number + 1} of {bench.runs}")
    return {what: {name: summary(c) for name, c in by.items()} for what, by in costs.items()}


def context(bench):
    """One run each of borg, of `hermes backup`, and of Ark without the search index."""
    home = bench.copy(bench.homes.standard())
    tools = {"Ark, rebuild": Ark(bench.place(), home, search_index="rebuild").init()}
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
        found[name]["restore"] = restore_and_compare(tool, by_rows=name != "borg")._asdict()
    # On a copy, because Hermes adds files of its own to a home.
    zipper = HermesZip(bench.place(), bench.copy(home), bench.homes.hermes)
    back_up("first", "hermes backup", zipper)
    found["hermes backup"]["restore"] = zipper.restore(target := bench.place())._asdict()
    compare(home, target, by_rows=True, more_allowed=True)
    return found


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
    """Bytes stored by a first backup and 24 hourly ones."""
    home = bench.copy(bench.homes.standard())
    tools = _contenders(bench, home)
    tools["Ark, rebuild"] = Ark(bench.place(), home, search_index="rebuild").init()
    totals, hashes, steps = dict.fromkeys(tools, 0), {}, []
    data_bytes = 0
    with bench.homes.chatting(home) as hour:
        for number in range(25):
            step = {"merged": number > 0 and hour(), "floor": floor(home / "state.db", hashes)}
            for name, tool in tools.items():
                tool.backup()
                step[name] = tool.stored_bytes() - totals[name]
                totals[name] += step[name]
            packs = tools["Ark folder"].repository.glob("packs/data-*")
            data_before, data_bytes = data_bytes, sum(pack.stat().st_size for pack in packs)
            steps.append(step | {"Ark's data packs": data_bytes - data_before})
    for name, tool in tools.items():
        restore_and_compare(tool, by_rows=name == "Ark, rebuild")

    ordinary = [step for step in steps[1:] if not step["merged"]]
    found = {
        name: {
            "first": steps[0][name],
            "hour": statistics.median(step[name] for step in ordinary),
            "day": sum(step[name] for step in steps[1:]),
        }
        for name in (*tools, "floor")
    }
    found["worst_over_floor"] = max(step["Ark folder"] / step["floor"] for step in ordinary)
    found["steps"] = steps

    (alone := bench.place()).mkdir()
    shutil.copy(bench.homes.standard() / "state.db", alone)
    for name, tool in (
        ("restic folder", Restic(bench.place(), alone)),
        ("Ark, rebuild", Ark(bench.place(), alone, search_index="rebuild")),
    ):
        tool.init().backup()
        found[name]["database"] = tool.stored_bytes()
        restore_and_compare(tool, by_rows=True)
    return found
