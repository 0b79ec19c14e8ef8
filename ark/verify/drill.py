"""A real restore to scratch, as a bare machine would make it, and a check of what came out."""

from __future__ import annotations

import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import zip_longest
from pathlib import Path

import msgspec

from ark import disk
from ark.backup.live import unparsable
from ark.content import sqlite, trigrams
from ark.content.extract import disk_bytes
from ark.content.sqlite import quoted
from ark.content.stored_database import open_stored
from ark.copies import copy_status
from ark.errors import CapReached, Forbidden, NotFound, StoreError, StoreFull, Unreadable, Withheld
from ark.hermes.home import Home, split_profile
from ark.hermes.kinds.base import is_unparsable
from ark.hermes.layout import STATE_DB
from ark.history.chain import History
from ark.history.choose import history_in
from ark.machine.config import Config, Overrides
from ark.machine.copy import Copy, all_copies, remote_option
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.machine.settings import Settings
from ark.progress import SILENT, Progress
from ark.repository.commit import record_bad_chunks
from ark.repository.model import Node, Problem, Snapshot, join, show
from ark.repository.view import MAX_DEPTH, View
from ark.restore.target import external_place, write_snapshot
from ark.text import size, some
from ark.verify import recoverable
from ark.verify.merge_drill import try_merge
from ark.verify.rescue import open_past

EXTRA_BYTES = 16 * 2**20  # for folders, and for a search index that comes out larger
SEARCHED_ROWS = 20
UPDATE_ADVICE = "Hermes may have changed its database, so look for a newer Ark."
_WORD = re.compile(r"(?<!\S)[A-Za-z]{3,30}(?!\S)")
_INDEX_FAULT = re.compile("index|malformed|corrupt", re.IGNORECASE)


class Drilled(msgspec.Struct):
    remote: str | None
    url: str
    snapshot: Snapshot
    restored_bytes: int
    databases: int = 0
    searches: int = 0  # rebuilt search indexes in which a word was found
    merges: int = 0  # chats that were deleted from the scratch copy and merged back
    problems: list[Problem] = []
    failed_merges: list[Problem] = []  # those of the problems that are no damage to the backup
    notes: list[str] = []  # what does not fail the drill
    withheld: bool = False  # the store kept an object back, which no repair can mend


def drill(
    machine: Machine,
    remote: str | None = None,
    home_name: str | None = None,
    progress: Progress = SILENT,
) -> Drilled:
    """Unless a remote is named, it reads the one whose turn it is, if there is any."""
    if remote is None and machine.config.settings.remotes:
        known, remotes = machine.opener.known_id(), all_copies(machine.opener)[1:]
        due = min(remotes, key=lambda copy: copy_status.load(copy, known).drill_tried_at)
        with copy_status.edit(due, known) as state:  # An unplugged one must not hold up the rest.
            remote, state.drill_tried_at = due.name, machine.config.now()
    try:
        done = _recover_to_scratch(machine, remote, home_name, progress)
    except (Unreadable, Forbidden, CapReached) as error:  # a recovery would end just so
        _remember(machine.opener, remote, str(error))
        raise
    _remember(machine.opener, remote, _why_it_failed(done))
    return done


def _why_it_failed(done: Drilled) -> str:
    if not done.problems:
        return ""
    places = some([show(problem.place) or "its newest snapshot" for problem in done.problems], 3)
    if done.problems == done.failed_merges:
        return f"All restores whole, but merging a chat into {places} fails. {UPDATE_ADVICE}"
    if done.withheld:
        return f"The store kept back what it needs, at {places}. {done.problems[-1].message}"
    option = remote_option(done.remote)
    return f"It found faults at {places}. `ark repair{option}` mends what is damaged."


def _remember(opener: Opener, remote: str | None, error: str) -> None:
    with copy_status.edit(Copy(opener, remote), opener.known_id()) as state:
        state.drill_error = error
        state.drilled_at = state.drilled_at if error else opener.config.now()


