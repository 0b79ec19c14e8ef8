"""What a recovery takes from a copy, and what it cannot. `ark recover` and the drill share it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ark.errors import (
    ArkError,
    NoRepository,
    NotFound,
    Unreadable,
    Unsupported,
    UsageError,
    Withheld,
)
from ark.hermes.kinds import shows_use, split_piece
from ark.hermes.kinds.soul import SOUL
from ark.history.chain import History
from ark.history.choose import choose_snapshot
from ark.machine import config_file
from ark.machine.config import Config
from ark.machine.folder import ArkFolder
from ark.machine.opener import Opener
from ark.machine.settings import Settings
from ark.repository.model import Problem, Snapshot
from ark.repository.records import Keep
from ark.repository.repo import Repository, list_repository
from ark.restore.model import RestorePlan
from ark.restore.plan.planning import Request, plan_restore
from ark.store.base import Location
from ark.store.registry import versions_refused
from ark.text import count, local_time
from ark.verify.rescue import NO_VERSIONS, Past


class Chosen(msgspec.Struct):
    history: History
    snapshot: Snapshot
    notes: list[str] = []
    problems: list[Problem] = []  # better ones that cannot be read
    exact: bool = True  # or else only what the home lacks comes back

    @property
    def request(self) -> Request:
        return Request("all", snapshot=self.snapshot.id, exact=self.exact, credentials=self.exact)


def choose(history: History, snapshot_text: str | None = None) -> Chosen:
    """The named snapshot, or else the newest of a whole, populated home that can be opened."""
    chosen = _named(history, snapshot_text) if snapshot_text else _best(history)
    chosen.notes += [
        f"The home has a fork. Its other side, last saved on {tip.host} at {local_time(tip.time)},"
        f" is snapshot {tip.id[:8]}."
        for tip in chosen.history.forks
    ]
    if versions_refused(history.repository.store):
        chosen.notes.append(NO_VERSIONS)
    return chosen


def _named(history: History, text: str) -> Chosen:
    snapshot = choose_snapshot(history, text).snapshot
    if snapshot.kind == "safety":
        raise UsageError(f"{text} is a safety snapshot, which holds no whole home.")
    if snapshot.in_chain and all(s.snapshot.id != snapshot.id for s in history.line):
        history = History(history.repository, history.home, snapshot.writer)
    history.require_openable(snapshot)
    return Chosen(history, snapshot)


def _best(history: History) -> Chosen:
    """A wipe that was backed up is not what is wanted. A fork's other side is the last resort."""

    def rank(snapshot: Snapshot) -> tuple[bool, bool, bool]:
        is_populated = snapshot.populated and not _has_only_defaults(history, snapshot)
        return is_populated and not snapshot.emptied, is_populated, not snapshot.scope

    if not (ranked := sorted(history.versions, key=rank, reverse=True)):
        raise NotFound("This home has no snapshot to recover from.")
    lines = {snapshot.id: (snapshot, history) for snapshot in ranked}
    for tip in sorted(history.forks, key=lambda tip: tip.time, reverse=True):
        side = History(history.repository, history.home, head=tip)
        lines |= {s.id: (s, side) for s in side.versions if s.id not in lines}
    best, *others = (snapshot for snapshot, _ in lines.values())
    first_error = None
    for snapshot in (best, *sorted(others, key=rank, reverse=True)):
        line = lines[snapshot.id][1]
        try:
            line.require_openable(snapshot)
        except Unreadable as error:
            first_error = first_error or error
            continue
        chosen, head = Chosen(line, snapshot), history.head
        if first_error:
            other = "an earlier one" if line is history else "one from the other side of a fork"
            why = f"Snapshot {best.tagged} cannot be opened, so this is {other}. {first_error}"
            chosen.problems.append(Problem("", why))
        if head and head.id != best.id and best.in_chain:
            chosen.notes.append(
                f"The newest snapshot ({local_time(head.time)}) is of an emptied or partial"
                " home, so this is an earlier one. To take that one, name `latest`."
            )
        return chosen
    assert first_error
    raise first_error


def _has_only_defaults(history: History, snapshot: Snapshot) -> bool:
    """An earlier Ark took a wiped home for a populated one if it did not know the default soul."""
    souls = [piece for piece in snapshot.counts if split_piece(piece)[1] is SOUL]
    if not souls or any(map(shows_use, snapshot.counts)):
        return False
    with suppress(Unreadable, Unsupported):
        view = history.view(snapshot)
        return all(SOUL.is_blank(SOUL.restored(i, view)) for p in souls for i in view.items(p))
    return False


