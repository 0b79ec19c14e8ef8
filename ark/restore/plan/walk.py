"""One comparison of a saved tree with the disk: its rules, and what it found."""

from __future__ import annotations

from collections.abc import Callable, Collection

import msgspec

from ark.hermes.instructions import Action
from ark.hermes.selector import restore_command
from ark.repository.model import show
from ark.repository.view import Files
from ark.restore.model import Step


class Walk(msgspec.Struct):
    """What to do where a saved tree and the disk differ, and then the steps that do it."""

    source: Files
    replace: bool = False  # live files that differ
    prune: bool = False  # live files that the source lacks
    leave: Collection[str] = ()  # places beneath the top that are other items
    wants: Callable[[str], bool] = lambda place: True  # of files and stores
    # A live store is replaced or removed only if the request names it, whatever `replace` says.
    names_store: Callable[[str], bool] = lambda place: False
    keeps_databases: bool = False
    steps: list[Step] = []
    done: list[tuple[Action, str, int]] = []  # action, place, bytes
    details: dict[str, str] = {}  # by place, what to say of a unit

    def keep_unit(self, place: str, what: str) -> None:
        command = restore_command(f"file:{show(place)}")
        self.done.append(("keep", place, 0))
        self.details[place] = f"a live {what} is never filled in; to replace it whole: {command}"
