"""How installing the plugin and the service is told."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ark.cli.render.output import Output
from ark.machine.folder import ArkFolder
from ark.text import some

if TYPE_CHECKING:
    from ark.onboard.plugin import PluginChange
    from ark.schedule.service import Installed


def show_plugin(out: Output, change: PluginChange) -> None:
    report = change.report
    if change.removed and report.changed:
        out.line(f"Removed the plugin from: {some(report.changed)}. Your backups stay.")
        out.line("A Hermes that is running keeps it until it restarts.")
    elif change.removed:
        if not report.problems:
            out.line("The plugin is not installed.")
    elif enabled := [name for name, how in report.profiles.items() if how == "enabled"]:
        out.line(("The Hermes plugin is enabled", "good"), f" in: {some(enabled)}.")
        if report.changed:
            out.line("Restart the gateway and the dashboard to load it. Then try /ark in chat.")
    problems = (f"Plugin, profile {each.profile}: {each.message}" for each in report.problems)
    out.warn(*change.warnings, *problems)


def show_installed(out: Output, installed: Installed, folder: ArkFolder) -> None:
    from ark.schedule import service

    if installed.running:
        out.line(("The scheduler is running", "good"), f", under {installed.manager}.")
    else:
        log = service.manager().log(installed.file, folder)
        out.warn(f"The service is installed, but has not started yet. Its log: {log}")
    for note in installed.notes:
        out.line(note)
