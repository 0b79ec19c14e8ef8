"""Which names are objects. Every store applies the same rule."""

from __future__ import annotations

import re

from ark.errors import StoreError

PROBE_FOLDER = "probe"

# Leaves out what systems drop on a drive: lost+found, $RECYCLE.BIN, .Trashes, .DS_Store.
_FOLDER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_NAME = re.compile(_FOLDER.pattern + r"/[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*")


def is_listed_folder(folder: str) -> bool:
    """Whether a listing of the whole store looks into this folder."""
    return folder != PROBE_FOLDER and _FOLDER.fullmatch(folder) is not None


def is_listed(name: str, folder: str) -> bool:
    """Whether `name` belongs in the listing of `folder`, or of the whole store."""
    if _NAME.fullmatch(name) is None:
        return False
    top = name.partition("/")[0]
    return top == folder if folder else top != PROBE_FOLDER


def check_name(name: str) -> str:
    if _NAME.fullmatch(name) is None:
        raise StoreError(f"{name!r} is not an object name of the form folder/file.")
    return name


def check_folder(folder: str) -> str:
    if folder and _FOLDER.fullmatch(folder) is None:
        raise StoreError(f"{folder!r} is not the name of a folder in a store.")
    return folder


def check_range(name: str, offset: int, length: int | None) -> None:
    if offset < 0 or (length is not None and length < 0):
        raise StoreError(f"Cannot read a negative range of {name}.")
