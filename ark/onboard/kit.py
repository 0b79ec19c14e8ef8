"""Which recovery kit `ark setup` hands over, so that running it again adds no key."""

from __future__ import annotations

import msgspec

from ark import keys
from ark.errors import WrongKey
from ark.keys import Kit
from ark.machine import keyring
from ark.machine.config import Config, address
from ark.machine.opener import Opener
from ark.repository.keys import unlock


class _Kits(msgspec.Struct):
    places: dict[str, list[str]] = {}  # by repository: the copies that its last kit named


def due(opener: Opener) -> Kit | None:
    """Return the kit to hand over, or None if an earlier kit names every copy.

    The key that was made with the repository serves while it is still in its file.
    """
    main = opener.open()
    repository_id = main.key.repository_id
    named = opener.folder.load("kits", _Kits).places.get(repository_id, [])
    if set(_addresses(opener.config)) <= set(named):
        return None
    try:
        secret = keyring.recovery_file(opener.folder, repository_id).read_text("ascii").strip()
        _, name = unlock(main.store, main.standing_keys(), secret)
    except (FileNotFoundError, UnicodeError, WrongKey):
        return keys.make_kit(opener)
    return keys.kit_for(opener, secret, keys.KeyChange(added=name[-16:]))


def delivered(config: Config, kit: Kit) -> None:
    with config.folder.edit("kits", _Kits) as kits:
        kits.places[kit.repository_id] = _addresses(config)
    keyring.recovery_file(config.folder, kit.repository_id).unlink(missing_ok=True)


def _addresses(config: Config) -> list[str]:
    return [address(config.location(name)) for name in config.copy_names]
