"""Copies of snapshots, records and pack tables that outlive the objects themselves."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from ark.errors import Missing, Unreadable, Unsupported
from ark.machine.folder import ArkFolder
from ark.repository import model
from ark.repository.cache import Cache
from ark.repository.catalog import Bundle, read_index
from ark.repository.pack import Table
from ark.repository.records import is_misnamed
from ark.repository.repo import Repository


def remembered(
    folder: ArkFolder, repository: Repository, names: Collection[str]
) -> dict[str, bytes]:
    """The bodies that the cache or an index still holds. Both are sealed, so these are genuine."""
    found: dict[str, bytes] = {}
    key = repository.key
    cache = Cache(folder.cache / key.repository_id, key)
    for segment in cache.names("catalog-") if names else ():
        found |= _bodies(cache.load(segment, Bundle) or {}, names)
    return found | indexed(repository, set(names) - found.keys())


def indexed(repository: Repository, names: Collection[str]) -> dict[str, bytes]:
    """The bodies that an index holds."""
    found: dict[str, bytes] = {}
    for stat in repository.stats("index"):
        if len(found) < len(names):
            with suppress(Unreadable, Unsupported, Missing):
                found |= _bodies(read_index(repository.store, repository.key, stat), names)
    return found


def _bodies(bundle: Bundle, names: Collection[str]) -> dict[str, bytes]:
    bodies = {name: bundle[name][1] for name in names if name in bundle}
    return {name: body for name, body in bodies.items() if not is_misnamed(name, body)}


def lost_tables(folder: ArkFolder, repository: Repository) -> dict[str, Table]:
    """Find the tables of the packs whose own table is damaged."""
    damaged = repository.unreadable.keys() - repository.withheld.keys()
    names = [name for name in damaged if name.startswith("packs/")]
    bodies = remembered(folder, repository, names)
    return {name: model.decode(body, Table, name) for name, body in bodies.items()}
