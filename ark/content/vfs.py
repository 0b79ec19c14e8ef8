"""The file system through which apsw's SQLite sees one stored database, and nothing else.

SQLite calls these methods, so it chooses their names. An exception that one of them raises comes
out of the query as itself.
"""

from __future__ import annotations

from typing import Any

import apsw

from ark.content.page_reader import PageReader
from ark.repository.crypto import fresh_id


class StoredVFS(apsw.VFS):
    def __init__(self, pages: PageReader) -> None:
        self.name = f"ark-{fresh_id()}"  # of this file system, and of its only file
        self._pages = pages
        super().__init__(self.name, base="")

    def xFullPathname(self, name: str) -> str:
        return name

    def xAccess(self, pathname: str, flags: int) -> bool:
        return False  # There is no journal and no log.

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> Any:
        if (name.filename() if isinstance(name, apsw.URIFilename) else name) != self.name:
            raise apsw.CantOpenError("a stored database has no other file")
        flags[1] = apsw.SQLITE_OPEN_READONLY
        return _StoredFile(self._pages)


class _StoredFile:
    def __init__(self, pages: PageReader) -> None:
        self._pages = pages

    def xRead(self, amount: int, offset: int) -> bytes:
        return self._pages.read(offset, amount)

    def xFileSize(self) -> int:
        return self._pages.size

    def xDeviceCharacteristics(self) -> int:
        # SQLite takes no lock on an immutable file, and seeks no log even if the header names one.
        return apsw.SQLITE_IOCAP_IMMUTABLE

    def xFileControl(self, operation: int, pointer: int) -> bool:
        return False

    def xUnlock(self, level: int) -> None:
        """No lock was taken."""

    def xClose(self) -> None:
        """Nothing is open."""
