"""The steps that replace a repository's snapshots and delete the old data. Their order matters.

1. Store the new chunks, and read them back.
2. Commit each new snapshot by the writer's steps, under its old id and with a higher revision.
3. Write the erase record. A writer that began before it either sees it and starts again, or has
   stored its snapshot by now.
4. Drop the old snapshots, and delete every unused chunk, by the collector's steps.
5. List and search the repository again. If a writer has added the subject meanwhile, go to 1.

Until step 4 each snapshot is there twice, so a crash loses nothing, and another run goes on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ark.erase.databases import Scrubber
from ark.erase.snapshots import SnapshotEraser
from ark.erase.subject import Found
from ark.erase.survey import Surveyor, counting
from ark.errors import Damaged
from ark.progress import Progress
from ark.prune import collector, preconditions, repacking, spent_records, trash
from ark.prune.deletion import Deleter
from ark.repository.commit import commit
from ark.repository.model import OMITTED_PAGES, Node, Snapshot
from ark.repository.needs import Needs
from ark.repository.pack import GROUPS
from ark.repository.records import Retire
from ark.repository.repo import Repository
from ark.repository.writer import ChunkWriter

MAX_ROUNDS = 3


class Replacer:
    def __init__(
        self, repository: Repository, surveyor: Surveyor, scrubber: Scrubber, progress: Progress
    ) -> None:
        self._repository, self._surveyor = repository, surveyor
        self._scrubber, self._progress = scrubber, progress
        self.deleter = Deleter(repository)
        self.rewritten: set[str] = set()  # ids of snapshots
        self.is_purged = False

    def run(self, write_records: Callable[[], None], *, deletes: bool, may_be_empty: bool) -> Found:
        """Return what the last search has found."""
        repository = self._repository
        preconditions.check_no_strangers(repository)
        found = self._survey()
        for _ in range(MAX_ROUNDS):
            self._replace(found, deletes=deletes)
            write_records()
            self.is_purged = deletes and self._purge(may_be_empty=may_be_empty)
            found = self._survey()
            may_be_purged = deletes and not self.deleter.refused
            is_left = not self.is_purged or found.records or found.unused_chunks
            if not (self._can_rewrite(found) or (may_be_purged and is_left)):
                break
        return found

    def _survey(self) -> Found:
        self._repository.catch_up()
        return self._surveyor.survey(self._repository, self._scrubber.clean)

    def _can_rewrite(self, found: Found) -> bool:
        is_stuck = not self._scrubber.failed.keys().isdisjoint(found.databases)
        return bool(found.snapshots) and not is_stuck

    def _replace(self, found: Found, *, deletes: bool) -> None:
        """Take steps 1 and 2."""
        repository = self._repository

        def edit(place: str, node: Node) -> Node:
            return self._scrubber.scrub(writer, place, node) if place in found.databases else node

        self._progress.stage(f"Rewriting {repository.store.url}", found.database_bytes or None)
        before = set(repository.listed)
        with ChunkWriter(repository) as writer:
            eraser = self._surveyor.eraser(repository, writer, edit, found.new_keys)
            pairs = [(saved, eraser.snapshot(saved.snapshot)) for saved in counting(repository)]
            writer.flush()
        # Only the old snapshots tell which names the records must lose, so the records come first.
        replaced = self._replace_records(eraser)
        self.deleter.delete(replaced if deletes else ())
        pairs = [(saved, self._revised(new)) for saved, new in pairs if new != saved.snapshot]
        if pairs:
            self._read_back(repository.listed.keys() - before)
            snapshots = [snapshot for _, snapshot in pairs]
            trashed = {new.id: saved.forgets[-1] for saved, new in pairs if saved.forgets}
            needs = Needs.strict(repository, snapshots)
            commit(repository, snapshots, needs.chunks, trashed=trashed)
            # Retention knows an undeleted snapshot by a keep record that follows a forget record.
            if undeleted := [new for saved, new in pairs if saved.forgets and saved.kept]:
                commit(repository, undeleted, needs.chunks)
            self.rewritten.update(snapshot.id for snapshot in snapshots)

    def _revised(self, snapshot: Snapshot) -> Snapshot:
        """A revision that an interrupted run stored and never kept is not used again."""
        repository = self._repository
        objects = repository.ledger.saved[snapshot.id].objects
        revision = 1 + max(repository.snapshots[name].revision for name in objects)
        features = (*snapshot.features, *[OMITTED_PAGES] * bool(self._scrubber.clean))
        return replace(snapshot, features=features).revised(revision)

    def _read_back(self, names: set[str]) -> None:
        locator = self._repository.locator
        ids = (
            c for name in names & locator.tables.keys() for c, _, _ in locator.tables[name].rows()
        )
        slots = {c: slot for c in ids for slot in locator.slots(c) if slot.pack in names}
        self._progress.stage("Checking what was written", sum(s.length for s in slots.values()))
        if not self._repository.chunks.are_sound(slots, self._progress):
            raise Damaged("The new data did not read back as it was written, so the old stays.")

    def _replace_records(self, eraser: SnapshotEraser) -> list[str]:
        """Return the names of the records that have a successor, which has the same id."""
        repository, replaced = self._repository, []
        for name, old in list(repository.records.items()):
            if (new := eraser.mentions.record(old)) != old:
                replaced.append(name)
                if new not in repository.records.values():
                    repository.put_record(new)
        return replaced

    def _purge(self, *, may_be_empty: bool) -> bool:
        """Take step 4, and return whether it was finished.

        A chunk that no snapshot needs may be of any file, so all of them go. So does a snapshot
        that is not kept yet, whose writer then starts again. An index has copies of both.
        """
        repository, deleter = self._repository, self.deleter
        repository.refresh("records", "snapshots", "packs", "index")
        preconditions.check_readable(repository)
        holds_data = repository.snapshots or repository.stats("packs")
        if holds_data and not counting(repository) and not may_be_empty:
            raise preconditions.no_snapshot(repository)
        trash.drop(repository, trash.expired(repository, -math.inf, -math.inf), deleter)
        if deleter.refused:
            return False
        needs = Needs.strict(repository)
        needs.add_each(repository.snapshots.values())
        repack = repacking.choose(repository, needs.chunks, math.inf, rewrite=True, purge=True)
        steps = collector.Collector(repository, needs, deleter, self._progress, may_be_empty)
        steps.written = repacking.copy_out(repository, repack, needs, (), self._progress)
        if retiring := (*repack.dead, *repack.moves):
            repository.put_record(Retire(packs=retiring))
        with suppress(collector.WriterAtWork):
            steps.collect(math.inf)
        for group in GROUPS:
            if repository.indexes(group):
                spent_records.renew_index(repository, group, deleter)
        return not deleter.refused and repository.locator.retired.isdisjoint(repository.listed)
