"""Which pack holds which chunk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from ark.repository.pack import Table


class Slot(msgspec.Struct, frozen=True, order=True, gc=False):
    pack: str
    offset: int
    length: int


class Locator:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.retired: set[str] = set()
        self.bad: set[tuple[str, bytes]] = set()  # pack and chunk id
        self._first: dict[bytes, Slot] = {}
        self._more: dict[bytes, list[Slot]] = {}

    def add(self, name: str, table: Table) -> None:
        self.tables[name] = table
        for chunk_id, offset, length in table.rows():
            slot = Slot(name, offset, length)
            if self._first.setdefault(chunk_id, slot) is not slot:
                self._more.setdefault(chunk_id, []).append(slot)

    def keep_only(self, listed: Iterable[str]) -> None:
        remaining = {name: self.tables[name] for name in listed if name in self.tables}
        if len(remaining) < len(self.tables):
            self.tables, self._first, self._more = {}, {}, {}
            for name, table in remaining.items():
                self.add(name, table)

    def slots(self, chunk_id: bytes) -> Iterator[Slot]:
        """Every copy that is not known to be bad, retired or not."""
        if first := self._first.get(chunk_id):
            for slot in (first, *self._more.get(chunk_id, ())):
                if not self.bad or (slot.pack, chunk_id) not in self.bad:
                    yield slot

    def bad_slots(self, chunk_id: bytes) -> list[Slot]:
        first = self._first.get(chunk_id)
        copies = [first, *self._more.get(chunk_id, ())] if first else []
        return [slot for slot in copies if (slot.pack, chunk_id) in self.bad]

    def is_secure(self, chunk_id: bytes) -> bool:
        """Whether a listed, unretired pack holds a copy that is not known to be bad."""
        first = self._first.get(chunk_id)
        if first is None:
            return False
        if not self.bad and first.pack not in self.retired:
            return True
        return any(slot.pack not in self.retired for slot in self.slots(chunk_id))
