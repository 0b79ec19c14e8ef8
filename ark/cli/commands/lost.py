"""`ark lost` and `ark dismiss`."""

from __future__ import annotations

from collections import Counter

import click

from ark import text
from ark.cli.common import PROBLEMS, Run, command, profile_option
from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title, warn_of_damage
from ark.cli.render.tables import column
from ark.errors import UsageError
from ark.grouping import grouped
from ark.hermes.kinds import PROFILES, kind_of, split_piece
from ark.hermes.selector import restore_command
from ark.history import accept
from ark.history.chain import History
from ark.history.lost import Losses
from ark.repository.model import Change, PieceKey, profile_of
from ark.results import LostResult

MOST_ROUTINE = 10  # small losses of memory or chats that are shown
MOST_LOSSES = 100  # of any size that are shown
MOST_LOST = 20  # items that are shown for each loss
_HOW = {"gone": "gone", "archived": "archived", "replaced": "replaced", "before": "overwritten"}


@command("lost", reads=True)
@click.option("--drop", metavar="ITEM", help="Take that item off the list and out of the history.")
@click.option("--all", "everything", is_flag=True, help="Every item, also those only reworded.")
@profile_option
def lost_command(run: Run, drop: str | None, everything: bool, profile: str | None) -> int:
    """List what the agent has lost, as far back as the history goes."""
    out, history = run.out, run.history()
    if drop is not None:
        _drop(out, history, drop, profile)
        return 0
    history.log.unreadable = []
    losses = Losses(history, profile, reworded=everything)
    if out.as_json:
        out.result({"lost": [LostResult.of(change, losses) for change in losses.changes]})
    else:
        _show_losses(out, history, losses, everything=everything)
    if warn_of_damage(out, history.log):
        return PROBLEMS
    if not losses.changes:
        out.line(
            "Nothing was lost, as of the newest snapshot. `ark diff` shows what changed since."
        )
    return 0


def _drop(out: Output, history: History, name: str, profile: str | None) -> None:
    dropped = accept.drop(history, name, profile)
    ids = [snapshot.id for snapshot in dropped.holders]
    out.line(f"{dropped.change.name} is off the lost list, and out of the history.")
    if ids:
        listed = text.some([snapshot_id[:8] for snapshot_id in ids], 20)
        verb = "holds" if len(ids) == 1 else "hold"
        out.line(f"{text.count(len(ids), 'snapshot')} still {verb} it: {listed}")
        out.line("`ark erase` takes it out of those too, and keeps all else in them.")
    out.result({"dropped": dropped.change.name, "snapshots": ids})


def _show_losses(out: Output, history: History, losses: Losses, *, everything: bool) -> None:
    # A deleted profile stands for all that was in it.
    profiles = {(c.key, c.sequence) for c in losses.changes if c.piece == PROFILES}
    listed = (
        c for c in losses.changes if everything or (profile_of(c.piece), c.sequence) not in profiles
    )
    alerted = {position for alert in history.open_alerts() for position in alert.changes}
    seen, older = Counter[tuple[PieceKey, bool]](), Counter[PieceKey]()
    for (_, piece), changes in grouped(listed, lambda c: (c.time, c.piece)).items():
        # Agents drop entries and chats all the time, which would bury a lost skill.
        kind, is_alerted = split_piece(piece)[1], changes[0].position in alerted
        is_small = bool(kind and kind.routine and len(changes) < 3)
        seen[piece, is_small] += not is_alerted
        is_past = seen[piece, is_small] > (MOST_ROUTINE if is_small else MOST_LOSSES)
        if kind and is_past and not (everything or is_alerted):
            older[piece] += len(changes)
            continue
        _show_loss(out, losses, changes, len(changes) if everything else MOST_LOST, is_alerted)
        out.line()
    for piece, number in older.items():
        what = text.count(number, kind_of(piece).noun)
        out.line((f"Earlier, {piece_title(piece)} lost {what}: ark lost --all", "dim"))


def _show_loss(
    out: Output, losses: Losses, changes: list[Change], most: int, is_alerted: bool
) -> None:
    """Show what one piece lost at one stroke, and the commands that bring those items back."""
    first = changes[0]
    piece, kind = first.piece, split_piece(first.piece)[1]
    what = text.count(
        len(changes), kind.noun if kind else "profile" if piece == PROFILES else "folder"
    )
    title = f"{text.local_time(first.time)}  {piece_title(piece)}"
    out.line((title, "bold"), (f"  ({what})" * (len(changes) > 1), "dim"))
    for change, name in zip(changes, column(c.name for c in changes[:most]), strict=False):
        words = [
            _HOW[losses.how(change)],
            kind.summary(old) if kind and (old := change.old) else "",
        ]
        out.line(f"  {name}  ", (", ".join(filter(None, words)), "dim"))
    if len(changes) > most:
        out.line((f"  and {len(changes) - most:,} more (--all lists them)", "dim"))

    def command_of(change: Change) -> str:
        if change.fate == "replaced":  # A restore would put the earlier form beside the later.
            return f"ark revert {change.short_id}"
        return restore_command(*losses.arguments(change))

    commands = dict.fromkeys(map(command_of, changes[:most]))
    if len(commands) == 1 or kind is None:
        for one in commands:
            out.line(("    Bring it back:   ", "dim"), (one, "command"))
        return
    if is_alerted:
        out.line(("    Bring all back:  ", "dim"), (restore_command(piece), "command"))
    out.line(("    Choose:          ", "dim"), (restore_command(piece, "--pick"), "command"))
    out.line(("    Just one:        ", "dim"), (next(iter(commands)), "command"))


@command("dismiss", reads=True)
@click.argument("alerts", metavar="ID...", nargs=-1, required=True)
def dismiss_command(run: Run, alerts: tuple[str, ...]) -> None:
    """Accept alerts or notices (or `all`). What went stays in the history."""
    if not (names := text.split_commas(alerts)):
        raise UsageError("Name the alerts to dismiss, or `all`. `ark status` lists them.")
    closed = accept.dismiss(run.history(), *names)
    for one in closed:
        run.out.line(f"Dismissed: {one.message}")
    run.out.result({"dismissed": [one.id for one in closed]})
