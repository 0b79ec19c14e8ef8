"""Remembering which packs hold the pages of a history, and all the old content beneath them.

A writer must see that sound packs hold every chunk of its snapshot. Walking the whole history for
that would make each backup slower than the last. Packs never change, so a page that was walked
once is whole for as long as those packs are listed, unretired and no more damaged than then.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping

from ark.grouping import grouped
from ark.repository.repo import Repository

_Packs = dict[str, tuple[int, bytes]]  # by name: the size, and a digest of its bad chunks' ids
MOST_OTHER_PAGES = 4096  # of other homes and older snapshots, so that the memo stays small


class Vouched:
    """The memo is in the local cache, so losing it costs only one walk."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._name = "vouched-" + repository.key.digest(os.fsencode(repository.store.url)).hex()
        self._memo = repository.cache.load(self._name, dict[bytes, _Packs]) or {}
        locator, listed = repository.locator, repository.listed
        unsound = {*locator.retired, *repository.unreadable, *repository.written_off()}
        bad = self._bad_digests()
        self.pages = {
            page_id
            for page_id, packs in self._memo.items()
            if unsound.isdisjoint(packs)
            if all(
                name in listed and (listed[name].size, bad.get(name, b"")) == state
                for name, state in packs.items()
            )
        }

    def _bad_digests(self) -> dict[str, bytes]:
        """A pack with a bad chunk still vouches for its other chunks, until more of them go bad."""
        by_pack = grouped(sorted(self._repository.locator.bad), lambda row: row[0])
        digest = self._repository.key.digest
        return {name: digest(b"".join(c for _, c in rows)) for name, rows in by_pack.items()}

    def save(self, beneath: Mapping[bytes, Collection[bytes]], in_use: Collection[bytes]) -> None:
        """Vouch for more pages, each given with its chunks. Those must all be secure."""
        locator, listed = self._repository.locator, self._repository.listed

        def pack_of(chunk_id: bytes) -> str:
            return next(s.pack for s in locator.slots(chunk_id) if s.pack not in locator.retired)

        valid = [page_id for page_id in self._memo if page_id in self.pages]
        others = [page_id for page_id in valid if page_id not in in_use][-MOST_OTHER_PAGES:]
        memo = {p: self._memo[p] for p in (*others, *(p for p in valid if p in in_use))}
        bad = self._bad_digests()
        for page_id, chunks in beneath.items():
            names = set(map(pack_of, chunks))
            memo[page_id] = {name: (listed[name].size, bad.get(name, b"")) for name in names}
        self._repository.cache.save(self._name, memo)
