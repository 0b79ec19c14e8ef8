"""Chunks that no longer fit in memory, kept in a temporary file so that none is fetched twice.

The file has no name, and is encrypted with a key that only this process has. Whatever fails here
costs only another fetch.
"""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ark import disk

MOST_BYTES = 2**30  # Beyond this, each chunk overwrites the oldest.
_BLOCK_BYTES = 16  # of AES. Every page size is a multiple of it.


class Spill:
    """Keeps nothing without a folder.

    A chunk's position counts all bytes before it, also those overwritten since. It is the cipher's
    counter too, which therefore never repeats.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._key = algorithms.AES(os.urandom(32))
        self._held: dict[int, tuple[int, int]] = {}  # by the chunk's index: position and length
        self._end = 0

    def has(self, index: int) -> bool:
        return index in self._held and self._held[index][0] >= self._end - MOST_BYTES

    def add(self, index: int, data: bytes) -> None:
        if self._folder is None:
            return
        if self._end % MOST_BYTES + len(data) > MOST_BYTES:
            self._end += -self._end % MOST_BYTES
        position, self._end = self._end, self._end + len(data) + -len(data) % _BLOCK_BYTES
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=disk.private_folder(self._folder))  # noqa: SIM115
            self._file.seek(position % MOST_BYTES)
            self._file.write(self._crypted(position, data))
            self._file.flush()
            self._held[index] = position, len(data)
        except OSError:
            self.close()  # This gives the room back, which a full disk needs.

    def read(self, index: int, start: int, length: int) -> bytes | None:
        """Return a part of the chunk that begins at a page, or None if that is not here."""
        if self._file is None or not self.has(index):
            return None
        position, held_bytes = self._held[index]
        try:
            self._file.seek((position + start) % MOST_BYTES)
            stored = self._file.read(max(0, min(length, held_bytes - start)))
        except OSError:
            self.close()
            return None
        return self._crypted(position + start, stored)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._folder, self._file, self._held = None, None, {}

    def _crypted(self, position: int, data: bytes) -> bytes:
        """In counter mode, encrypting and decrypting are the same."""
        counter = (position // _BLOCK_BYTES).to_bytes(_BLOCK_BYTES, "big")
        return Cipher(self._key, modes.CTR(counter)).encryptor().update(data)
