"""Push to each remote, and pull from one."""

from __future__ import annotations

from contextlib import suppress

import msgspec

from ark import debug
from ark.copies import copy_status, expected_objects, remotes
from ark.copies.key_objects import delete_revoked
from ark.copies.object_lock import extend_locks
from ark.copies.transfer import Copied, transfer
from ark.errors import ArkError, Busy, NoRepository, StoreError, Unreachable
from ark.machine import homes
from ark.machine.copy import Copy, all_copies
from ark.machine.opener import Opener
from ark.progress import SILENT, Progress
from ark.prune.spent_records import stale_indexes
from ark.repository import erases
from ark.repository.records import Bad
from ark.repository.repo import Repository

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


def push_all(
    opener: Opener, progress: Progress = SILENT, *, despite_erase: bool = False
) -> list[Pushed]:
    """Push to each remote, and renew the main repository's locks. No failure stops the rest."""
    results = [push(c, progress, despite_erase=despite_erase) for c in all_copies(opener)[1:]]
    copy, main = Copy(opener), opener.open()
    expected_objects.note(copy, main)
    if copy.location.lock_days:
        try:
            locked_until, error = extend_locks(copy, main, progress), ""
        except ArkError as failure:
            locked_until, error = None, str(failure)
            results.append(Pushed(None, error=error))
        with copy_status.edit(copy, main.key.repository_id) as state:
            state.locked_until, state.error = locked_until or state.locked_until, error
    return results


def push(copy: Copy, progress: Progress = SILENT, *, despite_erase: bool = False) -> Pushed:
    """Push to one remote. This raises only where the main repository does not open."""
    main, name = copy.opener.open(), copy.name
    repository_id, copied = main.key.repository_id, Copied()
    lock = copy.state_name("push", repository_id)
    try:
        with (
            copy.opener.folder.lock(lock, BUSY_SECONDS, f"Another push to {name} is under way."),
            remotes.open_remote(copy, main) as remote,
        ):
            if despite_erase:
                erases.accept(main, erases.missed(main, remote))
            with copy_status.edit(copy, repository_id) as state:
                state.unerased |= {r.mark: r.what for r in erases.missed(remote, main)}
            try:
                copied = _send(copy, main, remote, progress)
            except ArkError as failure:
                # Even when nothing more fits there, what is there must stay locked.
                if not isinstance(failure, Unreachable):
                    with suppress(ArkError):
                        _settle(copy, remote, progress)
                raise
            _settle(copy, remote, progress)
        error = copied.error
    except Busy as busy:
        return Pushed(name, error=str(busy))
    except ArkError as failure:
        error = str(failure)
    with copy_status.edit(copy, repository_id) as state:
        state.error = error or ""
        state.pushed_at = state.pushed_at if error else main.now()
    debug.log("push", snapshots=copied.snapshots, bytes=copied.stored_bytes, failed=bool(error))
    return Pushed(name, copied.snapshots, copied.stored_bytes, error)


def _send(copy: Copy, main: Repository, remote: Repository, progress: Progress) -> Copied:
    before = copy.load("stock", _Stock, main.key.repository_id)
    bad_records = {record.id for record in remote.ledger.records(Bad)}
    whole = before.packs <= remote.listed.keys() and bad_records <= before.bad_records
    thorough, unerased = not (whole and before.packs), erases.unerased_homes(main, remote)
    copied = transfer(main, remote, progress, thorough=thorough, unerased=unerased)
    if copied.stored_bytes:
        for group in stale_indexes(remote, (), lasting=True):  # a push removes no old one
            remote.put_index(group)
    if not copy.location.no_delete:
        with suppress(StoreError):  # `ark key remove` and `ark key list` say what is left
            delete_revoked(remote)
    with copy.edit("stock", _Stock, main.key.repository_id) as stock:
        stock.packs, stock.bad_records = {stat.name for stat in remote.stats("packs")}, bad_records
    return copied


def _settle(copy: Copy, remote: Repository, progress: Progress) -> None:
    expected_objects.note(copy, remote)
    snapshots = sorted((saved.snapshot for saved in remote.ledger.kept()), key=lambda s: s.sequence)
    with copy_status.edit(copy, remote.key.repository_id) as state:
        state.sequences = {snapshot.writer: snapshot.sequence for snapshot in snapshots}
    if copy.location.lock_days:
        locked_until = extend_locks(copy, remote, progress)
        with copy_status.edit(copy, remote.key.repository_id) as state:
            state.locked_until = locked_until


def main_is_gone(opener: Opener) -> bool:
    return not remotes.listing_or_nothing(Copy(opener).store())


def pull(
    copy: Copy, progress: Progress = SILENT, *, create: bool = False, despite_erase: bool = False
) -> Copied:
    """With `create`, a main repository that has vanished or never was is made from the remote."""
    opener, folder = copy.opener, copy.opener.folder
    opener.config.check_apart()
    remote, own = copy.open(join=True), Copy(opener)
    # Only this machine's own note tells of an erase that was cut short, or whose copy is gone.
    is_unerased = not despite_erase and copy_status.load(copy, remote.key.repository_id).unerased
    try:
        main, create = own.open(join=True), False
    except NoRepository:
        if not create:
            raise
        own.forget_state(remote.key.repository_id)
        remotes.start_copy(remote, own.store())
        opener.remember(own.location, remote.key)
        main = own.open()
    unerased = set() if despite_erase else erases.unerased_homes(remote, main)
    unerased |= {snapshot.home for snapshot in remote.snapshots.values() if is_unerased}
    copied = transfer(remote, main, progress, thorough=True, unerased=unerased)
    if despite_erase:  # The user has given that erase up, so nothing should go on asking for it.
        with suppress(StoreError):
            erases.accept(remote, erases.missed(remote, main))
        with copy_status.edit(copy, remote.key.repository_id) as state:
            state.unerased = {}
    for identity in homes.known(folder) if create else ():
        head = homes.runs(folder, identity.id, main.key.repository_id).head
        if head and head not in main.ledger.saved:
            # Another remote may hold the lost snapshots, and no sequence number is used twice.
            homes.change_writer(folder, identity)
    expected_objects.note(copy, remote)
    expected_objects.note(own, main)
    return copied
