"""Querying a database where it lies in the repository, without writing it out.

Python's own sqlite3 module reads only real files, so this uses apsw, which brings a second copy
of SQLite. Two copies in one process drop each other's locks on a file. This module therefore opens
no file at all: its only file system is the one in ark/content/vfs.py.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from ark.errors import Damaged, Unreadable
from ark.repository.model import Node
from ark.repository.repo import Repository

if TYPE_CHECKING:
    import apsw

    from ark.content.page_reader import PageReader


@contextmanager
def open_stored(repository: Repository, node: Node) -> Iterator[apsw.Connection]:
    """Open a database node to read. Only the pages that a query touches are fetched.

    A query raises the repository's own error for a page that cannot be fetched. An error of
    SQLite's that leaves the block becomes Damaged or Unreadable. A search index that the snapshot
    left out cannot be queried. apsw raises UnicodeDecodeError for text that is not UTF-8, so
    select such a column as a BLOB.
    """
    from ark.content.page_reader import PageReader
    from ark.content.spill import Spill

    with (
        closing(Spill(repository.cache.folder)) as spill,
        open_pages(PageReader(repository.chunks, node.content, spill)) as connection,
    ):
        yield connection


@contextmanager
def open_pages(pages: PageReader) -> Iterator[apsw.Connection]:
    import apsw  # Most commands never need it, and it is slow to load.

    from ark.content.vfs import StoredVFS

    vfs = StoredVFS(pages)
    try:
        opened = apsw.Connection(vfs.name, apsw.SQLITE_OPEN_READONLY, vfs.name)
        with closing(opened) as connection:
            connection.pragma("temp_store", "memory")  # A large sort must not reach the disk.
            yield connection
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise Damaged(f"A saved database cannot be read: {error}.") from None
    except apsw.Error as error:
        raise Unreadable(f"A saved database cannot be read: {error}.") from None
    finally:
        vfs.unregister()
