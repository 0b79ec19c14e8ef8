"""Opening a repository as it was before somebody who held Ark's keys set out to destroy it."""

from __future__ import annotations

from ark.errors import Damaged, Unsupported, WrongKey
from ark.machine import keyring
from ark.machine.machine import Machine
from ark.repository import keys
from ark.repository.crypto import MasterKey
from ark.repository.records import Revoke
from ark.repository.repo import Repository, list_repository
from ark.store import Location, Stat, Store, open_history
from ark.store.wrappers import Wrapper

# The records that take something away. Their kind is in their name, which is authenticated.
_TAKING = tuple(f"records/{kind}-" for kind in ("forget", "drop", "retire", "bad", "confirm"))


class _Past(Wrapper):
    """Lists only what could help."""

    def __init__(self, inner: Store) -> None:
        super().__init__(inner)
        self.hidden: set[str] = set()

    def list(self, folder: str = "") -> list[Stat]:
        listing = self.inner.list(folder)
        return [s for s in listing if s.name not in self.hidden and not s.name.startswith(_TAKING)]


def open_past(machine: Machine, location: Location, as_of: float | None = None) -> Repository:
    """Read-only, past delete markers, overwrites and forget records, and up to `as_of`.

    It uses no index, which could be forged, and no cache, which would then vouch for objects that
    are overwritten now. A forged snapshot looks like any other: only `as_of` leaves it out.
    """
    store = _Past(open_history(location, as_of))
    listing = list_repository(store)
    key, opened_by = _unlock(machine, store, listing)
    repository = Repository(store, key, listing, None, use_index=False)

    standing = {stat.name for stat in listing if stat.name.startswith(f"keys/{key.repository_id}")}
    standing = {name for name in standing if _is_genuine(store, key, name)}
    store.hidden = {stat.name for stat in repository.stats("keys")} - standing
    revokes = {name: r.key for name, r in repository.records.items() if isinstance(r, Revoke)}
    # Old keys stay removed, but never the one that the user holds, and never all of them.
    spared = {opened_by} if opened_by else set() if standing - {*revokes.values()} else standing
    store.hidden |= {name for name, revoked in revokes.items() if revoked in spared}
    store.hidden |= {name for name in repository.unreadable if name.startswith("records/")}
    if store.hidden:
        repository.refresh("keys", "records")
    return repository


def _is_genuine(store: Store, key: MasterKey, name: str) -> bool:
    try:
        keys.read_genuine(store, key, name)
    except (Damaged, Unsupported):
        return False
    return True


def _unlock(machine: Machine, store: Store, listing: list[Stat]) -> tuple[MasterKey, str | None]:
    """Oldest first, so that no key or repository that was added since can stand in the way."""
    found = [stat for stat in listing if keys.KEY_NAME.fullmatch(stat.name)]
    if not found:
        raise Damaged(f"{store.url} has lost its keys. Use another copy of the repository.")
    names = [stat.name for stat in sorted(found, key=lambda stat: stat.modified)]
    for repository_id in (found for name in names for found in keys.repository_ids([name])):
        if key := keyring.load_key(machine.folder, repository_id):
            return key, None
    secret = machine.secret(store)
    failures: list[WrongKey | Damaged | Unsupported] = []
    for start in range(0, len(names), keys.MAX_KEYS):
        try:
            return keys.unlock(store, names[start : start + keys.MAX_KEYS], secret)
        except (WrongKey, Damaged, Unsupported) as error:
            failures.append(error)
    raise failures[0]
