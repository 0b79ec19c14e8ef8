"""How setup and recover learn where a remote is: from options, or by asking."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import click

from ark.cli.common import Run
from ark.cli.render.output import Output
from ark.errors import UsageError
from ark.machine.keyring import Login
from ark.machine.settings import Remote
from ark.onboard import providers
from ark.store.registry import traits

if TYPE_CHECKING:
    from ark.onboard.joining import Aside

T = TypeVar("T")
provider_option = click.option(
    "--provider",
    type=click.Choice(list(providers.PROVIDERS), case_sensitive=False),
    help="Works out the endpoint from --region.",
)


class Questions:
    """Asks where a remote is. When a question comes again, Enter keeps the last answer."""

    def __init__(self, out: Output, provider: str | None) -> None:
        self._out, self._provider = out, provider
        self._answers: dict[str, str] = {}

    def ask_where(self) -> Remote | None:
        """Return the remote, or None if the user wants no off-site copy."""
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
    if not traits(remote.url).has_login or run.config.locate(remote).access_key_id:
        return False
    return not (os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_PROFILE"))


def ask_credentials(run: Run, remote: Remote, *, refused: bool = False) -> Login | None:
    """Ask for credentials only if there are none, or the store has `refused` the present ones."""
    if not lacks_credentials(run, remote) and not (refused and traits(remote.url).has_login):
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
