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


class Seal:
    """The cipher of one object.

    Its key comes from the object's random salt, and each segment's nonce is that segment's
    offset in the object. So no nonce repeats under a key, and no counter is kept.
    """

    def __init__(self, sealing_key: bytes, name: str, salt: bytes | None = None) -> None:
        self.name = name
        self.salt = salt or os.urandom(SALT_BYTES)
        self._cipher = AESGCM(blake3(self.salt, key=sealing_key).digest())
        self._context = MAGIC + name.encode()

    @property
    def header(self) -> bytes:
        return MAGIC + self.salt

    def encrypt(self, offset: int, plain: bytes) -> bytes:
        return self._cipher.encrypt(offset.to_bytes(12, "big"), plain, self._context)

    def decrypt(self, offset: int, sealed: bytes | memoryview) -> bytes:
        try:
            return self._cipher.decrypt(offset.to_bytes(12, "big"), sealed, self._context)
        except InvalidTag:
            raise Damaged(f"{self.name} is damaged, or is not the object that Ark wrote.") from None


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
    cipher = Seal(sealing_key, name)
    return cipher.header + cipher.encrypt(HEADER_BYTES, plain)


def unseal(sealing_key: bytes, name: str, sealed: bytes) -> bytes:
    cipher = Seal(sealing_key, name, salt_of(name, sealed))
    return cipher.decrypt(HEADER_BYTES, memoryview(sealed)[HEADER_BYTES:])


class MasterKey:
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

    def digest(self, data: bytes | memoryview) -> bytes:
        """A short keyed hash, for telling whether something changed."""
        return blake3(data, key=self._digest_key).digest(SHORT_DIGEST_BYTES)

    def digester(self) -> Callable[[bytes | memoryview], bytes]:
        """`digest` for one thread, and a quarter faster on a database's pages."""
        hasher = blake3(key=self._digest_key)

        def digest(data: bytes | memoryview) -> bytes:
            hasher.reset()
            hasher.update(data)
            return hasher.digest(SHORT_DIGEST_BYTES)

        return digest

    def __repr__(self) -> str:
        return f"MasterKey(for repository {self.repository_id})"
