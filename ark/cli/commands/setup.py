"""ark setup."""

from __future__ import annotations

from functools import partial
from typing import get_args

import click
from msgspec.structs import replace

from ark.cli.commands.keys import deliver_kit
from ark.cli.commands.plugin import hermes_option
from ark.cli.commands.status import show_verdict
from ark.cli.common import PROBLEMS, Run, command, lock_option, yes_option
from ark.cli.questions import (
    Questions,
    aside_steps,
    ask_credentials,
    ask_notification,
    lacks_credentials,
    provider_option,
)
from ark.cli.render.setup import show_step
from ark.errors import ArkError, Forbidden, UsageError, WrongKey
from ark.machine import keyring
from ark.machine.keyring import Login
from ark.machine.settings import Remote, SearchIndex
from ark.onboard import joining, kit, setup
from ark.onboard.protect import Protector
from ark.onboard.setup import Destination
from ark.results import AlertResult
from ark.store.registry import traits
from ark.text import count, some

SUGGESTED_LOCK_DAYS = 30
SEARCH_INDEX = (
    "Whether backups store Hermes's search index, or a restore rebuilds it. With auto, the default,"
    " it is rebuilt wherever that is safe and saves space."
)
EXPOSED = (
    "No copy is locked. They guard against accidents and a lost disk, but an attacker or an agent"
    " with your shell could destroy them all. Only S3 with Object Lock withstands that."
)


@command("setup")
@click.option("--remote", "url", metavar="URL", help="Where to copy to, as for `ark remote add`.")
@provider_option
@lock_option
@click.option("--search-index", type=click.Choice(get_args(SearchIndex)), help=SEARCH_INDEX)
@click.option("--no-service", is_flag=True, help="Do not install the scheduler's service.")
@click.option("--no-plugin", is_flag=True, help="Do not install the Hermes plugin.")
@hermes_option
@yes_option
def setup_command(
    run: Run,
    url: str | None,
    provider: str | None,
    lock_days: int | None,
    search_index: str | None,
    no_service: bool,
    no_plugin: bool,
    yes: bool,
) -> int:
    """Set up backups, an off-site copy, the schedule, the plugin and a recovery kit.

    --endpoint and --region describe the remote. It is safe to run again.
    """

    machine, out = run.machine, run.out
    asking = out.interactive and not yes
    machine.config.home.require()
    machine.config.check_apart()
    destination = None
    if url is not None:
        remote, credentials = joining.describe_remote(run.machine, url, provider)
        destination = _inspect(run, remote, credentials, lock_days, asking=asking)
    elif asking and not machine.config.settings.remotes and traits(run.config.main_url).on_disk:
        destination = _ask_destination(run, provider, lock_days)
    elif lock_days is not None and len(machine.config.settings.remotes) == 1:
        (remote,) = machine.config.settings.remotes.values()
        destination = _inspect(run, remote, None, lock_days, asking=asking)
    if destination is None and (lock_days is not None or provider):
        raise UsageError("--lock-days and --provider describe a remote. Add --remote URL.")
    if destination and asking and lock_days is None and destination.can_lock:
        destination = _offer_lock(run, destination)
    notify_url = ask_notification(out) if asking and not machine.config.settings.notify else None
    _show_setup(
        run, destination, service=not no_service, plugin=not no_plugin, notify=bool(notify_url)
    )
    out.confirm("Go ahead?", yes=yes)

    setup.connect(machine, destination)
    if notify_url:
        setup.add_notification(machine, notify_url)
    if search_index:
        setup.choose_search_index(machine, search_index)
    protector = Protector(machine, out.progress, partial(show_step, out, run.config.folder))
    protector.protect(with_service=not no_service, with_plugin=not no_plugin)
    result, kit_result = protector.result, None
    if made := kit.due(machine.opener):
        kit_result = deliver_kit(run, made)
        kit.delivered(machine.config, made)
    told = result.service.notes if result.service else []
    notes = [note for note in destination.notes if note not in told] if destination else []
    if destination and destination.can_lock and not destination.remote.lock_days:
        notes.append("The bucket has Object Lock. To use it: ark setup --lock-days 30")
    elif setup.is_exposed(machine.config):
        notes.append(EXPOSED)
    if others := setup.other_homes(machine, destination):
        notes.append(f"The remote also holds {some(others)}. `ark recover` brings one back.")
    verdict = show_verdict(run)
    if not verdict.offsite and not (result.problems and machine.config.settings.remotes):
        notes.append(
            "There is no off-site copy, and a folder on this disk does not count as one."
            " To add one: ark setup --remote URL"
        )
    for note in notes:
        out.line(note)
    out.warn(*result.problems)
    if result.problems:
        out.line(("Setup is not complete.", "warn"), " Mend the above, and run it again.")
    else:
        unplugged = not no_plugin and (not result.plugin or result.plugin.problems)
        done = "Done, but without the plugin." if unplugged else "Done."
        out.line((done, "good"), " To check at any time: ", ("ark status", "command"))
    aside = destination.aside if destination else None
    more = {"kit": kit_result, "notes": notes, "set_aside": aside and aside.moved_to}
    out.result(result, verdict, more, {"alerts": [AlertResult.of(a) for a in protector.alerts]})
    return PROBLEMS if result.problems else 0


