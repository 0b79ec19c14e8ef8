"""What every command shares: its options, and the machine that it runs on."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from ark import debug
from ark.cli.render.output import Output
from ark.errors import ArkError
from ark.history.chain import History
from ark.history.choose import WhichHome, open_history
from ark.machine import keyring
from ark.machine.config import Config, Overrides
from ark.machine.copy import Copy
from ark.machine.machine import Machine
from ark.machine.opener import Prompts
from ark.repository.repo import Repository

T = TypeVar("T")
PROBLEMS = 3  # the exit code for "finished with problems"

_SETTINGS = {
    "home": ("DIR", "The Hermes home. [HERMES_HOME]"),
    "repository": ("URL", "A folder, or an address as for a remote. [ARK_REPOSITORY]"),
    "endpoint": ("URL", "For S3-compatible storage. [ARK_S3_ENDPOINT]"),
    "region": ("NAME", "The storage's region. [ARK_S3_REGION]"),
}

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
profile_option = click.option("--profile", "-p", metavar="NAME", help="The Hermes profile.")
reveal_option = click.option("--reveal", is_flag=True, help="Show credentials too.")
remote_choice = click.option("--remote", metavar="NAME", help="Use that remote.")
json_option = click.option("--json", is_flag=True, expose_value=False, help="Print JSON.")


class Run(msgspec.Struct):
    out: Output
    machine: Machine
    remote: str | None = None
    home_name: str | None = None

    def history(self) -> History:
        """Open the history of the home that the user means, and ask if that is not clear."""

        def opened(name: str | None) -> History:
            self.home_name = name
            return open_history(self.machine, self.remote, name)

        history = self.in_chosen_home(opened, self.home_name)
        self.warn_of_unreadable(history.repository)
        return history

    def warn_of_unreadable(self, repository: Repository) -> None:
        for name in repository.unreadable:
            self.out.warn(f"{name} cannot be read, so a snapshot may be missing. Run: ark verify")

    def in_chosen_home(self, attempt: Callable[[str | None], T], home_name: str | None) -> T:
        """Where the repository holds several homes, ask the user for one and try again."""
        try:
            return attempt(home_name)
        except WhichHome as error:
            if not self.out.interactive:
                raise
            self.out.note(str(error))
            return attempt(self.out.ask("Home"))

    @property
    def config(self) -> Config:
        return self.machine.config

    def copy(self, name: str | None = None) -> Copy:
        return Copy(self.machine.opener, name or self.remote)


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
            prompts = Prompts(warn=out.warn)
            if out.interactive:
                ask = functools.partial(out.ask, secret=True)
                prompts = Prompts(ask, functools.partial(_show_recovery_key, out), out.warn)
            target = "-" if options.pop("verbose") else os.environ.get("ARK_LOG", "").strip()
            with (
                debug.enabled(target, out.warn),
                debug.timed("command", name=name),
                Machine(overrides=Overrides.read(flags), prompts=prompts) as machine,
            ):
                _finish_interrupted_restore(out, machine)
                return function(Run(out, machine, *where), **options) or 0

        made = (group.command if group else click.command)(name)(call)
        if reads:
            remote_choice(made)
            click.option("--from", "home_name", metavar="HOME", help="Use that home.")(made)
        for setting, (metavar, text) in _SETTINGS.items():
            click.option(f"--{setting}", metavar=metavar, help=text)(made)
        click.option("--verbose", is_flag=True, help="Show a debug log. [ARK_LOG]")(made)
        return json_option(made)

    return decorate


def _finish_interrupted_restore(out: Output, machine: Machine) -> None:
    if not machine.config.journal_file.exists():
        return
    from ark.restore.apply.run import finish_interrupted

    try:
        result = finish_interrupted(machine.opener)
    except ArkError as error:
        out.warn(f"An interrupted restore could not be wound up yet. {error}")
        return
    if result:
        out.warn("A restore was interrupted, and has now been finished. `ark undo` takes it back.")
        out.problems(result.problems)


def _show_recovery_key(out: Output, key: str) -> None:
    out.note("\nYour recovery key:\n\n    ", (key, "bold"), "\n")
    out.note("If this machine is lost, nothing else opens your backups, and it is shown only now.")
    out.note("Keep it somewhere else, then run: ", ("ark key check", "command"), "\n")


def mention_recovery_key(run: Run, repository: Repository) -> str | None:
    """Names the file of a recovery key that nobody has seen, if there is one."""
    path = keyring.recovery_file(run.config.folder, repository.key.repository_id)
    if not path.exists():
        return None
    run.out.warn(
        f"Your recovery key is in {path}. If this machine is lost, nothing else opens your"
        " backups. Keep a copy somewhere else, then run: ark key check"
    )
    return str(path)


lock_option = click.option(
    "--lock-days",
    type=click.IntRange(0, 36_500),
    metavar="N",
    help="Keep every object locked for N days. The bucket needs Object Lock.",
)
