"""Ark with much data, with a long history, and over a slow network."""

import json
import os
import shutil
import sys
import time
from contextlib import contextmanager
from unittest import mock

from checks import compare, restore_and_compare
from contenders import MEMORY_FILE, PASSPHRASE, Ark, size_of
from versus import ordinary_hour, summary

from ark.backup.capture import Capture
from ark.backup.reader import rules_for
from ark.backup.run import BackupOptions, backup
from ark.hermes.rules import only
from ark.history.compare import Comparison
from ark.history.log import Log, Removals
from ark.history.pages import PageWriter
from ark.machine import homes
from ark.machine.machine import Machine
from ark.progress import SILENT
from ark.repository.crypto import fresh_id
from ark.repository.records import Keep
from ark.repository.view import View
from ark.repository.writer import ChunkWriter
from tests.support.proxy import Proxy

HOURS = 500
LATENCY_SECONDS = 0.05


def large(bench):
    """Ten times the standard home, to a folder."""
    home = bench.copy(bench.homes.large())
    ark = Ark(bench.place(), home).init()
    found = {
        "database_bytes": (home / "state.db").stat().st_size,
        "files": sum(len(names) for _, _, names in os.walk(home)),
    }

    def back_up(operation):
        os.sync()
        before = ark.stored_bytes()
        found[operation] = ark.backup()._asdict() | {"bytes": ark.stored_bytes() - before}

    with bench.homes.chatting(home) as hour:
        hour()
        back_up("first")
        ordinary_hour(hour, [ark])
        back_up("hour")
        back_up("idle")
        ordinary_hour(hour, [ark])
        shutil.rmtree(ark.ark_dir / "cache")
        back_up("hour, cache lost")
        os.sync()
        found["restore"] = restore_and_compare(ark)._asdict()
        found["memory"] = ark.restore_memory()._asdict()

        while not hour():
            ark.backup()
        back_up("rewrite")
        restore_and_compare(ark)
    return found


@contextmanager
def in_process(ark):
    """Histories are written in this process, which saves starting Ark thousands of times."""
    with mock.patch.dict(os.environ, ark.env, clear=True), Machine() as machine:
        yield machine


def new_history(bench, folder):
    shutil.copytree(bench.homes.small(), folder / "home")
    return Ark(folder, folder / "home").init()


def _write_hours(bench, folder):
    ark = new_history(bench, folder)
    start = time.time() - HOURS * 3600
    with bench.homes.chatting(ark.home) as hour:
        for number in range(HOURS):
            hour()
            with in_process(ark) as machine:
                backup(machine, BackupOptions(time=start + number * 3600))


def _write_snapshots(bench, folder, count):
    """Each changes a memory entry and a file, so each has a record and two packs of its own.

    They are captured as a backup captures them, but the store is not listed again for each.
    """
    ark = new_history(bench, folder)
    entries = (ark.home / MEMORY_FILE).read_text().split("\n§\n")
    start = time.time() - count * 600
    with in_process(ark) as machine:
        snapshot = backup(machine, BackupOptions(time=start)).snapshot
        config, repository, identity = machine.config, machine.opener.open(), machine.identity()
        for number in range(1, count - 1):
            entries[number % len(entries)] += f" {number}"
            entries = [" ".join(words[:12] + words[12:][-3:]) for words in map(str.split, entries)]
            (ark.home / MEMORY_FILE).write_text("\n§\n".join(entries))
            (ark.home / "notes.txt").write_text(f"Note {number}")
            with ChunkWriter(repository) as writer:
                capture = Capture(config, writer, rules_for(config), snapshot, SILENT)
                capture.read_home(only(["memories", "notes.txt"]))
                inventory, now, new_id = capture.inventory(), start + number * 600, fresh_id(8)
                before = View(repository, snapshot)
                found = Comparison(before, inventory, ["default/memory"], now).run()
                log = Log(capture.structure, snapshot.history, (), Removals())
                pages = PageWriter(capture.structure, writer, log.entries)
                pages.append(found.changes(new_id, snapshot.sequence + 1, snapshot.id, now))
                snapshot = capture.describe(
                    inventory,
                    identity,
                    id=new_id,
                    history=pages.finish(),
                    time=now,
                    kind="backup",
                    parent=snapshot.id,
                    sequence=snapshot.sequence + 1,
                    read_at=start,
                )
                writer.flush()
            name = repository.put_snapshot(snapshot)
            repository.put_record(Keep(object=name, snapshot=snapshot.id))
        with homes.edit_runs(config.folder, identity.id, repository.key.repository_id) as runs:
            runs.head, runs.sequence = snapshot.id, snapshot.sequence


