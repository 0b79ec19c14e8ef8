"""What a repository's snapshots and records add up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec

from ark.repository.model import Snapshot
from ark.repository.records import Drop, Forget, Keep, Label, Pin, Record

R = TypeVar("R", bound=Record)


class Saved(msgspec.Struct):
    """One snapshot, and what the records say of it."""

    snapshot: Snapshot
    objects: list[str] = []  # several, where a writer had to start again
    outdated: list[str] = []  # those of them that hold a revision from before an erase
    keeps: list[Keep] = []  # those that stand
    forgets: list[Forget] = []  # those that cancelled a keep, oldest first
    labels: list[Label] = []  # oldest first
    pinned: bool = False

    @property
    def kept(self) -> bool:
        return bool(self.keeps)

    @property
    def trashed(self) -> bool:
        return not self.keeps and bool(self.forgets)

    @property
    def counts(self) -> bool:
        """Whether the snapshot is kept or in the trash. Any other may still be being written."""
        return bool(self.keeps or self.forgets)

    @property
    def label(self) -> str | None:
        return self.labels[-1].label if self.labels else None


class Ledger:
    def __init__(self, snapshots: Mapping[str, Snapshot], records: Mapping[str, Record]) -> None:
        self._by_kind: dict[type[Record], list[Record]] = defaultdict(list)
        # Copies of a record share its id. One of another type is no copy, and must not hide it.
        unique = {(type(record), record.id): record for record in records.values()}
        for record in sorted(unique.values(), key=lambda record: (record.time, record.id)):
            self._by_kind[type(record)].append(record)

        self.saved: dict[str, Saved] = {}  # by id: kept, trashed and never kept alike
        for name, snapshot in snapshots.items():
            if snapshot.id not in self.saved:
                self.saved[snapshot.id] = Saved(snapshot, pinned=snapshot.kind == "import")
            self.saved[snapshot.id].objects.append(name)

        cancelled: dict[str, list[Forget]] = defaultdict(list)
        for forget in self.records(Forget):
            for keep_id in forget.keeps:
                cancelled[keep_id].append(forget)
        for keep in self.records(Keep):
            if keep.object in snapshots:
                saved = self.saved[snapshots[keep.object].id]
                if keep.id in cancelled:
                    saved.forgets += cancelled[keep.id]
                    saved.forgets.sort(key=lambda forget: forget.time)
                else:
                    saved.keeps.append(keep)
        self._choose_revisions(snapshots)
        for label in self.records(Label):
            if label.snapshot in self.saved:
                self.saved[label.snapshot].labels.append(label)
        for pin in self.records(Pin):
            if pin.snapshot in self.saved:
                self.saved[pin.snapshot].pinned = pin.pinned

    def _choose_revisions(self, snapshots: Mapping[str, Snapshot]) -> None:
        """A snapshot is its highest revision that a keep record has shown to be whole.

        Where two erases at once have written the same revision, every reader chooses the same one.
        """
        whole = {keep.object for keep in self.records(Keep)}
        for saved in self.saved.values():
            if len(saved.objects) > 1:
                best = max(saved.objects, key=lambda n: (n in whole, snapshots[n].revision, n))
                saved.snapshot = chosen = snapshots[best]
                if best in whole and chosen.revision:
                    others = (n for n in saved.objects if snapshots[n].revision <= chosen.revision)
                    saved.outdated = [name for name in others if snapshots[name] != chosen]

    def records(self, kind: type[R]) -> list[R]:
        """List the records of one type, oldest first."""
        return self._by_kind.get(kind, [])  # type: ignore[return-value]

    def kept(self, home: str | None = None) -> list[Saved]:
        return [s for s in self.saved.values() if s.keeps and home in (None, s.snapshot.home)]

    def kept_ids(self) -> set[str]:
        return {saved.snapshot.id for saved in self.kept()}

    def removed_at(self) -> dict[str, float]:
        """Map each snapshot that was ever forgotten or dropped here to the time of that record."""
        removals: Iterable[Forget | Drop] = (*self.records(Drop), *self.records(Forget))
        return {id_: record.time for record in removals for id_ in record.snapshots}

    def forgotten_by_user(self) -> set[str]:
        """Return the ids of the snapshots, trashed or deleted, that no copy should bring back."""
        ids = {snapshot for drop in self.records(Drop) for snapshot in drop.by_user}
        ids.update(id_ for id_, s in self.saved.items() if s.trashed and s.forgets[-1].by_user)
        return ids - self.kept_ids()
