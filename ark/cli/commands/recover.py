"""ark recover."""

from __future__ import annotations

import shlex
from functools import partial
from typing import Any

import click

from ark.backup.run import BackupOptions
from ark.cli.commands.status import show_verdict
from ark.cli.common import PROBLEMS, Run, command, lock_option, yes_option
from ark.cli.questions import aside_steps, ask_credentials, provider_option
from ark.cli.render.recovery import show_summary
from ark.cli.render.setup import show_step
from ark.errors import ArkError
from ark.machine.config import Overrides
from ark.onboard import joining, moved, recover
from ark.onboard.protect import Protector
from ark.onboard.recover import Recovery
from ark.repository.model import Problem
from ark.results import PlanResult, ProblemResult
from ark.status.plugin import plugin_warnings
from ark.text import count, iso, local_time, some
from ark.times import require_period
from ark.verify.recoverable import preview
from ark.verify.rescue import open_past

MOST_NOTES = 10
MOST_OLD_PATHS = 20
WARNINGS = (
    "Switch the old machine's gateway off before you start this one, or both will answer chats"
    " and run jobs.",
    "Logins may need renewing: some tokens work only once, or only on one machine.",
)
DUMP_WARNING = (
    "This machine's before_backup command was not run. Load any recovered dump into your database"
    " now: the next backup runs the command, which may replace that dump."
)


@command("recover")
@click.argument("url")
@click.argument("snapshot", required=False)
@click.option("--as-of", metavar="TIME", help="Ignore all that the store received after TIME.")
@click.option("--from", "home_name", metavar="HOME", help="Which of the repository's homes.")
@provider_option
@lock_option
@yes_option
def recover_command(run: Run, lock_days: int | None, yes: bool, **where: Any) -> int:
    """On a new machine: restore a home from URL, and go on backing it up there."""

    machine, out = run.machine, run.out
    recovery = _find(run, **where)
    chosen = recovery.snapshot
    plan = preview(run.config, recovery.chosen)
    root, when = machine.config.home.root, local_time(chosen.time)
    out.line(("Recover ", "bold"), f"{chosen.home_name} as of {when} into {root}")
    show_summary(out, plan)
    notes = [*recovery.chosen.notes, *(problem.message for problem in recovery.chosen.problems)]
    if plan.problems:
        notes.append(f"{count(len(plan.problems), 'part')} of it cannot be restored.")
    for note in (*notes, *(f"{step}." for step in aside_steps(recovery.aside))):
        out.line(note)
    out.on_failure["plan"] = PlanResult.of(plan)
    out.confirm("Recover?", yes=yes)

    with out.progress() as progress:
        done = recover.carry_out(machine, recovery, lock_days, progress)
    unread = [Problem("", problem.message) for problem in done.unread.problems]
    out.problems([*done.problems, *unread])
    how = ("Recovered only part of", "warn") if done.problems else ("Recovered", "good")
    out.line(how, f" {root}. Nothing was started.")
    # A backup of a partial home would become what another machine recovers.
    if done.is_whole and not (done.troubles and recovery.is_main):
        protector = Protector(machine, out.progress, partial(show_step, out, run.config.folder))
        problems = protector.result.problems
        try:
            # The command would replace the recovered dump with one of this machine's database.
            protector.back_up(BackupOptions(skip_command=True))
            protector.push()
        except ArkError as error:
            problems.append(f"The home is back, but its first backup failed: {error}")
        done.troubles += problems
    old_paths = moved.old_paths(machine.config.home, [chosen, *recovery.history.versions])
    warnings = [*WARNINGS, *plugin_warnings(machine.config)]
    if machine.config.settings.before_backup:
        warnings.append(DUMP_WARNING)
    for note in (*plan.notes[:MOST_NOTES], *done.notes):
        out.line(note)
    if len(plan.notes) > MOST_NOTES:
        out.line(f"The plan has {count(len(plan.notes), 'note')} in all, which --json lists.")
    if old_paths:
        out.line(("These paths are from the old machine, and may need changing:", "warn"))
        shown = old_paths[:MOST_OLD_PATHS]
        out.table([(f"{old.place}:{old.line}", old.path) for old in shown], indent="  ")
        if rest := old_paths[MOST_OLD_PATHS:]:
            places = list(dict.fromkeys(old.place for old in rest))
            out.line(f"  and {len(rest):,} more (--json lists all), in {some(places, 8)}")
    out.warn(*(*done.troubles, *warnings))
    offered = _offer_command(run, recover.saved_command(run.machine.config, chosen), yes)
    named = run.config.overrides.home
    option = "" if named == Overrides.read().home else f" --home {shlex.quote(named)}"
    verdict = show_verdict(run)
    if done.is_whole:
        out.suggest("To back up on a schedule again: ", f"ark setup{option}")
    else:
        out.line("No backup was made, since the home is not whole.")
    out.result(
        {
            "home": str(root),
            "home_name": chosen.home_name,
            "snapshot": chosen.id,
            "time": iso(chosen.time),
            "remote": done.remote_name,
            "plan": PlanResult.of(plan),
            "safety_snapshot": done.safety,
            "set_aside": recovery.aside and str(recovery.aside.moved_to),
            "old_paths": [{"file": p.place, "line": p.line, "path": p.path} for p in old_paths],
            "problems": ProblemResult.all(done.problems)
            + [ProblemResult(p.place, p.message) for p in done.unread.problems]
            + [ProblemResult(recovery.remote.url, text) for text in done.troubles],
            "notes": [*recovery.chosen.notes, *done.notes],
            "warnings": warnings,
            "before_backup": offered,
        },
        verdict,
    )
    return PROBLEMS if done.problems or unread or done.troubles else 0


def _offer_command(run: Run, saved: dict[str, str], yes: bool) -> str | None:
    """Whoever could write a snapshot could have chosen this command, so --yes does not take it.

    Returns a command that was not taken.
    """
    if not saved:
        return None
    out, command = run.out, saved["before_backup"]
    out.line(("The old machine ran this command before each backup:", "warn"))
    out.line("  ", (command, "command"))
    out.line("Load what it dumped into your database first, or its next run replaces that dump.")
    if out.interactive and not yes and out.agrees("Run it before each backup here too?"):
        recover.take_command(run.machine, saved)
        return None
    out.line(f"It is not run here. To run it, set before_backup in {run.config.folder.config_file}")
    return command


def _find(
    run: Run,
    url: str,
    provider: str | None,
    home_name: str | None,
    snapshot: str | None,
    as_of: str | None,
) -> Recovery:

    moment = None if as_of is None else require_period(as_of, "--as-of").end
    remote, credentials = joining.describe_remote(run.machine, url, provider)
    if run.out.interactive and not credentials:
        credentials = ask_credentials(run, remote)
    location = joining.locate(run.config, remote, credentials)
    past = open_past(run.machine.opener, location, moment)
    click.get_current_context().call_on_close(past.close)

    def plan(name: str | None) -> Recovery:
        given = {
            "--endpoint": remote.endpoint,
            "--region": remote.region,
            "--as-of": moment and iso(moment),
            "--from": name,
            "--home": run.config.overrides.home and str(run.config.home.root),
        }
        options = [word for flag, value in given.items() if value for word in (flag, value)]
        return recover.plan(run.machine, remote, location, past, name, snapshot, options)

    return run.in_chosen_home(plan, home_name)
