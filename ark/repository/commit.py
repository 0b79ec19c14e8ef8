"""The writer's steps, which make a snapshot safe beside any collector. Their order matters."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from ark.errors import Busy, Damaged, Unreadable
from ark.grouping import grouped
from ark.progress import SILENT, Progress
from ark.repository import pack
from ark.repository.crypto import fresh_id
from ark.repository.model import Snapshot
from ark.repository.needs import Needs
from ark.repository.pack import Group
from ark.repository.records import Bad, Forget, Keep
from ark.repository.repo import Repository
from ark.repository.view import Structure
from ark.repository.vouched import NO_BASELINE, Baseline, Vouched
from ark.repository.withheld import first_withheld
from ark.repository.writer import ChunkWriter

MAX_ATTEMPTS = 5


class ChunksLost(Damaged):
    def __init__(self, failed: dict[bytes, Unreadable]) -> None:
        super().__init__(str(next(iter(failed.values()))))
        self.chunks = set(failed)


def copy_chunks(
    source: Repository,
    destination: Repository,
    chunk_ids: Iterable[bytes],
    progress: Progress = SILENT,
) -> dict[bytes, Unreadable]:
    """Check the chunks and store them in fresh packs. Return the chunks that could not be read."""

    def take(chunk_id: bytes, data: bytes, compressed: bytes) -> None:
        slot = next(source.locator.slots(chunk_id), None)
        group: Group = pack.group_of(slot.pack) if slot else "data"
        writer.add_compressed(chunk_id, compressed, group)
        progress.advance(slot.length if slot else 0)

    with ChunkWriter(destination) as writer:
        failed = source.chunks.read_many(chunk_ids, take, threaded_take=False)
        writer.flush()
    return failed


def secure(
    repository: Repository, chunk_ids: Collection[bytes], source: Repository | None = None
) -> None:
    """See that a listed, unretired pack holds each chunk, or raise ChunksLost."""
    repository.refresh("records", "packs")
    repository.check_no_new_erase()
    _supply(repository, chunk_ids, source)


def _supply(
    repository: Repository, chunk_ids: Collection[bytes], source: Repository | None
) -> None:
    lacking = [chunk_id for chunk_id in chunk_ids if not repository.has(chunk_id)]
    if lacking and source:
        lacking = list(copy_chunks(source, repository, lacking))
    if lacking and (failed := copy_chunks(repository, repository, lacking)):
        raise first_withheld(failed.values()) or ChunksLost(failed)


def _structure(repository: Repository, source: Repository | None) -> Structure:
    def read(chunk_id: bytes) -> bytes:
        holder = source if source and source.can_read(chunk_id) else repository
        return holder.chunks.read_structure(chunk_id)

    return Structure(read)


def secure_baseline(
    repository: Repository,
    snapshots: Collection[Snapshot],
    chunk_ids: Collection[bytes],
    baseline: Baseline,
    source: Repository | None = None,
) -> None:
    """Do for what the snapshots share with the baseline what `secure` has done for `chunk_ids`.

    It relies on the listing that `secure` made. The newest snapshot becomes the next baseline.
    """
    vouched = Vouched(repository)
    if not vouched.are_sound(baseline.packs):
        whole = (replace(snapshot, history=()) for snapshot in snapshots)
        chunk_ids, baseline = Needs(_structure(repository, source), whole).chunks, NO_BASELINE
        _supply(repository, chunk_ids, source)
    chain = (snapshot for snapshot in snapshots if snapshot.in_chain)
    newest = max(chain, key=lambda snapshot: snapshot.sequence, default=None)
    if newest and not baseline.is_of(newest):
        vouched.save_baseline(newest, baseline, chunk_ids)


def secure_history(
    repository: Repository, snapshots: Iterable[Snapshot], source: Repository | None = None
) -> None:
    """Do for the pages of the snapshots' histories what `secure` has just done for the rest.

    It relies on the listing that `secure` made, and walks only the pages that are not vouched for.
    """
    structure, vouched = _structure(repository, source), Vouched(repository)
    indexes = {index_id for snapshot in snapshots for index_id in snapshot.history}
    pages = {entry.id for index_id in indexes for entry in structure.history_index(index_id)}
    beneath = {}
    for page_id in pages - vouched.pages:
        needs = Needs(structure)
        needs.add_page(page_id)
        beneath[page_id] = needs.chunks
    if beneath:
        _supply(repository, set().union(*beneath.values()), source)
        vouched.save_pages(beneath, pages)


def commit(
    repository: Repository,
    snapshots: Collection[Snapshot],
    chunk_ids: Collection[bytes],
    source: Repository | None = None,
    *,
    trashed: Mapping[str, Forget] = {},
    baseline: Baseline | None = None,
) -> None:
    """Make the snapshots count. `source` may supply some of their chunks.

    `chunk_ids` is all that they need, though it may leave out the pages of their histories
    and, with a `baseline`, what they share with that.
    Undeleting and pinning come through here too: a second object with the same id does no harm.
    Those in `trashed`, which gives each one's forget record by its id, stay in the trash.
    """
    repository.check_understood()
    for _ in range(MAX_ATTEMPTS):
        unreadable_before = set(repository.unreadable)
        names = {repository.put_snapshot(snapshot): snapshot for snapshot in snapshots}
        secure(repository, chunk_ids, source)
        if baseline:
            secure_baseline(repository, snapshots, chunk_ids, baseline, source)
        secure_history(repository, snapshots, source)
        for name, snapshot in names.items():
            keep = Keep(object=name, snapshot=snapshot.id)
            if forget := trashed.get(snapshot.id):
                ids = {"id": fresh_id(), "keeps": (keep.id,), "snapshots": (snapshot.id,)}
                repository.put_record(replace(forget, **ids))
            repository.put_record(keep)
        repository.refresh("records")
        repository.check_none_withheld("records")  # it could be the one that drops this snapshot
        dropped = repository.dropped()
        new_unreadable = repository.unreadable.keys() - unreadable_before
        if not any(name.startswith("records/drop-") for name in new_unreadable):
            snapshots = [snapshot for name, snapshot in names.items() if name in dropped]
        if not snapshots:
            return
    raise Busy("A prune keeps dropping this snapshot. Check the clocks of the machines that prune.")


def record_bad_chunks(repository: Repository) -> None:
    """Record the damage that this run met, so that later runs stop counting on bad chunks."""
    known = {(bad.object, c) for bad in repository.ledger.records(Bad) for c in bad.chunks}
    found = sorted(repository.chunks.found_bad - known)
    for name, rows in grouped(found, lambda row: row[0]).items():
        repository.put_record(Bad(object=name, chunks=tuple(chunk_id for _, chunk_id in rows)))
