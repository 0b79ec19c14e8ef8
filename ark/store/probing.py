"""Finds what a store really allows, by trying it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from ark.errors import Forbidden, Missing, Unsupported
from ark.store.base import Location
from ark.store.names import PROBE_FOLDER
from ark.store.registry import backend, open_store

_TRIAL_LOCK_SECONDS = 60


class Abilities(msgspec.Struct, frozen=True, kw_only=True):
    """What worked. Without `write`, reading, deleting and locking are untried, and False."""

    write: bool
    ranged_read: bool
    list: bool
    delete: bool
    versioning: bool
    lock: bool
    refusals: dict[str, str]  # the reason for each of the above that was tried and failed


def probe(location: Location) -> Abilities:
    """Try each operation on a small object under `probe/`, which whole listings leave out.

    Raises if the store is missing, unreachable or full, or allows neither listing nor writing.
    A trial lock lasts a minute, whatever `lock_days` says.
    """
    kind = backend(location)
    store = open_store(replace(location, lock_days=0))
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

    write = works("write", lambda: store.put(name, data))
    listing = works("list", lists)
    if not write and not listing:
        raise Forbidden(refusals["write"])
    ranged_read = write and works("ranged_read", lambda: store.get(name, 9, 50) == data[9:59])
    try_lock = partial(kind.try_lock, name, data, _TRIAL_LOCK_SECONDS)
    lock = write and kind.traits.has_versions and works("lock", try_lock)
    return Abilities(
        write=write,
        ranged_read=ranged_read,
        list=listing,
        delete=write and works("delete", deletes),
        versioning=lock or bool(kind.protection().versioned),
        lock=lock,
        refusals=refusals,
    )
