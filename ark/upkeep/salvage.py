"""Copies of snapshots, records and pack tables that outlive the objects themselves."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from ark.errors import Damaged, Missing, Unsupported
from ark.machine.machine import Machine
from ark.repository import model
from ark.repository.cache import Cache
from ark.repository.catalog import Bundle, read_object
from ark.repository.pack import Table
from ark.repository.repo import Repository


def remembered(
    machine: Machine, repository: Repository, names: Collection[str]
) -> dict[str, bytes]:
    """The bodies that the cache or an index still holds. Both are sealed, so these are genuine."""
    found: dict[str, bytes] = {}
    key = repository.key

    def take(bundle: Bundle) -> None:
        found.update((name, bundle[name][1]) for name in names if name in bundle)

    cache = Cache(machine.folder.cache / key.repository_id, key)
    for segment in cache.names("catalog-") if names else ():
        take(cache.load(segment, Bundle) or {})
    for stat in repository.stats("index"):
        if len(found) < len(names):
            with suppress(Damaged, Unsupported, Missing):
                take(model.decode(read_object(repository.store, key, stat), Bundle, stat.name))
    return found


def lost_tables(machine: Machine, repository: Repository) -> dict[str, Table]:
    """For packs whose own table cannot be read."""
    names = [name for name in repository.unreadable if name.startswith("packs/")]
    bodies = remembered(machine, repository, names)
    return {name: model.decode(body, Table, name) for name, body in bodies.items()}
