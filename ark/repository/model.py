"""What snapshots, trees, page maps and manifests hold. All are stored as MessagePack.

A *place* says where something lives: "memories/USER.md" in the home, "/~/notes" under the
user's own folder, and "//srv/notes" anywhere else. The home itself is "".
"""

# Annotations are not postponed here, since msgspec would parse each one again at every start.
from collections.abc import Container, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, NewType, TypeVar

import msgspec

from ark.errors import Unsupported
from ark.text import local_time

T = TypeVar("T")
Size = Annotated[int, msgspec.Meta(ge=0, le=2**50)]
Time = Annotated[float, msgspec.Meta(ge=0, le=2**35)]

# Names a piece, which is one kind in one profile: "default/memory". The few that stand above the
# profiles have no slash: "profiles", "home" and "outside".
PieceKey = NewType("PieceKey", str)
# Names one thing that a restore left in the home. history/restored.py makes these.
LeftKey = NewType("LeftKey", str)

OMITTED_PAGES = "omitted-pages"
LAYERED_MAPS = "layered-maps"
HISTORY = "history"
REVISIONS = "revisions"
KNOWN_FEATURES = frozenset({OMITTED_PAGES, LAYERED_MAPS, HISTORY, REVISIONS})


class Node(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One entry of a tree.

    `chunks` are a file's content, a folder's tree, or the blocks of a database's page map.
    A "damaged" node is a file: the raw bytes of a database that failed its check.
    """

    name: str
    kind: Literal["file", "folder", "link", "database", "damaged"]
    mode: int
    mtime_ns: int
    size: Size = 0  # for a folder, of all that it holds
    chunks: tuple[bytes, ...] = ()
    sizes: tuple[Size, ...] = ()  # of each chunk, in a file that has several
    target: str = ""  # a link's text
    place: str = ""  # where a followed link led
    behind: "Node | None" = None  # and what was there
    rebuild: tuple[str, ...] = ()  # a database's search indexes whose pages were left out
    stored_indexes: tuple[tuple[str, str], ...] = ()  # its others, each with the reason

    @property
    def content(self) -> "Node":
        return self.behind or self


class MapBlock(msgspec.Struct, frozen=True, array_like=True):
    """Some extents of a database.

    `runs` is flat triples, in page order: index into `chunks`, first page in that chunk, number
    of pages. The index -1 stands for pages that were left out. The index -2 is no run: those after
    it start at the extent that its second number names.
    """

    page_bytes: Annotated[int, msgspec.Meta(ge=512, le=65536)]
    extent_pages: Annotated[int, msgspec.Meta(ge=1, le=65536)]
    digests: bytes  # one short digest for each extent
    chunks: list[bytes]
    chunk_pages: list[int]  # how many pages each chunk holds, live or not
    runs: list[int]


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing in a piece: a memory entry, a skill, a job, a chat."""

    key: str  # what identifies it within its piece
    name: str
    digest: bytes
    place: str
    size: int = 0  # characters of its text; messages, for a chat
    text: str = ""  # all of an entry or a job
    node: Node | None = None  # all of a file or a folder
    facts: Mapping[str, object] = {}  # Each kind declares its own, and alone reads them.


class Lost(msgspec.Struct, frozen=True, omit_defaults=True):
    """An entry of the lost list that snapshots without the feature "history" carry."""

    item: Item
    how: Literal["gone", "archived", "replaced", "before"]
    time: Time
    snapshot: str  # the last one that had it
    among: int = 0  # how many such items there were until then


class ItemBlock(msgspec.Struct, frozen=True, omit_defaults=True):
    """A piece's items or its lost list; when they are many, the ids of blocks that hold them."""

    items: list[Item] = []
    lost: list[Lost] = []
    blocks: list[bytes] = msgspec.field(default_factory=list, name="parts")


Level = Literal["notice", "alert"]


class Cause(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Who made a change."""

    by: Literal["agent", "hermes", "ark", "unknown"] = "unknown"
    # What Hermes or Ark was doing.
    action: Literal[
        "", "update", "migration", "curator", "pruning", "compaction", "restore", "revert", "undo"
    ] = ""
    profile: str = ""  # This and the next two say which of the agent's calls it was, where known.
    chat: str = ""
    tool: str = ""


Verb = Literal["added", "removed", "changed", "archived", "moved"]
# How the lost list speaks of the earlier version. "before" is one that a harmful edit overwrote.
Fate = Literal["", "gone", "archived", "replaced", "before"]
Reason = Literal[
    "",
    "gone",
    "archived",
    "gutted",
    "keys",
    "unparsable",
    "damaged",
    "emptied",
    "masked",
    "cut",
    "rewritten",
    "added",
    "returned",
]
NO_ITEM = msgspec.Raw(b"\xc0")


class Change(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What one snapshot did to one item, or to the plain files of one folder.

    The two versions stay encoded until they are asked for, since most readers pass over most
    changes.
    """

    sequence: int  # of its snapshot
    number: int  # among the changes of that snapshot, from 1
    snapshot: str
    parent: str  # the last snapshot that had the earlier version
    time: Time
    piece: PieceKey
    verb: Verb
    key: str  # of the earlier version, if there is one
    new_key: str  # of the later version, if there is one
    name: str
    fate: Fate
    level: Level | None
    reason: Reason  # for the level
    names: tuple[str, ...]  # of the parts or files that the reason is about
    among: int  # For a removal, how many such items there were until then.
    cause: Cause
    encoded_old: msgspec.Raw
    encoded_new: msgspec.Raw

    @property
    def old(self) -> Item | None:
        return _item(self.encoded_old)

    @property
    def new(self) -> Item | None:
        return _item(self.encoded_new)

    @property
    def id(self) -> str:
        return f"{self.snapshot}.{self.number}"

    @property
    def short_id(self) -> str:
        return f"{self.snapshot[:8]}.{self.number}"

    @property
    def position(self) -> tuple[int, int]:
        """This orders the changes of one chain, whatever the clock said."""
        return self.sequence, self.number


class PageEntry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What the history's index says of one page of changes."""

    id: bytes
    is_full: bool  # Pages that are not may yet be joined.
    first: int  # This and the next are sequences.
    last: int
    earliest: Time
    latest: Time


class Rename(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A profile took another name in the snapshot with that sequence."""

    sequence: int
    old: str
    new: str


class Alert(msgspec.Struct, frozen=True, omit_defaults=True):
    """One event that the user should hear of. A notice has the same form."""

    id: str
    time: Time
    piece: PieceKey
    reason: Reason
    keys: tuple[str, ...]
    names: tuple[str, ...]
    message: str
    restore: str  # the PIECE argument that brings it back, or "" if only a revert does
    before: str  # the snapshot from before
    changes: tuple[tuple[int, int], ...] = ()  # the positions of those whose harm stands


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    place: str
    message: str  # It continues a sentence that begins with the place, if there is one.
    saved_raw: bool = False  # The place is a damaged database, whose bytes were saved beside it.

    def __str__(self) -> str:
        return f"{show(self.place)} {self.message}" if self.place else self.message


class Snapshot(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    time: Time
    kind: Literal["backup", "checkpoint", "safety", "import"]
    features: tuple[str, ...] = ()
    revision: int = 0  # An erase writes a snapshot again under its id, with a higher revision.

    home: str
    home_name: str
    host: str = ""
    path: str = ""
    user_folder: str = ""
    settings: dict[str, Any] = {}

    writer: str
    parent: str = ""
    sequence: int = 0  # one more than its parent's; 0 outside the chain
    ancestry: dict[str, int] = {}  # earlier writers, and the last sequence inherited from each

    roots: dict[str, Node]  # by place
    manifest: dict[PieceKey, bytes] = {}  # by piece
    lost: dict[PieceKey, bytes] = {}  # by piece, and only without the feature "history"
    history: tuple[bytes, ...] = ()  # the chunks of its index, oldest first
    renames: tuple[Rename, ...] = ()
    unseen: tuple[str, ...] = ()  # the records of restores that only checkpoints have followed
    steps: tuple[bytes, ...] = ()  # in a safety snapshot: what the restore set out to do
    alerts: tuple[Alert, ...] = ()
    counts: dict[PieceKey, int] = {}  # items in each piece
    rows: dict[str, int] = {}  # in each database but the chats', by place
    hermes: str = ""  # the version that was installed, if known

    scope: tuple[str, ...] | None = None  # the only places that it covers, if not all
    # What was skipped for a marker in it, such as CACHEDIR.TAG. None: the first skip list applied.
    skipped: tuple[str, ...] | None = None
    read_at: Time = 0.0  # when the whole home was last read
    carried: dict[str, Time] = {}  # what could not be read, and when it last could
    problems: tuple[Problem, ...] = ()
    populated: bool = False
    emptied: bool = False
    damaged: bool = False  # a database failed its check
    stored_bytes: int = 0

    @property
    def in_chain(self) -> bool:
        return self.kind in ("backup", "checkpoint")

    def revised(self, revision: int) -> "Snapshot":
        features = tuple(dict.fromkeys((*self.features, REVISIONS)))
        return msgspec.structs.replace(self, features=features, revision=revision)

    @property
    def dated(self) -> str:
        """Name the snapshot in a sentence, as in "1a2b3c4d of 2026-12-24 18:00"."""
        return f"{self.id[:8]} of {local_time(self.time)}"

    @property
    def tagged(self) -> str:
        """Name the snapshot in a list, as in "1a2b3c4d (2026-12-24 18:00)"."""
        return f"{self.id[:8]} ({local_time(self.time)})"

    @property
    def size(self) -> int:
        return sum(node.content.size for node in self.roots.values())


encode = msgspec.msgpack.encode
_decoder_for: Any = cache(msgspec.msgpack.Decoder)  # making one costs more than decoding a tree


def decode(data: bytes, kind: type[T], what: str) -> T:
    """The bytes were authenticated, so whatever does not fit was written by a later Ark."""
    try:
        decoded: T = _decoder_for(kind).decode(data)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        raise Unsupported(f"This Ark does not understand {what}. Upgrade Ark.") from None
    return decoded


def _item(encoded: msgspec.Raw) -> Item | None:
    return None if len(encoded) == 1 else decode(encoded, Item, "a change")


def encode_item(item: Item | None) -> msgspec.Raw:
    return msgspec.Raw(encode(item)) if item else NO_ITEM


def join(place: str, name: str) -> str:
    return f"{place}/{name}" if place else name


def within(place: str, folder: str) -> bool:
    """Whether `place` is `folder` or lies beneath it. The home holds no outside place."""
    if not folder:
        return not place.startswith("/")
    return place == folder or place.startswith(folder + "/")


def within_any(place: str, folders: Container[str]) -> bool:
    """Whether `place` is one of `folders` or lies beneath one. The home itself does not count."""
    while place and place not in folders:
        place = place.rpartition("/")[0]
    return bool(place)


def show(place: str) -> str:
    return place.removeprefix("/") or "."


def piece_key(profile: str, kind_name: str) -> PieceKey:
    return PieceKey(f"{profile}/{kind_name}")


def profile_of(piece: PieceKey) -> str:
    """Return "" for a piece that stands above the profiles."""
    return piece.rpartition("/")[0]


def kind_name_of(piece: PieceKey) -> str:
    return piece.rpartition("/")[2]


def folders_above(place: str) -> list[str]:
    """List the places of the folders that lead to a place, the outermost first."""
    return [place[:end] for end, mark in enumerate(place) if mark == "/"]


def outermost(places: Iterable[str]) -> list[str]:
    found: list[str] = []
    for place in sorted(places, key=lambda place: place.split("/")):
        if not found or not within(place, found[-1]):
            found.append(place)
    return found
