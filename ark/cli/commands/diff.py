"""`ark diff`."""

from __future__ import annotations

import click

from ark.backup.live import Live
from ark.cli.commands.completion import complete_piece
from ark.cli.common import Run, command, profile_option, reveal_option
from ark.cli.render.changes import show_changes
from ark.errors import UsageError
from ark.hermes.selector import parse_selector
from ark.history.choose import choose_snapshot, split_snapshots
from ark.history.diff import differences
from ark.history.items import require_profile
from ark.repository.view import Listed, View
from ark.results import ChangeResult, DiffResult, ProblemResult


@command("diff", reads=True)
@click.argument("first", metavar="[A]", required=False)
@click.argument("second", metavar="[B]", required=False)
@click.option("--piece", default="all", metavar="PIECE", shell_complete=complete_piece)
@profile_option
@reveal_option
def diff_command(
    run: Run, first: str | None, second: str | None, piece: str, profile: str | None, reveal: bool
) -> None:
    """Show what changed from A (the newest snapshot) to B (the live home)."""
    out, machine = run.out, run.machine
    chosen, history = parse_selector(piece, machine.config.home, profile), run.history()
    require_profile(history, machine.config.home, chosen)
    if first:
        first, *others = split_snapshots(history, filter(None, (first, second)))
        if len(others) > 1:
            raise UsageError("A diff compares two snapshots at most. Write: ark diff A B")
        second = others[0] if others else None
    old = history.view(choose_snapshot(history, first).snapshot)
    new: Listed
    problems = []
    if second:
        new = history.view(choose_snapshot(history, second).snapshot)
    else:
        head = history.view(history.head) if history.head else old
        outside = chosen.what in ("all", "outside", "file")
        live = Live(machine.config, history.repository.key, head, chosen.reads(), outside=outside)
        new, problems = live.files, live.scanner.findings.problems
        out.problems(problems)
    changes = list(differences(old, new, chosen, reveal=reveal))

    def title(side: Listed) -> str:
        return f"snapshot {side.snapshot.dated}" if isinstance(side, View) else "the live home"

    out.line((f"From {title(old)} to {title(new)}", "bold"))
    show_changes(out, changes)
    ends = old.snapshot.id, new.snapshot.id if isinstance(new, View) else None
    shrunk = ChangeResult.all(change for change in changes if change.has_shrunk)
    out.result(DiffResult(*ends, ChangeResult.all(changes), ProblemResult.all(problems), shrunk))
