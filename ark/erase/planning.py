"""Planning an erase, by a search of every copy and of the live homes. This changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ark.copies import copy_status
from ark.erase import live, remaining
from ark.erase.remaining import AGAIN, Remaining, once_mended
from ark.erase.subject import Found, Subject
from ark.erase.survey import Surveyor
from ark.errors import ArkError, UsageError
from ark.hermes.home import Home
from ark.machine import homes
from ark.machine.copy import Copy, all_copies
from ark.machine.machine import Machine
from ark.machine.opener import Opener
from ark.progress import Progress
from ark.repository import erases
from ark.repository.model import show
from ark.repository.records import Erase
from ark.repository.repo import Repository
from ark.text import to_os


class Target(msgspec.Struct):
    """One repository to erase from."""

    where: str
    copy: Copy | None  # None for the local safety repository
    repository: Repository | None = None
    found: Found | None = None
    why_not: str = ""  # Where the erase leaves it alone, this says why and what to do.

    @contextmanager
    def left_alone_on_error(self) -> Iterator[None]:
        """Trouble in one copy must not keep the erase from the others."""
        try:
            yield
        except UsageError:
            raise
        except ArkError as error:
            self.why_not = once_mended(error)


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
        found = ((t.where, t.found) for t in self.targets if t.found)
        stuck = (each for row in found for each in remaining.stuck(self.subject, *row))
        return [*stuck, *self.beyond_reach()]

    def beyond_reach(self) -> list[Remaining]:
        """List what remains in the places that this erase does not write to."""
        twins = sorted({place for found in self.findings for place in found.twins})
        left = [Remaining(t.where, t.why_not) for t in self.targets if t.why_not]
        left += [*remaining.passed_over(self.subject), *remaining.twins(self.subject, twins)]
        for home, held in self.lives.items():
            left += remaining.in_home(self.subject, held, is_own=home == self.subject.own_home)
        return left


def open_targets(opener: Opener) -> list[Target]:
    """Open every copy. This raises the main repository's error only if no copy opens."""
    targets, errors = [], []
    for copy in all_copies(opener):
        target = Target(copy.title, copy)
        try:
            target.repository = copy.open()
        except ArkError as error:
            target.why_not = once_mended(error)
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
    machine: Machine, targets: list[Target], subject: Subject, only: str | None, progress: Progress
) -> ErasePlan:
    """With `only`, a copy that holds the subject is left alone unless it is that remote."""
    surveyor, opened = Surveyor(subject, progress), repositories(targets)
    for target in targets:
        if target.repository and not target.why_not:
            with target.left_alone_on_error():
                target.found = surveyor.survey(target.repository)
        is_other = only and target.copy and target.copy.name != only
        if is_other and target.found and not target.found.is_empty:
            target.found, target.why_not = None, f"It has this too. Without --remote, {AGAIN}."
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
