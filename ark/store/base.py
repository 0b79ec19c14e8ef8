"""What a store is, and how one is addressed."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import msgspec


class Stat(NamedTuple):
    name: str
    size: int
    modified: float  # seconds since the epoch, by the store's clock


class Location(msgspec.Struct, frozen=True, kw_only=True):
    """A folder or `s3://bucket/prefix`, with all that is needed to reach it."""

    url: str
    endpoint: str | None = None
    region: str | None = None
    addressing: str = "auto"  # "auto", "path" or "virtual"
    access_key_id: str | None = None
    secret_access_key: str | None = None
    lock_days: int = 0  # Object Lock retention, set on each upload
    no_delete: bool = False  # the user declared that these credentials cannot delete
    bytes_per_second: int = 0  # 0 is no limit

    @property
    def is_s3(self) -> bool:
        return self.url.startswith("s3://")

    def __repr__(self) -> str:
        return f"Location({self.url!r})"


class Store(Protocol):
    """Objects named `folder/file`. Every method may be called from several threads.

    A failure is one of Missing, Forbidden, Unreachable, StoreFull or another StoreError. A read
    that fails for that object alone is Withheld. A folder or bucket that is not there is
    NoRepository, from every method: only `create` makes one.
    """

    url: str

    def create(self) -> None:
        """Make the folder if it is missing. A bucket must exist already."""

    def put(self, name: str, data: bytes) -> None:
        """Store the whole object durably, or nothing that a listing or a read could see."""

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        """The bytes in that range. Fewer come back only where the object itself ends."""

    def stat(self, name: str) -> Stat: ...

    def list(self, folder: str = "") -> list[Stat]:
        """Every object in `folder` ("packs"), or in all folders. Complete, or it raises.

        Whatever is not exactly one folder deep belongs to someone else and is left out.
        """

    def delete(self, name: str) -> None:
        """Remove the object. One that is gone already is no error."""
