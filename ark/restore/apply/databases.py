"""Replacing or removing a whole live database: never under a process, or beside old sidecars."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ark import disk
from ark.content import files, sidecars, sqlite, stamps, units, wal
from ark.errors import Busy, LeftAlone
from ark.hermes.home import Home
from ark.hermes.layout import STATE_DB
from ark.restore.apply.compare import live_sidecars
from ark.restore.model import FileMark, RestorePlan, stamp_of


def is_sqlite(path: Path) -> bool:
    """Whether the file has SQLite's header. Hermes's state.db counts even with a damaged header."""
    if path.is_symlink() or not path.is_file():
        return False
    return path.name == STATE_DB or files.is_sqlite(str(path))


def is_database(path: Path) -> bool:
    """Whether the file is a database, even one that Ark knows only by its name or sidecars."""
    if path.is_symlink() or not path.is_file():
        return False
    return units.is_database_name(path.name) or bool(live_sidecars(path)) or is_sqlite(path)


def stamp(path: Path) -> FileMark | None:
    """Changes with each commit, also one that is only in the log."""
    main, log = stamp_of(path), stamps.of_log(str(path))
    return (main[0] + log[0], log[1]) if main and log else main


def holder(paths: Collection[Path]) -> str | None:
    """Name a process that has one of these files open, or a file in one of these folders."""
    import psutil

    wanted = {Path(os.path.realpath(path)) for path in paths if disk.may_be_open(path)}
    for process in psutil.process_iter() if wanted else ():
        try:
            opened = [Path(file.path) for file in process.open_files()]
        except (psutil.Error, OSError):
            continue  # another user's; SQLite's own lock shows those
        for file in opened:
            if not wanted.isdisjoint((file, *file.parents)):
                name = "unnamed"
                with suppress(psutil.Error, OSError):
                    name = process.name()
                return f"{file} is open in process {process.pid} ({name})"
    return None


def require_unused(paths: Collection[Path]) -> None:
    if held := holder(paths):
        raise Busy(
            f"{held}, and cannot be replaced under it. Stop that program (for Hermes:"
            " hermes gateway stop) and try again."
        )


def require_none_open(plan: RestorePlan, home: Home) -> None:
    require_unused([home.path(step.place) for step in plan.exclusive_steps()])


def has_log(path: Path) -> bool:
    """Whether a writer that opens it would apply a log, or roll back a journal."""
    return bool(stamps.of_log(str(path))) or sidecars.has_hot_journal(str(path))


def must_keep_log(path: Path) -> bool:
    """Whether a change of rows must stay in the log, as no safety snapshot holds the main file.

    Only a running program vouches for a log. Any other must not be folded in, and a journal,
    which no write can leave as it is, raises Busy.
    """
    real = Path(os.path.realpath(path))
    if not has_log(real) or holder([real]):
        return False
    if sidecars.has_hot_journal(str(real)):
        raise Busy(
            f"{real}-journal would be rolled back into it. If a crash left that file, start Hermes"
            " once; if it was copied there, move it away. Then run the restore again."
        )
    return True


def _is_sound(path: Path) -> bool:
    """Looks without writing, as closing a writer would fold the log into the damage."""
    has_wal = bool(stamps.of_log(str(path)))
    if (has_wal and not path.stat().st_size) or sidecars.has_foreign_journal(str(path)):
        return False
    try:
        with closing(sqlite.connect(path)) as reader:
            reader.execute("BEGIN")
            return wal.is_sound_together(path, reader, has_log=has_wal)
    except sqlite3.Error as error:
        return not sqlite.is_damage(error)


@contextmanager
def _alone(path: Path) -> Iterator[sqlite3.Connection | None]:
    """The only connection to a sound database, with its WAL folded in. None for a damaged one."""
    if not _is_sound(path):
        yield None
        return
    with closing(sqlite.connect(path, "rw")) as connection:
        try:
            connection.execute("PRAGMA busy_timeout = 1000")
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
            connection.execute("COMMIT")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except sqlite3.Error as error:
            raise Busy(f"{path} is in use ({error}). Stop Hermes and try again.") from None
        yield connection


@contextmanager
def _unchanged(path: Path, expect: FileMark | None) -> Iterator[sqlite3.Connection | None]:
    """Hold the database as `_alone` does, unless it is in use or has changed since the plan."""
    require_unused([path])
    with _alone(path) as live:
        if stamp_of(path) != expect:
            raise LeftAlone()
        yield live


def settle(path: Path) -> FileMark | None:
    """Fold the database's log in, and return a stamp that only a later commit can change.

    This writes to the database, so the safety snapshot must hold it first.
    """
    with _alone(path):
        pass
    return stamp_of(path)


def replace(
    path: Path, expect: FileMark | None, sound: Path | None, move: Callable[[], None]
) -> str:
    """`move` renames the staged file to `path`, and `sound` is that file if SQLite can open it.

    Returns the name that a damaged file was given, if any.
    """
    if stamp_of(path) is None:
        aside = _set_aside(path)
        move()
        return aside
    is_copied = False
    with _unchanged(path, expect) as live:
        if live and sound:
            with closing(sqlite.connect(sound, immutable=True)) as saved:
                if sqlite.pragma(saved, "page_size") == sqlite.pragma(live, "page_size"):
                    saved.backup(live)  # one transaction, and the file keeps its identity
                    is_copied = True
    if is_copied and sound:
        sqlite.set_last_writer(path, sqlite.last_writer_of(sound))
        return ""
    aside = _set_aside(path) if live is None else ""
    _drop_sidecars(path)
    move()
    return aside


def remove(path: Path, expect: FileMark | None) -> None:
    with _unchanged(path, expect) as live:
        is_damaged = live is None
    if is_damaged:
        _set_aside(path)
    else:
        _drop_sidecars(path)
        disk.unlink(path)


def _drop_sidecars(path: Path) -> None:
    for suffix in sqlite.SIDECARS:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _set_aside(path: Path) -> str:
    """The sidecars go first, so that no crash leaves them for a new database to replay."""
    name = f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    while any(os.path.lexists(path.with_name(name + end)) for end in ("", "-wal")):
        name += "+"
    moved = ""
    Path(f"{path}-shm").unlink(missing_ok=True)
    for suffix in ("-wal", "-journal", ""):
        source = Path(f"{path}{suffix}")
        if (stamp := stamp_of(source)) and (stamp[0] or not suffix):
            source.rename(path.with_name(moved := name + suffix))
        elif stamp:
            source.unlink()
    return moved
