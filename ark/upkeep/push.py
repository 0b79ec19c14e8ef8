"""Push to each remote, and pull from one."""

from __future__ import annotations

import time
from contextlib import suppress

import msgspec

from ark.errors import ArkError, Busy, NoRepository, StoreError, Unreachable
from ark.machine import homes
from ark.machine.machine import Machine
from ark.progress import SILENT, Progress
from ark.repository.records import Bad
from ark.repository.repo import Repository
from ark.upkeep import health, remotes, seen
from ark.upkeep.copy import Copied, copy
from ark.upkeep.keys import delete_revoked
from ark.upkeep.locks import extend_locks
from ark.upkeep.tidying import stale_indexes

BUSY_SECONDS = 30


class Pushed(msgspec.Struct, frozen=True):
    remote: str | None  # None where the locks of the main repository could not be extended
    snapshots: int = 0
    stored_bytes: int = 0
    error: str | None = None


class _Stock(msgspec.Struct):
    """What the remote held after the last push. If any has gone, the next looks at every chunk."""

    packs: set[str] = set()
    bad_records: set[str] = set()


def push_all(machine: Machine, progress: Progress = SILENT) -> list[Pushed]:
    """One result for each remote. One remote's failure does not stop the others."""
    results = [push(machine, name, progress) for name in machine.settings.remotes]
    main = machine.open()
    seen.note(machine, None, main)
    if machine.location().lock_days:
        try:
            locked_until, error = extend_locks(machine, None, main, progress), ""
        except ArkError as failure:
            locked_until, error = None, str(failure)
            results.append(Pushed(None, error=error))
        with health.edit(machine, None, main.key.repository_id) as state:
            state.locked_until, state.error = locked_until or state.locked_until, error
    return results


def push(machine: Machine, name: str, progress: Progress = SILENT) -> Pushed:
    """Raises only where there is no such remote, or the main repository does not open."""
    machine.location(name)
    main = machine.open()
    repository_id = main.key.repository_id
    lock = seen.state_name("push", machine, name, repository_id)
    copied = Copied()
    try:
        with (
            machine.folder.lock(lock, BUSY_SECONDS, f"Another push to {name} is under way."),
            remotes.open_remote(machine, name, main) as remote,
        ):
            try:
                copied = _send(machine, name, main, remote, progress)
            except ArkError as failure:
                # Even when nothing more fits there, what is there must stay locked.
                if not isinstance(failure, Unreachable):
                    with suppress(ArkError):
                        _settle(machine, name, remote, progress)
                raise
            _settle(machine, name, remote, progress)
        error = copied.error
    except Busy as busy:
        return Pushed(name, error=str(busy))
    except ArkError as failure:
        error = str(failure)
    with health.edit(machine, name, repository_id) as state:
        state.error = error or ""
        state.pushed_at = state.pushed_at if error else time.time()
    return Pushed(name, copied.snapshots, copied.stored_bytes, error)


def _send(
    machine: Machine, name: str, main: Repository, remote: Repository, progress: Progress
) -> Copied:
    state = seen.state_name("stock", machine, name, main.key.repository_id)
    before = machine.folder.load(state, _Stock)
    bad_records = {record.id for record in remote.ledger.records(Bad)}
    whole = before.packs <= remote.listed.keys() and bad_records <= before.bad_records
    copied = copy(main, remote, progress, thorough=not (whole and before.packs))
    if copied.stored_bytes:
        for group in stale_indexes(remote, (), lasting=True):  # a push removes no old one
            remote.put_index(group)
    if not machine.location(name).no_delete:
        with suppress(StoreError):  # `ark key remove` and `ark key list` say what is left
            delete_revoked(remote)
    with machine.folder.edit(state, _Stock) as stock:
        stock.packs, stock.bad_records = {stat.name for stat in remote.stats("packs")}, bad_records
    return copied


def _settle(machine: Machine, name: str, remote: Repository, progress: Progress) -> None:
    seen.note(machine, name, remote)
    snapshots = sorted((saved.snapshot for saved in remote.ledger.kept()), key=lambda s: s.sequence)
    with health.edit(machine, name, remote.key.repository_id) as state:
        state.sequences = {snapshot.writer: snapshot.sequence for snapshot in snapshots}
    if machine.location(name).lock_days:
        locked_until = extend_locks(machine, name, remote, progress)
        with health.edit(machine, name, remote.key.repository_id) as state:
            state.locked_until = locked_until


def main_is_gone(machine: Machine) -> bool:
    return not remotes.listing_or_nothing(machine.open_store(machine.location()))


def pull(
    machine: Machine, name: str, progress: Progress = SILENT, *, create: bool = False
) -> Copied:
    """With `create`, a main repository that has vanished or never was is made from the remote."""
    machine.check_apart()
    remote = machine.open(name, join=True)
    try:
        main, create = machine.open(join=True), False
    except NoRepository:
        if not create:
            raise
        location = machine.location()
        remotes.forget_state(machine, None, remote.key.repository_id)
        remotes.start_copy(remote, machine.open_store(location))
        machine.remember(location, remote.key)
        main = machine.open()
    copied = copy(remote, main, progress, thorough=True)
    for identity in homes.known(machine.folder) if create else ():
        head = homes.runs(machine.folder, identity.id, main.key.repository_id).head
        if head and head not in main.ledger.saved:
            # Another remote may hold the lost snapshots, and no sequence number is used twice.
            homes.change_writer(machine.folder, identity)
    seen.note(machine, name, remote)
    seen.note(machine, None, main)
    return copied
