"""The collector's last four steps, which delete retired packs. Their order matters.

3. Read the records. Only packs retired in this reading may go.
4. List the snapshots. Every one is live, even if trashed or never kept.
5. Secure their chunks, with fresh listings.
6. Delete those packs, and only then their retire record.

A writer stores its snapshot before it reads the records. So either step 4 sees the snapshot, or
the writer sees the retire record and relies on none of those packs.
"""

from __future__ import annotations

from collections.abc import Collection

import msgspec

from ark.errors import Busy
from ark.progress import Progress
from ark.prune import preconditions
from ark.prune.deletion import Deleter
from ark.repository.commit import ChunksLost, record_bad_chunks, secure
from ark.repository.locator import Slot
from ark.repository.needs import Needs, first_to_need
from ark.repository.records import Retire
from ark.repository.repo import Repository
from ark.text import HOUR

RETIRED_SECONDS = 22 * HOUR  # a day, less the drift of a daily schedule; it only saves work
MAX_ATTEMPTS = 3


class WriterAtWork(Busy):
    """A snapshot that is not yet kept lacks chunks, so no pack may go for now."""


class _Overtaken(Exception):
    """What step 5 counted on has changed. It is safe to go on from step 4."""


def due(repository: Repository, before: float) -> dict[str, Retire]:
    records = repository.records.items()
    return {name: r for name, r in records if isinstance(r, Retire) and r.time <= before}


class Collector(msgspec.Struct):
    _repository: Repository
    _needs: Needs
    _deleter: Deleter
    _progress: Progress
    _may_be_empty: bool = False
    written: set[str] = set()  # packs that this run has stored, and need not read back

    def collect(self, before: float) -> None:
        """Delete the packs that were retired by then."""
        repository = self._repository
        repository.refresh("records")
        retires = due(repository, before)
        if not retires:
            return
        doomed = {name for retire in retires.values() for name in retire.packs}
        for _ in range(MAX_ATTEMPTS):
            try:
                self._secure(self._list_snapshots(), doomed)
                break
            except _Overtaken:
                continue
        else:
            raise preconditions.Doubt(
                repository,
                "the packs that should hold a snapshot's data keep changing or fail to read.",
                "Try again later, and run `ark verify`.",
            )
        gone = self._deleter.delete(doomed)
        self._deleter.delete(name for name, r in retires.items() if gone.issuperset(r.packs))

    def _list_snapshots(self) -> set[bytes]:
        """Step 4 lists the snapshots. Return every chunk that any listed snapshot needs."""
        repository = self._repository
        repository.refresh("snapshots", "packs")
        preconditions.check_readable(repository)
        preconditions.check_none_vanished(repository)
        snapshots = list(repository.snapshots.values())
        if not snapshots and not self._may_be_empty:
            raise preconditions.no_snapshot(repository)
        if not self._needs.snapshot_ids <= {snapshot.id for snapshot in snapshots}:
            self._needs = Needs.strict(repository)
        if unreadable := self._needs.add_each(snapshots):
            raise self._lost(unreadable)
        return self._needs.chunks

    def _secure(self, needed: set[bytes], doomed: set[str]) -> None:
        """Step 5 sees that a pack which stays holds a sound copy of each needed chunk."""
        repository = self._repository
        try:
            secure(repository, needed)
        except ChunksLost as lost:
            record_bad_chunks(repository)
            ledger = repository.ledger
            kept_first = sorted(ledger.saved.values(), key=lambda s: not s.counts)
            snapshots = [saved.snapshot for saved in kept_first]
            raise self._lost(first_to_need(repository, snapshots, lost.chunks)) from lost
        preconditions.check_readable(repository)
        if not doomed.intersection(repository.listed) <= repository.locator.retired:
            raise _Overtaken  # the listing lost a retire record, and `secure` trusted its packs
        if not self._read_back(needed, doomed):
            record_bad_chunks(repository)
            raise _Overtaken

    def _lost(self, snapshot_ids: Collection[str]) -> Exception:
        repository = self._repository
        repository.refresh("records", "snapshots")
        saved = [repository.ledger.saved.get(snapshot_id) for snapshot_id in snapshot_ids]
        if not saved or None in saved:  # another collector has deleted it meanwhile
            self._needs = Needs.strict(repository)
            return _Overtaken()
        if counting := [s.snapshot.id for s in saved if s and s.counts]:
            return preconditions.missing_chunks(repository, counting)
        return WriterAtWork(
            "a backup or copy is under way, or was interrupted less than a day ago."
        )

    def _read_back(self, needed: set[bytes], doomed: set[str]) -> bool:
        """Whether each needed chunk of the doomed packs really is in a pack that stays."""
        repository, locator = self._repository, self._repository.locator
        to_read: dict[bytes, Slot] = {}
        for name in doomed & locator.tables.keys():
            for chunk_id, _, _ in locator.tables[name].rows():
                if chunk_id in needed:
                    staying = [s for s in locator.slots(chunk_id) if s.pack not in locator.retired]
                    if not staying:
                        return False
                    if not any(slot.pack in self.written for slot in staying):
                        to_read[chunk_id] = staying[0]

        self._progress.stage("Checking copies", sum(slot.length for slot in to_read.values()))
        return repository.chunks.are_sound(to_read, self._progress)
