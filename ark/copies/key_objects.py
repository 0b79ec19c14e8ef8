"""The key objects in one copy, and deleting those that the user has removed."""

from __future__ import annotations

import msgspec

from ark.errors import Damaged, Missing, Unsupported
from ark.repository import keys
from ark.repository.repo import Repository


class Key(msgspec.Struct, frozen=True):
    name: str
    kind: keys.KeyKind | None  # None for one that is damaged
    created: float | None
    removed: bool  # and yet stored, so that it still opens this copy

    @property
    def id(self) -> str:
        return self.name[-16:]


def list_keys(repository: Repository) -> list[Key]:
    """List the repository's keys, oldest first."""
    found = []
    for name in repository.key_names():
        removed = name in repository.revoked()
        try:
            wrapped = keys.read_genuine(repository.store, repository.key, name)
            found.append(Key(name, wrapped.kind, wrapped.created, removed))
        except (Damaged, Unsupported):
            found.append(Key(name, None, None, removed))
        except Missing:
            continue
    return sorted(found, key=lambda key: (key.created or 0, key.name))


def working_keys(repository: Repository) -> list[Key]:
    return [key for key in list_keys(repository) if key.kind and not key.removed]


def delete_revoked(repository: Repository) -> None:
    """Finish the removals that the user asked for, unless no key would be left."""
    if not (names := repository.revoked() & repository.listed.keys()):
        return
    if not working_keys(repository):
        raise Damaged(f"{repository.store.url} would be left with no key. Run: ark key add")
    for name in sorted(names):
        repository.store.delete(name)
        del repository.listed[name]
