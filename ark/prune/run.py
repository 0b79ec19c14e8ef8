"""Prune: retention, then the collector. It builds a plan, then applies it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ark import debug
from ark.errors import ArkError, Damaged, ErasedMeanwhile, StoreFull, UsageError
from ark.machine import homes
from ark.machine.copy import Copy
from ark.machine.opener import Opener
from ark.machine.settings import Policy
from ark.progress import SILENT, Progress
from ark.prune import collector, preconditions, repacking, retention, spent_records, trash
from ark.prune.deletion import Deleter, Limits, limits_of, refused
from ark.prune.expiry import expiries
from ark.prune.policy import Binding
from ark.repository.commit import ChunksLost, record_bad_chunks
from ark.repository.ledger import Saved
from ark.repository.needs import Needs, first_to_need
from ark.repository.records import Confirm, Expire, Retire
from ark.repository.repo import Repository
from ark.store.base import Location
from ark.store.registry import sweep
from ark.text import size


class PruneTarget(msgspec.Struct, frozen=True):
    """A repository to prune, and what this machine knows beyond it."""

    repository: Repository
    location: Location
    configured: Mapping[str, Policy] = {}  # by writer
    confirmed: Sequence[Confirm] = ()  # in the main repository
    is_local_safety: bool = False  # holds only safety snapshots, and in the end none


class PruneOptions(NamedTuple):
    skip_wait: bool = False
    purge: bool = False  # This skips the wait too.
    confirm: bool = False  # Plan as if the user had agreed to shorter policies.
    dry_run: bool = False


class PrunePlan(msgspec.Struct, frozen=True):
    target: PruneTarget
    now: float
    skip_wait: bool
    purge: bool
    settled: float  # what was stored by then, and is unused, belongs to no running backup
    kept: list[Saved]  # before this prune
    reasons: dict[str, str | None]
    shorter: list[Binding]  # policies that wait for the user
    confirm: list[Confirm]
    expire: list[Expire]
    forget: list[Saved]
    revive: list[Saved]
    expired: trash.Expired
    repack: repacking.Repack
    limits: Limits
    needs: Needs
    newest: frozenset[bytes]  # the structure of each newest snapshot
    idle: bool

    @property
    def retired_before(self) -> float:
        return math.inf if self.skip_wait else self.now - collector.RETIRED_SECONDS


class Pruned(msgspec.Struct):
    forgotten: list[str] = []
    deleted: list[str] = []
    packs_deleted: int = 0
    packs_retired: int = 0
    repacked_bytes: int = 0
    freed_bytes: int = 0  # less what was written in its place
    waiting_bytes: int = 0  # in retired packs, for a later prune
    unfreed_bytes: int = 0  # no longer needed, and kept by the store
    notes: list[str] = []
    problems: list[str] = []

    def add(self, other: Pruned) -> None:
        for name, value in msgspec.structs.asdict(other).items():
            setattr(self, name, getattr(self, name) + value)


def target_of(copy: Copy) -> PruneTarget:
    policy = copy.opener.config.settings.policy
    if policy.ambiguity:
        raise UsageError(policy.ambiguity)
    repository = copy.open()
    configured = {identity.writer: policy for identity in homes.known(copy.opener.folder)}
    confirmed: Sequence[Confirm] = ()
    if copy.name:
        with suppress(ArkError):  # Without these, the longer policy goes on applying.
            confirmed = copy.opener.open().ledger.records(Confirm)
    return PruneTarget(repository, copy.location, configured, confirmed)


def prune_local_safety(opener: Opener, plan: PrunePlan) -> Pruned:
    """Trouble there is a problem to report, and no reason to leave the main repository alone."""
    if (local := opener.local_safety(plan.target.repository.key)) is None:
        return Pruned()
    target = PruneTarget(local, Location(url=local.store.url), is_local_safety=True)
    try:
        return apply_prune(plan_prune(target, plan.now, PruneOptions(plan.skip_wait)))
    except ArkError as error:
        return Pruned(problems=[str(error)])


def plan_prune(
    target: PruneTarget, now: float, options: PruneOptions, progress: Progress = SILENT
) -> PrunePlan:
    """Plan a prune. This changes nothing."""
    preconditions.check_clock(target.repository, now)
    # A listing made while another collector moves a chunk can miss both of its packs.
    with suppress(preconditions.MissingData):
        return _plan(target, now, options, progress)
    return _plan(target, now, options, progress)


def _plan(target: PruneTarget, now: float, options: PruneOptions, progress: Progress) -> PrunePlan:
    repository, purge = target.repository, options.purge
    skip_wait = options.skip_wait or purge
    repository.refresh("records", "snapshots", "packs", "index")
    repository.load("meta", "data")
    preconditions.check_readable(repository)
    preconditions.check_none_vanished(repository)
    holds_data = bool(repository.snapshots or repository.stats("packs"))
    if holds_data and not repository.ledger.kept() and not target.is_local_safety:
        raise preconditions.no_snapshot(repository)

    stored = {record.id for record in repository.ledger.records(Confirm)}
    confirmations = [record for record in target.confirmed if record.id not in stored]
    decision = _decide(target, now, confirmations)
    shorter = [bound for bound in decision.bindings if bound.waits]
    if shorter and options.confirm:
        confirmations += [bound.confirmation(now) for bound in shorter]
        decision = _decide(target, now, confirmations)
    saved = list(repository.ledger.saved.values())
    forget = [s for s in saved if s.kept and decision.reasons[s.snapshot.id] is None]
    revive = [s for s in saved if trash.wrongly_trashed(s)]
    abandoned_seconds = -math.inf if skip_wait else trash.ABANDONED_SECONDS
    expired = trash.expired(repository, now, abandoned_seconds)

    progress.stage("Reading snapshots")
    staying = [s for s in saved if not expired.objects.issuperset(s.objects)]
    staying.sort(key=lambda s: (not s.kept, -s.snapshot.time))
    needs = Needs.strict(repository)
    needs.add_each(bound.head for bound in decision.bindings)
    newest = frozenset(needs.structure_chunks)
    preconditions.check_whole(repository, needs, [s.snapshot for s in staying if s.counts])
    needs.add_each(s.snapshot for s in staying)  # one that is not kept yet may still lack chunks

    expire = expiries(repository, decision.bindings, now)
    settled = now - abandoned_seconds
    repack = repacking.choose(repository, needs.chunks, settled, rewrite=True, purge=purge)
    idle = not (
        confirmations
        or expire
        or forget
        or revive
        or expired.objects
        or repack.dead
        or repack.moves
        or any(repository.ledger.records(Retire))
        or any(spent_records.spent_records(repository, now))
        or spent_records.superseded_indexes(repository)
        or spent_records.stale_indexes(repository, (), lasting=False)
    )
    limits = Limits()
    if not idle:
        preconditions.check_no_strangers(repository)
        limits = limits_of(repository, target.location, try_delete=not options.dry_run)
    if not limits.worth_rewriting:
        repack = repacking.choose(repository, needs.chunks, settled, rewrite=False)
    debug.log("prune", snapshots=len(saved), forget=len(forget), moves=len(repack.moves), idle=idle)
    return PrunePlan(
        target=target,
        now=now,
        skip_wait=skip_wait,
        purge=purge,
        settled=settled,
        kept=[s for s in saved if s.kept],
        reasons=decision.reasons,
        shorter=shorter,
        confirm=confirmations,
        expire=expire,
        forget=forget,
        revive=revive,
        expired=expired,
        repack=repack,
        limits=limits,
        needs=needs,
        newest=newest,
        idle=idle,
    )


def _decide(target: PruneTarget, now: float, confirmed: Sequence[Confirm]) -> retention.Retained:
    try:
        return retention.decide(target.repository, now, target.configured, confirmed)
    except Damaged as error:
        raise preconditions.missing_chunks(target.repository) from error


def foresee(plan: PrunePlan) -> Pruned:
    """What applying the plan should come to. The sizes leave out records and indexes."""
    repository, repack = plan.target.repository, plan.repack
    outcome = Pruned(forgotten=[saved.snapshot.id for saved in plan.forget])
    going: set[str] = set()
    if plan.limits.deletes:
        retiring = {*repack.dead, *repack.moves}
        for retire in collector.due(repository, plan.retired_before).values():
            going.update(name for name in retire.packs if name in repository.listed)
        going |= retiring if plan.skip_wait else set()
        outcome.deleted = [saved.snapshot.id for saved in plan.expired.trash]
        outcome.packs_retired, outcome.packs_deleted = len(retiring), len(going)
        outcome.repacked_bytes = repack.moved_bytes
        waiting = (retiring | repository.locator.retired) - going
        outcome.waiting_bytes = _bytes_of(repository, waiting)
    deleted_bytes = _bytes_of(repository, going | plan.expired.objects)
    _account(plan, plan.limits, outcome, deleted_bytes, outcome.repacked_bytes)
    return outcome


def apply_prune(plan: PrunePlan, progress: Progress = SILENT) -> Pruned:
    """Carry the plan out, and raise at the first doubt.

    Each step until then is complete in itself.
    """
    repository, limits = plan.target.repository, plan.limits
    outcome = Pruned(forgotten=[saved.snapshot.id for saved in plan.forget])
    if limits.deletes:
        sweep(repository.store)
    if plan.idle:
        return outcome
    listed_before, stored_before = set(repository.listed), repository.stored_bytes
    deleter = Deleter(repository)
    try:
        outcome.deleted = _retain(plan, deleter)
    except StoreFull:  # deleting retired packs takes no room, and may make some
        if limits.deletes:
            _collector(plan, deleter, progress).collect(plan.retired_before)
        if not deleter.deleted:
            raise
        outcome.deleted = _retain(plan, deleter)

    if limits.deletes:
        _collect(_with_survivors(plan), deleter, outcome, progress)
        spent_records.delete_spent_records(repository, plan.now, deleter)
        deleter.delete(spent_records.superseded_indexes(repository))
    if deleter.refused:
        limits = refused(plan.target.location)
    changed = [name for name in listed_before ^ repository.listed.keys() if name[:6] != "index/"]
    lasting = not limits.worth_rewriting
    for group in spent_records.stale_indexes(repository, changed, lasting=lasting):
        with suppress(StoreFull):  # an index only saves requests
            spent_records.renew_index(repository, group, deleter if limits.deletes else None)
    if deleter.refused:
        limits = refused(plan.target.location)

    outcome.packs_deleted = sum(name.startswith("packs/") for name in deleter.deleted)
    if limits.deletes:
        outcome.waiting_bytes = _bytes_of(repository, repository.locator.retired)
    written_bytes = repository.stored_bytes - stored_before
    _account(plan, limits, outcome, sum(deleter.deleted.values()), written_bytes)
    return outcome


def _retain(plan: PrunePlan, deleter: Deleter) -> list[str]:
    """Write retention's records and empty the trash. Return the ids of the deleted snapshots."""
    repository = plan.target.repository
    for record in (*plan.confirm, *plan.expire):
        repository.put_record(record)
    for saved in plan.revive:
        trash.undelete(repository, saved)
    if plan.forget:
        trash.forget(repository, plan.forget)
    return trash.drop(repository, plan.expired, deleter) if plan.limits.deletes else []


