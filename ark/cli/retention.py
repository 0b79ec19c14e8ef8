"""prune, forget, undelete, pin and unpin."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from ark.cli.common import PROBLEMS, Run, command, dry_run_option
from ark.cli.output import Output, Span
from ark.errors import NotFound
from ark.history.choose import choose_snapshot, split_snapshots
from ark.history.line import History
from ark.repository.ledger import Saved
from ark.repository.repo import Repository
from ark.text import count, iso, local_time, size, span
from ark.upkeep import prune, trash
from ark.upkeep.freeing import Deleter, limits_of, refused
from ark.upkeep.policy import Binding, describe
from ark.upkeep.retention import UNDELETED_SECONDS, held_by_user

_TRASH = span(trash.TRASH_SECONDS)


@command("prune")
@dry_run_option
@click.option("--now", "skip_wait", is_flag=True, help="Delete unused data today, not tomorrow.")
@click.option("--purge", is_flag=True, help="As --now, and leave no unused byte in any pack.")
@click.option("--yes", "-y", is_flag=True, help="Agree to a shorter policy without being asked.")
@click.option("--remote", metavar="NAME", help="Prune that remote.")
@click.option("--unattended", is_flag=True, hidden=True)
def prune_command(
    run: Run,
    dry_run: bool,
    skip_wait: bool,
    purge: bool,
    yes: bool,
    remote: str | None,
    unattended: bool,
) -> int:
    """Thin out old snapshots, and free the space that none needs.

    Snapshots that the policy does not keep go to the trash for 7 days. --dry-run shows why each
    of the others stays.
    """
    out, target = run.out, prune.target_of(run.machine, remote)
    with out.progress() as progress:
        plan = prune.plan_prune(
            target,
            time.time(),
            skip_wait=skip_wait,
            purge=purge,
            confirm=dry_run or not unattended,
            dry_run=dry_run,
            progress=progress,
        )
    must_ask = bool(plan.shorter) and not (yes or unattended)
    if dry_run or must_ask:
        foreseen = prune.foresee(plan)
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
        # First, because the spare is in use just when the main repository cannot be written.
        spare = None if remote else prune.spare_of(run.machine, target.repository)
        in_spare = spare and prune.prune_spare(spare, plan.now, skip_wait=plan.skip_wait)
        outcome = prune.apply_prune(plan, progress)
    if in_spare:
        outcome.add(in_spare)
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
        f"The policy of {bound.head.home_name} ({describe(bound.wanted)}) keeps less than"
        f" the one in force ({describe(bound.applied)})."
    )


def _waiting(bound: Binding, remote: str | None) -> str:
    return f"{_shorter(bound)} It waits for you to confirm it: ark prune{_on(remote)}"


def _on(remote: str | None) -> str:
    return f" --remote {remote}" if remote else ""


def _judged(plan: prune.Plan) -> list[tuple[Saved, str | None]]:
    pairs = [(saved, plan.reasons[saved.snapshot.id]) for saved in plan.kept]
    return sorted(pairs, key=lambda p: (p[0].snapshot.home_name, -p[0].snapshot.time))


def _show_snapshots(out: Output, plan: prune.Plan) -> None:
    several = len({saved.snapshot.home for saved in plan.kept}) > 1
    rows: list[list[Span]] = [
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


def _show_outcome(out: Output, plan: prune.Plan, outcome: prune.Outcome, *, done: bool) -> None:
    def say(did: str, would: str, rest: str) -> None:
        out.line(f"{did if done else f'Would {would}'} {rest}")

    say("Kept", "keep", f"{count(len(plan.kept) - len(plan.forget), 'snapshot')}.")
    if plan.revive:
        held = count(len(plan.revive), "pinned or labelled snapshot")
        say("Took", "take", f"{held} back out of the trash.")
    if outcome.forgotten:
        forgotten = count(len(outcome.forgotten), "snapshot")
        say(
            "Put", "put", f"{forgotten} in the trash, where `ark undelete` finds them for {_TRASH}."
        )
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
    for problem in outcome.problems:
        out.warn(problem)


def _json(
    plan: prune.Plan,
    outcome: prune.Outcome,
    *,
    applied: bool,
    waits: bool,
    remote: str | None = None,
) -> dict[str, Any]:
    snapshots = [
        {
            "id": saved.snapshot.id,
            "home": saved.snapshot.home_name,
            "time": iso(saved.snapshot.time),
            "label": saved.label,
            "keep": reason is not None,
            "reason": reason,
        }
        for saved, reason in _judged(plan)
    ]
    return {
        "applied": applied,
        **dataclasses.asdict(outcome),
        "live_bytes": plan.repack.live_bytes,
        "waiting": [_waiting(bound, remote) for bound in plan.shorter if waits],
        "snapshots": snapshots,
    }


def _history(run: Run) -> History:
    """This machine's own home even when all of it is in the trash, and never another by chance."""
    identity = run.machine.identity()
    if identity and not run.home_name:
        repository = run.machine.open(run.remote)
        if not repository.ledger.kept(identity.id):
            return History(repository, identity.id, spare=run.machine.spare(repository.key))
    return run.history()