def preview(config: Config, chosen: Chosen) -> RestorePlan:
    """Plan under the settings that will be recovered, which say what a restore leaves alone."""
    saved, _ = saved_settings(config.folder, chosen.snapshot)
    parsed = config_file.check(saved, config.folder.config_file)
    recovered = replace(config.settings, **{name: getattr(parsed, name) for name in saved})
    return plan_restore(replace(config, settings=recovered), chosen.history, chosen.request)


def saved_settings(folder: ArkFolder, snapshot: Snapshot) -> tuple[dict[str, object], list[str]]:
    """Return the snapshot's settings that are valid here, and a note for each of the others."""
    valid: dict[str, object] = {}
    notes = []
    for name in (*Settings().saved_with_snapshots(), "history"):
        if name != "remotes" and name in snapshot.settings:
            try:
                config_file.check({name: snapshot.settings[name]}, folder.config_file)
                valid[name] = snapshot.settings[name]
            except UsageError as error:
                notes.append(f"The setting {name} was not recovered. {error}")
    return valid, notes


class Unread(msgspec.Struct):
    """The objects that a recovery could not read."""

    problems: list[Problem] = []  # each has the object's name as its place
    notes: list[str] = []
    may_hide_a_snapshot: bool = False  # that is newer than the chosen one


def unread_objects(opener: Opener, location: Location, past: Past, chosen: Snapshot) -> Unread:
    """Each is a problem, unless it has been deleted or written off and can hide nothing newer.

    What such an object keeps from being restored shows as a problem of its own.
    """
    errors: dict[str, ArkError] = past.passed_over | past.withheld
    errors = {name: error for name, error in errors.items() if not name.startswith("index/")}
    if not errors and not past.vanished():
        return Unread()
    listed, settled, vanished = _as_it_is_now(opener, location, past)
    vanished -= past.listed.keys()
    newer = _perhaps_newer(past, chosen, listed)
    matter = errors.keys() & {*listed, *newer} - settled

    found = Unread([Problem(name, _explained(errors[name])) for name in sorted(matter)])
    found.problems += [
        Problem(name, f"{name} is missing, and Ark did not remove it. {_ANOTHER_COPY}")
        for name in sorted(vanished)
    ]
    found.may_hide_a_snapshot = bool(vanished or matter & newer - past.snapshots.keys())
    if rest := sorted(errors.keys() - matter):
        found.notes.append(
            f"Ark passed over {count(len(rest), 'deleted or written-off object')} that it could not"
            f" read. {errors[rest[0]]}"
        )
    return found


def _perhaps_newer(past: Past, chosen: Snapshot, listed: Collection[str]) -> set[str]:
    """Name the snapshot objects that nothing shows to be older than the chosen snapshot.

    A push sends the newest first, and a copied folder has its files in any order, so the store's
    times decide only for an object that is deleted and has no keep record left.
    """
    keeps = past.ledger.records(Keep)
    parents = {s.parent for s in past.snapshots.values() if s.parent and s.time <= chosen.time}
    older = {keep.object for keep in keeps if keep.time < chosen.time or keep.snapshot in parents}
    counting = {*listed, *(keep.object for keep in keeps)}
    chosen_at = max(past.listed[name].modified for name in past.ledger.saved[chosen.id].objects)
    stats = past.stats("snapshots")
    return {s.name for s in stats if s.name in counting or s.modified >= chosen_at} - older


_ANOTHER_COPY = "Another copy may have it."


def _explained(error: ArkError) -> str:
    return str(error) if isinstance(error, Withheld) else f"{error} {_ANOTHER_COPY}"


def _as_it_is_now(
    opener: Opener, location: Location, past: Past
) -> tuple[Collection[str], set[str], set[str]]:
    """Return the objects listed now, the objects written off, and the vanished snapshots."""
    store, names = opener.open_store(location), []
    with suppress(NoRepository):
        listing = list_repository(store)
        names = [stat.name for stat in listing]
        with suppress(ArkError), Repository(store, past.key, listing) as present:
            return names, present.written_off(), present.vanished()
    return names, set(), set()
