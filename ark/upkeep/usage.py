"""Which chunks the snapshots of a repository need. No tree stays in memory."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ark.errors import Damaged
from ark.repository.model import Node, Part, Snapshot
from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.view import Structure
from ark.upkeep import doubts


class _Forgetful(Structure):
    """`Needs` visits each tree once, so there is nothing to gain from remembering it."""

    def children(self, folder: Node | None) -> dict[str, Node]:
        self._trees.clear()
        return super().children(folder)

    def part(self, chunk_id: bytes) -> Part:
        if chunk_id not in self._parts:
            self._parts.clear()
        return super().part(chunk_id)


class Usage:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.needs = Needs(_Forgetful(repository.chunks.read_structure))
        self.walked: set[str] = set()  # ids of snapshots

    def add(self, snapshots: Iterable[Snapshot]) -> list[str]:
        """Returns the ids of those that could not be read to their end."""
        unreadable = []
        for snapshot in snapshots:
            if snapshot.id not in self.walked:
                try:
                    self.needs.add_snapshot(snapshot)
                    self.walked.add(snapshot.id)
                except Damaged:
                    unreadable.append(snapshot.id)
        return unreadable

    def add_whole(self, snapshots: Collection[Snapshot]) -> None:
        """Raises a Doubt unless each can be read, and some pack holds each of its chunks."""
        repository = self._repository
        if unreadable := self.add(snapshots):
            raise doubts.missing_chunks(repository, unreadable)
        if missing := {c for c in self.needs.chunks if not repository.can_read(c)}:
            raise doubts.missing_chunks(repository, first_to_need(repository, snapshots, missing))


def first_to_need(
    repository: Repository, snapshots: Iterable[Snapshot], chunks: set[bytes]
) -> list[str]:
    usage = Usage(repository)
    for snapshot in snapshots:
        if usage.add([snapshot]) or not chunks.isdisjoint(usage.needs.chunks):
            return [snapshot.id]
    return []
