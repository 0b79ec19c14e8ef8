"""Where objects are kept: a folder or an S3 prefix. botocore loads with the first S3 request."""

from __future__ import annotations

from ark.store.address import check_endpoint, check_location, parse_url
from ark.store.base import Location, Stat, Store
from ark.store.opening import (
    endpoint_of,
    open_history,
    open_retention,
    open_store,
    store_time,
    sweep,
    versions_refused,
)
from ark.store.probing import Abilities, Protection, probe, protection
from ark.store.versions import Retention

__all__ = [
    "Abilities",
    "Location",
    "Protection",
    "Retention",
    "Stat",
    "Store",
    "check_endpoint",
    "check_location",
    "endpoint_of",
    "open_history",
    "open_retention",
    "open_store",
    "parse_url",
    "probe",
    "protection",
    "store_time",
    "sweep",
    "versions_refused",
]
