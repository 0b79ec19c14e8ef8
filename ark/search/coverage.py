"""What a search read, and what it did not."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec

from ark.errors import Unreadable, Unsupported
from ark.progress import SILENT, Progress
from ark.repository.model import Problem

# Why something was passed over by design. Damage is a problem instead.
Why = Literal[
    "binary",  # Only the file's name was searched.
    "raw",  # The file's bytes were searched, which shows nothing of what is compressed in it.
    "credentials",  # Only a whole token could match.
    "older_database",  # That version of the database was not read.
    "older_chats",  # In that version of state.db, only chats that lost messages were read.
    "fork",  # The snapshots of another installation were searched, but not its history.
    "other_home",  # The repository has further homes.
]
Unit = Literal["items", "chats", "files"]


class Coverage(msgspec.Struct):
    searched: Counter[Unit] = msgspec.field(default_factory=Counter)  # distinct versions
    # The places of the files, or the names of the hosts or homes.
    skipped: dict[Why, set[str]] = msgspec.field(default_factory=lambda: defaultdict(set))
    problems: list[Problem] = []
    progress: Progress = SILENT  # It is told of the bytes as they are read.

    def fail(self, place: str, what: str, error: Exception) -> None:
        """`what` names the thing, or is "" where the place names it."""
        problem = Problem(place, f"{what} could not be searched. {error}".lstrip())
        if problem not in self.problems:
            self.problems.append(problem)

    @contextmanager
    def reading(self, place: str = "", what: str = "") -> Iterator[None]:
        """What cannot be read becomes a problem, and the search goes on after the block."""
        try:
            yield
        except (Unreadable, Unsupported) as error:
            self.fail(place, what, error)
