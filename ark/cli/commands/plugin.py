"""ark plugin install, remove and status."""

from __future__ import annotations

import click

from ark.cli.common import PROBLEMS, Run, command
from ark.cli.render.installs import show_plugin
from ark.hermes import plugin_setup
from ark.onboard.plugin import PluginChange, install_plugin, link_to, remove_plugin
from ark.status.plugin import plugin_warnings

# Ark needs no hermes command, but scripts that name one go on working.
hermes_option = click.option("--hermes", metavar="PATH", hidden=True, expose_value=False)


@click.group("plugin")
def plugin_command() -> None:
    """Put Ark inside Hermes: checkpoints, a wipe guard, /ark and a dashboard tab."""


@command("install", group=plugin_command)
@hermes_option
def install_command(run: Run) -> int:
    """Install or update the plugin, and enable it in every profile."""
    return _present(run, install_plugin(run.machine))


@command("remove", group=plugin_command)
@hermes_option
def remove_command(run: Run) -> int:
    """Disable and remove the plugin in every profile. Backups stay."""
    return _present(run, remove_plugin(run.machine))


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
    # A copy of the plugin that Hermes installed has no link.json, and reads `link` instead.
    run.out.result({"profiles": profiles, "warnings": warnings, "link": link_to(run.machine)})
    return PROBLEMS if warnings else 0
