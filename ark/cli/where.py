"""How setup and recover learn where a remote is: from options, or by asking."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from ark.cli.common import Run
from ark.errors import UsageError
from ark.machine.settings import Remote
from ark.onboard import providers

if TYPE_CHECKING:
    from ark.onboard.joining import Aside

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


def describe_remote(run: Run, url: str, provider: str | None) -> Remote:
    """Takes --endpoint and --region away from the main repository, unless this is that one."""
    from ark.onboard.joining import configured_name

    machine = run.machine
    endpoint = machine.flags.get("endpoint") or os.environ.get("ARK_S3_ENDPOINT", "").strip()
    region = machine.flags.get("region") or os.environ.get("ARK_S3_REGION", "").strip()
    remote = providers.describe(url, endpoint, region, provider)
    if remote.url == machine.location().url:
        machine.flags |= {"endpoint": remote.endpoint, "region": remote.region}
        machine.reload()
        return machine.settings.main_as_remote(remote.url)
    machine.flags |= {"endpoint": None, "region": None}
    machine.reload()
    name = configured_name(machine, remote.url, remote.endpoint)
    return machine.settings.remotes[name] if name and not remote.endpoint else remote


def ask_where(run: Run, name: str | None) -> Remote | None:
    out = run.out
    choices = {key: provider.title for key, provider in providers.PROVIDERS.items()}
    choices |= {"folder": "A drive or a mounted folder", "none": "No off-site copy for now"}
    if name is None:
        out.note("Where should the off-site copy go?")
        for key, title in choices.items():
            out.note("  ", (f"{key:8}", "command"), title)
        kind = click.Choice(list(choices), case_sensitive=False)
        name = str(click.prompt("Choose", type=kind, show_choices=False, err=True))
    while name != "none":
        try:
            if name == "folder":
                return providers.describe(out.ask("Folder").strip())
            endpoint, region = providers.answered(name, out.ask(providers.PROVIDERS[name].question))
            bucket = out.ask("Bucket, or bucket/prefix").strip().removeprefix("s3://")
            return providers.describe(f"s3://{bucket}", endpoint, region)
        except UsageError as error:
            out.note(str(error))
    return None


def ask_credentials(run: Run, remote: Remote) -> Credentials:
    if not remote.url.startswith("s3://") or run.machine.locate(remote).access_key_id:
        return None
    if os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_PROFILE"):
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