def _recover_to_scratch(
    machine: Machine, remote: str | None, home_name: str | None, progress: Progress
) -> Drilled:
    """Opens, chooses and plans as `ark recover` does, with the same requests and credentials.

    It writes the snapshot out in place of applying the plan, which reaches beyond the home.
    """
    # Opening refuses a copy that has vanished, or is another repository.
    present, location = machine.opener.open(remote), machine.config.location(remote)
    with open_past(machine.opener, location, key=present.key) as past:
        own = history_in(machine, past, home_name)
        if not own.versions:
            if past.passed_over:
                raise next(iter(past.passed_over.values()))
            step = "ark push" if remote else "ark backup"
            raise NotFound(f"{location.url} holds no snapshot to restore. Run: {step}")
        history = History(past, own.home, head=own.head)
        try:
            chosen = recoverable.choose(history)
        except Unreadable:  # no snapshot opens, and the restore below reports why
            chosen = recoverable.Chosen(history, own.versions[0])
        view = chosen.history.view(chosen.snapshot)
        size_bytes = sum(node.content.size for node in view.roots.values())
        done = Drilled(remote, location.url, chosen.snapshot, size_bytes)
        done.problems, done.notes = list(chosen.problems), list(chosen.notes)
        with disk.scratch_folder(machine.config.folder.scratch) as scratch:
            _require_room(scratch, disk_bytes(past.key, (node for _, node in _readable(view))))
            home = Overrides(str(scratch / "home"))
            try:
                bare = Config(ArkFolder.at(scratch / "ark"), home, Settings(), Home.at(home.home))
                planned = recoverable.preview(bare, chosen)
                _restore_and_check(view, scratch / "home", done, progress)
                named = {problem.place for problem in done.problems}
                # Outside the home, the plan meets this machine's files, which a new one lacks.
                inside = (p for p in planned.problems if not p.place.startswith("/"))
                done.problems += [problem for problem in inside if problem.place not in named]
            except Unreadable as error:
                done.problems.append(Problem("", str(error)))
            if done.problems:  # a disk that has filled up meanwhile says nothing of the backup
                _require_room(scratch, 0)
        unread = recoverable.unread_objects(machine.opener, location, past, chosen.snapshot)
        done.problems += unread.problems
        done.notes += unread.notes
        done.withheld = any(
            isinstance(past.withheld.get(p.place) or past.passed_over.get(p.place), Withheld)
            for p in unread.problems
        )
        present.chunks.found_bad |= {b for b in past.chunks.found_bad if b[0] in present.listed}
        with suppress(StoreError):
            record_bad_chunks(present)
    return done


def _readable(view: View) -> Iterator[tuple[str, Node]]:
    """Each place and node of the snapshot, but for what lies in a folder that cannot be listed."""
    waiting = list(view.roots.items())
    while waiting:
        place, node = waiting.pop()
        yield place, node
        if place.count("/") <= 2 * MAX_DEPTH:
            with suppress(Unreadable):  # the restore reports it
                waiting += [(join(place, n), c) for n, c in view.structure.children(node).items()]


