"""Adding up the stored bytes of chunks, so that a chunk which many things share counts once."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ark.repository.needs import Needs
from ark.repository.repo import Repository
from ark.repository.view import Structure


def total_bytes(repository: Repository) -> int:
    """Add up all of Ark's objects, as the store listed them. This makes no request."""
    return sum(stat.size for stat in repository.listed.values())


class Tally(Needs):
    """A walk that gives each chunk's bytes to whatever needs that chunk first.

    The sizes come from the packs' tables as they are when the tally is made, so they stay
    consistent with `total_bytes` while a backup or a prune runs beside it.
    """

    def __init__(self, repository: Repository, read: Callable[[bytes], bytes]) -> None:
        super().__init__(Structure(read, remembers=False))
        repository.load("meta", "data")
        tables = repository.locator.tables.values()
        self.total_bytes = total_bytes(repository)
        self.chunk_bytes = sum(sum(table.lengths) for table in tables)  # with second copies
        self._unclaimed = {chunk: length for table in tables for chunk, _, length in table.rows()}

    def claim(self, more: Iterable[bytes] = ()) -> int:
        """Return the bytes of the chunks walked since the last claim, and of `more`.

        A chunk that an earlier claim took counts for nothing.
        """
        walked, self.chunks = self.chunks, set()
        return sum(self._unclaimed.pop(chunk, 0) for chunk in (*walked, *more))
