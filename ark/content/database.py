"""Reading one consistent version of a live SQLite database into a page map."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec

from ark import disk
from ark.content import btree, leftovers, search_index, sidecars, sqlite, stamps, wal
from ark.content.pagemap import PageMap
from ark.content.survey import Survey
from ark.progress import Progress
from ark.repository import threads
from ark.repository.writer import Sink

# So many changed bytes fit in the pipeline without waiting for the store. Past that the database
# is let go, the rest is sent unfrozen, and another round sends only what differs.
FROZEN_BYTES = 12 * 2**20
ROUNDS = 4
READERS = min(threads.CORES, 4)  # they share out the structure check, which outlasts the read
FREEZE_SECONDS = 1.0  # how long to try to freeze the database before copying instead
BLOCKING_SECONDS = 1.5  # without WAL a reader blocks writers, and Hermes must not wait 2 s
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # a quota gives the second

Inspector = Callable[[sqlite3.Connection], Any]
Readers = Sequence[sqlite3.Connection]


class DatabaseDamaged(Exception):
    pass


class _OutOfTime(Exception):
    pass


class Reading(msgspec.Struct):
    """What to do, and then what was found."""

    pages: PageMap
    sink: Sink
    progress: Progress
    scratch: Path
    inspect: Inspector | None
    check: bool
    policy: search_index.Policy
    count_rows: bool = False
    scrub: bool = False  # Store nothing that is left over from deleted rows.
    layout: btree.Layout | None = None  # of the version that `pages` describes, if that is known

    size: int = 0
    inspected: Any = None
    rows: int | None = None  # None if they were not counted
    indexes: search_index.Choice = search_index.Choice()
    may_hold_leftovers: bool = False  # `scrub` was set, and could not be carried out in full.
    stamp: stamps.Stamp | None = None
    written_ns: int = 0  # see `last_write_ns`


def last_write_ns(path: str | Path) -> int:
    """A database's time is its log's while it has one, since a commit changes only the log."""
    log = stamps.of_log(str(path))
    return log[1] if log else os.stat(path).st_mtime_ns


def read_database(path: str, file: BinaryIO, reading: Reading) -> None:
    """Raises DatabaseDamaged, or OSError when it cannot be read now. `file` is `path`, open."""
    if sidecars.has_foreign_journal(path):
        raise DatabaseDamaged(
            "the -journal file beside it is of another database, or of an older version. Move that"
            " file away before a program opens the database"
        )
    try:
        _read(path, file, reading)
    except DatabaseDamaged as damage:
        if not (stamps.of_log(path) and wal.is_sound_alone(path)):
            raise
        raise DatabaseDamaged(
            f"{damage}. It is sound without its -wal file, which may be of another database or of"
            " an older version. If so, move that file away before a program opens the database"
        ) from None


def _read(path: str, file: BinaryIO, reading: Reading) -> None:
    uses_wal = sqlite.uses_wal(file)
    writable = os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)
    in_place = not uses_wal or (writable and sqlite.on_local_disk(path))
    copying = False
    try:
        try:
            if in_place and _read_in_place(path, file, reading, uses_wal=uses_wal):
                return
        except (_OutOfTime, leftovers.NeedsVacuum):
            pass
        except sqlite3.Error as error:
            if not _is_read_only(error):
                raise
        copying = True
        _read_a_copy(path, file, reading, uses_wal=uses_wal)
    except sqlite3.Error as error:
        if sqlite.is_damage(error):
            raise DatabaseDamaged(str(error)) from None
        if getattr(error, "sqlite_errorcode", None) in _NO_ROOM and copying:
            raise OSError(f"there is no room for a temporary copy in {reading.scratch}") from None
        raise OSError(str(error)) from None


def _is_read_only(error: sqlite3.Error) -> bool:
    """SQLite must write to open a database with a hot journal, or a WAL with no index."""
    return sqlite.code_of(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def _begin(*readers: sqlite3.Connection) -> None:
    for reader in readers:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM sqlite_master").fetchall()


def _let_go(readers: Readers) -> None:
    for reader in readers:
        reader.rollback()


def _require_own_log(path: str, reader: sqlite3.Connection) -> None:
    if stamps.of_log(path) and wal.is_foreign(path, reader):
        raise DatabaseDamaged("its log does not continue it")


def _freeze(readers: Readers, index: BinaryIO, log: BinaryIO) -> wal.Frames | None:
    """Start all readers at one version, and find its frames.

    Return None if commits keep intervening.
    """
    deadline = time.monotonic() + FREEZE_SECONDS
    while (frames := wal.freeze(index, log, lambda: _begin(*readers))) is None:
        _let_go(readers)
        if time.monotonic() > deadline:
            return None
        time.sleep(0.002)
    return frames


def _read_in_place(path: str, file: BinaryIO, reading: Reading, *, uses_wal: bool) -> bool:
    # The sidecars are closed after the connections, whose locks that would otherwise drop.
    with ExitStack() as opened, ExitStack() as connections:
        # The last writable connection to close folds the log in and removes the sidecars. That
        # is wanted only where Ark found none, and would leave empty ones behind. A writable
        # connection also rolls back and deletes any file that is named like a journal.
        is_alone = not (stamps.of_log(path) or os.path.lexists(f"{path}-journal"))
        mode = "rw" if uses_wal and is_alone else "ro"
        # Without WAL, a second reader could queue behind a writer that waits for the first.
        readers = [
            connections.enter_context(closing(sqlite.connect(path, mode)))
            for _ in range(READERS if uses_wal else 1)
        ]
        reader = readers[0]
        if uses_wal:
            _begin(reader)  # This makes the sidecars, and keeps others from removing them.
            _let_go([reader])
            if reader.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
                return False
            index, log_file = (
                opened.enter_context(open(path + end, "rb", buffering=0, opener=disk.open_shared))
                for end in ("-shm", "-wal")
            )
        for round_number in range(1, ROUNDS + 1):
            reading.sink.settle()
            started_ns, log = time.time_ns(), stamps.of_log(path)
            reading.written_ns, version = last_write_ns(path), file
            if not uses_wal:
                _begin(reader)
            elif (frames := _freeze(readers, index, log_file)) is None:
                return False
            elif frames.offsets:
                _require_own_log(path, reader)
                version = cast(BinaryIO, wal.Overlay(file, log_file, frames))
            stat = os.fstat(file.fileno())
            if not os.path.samestat(stat, os.stat(path)):
                raise OSError("it was replaced while it was read")
            if not uses_wal and reader.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
                return False
            # While there is a WAL, every commit shows in its stamp.
            times = log[1:2] if log else (stat.st_mtime_ns, stat.st_ctime_ns)
            settled = log == stamps.of_log(path) and stamps.is_settled(*times, now_ns=started_ns)
            reading.stamp = stamps.of_file(stat) + log if settled else None
            if _one_round(
                readers,
                version,
                reading,
                most_bytes=None if uses_wal and round_number == ROUNDS else FROZEN_BYTES,
                most_seconds=None if uses_wal else BLOCKING_SECONDS,
            ):
                return True
    return False


def _one_round(
    readers: Readers,
    file: BinaryIO,
    reading: Reading,
    most_bytes: int | None = None,
    most_seconds: float | None = None,
) -> bool:
    """Sync the map with the file, which `readers` hold still. Returns whether the map is exact."""
    reader = readers[0]
    deadline = time.monotonic() + (most_seconds or float("inf"))
    page_bytes = sqlite.pragma(reader, "page_size")
    reading.size = page_bytes * sqlite.pragma(reader, "page_count")
    held_bytes = file.size() if isinstance(file, wal.Overlay) else os.fstat(file.fileno()).st_size
    if held_bytes < reading.size:
        raise DatabaseDamaged("the file is shorter than its header says")
    held_at = _version(reader, file)

    def pause() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    with _until(deadline, reader):
        survey = Survey(reader, file, reading.policy, scrub=reading.scrub)
    known, reading.layout = reading.layout, None  # It is wrong from the map's first change on.
    held, stored_before = True, reading.pages.stored_bytes
    with threads.pool(1) as beside:
        # The pages of an index that is left out are not even checked.
        unchecked = search_index.shadows_of(survey.indexes.rebuild)
        examined = [beside.submit(_examine, readers, reading, deadline, unchecked)]
        try:
            found = survey.find_pages(reading.pages, known, pause)
            if unchecked and not found.indexes.rebuild:
                examined.append(beside.submit(_check, readers, reading, deadline, ()))
            steps = reading.pages.sync(found.file, page_bytes, found.omitted, found.unchanged)
            for read_bytes in steps:
                reading.progress.advance(read_bytes)
                stored = reading.pages.stored_bytes - stored_before
                if held and ((most_bytes and stored > most_bytes) or time.monotonic() > deadline):
                    held = False
                    beside.submit(_let_go, readers)
            for each in examined:
                each.result()
        except BaseException:
            for busy in readers:
                busy.interrupt()
            raise
    _let_go(readers)
    is_exact = held or _version(reader, file) == held_at
    reading.indexes, reading.layout = found.indexes, found.layout if is_exact else None
    return is_exact


def _version(reader: sqlite3.Connection, file: BinaryIO) -> tuple[int, stamps.Stamp]:
    return sqlite.pragma(reader, "data_version"), stamps.of_file(os.fstat(file.fileno()))


def _check(readers: Readers, reading: Reading, deadline: float, but_for: Container[str]) -> None:
    if reading.check:
        with suppress(_OutOfTime), _until(deadline, readers[0]):
            if damage := sqlite.find_damage(*readers, but_for=but_for):
                raise DatabaseDamaged(damage)


def _examine(readers: Readers, reading: Reading, deadline: float, unchecked: set[str]) -> None:
    if reading.inspect:
        reading.inspected = reading.inspect(readers[0])
    _check(readers, reading, deadline, unchecked)
    if reading.count_rows:
        reading.rows = None
        # A table that only its own program can read is no reason to leave the database unsaved.
        with suppress(_OutOfTime, sqlite3.Error), _until(deadline, readers[0]):
            reading.rows = sqlite.count_rows(readers[0])


@contextmanager
def _until(deadline: float, reader: sqlite3.Connection) -> Iterator[None]:
    """Raises _OutOfTime from a statement that is running at the deadline, or starts after it."""
    if deadline == float("inf"):
        yield
        return
    done = threading.Event()

    def watch() -> None:
        # Again and again, as SQLite forgets an interrupt that falls between two statements.
        while not done.wait(max(0.01, deadline - time.monotonic())):
            reader.interrupt()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    except sqlite3.Error as error:
        if sqlite.code_of(error) != sqlite3.SQLITE_INTERRUPT:
            raise
        raise _OutOfTime from None
    finally:
        done.set()
        watcher.join()


def _read_a_copy(path: str, file: BinaryIO, reading: Reading, *, uses_wal: bool) -> None:
    with disk.scratch_folder(reading.scratch) as folder:
        copy = str(folder / "copy.db")
        started_ns, stamp = time.time_ns(), stamps.of_database(path)
        reading.written_ns = last_write_ns(path)
        if uses_wal and _copy_through_sqlite(path, copy):
            sqlite.set_last_writer(copy, sqlite.last_writer(file))
        else:
            _copy_while_quiet(path, copy)
        try:
            _read_alone(copy, reading)
        except leftovers.NeedsVacuum:
            fresh = str(folder / "fresh.db")
            reading.scrub, reading.may_hold_leftovers = False, not leftovers.vacuum(copy, fresh)
            _read_alone(fresh, reading)
        settled = stamps.is_settled(*stamp[1:3], *stamp[5:6], now_ns=started_ns)
        reading.stamp = stamp if settled else None


def _read_alone(copy: str, reading: Reading) -> None:
    with open(copy, "rb", buffering=0) as file, closing(sqlite.connect(copy, "rw")) as reader:
        _require_own_log(copy, reader)
        reader.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        _begin(reader)
        _one_round([reader], file, reading)


def _copy_through_sqlite(path: str, copy: str) -> bool:
    try:
        with closing(sqlite.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
            _begin(source)  # bounds the wait for a lock, which the backup API would not
            _require_own_log(path, source)
            target.execute("PRAGMA journal_mode = OFF")
            target.execute("PRAGMA synchronous = OFF")
            source.backup(target)  # in one step, as each write would restart it
    except sqlite3.Error as error:
        if not _is_read_only(error):
            raise
        return False
    return True


def _copy_while_quiet(path: str, copy: str) -> None:
    """Files that did not change while they were copied are what a crash would have left."""
    import shutil

    for _ in range(ROUNDS):
        before = stamps.of_database(path)
        time.sleep(stamps.FINE_TICK_NS / 1e9)
        for suffix in ("", "-wal", "-journal"):
            Path(copy + suffix).unlink(missing_ok=True)
            if os.path.exists(path + suffix):
                shutil.copyfile(path + suffix, copy + suffix)
        if stamps.of_database(path) == before:
            return
    raise OSError("it kept changing, and could not be held still")
