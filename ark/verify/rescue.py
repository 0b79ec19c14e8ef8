"""Opening a repository as `ark recover` and the drill do, to get the most out of it.

It is read as it was before somebody who held Ark's keys set out to destroy it, and no single
object that cannot be read stands in the way of the others.
"""

from __future__ import annotations

from contextlib import suppress

from ark.clock import Clock
from ark.errors import (
    ArkError,
    Damaged,
    Missing,
    NoRepository,
    Unreachable,
    Unreadable,
    Unserved,
    Unsupported,
    WrongKey,
)
from ark.machine import keyring
from ark.machine.opener import Opener
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.needs import Needs
from ark.repository.records import Keep, Revoke
from ark.repository.repo import Repository, list_repository
from ark.store.base import Location, Stat, Store
from ark.store.registry import open_originals, versions_refused
from ark.store.wrappers import Wrapper
from ark.text import local_time
from ark.verify import cached_metadata

# The records that take something away. Their kind is in their name, which is authenticated.
_TAKING = tuple(f"records/{kind}-" for kind in ("forget", "drop", "retire", "bad", "confirm"))
# Each costs a round of retries. When more objects fail than this, the fault is the store's.
MOST_UNSERVED = 3
NO_VERSIONS = (
    "These credentials may not list old versions, so Ark could not look for objects that were"
    " deleted or overwritten. That needs s3:ListBucketVersions and s3:GetObjectVersion."
)


class _PastStore(Wrapper):
    """Lists only what could help."""

    def __init__(self, inner: Store) -> None:
        super().__init__(inner)
        self.hidden: set[str] = set()
        self._unserved: dict[str, str] = {}  # the error's message, by the object's name

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        if name not in self._unserved:
            try:
                return self.inner.get(name, offset, length)
            except Unreachable as error:
                if len(self._unserved) >= MOST_UNSERVED:
                    raise
                self.inner.list("keys")  # raises if it is the whole store that is out of reach
                self._unserved[name] = str(error)
        raise Unserved(self._unserved[name])

    def list(self, folder: str = "") -> list[Stat]:
        listing = self.inner.list(folder)
        return [s for s in listing if s.name not in self.hidden and not s.name.startswith(_TAKING)]


class Past(Repository):
    """A repository from `open_past`."""

    def __init__(self, store: Store, key: MasterKey, listing: list[Stat], clock: Clock) -> None:
        super().__init__(store, key, listing, None, use_index=False, clock=clock)
        self.passed_over: dict[str, ArkError] = {}  # by name: objects that could not be read
        self.unerased: set[str] = set()  # ids of snapshots that it shows as before an erase

    def keep_unclaimed(self) -> None:
        """While a keep record cannot be read, it may be the one that any unkept snapshot lacks."""
        if any(name.startswith("records/keep-") for name in self.passed_over.keys() - self.records):
            for saved in self.ledger.saved.values():
                if not saved.kept:
                    keep = Keep(object=saved.objects[0], snapshot=saved.snapshot.id)
                    self.records[f"records/keep-{keep.id}"] = keep
            self._ledger = None


def open_past(
    opener: Opener, location: Location, as_of: float | None = None, key: MasterKey | None = None
) -> Past:
    """Open a repository to read past delete markers, overwrites and forget records, up to `as_of`.

    It uses no cache, which would then vouch for objects that are overwritten now. It uses an
    index, which could be forged, only for an object that cannot be read itself. A forged snapshot
    looks like any other: only `as_of` leaves it out. `key` says which repository is meant, where
    the place has held several.
    """
    store = _PastStore(open_originals(location, as_of))
    try:
        listing = list_repository(store)
    except NoRepository as error:
        when = f" as of {local_time(as_of)}" if as_of else ""
        store.inner.list("keys")  # a folder or bucket that is not there has its own message
        raise NoRepository(
            f"There is no repository at {store.url}{when}. Check the location, with its prefix,"
            " against your recovery kit." + (f" {NO_VERSIONS}" if versions_refused(store) else "")
        ) from error
    if not keys.repository_ids(stat.name for stat in listing):
        raise Damaged(f"{store.url} has lost its keys. Use another copy of the repository.")
    key, opened_by = (key, None) if key else _unlock(opener, store, listing)
    past = Past(store, key, listing, opener.config.now)
    _fill_gaps(past)

    standing = set()
    for name in past.key_names():
        try:
            keys.read_genuine(store, key, name)
            standing.add(name)
        except (Unreadable, Unsupported, Missing) as error:
            if name not in past.revoked():
                past.passed_over[name] = error
    store.hidden = {stat.name for stat in past.stats("keys")} - standing
    revokes = {name: r.key for name, r in past.records.items() if isinstance(r, Revoke)}
    # Old keys stay removed, but never the one that the user holds, and never all of them.
    exempt = {opened_by} if opened_by else set() if standing - {*revokes.values()} else standing
    store.hidden |= {name for name, removed in revokes.items() if removed in exempt}
    store.hidden |= {name for name in past.unreadable if name.startswith("records/")}
    if store.hidden:
        past.refresh("keys", "records")
    _see_past_erases(past, store)
    past.keep_unclaimed()
    return past


def _see_past_erases(past: Past, store: _PastStore) -> None:
    """Show each snapshot in its earliest revision that the store still holds whole.

    Nothing tells the user's own erase from an attacker's, so the recovery says that it did this.
    """
    needs, kept = Needs.strict(past), {keep.object for keep in past.ledger.records(Keep)}
    there: set[bytes] = set()
    for saved in [saved for saved in past.ledger.saved.values() if saved.outdated]:
        for name in sorted(kept & {*saved.outdated}, key=lambda n: past.snapshots[n].revision):
            with suppress(Unreadable):
                needs.add_snapshot(earlier := past.snapshots[name])
                if all(map(past.can_read, new := needs.chunks - there)):
                    there |= new
                    store.hidden.update(n for n in saved.objects if past.snapshots[n] != earlier)
                    past.unerased.add(earlier.id)
                    break
            needs = Needs.strict(past)
    if past.unerased:
        gone = {n for n, r in past.records.items() if getattr(r, "object", "") in store.hidden}
        store.hidden |= gone
        past.refresh("records", "snapshots")


def _fill_gaps(past: Past) -> None:
    """Take what an index holds of the snapshots, records and pack tables that cannot be read."""
    past.load("meta", "data")
    past.passed_over |= past.unreadable
    bodies = cached_metadata.indexed(past, past.unreadable.keys())
    for name, body in bodies.items():
        past.catalog.add(name, past.listed[name].size, body)
    past.refresh(*sorted({name.partition("/")[0] for name in bodies}))


def _unlock(opener: Opener, store: Store, listing: list[Stat]) -> tuple[MasterKey, str | None]:
    """Try the oldest keys first, so that no key or repository added since can stand in the way."""
    found = [stat for stat in listing if keys.KEY_NAME.fullmatch(stat.name)]
    names = [stat.name for stat in sorted(found, key=lambda stat: stat.modified)]
    for repository_id in (found for name in names for found in keys.repository_ids([name])):
        if key := keyring.load_key(opener.folder, repository_id):
            return key, None
    secret = opener.secret(store)
    failures: list[WrongKey | Unreadable | Unsupported] = []
    for start in range(0, len(names), keys.MAX_KEYS):
        try:
            return keys.unlock(store, names[start : start + keys.MAX_KEYS], secret)
        except (WrongKey, Unreadable, Unsupported) as error:
            failures.append(error)
    raise failures[0]
