"""ark recover."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING

import click

from ark.cli.common import PROBLEMS, Run, command, yes_option
from ark.cli.protect import back_up, push
from ark.cli.where import (
    aside_steps,
    ask_credentials,
    describe_remote,
    lock_option,
    provider_option,
)
from ark.errors import ArkError
from ark.history.choose import WhichHome
from ark.repository.model import Problem
from ark.text import count, iso, local_time, some
from ark.times import require_period

if TYPE_CHECKING:
    from ark.onboard.recover import Recovery

MOST_NOTES = 10
MOST_OLD_PATHS = 20
WARNINGS = (
    "Switch the old machine's gateway off before you start this one, or both will answer chats"
    " and run jobs.",
    "Logins may need renewing: some tokens work only once, or only on one machine.",
)


@command("recover")
@click.argument("url")
@click.argument("snapshot", required=False)
@click.option("--as-of", metavar="TIME", help="Ignore all that the store received after TIME.")
@click.option("--from", "home_name", metavar="HOME", help="Which of the repository's homes.")
@provider_option
@lock_option
@yes_option
def recover_command(
    run: Run,
    url: str,
    snapshot: str | None,
    as_of: str | None,
    home_name: str | None,
    provider: str | None,
    lock_days: int | None,
    yes: bool,
) -> int:
    """On a new machine: restore a home from URL, and go on backing it up there."""
    from ark.cli.plans import plan_json
    from ark.cli.plugin import plugin_warnings
    from ark.cli.recovery_plan import show_summary
    from ark.cli.shapes import problem_json, show_problems
    from ark.cli.status import show_verdict
    from ark.onboard import moved, recover
    from ark.upkeep.recoverable import preview

    machine, out = run.machine, run.out
    recovery = _find(run, url, provider, home_name, snapshot, as_of)
    chosen = recovery.snapshot
    plan = preview(machine, recovery.chosen)
    out.line(
        ("Recover ", "bold"),
        f"{chosen.home_name} as of {local_time(chosen.time)} into {machine.home.root}",
    )
    show_summary(out, plan)
    notes = [*recovery.chosen.notes, *(problem.message for problem in recovery.chosen.problems)]
    if plan.problems:
        notes.append(f"{count(len(plan.problems), 'part')} of it cannot be restored.")
    for note in (*notes, *(f"{step}." for step in aside_steps(recovery.aside))):
        out.line(note)
    out.on_failure["plan"] = plan_json(plan)
    out.confirm("Recover?", yes=yes)

    with out.progress() as progress:
        done = recover.carry_out(machine, recovery, lock_days, progress)
    unread = [Problem("", problem.message) for problem in done.unread.problems]
    show_problems(out, [*done.problems, *unread])
    how = ("Recovered only part of", "warn") if done.problems else ("Recovered", "good")
    out.line(how, f" {machine.home.root}. Nothing was started.")
    # A backup of a partial home would become what another machine recovers.
    if done.is_whole and not (done.troubles and recovery.is_main):
        try:
            back_up(run, done.troubles)
            push(run, done.troubles)
        except ArkError as error:
            done.troubles.append(f"The home is back, but its first backup failed: {error}")
    old_paths = moved.old_paths(machine.home, [chosen, *recovery.history.versions])
    warnings = [*WARNINGS, *plugin_warnings(machine)]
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
    for warning in (*done.troubles, *warnings):
        out.warn(warning)
    option = f" --home {shlex.quote(machine.named_home)}" * (
        machine.named_home != os.environ.get("HERMES_HOME", "").strip()
    )
    verdict = show_verdict(run)
    if done.is_whole:
        out.line("To back up on a schedule again: ", (f"ark setup{option}", "command"))
    else:
        out.line("No backup was made, since the home is not whole.")
    out.result(
        {
            "home": str(machine.home.root),
            "home_name": chosen.home_name,
            "snapshot": chosen.id,
            "time": iso(chosen.time),
            "remote": done.remote_name,
            "plan": plan_json(plan),
            "safety_snapshot": done.safety,
            "set_aside": recovery.aside and str(recovery.aside.moved_to),
            "old_paths": [{"file": p.place, "line": p.line, "path": p.path} for p in old_paths],
            "problems": [problem_json(problem) for problem in done.problems]
            + [{"path": p.place, "message": p.message} for p in done.unread.problems]
            + [{"path": recovery.remote.url, "message": text} for text in done.troubles],
            "notes": [*recovery.chosen.notes, *done.notes],
            "warnings": warnings,
            **verdict,
        }
    )
    return PROBLEMS if done.problems or unread or done.troubles else 0


def _find(
    run: Run,
    url: str,
    provider: str | None,
    home_name: str | None,
    snapshot: str | None,
    as_of: str | None,
) -> Recovery:
    from ark.onboard import joining, recover
    from ark.upkeep.rescue import open_past

    moment = None if as_of is None else require_period(as_of, "--as-of").end
    remote, credentials = describe_remote(run, url, provider)
    if run.out.interactive and not credentials:
        credentials = ask_credentials(run, remote)
    location = joining.locate(run.machine, remote, credentials)
    past = open_past(run.machine, location, moment)
    click.get_current_context().call_on_close(past.close)

    def plan(name: str | None) -> Recovery:
        given = {
            "--endpoint": remote.endpoint,
            "--region": remote.region,
            "--as-of": moment and iso(moment),
            "--from": name,
            "--home": run.machine.named_home and str(run.machine.home.root),
        }
        options = [word for flag, value in given.items() if value for word in (flag, value)]
        return recover.plan(run.machine, remote, location, past, name, snapshot, options)

    try:
        return plan(home_name)
    except WhichHome as error:
        if not run.out.interactive:
            raise
        run.out.note(str(error))
        return plan(run.out.ask("Home"))
