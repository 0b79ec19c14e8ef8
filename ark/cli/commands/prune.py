"""`ark prune`."""

from __future__ import annotations

from typing import Any

import click

from ark.cli.common import PROBLEMS, Run, command, dry_run_option
from ark.cli.render.output import Output, plain
from ark.cli.render.tables import Styled
from ark.machine.copy import remote_option
from ark.prune import trash
from ark.prune.policy import Binding, describe
from ark.prune.run import (
    Pruned,
    PruneOptions,
    PrunePlan,
    apply_prune,
    foresee,
    plan_prune,
    prune_local_safety,
    target_of,
)
from ark.repository.ledger import Saved
from ark.text import count, iso, local_time, size, span

_TRASH = span(trash.TRASH_SECONDS)


@command("prune")
@dry_run_option
@click.option("--now", "skip_wait", is_flag=True, help="Delete unused data today, not tomorrow.")
@click.option("--purge", is_flag=True, help="As --now, and leave no unused byte in any pack.")
@click.option("--yes", "-y", is_flag=True, help="Agree to a shorter policy without being asked.")
@click.option("--remote", metavar="NAME", help="Prune that remote.")
@click.option("--unattended", is_flag=True, hidden=True)
def prune_command(
    run: Run, dry_run: bool, yes: bool, remote: str | None, unattended: bool, **haste: bool
) -> int:
    """Thin out old snapshots, and free the space that none needs.

    Snapshots that the policy does not keep go to the trash for 7 days. --dry-run shows why each
    of the others stays.
    """
    out, target = run.out, target_of(run.copy(remote))
    with out.progress() as progress:
        options = PruneOptions(**haste, confirm=dry_run or not unattended, dry_run=dry_run)
        plan = plan_prune(target, run.config.now(), options, progress)
    must_ask = bool(plan.shorter) and not (yes or unattended)
    if dry_run or must_ask:
        foreseen = foresee(plan)
        _show_snapshots(out, plan)
        _show_outcome(out, plan, foreseen, done=False)
        for bound in plan.shorter:
            out.line((f"{_shorter(bound)} This plan follows the shorter one.", "warn"))
        out.on_failure = _json(plan, foreseen, applied=False, waits=True)
        if dry_run:
            out.result(out.on_failure)
            return 0
        out.confirm("Keep fewer snapshots from now on?", yes=False)
        out.on_failure = {}

    with out.progress() as progress:
        # The local one goes first, as it is in use just when the main one cannot be written.
        local = Pruned() if remote else prune_local_safety(run.machine.opener, plan)
        outcome = apply_prune(plan, progress)
    outcome.add(local)
    _show_outcome(out, plan, outcome, done=True)
    for bound in plan.shorter:
        if unattended:
            out.warn(_waiting(bound, remote))
        else:
            out.line(f"{bound.head.home_name} now keeps: {describe(bound.wanted)}.")
    out.result(_json(plan, outcome, applied=True, waits=unattended, remote=remote))
    return PROBLEMS if outcome.problems else 0


def _shorter(bound: Binding) -> str:
    return (
        f"The policy of {bound.head.home_name} ({describe(bound.wanted, bound.applied)}) keeps"
        f" less than the one in force ({describe(bound.applied, bound.wanted)})."
    )


def _waiting(bound: Binding, remote: str | None) -> str:
    return f"{_shorter(bound)} It waits for you to confirm it: ark prune{remote_option(remote)}"


def _judged(plan: PrunePlan) -> list[tuple[Saved, str | None]]:
    pairs = [(saved, plan.reasons[saved.snapshot.id]) for saved in plan.kept]
    return sorted(pairs, key=lambda p: (p[0].snapshot.home_name, -p[0].snapshot.time))


def _show_snapshots(out: Output, plan: PrunePlan) -> None:
    several = len({saved.snapshot.home for saved in plan.kept}) > 1
    rows: list[list[Styled]] = [
        [
            ("keep", "good") if reason else ("forget", "warn"),
            saved.snapshot.id[:8],
            local_time(saved.snapshot.time),
            *[saved.snapshot.home_name] * several,
            reason or "",
            (saved.label or "", "dim"),
        ]
        for saved, reason in _judged(plan)
    ]
    if rows:
        out.table(rows)
        out.line()


def _show_outcome(out: Output, plan: PrunePlan, outcome: Pruned, *, done: bool) -> None:
    def say(did: str, would: str, rest: str) -> None:
        out.line(f"{did if done else f'Would {would}'} {rest}")

    say("Kept", "keep", f"{count(len(plan.kept) - len(plan.forget), 'snapshot')}.")
    if plan.revive:
        held = count(len(plan.revive), "pinned or labelled snapshot")
        say("Took", "take", f"{held} back out of the trash.")
    if outcome.forgotten:
        forgotten = count(len(outcome.forgotten), "snapshot")
        where = f"in the trash, where `ark undelete` finds them for {_TRASH}"
        say("Put", "put", f"{forgotten} {where}.")
    if plan.expire:
        say("Expired", "expire", "the changes that are older than the setting `history` allows.")
    if outcome.deleted:
        say("Deleted", "delete", f"{count(len(outcome.deleted), 'snapshot')} from the trash.")
    if outcome.repacked_bytes:
        say("Repacked", "repack", f"{size(outcome.repacked_bytes)}.")
    if outcome.freed_bytes:
        say("Freed", "free", f"{size(outcome.freed_bytes)}.")
    if outcome.waiting_bytes:
        waiting = size(outcome.waiting_bytes)
        say("Left", "leave", f"{waiting} of old packs for tomorrow's prune, or one with --now.")
    if not (outcome.freed_bytes or outcome.waiting_bytes or outcome.unfreed_bytes):
        out.line("There is no space to free yet." if outcome.forgotten else "Nothing to free.")
    for note in outcome.notes:
        out.line(note)
    out.warn(*outcome.problems)


def _json(
    plan: PrunePlan, outcome: Pruned, *, applied: bool, waits: bool, remote: str | None = None
) -> dict[str, Any]:
    snapshots = [
        {"id": s.snapshot.id, "home": s.snapshot.home_name, "time": iso(s.snapshot.time)}
        | {"label": s.label, "keep": reason is not None, "reason": reason}
        for s, reason in _judged(plan)
    ]
    waiting = [_waiting(bound, remote) for bound in plan.shorter if waits]
    more = {"live_bytes": plan.repack.live_bytes, "waiting": waiting, "snapshots": snapshots}
    return plain({"applied": applied}, outcome, more)