def _with_survivors(plan: PrunePlan) -> PrunePlan:
    """A snapshot that could not be deleted from the trash is still live.

    If its packs were retired, the collector would copy them, every day anew.
    """
    repository = plan.target.repository
    survivors = plan.expired.objects & repository.snapshots.keys()
    if not survivors:
        return plan
    plan.needs.add_each(repository.snapshots[name] for name in survivors)
    needed, rewrite = plan.needs.chunks, plan.limits.worth_rewriting
    repack = repacking.choose(repository, needed, plan.settled, rewrite=rewrite, purge=plan.purge)
    return replace(plan, repack=repack)


def _collector(plan: PrunePlan, deleter: Deleter, progress: Progress) -> collector.Collector:
    repository, may_be_empty = plan.target.repository, plan.target.is_local_safety
    return collector.Collector(repository, plan.needs, deleter, progress, may_be_empty)


def _collect(plan: PrunePlan, deleter: Deleter, outcome: Pruned, progress: Progress) -> None:
    """Repack and retire packs, and have the collector delete the packs that are due.

    Packs that an earlier run retired go first. That makes room for the copies, and a store that
    will not let them go is given no more.
    """
    repository, steps = plan.target.repository, _collector(plan, deleter, progress)

    def collect() -> None:
        try:
            steps.collect(plan.retired_before)
            outcome.notes = []
        except collector.WriterAtWork as reason:
            outcome.notes = [f"No pack can be deleted yet: {reason}"]

    if collector.due(repository, plan.retired_before):
        collect()
    retiring = list(plan.repack.dead)
    if plan.repack.moves and not deleter.refused and _copy_out(plan, steps, outcome, progress):
        retiring += plan.repack.moves
        outcome.repacked_bytes = plan.repack.moved_bytes
    if retiring := [name for name in retiring if name in repository.listed]:
        repository.put_record(Retire(packs=tuple(retiring)))
        outcome.packs_retired = len(retiring)
        if plan.skip_wait:
            collect()


