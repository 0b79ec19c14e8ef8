"""Saying where an erase has not reached, why, and until when."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from ark.erase.live import Live
from ark.erase.subject import Found, Subject
from ark.errors import Missing, StoreError, Unsupported
from ark.prune.deletion import Limits
from ark.repository.model import show
from ark.repository.repo import Repository
from ark.repository.threads import in_parallel
from ark.store.base import Location
from ark.store.registry import backend, open_originals, versions_refused
from ark.text import count, from_os, iso, local_time

AGAIN = "run the same erase again"
MOST_TWINS = 10


class Remaining(msgspec.Struct, frozen=True):
    where: str
    why: str
    kind: Literal["copy", "home", "saved file"] = "copy"
    until: str | None = None  # when the store's last lock on it ends


def in_home(subject: Subject, live: Live, *, is_own: bool) -> Iterator[Remaining]:
    def at(place: str, why: str) -> Remaining:
        root = "" if is_own else f" {subject.shown('/' + from_os(str(live.home.root)))}"
        return Remaining(f"the live home{root}: {subject.shown(place)}", why, "home")

    for place in sorted(live.holding):
        if place in live.unsaved:
            yield at(place, "It is still there, though backups leave that out.")
        elif place in subject.chats or place in live.databases:
            yield at(place, "Rows still hold it, and the next backup saves those again.")
        else:
            yield at(place, "It is still there, and the next backup saves it again.")
    for place in sorted(live.leftovers):
        why = "The file has leftovers of deleted rows until a VACUUM. Backups leave those out."
        yield at(place, why)
    for place in sorted(live.unread):
        yield at(place, "Ark could not read it, so it may be there.")


def passed_over(subject: Subject) -> Iterator[Remaining]:
    for piece in subject.passed_over:
        why = "The profile once had this name, and so had another profile, so Ark left it alone."
        command = subject.command_for(piece, subject.home)
        yield Remaining(piece, f"{why} To erase it from both: {command}")


def twins(subject: Subject, places: Sequence[str]) -> Iterator[Remaining]:
    for place in places[:MOST_TWINS]:
        command = subject.command_for(f"file:{show(place)}", subject.home)
        why = f"It has the same content under another name. To erase that too: {command}"
        yield Remaining(f"the saved file {show(place)}", why, "saved file")
    if more := places[MOST_TWINS:]:
        why = "They have the same content under other names."
        yield Remaining(count(len(more), "further saved file"), why, "saved file")


def stuck(subject: Subject, where: str, found: Found) -> Iterator[Remaining]:
    for place, why in sorted(found.stuck.items()):
        yield Remaining(f"{where}: {subject.shown(place)}", why)
    if found.is_elsewhere:
        yield Remaining(
            where,
            "It is where Ark cannot change it: in the schema of a database, or in the settings,"
            " host or path that a snapshot records.",
        )


def once_mended(error: Exception) -> str:
    return f"{error} Once that is mended, {AGAIN}."


def undeletable(where: str) -> Remaining:
    return Remaining(
        where,
        "The snapshots are rewritten, but the store will not delete the old objects. With"
        f" credentials that may delete, and without no_delete, {AGAIN}.",
    )


def old_versions(
    where: str, location: Location, repository: Repository, limits: Limits, deleted: Collection[str]
) -> Remaining | None:
    """Tell of the deleted objects that a versioned bucket still keeps."""
    if limits.frees:
        return None
    originals = open_originals(location)
    kept = {stat.name for stat in originals.list()} - repository.listed.keys()
    if not kept and not versions_refused(originals):
        return None
    why, end = (
        "The bucket keeps old versions of deleted objects",
        _lock_end(location, kept, deleted),
    )
    if end > repository.now():
        why += f", and Object Lock protects them until {local_time(end)}"
    if limits.frees_later:
        why += ". They stay until its lifecycle rule removes them."
    else:
        why += ". They stay until you delete them or add a rule that expires noncurrent versions."
    why += " Until then `ark recover` can bring them back."
    return Remaining(where, why, until=iso(end) if end > repository.now() else None)


def _lock_end(location: Location, kept: set[str], deleted: Collection[str]) -> float:
    """What this run deleted was in use until now, so its locks were the last to be renewed."""

    def end_of(name: str) -> float:
        with suppress(Missing):
            return object_lock.until(name) or 0.0
        return 0.0

    with suppress(StoreError, Unsupported):
        object_lock = backend(location).object_lock()
        object_lock.list()
        return max(in_parallel(end_of, sorted(kept.intersection(deleted) or kept), 8), default=0.0)
    return 0.0
