"""Storing a file's chunks in a random order.

Where a file is cut depends on a secret seed of only 32 bits, and a few known cuts give it away.
In file order, each pack would end at a cut, so its size would say where that cut lies.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from ark.repository.writer import Sink

WINDOW_BYTES = 8 * 2**20  # Half a pack is enough to mix neighbouring packs, and bounds the memory.


def add_shuffled(sink: Sink, chunks: Iterable[bytes]) -> list[bytes]:
    """Add one file's chunks in a random order, and return their ids in the file's order.

    They are mixed only with each other, so restoring the file still reads one stretch of packs.
    """
    ids: list[bytes] = []
    waiting: list[tuple[int, bytes]] = []
    waiting_bytes = 0

    def add_any() -> int:
        position, data = waiting.pop(int.from_bytes(os.urandom(4)) % len(waiting))
        ids[position] = sink.add(data, "data")
        return len(data)

    for data in chunks:
        waiting.append((len(ids), data))
        ids.append(b"")
        waiting_bytes += len(data)
        while waiting_bytes > WINDOW_BYTES:
            waiting_bytes -= add_any()
    while waiting:
        add_any()
    return ids
