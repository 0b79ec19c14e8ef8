"""How setup and recover learn where a remote is: from options, or by asking."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import click

from ark.cli.common import Run
from ark.cli.output import Output
from ark.errors import UsageError
from ark.machine import keyring
from ark.machine.settings import ENVIRONMENT, Remote
from ark.onboard import providers

if TYPE_CHECKING:
    from ark.onboard.joining import Aside

T = TypeVar("T")
Credentials = tuple[str, str] | None
provider_option = click.option(
    "--provider",
    type=click.Choice(list(providers.PROVIDERS), case_sensitive=False),
    help="Works out the endpoint from --region.",
)
lock_option = click.option(
    "--lock-days",
    type=click.IntRange(0, 36_500),
    metavar="N",
    help="Keep every object locked for N days. The bucket needs Object Lock.",
)


def describe_remote(run: Run, url: str, provider: str | None) -> tuple[Remote, Credentials]:
    """The endpoint, region and credentials that were given are the remote's.

    They are the main repository's too only where this command line or environment names it.
    """
    from ark.onboard.joining import configured_name

    machine, credentials = run.machine, keyring.given_credentials()
    given = {
        name: machine.flags.get(name) or os.environ.get(variable, "").strip()
        for name, variable in ENVIRONMENT.items()
    }
    remote = providers.describe(url, given["endpoint"], given["region"], provider)
    if remote.url == machine.location().url and (given["repository"] or not remote.endpoint):
        machine.flags |= {"endpoint": remote.endpoint, "region": remote.region}
        machine.reload()
        return machine.settings.main_as_remote(remote.url), None
    if remote.url.startswith("s3://") and not given["repository"]:
        for name in ("endpoint", "region"):
            machine.flags[name] = None
            os.environ.pop(ENVIRONMENT[name], None)
        machine.reload()
        main = machine.location()
        if main.is_s3 and keyring.load_credentials(machine.folder, main.url, main.endpoint):
            for name in ("ARK_S3_ACCESS_KEY_ID", "ARK_S3_SECRET_ACCESS_KEY"):
                os.environ.pop(name, None)
    known = configured_name(machine, remote.url, remote.endpoint)
    return machine.settings.remotes[known] if known and not remote.endpoint else remote, credentials


class Questions:
    """Asks where a remote is. When a question comes again, Enter keeps the last answer."""

    def __init__(self, out: Output, provider: str | None) -> None:
        self._out, self._provider = out, provider
        self._answers: dict[str, str] = {}

    def ask_where(self) -> Remote | None:
        """None where the user wants no off-site copy."""
        name = self._provider = self._provider or self._ask_provider()
        if name == "none":
            return None
        if name == "folder":
            return self._ask("Folder", providers.describe)
        question = providers.PROVIDERS[name].question
        endpoint, region = self._ask(question, partial(providers.answered, name))

        def in_bucket(answer: str) -> Remote:
            url = answer if "://" in answer else f"s3://{answer}"
            return providers.describe(url, endpoint, region)

        return self._ask("Bucket, or bucket/prefix", in_bucket)

    def _ask_provider(self) -> str:
        choices = {key: provider.title for key, provider in providers.PROVIDERS.items()}
        choices |= {"folder": "A drive or a mounted folder", "none": "No off-site copy for now"}
        self._out.note("Where should the off-site copy go?")
        for key, title in choices.items():
            self._out.note("  ", (f"{key:8}", "command"), title)
        kind = click.Choice(list(choices), case_sensitive=False)
        return str(click.prompt("Choose", type=kind, show_choices=False, err=True))

    def _ask(self, question: str, parse: Callable[[str], T]) -> T:
        while True:
            # A terminal puts quotes around a folder that is dropped on it.
            answer = self._out.ask(question, self._answers.get(question)).strip().strip("'\"")
            try:
                parsed = parse(answer)
            except UsageError as error:
                self._out.note(str(error))
            else:
                self._answers[question] = answer
                return parsed


def lacks_credentials(run: Run, remote: Remote) -> bool:
    if not remote.url.startswith("s3://") or run.machine.locate(remote).access_key_id:
        return False
    return not (os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_PROFILE"))


def ask_credentials(run: Run, remote: Remote, *, refused: bool = False) -> Credentials:
    """Asks only if there are none, or the store has `refused` those that there are."""
    if not lacks_credentials(run, remote) and not (refused and remote.url.startswith("s3://")):
        return None
    key_id = run.out.ask("Access key id (Enter to use AWS's own settings)", "").strip()
    return (key_id, run.out.ask("Secret access key", secret=True).strip()) if key_id else None


def aside_steps(aside: Aside | None) -> list[str]:
    if aside is None:
        return []
    return [
        f"Move the unrelated repository {aside.folder} to {aside.moved_to}. Its key stays in"
        f" {aside.key_file}, and --repository still reads it",
        *(f"Stop pushing to {name} ({url}), a copy of it" for name, url in aside.remotes.items()),
    ]
