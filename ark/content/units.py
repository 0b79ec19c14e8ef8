"""What is restored whole or not at all: another program's store, or a database with its logs.

The files of such a unit are valid only together. An old file among new ones can undo later work:
an old branch file rewinds a git branch, and an old log overwrites a database's pages.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ark.content import sidecars
from ark.repository.model import Node, join
from ark.repository.view import MAX_DEPTH, Structure

_STORE_NAMES = frozenset({".git", ".hg", ".svn", ".bzr", ".jj", ".sl", ".pijul", "_darcs"})
# A folder is a store if it has every name of one row. A name that ends in "*" is a prefix, and
# never comes first, as only a search of all the folder's names can find it.
_STORE_MARKERS = (
    ("HEAD", "objects"),  # a bare git repository
    ("HEAD", "refs"),
    ("CURRENT", "MANIFEST-*"),  # LevelDB, RocksDB
    ("KEYREGISTRY", "MANIFEST"),  # Badger
    ("PG_VERSION",),  # PostgreSQL
    ("ibdata1",),  # MySQL, MariaDB
    ("WiredTiger",),  # MongoDB
    ("appendonly.aof.manifest",),  # Redis
    ("_versions", "data"),  # Lance
    ("_delta_log",),  # Delta Lake
    ("header.bin", "data_level0.bin"),  # Chroma's vectors
    ("raft_state.json", "collections"),  # Qdrant
    ("write.lock", "segments_*"),  # Lucene
    ("config", "keys", "index", "snapshots"),  # restic
    ("cur", "new", "tmp"),  # Maildir
    ("Local State", "Default"),  # a Chromium profile
    ("prefs.js", "places.sqlite"),  # a Firefox profile
    ("creds.json", "pre-key-*"),  # Hermes's WhatsApp session
)
_FIRST_MARKERS = tuple(row[0] for row in _STORE_MARKERS)
_NEVER_IN_A_STORE = ("SKILL.md", "SOUL.md")  # So that a stray marker makes no store of an agent.
_DATABASE_NAMES = (*sidecars.DATABASE_NAMES, ".duckdb")
_DUCKDB_LOG = ".wal"
_LOG_SUFFIXES = ("-wal", "-journal", _DUCKDB_LOG)


def is_store(place: str, names: Collection[str]) -> bool:
    """Whether the folder at that place, which holds those names, is another program's store."""

    def has(marker: str) -> bool:
        if marker.endswith("*"):
            return any(name.startswith(marker[:-1]) for name in names)
        return marker in names

    if place.rpartition("/")[2] in _STORE_NAMES:
        return True
    if not place or not any(map(names.__contains__, _FIRST_MARKERS)):
        return False
    return not any(map(has, _NEVER_IN_A_STORE)) and any(
        all(map(has, row)) for row in _STORE_MARKERS
    )


def is_saved_store(structure: Structure, place: str, node: Node) -> bool:
    return node.content.kind == "folder" and is_store(place, structure.children(node))


def is_database_name(name: str) -> bool:
    return name.endswith(_DATABASE_NAMES)


def logs(database: str) -> list[str]:
    """The sidecars that can hold data. SQLite makes the -shm file again from the log."""
    return [database + suffix for suffix in _LOG_SUFFIXES]


def companions(database: str) -> list[str]:
    return [*sidecars.names(database), database + _DUCKDB_LOG]


def owner_of(name: str) -> str | None:
    """The database that a file of this name, or at this place, would be a sidecar of."""
    if name.endswith(_DUCKDB_LOG):
        return name.removesuffix(_DUCKDB_LOG)
    return sidecars.database_of(name)


def is_saved_sidecar(name: str, siblings: Mapping[str, Node]) -> bool:
    """`trading` and `trading-journal` may both be notes, but nobody calls a note `trading-wal`."""
    owner, node = owner_of(name), siblings.get(name)
    if not owner or node is None or node.kind != "file":
        return False
    kind = siblings[owner].content.kind if owner in siblings else None
    is_file = kind == "file" and not name.endswith("-journal")
    return is_file or kind == "database" or is_database_name(owner)


def saved_logs(place: str, siblings: Mapping[str, Node]) -> dict[str, Node]:
    """Return, by suffix, the logs that were saved raw with a database that Ark could not open."""
    name = place.rpartition("/")[2]
    if name not in siblings or siblings[name].content.kind != "file":
        return {}
    return {
        end: siblings[name + end]
        for end in _LOG_SUFFIXES
        if name + end in siblings and is_saved_sidecar(name + end, siblings)
    }


def is_stale_sidecar(name: str, siblings: Mapping[str, Node]) -> bool:
    """A database that was read through SQLite is complete, so no sidecar belongs beside it.

    Ark 0.1 saved the sidecars of a locked database beside the older version that it carried over.
    """
    owner = siblings.get(sidecars.database_of(name) or "")
    return bool(owner and owner.content.kind == "database" and siblings[name].kind == "file")


def is_saved_unit(structure: Structure, place: str, siblings: Mapping[str, Node]) -> bool:
    """Whether this is a store, a database or a sidecar. `siblings` are its folder's entries."""
    name = place.rpartition("/")[2]
    node = siblings[name].content
    if node.kind == "file":
        has_logs = bool(saved_logs(name, siblings))
        return is_database_name(name) or has_logs or is_saved_sidecar(name, siblings)
    return node.kind in ("database", "damaged") or is_saved_store(structure, place, node)


def split(
    structure: Structure, place: str, folder: Node, depth: int = 0
) -> Iterator[tuple[str, Node, bool]]:
    """All beneath a saved folder, and whether each is a unit. A store is not entered."""
    children = structure.children(folder) if depth <= MAX_DEPTH else {}
    for name, node in children.items():
        is_unit = is_saved_unit(structure, inner := join(place, name), children)
        yield inner, node, is_unit
        if not is_unit:
            yield from split(structure, inner, node, depth + 1)
