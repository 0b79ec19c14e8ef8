"""How each step of setup and recover is told."""

from __future__ import annotations

from ark.backup.run import BackedUp
from ark.cli.render.installs import show_installed, show_plugin
from ark.cli.render.output import Output
from ark.cli.render.snapshots import show_alerts
from ark.copies.push import Pushed
from ark.machine.folder import ArkFolder
from ark.onboard.protect import SetupStep, Skipped, Trial
from ark.schedule.service import Installed
from ark.text import size


def show_step(out: Output, folder: ArkFolder, step: SetupStep) -> None:
    if isinstance(step, BackedUp):
        stored = "nothing has changed" if step.unchanged else f"{size(step.stored_bytes)} stored"
        out.line(("Backed up", "good"), f": snapshot {step.snapshot.id[:8]}, {stored}.")
        show_alerts(out, step.alerts)
    elif isinstance(step, Pushed):
        out.line(("Pushed", "good"), f" to {step.remote}: {size(step.stored_bytes)}.")
    elif isinstance(step, Trial):
        out.line(("Verified", "good"), ". A trial restore worked." if step.drilled else ".")
    elif isinstance(step, Skipped):
        (out.warn if step.is_warning else out.line)(step.why)
    elif isinstance(step, Installed):
        show_installed(out, step, folder)
    else:
        show_plugin(out, step)
