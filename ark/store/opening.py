"""From a location to a store with its wrappers. Opening makes no request."""

from __future__ import annotations

from urllib.parse import urlsplit

from ark.errors import Unsupported
from ark.store.address import check_location
from ark.store.base import Location, Store
from ark.store.folder import FolderStore
from ark.store.s3 import S3Store
from ark.store.versions import AsOf, Originals, Retention
from ark.store.wrappers import Retry, Retrying, Throttled

_AMAZON = (".amazonaws.com", ".amazonaws.com.cn")


def open_store(location: Location) -> Store:
    check_location(location)
    return _wrap(S3Store(location) if location.is_s3 else FolderStore(location.url), location)


def open_history(location: Location, as_of: float | None = None) -> Store:
    """A read-only store that sees past delete markers and overwrites, up to `as_of`.

    Where no versions are kept, it holds the present objects that are no newer than `as_of`.
    """
    check_location(location)
    inner = Originals(S3Store(location)) if location.is_s3 else FolderStore(location.url)
    return AsOf(_wrap(inner, location), as_of)


def versions_refused(history: Store) -> bool:
    """Whether a store from `open_history` has had to show the present, for want of a right."""
    base = _innermost(history)
    return isinstance(base, Originals) and base.versions_refused


def endpoint_of(location: Location) -> str:
    """Where its requests go, which AWS's own settings may decide. Empty for Amazon or a folder."""
    if location.endpoint or not location.is_s3:
        return location.endpoint or ""
    with S3Store(location).asking("open", "") as client:
        parts = urlsplit(str(client.meta.endpoint_url))
    if (parts.hostname or "").endswith(_AMAZON):
        return ""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()  # without a password


def open_retention(location: Location) -> Retention:
    check_location(location)
    if not location.is_s3:
        raise Unsupported(f"{location.url} is a folder, and only S3 has Object Lock.")
    return Retention(S3Store(location))


def store_time(store: Store) -> float:
    """The time by the store's clock, to a second or two."""
    base = _innermost(store)
    if not isinstance(base, FolderStore | S3Store):
        raise Unsupported(f"{store.url} does not tell its time.")
    return Retry()(base.now)


def sweep(store: Store) -> int:
    """Remove day-old leftovers of interrupted writes, and count them. S3 has none."""
    base = _innermost(store)
    return base.sweep() if isinstance(base, FolderStore) else 0


def _wrap(store: Store, location: Location) -> Store:
    store = Retrying(store)
    return Throttled(store, location.bytes_per_second) if location.bytes_per_second else store


def _innermost(store: Store) -> Store:
    """A wrapper, ours or a caller's, names what it wraps `inner`."""
    while (inner := getattr(store, "inner", None)) is not None:
        store = inner
    return store
