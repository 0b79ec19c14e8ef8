"""ark daemon, and ark service."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from ark.cli.common import PROBLEMS, Run, command, json_option
from ark.cli.render.installs import show_installed
from ark.cli.render.output import Output
from ark.cli.render.tables import Styled
from ark.errors import UsageError
from ark.machine.folder import ArkFolder
from ark.machine.intervals import every_ambiguity, parse_cron, parse_every
from ark.text import iso_or_none, local_time

MAX_LOG_BYTES = 5_000_000


def _set_environment(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> None:
    for name, _equals, value in (pair.partition("=") for pair in pairs):
        if not name:
            raise UsageError("--env takes NAME=VALUE.")
        os.environ[name] = value


def _open_log(_: click.Context, __: click.Parameter, path: Path | None) -> None:
    if path:
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_name(path.name + ".1"))
        sys.stderr = path.open("a", encoding="utf-8", errors="backslashreplace")
        sys.stdout = sys.stdout or sys.stderr  # pythonw has neither


@command("daemon")
@click.option("--every", metavar="TIME", help="Back up this often, as in 15m or 1d. [auto]")
@click.option("--cron", metavar="EXPR", help='Back up at these local times, as in "30 3 * * *".')
@click.option(
    "--log",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_open_log,
    expose_value=False,
    help="Append the log to this file.",
)
@click.option("--env", multiple=True, callback=_set_environment, expose_value=False, hidden=True)
def daemon_command(run: Run, every: str | None, cron: str | None) -> None:
    """Run backups, pushes and upkeep on a schedule, in the foreground."""
    from ark.schedule.daemon import Daemon
    from ark.schedule.environment import private_environment
    from ark.schedule.timing import Schedule

    schedule = None
    if every is not None and cron is not None:
        raise UsageError("Give --every or --cron, not both.")
    if every is not None:
        parse_every(every)
        if doubt := every_ambiguity(every):
            raise UsageError(doubt)
        schedule = Schedule(every=every.strip())
    elif cron is not None:
        parse_cron(cron)
        schedule = Schedule(cron=cron.strip())
    run.config.check_apart()

    def log(message: str) -> None:
        with suppress(OSError):  # a closed terminal or a full disk must not end the backups
            run.out.note((time.strftime("%Y-%m-%d %H:%M:%S "), "dim"), message)

    os.environ.update(private_environment(run.config.folder) | dict(os.environ))
    daemon = Daemon(run.machine, schedule, log)
    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup
            signal.signal(number, lambda *_: daemon.stop())
    daemon.run()
    run.out.result({"runs": daemon.runs, "failures": daemon.failures})


@click.group("service")
def service_command() -> None:
    """Have the system keep the scheduler running."""


@command("install", group=service_command)
def install_command(run: Run) -> None:
    """Install and start a systemd user unit, launchd agent or Windows task."""
    from ark.schedule import service

    installed = service.install(run.machine)
    run.out.line(f"Wrote {installed.file}")
    show_installed(run.out, installed, run.config.folder)
    run.out.result(installed)


# These two read no settings, so that they work while config.toml is invalid.
@service_command.command("uninstall")
@json_option
@click.pass_obj
def uninstall_command(out: Output) -> None:
    """Stop the scheduler and remove its service. The backups stay."""
    from ark.schedule import service

    file = service.uninstall(ArkFolder.find())
    out.line(f"Removed {file}. Your backups stay." if file else "No service is installed.")
    out.result({"installed": False, "removed": file and str(file)})


@service_command.command("status")
@json_option
@click.pass_obj
def service_status_command(out: Output) -> int:
    """Say whether the service is installed and running, and how its tasks last went."""
    from ark.schedule import service, state

    folder, manager = ArkFolder.find(), service.manager()
    file, saved = service.definition_file(folder), state.load(folder)
    running = state.is_running(folder)
    if file.exists():
        out.line(f"Installed under {manager.name}: {file}")
        out.line(f"Log: {manager.log(file, folder)}")
    else:
        out.suggest("No service is installed. To install one: ", "ark service install")
    if running:
        out.line(("Running", "good"), f" as process {saved.pid}.")
    else:
        out.line(("Not running.", "bad"))
    records = [record for record in saved.records.values() if record.started_at or record.failures]
    rows, tasks = list[list[Styled]](), []
    for record in records:
        when = local_time(record.failed_at if record.failures else record.started_at)
        failure = f"failed: {record.error}" if record.failures else ""
        rows.append([record.title, when, (failure, "bad")])
        last = {"task": record.title, "succeeded_at": iso_or_none(record.started_at)}
        tasks.append(last | {"failures": record.failures, "error": record.error or None})
    out.table(rows, indent="  ")
    about = {"manager": manager.name, "file": str(file) if file.exists() else None}
    process = {"running": running, "pid": saved.pid if running else None}
    out.result({"installed": file.exists()}, about, process, {"tasks": tasks})
    return PROBLEMS if file.exists() and not running else 0
