"""`ark backup`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from ark import text
from ark.backup import coverage
from ark.backup.large_files import LargeFile
from ark.backup.run import BackupOptions, backup, check_label
from ark.cli.common import PROBLEMS, Run, command, dry_run_option, mention_recovery_key
from ark.cli.render.snapshots import show_alerts
from ark.machine import first_use
from ark.progress import Progress
from ark.repository.model import Problem, show
from ark.results import AlertResult, BackupResult, ChangeResult, PreviewResult, ProblemResult
from ark.times import require_period

if TYPE_CHECKING:
    from ark.copies.push import Pushed

MOST_LARGE_FILES = 3


@command("backup")
@click.option("--label", metavar="TEXT", help="Name the snapshot, which also keeps it.")
@click.option("--checkpoint", is_flag=True, help="Reread only the brain.")
@click.option("--time", "when", metavar="TIME", help='Date the snapshot, as in "2026-12-24 18:00".')
@click.option("--no-push", is_flag=True, help="Do not copy it to the remotes.")
@click.option("--skip-before-backup", is_flag=True, help="Do not run the before_backup command.")
@click.option("--agent", is_flag=True, hidden=True)
@dry_run_option
def backup_command(
    run: Run,
    label: str | None,
    checkpoint: bool,
    when: str | None,
    no_push: bool,
    skip_before_backup: bool,
    agent: bool,
    dry_run: bool,
) -> int:
    """Take a snapshot now, then push it to the remotes."""
    machine, out = run.machine, run.out
    dated = None if when is None else require_period(when, "--time").start
    options = BackupOptions(checkpoint, label, agent, dated, skip_before_backup)
    if dry_run:
        return _preview(run)
    first = machine.opener.is_new
    if first:
        check_label(label)
        machine.config.home.require()
        # This may ask for a secret or show one, so it comes before any progress bar is drawn.
        first_use.open_for_backup(machine)
    with out.progress() as progress:
        outcome = backup(machine, options, progress)
        pushed = [] if no_push else _push(run, progress)

    snapshot, problems = outcome.snapshot, outcome.problems
    if outcome.unchanged:
        out.line(("Nothing changed", "good"), f" since snapshot {snapshot.dated}.")
    else:
        what = "checkpoint" if snapshot.kind == "checkpoint" else "snapshot"
        sizes = f"{text.size(snapshot.size)}, of which {text.size(outcome.stored_bytes)}"
        which = f"{what} {snapshot.id[:8]} of {machine.config.home.root}"
        out.line(("Saved", "good"), f" {which}: {sizes} had to be stored.")
    for copy in pushed:
        if copy.error:
            problems.append(Problem("", f"Not pushed to {copy.remote}: {copy.error}"))
        elif copy.snapshots:
            out.line(f"Pushed {text.count(copy.snapshots, 'snapshot')} to {copy.remote}.")
    _show_large_files(run, outcome.large_files)
    show_alerts(out, outcome.alerts)
    out.problems(problems)
    out.warn(*outcome.warnings)
    if first and not snapshot.parent and not outcome.unchanged:
        out.note(
            f"This starts a new history in {machine.config.main_url}. If this home was backed up"
            " before, go back to those backups: `ark init --repository URL`, or `ark recover URL`."
        )
    if first:
        mention_recovery_key(run, machine.opener.open())
    alerts = [replace(AlertResult.of(a), new=a in outcome.new_alerts) for a in outcome.alerts]
    saved = snapshot.id, outcome.unchanged, outcome.stored_bytes, str(run.config.home.root)
    said, notices = ProblemResult.all(problems), list(map(AlertResult.of, outcome.notices))
    more = outcome.warnings, pushed, notices, outcome.large_files
    out.result(BackupResult(*saved, alerts, said, *more))
    return PROBLEMS if problems else 0


def _show_large_files(run: Run, files: list[LargeFile]) -> None:
    if not files:
        return
    shown = files[:MOST_LARGE_FILES]
    for file in shown:
        run.out.line(("Large new file: ", "warn"), f"{file.place} ({text.size(file.size)})")
    if len(files) > len(shown):
        run.out.line(f"There are {len(files) - len(shown):,} more. `ark stats` lists the largest.")
    # A JSON string is a TOML string too.
    patterns = ", ".join(json.dumps(file.exclude, ensure_ascii=False) for file in shown)
    them, config_file = "it" if len(shown) == 1 else "these", run.config.folder.config_file
    if run.config.settings.exclude:
        how, typed = f"add to `exclude` in {config_file}", patterns
    else:
        how, typed = f"set this at the top of {config_file}", f"exclude = [{patterns}]"
    run.out.suggest(f"  To leave {them} out of later backups, {how}: ", typed)


def _push(run: Run, progress: Progress) -> list[Pushed]:
    if not run.config.settings.remotes and not run.config.settings.lock_days:
        return []
    from ark.copies.push import push_all

    return push_all(run.machine.opener, progress)


def _preview(run: Run) -> int:
    from ark.cli.render.changes import show_changes
    from ark.history.diff import differences

    out, home = run.out, run.config.home
    found = coverage.preview(run.machine)
    changes = list(differences(found.head, found.live)) if found.head else []
    outside = [show(place) for place in found.live.roots if place]
    out.line(("Would back up ", "bold"), ", ".join([str(home.root), *outside]))
    if not found.head:
        out.line("There is no snapshot yet, so all of it would be stored.")
    else:
        show_changes(out, changes, brief=True)
    for title, reasons in (("Skipped", found.skipped), ("Not covered", found.not_covered)):
        if reasons:
            out.line()
            out.line((title, "bold"))
            out.table([[path, (why, "dim")] for path, why in reasons.items()], "  ")
    out.problems(found.problems)
    out.warn(*found.warnings)
    unchanged, problems = bool(found.head) and not changes, ProblemResult.all(found.problems)
    result = BackupResult(None, unchanged, 0, str(home.root), [], problems, found.warnings)
    more = PreviewResult(outside, ChangeResult.all(changes), found.skipped, found.not_covered)
    out.result(result, more)
    return PROBLEMS if found.problems else 0