def _holder(history: History, saved: Saved) -> Repository:
    spare = history.spare
    return spare if spare and saved.snapshot.id in spare.ledger.saved else history.repository


def _name(saved: Saved) -> str:
    label = f', "{saved.label}"' if saved.label else ""
    return f"{saved.snapshot.id[:8]} ({local_time(saved.snapshot.time)}{label})"


def _everything(history: History) -> list[Saved]:
    repositories = filter(None, (history.repository, history.spare))
    return [saved for repository in repositories for saved in repository.ledger.saved.values()]


def _by_id(snapshots: Sequence[Saved], text: str) -> Saved | None:
    """An id is enough in any home and any state, since a prune's messages give no more."""
    matches = [s for s in snapshots if len(text) >= 8 and s.snapshot.id.startswith(text.lower())]
    return matches[0] if len(matches) == 1 else None


def _choose(history: History, text: str, *, also_trash: bool = False) -> Saved:
    try:
        return choose_snapshot(history, text)
    except NotFound:
        saved = _by_id(_everything(history), text)
        if saved and (saved.kept or (also_trash and saved.trashed)):
            return saved
        if also_trash and not text.lower().startswith("latest"):
            for saved in _in_trash(history):
                if text == saved.label or (text and saved.snapshot.id.startswith(text.lower())):
                    return choose_snapshot(history, text, trash=True)
        raise


def _choose_trashed(history: History, text: str) -> Saved:
    return _by_id(_everything(history), text) or choose_snapshot(history, text, trash=True)


def _choose_each(
    history: History, arguments: Sequence[str], choose: Callable[[History, str], Saved]
) -> list[Saved]:
    """All are chosen before any is changed, so that one bad name changes nothing."""
    chosen = (choose(history, text) for text in split_snapshots(history, arguments))
    return list({saved.snapshot.id: saved for saved in chosen}.values())


def _ids_json(chosen: Sequence[Saved]) -> dict[str, Any]:
    ids = [saved.snapshot.id for saved in chosen]
    return {"snapshot": ids[0], "snapshots": ids} if len(ids) > 1 else {"snapshot": ids[0]}


def _in_trash(history: History) -> list[Saved]:
    found = [s for s in _everything(history) if s.trashed and s.snapshot.home == history.home]
    return sorted(found, key=lambda saved: saved.snapshot.time, reverse=True)


@command("forget", reads=True)
@click.argument("snapshots", metavar="SNAPSHOT...", nargs=-1, required=True)
@click.option("--now", "skip_trash", is_flag=True, help="Skip the trash. This cannot be undone.")
@click.option("--yes", "-y", is_flag=True, help="Forget a pinned snapshot without being asked.")
def forget_command(run: Run, snapshots: tuple[str, ...], skip_trash: bool, yes: bool) -> int:
    """Put a snapshot in the trash, where it stays for 7 days.

    It is forgotten in one repository: the main one, or the remote that you name.
    """
    out, history = run.out, _history(run)
    chosen = _choose_each(history, snapshots, partial(_choose, also_trash=True))
    if pinned := [saved for saved in chosen if saved.kept and saved.pinned]:
        for saved in pinned:
            out.note(f"Snapshot {_name(saved)} is {held_by_user(saved)}.")
        out.confirm("Forget all the same?", yes=yes)

    deleted: list[str] = []
    notes: list[str] = []
    problems: list[str] = []
    for repository in dict.fromkeys(_holder(history, saved) for saved in chosen):
        ours = [saved for saved in chosen if _holder(history, saved) is repository]
        if fresh := [s for s in ours if skip_trash or s.kept or not s.forgets[-1].by_user]:
            trash.forget(repository, fresh, by_user=True, skip_trash=skip_trash)
        if skip_trash:
            deleted += _delete(run, repository, ours, notes, problems)

    where = _on(run.remote) + (f" --from {run.home_name}" if run.home_name else "")
    for saved in chosen:
        if saved.snapshot.id in deleted:
            out.line(f"Deleted snapshot {_name(saved)}.")
        elif skip_trash:
            out.line(f"Forgot snapshot {_name(saved)}.")
        else:
            undo = f"ark undelete {saved.snapshot.id[:8]}{where}"
            out.line(
                f"Snapshot {_name(saved)} is in the trash for {_TRASH}. To bring it back: ",
                (undo, "command"),
            )
    if deleted:
        purge = f"ark prune --purge{_on(run.remote)}"
        out.line("Later prunes free its space. To erase what only it held: ", (purge, "command"))
    others = [name for name in run.machine.settings.remotes if name != run.remote]
    if run.remote:
        notes.append(f"Only {run.remote} was changed. Every other repository keeps its own copy.")
    elif others:
        notes.append(f"Remotes keep their own copy. To forget there, add: --remote {others[0]}")
    for note in notes:
        out.line(note)
    for problem in problems:
        out.warn(problem)
    forgotten = [saved.snapshot.id for saved in chosen]
    out.result({"forgotten": forgotten, "deleted": deleted, "notes": notes, "problems": problems})
    return PROBLEMS if problems else 0


