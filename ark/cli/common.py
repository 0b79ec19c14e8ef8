"""What every command shares: its options, and the machine that it runs on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from ark.cli.output import Output
from ark.errors import ArkError
from ark.history.choose import WhichHome, open_history
from ark.history.line import History
from ark.machine.machine import Machine

F = TypeVar("F", bound=Callable[..., Any])
PROBLEMS = 3  # the exit code for "finished with problems"

_SETTINGS = {
    "home": ("DIR", "The Hermes home. [HERMES_HOME]"),
    "repository": ("URL", "A folder or s3://bucket/prefix. [ARK_REPOSITORY]"),
    "endpoint": ("URL", "For S3-compatible storage. [ARK_S3_ENDPOINT]"),
    "region": ("NAME", "The storage's region. [ARK_S3_REGION]"),
}

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
profile_option = click.option("--profile", "-p", metavar="NAME", help="The Hermes profile.")
reveal_option = click.option("--reveal", is_flag=True, help="Show credentials too.")
json_option = click.option("--json", is_flag=True, expose_value=False, help="Print JSON.")


class Run(msgspec.Struct):
    out: Output
    machine: Machine
    remote: str | None = None
    home_name: str | None = None

    def history(self) -> History:
        """Of the home that the user means, who is asked if that is not clear."""
        try:
            history = open_history(self.machine, self.remote, self.home_name)
        except WhichHome as error:
            if not self.out.interactive:
                raise
            self.out.note(str(error))
            self.home_name = self.out.ask("Home")
            history = open_history(self.machine, self.remote, self.home_name)
        for name in history.repository.unreadable:
            self.out.warn(f"{name} cannot be read, so a snapshot may be missing. Run: ark verify")
        return history


def command(
    name: str, *, reads: bool = False, group: click.Group | None = None
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of `function(run, **options)`, which may return an exit code.

    With `reads`, it takes --remote and --from.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def call(**options: Any) -> int:
            out: Output = click.get_current_context().obj
            flags = {setting: options.pop(setting) for setting in _SETTINGS}
            where = (options.pop("remote"), options.pop("home_name")) if reads else ()
            with Machine(flags=flags) as machine:
                machine.warn = out.warn
                if out.interactive:
                    machine.ask_secret = functools.partial(out.ask, secret=True)
                    machine.show_recovery_key = functools.partial(_show_recovery_key, out)
                _finish_interrupted_restore(out, machine)
                return function(Run(out, machine, *where), **options) or 0

        made = (group.command if group else click.command)(name)(call)
        if reads:
            made.params += [
                click.Option(["--remote"], metavar="NAME", help="Use that remote."),
                click.Option(["--from", "home_name"], metavar="HOME", help="Use that home."),
            ]
        for setting, (metavar, text) in _SETTINGS.items():
            made.params.append(click.Option([f"--{setting}"], metavar=metavar, help=text))
        return json_option(made)

    return decorate


def _finish_interrupted_restore(out: Output, machine: Machine) -> None:
    if not machine.journal_file.exists():
        return
    from ark.cli.shapes import show_problems
    from ark.restore.applying import finish_interrupted

    try:
        result = finish_interrupted(machine)
    except ArkError as error:
        out.warn(f"An interrupted restore could not be wound up yet. {error}")
        return
    if result:
        out.warn("A restore was interrupted, and has now been finished. `ark undo` takes it back.")
        show_problems(out, result.problems)


def _show_recovery_key(out: Output, key: str) -> None:
    out.note("\nYour recovery key:\n\n    ", (key, "bold"), "\n")
    out.note("If this machine is lost, nothing else opens your backups, and it is shown only now.")
    out.note("Keep it somewhere else, then run: ", ("ark key check", "command"), "\n")