def _copy_out(
    plan: PrunePlan, steps: collector.Collector, outcome: Pruned, progress: Progress
) -> bool:
    repository, repack = plan.target.repository, plan.repack
    try:
        steps.written = repacking.copy_out(repository, repack, plan.needs, plan.newest, progress)
    except StoreFull:
        outcome.problems.append(
            "There is no room to repack, so only wholly unused packs can go. Prune again then."
        )
        return False
    except ChunksLost as lost:
        record_bad_chunks(repository)
        repository.refresh("records", "snapshots")
        counting = [s.snapshot for s in repository.ledger.saved.values() if s.counts]
        if needing := first_to_need(repository, counting, lost.chunks):
            raise preconditions.missing_chunks(repository, needing) from lost
        return False  # another collector has been here since the plan was made
    record_bad_chunks(repository)
    repository.refresh("records")
    try:
        repository.check_no_new_erase()
    except ErasedMeanwhile:  # The erase may have missed these packs, which hold what it removed.
        repository.put_record(Retire(packs=tuple(steps.written)))
        raise
    return True


def _bytes_of(repository: Repository, names: set[str] | frozenset[str]) -> int:
    return sum(repository.listed[name].size for name in names if name in repository.listed)


def _account(
    plan: PrunePlan, limits: Limits, outcome: Pruned, deleted_bytes: int, written_bytes: int
) -> None:
    repository, repack = plan.target.repository, plan.repack
    if limits.frees:
        outcome.freed_bytes = max(0, deleted_bytes - written_bytes)
        return
    if limits.deletes:
        outcome.unfreed_bytes = deleted_bytes + (0 if limits.frees_later else repack.stuck_bytes)
    else:
        held = {*repository.locator.retired, *repack.dead, *plan.expired.objects}
        held.update(spent_records.superseded_indexes(repository))
        outcome.unfreed_bytes = _bytes_of(repository, held) + repack.stuck_bytes
    if outcome.unfreed_bytes:
        message = f"Could not free {size(outcome.unfreed_bytes)}: {limits.why}"
        (outcome.notes if limits.declared else outcome.problems).append(message)
