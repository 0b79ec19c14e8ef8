"""Deleting objects, and whether that frees any space in this store."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ark.errors import Forbidden
from ark.repository.repo import Repository
from ark.repository.threads import in_parallel
from ark.store.base import Location, Stat
from ark.store.registry import backend, traits

_NO_OBJECT = "packs/none"


class Limits(NamedTuple):
    """What stands between deleting an object and getting its space back."""

    deletes: bool = True
    frees: bool = True  # at once
    frees_later: bool = False  # the bucket expires old versions by itself
    why: str = ""
    declared: bool = True  # if not, the user should hear of it as a problem

    @property
    def worth_rewriting(self) -> bool:
        """Where the old copy stays for good, each new one would only make the store grow."""
        return self.deletes and (self.frees or self.frees_later)


def limits_of(repository: Repository, location: Location, *, try_delete: bool = True) -> Limits:
    if location.no_delete:
        why = "this key may not delete. To free the space, prune with a key that may."
        return Limits(deletes=False, frees=False, why=why)
    if not traits(location.url).has_versions:
        return Limits()
    if try_delete:
        try:
            repository.store.delete(_NO_OBJECT)  # rights are checked before existence
        except Forbidden:
            return refused(location)
    kind = backend(location)
    versioned, locked = (True, True) if location.lock_days else kind.protection()
    if versioned is None and not locked:
        versioned = kind.has_version(next(iter(repository.snapshots), ""))
    if not versioned and not locked:
        return Limits()
    expires = kind.expires_old_versions()
    why = (
        f"the bucket {'has Object Lock' if locked else 'is versioned'}, so it keeps what is deleted"
    )
    if expires:
        why += f" until {'the lock ends and ' if locked else ''}its lifecycle rule removes it."
    else:
        why += (
            ". Ark sees no lifecycle rule that expires noncurrent versions, and does not repack"
            " until there is one."
        )
    declared = not locked or bool(location.lock_days)
    if not declared:
        why += " If the lock is meant, set lock_days for this repository in config.toml."
    return Limits(frees=False, frees_later=expires, why=why, declared=declared)


def refused(location: Location) -> Limits:
    why = (
        "the store refuses to delete. Prune with credentials that may or, if that is meant,"
        " set no_delete = true for this repository in config.toml."
    )
    declared = location.no_delete or bool(location.lock_days)
    return Limits(deletes=False, frees=False, why=why, declared=declared)


class Deleter:
    """Counts what went and what the store refused, and keeps the repository's view in step."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.deleted: dict[str, int] = {}  # sizes by name
        self.refused: dict[str, int] = {}

    def delete(self, names: Iterable[str]) -> set[str]:
        """Return the objects that are gone. After one refusal, newer objects are not tried."""
        repository = self._repository
        wanted = set(names)
        # Even one that is not listed: the next step may count on its being gone.
        stats = [repository.listed.get(name) or Stat(name, 0, 0) for name in wanted]
        stats.sort(key=lambda stat: stat.modified)
        refusing = False

        def attempt(name: str) -> bool:
            nonlocal refusing
            if refusing:
                return False
            try:
                repository.store.delete(name)
            except Forbidden:
                refusing = True
                return False
            return True

        outcomes = in_parallel(attempt, [s.name for s in stats], 8 if repository.is_remote else 1)
        for stat, gone in zip(stats, outcomes, strict=True):
            if not gone:
                self.refused[stat.name] = stat.size
            elif stat.name in repository.listed:
                self.deleted[stat.name] = stat.size
        if folders := {stat.name.partition("/")[0] for stat in stats}:
            repository.refresh(*sorted(folders))
        return wanted - self.refused.keys()
