"""Replacing or removing a whole live database: never under a process, or beside old sidecars."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ark.content import sqlite
from ark.content.files import SQLITE_HEADER
from ark.errors import Busy
from ark.restore.plan import Stamp, stamp_of

CHANGED = "changed after the plan was made, and was left alone. Run the restore again."


def is_database(path: Path) -> bool:
    """By its header or, should that be damaged, by its sidecars."""
    if path.is_symlink() or not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER or os.path.exists(f"{path}-wal")


def require_unused(paths: Collection[Path]) -> None:
    import psutil

    wanted = {os.path.realpath(path) for path in paths}
    for process in psutil.process_iter(["name"]) if wanted else ():
        try:
            held = wanted.intersection(file.path for file in process.open_files())
        except (psutil.Error, OSError):
            continue  # another user's; SQLite's own lock shows those
        if held:
            raise Busy(
                f"{held.pop()} is open in process {process.pid} ({process.info['name']}), and"
                " cannot be replaced under it. Stop Hermes (hermes gateway stop) and try again."
            )


@contextmanager
def _alone(path: Path) -> Iterator[sqlite3.Connection | None]:
    """The only connection to a sound database, with its WAL folded in. None for a damaged one."""
    try:
        # Read-only first: closing a writer would checkpoint into the damage.
        with closing(sqlite.connect(path)) as reader:
            sound = sqlite.find_damage(reader) is None
    except sqlite3.Error as error:
        sound = not sqlite.is_damage(error)
    if not sound:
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


def settle(path: Path) -> Stamp | None:
    """A stamp that only a later commit can change."""
    with _alone(path):
        pass
    return stamp_of(path)


def replace(path: Path, expect: Stamp | None, staged: Path, move: Callable[[], None]) -> str:
    """`move` renames `staged` to `path`. Returns the name that a damaged file was given, if any."""
    if stamp_of(path) is None:
        aside = _set_aside(path)
        move()
        return aside
    require_unused([path])
    with _alone(path) as live:
        if stamp_of(path) != expect:
            raise Busy(CHANGED)
        if live and is_database(staged):
            with closing(sqlite.connect(staged, immutable=True)) as saved:
                if sqlite.pragma(saved, "page_size") == sqlite.pragma(live, "page_size"):
                    saved.backup(live)  # one transaction, and the file keeps its identity
                    return ""
    aside = _set_aside(path) if live is None else ""
    _drop_sidecars(path)
    move()
    return aside


def remove(path: Path, expect: Stamp | None) -> None:
    require_unused([path])
    with _alone(path) as live:
        if stamp_of(path) != expect:
            raise Busy(CHANGED)
    if live is None:
        _set_aside(path)
    else:
        _drop_sidecars(path)
        path.unlink()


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
