"""Reading chunks. Each is checked against its id, and a bad copy gives way to any other.

A chunk that no copy gives is Withheld if a pack that may hold it is withheld, and only otherwise
Damaged. Nothing is ever noted as bad for being withheld.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from ark.errors import ArkError, Damaged, DiskFault, Missing, Unreadable, Withheld
from ark.grouping import grouped
from ark.progress import Progress
from ark.repository import pack
from ark.repository.cache import Cache
from ark.repository.crypto import MasterKey, Seal
from ark.repository.locator import Locator, Slot
from ark.repository.pack import Group
from ark.repository.threads import CORES, in_parallel
from ark.store.base import Store

WINDOW_BYTES = 96 * 1024  # trees lie side by side, so one request brings many
MAX_WINDOWS = 64
MAX_SEALS = 1024
MAX_SPAN_BYTES = 4 * 2**20
MAX_GAP_BYTES = 64 * 1024  # reading over a gap this small is cheaper than another request
MAX_TINY_CHUNKS = 1024  # in a span that has no others, whose chunks are opened one at a time

ReadRange = list[tuple[Slot, bytes]]
_Fetched = tuple[Slot, bytes, memoryview]  # with the chunk's id, and its sealed bytes


class Packs(Protocol):
    """What the reader needs of a repository."""

    store: Store
    key: MasterKey
    cache: Cache
    locator: Locator
    withheld: dict[str, Withheld]

    @property
    def is_remote(self) -> bool: ...

    @property
    def chunks(self) -> ChunkReader: ...

    @property
    def fallbacks(self) -> Callable[[], Iterable[Packs]]: ...

    @property
    def unreadable(self) -> Mapping[str, ArkError]: ...

    def has(self, chunk_id: bytes, group: Group = ...) -> bool: ...

    def can_read(self, chunk_id: bytes) -> bool: ...

    def refresh(self, *folders: str) -> None: ...


class ChunkReader:
    def __init__(self, repository: Packs) -> None:
        self._repository = repository
        self._seals: dict[str, Seal] = {}
        self._windows: OrderedDict[tuple[str, int], bytes] = OrderedDict()
        self._for_cache: dict[bytes, bytes] = {}
        self._ahead: dict[bytes, bytes] = {}
        self._lock = threading.RLock()
        self._relisted_for: set[str] = set()
        self.found_bad: set[tuple[str, bytes]] = set()  # pack and chunk id, seen by this reader
        self.borrowed = 0  # chunks that came from another copy
        self.unsaved: dict[bytes, bytes] = {}  # by id: what a merge has made, and no pack holds

    def read(self, chunk_id: bytes) -> bytes:
        return self._ahead.get(chunk_id) or self._read(chunk_id)[1]

    def ahead(self, chunk_ids: Sequence[bytes]) -> Iterator[bytes]:
        """Yield each id once `read` has that chunk at hand, while threads fetch the next ones.

        A chunk that does not come at the first try is left for `read` to look for.
        """

        def fetch(row: tuple[Slot | None, bytes]) -> bytes:
            slot, chunk_id = row
            with suppress(Missing, Unreadable):
                return self._open(*self._fetch([(slot, chunk_id)])[0])[1] if slot else b""
            return b""

        located = [(self._slot(chunk_id), chunk_id) for chunk_id in chunk_ids]
        fetched = in_parallel(fetch, located, 6 if self._repository.is_remote else CORES)
        try:
            for chunk_id, data in zip(chunk_ids, fetched, strict=True):
                self._ahead = {chunk_id: data}
                yield chunk_id
        finally:
            self._ahead = {}

    def read_structure(self, chunk_id: bytes) -> bytes:
        """Read a tree, page map or manifest block. These chunks of a remote store are cached."""
        repository = self._repository
        if not repository.is_remote or chunk_id in self.unsaved:
            return self.read(chunk_id)
        if compressed := self._for_cache.get(chunk_id) or repository.cache.chunk(chunk_id):
            return pack.expand(repository.key, chunk_id, compressed)
        compressed, data = self._read(chunk_id)
        self.remember(chunk_id, compressed)
        return data

    def remember(self, chunk_id: bytes, compressed: bytes) -> None:
        if self._repository.is_remote:
            self._for_cache[chunk_id] = compressed
            if len(self._for_cache) >= 4096:
                self.close()

    def close(self) -> None:
        if self._for_cache:
            self._repository.cache.keep_chunks(self._for_cache.items())
            self._for_cache = {}

    def read_many(
        self,
        chunk_ids: Iterable[bytes],
        take: Callable[[bytes, bytes, bytes], None],
        *,
        threaded_take: bool = True,
    ) -> dict[bytes, Unreadable]:
        """Call `take(id, content, compressed)` for each chunk, in few and overlapping requests.

        `take` runs on several threads, unless `threaded_take` is off. Returns what could not be
        read from any copy.
        """
        located: ReadRange = []
        again: list[bytes] = []
        for chunk_id in dict.fromkeys(chunk_ids):
            if chunk_id not in self.unsaved and (slot := self._slot(chunk_id)):
                located.append((slot, chunk_id))
            else:
                again.append(chunk_id)

        def opened(fetched: Iterable[_Fetched]) -> Iterator[tuple[bytes, bytes, bytes]]:
            for slot, chunk_id, sealed in fetched:
                try:
                    compressed, data = self._open(slot, chunk_id, sealed)
                except Damaged:
                    again.append(chunk_id)
                else:
                    yield chunk_id, data, compressed

        def read_span(span: ReadRange) -> Iterable[tuple[bytes, bytes, bytes]]:
            """Return the chunks that the calling thread is to take. It also opens tiny ones."""
            try:
                chunks = opened(self._fetch(span))
            except (Missing, Withheld):
                again.extend(chunk_id for _, chunk_id in span)
                return ()
            if all(pack.is_tiny(slot.length) for slot, _ in span):
                return chunks
            if not threaded_take:
                return list(chunks)
            for chunk in chunks:
                take(*chunk)
            return ()

        workers = max(CORES, 6) if self._repository.is_remote else CORES + 1
        spans = list(_spans(located, 64 if threaded_take else 8))
        for found in in_parallel(read_span, spans, workers):
            for chunk in found:
                take(*chunk)

        failed = {}
        for chunk_id in again:
            try:
                compressed, data = self._read(chunk_id)
            except Unreadable as error:
                failed[chunk_id] = error
            else:
                take(chunk_id, data, compressed)
        return failed

    def are_sound(self, copies: Mapping[bytes, Slot], progress: Progress) -> bool:
        """Whether the chunks read back from the given slots.

        No other slot stands in; a bad one is noted.
        """

        def check(span: ReadRange) -> bool:
            try:
                fetched = self._fetch(span)
            except Missing:
                return False
            sound = True
            for slot, chunk_id, sealed in fetched:
                try:
                    self._open(slot, chunk_id, sealed)
                except Damaged:
                    self._note_bad(slot, chunk_id)
                    sound = False
                progress.advance(slot.length)
            return sound

        located = [(slot, chunk_id) for chunk_id, slot in copies.items()]
        spans = list(_spans(located, len(located)))  # no chunk stays in memory
        outcomes = list(in_parallel(check, spans, 4 if self._repository.is_remote else 2))
        return all(outcomes)

    def _fetch(self, span: ReadRange) -> list[_Fetched]:
        start, last = span[0][0].offset, span[-1][0]
        raw = self._get(last.pack, start, last.offset + last.length - start)
        view = memoryview(raw)
        return [(slot, id_, view[slot.offset - start :][: slot.length]) for slot, id_ in span]

    def _get(self, name: str, offset: int, length: int) -> bytes:
        """A withheld pack is asked for once. On a failing disk, its other parts may still read."""
        withheld = self._repository.withheld
        if (known := withheld.get(name)) and not isinstance(known, DiskFault):
            raise type(known)(str(known))
        try:
            return self._repository.store.get(name, offset, length)
        except Withheld as error:
            withheld[name] = error
            raise

    def _note_bad(self, slot: Slot, chunk_id: bytes) -> None:
        self._repository.locator.bad.add((slot.pack, chunk_id))
        self.found_bad.add((slot.pack, chunk_id))

    def _slot(self, chunk_id: bytes) -> Slot | None:
        repository = self._repository
        repository.has(chunk_id)  # loads the tables that it takes
        return next(repository.locator.slots(chunk_id), None)

    def _open(self, slot: Slot, chunk_id: bytes, sealed: bytes | memoryview) -> tuple[bytes, bytes]:
        repository = self._repository
        if (seal := self._seals.get(slot.pack)) is None:
            if len(self._seals) > MAX_SEALS:
                self._seals = {}
            salt = repository.locator.tables[slot.pack].salt
            seal = self._seals[slot.pack] = Seal(repository.key.sealing, slot.pack, salt)
        compressed = seal.decrypt(slot.offset, sealed)
        return compressed, pack.expand(repository.key, chunk_id, compressed)

    def _read(self, chunk_id: bytes) -> tuple[bytes, bytes]:
        repository = self._repository
        if (data := self.unsaved.get(chunk_id)) is not None:
            return pack.compress(data), data
        with self._lock:
            if found := self._read_here(chunk_id):
                return found
            for other in repository.fallbacks():
                try:
                    found = other.chunks._read_here(chunk_id)
                except ArkError:
                    continue
                if found:
                    self.borrowed += 1
                    return found
        if error := self._why_withheld(chunk_id):
            raise type(error)(str(error))
        raise Damaged(
            f"Chunk {chunk_id.hex()[:12]} is damaged or missing in {repository.store.url}."
            " `ark verify` says what that affects, and `ark repair` mends it from another copy."
        )

    def _why_withheld(self, chunk_id: bytes) -> Withheld | None:
        """A chunk that no known table names may lie in a pack whose table is withheld."""
        repository = self._repository
        locator, withheld = repository.locator, repository.withheld
        packs = [slot.pack for slot in locator.slots(chunk_id)]
        if not packs and not locator.bad_slots(chunk_id):
            packs = sorted(name for name in repository.unreadable if name.startswith("packs/"))
        return next((withheld[name] for name in packs if name in withheld), None)

    def _read_here(self, chunk_id: bytes) -> tuple[bytes, bytes] | None:
        repository = self._repository
        while True:
            repository.has(chunk_id)
            locator = repository.locator
            # A copy marked bad is still worth a try: the fault may have been in the reading.
            slots = [*locator.slots(chunk_id), *locator.bad_slots(chunk_id)]
            gone = set() if slots else {""}
            for slot in slots:
                try:
                    return self._open(slot, chunk_id, self._sealed(slot))
                except Missing:
                    gone.add(slot.pack)
                except Withheld:
                    continue
                except Damaged:
                    self._note_bad(slot, chunk_id)
            # A collector may have moved the chunk since the packs were listed.
            if gone <= self._relisted_for:
                return None
            self._relisted_for |= gone
            repository.refresh("packs")

    def _sealed(self, slot: Slot) -> bytes | memoryview:
        start = slot.offset - slot.offset % (WINDOW_BYTES // 2)
        inside = slot.offset - start
        if pack.group_of(slot.pack) == "data" or inside + slot.length > WINDOW_BYTES:
            return self._get(slot.pack, slot.offset, slot.length)
        window = self._windows.get((slot.pack, start))
        if window is None:
            window = self._windows[slot.pack, start] = self._get(slot.pack, start, WINDOW_BYTES)
            if len(self._windows) > MAX_WINDOWS:
                self._windows.popitem(last=False)
        return memoryview(window)[inside : inside + slot.length]


def _spans(located: ReadRange, most_large_chunks: int) -> Iterator[ReadRange]:
    """Runs of neighbouring chunks, each to be fetched in one request."""
    for name, entries in grouped(located, lambda entry: entry[0].pack).items():
        # A data chunk may expand to megabytes, however small it is stored.
        most = most_large_chunks * (1 if pack.group_of(name) == "data" else 16)
        span: ReadRange = []
        are_tiny = True
        for slot, chunk_id in sorted(entries, key=lambda entry: entry[0].offset):
            are_tiny = are_tiny and pack.is_tiny(slot.length)
            if span:
                first, last = span[0][0], span[-1][0]
                far = slot.offset - last.offset - last.length > MAX_GAP_BYTES
                full = slot.offset + slot.length - first.offset > MAX_SPAN_BYTES
                if far or full or len(span) >= (max(most, MAX_TINY_CHUNKS) if are_tiny else most):
                    yield span
                    span, are_tiny = [], pack.is_tiny(slot.length)
            span.append((slot, chunk_id))
        yield span
