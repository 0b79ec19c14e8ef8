"""What a home or its backups are known to lack, kept until that is mended or accepted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from ark.machine.folder import ArkFolder

_STATE = "gaps"


class UnfinishedRecovery(msgspec.Struct):
    """A recovery that has not brought the whole home back."""

    command: str  # that tries it again
    named: str  # the id of the snapshot, if the user chose one
    began_at: float  # backups made here since then are of the partial home
    wrote_at: float  # what changed in the home after this is not the recovery's work
    places: list[str] = []  # that did not come back


class Gaps(msgspec.Struct):
    recovery: UnfinishedRecovery | None = None
    accepted: list[str] = []  # excluded places that the user goes without


def load(folder: ArkFolder, home_id: str) -> Gaps:
    return folder.load(_STATE, dict[str, Gaps]).get(home_id, Gaps())


@contextmanager
def edit(folder: ArkFolder, home_id: str) -> Iterator[Gaps]:
    with folder.edit(_STATE, dict[str, Gaps]) as by_home:
        yield by_home.setdefault(home_id, Gaps())
