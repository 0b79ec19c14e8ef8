"""ark plugin install, remove and status."""

from __future__ import annotations

import click

from ark.cli.common import PROBLEMS, Run, command
from ark.cli.render.installs import show_plugin
from ark.hermes import plugin_setup
from ark.onboard.plugin import PluginChange, install_plugin, remove_plugin
from ark.status.plugin import plugin_warnings

hermes_option = click.option(
    "--hermes",
    metavar="PATH",
    type=click.Path(exists=True, dir_okay=False),
    help="The hermes command, if it is not on PATH.",
)


@click.group("plugin")
def plugin_command() -> None:
    """Put Ark inside Hermes: checkpoints, a wipe guard, /ark and a dashboard tab."""


@command("install", group=plugin_command)
@hermes_option
def install_command(run: Run, hermes: str | None) -> int:
    """Install or update the plugin, and enable it in every profile."""
    return _present(run, install_plugin(run.machine, hermes))


@command("remove", group=plugin_command)
@hermes_option
def remove_command(run: Run, hermes: str | None) -> int:
    """Disable and remove the plugin in every profile. Backups stay."""
    return _present(run, remove_plugin(run.machine, hermes))


def _present(run: Run, change: PluginChange) -> int:
    show_plugin(run.out, change)
    run.out.result(change.report)
    return PROBLEMS if change.report.problems else 0


@command("status", group=plugin_command)
def status_command(run: Run) -> int:
    """Show in which profiles the plugin is enabled."""
    run.config.home.require()
    profiles, warnings = plugin_setup.state(run.config.home), plugin_warnings(run.config)
    run.out.table(
        [[name, (how, "good" if how == "enabled" else "warn")] for name, how in profiles.items()]
    )
    run.out.warn(*warnings)
    run.out.result({"profiles": profiles, "warnings": warnings})
    return PROBLEMS if warnings else 0