def _delete(
    run: Run, repository: Repository, chosen: list[Saved], notes: list[str], problems: list[str]
) -> list[str]:
    location = run.machine.location(run.remote)
    if repository is not run.machine.open(run.remote):
        location = prune.spare_location(repository)
    limits, deleter, deleted = limits_of(repository, location), Deleter(repository), []
    if limits.deletes:
        ids = [saved.snapshot.id for saved in chosen]
        deleted = trash.drop(repository, trash.among(repository, ids), deleter)
    if deleter.refused:
        limits = refused(location)
    if not limits.frees:
        (notes if limits.declared else problems).append(f"The store still has it: {limits.why}")
    return deleted


@command("undelete", reads=True)
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
def undelete_command(run: Run, snapshots: tuple[str, ...]) -> None:
    """Bring a snapshot back from the trash. With none named, list the trash."""
    out, history = run.out, _history(run)
    if not snapshots:
        _show_trash(out, _in_trash(history))
        return
    chosen = _choose_each(history, snapshots, _choose_trashed)
    for saved in chosen:
        if saved.kept:
            out.line(f"Snapshot {_name(saved)} is not in the trash.")
            continue
        trash.undelete(_holder(history, saved), saved)
        out.line(f"Snapshot {_name(saved)} is back.")
        if not held_by_user(saved):
            keep = f"ark pin {saved.snapshot.id[:8]}{_on(run.remote)}"
            out.line(
                f"Prune leaves it alone for {span(UNDELETED_SECONDS)}. To keep it for good: ",
                (keep, "command"),
            )
    out.result(_ids_json(chosen) | {"undeleted": not all(saved.kept for saved in chosen)})


def _show_trash(out: Output, snapshots: Sequence[Saved]) -> None:
    rows: list[list[Span]] = [["Snapshot", "Saved", "Forgotten by", "Stays until", "Label"]]
    entries = []
    for saved in snapshots:
        last, taken = saved.forgets[-1], saved.snapshot.time
        until = last.time + (0 if last.skip_trash else trash.TRASH_SECONDS)
        who = "you" if last.by_user else "prune"
        short = saved.snapshot.id[:8]
        rows.append([short, local_time(taken), who, local_time(until), saved.label or ""])
        entries.append(
            {
                "id": saved.snapshot.id,
                "time": iso(taken),
                "label": saved.label,
                "by_user": last.by_user,
                "until": iso(until),
            }
        )
    if snapshots:
        out.table(rows)
        out.line("To bring one back: ", ("ark undelete SNAPSHOT", "command"))
    else:
        out.line("The trash is empty.")
    out.result({"trash": entries})


@command("pin", reads=True)
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
def pin_command(run: Run, snapshots: tuple[str, ...]) -> None:
    """Keep a snapshot for good. The default is the newest."""
    history = _history(run)
    chosen = _choose_each(history, snapshots or ["latest"], partial(_choose, also_trash=True))
    for saved in chosen:
        if not (saved.pinned and saved.kept):
            trash.pin(_holder(history, saved), saved)
        run.out.line(f"Snapshot {_name(saved)} is pinned. No prune will remove it.")
    run.out.result(_ids_json(chosen) | {"pinned": True})


@command("unpin", reads=True)
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
def unpin_command(run: Run, snapshots: tuple[str, ...]) -> None:
    """Leave a pinned snapshot to the retention policy again."""
    out, history = run.out, _history(run)
    chosen = _choose_each(history, snapshots or ["latest"], _choose)
    for saved in chosen:
        if saved.pinned:
            trash.unpin(_holder(history, saved), saved)
        out.line(f"Snapshot {_name(saved)} is {'no longer' if saved.pinned else 'not'} pinned.")
        if any(not label.by_agent for label in saved.labels):
            forget = f"ark forget {saved.snapshot.id[:8]}{_on(run.remote)}"
            out.line("Its label still keeps it. To let it go: ", (forget, "command"))
    out.result(_ids_json(chosen) | {"pinned": False})
