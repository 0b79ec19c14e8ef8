"""The answer of `ark stats`. Nothing here adds an object to a repository, or deletes one."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ark.errors import ArkError
from ark.history.chain import History
from ark.machine.copy import Copy, all_copies, remote_option
from ark.progress import Progress
from ark.prune.run import PruneOptions, foresee, plan_prune, target_of
from ark.repository import model
from ark.repository.repo import Repository
from ark.store.registry import backend
from ark.usage.breakdown import FileUsage, PieceUsage, Shares, StoredIndex, break_down
from ark.usage.growth import Growth, growth_of
from ark.usage.price import Price
from ark.usage.tally import Tally, total_bytes

T = TypeVar("T")
MAIN = "main"  # what the main repository is called among the copies


class CopyUsage(msgspec.Struct, frozen=True):
    """A figure that could not be found out is None, and never 0."""

    name: str
    is_main: bool
    url: str
    error: str | None = None  # why the copy could not be opened
    stored_bytes: int | None = None
    snapshots: int | None = None  # the kept ones, of all homes
    keeps_old_versions: bool | None = None  # These take space that `stored_bytes` leaves out.
    growth: Growth | None = None
    monthly_cost: float | None = None


class NextPrune(msgspec.Struct, frozen=True):
    """What a prune would do now. The sizes are named as in `ark prune --json`."""

    freed_bytes: int
    repacked_bytes: int  # copied out of old packs, and so held twice until those go
    waiting_bytes: int  # in old packs, for the prune of a day later
    unfreed_bytes: int
    snapshots_forgotten: int
    notes: list[str]


class Stats(msgspec.Struct, frozen=True):
    copies: list[CopyUsage]
    price: Price | None
    problems: list[str]
    # All that follows is about one copy, and one home in it.
    remote: str | None
    home: str | None = None
    shares: Shares | None = None
    pieces: list[PieceUsage] = []
    largest: list[FileUsage] = []
    most_changed: list[FileUsage] = []
    stored_indexes: list[StoredIndex] = []
    next_prune: NextPrune | None = None

    @property
    def examined(self) -> CopyUsage:
        wanted = self.remote or MAIN, self.remote is None
        return next(copy for copy in self.copies if (copy.name, copy.is_main) == wanted)


def gather(
    examined: Copy, history: History | ArkError, price: Price | None, progress: Progress
) -> Stats:
    """Measure every copy, and look into the `examined` one.

    `history` is that of a home in the examined copy, or the reason why that copy does not open.
    What cannot be measured becomes a problem, and the rest is still reported.
    """
    survey = _Survey(examined, price)
    if isinstance(history, ArkError):
        return Stats(survey.copies(progress, history), price, survey.problems, examined.name)

    # The plan lists the store afresh, so it comes first and all figures share its listing.
    next_prune = survey.attempt(
        "what a prune frees", examined, lambda: _foresee(examined, progress)
    )
    progress.stage("Adding up")
    found = survey.attempt("what takes the space", examined, lambda: break_down(history))
    copies = survey.copies(progress)
    home = history.listed[0].snapshot.home_name if history.listed else None
    stats = Stats(copies, price, survey.problems, examined.name, home, next_prune=next_prune)
    return replace(stats, **msgspec.structs.asdict(found)) if found else stats


def _foresee(copy: Copy, progress: Progress) -> NextPrune:
    """Plan as the daemon does, which leaves a shorter policy waiting for the user."""
    options = PruneOptions(dry_run=True)
    plan = plan_prune(target_of(copy), copy.opener.config.now(), options, progress)
    outcome = foresee(plan)
    notes = [*outcome.notes, *outcome.problems]
    if plan.shorter:
        command = f"ark prune --dry-run{remote_option(copy.name)}"
        notes.append(f"A shorter policy waits for you, and is not counted here. See: {command}")
    sizes = outcome.freed_bytes, outcome.repacked_bytes, outcome.waiting_bytes
    return NextPrune(*sizes, outcome.unfreed_bytes, len(outcome.forgotten), notes)


class _Survey:
    """Measures the copies, and collects the problems that come up."""

    def __init__(self, examined: Copy, price: Price | None) -> None:
        self._examined, self._price = examined, price
        self._growth: dict[frozenset[bytes], Growth | None] = {}  # by a copy's snapshots
        self.problems: list[str] = []

    def attempt(self, what: str, copy: Copy, find: Callable[[], T]) -> T | None:
        try:
            return find()
        except ArkError as error:
            self.problems.append(f"Ark cannot tell {what} in {copy.title}. {error}")
            return None

    def copies(self, progress: Progress, failure: ArkError | None = None) -> list[CopyUsage]:
        """With `failure`, the examined copy has failed to open, and is not tried again."""
        found = []
        for copy in all_copies(self._examined.opener):
            progress.stage(f"Measuring {copy.title}")
            found.append(self._measure(copy, failure if copy.name == self._examined.name else None))
        return found

    def _measure(self, copy: Copy, failure: ArkError | None) -> CopyUsage:
        config = copy.opener.config
        url = config.settings.remotes[copy.name].url if copy.name else config.main_url
        usage = CopyUsage(copy.name or MAIN, copy.name is None, url)
        try:
            if failure:
                raise failure
            repository = copy.open()
        except ArkError as error:
            self.problems.append(f"The size of {copy.title} is unknown. {error}")
            return replace(usage, error=str(error))
        stored_bytes = total_bytes(repository)
        growth = self.attempt("the growth", copy, lambda: self._growth_of(repository))
        if unreadable := sorted(repository.unreadable):
            self.problems.append(
                f"{unreadable[0]} in {copy.title} cannot be read, so only the copy's size is"
                f" certain. Run: ark verify{remote_option(copy.name)}"
            )
        return replace(
            usage,
            stored_bytes=stored_bytes,
            snapshots=len(repository.ledger.kept()),
            keeps_old_versions=self.attempt(
                "whether old versions take space", copy, lambda: _keeps_old_versions(copy)
            ),
            growth=growth,
            monthly_cost=self._price.monthly_cost(stored_bytes) if self._price else None,
        )

    def _growth_of(self, repository: Repository) -> Growth | None:
        """Copies that hold the same snapshots have grown alike, so one walk serves them all."""
        opened = repository, *self._examined.opener.opened.values()
        nearest_first = sorted(opened, key=lambda each: each.is_remote)

        def read(chunk_id: bytes) -> bytes:
            holder = next((each for each in nearest_first if each.can_read(chunk_id)), repository)
            return holder.chunks.read_structure(chunk_id)

        snapshots = [saved.snapshot for saved in repository.ledger.saved.values() if saved.counts]
        if (held := frozenset(map(model.encode, snapshots))) not in self._growth:
            today = date.fromtimestamp(repository.now())
            self._growth[held] = growth_of(snapshots, Tally(repository, read), today)
        return self._growth[held]


def _keeps_old_versions(copy: Copy) -> bool:
    """Where the credentials may not ask the bucket, its newest object shows the answer."""
    kind = backend(copy.location)
    versioned, locked = kind.protection()
    if versioned is None and not locked:
        return kind.has_version(max(copy.open().listed.values(), key=lambda s: s.modified).name)
    return bool(versioned or locked)
