"""What a store is, and how one is addressed."""

from __future__ import annotations

import re
from typing import ClassVar, NamedTuple, Protocol

import msgspec

from ark.errors import Unsupported

ABANDONED_SECONDS = 86_400  # No write takes this long, so the writer of such a leftover is dead.
# The variables that tell rclone how to reach a store. It is given no others of its own, because
# one such as RCLONE_DRY_RUN or RCLONE_EXCLUDE would make it drop a write or shorten a listing.
RCLONE_VARIABLES = re.compile(
    r"RCLONE_(CONFIG(_\w+)?|PASSWORD_COMMAND|CA_CERT|CLIENT_(CERT|KEY)|SFTP_KEY_FILE(_PASS)?)"
)


class Stat(NamedTuple):
    name: str
    size: int
    modified: float  # seconds since the epoch, by the store's clock


class Location(msgspec.Struct, frozen=True, kw_only=True):
    """A store's address, with all that is needed to reach it."""

    url: str
    endpoint: str | None = None
    region: str | None = None
    addressing: str = "auto"  # "auto", "path" or "virtual"
    access_key_id: str | None = None
    secret_access_key: str | None = None
    user: str | None = None  # for a store with a password, if its URL names no user
    password: str | None = None
    lock_days: int = 0  # how long Object Lock protects each upload
    no_delete: bool = False  # the user declared that these credentials cannot delete
    bytes_per_second: int = 0  # 0 is no limit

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


class Traits(NamedTuple):
    """What a kind of store can do. Code outside this package asks these, and never the scheme."""

    on_disk: bool = False  # The URL is a path here, so requests are cheap and a drive may be away.
    has_login: bool = False  # The store takes an endpoint, a region and an access key.
    has_versions: bool = False  # The store may keep old versions of objects, and lock them.
    has_password: bool = False  # The store takes a user and a password.
    makes_folder: bool = False  # `create` makes the place, where a bucket must exist already.
    may_have_trash: bool = False  # The provider may keep what is deleted, where Ark cannot see it.


class Protection(NamedTuple):
    """What a store says of itself. A field is None where these credentials may not ask."""

    versioned: bool | None
    locked: bool | None


class ObjectLock(Protocol):
    def list(self, folder: str = "") -> list[Stat]:
        """List the genuine versions. Calling this first saves one request for each name."""

    def until(self, name: str) -> float | None:
        """Return when the object's lock ends or ended, or None if the object has no lock."""

    def extend(self, name: str, until: float) -> float:
        """Lock the object until that time at least, and return the end that the store confirms."""


BACKENDS: dict[str, type[Backend]] = {}  # by scheme


class Backend:
    """One kind of store at one location. Defining a subclass registers its scheme.

    A subclass sets `traits` and implements `open`. The other defaults suit a store that keeps no
    old versions.
    """

    traits: ClassVar[Traits] = Traits()
    mark: ClassVar[str] = "://"  # what follows the scheme in an address

    def __init_subclass__(cls, scheme: str) -> None:
        BACKENDS[scheme] = cls

    def __init__(self, location: Location) -> None:
        """Raise UsageError for settings that cannot work. No request is made."""
        self.location = location

    @classmethod
    def parse(cls, address: str) -> str:
        """Check what the user typed after the mark, and return its one canonical spelling."""
        return address.rstrip("/")

    def load(self) -> None:
        """Import any slow library now, so that a timed request does not wait for the import."""

    def open(self) -> Store:
        raise NotImplementedError

    def originals(self) -> Store:
        """Open the store as it would be had no object been deleted or overwritten."""
        return self.open()

    def endpoint(self) -> str:
        """Return the server that requests go to, or "" where the URL says all."""
        return self.location.endpoint or ""

    def cautions(self) -> list[str]:
        """Say what is unsafe about the way in which the store is reached, though it works now."""
        return []

    def preparation(self) -> str:
        """Say what a new machine needs before it can reach the store. No request is made."""
        return ""

    def folder_here(self) -> str:
        """Return the folder on this machine that an address stands for, if it does."""
        return ""

    def protection(self) -> Protection:
        return Protection(versioned=False, locked=False)

    def object_lock(self) -> ObjectLock:
        raise Unsupported(f"{self.location.url} is not on S3, and only S3 has Object Lock.")

    def try_lock(self, name: str, data: bytes, seconds: float) -> None:
        """Store an object under a short lock and renew the lock, or raise Unsupported."""
        self.object_lock()

    def has_version(self, name: str) -> bool:
        """Tell by one object whether versions are kept, where `protection` may not ask."""
        return False

    def expires_old_versions(self) -> bool:
        return False
