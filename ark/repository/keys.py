"""Key objects: the master key, wrapped once for each passphrase and recovery key."""

from __future__ import annotations

import base64
import os
import re
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from ark.errors import Damaged, Missing, Unreadable, Unsupported, UsageError, WrongKey
from ark.repository import crypto
from ark.repository.crypto import MasterKey
from ark.store.base import Store

KEY_NAME = re.compile(r"keys/([0-9a-f]{16})-([0-9a-f]{16})")
MAX_KEY_BYTES = 4096
MAX_KEYS = 64
_RECOVERY_KEY = re.compile(r"(?:ARK)?([A-Z2-7]{32})")

KeyKind = Literal["passphrase", "recovery"]


class Cost(msgspec.Struct, frozen=True):
    """Argon2id's parameters. The bounds keep a forged key from taking the machine."""

    memory_kib: Annotated[int, msgspec.Meta(ge=64, le=512 * 1024)]
    passes: Annotated[int, msgspec.Meta(ge=1, le=8)]
    lanes: Annotated[int, msgspec.Meta(ge=1, le=8)]


# A recovery key is 160 random bits, so stretching it would add nothing.
COSTS: dict[KeyKind, Cost] = {"passphrase": Cost(64 * 1024, 3, 4), "recovery": Cost(64, 1, 1)}


class WrappedKey(msgspec.Struct, frozen=True):
    format: int
    kind: KeyKind
    created: Annotated[int, msgspec.Meta(ge=0, le=2**35)]
    cost: Cost
    salt: Annotated[bytes, msgspec.Meta(min_length=16, max_length=64)]
    sealed: bytes
    proof: bytes = b""  # lets the master key vouch for all the rest, with no passphrase at hand


def new_recovery_key() -> str:
    letters = base64.b32encode(os.urandom(20)).decode()
    return "-".join(["ARK", *(letters[start : start + 4] for start in range(0, 32, 4))])


def _groups(text: str) -> list[str]:
    """The runs of letters and digits, with look-alike digits read as the letters of base 32."""
    folded = unicodedata.normalize("NFKC", text).upper().translate(str.maketrans("018", "OIB"))
    return re.findall(r"[A-Z0-9]+", folded)


def _as_recovery_key(secret: str) -> str | None:
    """Forgives what paper, keyboards and word processors do to a key, and a missing prefix.

    Only key objects of the kind "recovery" are tried with the result, so a passphrase that looks
    like a recovery key still counts exactly as it was typed.
    """
    found = _RECOVERY_KEY.fullmatch("".join(_groups(secret)))
    return f"ARK{found[1]}" if found else None


def is_recovery_key_alone(text: str) -> bool:
    """Whether the text is one recovery key, with its prefix or in its groups of four."""
    groups = _groups(text)
    shaped = groups[:1] == ["ARK"] or all(len(group) == 4 for group in groups)
    return shaped and _as_recovery_key(text) is not None


def _wrapping_key(secret: str, kind: KeyKind, cost: Cost, salt: bytes) -> bytes:
    text = _as_recovery_key(secret) if kind == "recovery" else None
    encoded = (text or unicodedata.normalize("NFKC", secret)).encode("utf-8", "surrogateescape")
    return crypto.stretch(encoded, salt, cost.memory_kib, cost.passes, cost.lanes)


def repository_ids(names: Iterable[str]) -> set[str]:
    return {found[1] for name in names if (found := KEY_NAME.fullmatch(name))}


def add_key(store: Store, master: MasterKey, secret: str, kind: KeyKind) -> str:
    """Wrap the master key, see that the stored object opens, and return its name."""
    if not secret:
        raise UsageError("The passphrase is empty. Choose one that is not.")
    name = f"keys/{master.repository_id}-{crypto.fresh_id(8)}"
    salt, cost, created = os.urandom(32), COSTS[kind], int(time.time())
    wrapping_key = _wrapping_key(secret, kind, cost, salt)
    sealed = crypto.seal(wrapping_key, f"{name} {kind} {created}", master.secret)
    wrapped = WrappedKey(crypto.FORMAT_VERSION, kind, created, cost, salt, sealed)
    proof = crypto.seal(master.sealing, _proven_text(name, wrapped), b"")
    wrapped = replace(wrapped, proof=proof)
    store.put(name, msgspec.json.encode(wrapped))
    if read_key(store, name) != wrapped:
        raise Damaged(f"{store.url} did not return {name} as it was written. Use another store.")
    return name


def _proven_text(name: str, wrapped: WrappedKey) -> str:
    return f"{name} {msgspec.json.encode(replace(wrapped, proof=b'')).decode()}"


def read_genuine(store: Store, master: MasterKey, name: str) -> WrappedKey:
    """Raises Damaged unless each byte is as a holder of the master key wrote it."""
    raw = store.get(name, 0, MAX_KEY_BYTES)
    wrapped = _parse(store, name, raw)
    with suppress(Damaged, Unsupported):
        crypto.unseal(master.sealing, _proven_text(name, wrapped), wrapped.proof)
        if msgspec.json.encode(wrapped) == raw:
            return wrapped
    raise Damaged(f"{name} is damaged, or is not the key that Ark wrote.")


def read_key(store: Store, name: str) -> WrappedKey:
    return _parse(store, name, store.get(name, 0, MAX_KEY_BYTES))


def _parse(store: Store, name: str, raw: bytes) -> WrappedKey:
    try:
        fields = msgspec.json.decode(raw, type=dict)
        if isinstance(version := fields.get("format"), int) and version > crypto.FORMAT_VERSION:
            raise Unsupported(f"{store.url} has format {version}. Upgrade Ark to open it.")
        return msgspec.convert(fields, WrappedKey)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        raise Damaged(f"{name} is damaged.") from None


def unlock(store: Store, names: Iterable[str], secret: str) -> tuple[MasterKey, str]:
    """The master key, and the name of the key object that `secret` opened."""
    names = [name for name in names if KEY_NAME.fullmatch(name)]
    if len(names) > MAX_KEYS:
        raise Damaged(f"{store.url} holds {len(names)} keys, and Ark tries {MAX_KEYS} at most.")
    unreadable: list[Unreadable | Unsupported] = []
    for name in names:
        try:
            wrapped = read_key(store, name)
        except Missing:
            continue
        except (Unreadable, Unsupported) as error:
            unreadable.append(error)
            continue
        key = _wrapping_key(secret, wrapped.kind, wrapped.cost, wrapped.salt)
        try:
            context = f"{name} {wrapped.kind} {wrapped.created}"
            opened = crypto.unseal(key, context, wrapped.sealed)
        except (Damaged, Unsupported):
            continue
        if len(opened) == crypto.KEY_BYTES:
            master = MasterKey(opened)
            if repository_ids([name]) == {master.repository_id}:
                return master, name
        unreadable.append(Damaged(f"{name} does not hold the master key that its name promises."))
    if unreadable and len(unreadable) == len(names):
        first = unreadable[0]
        raise type(first)(f"No key of {store.url} can be read. {first} Try another copy.")
    also = f" One key could not be tried: {unreadable[0]}" if unreadable else ""
    raise WrongKey(
        f"That passphrase or recovery key does not open {store.url}. Nothing was changed."
        f" Check it for typing errors, or try the other one.{also}"
    )
