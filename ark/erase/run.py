"""Carrying an erase out in each copy that can be reached, and in Ark's own folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress

import msgspec
from msgspec.structs import replace

from ark import debug, disk
from ark.copies import copy_status, expected_objects
from ark.erase import remaining
from ark.erase.databases import Scrubber
from ark.erase.masks import masked
from ark.erase.planning import ErasePlan, Target
from ark.erase.remaining import AGAIN, Remaining, once_mended
from ark.erase.replacing import Replacer
from ark.erase.subject import Found, Subject
from ark.erase.survey import only_by_path
from ark.errors import ArkError, UsageError
from ark.machine import homes
from ark.machine.machine import Machine
from ark.progress import Progress
from ark.prune.deletion import Limits, limits_of
from ark.repository.crypto import fresh_id
from ark.repository.records import Erase
from ark.text import HOUR


class Erased(msgspec.Struct):
    snapshots: list[str] = []  # the ids of those that were written again, in any copy
    proven: list[str] = []  # the repositories in which a search afterwards found nothing
    remaining: list[Remaining] = []


def apply_erase(machine: Machine, plan: ErasePlan, progress: Progress) -> Erased:
    """Carry the plan out. Trouble in one copy stops the work there, and in no other."""
    subject, folder, done = plan.subject, machine.config.folder, Erased()
    scrubber = Scrubber(subject, folder.scratch, progress)
    with _other_work_paused(machine, plan, progress):
        for copy in filter(None, (target.copy for target in plan.targets)):
            with suppress(UsageError), copy_status.edit(copy, plan.repository_id) as state:
                state.unerased[subject.mark] = subject.what
        for target in plan.targets:
            if target.repository and not target.why_not:
                replacer = Replacer(target.repository, plan.surveyor, scrubber, progress)
                try:
                    left = list(_erase_in(machine, target, plan, replacer, scrubber))
                except (ArkError, OSError) as error:
                    why = f"The erase stopped there, and nothing else is lost. {once_mended(error)}"
                    left = [Remaining(target.where, why)]
                done.snapshots = sorted({*done.snapshots, *replacer.rewritten})
                if not (left or subject.passed_over):
                    done.proven.append(target.where)
                done.remaining += left
        _clear_own_folder(machine, plan)
    done.remaining += plan.beyond_reach()
    debug.log("erase", snapshots=len(done.snapshots), remaining=len(done.remaining))
    return done


def _other_work_paused(machine: Machine, plan: ErasePlan, progress: Progress) -> ExitStack:
    """This only saves work. Checkpoints go on, and the steps are safe beside any other run."""
    config = machine.config
    progress.stage("Waiting for other work")
    with ExitStack() as locks:
        locks.enter_context(config.folder.lock("erase", 5, "Another erase is under way."))
        for purpose in ("restore", "backup"):
            locks.enter_context(config.home_lock(purpose, HOUR))
        for target in plan.targets:
            if target.copy and target.copy.name and not target.why_not:
                name = target.copy.state_name("push", plan.repository_id)
                locks.enter_context(config.folder.lock(name, HOUR, "A push is under way."))
        return locks.pop_all()


def _erase_in(
    machine: Machine, target: Target, plan: ErasePlan, replacer: Replacer, scrubber: Scrubber
) -> Iterator[Remaining]:
    repository, copy, where = target.repository, target.copy, target.where
    assert repository
    limits = limits_of(repository, copy.location) if copy else Limits()

    def write_records() -> None:
        for planned in plan.records if copy else ():
            unclean = tuple(
                place for place in planned.databases if place in scrubber.with_leftovers
            )
            repository.put_record(record := replace(planned, id=fresh_id(), unclean=unclean))
            if copy and not copy.name:
                _tell_backups(machine, plan, record)

    found = replacer.run(write_records, deletes=limits.deletes, may_be_empty=copy is None)
    if copy:
        expected_objects.note(copy, repository)
    yield from _still_found(plan.subject, where, found, scrubber)
    is_refused = not limits.deletes or bool(replacer.deleter.refused)
    if is_refused:
        yield remaining.undeletable(where)
    elif not replacer.is_purged or found.records or found.unused_chunks:
        yield Remaining(where, f"Another Ark kept writing there. When it has finished, {AGAIN}.")
        return
    elif copy:
        deleted = replacer.deleter.deleted
        versions = remaining.old_versions(where, copy.location, repository, limits, deleted)
        yield from filter(None, [versions])
    if copy and not found.snapshots:
        with copy_status.edit(copy, plan.repository_id) as state:
            state.unerased.pop(plan.subject.mark, None)


def _still_found(subject: Subject, where: str, found: Found, scrubber: Scrubber) -> list[Remaining]:
    home = min(found.homes, default=subject.home)
    failed = {
        place: only_by_path(subject, place, home, f"Ark cannot edit this database: {error}.")
        for place, error in scrubber.failed.items()
        if place in found.databases
    }
    left = list(remaining.stuck(subject, where, replace(found, stuck=found.stuck | failed)))
    if found.snapshots and not failed:
        why = f"Backups keep saving it again. Remove it from the home, and {AGAIN}."
        left.append(Remaining(where, why))
    return left


def _tell_backups(machine: Machine, plan: ErasePlan, record: Erase) -> None:
    """A backup that listed the repository before the erase then knows to list it again."""
    folder = machine.config.folder
    if any(identity.id == record.home for identity in homes.known(folder)):
        with homes.edit_runs(folder, record.home, plan.repository_id) as runs:
            runs.erase = record.id


def _clear_own_folder(machine: Machine, plan: ErasePlan) -> None:
    """Delete the cache, and mask the text in Ark's notes and in the daemon's log."""
    folder = machine.config.folder
    machine.opener.close()  # A repository writes to the cache as it closes.
    disk.remove_tree(folder.cache / plan.repository_id)
    disk.clear_scratch(folder.scratch, older_than_seconds=0)
    if plan.subject.is_text and (masker := plan.subject.masker):
        for identity in homes.known(folder):
            with homes.edit_runs(folder, identity.id, plan.repository_id) as runs:
                for name in ("problems", "skipped", "not_covered", "excluded", "error"):
                    setattr(runs, name, masked(getattr(runs, name), masker, {}))
        for path in folder.data.glob("*.log*"):
            # It is changed in place, since the daemon has its log open.
            with suppress(FileNotFoundError), path.open("r+b") as file:
                if (clean := masker.mask(data := file.read())) != data:
                    file.seek(0)
                    file.write(clean)
