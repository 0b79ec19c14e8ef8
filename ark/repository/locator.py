"""Which pack holds which chunk."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from ark.repository.pack import Table

# A copy of a chunk is kept as one number, because a repository can hold millions of them. Its high
# bits number the pack, and these low ones the row of the pack's table.
_ROW_BITS = 32


class Slot(msgspec.Struct, frozen=True, order=True, gc=False):
    pack: str
    offset: int
    length: int


class Locator:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.retired: set[str] = set()
        self.bad: set[tuple[str, bytes]] = set()  # pack and chunk id
        self._packs: list[str] = []
        self._offsets: dict[str, Sequence[int]] = {}  # for the packs that were asked about
        self._first: dict[bytes, int] = {}
        self._more: dict[bytes, list[int]] = {}

    def add(self, name: str, table: Table) -> None:
        self.tables[name] = table
        self._offsets.pop(name, None)
        for copy, chunk_id in enumerate(table.chunk_ids(), len(self._packs) << _ROW_BITS):
            if self._first.setdefault(chunk_id, copy) != copy:
                self._more.setdefault(chunk_id, []).append(copy)
        self._packs.append(name)

    def keep_only(self, listed: Iterable[str]) -> None:
        remaining = {name: self.tables[name] for name in listed if name in self.tables}
        if len(remaining) < len(self.tables):
            self.tables, self._packs, self._offsets, self._first, self._more = {}, [], {}, {}, {}
            for name, table in remaining.items():
                self.add(name, table)

    def _slot(self, copy: int) -> Slot:
        name, row = self._packs[copy >> _ROW_BITS], copy % (1 << _ROW_BITS)
        table = self.tables[name]
        if name not in self._offsets:
            self._offsets[name] = array("Q", table.offsets())
        return Slot(name, self._offsets[name][row], table.lengths[row])

    def _copies(self, chunk_id: bytes) -> Iterable[Slot]:
        first = self._first.get(chunk_id)
        return () if first is None else map(self._slot, (first, *self._more.get(chunk_id, ())))

    def slots(self, chunk_id: bytes) -> Iterator[Slot]:
        """Every copy that is not known to be bad, retired or not."""
        if not self.bad:
            return iter(self._copies(chunk_id))
        return (slot for slot in self._copies(chunk_id) if (slot.pack, chunk_id) not in self.bad)

    def bad_slots(self, chunk_id: bytes) -> list[Slot]:
        copies = self._copies(chunk_id) if self.bad else ()
        return [slot for slot in copies if (slot.pack, chunk_id) in self.bad]

    def secure_pack(self, chunk_id: bytes) -> str | None:
        """Name a listed, unretired pack that holds a copy that is not known to be bad."""
        first = self._first.get(chunk_id)
        if first is None:
            return None
        if not self.bad and (name := self._packs[first >> _ROW_BITS]) not in self.retired:
            return name
        return next((s.pack for s in self.slots(chunk_id) if s.pack not in self.retired), None)
