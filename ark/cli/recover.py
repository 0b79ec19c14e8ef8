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
from ark.errors import ArkError, NoRepository, UsageError
from ark.history.choose import WhichHome, parse_time
from ark.text import iso, local_time

if TYPE_CHECKING:
    from ark.onboard.recover import Recovery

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
    from ark.cli.plans import plan_json, show_plan
    from ark.cli.plugin import plugin_warnings
    from ark.cli.shapes import problem_json, show_problems
    from ark.onboard import moved, recover

    machine, out = run.machine, run.out
    recovery = _find(run, url, provider, home_name, snapshot, as_of)
    chosen = recovery.snapshot
    plan = recover.preview(machine, recovery)
    out.line(
        ("Recover ", "bold"),
        f"{chosen.home_name} as of {local_time(chosen.time)} into {machine.home.root}",
    )
    show_plan(out, plan)
    for note in (*recovery.notes, *(f"{step}." for step in aside_steps(recovery.aside))):
        out.line(note)
    out.on_failure["plan"] = plan_json(plan)
    out.confirm("Recover?", yes=yes)

    with out.progress() as progress:
        done = recover.carry_out(machine, recovery, lock_days, progress)
    show_problems(out, done.problems)
    how = ("Recovered only part of", "warn") if done.problems else ("Recovered", "good")
    out.line(how, f" {machine.home.root}. Nothing was started.")
    # A backup of a partial home would become what the next attempt recovers.
    if not done.problems and not (done.troubles and recovery.is_main):
        try:
            back_up(run, done.troubles)
            push(run, done.troubles)
        except ArkError as error:
            done.troubles.append(f"The home is back, but its first backup failed: {error}")
    old_paths = moved.old_paths(machine.home, chosen)
    warnings = [*WARNINGS, *plugin_warnings(machine)]
    for note in done.notes:
        out.line(note)
    if old_paths:
        out.line(("These paths are from the old machine, and may need changing:", "warn"))
        out.table([(f"{old.place}:{old.line}", old.path) for old in old_paths], indent="  ")
    for warning in (*done.troubles, *warnings):
        out.warn(warning)
    option = f" --home {shlex.quote(machine.named_home)}" * (
        machine.named_home != os.environ.get("HERMES_HOME", "").strip()
    )
    out.line("To back up on a schedule again: ", (f"ark setup{option}", "command"))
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
            + [{"path": recovery.remote.url, "message": text} for text in done.troubles],
            "notes": [*recovery.notes, *done.notes],
            "warnings": warnings,
        }
    )
    return PROBLEMS if done.problems or done.troubles else 0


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

    moment = None if as_of is None else parse_time(as_of)
    if as_of is not None and moment is None:
        raise UsageError(f'--as-of takes a time such as "2026-12-24 18:00", not "{as_of}".')
    remote, credentials = describe_remote(run, url, provider)
    if run.out.interactive and not credentials:
        credentials = ask_credentials(run, remote)
    location = joining.locate(run.machine, remote, credentials)
    try:
        past = open_past(run.machine, location, moment)
    except NoRepository as error:
        if "ark init" not in str(error):
            raise
        when = f" as of {local_time(moment)}" if moment else ""
        raise NoRepository(
            f"There is no repository at {remote.url}{when}. Check the location, with its prefix,"
            " against your recovery kit."
        ) from None
    click.get_current_context().call_on_close(past.close)
    try:
        return recover.plan(run.machine, remote, location, past, home_name, snapshot)
    except WhichHome as error:
        if not run.out.interactive:
            raise
        run.out.note(str(error))
        return recover.plan(run.machine, remote, location, past, run.out.ask("Home"), snapshot)
