"""Erase: search every copy and the live home, and then rewrite each copy that can be reached."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ark import debug, disk
from ark.copies import copy_status, expected_objects
from ark.erase import live, remaining
from ark.erase.databases import Scrubber
from ark.erase.masks import masked
from ark.erase.remaining import AGAIN, Remaining
from ark.erase.replacing import Replacer
from ark.erase.subject import Found, Subject
from ark.erase.survey import Survey, Surveyor, only_by_path
from ark.errors import ArkError, UsageError
from ark.hermes.home import Home
from ark.machine import homes
from ark.machine.copy import Copy, all_copies
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.progress import Progress
from ark.prune.deletion import Limits, limits_of
from ark.repository import erases
from ark.repository.crypto import fresh_id
from ark.repository.model import show
from ark.repository.records import Erase
from ark.repository.repo import Repository
from ark.text import HOUR, to_os


class Target(msgspec.Struct):
    """One repository to erase from."""

    where: str
    copy: Copy | None  # None for the local safety repository
    repository: Repository | None = None
    found: Found | None = None
    error: str = ""  # why it could not be opened or searched


class ErasePlan(msgspec.Struct, frozen=True):
    subject: Subject
    repository_id: str
    targets: list[Target]
    surveyor: Surveyor
    lives: dict[str, live.Live]  # by the id of each home on this machine that was searched
    records: list[Erase]
    is_repeated: bool  # The same erase was begun before, and may not have got through.
    has_new_leftovers: bool  # A live database has some that backups would still save.

    @property
    def findings(self) -> list[Found]:
        return [target.found for target in self.targets if target.found]

    @property
    def is_found(self) -> bool:
        return not all(found.is_empty for found in self.findings)

    @property
    def has_work(self) -> bool:
        return self.is_found or self.is_repeated or self.has_new_leftovers

    def foreseen(self) -> list[Remaining]:
        """List all that is known beforehand to remain."""
        stuck = (
            r
            for t in self.targets
            if t.found
            for r in remaining.stuck(self.subject, t.where, t.found.stuck)
        )
        return [*stuck, *self.beyond_reach()]

    def beyond_reach(self) -> list[Remaining]:
        """List what remains in the places that this erase does not write to."""
        unreached = (t for t in self.targets if t.error)
        twins = sorted({place for found in self.findings for place in found.twins})
        left = [Remaining(t.where, f"{t.error} Once that is mended, {AGAIN}.") for t in unreached]
        left += [*remaining.passed_over(self.subject), *remaining.twins(self.subject, twins)]
        for home, held in self.lives.items():
            left += remaining.in_home(self.subject, held, is_own=home == self.subject.own_home)
        return left


class Erased(msgspec.Struct):
    snapshots: list[str] = []  # the ids of those that were written again, in any copy
    proven: list[str] = []  # the repositories in which a search afterwards found nothing
    remaining: list[Remaining] = []


def open_targets(opener: Opener) -> list[Target]:
    """Open every copy. This raises the main repository's error only if no copy opens."""
    targets, errors = [], []
    for copy in all_copies(opener):
        target = Target(copy.title, copy)
        try:
            target.repository = copy.open()
        except ArkError as error:
            target.error = str(error)
            errors.append(error)
        targets.append(target)
    if not (opened := repositories(targets)):
        raise errors[0]
    if local := opener.local_safety(opened[0].key):
        targets.append(Target("this machine's safety snapshots", None, local))
    return targets


def repositories(targets: Sequence[Target]) -> list[Repository]:
    return [target.repository for target in targets if target.repository]


def plan_erase(
    machine: Machine, targets: list[Target], subject: Subject, progress: Progress
) -> ErasePlan:
    """Plan an erase. This changes nothing."""
    surveyor, opened = Surveyor(subject, progress), repositories(targets)
    for target in targets:
        try:
            if target.repository:
                target.found = surveyor.survey(target.repository).found
        except UsageError:
            raise
        except ArkError as error:
            target.error = str(error)
    progress.stage("Searching the home")
    lives = dict(_search_homes(machine, subject, targets))

    repository_id = opened[0].key.repository_id
    states = (copy_status.load(t.copy, repository_id) for t in targets if t.copy)
    marks = {mark for repository in opened for _, mark in erases.latest(repository)}
    marks.update(mark for state in states for mark in state.unerased)
    scrubbed = {home: erases.scrubbed_databases(opened[0], home) for home in lives}
    return ErasePlan(
        subject,
        repository_id,
        targets,
        surveyor,
        lives,
        list(_records(subject, targets, lives)),
        is_repeated=subject.mark in marks,
        has_new_leftovers=any(held.databases - scrubbed[home] for home, held in lives.items()),
    )


