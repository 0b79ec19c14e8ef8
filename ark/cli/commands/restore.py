"""`ark restore` and `ark undo`."""

from __future__ import annotations

import functools
from pathlib import Path

import click

from ark import text
from ark.cli.commands.completion import complete_piece
from ark.cli.common import PROBLEMS, Run, command, dry_run_option, profile_option, yes_option
from ark.cli.paths import LOCAL_PATH
from ark.cli.render.plans import ask_which, show_plan
from ark.errors import Conflicting, PlanChanged, UsageError
from ark.hermes.selector import parse_selector
from ark.history.chain import History
from ark.repository.model import show
from ark.restore import target
from ark.restore.apply.run import Applied, apply
from ark.restore.model import RestorePlan
from ark.restore.plan.planning import Request, plan_restore
from ark.results import PlanResult, ProblemResult, RestoreResult

plan_option = click.option(
    "--plan", "plan_id", metavar="ID", help="Only if the plan is still this."
)


@command("restore", reads=True)
@click.argument("piece", shell_complete=complete_piece)
@click.argument("snapshot", required=False)
@click.option("--exact", is_flag=True, help="Make the piece the same as in the snapshot.")
@click.option("--pick", is_flag=True, help="Choose among its items.")
@click.option(
    "--match", metavar="TEXT", help="Only the items that hold this text, or that config key."
)
@click.option("--target", "folder", type=LOCAL_PATH, help="Write it here instead.")
@profile_option
@dry_run_option
@yes_option
@plan_option
def restore_command(
    run: Run,
    piece: str,
    snapshot: str | None,
    exact: bool,
    pick: bool,
    match: str | None,
    folder: Path | None,
    profile: str | None,
    dry_run: bool,
    yes: bool,
    plan_id: str | None,
) -> int:
    """Bring back what was lost, and keep what is new.

    PIECE is all, memory, soul, config, skills, skill:NAME, cron, cron:NAME, sessions,
    session:TITLE, plugins, plugin:NAME, scripts, script:NAME, hooks, hook:NAME, media, secrets,
    outside, profile:NAME or file:PATH, which may be a glob.
    With no SNAPSHOT, Ark finds the version from before the loss.
    """
    parse_selector(piece, run.config.home, profile)
    if folder and (pick or match):
        raise UsageError("--target writes a whole piece, so it takes no --pick or --match.")
    if folder and plan_id is not None:
        raise UsageError("--target changes nothing in the home, so it has no plan for --plan.")
    if pick and not run.out.interactive:
        raise UsageError("--pick needs a terminal. Use --match TEXT instead.")
    if folder:
        return _to_folder(run, piece, snapshot, profile, folder.absolute(), dry_run)
    history = run.history()
    chooser = functools.partial(ask_which, run.out) if pick else None
    request = Request(piece, snapshot, exact, profile, match, pick=chooser)
    plan = plan_restore(run.config, history, request)
    return carry_out(run, history, plan, dry_run, yes, plan_id)


@command("undo", reads=True)
@profile_option
@dry_run_option
@yes_option
@plan_option
def undo_command(
    run: Run, profile: str | None, dry_run: bool, yes: bool, plan_id: str | None
) -> int:
    """Take back the last restore or revert, and keep what was written after it."""
    from ark.restore.plan.undo import plan_undo

    history = run.history()
    return carry_out(run, history, plan_undo(run.machine, history, profile), dry_run, yes, plan_id)


def carry_out(
    run: Run, history: History, plan: RestorePlan, dry_run: bool, yes: bool, plan_id: str | None
) -> int:
    out = run.out
    show_plan(out, plan)
    out.on_failure = {"plan": PlanResult.of(plan)}
    if plan_id is not None and plan_id.strip().lower() != plan.id:
        raise PlanChanged("The plan is no longer the one that you saw. Nothing was changed.")
    if plan.is_held:
        raise Conflicting(
            "Later changes touched the same places, so nothing was changed. Choose a side with"
            " --prefer earlier or --prefer later, or choose other parts with --match or --pick."
        )
    result = Applied(problems=plan.problems)
    # An undo with nothing left to revert still counts, so that the next goes further back.
    if not dry_run and (plan.undoes or not plan.is_empty):
        out.line()
        out.confirm("Go ahead?", yes=yes)
        with out.progress() as progress:
            result = apply(run.machine, history, plan, progress)
    if result.safety and plan.undoes and plan.is_empty:
        out.line("Nothing was changed. The next undo goes further back.")
    elif result.safety and plan.undoes:
        out.line(("Undone.", "good"))
    elif result.safety:
        verb = "Reverted" if plan.is_revert else "Restored"
        done = (f"{verb}, with problems.", "warn") if result.problems else (f"{verb}.", "good")
        out.line(done, " To take it back: ", ("ark undo", "command"))
    for note in result.notes:
        out.remark(note)
    if result.safety and not plan.undoes and not run.machine.identity():
        name = history.listed[0].snapshot.home_name
        out.suggest("To go on backing up into this history: ", f"ark init --as {name}")
    if borrowed := history.repository.chunks.borrowed:
        out.warn(f"{text.count(borrowed, 'chunk')} had to come from another copy. Run: ark repair")
    out.problems(result.problems)
    safety = result.safety.id if result.safety else None
    problems = ProblemResult.all(result.problems)
    out.result(RestoreResult(out.on_failure["plan"], bool(safety), safety, result.notes, problems))
    return PROBLEMS if result.problems else 0


def _to_folder(
    run: Run, name: str, snapshot: str | None, profile: str | None, folder: Path, dry_run: bool
) -> int:
    from ark.history.browse import view_holding, with_matches

    out, piece = run.out, parse_selector(name, run.config.home, profile)
    target.check_target(folder)
    history = run.history()
    piece = with_matches(history, run.config.home, piece, snapshot)
    view = view_holding(history, run.config.home, piece, snapshot)
    places = target.places_for(view, piece)
    problems = []
    if not dry_run:
        with out.progress() as progress:
            problems = target.write_places(view, piece, places, folder, progress)
    verb = "Would write" if dry_run else "Wrote"
    out.line(f"{verb} {piece} from snapshot {view.snapshot.dated} to {folder}")
    for place, read_at in view.snapshot.carried.items():
        out.warn(f"{show(place)} could not be read then, and is as of {text.local_time(read_at)}.")
    out.problems(problems)
    about = {"snapshot": view.snapshot.id, "target": str(folder), "applied": not dry_run}
    out.result(about, {"problems": ProblemResult.all(problems)})
    return PROBLEMS if problems else 0
