"""Which recovery kit `ark setup` hands over, so that running it again adds no key."""

from __future__ import annotations

import time

import msgspec

from ark.errors import WrongKey
from ark.machine import homes, keyring
from ark.machine.machine import Machine, address
from ark.repository.keys import unlock
from ark.store import Location
from ark.upkeep import keys, seen
from ark.upkeep.keys import Kit


class _Kits(msgspec.Struct):
    places: dict[str, list[str]] = {}  # by repository: the copies that its last kit named


def due(machine: Machine) -> Kit | None:
    """Nothing, if an earlier kit names every copy.

    The key that was made with the repository serves while it is still in its file.
    """
    main = machine.open()
    repository_id = main.key.repository_id
    named = machine.folder.load("kits", _Kits).places.get(repository_id, [])
    if set(_addresses(machine)) <= set(named):
        return None
    try:
        secret = keyring.recovery_file(machine.folder, repository_id).read_text("ascii").strip()
        _, name = unlock(main.store, set(seen.key_names(main)) - seen.revoked(main), secret)
    except (FileNotFoundError, UnicodeError, WrongKey):
        return keys.make_kit(machine)
    places = {
        remote: Location(url=at.url, endpoint=at.endpoint, region=at.region, lock_days=at.lock_days)
        for remote in (*machine.settings.remotes, None)
        for at in [machine.location(remote)]
    }
    change = keys.Change(added=name[-16:])
    return Kit(secret, repository_id, time.time(), homes.known(machine.folder), places, change)


def delivered(machine: Machine, kit: Kit) -> None:
    with machine.folder.edit("kits", _Kits) as kits:
        kits.places[kit.repository_id] = _addresses(machine)
    keyring.recovery_file(machine.folder, kit.repository_id).unlink(missing_ok=True)


def _addresses(machine: Machine) -> list[str]:
    return [address(machine.location(name)) for name in (None, *machine.settings.remotes)]
