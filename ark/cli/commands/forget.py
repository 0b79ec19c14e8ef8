"""`ark forget`, `undelete`, `pin` and `unpin`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from ark.cli.common import PROBLEMS, Run, command
from ark.cli.render.output import Output
from ark.cli.render.tables import Styled
from ark.history.chain import History
from ark.history.choose import choose_snapshots, history_of
from ark.machine.copy import remote_option
from ark.prune import trash
from ark.prune.forget import forget
from ark.prune.retention import UNDELETED_SECONDS, held_by_user
from ark.repository.ledger import Saved
from ark.text import iso, local_time, span

_TRASH = span(trash.TRASH_SECONDS)


def _history(run: Run) -> History:
    """This machine's own home even when all of it is in the trash, and never another by chance."""
    identity = run.machine.identity()
    if identity and not run.home_name:
        repository = run.machine.opener.open(run.remote)
        if not repository.ledger.kept(identity.id):
            return history_of(run.machine.opener, repository, identity)
    return run.history()


def _name(saved: Saved) -> str:
    label = f', "{saved.label}"' if saved.label else ""
    return f"{saved.snapshot.id[:8]} ({local_time(saved.snapshot.time)}{label})"


def _ids_json(chosen: Sequence[Saved]) -> dict[str, Any]:
    ids = [saved.snapshot.id for saved in chosen]
    return {"snapshot": ids[0], "snapshots": ids} if len(ids) > 1 else {"snapshot": ids[0]}


@command("forget", reads=True)
@click.argument("snapshots", metavar="SNAPSHOT...", nargs=-1, required=True)
@click.option("--now", "skip_trash", is_flag=True, help="Skip the trash. This cannot be undone.")
@click.option("--yes", "-y", is_flag=True, help="Forget a pinned snapshot without being asked.")
def forget_command(run: Run, snapshots: tuple[str, ...], skip_trash: bool, yes: bool) -> int:
    """Put a snapshot in the trash, where it stays for 7 days.

    It is forgotten in one repository: the main one, or the remote that you name.
    """
    out, history = run.out, _history(run)
    chosen = choose_snapshots(history, snapshots, "either")
    if pinned := [saved for saved in chosen if saved.kept and saved.pinned]:
        for saved in pinned:
            out.note(f"Snapshot {_name(saved)} is {held_by_user(saved)}.")
        out.confirm("Forget all the same?", yes=yes)

    done = forget(run.copy(), history, chosen, skip_trash=skip_trash)
    where = remote_option(run.remote) + (f" --from {run.home_name}" if run.home_name else "")
    for saved in chosen:
        if saved.snapshot.id in done.deleted:
            out.line(f"Deleted snapshot {_name(saved)}.")
        elif skip_trash:
            out.line(f"Forgot snapshot {_name(saved)}.")
        else:
            undo = f"ark undelete {saved.snapshot.id[:8]}{where}"
            out.suggest(
                f"Snapshot {_name(saved)} is in the trash for {_TRASH}. To bring it back: ", undo
            )
    if done.deleted:
        purge = f"ark prune --purge{remote_option(run.remote)}"
        out.suggest("Later prunes free its space. To delete at once what only it held: ", purge)
    for note in done.notes:
        out.line(note)
    out.warn(*done.problems)
    out.result(done)
    return PROBLEMS if done.problems else 0


@command("undelete", reads=True)
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
def undelete_command(run: Run, snapshots: tuple[str, ...]) -> None:
    """Bring a snapshot back from the trash. With none named, list the trash."""
    out, history = run.out, _history(run)
    if not snapshots:
        _show_trash(out, history.trash)
        return
    chosen = choose_snapshots(history, snapshots, "trash")
    for saved in chosen:
        if saved.kept:
            out.line(f"Snapshot {_name(saved)} is not in the trash.")
            continue
        trash.undelete(history.holder(saved.snapshot), saved)
        out.line(f"Snapshot {_name(saved)} is back.")
        if not held_by_user(saved):
            keep = f"ark pin {saved.snapshot.id[:8]}{remote_option(run.remote)}"
            out.suggest(
                f"Prune leaves it alone for {span(UNDELETED_SECONDS)}. To keep it for good: ", keep
            )
    out.result(_ids_json(chosen) | {"undeleted": not all(saved.kept for saved in chosen)})


def _show_trash(out: Output, snapshots: Sequence[Saved]) -> None:
    rows: list[list[Styled]] = [["Snapshot", "Saved", "Forgotten by", "Stays until", "Label"]]
    entries = []
    for saved in snapshots:
        last, taken = saved.forgets[-1], saved.snapshot.time
        until = last.time + (0 if last.skip_trash else trash.TRASH_SECONDS)
        who = "you" if last.by_user else "prune"
        short = saved.snapshot.id[:8]
        rows.append([short, local_time(taken), who, local_time(until), saved.label or ""])
        about = {"id": saved.snapshot.id, "time": iso(taken), "label": saved.label}
        entries.append(about | {"by_user": last.by_user, "until": iso(until)})
    if snapshots:
        out.table(rows)
        out.suggest("To bring one back: ", "ark undelete SNAPSHOT")
    else:
        out.line("The trash is empty.")
    out.result({"trash": entries})


@command("pin", reads=True)
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
def pin_command(run: Run, snapshots: tuple[str, ...]) -> None:
    """Keep a snapshot for good. The default is the newest."""
    history = _history(run)
    chosen = choose_snapshots(history, snapshots or ["latest"], "either")
    for saved in chosen:
        if not (saved.pinned and saved.kept):
            trash.pin(history.holder(saved.snapshot), saved)
        run.out.line(f"Snapshot {_name(saved)} is pinned. No prune will remove it.")
    run.out.result(_ids_json(chosen) | {"pinned": True})


@command("unpin", reads=True)
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
def unpin_command(run: Run, snapshots: tuple[str, ...]) -> None:
    """Leave a pinned snapshot to the retention policy again."""
    out, history = run.out, _history(run)
    chosen = choose_snapshots(history, snapshots or ["latest"], "kept")
    for saved in chosen:
        if saved.pinned:
            trash.unpin(history.holder(saved.snapshot), saved)
        out.line(f"Snapshot {_name(saved)} is {'no longer' if saved.pinned else 'not'} pinned.")
        if any(not label.by_agent for label in saved.labels):
            let_go = f"ark forget {saved.snapshot.id[:8]}{remote_option(run.remote)}"
            out.suggest("Its label still keeps it. To let it go: ", let_go)
    out.result(_ids_json(chosen) | {"pinned": False})
