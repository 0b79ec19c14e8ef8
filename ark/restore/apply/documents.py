"""Merging entries into a document, under Hermes's lock and against what it holds just then."""

from __future__ import annotations

import hashlib
import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from ark import disk
from ark.errors import LeftAlone
from ark.hermes.documents import Document, Unparsable
from ark.hermes.home import Home, folder_of, split_profile
from ark.hermes.instructions import SetEntry
from ark.hermes.kinds import document_of
from ark.restore.apply.locks import give_to_owner, hermes_lock
from ark.restore.model import Edit


def read_or_none(path: Path) -> bytes | None:
    try:
        return disk.read_shared(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def digest(data: bytes | None) -> bytes:
    return b"" if data is None else hashlib.sha256(data).digest()


def entries_of(document: Document, data: bytes | None) -> dict[str, str] | None:
    try:
        return document.parse(data or b"")
    except Unparsable:
        return None


def _merged(before: dict[str, str], entries: list[SetEntry], *, replace: bool) -> dict[str, str]:
    values, order, at = dict(before), list(before), 0
    for entry in entries:
        if entry.value is None:
            values.pop(entry.key, None)
        elif entry.key not in values:
            if entry.after is None or entry.after not in values:
                at = min(entry.position, len(order))
            elif order[at : at + 1] == [entry.after]:  # as it mostly is, which saves the search
                at += 1
            else:
                at = order.index(entry.after) + 1
            order.insert(at, entry.key)
            values[entry.key] = entry.value
        elif replace:
            values[entry.key] = entry.value
    return {key: values[key] for key in order if key in values}


def edited(edit: Edit, live: bytes | None) -> bytes | None:
    """Return what the file is to hold, or None if the file is to go."""
    document = document_of(edit.place)
    expected = digest(live) == edit.expect
    whole = document.make_safe(edit.whole) if edit.whole is not None else None
    from_whole = whole is not None and expected
    data = (whole if from_whole else live) or b""
    before = entries_of(document, data)
    if before is None and from_whole:
        return data
    if not expected and live != whole and (before is None or not edit.entries):
        raise LeftAlone()

    for entry in edit.entries:
        now, known = (before or {}).get(entry.key), filter(None, (entry.was, entry.value))
        if entry.was and now and not from_whole and not any(document.same(now, v) for v in known):
            raise LeftAlone()

    rows = list(_merged(before or {}, edit.entries, replace=not from_whole).items())
    if edit.remove and not rows:
        return None
    if before is not None and rows == list(before.items()):
        return data if from_whole or live is not None else None
    return document.render(data if before is not None else b"", dict(rows))


def apply_edit(home: Home, edit: Edit) -> None:
    document, path = document_of(edit.place), home.path(edit.file)
    with ExitStack() as stack:
        if lock_file := document.lock_file(home.path(edit.place)):
            stack.enter_context(hermes_lock(lock_file))
        live = read_or_none(path)
        data = edited(edit, live)
        if data is None:
            disk.unlink(path, missing_ok=True)
        elif data != live or (data == edit.whole and not disk.is_same_mode(_mode(path), edit.mode)):
            saved = live is None or data == edit.whole
            disk.write_atomically(path, data, edit.mode if saved else _mode(path))
            give_to_owner(path)
            if data == edit.whole and edit.mtime_ns is not None:
                os.utime(path, ns=(edit.mtime_ns, edit.mtime_ns))
    # A lock file stays as a rule. In a profile that is being taken away it would keep the folder.
    profile = folder_of(split_profile(edit.place)[0])
    if lock_file and data is None and profile and not home.path(f"{profile}/config.yaml").exists():
        with suppress(OSError):
            lock_file.unlink()


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode) & 0o777
