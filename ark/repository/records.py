"""Records: small statements made after a snapshot was written.

`object` and `objects` are names in one store. `snapshot` is an id, the same in every copy.
"""

import functools
import operator
from typing import Any

import msgspec

from ark.repository.crypto import fresh_id
from ark.repository.model import Alert, LeftKey, PieceKey, Time
from ark.text import DAY


class Record(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower):
    id: str = msgspec.field(default_factory=fresh_id)  # the same in every copy
    time: Time = 0.0  # `Repository.put_record` dates a record that has no time yet.


class Keep(Record, frozen=True):
    """The snapshot object is whole, and counts."""

    object: str
    snapshot: str = ""  # says which one it was, should the object be lost


class Forget(Record, frozen=True):
    """Cancels the named keep records, which puts their snapshots in the trash."""

    keeps: tuple[str, ...]  # ids of records
    snapshots: tuple[str, ...]
    by_user: bool = False
    skip_trash: bool = False


class Drop(Record, frozen=True):
    """A collector is about to delete these snapshot objects."""

    objects: tuple[str, ...]
    snapshots: tuple[str, ...]  # those that were in the trash
    by_user: tuple[str, ...] = ()  # those among them that the user forgot


class Retire(Record, frozen=True):
    """These packs may go, so nothing new may rely on them."""

    packs: tuple[str, ...]


class Bad(Record, frozen=True):
    """These chunks cannot be read from that pack. With no chunks, the whole object is damaged."""

    object: str
    chunks: tuple[bytes, ...] = ()


class Label(Record, frozen=True):
    snapshot: str
    label: str
    by_agent: bool = False


class Pin(Record, frozen=True):
    snapshot: str
    pinned: bool = True


class Dismiss(Record, frozen=True):
    """Closes alerts and notices. The `items`, each a piece and a key, leave the history.

    An item with no key says that the user has dealt with the piece's losses so far.
    """

    home: str
    alerts: tuple[str, ...] = ()
    items: tuple[tuple[PieceKey, str], ...] = ()
    sequence: int = 0  # of the newest snapshot at that time
    accepted: tuple[str, ...] = ()  # ids of changes
    admits: tuple[str, ...] = ()  # marks of what is rejected no longer


class Restored(Record, frozen=True):
    """What a restore did. Its steps are in its safety snapshot."""

    home: str
    writer: str
    selector: str = msgspec.field(name="piece")  # as the user typed it
    safety: str
    after: str  # the newest snapshot at that time
    pieces: tuple[PieceKey, ...] = ()  # the manifest's pieces that it touched
    closed: tuple[Alert, ...] = ()
    changed: tuple[tuple[PieceKey, str], ...] = ()  # items that it replaced or removed
    left: dict[LeftKey, bytes] = {}
    sequence: int = 0  # of `after`
    is_revert: bool = False
    remaining: tuple[Alert, ...] = ()  # what is left of the alerts that it mended in part
    reverted: tuple[str, ...] = ()  # ids of the changes that it took back
    rejects: tuple[str, ...] = ()  # marks of the additions that it took out
    admits: tuple[str, ...] = ()  # marks of what is rejected no longer


UNDO_SECONDS = 30 * DAY  # A restore can be undone for this long, so its safety snapshot stays.


class Undone(Record, frozen=True):
    home: str
    restore: str  # id of the record
    after: str
    changed: tuple[tuple[PieceKey, str], ...] = ()  # This and the next are as in `Restored`.
    left: dict[LeftKey, bytes] = {}


class Expire(Record, frozen=True):
    """The changes that lead to that writer's snapshot with that sequence leave the history."""

    home: str
    writer: str
    sequence: int


class Revoke(Record, frozen=True):
    """That key object was removed on purpose, so no copy brings it back."""

    key: str


class Confirm(Record, frozen=True):
    """The user chose this policy in place of the policies saved up to that sequence."""

    home: str
    writer: str
    sequence: int
    policy: dict[str, Any]


class Erase(Record, frozen=True):
    """The snapshots of that home in this copy have been written again without something.

    Unlike the other records of a home, it holds only for the copy that it is in.
    """

    home: str
    mark: str  # a keyed digest of what was erased, by which a later run knows the same erase
    round: int  # It rises when the same thing has come back and is erased again.
    what: str  # the kind of thing in words, such as "a text", and never its name
    databases: tuple[str, ...] = ()  # Backups leave out the leftovers in the databases here.
    unclean: tuple[str, ...] = ()  # Those of them in which leftovers may remain all the same.


ANY_RECORD: Any = functools.reduce(operator.or_, Record.__subclasses__())
OF_A_HOME = (Dismiss, Restored, Undone, Confirm, Expire)  # Every copy gets these.
# Only a prune may remove these, and only much later.
LASTING = (*OF_A_HOME, Label, Pin, Revoke, Erase)


class _Typed(msgspec.Struct):
    type: str


_decode_type = msgspec.msgpack.Decoder(_Typed).decode


def is_misnamed(name: str, body: bytes) -> bool:
    """Whether the object is a record of another type than its name says.

    Some readers choose records by name: `ark recover` passes over each "forget", and a repair
    writes off a lost "label". A record in disguise would slip past them, so it counts as damage.
    """
    if not name.startswith("records/"):
        return False
    try:
        return not name.startswith(f"records/{_decode_type(body).type}-")
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return False  # It has no type at all, and decoding it as a record refuses it.
