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
    url, repository_id = repository.store.url, repository.key.repository_id
    out.line(("Created" if created else "Joined", "good"), f" the repository {url}")
    if carried_on:
        out.line(f"{machine.config.home.root} now carries on the history of {carried_on}.")
    out.warn(*machine.keeper.troubles())
    about = {"repository": url, "id": repository_id, "created": created}
    out.result(about, {"recovery_key_file": mention_recovery_key(run, repository)})