def _ask_destination(run: Run, provider: str | None, lock_days: int | None) -> Destination | None:
    """A place that cannot serve is asked for again, since any of the answers may be the cause."""
    questions, refused = Questions(run.out, provider), False
    while remote := questions.ask_where():
        credentials = ask_credentials(run, remote, refused=refused)
        try:
            return _inspect_until_unlocked(run, remote, credentials, lock_days)
        except (ArkError, OSError) as error:
            refused = refused or isinstance(error, Forbidden)
            run.out.note(str(error))
            run.out.note("Nothing was changed. Enter keeps an answer, and Ctrl-C leaves setup.")
    return None


def _inspect(
    run: Run, remote: Remote, credentials: Login | None, lock_days: int | None, *, asking: bool
) -> Destination:
    """Inspect a remote that was named. Only credentials that the user typed are asked for again."""

    if not asking:
        return setup.inspect(run.machine.opener, remote, credentials, lock_days)
    if credentials or not lacks_credentials(run, remote):
        return _inspect_until_unlocked(run, remote, credentials, lock_days)
    while True:
        try:
            return _inspect_until_unlocked(run, remote, ask_credentials(run, remote), lock_days)
        except Forbidden as error:
            run.out.note(str(error))


def _inspect_until_unlocked(
    run: Run, remote: Remote, credentials: Login | None, lock_days: int | None
) -> Destination:
    """Where the store holds a repository, a mistyped passphrase is asked for again."""

    while True:
        try:
            return setup.inspect(run.machine.opener, remote, credentials, lock_days)
        except WrongKey as error:
            if keyring.given_secret():
                raise
            run.out.note(str(error))


def _offer_lock(run: Run, destination: Destination) -> Destination:

    if destination.remote.lock_days:
        return destination
    run.out.note(
        "This bucket has Object Lock. With it nobody can destroy your backups, even with this"
        " machine's keys. Nor can you: all that is uploaded is billed for at least that long."
    )
    kind = click.IntRange(0, 36_500)
    days = click.prompt("Days to lock, or 0", SUGGESTED_LOCK_DAYS, type=kind, err=True)
    return replace(destination, remote=replace(destination.remote, lock_days=days))


def _show_setup(
    run: Run, destination: Destination | None, *, service: bool, plugin: bool, notify: bool
) -> None:
    steps = [f"Back up {run.config.home.root} to {run.config.main_url}, and verify it"]
    if destination:
        days = destination.remote.lock_days
        how = "Join the repository at" if destination.existing else "Keep a copy at"
        lock = f", locked for {count(days, 'day')}" * bool(days)
        steps.append(f"{how} {destination.remote.url}{lock}")
        steps += aside_steps(destination.aside)
    steps += ["Install the Hermes plugin"] * plugin
    steps += ["Run the scheduler as a service"] * service
    if notify:
        steps.append("Send messages to the address that you tested")
    run.out.line(("Ark will:", "bold"))
    for step in steps:
        run.out.line(f"  {step}")
    run.out.on_failure["steps"] = steps
