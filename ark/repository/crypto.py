"""All of Ark's cryptography: derived keys, chunk ids and sealed objects."""

from __future__ import annotations

import os
from collections.abc import Callable

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ark.errors import Damaged, Unsupported

FORMAT_VERSION = 1
MAGIC = b"ARK" + bytes([FORMAT_VERSION])
KEY_BYTES = 32
SALT_BYTES = 32
HEADER_BYTES = len(MAGIC) + SALT_BYTES
TAG_BYTES = 16
SHORT_DIGEST_BYTES = 16


def fresh_id(number_of_bytes: int = 16) -> str:
    return os.urandom(number_of_bytes).hex()


def stretch(secret: bytes, salt: bytes, memory_kib: int, passes: int, lanes: int) -> bytes:
    from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

    return Argon2id(
        salt=salt, length=32, iterations=passes, lanes=lanes, memory_cost=memory_kib
    ).derive(secret)


def _cipher(sealing_key: bytes, salt: bytes) -> AESGCM:
    return AESGCM(blake3(salt, key=sealing_key).digest())


def _nonce(offset: int) -> bytes:
    return offset.to_bytes(12, "big")


class Seal:
    """The cipher of an object that is already stored. It can only decrypt.

    Encrypting with a stored salt would use a nonce twice, which breaks AES-GCM.
    """

    def __init__(self, sealing_key: bytes, name: str, salt: bytes) -> None:
        self.name = name
        self._decrypt = _cipher(sealing_key, salt).decrypt
        self._context = MAGIC + name.encode()

    def decrypt(self, offset: int, sealed: bytes | memoryview) -> bytes:
        try:
            return self._decrypt(_nonce(offset), sealed, self._context)
        except InvalidTag:
            raise Damaged(f"{self.name} is damaged, or is not the object that Ark wrote.") from None


class Sealer:
    """Encrypts the segments of one new object, in order.

    Its key comes from a salt that it draws itself, and each segment's nonce is that segment's
    offset, which only grows. A caller can choose neither, so no nonce repeats under a key.
    """

    def __init__(self, sealing_key: bytes, name: str) -> None:
        self._salt = os.urandom(SALT_BYTES)
        self._encrypt = _cipher(sealing_key, self._salt).encrypt
        self._context = MAGIC + name.encode()
        self._size = HEADER_BYTES

    @property
    def salt(self) -> bytes:
        return self._salt

    @property
    def header(self) -> bytes:
        return MAGIC + self._salt

    @property
    def size(self) -> int:
        """The object's length so far, which is the next segment's offset."""
        return self._size

    def append(self, plain: bytes) -> bytes:
        offset = self._size
        self._size += len(plain) + TAG_BYTES
        return self._encrypt(_nonce(offset), plain, self._context)


def salt_of(name: str, header: bytes) -> bytes:
    if len(header) < HEADER_BYTES or header[:3] != MAGIC[:3]:
        raise Damaged(f"{name} is damaged: it does not start as Ark's objects do.")
    if header[3] != FORMAT_VERSION:
        raise Unsupported(
            f"{name} says that it has format {header[3]}, and this Ark reads format"
            f" {FORMAT_VERSION}. Upgrade Ark; if it is the newest, the object is damaged."
        )
    return header[len(MAGIC) : HEADER_BYTES]


def seal(sealing_key: bytes, name: str, plain: bytes) -> bytes:
    sealer = Sealer(sealing_key, name)
    return sealer.header + sealer.append(plain)


def unseal(sealing_key: bytes, name: str, sealed: bytes) -> bytes:
    cipher = Seal(sealing_key, name, salt_of(name, sealed))
    return cipher.decrypt(HEADER_BYTES, memoryview(sealed)[HEADER_BYTES:])


class MasterKey:
    """A key is made from stored bytes, or by `generate`.

    Bytes of another length raise ValueError.
    """

    def __init__(self, secret: bytes) -> None:
        if len(secret) != KEY_BYTES:
            raise ValueError(f"A master key has {KEY_BYTES} bytes, not {len(secret)}.")
        self.secret = secret
        self.sealing = self._derive("sealing")
        self.repository_id = self._derive("repository id")[:8].hex()
        self.cut_seed = int.from_bytes(self._derive("cut seed")[:4], "big")
        self._chunk_key = self._derive("chunk id")
        self._digest_key = self._derive("digest")

    @classmethod
    def generate(cls) -> MasterKey:
        return cls(os.urandom(KEY_BYTES))

    def _derive(self, purpose: str) -> bytes:
        return blake3(self.secret, derive_key_context=f"ark 1 {purpose}").digest()

    def chunk_id(self, data: bytes) -> bytes:
        return blake3(data, key=self._chunk_key).digest()

    def digest(self, data: bytes | memoryview, more: bytes = b"") -> bytes:
        """A short keyed hash, for telling whether something changed. `more` continues `data`."""
        return blake3(data, key=self._digest_key).update(more).digest(SHORT_DIGEST_BYTES)

    def digester(self) -> Callable[[bytes | memoryview], bytes]:
        """Return a `digest` for one thread, which is a quarter faster on a database's pages."""
        hasher = blake3(key=self._digest_key)

        def digest(data: bytes | memoryview) -> bytes:
            hasher.reset()
            hasher.update(data)
            return hasher.digest(SHORT_DIGEST_BYTES)

        return digest

    def __repr__(self) -> str:
        return f"MasterKey(for repository {self.repository_id})"
