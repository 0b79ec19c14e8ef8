"""The bodies of snapshots and records and the tables of packs, fetched once and then cached.

The store's listing is the truth. The cache and the index objects only hold copies, and a copy
is used only for an object that is listed with the size that it had.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ark.errors import Damaged, Missing, Unsupported
from ark.repository import crypto, model, pack
from ark.repository.cache import Cache
from ark.repository.crypto import MasterKey
from ark.repository.pack import Group
from ark.repository.records import is_misnamed
from ark.repository.threads import in_parallel
from ark.store.base import Stat, Store
from ark.store.registry import traits

Bundle = dict[str, tuple[int, bytes]]  # by name: the object's size, and its body or table

MAX_OBJECT_BYTES = 64 * 2**20  # a snapshot or a record, stored or expanded
MAX_INDEX_BYTES = 512 * 2**20
INDEX_WORTH_OBJECTS = 3  # with fewer to fetch, an index saves no requests
MAX_CACHE_SEGMENTS = 24


def limit_of(name: str) -> int:
    return MAX_INDEX_BYTES if name.startswith("index/") else MAX_OBJECT_BYTES


def seal_object(key: MasterKey, name: str, body: bytes) -> bytes:
    if len(body) > limit_of(name):
        raise Unsupported(f"{name} would pass Ark's limit of {limit_of(name)} bytes.")
    return crypto.seal(key.sealing, name, pack.compress(body))


def read_object(store: Store, key: MasterKey, stat: Stat) -> bytes:
    """The body of a snapshot, record or index, from the store itself."""
    limit = limit_of(stat.name)
    if stat.size > limit:
        raise Damaged(f"{stat.name} is damaged: it is larger than any that Ark writes.")
    compressed = crypto.unseal(key.sealing, stat.name, store.get(stat.name))
    body = pack.decompress(compressed, stat.name, limit)
    if is_misnamed(stat.name, body):
        raise Damaged(f"{stat.name} is not the kind of record that its name says.")
    return body


def read_index(store: Store, key: MasterKey, stat: Stat) -> Bundle:
    return model.decode(read_object(store, key, stat), Bundle, stat.name)


def _cache_prefix(key: MasterKey, url: str) -> str:
    return "catalog-" + key.digest(url.encode("utf-8", "replace")).hex()[:12]


def last_seen(cache: Cache, key: MasterKey, url: str) -> list[Stat]:
    """The snapshots and records of that store which the cache holds, as a listing."""
    sizes = {
        name: size
        for segment in cache.names(f"{_cache_prefix(key, url)}-meta-")
        for name, (size, _) in (cache.load(segment, Bundle) or {}).items()
        if name.startswith(("snapshots/", "records/"))
    }
    return [Stat(name, size, 0.0) for name, size in sizes.items()]


class Catalog:
    def __init__(self, store: Store, key: MasterKey, cache: Cache, *, use_index: bool) -> None:
        self._store = store
        self._key = key
        self._cache = cache
        self._use_index = use_index
        self._prefix = _cache_prefix(key, store.url)
        self._known: Bundle = {}
        self._unsaved: set[str] = set()
        self._segments: dict[Group, list[str]] = {}
        self._indexes_read: set[str] = set()
        self.unreadable: dict[str, Damaged | Unsupported] = {}

    def fetch(self, stats: Sequence[Stat], indexes: Iterable[Stat]) -> dict[str, bytes]:
        """Return the bodies by name.

        An unreadable object is noted, and a vanished object is not.
        """
        for group in {pack.group_of(stat.name) for stat in stats}:
            self._load_cache(group)
        if self._use_index and len(lacking := self._lacking(stats)) >= INDEX_WORTH_OBJECTS:
            for group in {pack.group_of(stat.name) for stat in lacking}:
                self._load_index([stat for stat in indexes if pack.group_of(stat.name) == group])
        for stat in stats:
            # A copy in the cache or an index is held to the same rule as the object itself.
            if (copy := self.copy_of(stat.name)) and is_misnamed(stat.name, copy):
                del self._known[stat.name]
                self._unsaved.discard(stat.name)
        lacking = self._lacking(stats)
        workers = 1 if traits(self._store.url).on_disk else 8
        for stat, body in zip(lacking, in_parallel(self._read, lacking, workers), strict=True):
            if body is None:
                self._known.pop(stat.name, None)
            else:
                self.add(stat.name, stat.size, body)
        return {stat.name: self._known[stat.name][1] for stat in stats if stat.name in self._known}

    def add(self, name: str, size: int, body: bytes) -> None:
        self._known[name] = size, body
        self._unsaved.add(name)
        self.unreadable.pop(name, None)

    def copy_of(self, name: str) -> bytes | None:
        return self._known[name][1] if name in self._known else None

    def _lacking(self, stats: Sequence[Stat]) -> list[Stat]:
        return [
            stat
            for stat in stats
            if self._known.get(stat.name, (-1,))[0] != stat.size
            and stat.name not in self.unreadable
        ]

    def _read(self, stat: Stat) -> bytes | None:
        try:
            if stat.name.startswith("packs/"):
                return model.encode(pack.read_table(self._store, self._key, stat.name, stat.size))
            return read_object(self._store, self._key, stat)
        except (Damaged, Unsupported) as error:
            self.unreadable[stat.name] = error
        except Missing:
            pass
        return None

    def _load_cache(self, group: Group) -> None:
        if group not in self._segments:
            self._segments[group] = self._cache.names(f"{self._prefix}-{group}-")
            cached: Bundle = {}
            for segment in self._segments[group]:
                cached |= self._cache.load(segment, Bundle) or {}
            self._known = cached | self._known

    def _load_index(self, indexes: list[Stat]) -> None:
        newest = max(indexes, key=lambda stat: stat.modified, default=None)
        if newest is None or newest.name in self._indexes_read or newest.name in self._known:
            return
        self._indexes_read.add(newest.name)
        try:
            bundle = read_index(self._store, self._key, newest)
        except (Damaged, Unsupported, Missing):
            return
        self.add(newest.name, newest.size, b"")  # so that later runs do not fetch it again
        for name in bundle.keys() - self._known.keys():
            if pack.group_of(name) == pack.group_of(newest.name):
                self.add(name, *bundle[name])

    def bundle(self, group: Group, listed: Mapping[str, Stat]) -> Bundle:
        return {
            name: entry
            for name, entry in self._known.items()
            if name in listed and pack.group_of(name) == group
        }

    def save(self, listed: Mapping[str, Stat]) -> None:
        """Add what is new to the cache as one more segment, or merge them all when many."""
        for group in {pack.group_of(name) for name in self._unsaved}:
            segments = self._segments.get(group, [])
            merged = segments if len(segments) >= MAX_CACHE_SEGMENTS else []
            bundle = self.bundle(group, listed)
            if not merged:
                bundle = {name: bundle[name] for name in self._unsaved if name in bundle}
            self._cache.save(f"{self._prefix}-{group}-{crypto.fresh_id(8)}", bundle)
            for segment in merged:
                self._cache.remove(segment)
        self._unsaved.clear()
