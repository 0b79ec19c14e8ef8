"""`ark init`."""

from __future__ import annotations

import click

from ark.cli.common import Run, command, mention_recovery_key
from ark.machine import first_use
from ark.onboard import joining


@command("init")
@click.option("--as", "name", metavar="HOME_NAME", help="Carry on that home's history.")
def init_command(run: Run, name: str | None) -> None:
    """Create the repository, or join the one that is there."""
    machine, out = run.machine, run.out
    repository, created = first_use.init(machine)
    carried_on = joining.settle_in(machine, repository, name)
    out.line(
        ("Created" if created else "Joined", "good"), f" the repository {repository.store.url}"
    )
    if carried_on:
        out.line(f"{machine.config.home.root} now carries on the history of {carried_on}.")
    out.warn(*machine.keeper.troubles())
    out.result(
        {
            "repository": repository.store.url,
            "id": repository.key.repository_id,
            "created": created,
            "recovery_key_file": mention_recovery_key(run, repository),
        }
    )
