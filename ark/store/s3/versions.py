"""Reading past deletions and overwrites, and Object Lock.

Ark writes each name once, so the oldest version of a name is the genuine one. Any later
version is a repeated upload of the same bytes, or someone else's.
"""

from __future__ import annotations

import builtins
import math
from datetime import UTC, datetime
from typing import NamedTuple

from ark.errors import Forbidden, Unsupported, Withheld
from ark.store import names
from ark.store.base import Stat
from ark.store.s3.bucket import S3Store
from ark.store.wrappers import ReadOnly, Retry

_MARKERS = {"KeyMarker": "NextKeyMarker", "VersionIdMarker": "NextVersionIdMarker"}


class Version(NamedTuple):
    stat: Stat
    id: str | None  # None where the store keeps no versions
    is_current: bool = True  # a read without a version's id gives the same bytes


class Originals(ReadOnly):
    """A bucket as it would be had nothing been deleted or overwritten.

    With credentials that may not list versions, it is the bucket as it is now, and
    `versions_refused` says so.
    """

    def __init__(self, s3: S3Store) -> None:
        self.url = s3.url
        self.versions_refused = False
        self._s3 = s3
        self._known: dict[str, Version] = {}
        self._has_versions = True

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        version = self.version(name)
        try:
            return self._s3.get(name, offset, length, version.id)
        except Withheld as error:
            # Reading by version takes a right of its own, and old versions may be archived.
            if version.id and version.is_current:
                self._known[name] = version._replace(id=None)
                return self._s3.get(name, offset, length)
            if version.id and isinstance(error, Forbidden):
                raise type(error)(f"{error} An old version needs s3:GetObjectVersion.") from error
            raise

    def stat(self, name: str) -> Stat:
        return self.version(name).stat

    def list(self, folder: str = "") -> builtins.list[Stat]:
        found = self._oldest(self._s3.folder_prefix(folder))
        if not found:  # some stores that keep no versions answer with an empty list
            current = self._s3.list(folder)
            self._known.update((stat.name, Version(stat, None)) for stat in current)
            return current
        return sorted(each.stat for name, each in found.items() if names.is_listed(name, folder))

    def version(self, name: str) -> Version:
        if name not in self._known and name not in self._oldest(self._s3.address(name)["Key"]):
            self._known[name] = Version(self._s3.stat(name), None)
        return self._known[name]

    def _oldest(self, prefix: str) -> dict[str, Version]:
        if not self._has_versions:
            return {}
        found: dict[str, Version] = {}
        current_tags: dict[str, str] = {}
        try:
            for page in self._s3.pages("list_object_versions", prefix, _MARKERS):
                # S3 lists a name's versions newest first. Times can tie, so the order decides.
                for entry in page.get("Versions", ()):
                    stat = self._s3.stat_of(entry)
                    if entry.get("IsLatest"):
                        current_tags[stat.name] = entry.get("ETag", "")
                    is_current = current_tags.get(stat.name) == entry.get("ETag", "")
                    found[stat.name] = Version(stat, entry.get("VersionId"), is_current)
        except (Unsupported, Forbidden) as error:
            self._has_versions, self.versions_refused = False, isinstance(error, Forbidden)
            return {}
        self._known.update(found)
        return found


class S3ObjectLock:
    """Reads and extends the compliance lock of each genuine version. It is safe across threads."""

    def __init__(self, s3: S3Store) -> None:
        self._s3 = s3
        self._originals = Originals(s3)
        self._retry = Retry()

    def list(self, folder: str = "") -> builtins.list[Stat]:
        """The genuine versions. Calling this first saves one request for each name."""
        return self._retry(lambda: self._originals.list(folder))

    def until(self, name: str) -> float | None:
        """When the lock ends or ended, in seconds since the epoch. None if there is none."""
        return self._retry(lambda: self._s3.locked_until(name, self._genuine(name)))

    def extend(self, name: str, until: float) -> float:
        """Lock until then at least, and return the end that the store confirms."""
        return self._retry(lambda: self._extend(name, math.ceil(until)))

    def _genuine(self, name: str) -> str | None:
        version = self._originals.version(name)
        if self._originals.versions_refused:  # the current version could be someone else's
            raise Forbidden(
                f"Cannot list the versions in {self._s3.url}. Keeping objects locked needs"
                " s3:ListBucketVersions and s3:GetObjectVersion."
            )
        return version.id

    def _extend(self, name: str, until: int) -> float:
        version = self._genuine(name)
        current = self._s3.locked_until(name, version)
        if current is not None and current >= until:
            return current
        retention = {"Mode": "COMPLIANCE", "RetainUntilDate": datetime.fromtimestamp(until, UTC)}
        with self._s3.asking("extend the lock on", name, locking=True) as client:
            client.put_object_retention(**self._s3.address(name, version), Retention=retention)
        confirmed = self._s3.locked_until(name, version)
        if confirmed is None or confirmed < until:
            raise Unsupported(
                f"{self._s3.url} accepted a longer lock on {name} but does not show it. Use a "
                "store with Object Lock and a key with s3:GetObjectRetention."
            )
        return confirmed
