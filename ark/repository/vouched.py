"""Remembering which packs hold a home's newest files and items, and the pages of its history.

A writer must see that sound packs hold every chunk of its snapshot. Walking all of it would make
each backup slower than the last, and a checkpoint as slow as the home is large. Packs never change,
so what was walked once is whole for as long as those packs are listed, unretired and no more
damaged than then.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping

import msgspec

from ark.grouping import grouped
from ark.repository.model import Node, PieceKey, Snapshot
from ark.repository.repo import Repository

_Packs = dict[str, tuple[int, bytes]]  # by name: the size, and a digest of its bad chunks' ids
MOST_OTHER_PAGES = 4096  # of other homes and older snapshots, so that the memo stays small


class Baseline(msgspec.Struct, frozen=True):
    """A snapshot's roots and manifest, and packs that hold every chunk beneath them.

    The next snapshot need only be walked where it differs from these.
    """

    roots: dict[str, Node] = {}
    manifest: dict[PieceKey, bytes] = {}
    packs: _Packs = {}

    def is_of(self, snapshot: Snapshot) -> bool:
        return (self.roots, self.manifest) == (snapshot.roots, snapshot.manifest)


NO_BASELINE = Baseline()


class Vouched:
    """The memos are in the local cache, so losing one costs only a walk.

    An instance judges by the listing and the damage that were known when it was made.
    """

    def __init__(self, repository: Repository) -> None:
        self._repository, self._cache = repository, repository.cache
        self._name = "vouched-" + repository.key.digest(os.fsencode(repository.store.url)).hex()
        locator = repository.locator
        self._unsound = {*locator.retired, *repository.unreadable, *repository.written_off()}
        self._bad = self._bad_digests()
        self._memo = self._cache.load(self._name, dict[bytes, _Packs]) or {}
        self.pages = {page_id for page_id, packs in self._memo.items() if self.are_sound(packs)}

    def _bad_digests(self) -> dict[str, bytes]:
        """A pack with a bad chunk still vouches for its other chunks, until more of them go bad."""
        by_pack = grouped(sorted(self._repository.locator.bad), lambda row: row[0])
        digest = self._repository.key.digest
        return {name: digest(b"".join(c for _, c in rows)) for name, rows in by_pack.items()}

    def are_sound(self, packs: _Packs) -> bool:
        listed = self._repository.listed
        return self._unsound.isdisjoint(packs) and all(
            name in listed and (listed[name].size, self._bad.get(name, b"")) == state
            for name, state in packs.items()
        )

    def _packs_of(self, chunk_ids: Iterable[bytes], bad: Mapping[str, bytes]) -> _Packs:
        listed, packs = self._repository.listed, {}
        for name in set(map(self._repository.locator.secure_pack, chunk_ids)):
            assert name, "Only secure chunks can be vouched for."
            packs[name] = listed[name].size, bad.get(name, b"")
        return packs

    def _baseline_name(self, home: str) -> str:
        return f"{self._name}-{self._repository.key.digest(home.encode()).hex()}"

    def baseline(self, home: str) -> Baseline:
        found = self._cache.load(self._baseline_name(home), Baseline)
        return found if found and self.are_sound(found.packs) else NO_BASELINE

    def save_baseline(self, snapshot: Snapshot, last: Baseline, added: Iterable[bytes]) -> None:
        """`added` has all the chunks that it needs beyond the last one's. They must be secure."""
        packs = self._packs_of(added, self._bad_digests()) | last.packs
        baseline = Baseline(snapshot.roots, snapshot.manifest, packs)
        self._cache.save(self._baseline_name(snapshot.home), baseline)

    def save_pages(
        self, beneath: Mapping[bytes, Iterable[bytes]], in_use: Collection[bytes]
    ) -> None:
        """Vouch for more pages, each given with its chunks. Those must all be secure."""
        valid = [page_id for page_id in self._memo if page_id in self.pages]
        others = [page_id for page_id in valid if page_id not in in_use][-MOST_OTHER_PAGES:]
        memo = {p: self._memo[p] for p in (*others, *(p for p in valid if p in in_use))}
        bad = self._bad_digests()
        memo |= {page_id: self._packs_of(chunks, bad) for page_id, chunks in beneath.items()}
        self._cache.save(self._name, memo)