def _require_room(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed + EXTRA_BYTES:
        raise StoreFull(
            f"The drill needs {size(needed + EXTRA_BYTES)} in {folder.parent}, and {size(free)} is"
            " free. Nothing was proven. Free some space, or run `ark verify`, which needs none."
        )


def _restore_and_check(view: View, folder: Path, done: Drilled, progress: Progress) -> None:
    problems = write_snapshot(view, folder, progress)
    done.problems += problems
    progress.stage("Checking")
    failed = {problem.place for problem in problems}
    for place, node in _readable(view):
        if node.content.kind == "database" and place not in failed:
            done.databases += 1
            path = Home(folder).path(external_place(place))
            done.notes += _reindexed_otherwise(view, place, path, node.content)
            if fault := _database_fault(path, node.content, done):
                done.problems.append(Problem(place, fault))
                continue
            if split_profile(place)[1] == STATE_DB:
                tried = try_merge(view, place, path, folder.parent)
                done.merges += tried.is_proven
                done.notes += tried.notes
                done.failed_merges += tried.problems
                done.problems += tried.problems

    items = (item for piece in view.snapshot.manifest for item in view.items(piece))
    known = {item.place for item in items if is_unparsable(item)}
    for place in unparsable(folder, view.repository.key, folder.parent):
        if place in known:
            done.notes.append(f"{show(place)} did not parse when it was saved, either.")
        else:
            done.problems.append(Problem(place, "It does not parse."))
    if view.snapshot.damaged:
        done.notes.append("A database was damaged when it was saved. `ark status` says more.")


def _reindexed_otherwise(view: View, place: str, path: Path, node: Node) -> Iterator[str]:
    """Compare each rebuilt search index with what the snapshot knows of the original.

    That is each row's count of tokens, from which FTS5 ranks. Where those agree, and the index is
    true to the rows, which is checked next, every search gives what it gave before.
    """
    if not node.rebuild:
        return
    with (
        suppress(sqlite3.Error),  # The next check reports it.
        open_stored(view.repository, node) as saved,
        closing(sqlite.connect(path, immutable=True)) as restored,
    ):
        for index in node.rebuild:
            if sqlite.columns(saved, table := f"{index}_docsize"):
                query = f"SELECT id, sz FROM {quoted(table)} ORDER BY id"
                pairs = zip_longest(saved.execute(query), restored.execute(query))
                if any(before != after for before, after in pairs):
                    yield (
                        f"The search index {index} of {show(place)} did not match its rows when it"
                        " was saved, as after an erase. It comes back matching them, so a search"
                        " may find other rows than before."
                    )


def _database_fault(path: Path, node: Node, done: Drilled) -> str | None:
    with suppress(OSError):  # The checks write to the copy, and SQLite beside it.
        path.chmod(0o600)
        path.resolve().parent.chmod(0o700)
    try:
        with closing(sqlite.connect(path, "rw")) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            if fault := sqlite.find_damage(connection) or _index_fault(connection):
                return f"It fails SQLite's integrity check: {fault}"
            for index in node.rebuild:
                table = quoted(index)
                # The rank makes FTS5 compare the index with external content too.
                check = f"INSERT INTO {table}({table}, rank) VALUES ('integrity-check', 1)"
                connection.execute(check)
                if (found := _search(connection, index)) is False:
                    return f"Its search index {index} does not find what it holds."
                done.searches += bool(found)
    except sqlite3.Error as error:
        return f"It fails SQLite's integrity check: {error}"
    return None


def _index_fault(connection: sqlite3.Connection) -> str | None:
    """What the check of each table's structure leaves out: that indexes agree with their rows."""
    try:
        # An index that another SQLite wrote is sound if it passes once it follows this one's rule.
        for index in trigrams.indexes_in(connection):
            index.index_all_as(trigrams.own())
        findings = [str(row[0]) for row in connection.execute("PRAGMA integrity_check")]
    except sqlite3.Error as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_ERROR:  # else it needs an extension
            raise
        return None
    return next(filter(_INDEX_FAULT.search, findings), None)


def _search(connection: sqlite3.Connection, index: str) -> bool | None:
    """Whether a word of some row finds that row. None where there is no word to look for."""
    table, outcome = quoted(index), None
    rows = connection.execute(f"SELECT rowid, * FROM {table} LIMIT {SEARCHED_ROWS}").fetchall()
    for rowid, *values in rows:
        for word in (_WORD.search(value) for value in values if isinstance(value, str)):
            if word:
                query = f"SELECT 1 FROM {table} WHERE {table} MATCH ? AND rowid = ?"
                if outcome := bool(connection.execute(query, (f'"{word[0]}"', rowid)).fetchone()):
                    return True
    return outcome
