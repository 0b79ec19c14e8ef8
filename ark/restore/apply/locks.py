"""Taking the locks under which Hermes changes its own files."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from ark import disk
from ark.errors import Busy, LeftAlone
from ark.hermes.home import DEFAULT_PROFILE, Home, folder_of, split_profile
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.skills import SKILLS
from ark.hermes.layout import SKILL_LOCKS
from ark.repository.model import folders_above, join
from ark.restore.model import Line, Put, Step
from ark.text import to_os

LOCK_WAIT_SECONDS = 30


@contextmanager
def hermes_lock(path: Path) -> Iterator[None]:
    if sys.platform == "win32":
        # Hermes writes into a lock file that it finds empty, which Ark's lock would make fail.
        with suppress(OSError), open(path, "xb") as new:
            new.write(b" ")
    with ExitStack() as stack:
        try:
            stack.enter_context(disk.locked(path, LOCK_WAIT_SECONDS, ""))
        except Busy:
            raise LeftAlone("is locked by Hermes") from None
        give_to_owner(path)
        yield


def give_to_owner(path: Path) -> None:
    with suppress(OSError):
        disk.match_owner(path, path.parent)


def skill_locks(home: Home, line: Line, steps: Sequence[Step]) -> AbstractContextManager[None]:
    """Hold the lock of each skill that the line's steps change, in the order that Hermes uses.

    A Hermes that locks skills keeps a folder of such locks. Where there is none, none is made.
    """
    profile, kind = split_piece(line.piece)
    if kind is not SKILLS:
        profile, inner = split_profile(steps[0].place)
        if not inner.startswith("skills/"):
            return nullcontext()
    folder = home.path(join(folder_of(profile or DEFAULT_PROFILE), SKILL_LOCKS))
    if not folder.is_dir():
        return nullcontext()
    names = {place.rpartition("/")[2] for s in steps for place in _skills_around(home, s)}
    return _locks_of(folder, names | {line.name} if kind is SKILLS else names)


@contextmanager
def _locks_of(folder: Path, names: set[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for digest in sorted(hashlib.sha256(os.fsencode(to_os(n))).hexdigest() for n in names):
            stack.enter_context(hermes_lock(folder / f"{digest}.lock"))
        yield


def _skills_around(home: Home, step: Step) -> Iterator[str]:
    """Yield the live skills that hold the step's place, and a folder or skill that it brings."""
    above = [folder for folder in folders_above(step.place) if folder not in ("", "/")]
    yield from (folder for folder in above if home.has(join(folder, SKILLS.main_file)))
    if isinstance(step, Put) and step.node.kind == "folder":
        yield step.place
    elif step.place.endswith(f"/{SKILLS.main_file}"):
        yield above[-1]
