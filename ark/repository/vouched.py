"""Remembering which packs hold the pages of a history, and all the old content beneath them.

A writer must see that sound packs hold every chunk of its snapshot. Walking the whole history for
that would make each backup slower than the last. Packs never change, so a page that was walked
once is whole for as long as those packs are listed, unretired and not known to be damaged.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping

from ark.repository.repo import Repository

_Packs = dict[str, int]  # sizes, by name
MOST_OTHER_PAGES = 4096  # of other homes and older snapshots, so that the memo stays small


class Vouched:
    """The memo is in the local cache, so losing it costs only one walk."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._name = "vouched-" + repository.key.digest(os.fsencode(repository.store.url)).hex()
        self._memo = repository.cache.load(self._name, dict[bytes, _Packs]) or {}
        locator, listed = repository.locator, repository.listed
        unsound = {*locator.retired, *repository.unreadable, *repository.written_off()}
        unsound.update(name for name, _ in locator.bad)
        self.pages = {
            page_id
            for page_id, packs in self._memo.items()
            if unsound.isdisjoint(packs)
            if all(name in listed and listed[name].size == size for name, size in packs.items())
        }

    def save(self, beneath: Mapping[bytes, Collection[bytes]], in_use: Collection[bytes]) -> None:
        """Vouch for more pages, each given with its chunks. Those must all be secure."""
        locator, listed = self._repository.locator, self._repository.listed

        def pack_of(chunk_id: bytes) -> str:
            return next(s.pack for s in locator.slots(chunk_id) if s.pack not in locator.retired)

        valid = [page_id for page_id in self._memo if page_id in self.pages]
        others = [page_id for page_id in valid if page_id not in in_use][-MOST_OTHER_PAGES:]
        memo = {p: self._memo[p] for p in (*others, *(p for p in valid if p in in_use))}
        for page_id, chunks in beneath.items():
            memo[page_id] = {name: listed[name].size for name in set(map(pack_of, chunks))}
        self._repository.cache.save(self._name, memo)
