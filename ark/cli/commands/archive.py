"""`ark import` and `ark export`."""

from __future__ import annotations

from pathlib import Path

import click

from ark import text
from ark.backup.archive import import_zip
from ark.cli.common import PROBLEMS, Run, command, mention_recovery_key
from ark.cli.paths import LOCAL_PATH
from ark.history.choose import choose_snapshot
from ark.restore.archive import export_zip
from ark.results import ProblemResult


@command("import")
@click.argument("path", metavar="ZIP", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_command(run: Run, path: Path) -> int:
    """Turn a zip of `hermes backup` into a pinned snapshot of its date."""
    first = run.machine.opener.is_new
    with run.out.progress() as progress:
        snapshot = import_zip(run.machine, path, progress)
    run.out.line(("Imported", "good"), f" {path} as snapshot {snapshot.dated}.")
    run.out.problems(snapshot.problems)
    if first:
        mention_recovery_key(run, run.machine.opener.open())
    problems = ProblemResult.all(snapshot.problems)
    run.out.result({"snapshot": snapshot.id, "time": text.iso(snapshot.time), "problems": problems})
    return PROBLEMS if problems else 0


@command("export", reads=True)
@click.argument("path", metavar="ZIP", type=LOCAL_PATH)
@click.argument("snapshot", required=False)
def export_command(run: Run, path: Path, snapshot: str | None) -> int:
    """Write a snapshot as a zip for `hermes import`."""
    out, history = run.out, run.history()
    view = history.view(choose_snapshot(history, snapshot).snapshot)
    with out.progress() as progress:
        result = export_zip(view, path.absolute(), run.config.folder.scratch, progress)
    files = text.count(result.files, "file")
    out.line(("Wrote", "good"), f" {files} of snapshot {view.snapshot.id[:8]} to {path}.")
    out.line("The zip is not encrypted, and holds your credentials.")
    out.warn(*result.warnings)
    out.problems(result.problems)
    problems = ProblemResult.all(result.problems)
    about = {"snapshot": view.snapshot.id, "path": str(path.absolute())}
    out.result(about, {"files": result.files, "warnings": result.warnings, "problems": problems})
    return PROBLEMS if problems else 0
