"""ark settings: what to do when Ark's own settings or state were lost."""

from __future__ import annotations

import click

from ark.cli.common import Run, command
from ark.onboard.lost_settings import accept_losses, restore_settings
from ark.text import some


@click.group("settings")
def settings_command() -> None:
    """Put back settings that config.toml has lost, or accept that they are gone."""


@command("restore", group=settings_command)
def restore(run: Run) -> None:
    """Write the lost settings back into config.toml. All else in it stays."""
    file = run.config.folder.config_file
    if names := restore_settings(run.machine):
        run.out.line(("Put back", "good"), f" in {file}: {', '.join(names)}.")
    else:
        run.out.line(f"{file} has lost nothing that Ark knows of.")
    run.out.warn(*run.machine.keeper.troubles())
    run.out.result({"restored": names})


@command("accept", group=settings_command)
def accept(run: Run) -> None:
    """Go on with config.toml as it is, the histories that Ark writes, and a partial recovery."""
    accepted, noticed, saves_secrets_again = accept_losses(run.machine)
    if accepted:
        run.out.line(("Accepted.", "good"), f" Ark goes on without {some(accepted, 12)}.")
    else:
        run.out.line("Accepted." if noticed else "There is nothing to accept.")
    if saves_secrets_again:
        run.out.line("From now on, backups hold your credentials too, encrypted.")
    run.out.result({"accepted": accepted})