def _search_homes(
    machine: Machine, subject: Subject, targets: Sequence[Target]
) -> Iterator[tuple[str, live.Live]]:
    config = machine.config
    known = {each.id: Home(Path(to_os(each.path))) for each in homes.known(config.folder)}
    snapshots = [s for repository in repositories(targets) for s in repository.snapshots.values()]
    for home_id, home in known.items():
        if subject.is_text:
            roots = {root for s in snapshots if s.home == home_id for root in s.roots}
            yield home_id, live.search_home(config, home, subject, {"", *roots})
        elif home_id == subject.home:
            removed = {place for t in targets if t.found for place in t.found.removed}
            yield home_id, live.search_home(config, home, subject, removed)


def _records(
    subject: Subject, targets: Sequence[Target], lives: Mapping[str, live.Live]
) -> Iterator[Erase]:
    """Plan a record for each home that the erase concerns.

    A run that finishes an earlier one keeps its round, so that the finished copies stay so. The
    round rises only where the subject has come back into a copy that was finished.
    """
    searched = [(t.found, erases.latest(t.repository)) for t in targets if t.repository and t.found]
    concerned = {subject.home, *(home for home, held in lives.items() if held.databases)}
    databases = set(subject.chats).union(*(held.databases for held in lives.values()))
    for found, known in searched:
        concerned |= found.homes | {home for home, mark in known if mark == subject.mark}
        databases.update(found.databases)
    places = tuple(sorted(place for place in databases if subject.shown(place) == show(place)))
    for home in sorted(concerned):
        rounds = [
            known[home, subject.mark].round + (1 if home in found.homes else 0)
            for found, known in searched
            if (home, subject.mark) in known
        ]
        number = max(rounds, default=1)
        yield Erase(home=home, mark=subject.mark, round=number, what=subject.what, databases=places)


def apply_erase(machine: Machine, plan: ErasePlan, progress: Progress) -> Erased:
    """Carry the plan out. Trouble in one copy stops the work there, and in no other."""
    subject, folder, done = plan.subject, machine.config.folder, Erased()
    scrubber = Scrubber(subject, folder.scratch, progress)
    with _other_work_paused(machine, plan, progress):
        for copy in filter(None, (target.copy for target in plan.targets)):
            with suppress(UsageError), copy_status.edit(copy, plan.repository_id) as state:
                state.unerased[subject.mark] = subject.what
        for target in plan.targets:
            if target.repository and not target.error:
                replacer = Replacer(target.repository, plan.surveyor, scrubber, progress)
                try:
                    left = list(_erase_in(machine, target, plan, replacer, scrubber))
                except (ArkError, OSError) as error:
                    why = f"The erase stopped there, and nothing else is lost. {error}"
                    left = [Remaining(target.where, f"{why} Once that is mended, {AGAIN}.")]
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
            if target.copy and target.copy.name and not target.error:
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

    survey = replacer.run(write_records, deletes=limits.deletes, may_be_empty=copy is None)
    if copy:
        expected_objects.note(copy, repository)
    yield from _still_found(plan.subject, where, survey, scrubber)
    is_refused = not limits.deletes or bool(replacer.deleter.refused)
    if is_refused:
        yield remaining.undeletable(where)
    elif not replacer.is_purged or survey.found.records or survey.found.unused_chunks:
        yield Remaining(where, f"Another Ark kept writing there. When it has finished, {AGAIN}.")
        return
    elif copy:
        deleted = replacer.deleter.deleted
        versions = remaining.old_versions(where, copy.location, repository, limits, deleted)
        yield from filter(None, [versions])
    if copy and not survey.found.snapshots:
        with copy_status.edit(copy, plan.repository_id) as state:
            state.unerased.pop(plan.subject.mark, None)


def _still_found(
    subject: Subject, where: str, survey: Survey, scrubber: Scrubber
) -> Iterator[Remaining]:
    home = min(survey.found.homes, default=subject.home)
    failed = {
        place: only_by_path(subject, place, home, f"Ark cannot edit this database: {error}.")
        for place, error in scrubber.failed.items()
        if place in survey.found.databases
    }
    yield from remaining.stuck(subject, where, survey.found.stuck | failed)
    if survey.found.snapshots and not failed:
        why = f"Backups keep saving it again. Remove it from the home, and {AGAIN}."
        yield Remaining(where, why)
    elif survey.is_elsewhere:
        yield Remaining(
            where,
            "It is still where Ark cannot change it: in the schema of a database, or in the"
            " settings, host or path that a snapshot records.",
        )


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
