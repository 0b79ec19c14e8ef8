"""`ark log`, `find`, `lost` and `dismiss`."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any

import click

from ark import text
from ark.cli.commands.completion import complete_piece
from ark.cli.common import Run, command, profile_option, reveal_option
from ark.cli.render.output import Output
from ark.cli.render.snapshots import piece_title
from ark.cli.render.tables import column
from ark.errors import UsageError
from ark.hermes.kinds import PROFILES, kind_of, split_piece
from ark.hermes.selector import parse_selector, restore_command
from ark.history import accept
from ark.history.chain import History
from ark.history.items import item_arguments, require_profile
from ark.repository.model import Lost, PieceKey
from ark.results import ChangeResult, piece_fields

MOST_CHANGES = 12  # shown for each version
MOST_ROUTINE = 10  # small losses of memory or chats that are shown
MOST_LOST = 20  # shown for each loss
_HOW = {"gone": "gone", "archived": "archived", "replaced": "replaced", "before": "overwritten"}


@command("log", reads=True)
@click.argument("piece", shell_complete=complete_piece)
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=100, help="At most so many versions."
)
@profile_option
@reveal_option
def log_command(run: Run, piece: str, limit: int, profile: str | None, reveal: bool) -> None:
    """Show each version of a piece, and what changed in it."""
    from ark.cli.render.changes import show_group
    from ark.history.diff import log

    out, chosen, history = run.out, parse_selector(piece, run.config.home, profile), run.history()
    require_profile(history, run.config.home, chosen)
    found = list(islice(log(history, chosen, reveal=reveal), limit + 1))
    versions = []
    for snapshot, get_changes in found[:limit]:
        changes = get_changes()
        out.line((snapshot.id[:8], "warn"), f"  {text.local_time(snapshot.time)}")
        show_group(out, changes[:MOST_CHANGES], brief=chosen.is_whole)
        if len(changes) > MOST_CHANGES:
            out.line((f"    and {len(changes) - MOST_CHANGES} more", "dim"))
        out.line()
        listed, when = ChangeResult.all(changes), text.iso(snapshot.time)
        versions.append({"snapshot": snapshot.id, "time": when, "changes": listed})
    more = len(found) > limit
    total = f"{text.count(len(versions), 'version')} of {chosen}."
    out.line(total, " There are older ones: raise --limit." * more)
    out.result({"versions": versions, "more": more})


@command("find", reads=True)
@click.argument("words", metavar="TEXT")
@profile_option
def find_command(run: Run, words: str, profile: str | None) -> None:
    """Find text in any memory entry, skill, job or chat title that Ark holds."""
    from ark.history.browse import find_text

    if not words.strip():
        raise UsageError("Give some text to look for.")
    out, rows = run.out, []
    for match in find_text(run.history(), words, profile):
        arguments = item_arguments(match.piece, match.item, lost=match.on_lost_list)
        if not match.current and not match.on_lost_list:
            arguments.insert(1, match.snapshot[:8])
        when = text.local_time(match.time)
        state = "in the newest snapshot" if match.current else f"last held {when}"
        name = "" if kind_of(match.piece).named_by_text else f"  {match.item.name}"
        out.line((piece_title(match.piece), "bold"), name, (f"  ({state})", "dim"))
        out.line(f"  {match.excerpt}")
        if not match.current:
            out.line("  ", (restore_command(*arguments), "command"))
        rows.append(
            piece_fields(match.piece)
            | {"name": match.item.name, "excerpt": match.excerpt, "live": match.current}
            | {"snapshot": match.snapshot, "time": text.iso(match.time)}
            | _how_to_restore(arguments)
        )
    if not rows:
        out.line("Nothing that Ark holds has that text.")
    out.result({"matches": rows})


def _how_to_restore(arguments: list[str]) -> dict[str, Any]:
    return {"restore": arguments[0], "command": restore_command(*arguments)}


@command("lost", reads=True)
@click.option("--drop", metavar="ITEM", help="Take that item off the list.")
@click.option("--all", "everything", is_flag=True, help="Every item, also those only reworded.")
@profile_option
def lost_command(run: Run, drop: str | None, everything: bool, profile: str | None) -> None:
    """List what the agent has lost in the last year."""
    out, history = run.out, run.history()
    if drop is not None:
        dropped = accept.drop(history, drop, profile)
        ids = [snapshot.id for snapshot in dropped.holders]
        out.line(f"{dropped.entry.item.name} is off the lost list.")
        if ids:
            listed = text.some([snapshot_id[:8] for snapshot_id in ids], 20)
            out.line(f"{text.count(len(ids), 'snapshot')} still hold it: {listed}")
            out.line("To be rid of it, back up once more, then `ark forget` them and `ark prune`.")
        out.result({"dropped": dropped.entry.item.name, "snapshots": ids})
        return

    lost = accept.all_lost(history, profile)
    lost = [(piece, entry) for piece, entry in lost if everything or entry.how != "replaced"]
    # A deleted profile stands for all that was in it.
    profiles = {(entry.item.key, entry.time) for piece, entry in lost if piece == PROFILES}
    losses: dict[tuple[float, PieceKey], list[Lost]] = {}
    for piece, entry in lost:
        if everything or (split_piece(piece)[0], entry.time) not in profiles:
            losses.setdefault((entry.time, piece), []).append(entry)
    alerted = {(alert.piece, key) for alert in history.open_alerts() for key in alert.keys}
    seen, older = Counter[PieceKey](), Counter[PieceKey]()
    for (_, piece), entries in losses.items():
        # Agents drop entries and chats all the time, which would bury a lost skill.
        kind = split_piece(piece)[1]
        routine = kind and kind.routine and len(entries) < 3
        if routine and not everything and (piece, entries[0].item.key) not in alerted:
            seen[piece] += 1
            if seen[piece] > MOST_ROUTINE:
                older[piece] += len(entries)
                continue
        _show_loss(out, history, piece, entries, len(entries) if everything else MOST_LOST)
        out.line()
    for piece, number in older.items():
        what = text.count(number, kind_of(piece).noun)
        out.line((f"Earlier, {piece_title(piece)} lost {what}: ark lost --all", "dim"))
    if not lost:
        out.line(
            "Nothing was lost, as of the newest snapshot. `ark diff` shows what changed since."
        )
    rows = [
        piece_fields(piece)
        | {"key": entry.item.key, "name": entry.item.name, "how": entry.how}
        | {"time": text.iso(entry.time), "snapshot": entry.snapshot}
        | _how_to_restore(item_arguments(piece, entry.item))
        for piece, entry in lost
    ]
    out.result({"lost": rows})


def _show_loss(
    out: Output, history: History, piece: PieceKey, entries: list[Lost], most: int
) -> None:
    """Show what one piece lost at one stroke, and the commands that bring those items back."""
    kind, first = split_piece(piece)[1], entries[0]
    what = text.count(len(entries), kind.noun if kind else "profile")
    title = f"{text.local_time(first.time)}  {piece_title(piece)}"
    out.line((title, "bold"), (f"  ({what})" * (len(entries) > 1), "dim"))
    for entry, name in zip(entries, column(e.item.name for e in entries[:most]), strict=False):
        words = [_HOW[entry.how], kind.summary(entry.item) if kind else ""]
        out.line(f"  {name}  ", (", ".join(filter(None, words)), "dim"))
    if len(entries) > most:
        out.line((f"  and {len(entries) - most:,} more (--all lists them)", "dim"))
    commands = {restore_command(*item_arguments(piece, entry.item)): None for entry in entries}
    if len(commands) == 1 or kind is None:
        for one in commands:
            out.line(("    Bring it back:   ", "dim"), (one, "command"))
        return
    if any(a.piece == piece and first.item.key in a.keys for a in history.open_alerts()):
        out.line(("    Bring all back:  ", "dim"), (restore_command(piece), "command"))
    out.line(("    Choose:          ", "dim"), (restore_command(piece, "--pick"), "command"))
    out.line(("    Just one:        ", "dim"), (next(iter(commands)), "command"))


@command("dismiss", reads=True)
@click.argument("alerts", metavar="ALERT...", nargs=-1, required=True)
def dismiss_command(run: Run, alerts: tuple[str, ...]) -> None:
    """Close alerts (or `all`). What went stays on the lost list."""
    if not (names := text.split_commas(alerts)):
        raise UsageError("Name the alerts to dismiss, or `all`. `ark status` lists them.")
    closed = accept.dismiss(run.history(), *names)
    for one in closed:
        run.out.line(f"Dismissed: {one.message}")
    run.out.result({"dismissed": [one.id for one in closed]})
