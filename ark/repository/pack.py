"""Packs: header, sealed chunks, sealed padding, a sealed table, and a sealed footer."""

from __future__ import annotations

import io
import threading
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

import msgspec
import zstandard

from ark.errors import Damaged
from ark.repository import model
from ark.repository.crypto import (
    HEADER_BYTES,
    TAG_BYTES,
    MasterKey,
    Seal,
    Sealer,
    fresh_id,
    salt_of,
)
from ark.store.base import Store

PACK_BYTES = 16 * 2**20
MAX_CHUNK_BYTES = 64 * 2**20
MAX_PACK_BYTES = 2 * MAX_CHUNK_BYTES
# Work on a smaller chunk takes less time than passing the interpreter's lock between threads.
WORTH_A_THREAD_BYTES = 16 * 1024
ID_BYTES = 32
FOOTER_BYTES = 4 + TAG_BYTES
_ROW_BYTES = ID_BYTES + 5
_FIXED_BYTES = 160  # the padding's tag, the table's own fields and the footer, rounded up
_SMALL_PACK_BYTES = 16 * 1024  # cheaper to fetch whole than in three requests

# "meta" packs hold trees, page maps, manifests and brain files; "data" packs hold the rest.
Group = Literal["meta", "data"]
GROUPS: tuple[Group, ...] = ("meta", "data")

# Level 3 with a quarter of its hash tables, which then fit in a core's own cache.
_ZSTD = zstandard.ZstdCompressionParameters(compression_level=3, hash_log=15, chain_log=14)
_codecs = threading.local()


def group_of(name: str) -> Group:
    return "data" if name.partition("/")[2].startswith("data-") else "meta"


def is_tiny(stored_bytes: float) -> bool:
    """Whether a stored chunk of that length is not worth a thread. Text shrinks to about half."""
    return stored_bytes < WORTH_A_THREAD_BYTES / 2


def compress(data: bytes) -> bytes:
    if not hasattr(_codecs, "compressor"):
        _codecs.compressor = zstandard.ZstdCompressor(compression_params=_ZSTD)
    compressed: bytes = _codecs.compressor.compress(data)
    return compressed


def decompress(data: bytes, what: str, limit: int = MAX_CHUNK_BYTES) -> bytes:
    if not hasattr(_codecs, "decompressor"):
        _codecs.decompressor = zstandard.ZstdDecompressor()
    try:
        if not 0 <= zstandard.frame_content_size(data) <= limit:
            raise Damaged(f"{what} claims a size beyond Ark's limit of {limit} bytes.")
        plain: bytes = _codecs.decompressor.decompress(data)
    except zstandard.ZstdError:
        raise Damaged(f"{what} does not decompress.") from None
    return plain


def expand(key: MasterKey, chunk_id: bytes, compressed: bytes) -> bytes:
    """The chunk's content, once it is seen to match its id."""
    data = decompress(compressed, "A chunk")
    if key.chunk_id(data) != chunk_id:
        raise Damaged(f"Chunk {chunk_id.hex()[:12]} does not match its id.")
    return data


def padded_size(size: int) -> int:
    """Padmé: at most 12% more, and 3% at the size of a full pack."""
    exponent = size.bit_length() - 1
    mask = (1 << max(0, exponent - exponent.bit_length())) - 1
    return (size + mask) & ~mask


class Table(msgspec.Struct, frozen=True, array_like=True):
    salt: bytes
    ids: bytes
    lengths: list[int]  # of each sealed chunk; they follow the header without gaps

    def chunk_ids(self) -> list[bytes]:
        ids = self.ids
        return [ids[at : at + ID_BYTES] for at in range(0, ID_BYTES * len(self.lengths), ID_BYTES)]

    def offsets(self) -> list[int]:
        return list(accumulate(self.lengths, initial=HEADER_BYTES))[:-1]

    def rows(self) -> Iterator[tuple[bytes, int, int]]:
        """Each chunk's id, offset and length."""
        return zip(self.chunk_ids(), self.offsets(), self.lengths, strict=True)


class PackBuilder:
    def __init__(self, key: MasterKey, group: Group) -> None:
        self.name = f"packs/{group}-{fresh_id()}"
        self._sealer = Sealer(key.sealing, self.name)
        self._seal = Seal(key.sealing, self.name, self._sealer.salt)
        self._output = io.BytesIO()
        self._output.write(self._sealer.header)
        self._lengths: list[int] = []
        self._ids: list[bytes] = []

    def has_room(self, compressed_bytes: int) -> bool:
        table_bytes = (len(self._ids) + 1) * _ROW_BYTES + _FIXED_BYTES
        return self._sealer.size + compressed_bytes + TAG_BYTES + table_bytes <= PACK_BYTES

    def add(self, chunk_id: bytes, compressed: bytes) -> None:
        self._ids.append(chunk_id)
        self._lengths.append(self._append(compressed))

    def _append(self, plain: bytes) -> int:
        offset = self._sealer.size
        sealed = self._sealer.append(plain)
        if self._seal.decrypt(offset, sealed) != plain:
            raise Damaged("A chunk changed while it was sealed. Test this machine's memory.")
        self._output.write(sealed)
        return len(sealed)

    def finish(self) -> tuple[bytes, Table]:
        table = Table(self._sealer.salt, b"".join(self._ids), self._lengths)
        encoded = model.encode(table)
        unpadded = self._sealer.size + TAG_BYTES + len(encoded) + TAG_BYTES + FOOTER_BYTES
        self._append(bytes(padded_size(unpadded) - unpadded))
        self._append(self._append(encoded).to_bytes(4, "big"))
        return self._output.getvalue(), table


def read_table(store: Store, key: MasterKey, name: str, size: int) -> Table:
    if not HEADER_BYTES + FOOTER_BYTES < size <= MAX_PACK_BYTES:
        raise Damaged(f"{name} is damaged: no pack has a size of {size} bytes.")
    tail_start = 0 if size <= _SMALL_PACK_BYTES else size - 1024
    tail = store.get(name, tail_start, size - tail_start)
    header = store.get(name, 0, HEADER_BYTES) if tail_start else tail
    salt = salt_of(name, header)
    seal = Seal(key.sealing, name, salt)
    table_end = size - FOOTER_BYTES
    start = table_end - int.from_bytes(seal.decrypt(table_end, tail[-FOOTER_BYTES:]), "big")
    if start < HEADER_BYTES:
        raise Damaged(f"{name} is damaged: its table does not fit in it.")
    if start >= tail_start:
        sealed = tail[start - tail_start : -FOOTER_BYTES]
    else:
        sealed = store.get(name, start, table_end - start)
    table = model.decode(seal.decrypt(start, sealed), Table, name)
    fits = HEADER_BYTES + sum(table.lengths) < start and min(table.lengths, default=1) > 0
    if not fits or table.salt != salt or len(table.ids) != ID_BYTES * len(table.lengths):
        raise Damaged(f"{name} is damaged: its table does not describe it.")
    return table


def check_frame(key: MasterKey, name: str, data: bytes, table: Table) -> None:
    """Authenticate every byte of a whole pack that is not in a chunk."""
    seal = Seal(key.sealing, name, salt_of(name, data))
    table_end = len(data) - FOOTER_BYTES
    start = table_end - int.from_bytes(seal.decrypt(max(0, table_end), data[table_end:]), "big")
    padding = HEADER_BYTES + sum(table.lengths)
    seal.decrypt(padding, data[padding:start])
    seal.decrypt(start, data[start:table_end])
