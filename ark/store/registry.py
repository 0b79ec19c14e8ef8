"""Finding the kind of store that serves an address, and opening that store with its wrappers.

The module or package `ark.store.SCHEME` serves the addresses that start with "SCHEME:". It is
imported when the first one is seen, and its `Backend` subclass then registers itself. Opening makes
no request.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from importlib.util import find_spec

from ark.errors import Unsupported, UsageError
from ark.store.base import BACKENDS, Backend, Location, Store, Traits
from ark.store.folder import FolderBackend
from ark.store.wrappers import AsOf, Retry, Retrying, Throttled

_MAX_LOCK_DAYS = 36_500  # S3's own limit


def find_backend(scheme: str) -> type[Backend] | None:
    if scheme not in BACKENDS and scheme.isalnum() and find_spec(f"ark.store.{scheme}"):
        importlib.import_module(f"ark.store.{scheme}")
    return BACKENDS.get(scheme)


def _backend_of(url: str) -> type[Backend]:
    scheme, colon, _ = url.partition(":")
    kind = find_backend(scheme) if colon and len(scheme) > 1 else None  # One letter is a drive.
    return kind if kind and url.startswith(scheme + kind.mark) else FolderBackend


def traits(url: str) -> Traits:
    return _backend_of(url).traits


def backend(location: Location) -> Backend:
    """Settings that cannot work are refused here, before any request is made."""
    if location.bytes_per_second < 0:
        raise UsageError("The bandwidth limit cannot be negative. Use 0 for no limit.")
    if not 0 <= location.lock_days <= _MAX_LOCK_DAYS:
        raise UsageError(f"The lock must last between 0 and {_MAX_LOCK_DAYS} days.")
    if location.lock_days and not traits(location.url).has_versions:
        raise UsageError(f"{location.url} has no Object Lock. Use an S3 bucket, or no --lock-days.")
    return _backend_of(location.url)(location)


def open_store(location: Location) -> Store:
    return _wrap(backend(location).open(), location)


def open_originals(location: Location, as_of: float | None = None) -> Store:
    """Open a read-only store that sees past delete markers and overwrites, up to `as_of`.

    Where no versions are kept, the result holds the present objects that are no newer than `as_of`.
    """
    return AsOf(_wrap(backend(location).originals(), location), as_of)


def versions_refused(originals: Store) -> bool:
    """Whether a store from `open_originals` has had to show the present, for want of a right."""
    return bool(getattr(_innermost(originals), "versions_refused", False))


def store_time(store: Store) -> float:
    """Return the time by the store's own clock, which a store tells with a method `now`."""
    now: Callable[[], float] | None = getattr(_innermost(store), "now", None)
    if now is None:
        raise Unsupported(f"{store.url} does not tell its time.")
    return Retry()(now)


def sweep(store: Store) -> int:
    """Remove and count day-old leftovers of interrupted writes, if the store has a `sweep`."""
    return int(Retry()(getattr(_innermost(store), "sweep", int)))


def _wrap(store: Store, location: Location) -> Store:
    store = Retrying(store)
    return Throttled(store, location.bytes_per_second) if location.bytes_per_second else store


def _innermost(store: Store) -> Store:
    """Every wrapper, whether ours or a caller's, keeps the wrapped store in `inner`."""
    while (inner := getattr(store, "inner", None)) is not None:
        store = inner
    return store
