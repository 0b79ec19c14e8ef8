"""The local cache. All in it is sealed, and whatever fails here costs only time."""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ark import disk
from ark.errors import Damaged, Unsupported
from ark.repository import crypto, model
from ark.repository.crypto import MasterKey

T = TypeVar("T")
MAX_CHUNK_CACHE_BYTES = 256 * 2**20
MAX_NEARBY_CHUNKS = 512
# Chunks that were cached together are read together, and a query costs more than a row.
_NEARBY = (
    "SELECT near.id, near.sealed FROM chunks AS one, chunks AS near"
    " WHERE one.id = ? AND near.rowid BETWEEN one.rowid - 16 AND one.rowid + 16"
)


class Cache:
    """A local, sealed cache of small objects. A cache with no folder remembers nothing."""

    def __init__(self, folder: Path | None, key: MasterKey) -> None:
        self._folder = folder
        self._key = key
        self._chunks: sqlite3.Connection | None = None
        self._nearby: dict[bytes, bytes] = {}
        self._lock = threading.Lock()

    @property
    def folder(self) -> Path | None:
        return self._folder

    def load(self, name: str, kind: type[T]) -> T | None:
        if self._folder is None:
            return None
        try:
            sealed = (self._folder / name).read_bytes()
            plain = crypto.unseal(self._key.sealing, f"cache/{name}", sealed)
            del sealed
            return model.decode(plain, kind, name)
        except (OSError, Damaged, Unsupported):
            return None

    def save(self, name: str, value: object) -> None:
        if self._folder is not None:
            sealed = crypto.seal(self._key.sealing, f"cache/{name}", model.encode(value))
            with suppress(OSError):
                disk.write_atomically(
                    disk.private_folder(self._folder) / name, sealed, durable=False
                )

    def names(self, prefix: str) -> list[str]:
        try:
            names = os.listdir(self._folder) if self._folder else []
        except OSError:
            return []
        return [name for name in names if name.startswith(prefix)]

    def remove(self, name: str) -> None:
        if self._folder is not None:
            with suppress(OSError):
                (self._folder / name).unlink()

    def chunk(self, chunk_id: bytes) -> bytes | None:
        """A compressed tree, page map or manifest block."""
        with self._lock:
            try:
                if chunk_id not in self._nearby:
                    if len(self._nearby) > MAX_NEARBY_CHUNKS:
                        self._nearby.clear()
                    self._nearby.update(self._database().execute(_NEARBY, (chunk_id,)))
                sealed = self._nearby.get(chunk_id)
                return sealed and crypto.unseal(
                    self._key.sealing, f"cache/{chunk_id.hex()}", sealed
                )
            except (sqlite3.Error, OSError, Damaged, Unsupported, TypeError) as error:
                self._give_up(error)
                return None

    def keep_chunks(self, chunks: Iterable[tuple[bytes, bytes]]) -> None:
        rows = [
            (chunk_id, crypto.seal(self._key.sealing, f"cache/{chunk_id.hex()}", compressed))
            for chunk_id, compressed in chunks
        ]
        with self._lock:
            try:
                with self._database() as database:
                    database.executemany("INSERT OR REPLACE INTO chunks VALUES (?, ?)", rows)
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)

    def _database(self) -> sqlite3.Connection:
        if self._chunks is None:
            path = ":memory:"
            if self._folder is not None:
                path = str(disk.private_folder(self._folder) / "chunks.db")
                if os.path.exists(path) and os.path.getsize(path) > MAX_CHUNK_CACHE_BYTES:
                    self.remove("chunks.db")
            self._chunks = sqlite3.connect(path, timeout=0.2, check_same_thread=False)
            weakref.finalize(self, self._chunks.close)
            self._chunks.execute("PRAGMA synchronous = OFF")
            self._chunks.execute("CREATE TABLE IF NOT EXISTS chunks (id BLOB PRIMARY KEY, sealed)")
        return self._chunks

    def _give_up(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            self.close()
            self.remove("chunks.db")

    def close(self) -> None:
        self._nearby.clear()
        if self._chunks is not None:
            self._chunks.close()
            self._chunks = None
