"""The pipeline from chunks to stored packs: compress on threads, seal, upload on threads."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Literal, Protocol, Self

from ark.errors import Unsupported
from ark.repository import pack, threads
from ark.repository.crypto import MasterKey
from ark.repository.pack import Group, PackBuilder, Table
from ark.repository.repo import Repository

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# "structure" is a tree, page map or manifest block. "brain" is a file that sits beside them.
Use = Literal["data", "brain", "structure"]
Batch = list[tuple[bytes, bytes, Group]]  # each chunk's id, its bytes, and where it goes

BATCH_BYTES = 256 * 1024  # a small chunk alone is compressed faster than it is handed to a thread
COMPRESSING = 2 * threads.CORES + 2
UPLOADING = 2


class Sink(Protocol):
    """Where captured content goes."""

    key: MasterKey

    def add(self, data: bytes, use: Use) -> bytes:
        """Take a chunk, and return its id."""

    def has(self, chunk_id: bytes) -> bool:
        """Whether a new snapshot may rely on the chunk without adding it."""

    def settle(self) -> None:
        """Wait until no upload is under way, so that the next few chunks are taken at once."""


class ChunkWriter:
    """Packs and stores chunks for one thread.

    Nothing is sure to be stored until `flush` returns.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.key = repository.key
        self.taken: set[bytes] = set()
        self.stored_bytes = 0
        self.stored_packs: set[str] = set()
        self._structure: dict[bytes, bytes] = {}
        self._open: dict[Group, PackBuilder] = {}
        self._batch: Batch = []
        self._batch_bytes = 0
        self._compressing: deque[Future[Batch]] = deque()
        self._uploading: deque[tuple[str, int, Table, Future[None]]] = deque()
        self._pool: ThreadPoolExecutor | None = None
        self._uploader: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for pool in (self._pool, self._uploader):
            if pool:
                threads.close(pool)

    def has(self, chunk_id: bytes) -> bool:
        return chunk_id in self.taken or self.repository.has(chunk_id)

    def add(self, data: bytes, use: Use) -> bytes:
        if len(data) > pack.MAX_CHUNK_BYTES:
            raise Unsupported(f"A chunk of {len(data)} bytes passes Ark's limit.")
        chunk_id = self.key.chunk_id(data)
        group: Group = "data" if use == "data" else "meta"
        if chunk_id in self.taken or self.repository.has(chunk_id, group):
            return chunk_id
        self.taken.add(chunk_id)
        if use == "structure":
            # Held back, so that they end up side by side and are read in few requests.
            self._structure[chunk_id] = self._compress(chunk_id, data)
            return chunk_id
        if len(data) < pack.WORTH_A_THREAD_BYTES:
            self._pack(chunk_id, self._compress(chunk_id, data), group)
            return chunk_id
        self._batch.append((chunk_id, data, group))
        self._batch_bytes += len(data)
        if self._batch_bytes >= BATCH_BYTES:
            self._submit_batch()
            self._collect(COMPRESSING)
        return chunk_id

    def add_compressed(self, chunk_id: bytes, compressed: bytes, group: Group) -> None:
        """Store a chunk that a reader has just checked, even if the repository holds it."""
        if chunk_id not in self.taken:
            self.taken.add(chunk_id)
            self._pack(chunk_id, compressed, group)

    def pending_structure(self, chunk_id: bytes) -> bytes | None:
        compressed = self._structure.get(chunk_id)
        return compressed and pack.expand(self.key, chunk_id, compressed)

    def _compress(self, chunk_id: bytes, data: bytes) -> bytes:
        compressed = pack.compress(data)
        pack.expand(self.key, chunk_id, compressed)
        return compressed

    def _compress_batch(self, batch: Batch) -> Batch:
        return [(id_, self._compress(id_, data), group) for id_, data, group in batch]

    def _submit_batch(self) -> None:
        if self._batch:
            self._pool = self._pool or threads.pool(threads.CORES)
            self._compressing.append(self._pool.submit(self._compress_batch, self._batch))
            self._batch, self._batch_bytes = [], 0

    def _collect(self, leave: int) -> None:
        while len(self._compressing) > leave:
            for chunk in self._compressing.popleft().result():
                self._pack(*chunk)

    def _pack(self, chunk_id: bytes, compressed: bytes, group: Group) -> None:
        if group in self._open and not self._open[group].has_room(len(compressed)):
            self._upload(group)
        if group not in self._open:
            self._open[group] = PackBuilder(self.key, group)
        self._open[group].add(chunk_id, compressed)

    def _upload(self, group: Group) -> None:
        self._finish_uploads(UPLOADING - 1)
        builder = self._open.pop(group)
        data, table = builder.finish()
        self._uploader = self._uploader or threads.pool(UPLOADING)
        future = self._uploader.submit(self.repository.store.put, builder.name, data)
        self._uploading.append((builder.name, len(data), table, future))

    def _finish_uploads(self, leave: int) -> None:
        while len(self._uploading) > leave:
            name, size, table, future = self._uploading.popleft()
            future.result()
            self.repository.note_pack(name, size, table)
            self.stored_packs.add(name)
            self.stored_bytes += size

    def settle(self) -> None:
        self._finish_uploads(0)

    def flush_data(self) -> None:
        """Store the bulk now, and leave the small meta pack open."""
        self._submit_batch()
        self._collect(0)
        if "data" in self._open:
            self._upload("data")
        self._finish_uploads(0)

    def flush(self, only_structure: set[bytes] | None = None) -> None:
        """Store all that was added; of the structure chunks, only those named, if any are."""
        self._submit_batch()
        self._collect(0)
        for chunk_id, compressed in self._structure.items():
            if only_structure is None or chunk_id in only_structure:
                self._pack(chunk_id, compressed, "meta")
                self.repository.chunks.remember(chunk_id, compressed)
        self._structure.clear()
        for group in list(self._open):
            self._upload(group)
        self._finish_uploads(0)
        self.taken.clear()
