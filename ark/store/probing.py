"""Finds what a store really allows, by trying it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from ark.errors import Forbidden, Missing, Unsupported
from ark.store.address import check_location
from ark.store.base import Location
from ark.store.names import PROBE_FOLDER
from ark.store.opening import open_store
from ark.store.s3 import S3Store
from ark.store.versions import Retention
from ark.store.wrappers import Retry

_TRIAL_LOCK_SECONDS = 60


class Protection(NamedTuple):
    """What the bucket says of itself. None where these credentials may not ask."""

    versioned: bool | None
    locked: bool | None


class Abilities(msgspec.Struct, frozen=True, kw_only=True):
    """What worked. Without `write`, reading, deleting and locking are untried, and False."""

    write: bool
    ranged_read: bool
    list: bool
    delete: bool
    versioning: bool
    lock: bool
    refusals: dict[str, str]  # the reason for each of the above that was tried and failed


def protection(location: Location) -> Protection:
    check_location(location)
    if not location.is_s3:
        return Protection(versioned=False, locked=False)
    s3 = S3Store(location)

    def ask(operation: str) -> Any:
        with s3.asking("read the settings of", "") as client:
            return getattr(client, operation)(Bucket=s3.bucket)

    def enabled(read: Callable[[], object]) -> bool | None:
        try:
            return Retry()(read) == "Enabled"
        except Unsupported:
            return False
        except Forbidden:
            Retry()(s3.create)  # credentials that are refused outright are an error
            return None

    def lock() -> object:
        answer = ask("get_object_lock_configuration")
        return answer.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled")

    return Protection(enabled(lambda: ask("get_bucket_versioning").get("Status")), enabled(lock))


def probe(location: Location) -> Abilities:
    """Try each operation on a small object under `probe/`, which whole listings leave out.

    Raises if the store is missing, unreachable or full, or allows neither listing nor writing.
    A trial lock lasts a minute, whatever `lock_days` says.
    """
    check_location(location)
    store = open_store(msgspec.structs.replace(location, lock_days=0))
    name, data = f"{PROBE_FOLDER}/{os.urandom(16).hex()}", os.urandom(256)
    refusals: dict[str, str] = {}

    def works(ability: str, attempt: Callable[[], bool | None]) -> bool:
        try:
            if attempt() is not False:
                return True
            refusals[ability] = f"{location.url} accepted the request, but the result was wrong."
        except (Forbidden, Missing, Unsupported) as error:
            refusals[ability] = str(error)
        return False

    def lists() -> bool:
        found = [stat.name for stat in store.list(PROBE_FOLDER)]
        return name in found or not write

    def deletes() -> bool:
        store.delete(name)
        try:
            store.stat(name)
        except Missing:
            return True
        return False

    def locks() -> None:
        s3 = S3Store(location)
        until = Retry()(s3.now) + _TRIAL_LOCK_SECONDS
        Retry()(lambda: s3.upload(name, data, until))
        Retention(s3).extend(name, until + 1)  # a lock that cannot be renewed would run out

    write = works("write", lambda: store.put(name, data))
    listing = works("list", lists)
    if not write and not listing:
        raise Forbidden(refusals["write"])
    ranged_read = write and works("ranged_read", lambda: store.get(name, 9, 50) == data[9:59])
    lock = write and location.is_s3 and works("lock", locks)
    return Abilities(
        write=write,
        ranged_read=ranged_read,
        list=listing,
        delete=write and works("delete", deletes),
        versioning=lock or bool(protection(location).versioned),
        lock=lock,
        refusals=refusals,
    )
