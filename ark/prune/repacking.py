"""The collector's second step: choosing packs, and copying their live chunks out.

No choice made here can lose data. Whatever is retired is secured again before it is deleted.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial

import msgspec

from ark.progress import Progress
from ark.repository import pack
from ark.repository.commit import ChunksLost
from ark.repository.needs import Needs
from ark.repository.pack import Group
from ark.repository.records import Bad
from ark.repository.repo import Repository
from ark.repository.withheld import first_withheld
from ark.repository.writer import ChunkWriter

# Of the live bytes. Retired packs, snapshots, records and indexes come on top of it.
MAX_WASTE = 0.07
MOSTLY_DEAD = 0.5  # copying the rest of such a pack costs less than it frees
BARELY_DEAD = 0.03  # the new pack's padding would take what this frees
# A pack is small below a share of its repository, so that a day's merging rewrites little of it.
SMALL_SHARE = 1 / 256
SMALL_BYTES = (64 * 1024, pack.PACK_BYTES // 4)  # least and most
WORTH_MERGING = 4  # packs
MOST_MERGED = 1000  # of each group in one run, which bounds its time and memory
BATCH_BYTES = pack.PACK_BYTES // 2  # meta chunks are held in memory, to be put in order


class _Pack(msgspec.Struct):
    name: str
    size: int
    modified: float
    chunk_bytes: int
    damaged: bool
    used_bytes: int = 0  # of needed chunks, wherever else they are too
    live_bytes: int = 0  # of those that this pack is chosen to keep
    live: list[bytes] = []

    @property
    def dead_share(self) -> float:
        return 1 - self.live_bytes / self.chunk_bytes if self.chunk_bytes else 1.0


class Repack(msgspec.Struct, frozen=True):
    dead: tuple[str, ...]  # packs with nothing to copy
    moves: dict[str, list[bytes]]  # the live chunks of the others, oldest pack first
    aged: frozenset[str]  # those of them in which most of what will die is dead already
    moved_bytes: int
    live_bytes: int
    stuck_bytes: int  # of dead chunks that share a pack with live ones


def choose(
    repository: Repository,
    needed: Collection[bytes],
    settled: float,
    *,
    rewrite: bool,
    purge: bool = False,
) -> Repack:
    """An unused pack stored after `settled` is left alone: a backup may be under way.

    With `purge`, every pack that holds a dead chunk is rewritten, whatever that costs.
    """
    packs = _survey(repository, needed)
    live_bytes = sum(each.live_bytes for each in packs)
    packs = [each for each in packs if each.used_bytes or each.damaged or each.modified <= settled]
    dead = tuple(each.name for each in packs if not each.live)
    packs = [each for each in packs if each.live]
    stuck_bytes = sum(each.chunk_bytes - each.live_bytes for each in packs)

    chosen = {each.name for each in packs if each.damaged}
    aged: frozenset[str] = frozenset()
    if rewrite:
        chosen.update(each.name for each in packs if purge and each.dead_share)
        waste = sum(each.size - each.live_bytes for each in packs)
        for each in sorted(packs, key=lambda each: each.dead_share, reverse=True):
            enough = waste < MAX_WASTE * live_bytes and each.dead_share < MOSTLY_DEAD
            if enough or each.dead_share < BARELY_DEAD:
                break
            chosen.add(each.name)
            waste -= each.chunk_bytes - each.live_bytes
        aged = frozenset(chosen)
        small_bytes = min(max(live_bytes * SMALL_SHARE, SMALL_BYTES[0]), SMALL_BYTES[1])
        for group in ("meta", "data"):
            ours = [each for each in packs if pack.group_of(each.name) == group]
            ours.sort(key=lambda each: each.modified, reverse=True)
            small = [each.name for each in ours if each.size < small_bytes][:MOST_MERGED]
            if len(small) >= WORTH_MERGING or any(each.name in chosen for each in ours):
                chosen.update(small)
    moving = sorted((each for each in packs if each.name in chosen), key=lambda p: p.modified)
    moves = {each.name: each.live for each in moving}
    moved_bytes = sum(each.live_bytes for each in moving)
    return Repack(dead, moves, aged, moved_bytes, live_bytes, stuck_bytes)


def _survey(repository: Repository, needed: Collection[bytes]) -> list[_Pack]:
    """The unretired packs, with each needed chunk counted in just one of them."""
    locator = repository.locator
    damaged = {bad.object for bad in repository.ledger.records(Bad)}
    packs = []
    for name, size, modified in repository.stats("packs"):
        table = locator.tables.get(name)
        if name not in locator.retired and (table or name in damaged):
            each = _Pack(name, size, modified, sum(table.lengths) if table else 0, name in damaged)
            each.used_bytes = sum(length for _, length in _usable(repository, name, needed))
            packs.append(each)
    # The soundest and fullest pack keeps a shared chunk. So what an interrupted repack has copied
    # is not copied again, and two collectors make the same choice.
    packs.sort(key=lambda p: (p.damaged, -p.used_bytes / (p.chunk_bytes or 1), -p.size, p.name))
    placed: set[bytes] = set()
    for each in packs:
        for chunk_id, length in _usable(repository, each.name, needed):
            if chunk_id not in placed:
                placed.add(chunk_id)
                each.live.append(chunk_id)
                each.live_bytes += length
    return packs


def _usable(
    repository: Repository, name: str, needed: Collection[bytes]
) -> Iterator[tuple[bytes, int]]:
    locator = repository.locator
    for chunk_id, _, length in locator.tables[name].rows() if name in locator.tables else ():
        if chunk_id in needed and (name, chunk_id) not in locator.bad:
            yield chunk_id, length


def copy_out(
    repository: Repository,
    repack: Repack,
    needs: Needs,
    newest: Collection[bytes],
    progress: Progress,
) -> set[str]:
    """Store the live chunks in fresh packs, and return their names.

    The structure of the `newest` snapshots goes first, then other trees, page maps and manifest
    parts, then brain files: a machine with no cache reads neighbours in one request.
    """
    held: dict[bytes, bytes] = {}

    def read(chunk_ids: list[bytes], keep: Callable[[bytes, bytes], None]) -> None:
        def take(chunk_id: bytes, data: bytes, compressed: bytes) -> None:
            keep(chunk_id, compressed)
            progress.advance(len(compressed))

        if failed := repository.chunks.read_many(chunk_ids, take, threaded_take=False):
            raise first_withheld(failed.values()) or ChunksLost(failed)

    def rank(chunk_id: bytes) -> int:
        return 0 if chunk_id in newest else 1 if chunk_id in needs.structure_chunks else 2

    progress.stage("Repacking", repack.moved_bytes)
    with ChunkWriter(repository) as writer:
        # Survivors stay apart from fresh data, most of which dies in a week. Together, they
        # would be copied again when it does.
        survivors = {name: live for name, live in repack.moves.items() if name in repack.aged}
        fresh = {name: live for name, live in repack.moves.items() if name not in repack.aged}
        for moves in (survivors, fresh):
            for chunk_ids in _batches(repository, moves, "data"):
                read(chunk_ids, partial(writer.add_compressed, group="data"))
                writer.settle()  # or full packs would queue up in memory
            writer.flush()
        for chunk_ids in _batches(repository, repack.moves, "meta"):
            read(chunk_ids, held.__setitem__)
            for chunk_id in sorted(chunk_ids, key=rank):
                writer.add_compressed(chunk_id, held.pop(chunk_id), "meta")
            writer.settle()
        writer.flush()
    return writer.stored_packs


def _batches(
    repository: Repository, moves: dict[str, list[bytes]], group: Group
) -> Iterator[list[bytes]]:
    chunk_ids: list[bytes] = []
    size = 0
    for name, live in moves.items():
        if pack.group_of(name) == group:
            chunk_ids += live
            size += repository.listed[name].size if name in repository.listed else 0
            if size >= BATCH_BYTES:
                yield chunk_ids
                chunk_ids, size = [], 0
    yield chunk_ids