def snapshots_history(bench, count):
    return bench.homes.built(f"snapshots-{count}", lambda to: _write_snapshots(bench, to, count))


def hours_history(bench):
    return bench.homes.built(f"hours-{HOURS}", lambda to: _write_hours(bench, to))


def snapshots(bench):
    found = {}
    for count in (1000, 10_000):
        folder = bench.copy(snapshots_history(bench, count))
        ark = Ark(folder, folder / "home")
        ark.backup()  # fills the cache, and finds the home at its new path

        def change(ark=ark):
            (ark.home / "notes.txt").write_text(str(time.time()))
            return ark.backup()

        os.sync()
        actions = {
            "backup": change,
            "idle": ark.backup,
            "list": lambda ark=ark: ark.run("list"),
            "log memory": lambda ark=ark: ark.run("log", "memory"),
            "lost": lambda ark=ark: ark.run("lost"),
            "restore memory": ark.restore_memory,
        }
        found[str(count)] = {
            name: summary([action() for _ in range(3)]) for name, action in actions.items()
        }
        restore_and_compare(ark, by_rows=True)
    return found


def _upload(repository, bucket):
    """Oldest first, as they were written."""
    paths = sorted(repository.glob("*/*"), key=lambda path: path.stat().st_mtime_ns)
    for path in paths:
        bucket.write(f"ark/{path.parent.name}/{path.name}", path.read_bytes())


def network(bench):
    """A repository of 500 hourly snapshots, pruned, and read from a bare machine."""
    folder = bench.copy(hours_history(bench))
    old = Ark(folder, home := folder / "home")
    old.run("prune", "--yes", "--json")
    old.run("forget", "--now", *json.loads(old.output)["forgotten"])  # as a week would
    old.run("prune", "--yes", "--now")
    _upload(old.repository, bucket := bench.minio.bucket())
    found = {"repository_bytes": size_of(old.repository)}

    def through(front, ark, *words, **env):
        front.reset()
        os.sync()
        cost = ark.run(*words, env={"ARK_PASSPHRASE": PASSPHRASE} | env)
        return cost._asdict() | {"requests": len(front.requests), "bytes": front.bytes_down}

    def restore_all(front):
        bare = Ark(bench.place(), bench.place(), front.bucket)
        result = through(front, bare, "restore", "all", "latest", "--target", to := bench.place())
        compare(home, to, by_rows=True)
        return result

    with Proxy(bucket, folder) as front:
        found["restore, aged"] = restore_all(front)
        front.latency_seconds = LATENCY_SECONDS
        found["restore, aged, slow"] = restore_all(front)
        bare = Ark(bench.place(), bench.place(), front.bucket)
        found["restore memory, slow"] = through(front, bare, "restore", "memory", "--yes")
        if (bare.home / MEMORY_FILE).read_bytes() != (home / MEMORY_FILE).read_bytes():
            sys.exit("Ark did not bring the memory back.")
    with Proxy(bench.minio.bucket(), folder, latency_seconds=LATENCY_SECONDS) as front:
        fresh = Ark(bench.place(), home, front.bucket).init()
        found["first backup, slow"] = through(front, fresh, "backup")
        front.latency_seconds = 0
        found["restore, fresh"] = restore_all(front)
    return found
