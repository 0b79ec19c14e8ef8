"""What this machine remembers of each copy: its last push, verify and drill. No request is made."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from ark.machine import homes
from ark.machine.machine import Machine, address
from ark.repository.repo import Repository
from ark.upkeep import seen
from ark.upkeep.seen import state_name


class State(msgspec.Struct):
    pushed_at: float | None = None  # the last push that left nothing to do
    error: str = ""
    sequences: dict[str, int] = {}  # by writer: its newest snapshot that the copy holds
    locked_until: float | None = None

    verified_at: float | None = None
    damage: str = ""
    suspects: list[str] = []  # packs found damaged, which every verify reads again
    rolled_at: float | None = None
    rolled_to: int = 0  # the next share of a rolling verify

    drilled_at: float | None = None  # the last drill that passed
    drill_tried_at: float = 0.0
    drill_error: str = ""


class Copy(msgspec.Struct, frozen=True):
    name: str | None  # None for the main repository
    url: str
    pushed_at: float | None
    behind: int  # snapshots made here since the newest that it holds
    error: str | None  # why the last push or lock extension failed
    verified_at: float | None
    drilled_at: float | None
    damage: str  # what the last verify found, or nothing
    drill_error: str  # why the last drill failed, if it did
    locked_until: float | None  # the earliest end of a lock on what it needs
    same_disk: bool = False  # as the main repository or the home
    is_bucket: bool = False
    writers: frozenset[str] = frozenset()  # whose snapshots it held after the last push


def load(machine: Machine, remote: str | None, repository_id: str) -> State:
    return machine.folder.load(state_name("copy", machine, remote, repository_id), State)


def edit(machine: Machine, remote: str | None, repository_id: str) -> AbstractContextManager[State]:
    return machine.folder.edit(state_name("copy", machine, remote, repository_id), State)


def main_id(machine: Machine) -> str | None:
    return machine.known.repositories.get(address(machine.location()))


def shares_a_disk(machine: Machine, url: str) -> bool:
    """Whether the loss of the home's disk, or the main repository's, would take that folder too."""
    device, own = _device(url), (_device(machine.location().url), _device(machine.home.root))
    return device is not None and device in own


def _device(folder: str | Path) -> int | None:
    try:
        return os.stat(folder).st_dev
    except OSError:
        return None


def copies(machine: Machine) -> list[Copy]:
    """The main repository first, then each remote."""
    repository_id = main_id(machine) or ""
    made = [
        (identity, homes.runs(machine.folder, identity.id, repository_id).sequence)
        for identity in homes.known(machine.folder)
    ]
    found = []
    for name in (None, *machine.settings.remotes):
        location, state = machine.location(name), load(machine, name, repository_id)
        behind = sum(
            max(0, sequence - max(state.sequences.get(w, 0) for w in (home.writer, home.adopted)))
            for home, sequence in made
        )
        found.append(
            Copy(
                name=name,
                url=location.url,
                pushed_at=state.pushed_at,
                same_disk=name is not None and shares_a_disk(machine, location.url),
                is_bucket=location.is_s3,
                writers=frozenset(state.sequences),
                behind=behind if name else 0,
                error=(state.error or None) if name or location.lock_days else None,
                verified_at=state.verified_at,
                drilled_at=state.drilled_at,
                damage=state.damage,
                # Once there is a remote, no drill reads the main repository, so none could pass.
                drill_error=state.drill_error if name or not machine.settings.remotes else "",
                locked_until=state.locked_until if location.lock_days else None,
            )
        )
    return found


def missing_snapshots(
    machine: Machine, repository: Repository, remote: str | None = None
) -> list[str]:
    """The ids of snapshots that went, or stopped counting, though Ark did not remove them."""
    before = seen.recall(machine, remote, repository)
    if seen.missing_snapshots(repository, before):
        # A backup or a prune may have run since the listing.
        repository.refresh("records", "snapshots")
        if missing := seen.missing_snapshots(repository, before, settle=True):
            return sorted(missing)
    seen.note(machine, remote, repository)
    return []
