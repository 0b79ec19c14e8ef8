"""What setup and recover ask: where a remote is, its login, and where to send messages."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import click

from ark.cli.common import Run
from ark.cli.render.output import Output
from ark.errors import UsageError
from ark.machine import keyring
from ark.machine.config import takes_login
from ark.machine.keyring import Login
from ark.machine.settings import Remote
from ark.onboard import providers
from ark.store.registry import traits

if TYPE_CHECKING:
    from ark.onboard.joining import Aside

T = TypeVar("T")
_PLACES = {
    "drive": "A drive that is plugged in, or a mounted folder",
    "server": "A NAS or a server, by SFTP or WebDAV (Synology, Nextcloud, a Storage Box)",
    "cloud": "A cloud drive (Google Drive, Dropbox, OneDrive and others)",
    "s3": "S3 storage (Amazon, Backblaze B2, Cloudflare R2, Wasabi, MinIO)",
    "none": "No off-site copy for now",
}
_SERVER_FORMS = """\
Give the address of a folder for Ark on it, as in one of these:
  sftp://me@nas.lan/volume1/backups/ark
  sftp://me@example.com:2222/~/ark      (in that user's home)
  webdavs://cloud.example.com/remote.php/dav/files/me/ark"""
_CLOUD_STEPS = (
    "Ark reaches a cloud drive through the program rclone. If you have not yet, install it, and"
    " run `rclone config` in another terminal to log in and give the drive a name."
)
_NOTIFY_FORMS = """\
Ark can send you a message when backups stop or the agent loses something. Give an address of
one of the services that Apprise knows, such as:
  ntfys://ntfy.sh/A-NAME-THAT-NOBODY-GUESSES      (the ntfy app, with no account)
  tgram://BOT_TOKEN/CHAT_ID                       (Telegram)
  mailtos://USER:PASSWORD@example.com             (e-mail)"""
provider_option = click.option(
    "--provider",
    type=click.Choice(list(providers.PROVIDERS), case_sensitive=False),
    help="Works out the endpoint from --region.",
)


class Questions:
    """Asks where a remote is. When a question comes again, Enter keeps the last answer."""

    def __init__(self, out: Output, provider: str | None) -> None:
        self._out, self._provider = out, provider
        self._place: str | None = None
        self._answers: dict[str, str] = {}

    def ask_where(self) -> Remote | None:
        """Return the remote, or None if the user wants no off-site copy."""
        is_first = self._place is None
        name = self._place = self._place or self._provider or self._ask_place()
        if name == "none":
            return None
        if name in ("drive", "folder"):
            return self._ask("Folder", providers.describe)
        if name == "server":
            if is_first:
                self._out.note(_SERVER_FORMS)
            return self._ask("Address", _on_server)
        if name == "cloud":
            if is_first:
                self._out.note(_CLOUD_STEPS)
            return self._ask("Its name in rclone and a folder, as in gdrive:ark", _on_cloud_drive)
        question = providers.PROVIDERS[name].question
        endpoint, region = self._ask(question, partial(providers.answered, name))

        def in_bucket(answer: str) -> Remote:
            url = answer if "://" in answer else f"s3://{answer}"
            return providers.describe(url, endpoint, region)

        return self._ask("Bucket, or bucket/prefix", in_bucket)

    def _ask_place(self) -> str:
        """Return a key of `_PLACES` or, in place of "s3", a provider's."""
        self._out.note("Where should the off-site copy go?")
        self._show(_PLACES)
        self._out.note("Only S3 with Object Lock withstands someone who takes over this machine.")
        # A provider's name, or "folder", is an answer too.
        if (place := self._choose([*_PLACES, *providers.PROVIDERS, "folder"])) != "s3":
            return place
        self._show({key: provider.title for key, provider in providers.PROVIDERS.items()})
        return self._choose(list(providers.PROVIDERS))

    def _show(self, choices: dict[str, str]) -> None:
        for key, title in choices.items():
            self._out.note("  ", (f"{key:8}", "command"), title)

    def _choose(self, keys: list[str]) -> str:
        kind = click.Choice(keys, case_sensitive=False)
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


def _on_server(answer: str) -> Remote:
    """A WebDAV server shows its address with https://."""
    remote = providers.describe(re.sub(r"(?i)^https://", "webdavs://", answer))
    if traits(remote.url).on_disk:
        raise UsageError("That is a folder on this machine. Start with sftp:// or webdavs://.")
    return remote


def _on_cloud_drive(answer: str) -> Remote:
    place = answer.removeprefix("rclone:")
    name, _, path = place.partition(":")
    return providers.describe(f"rclone:{name}:{path or 'ark'}")


def lacks_credentials(run: Run, remote: Remote) -> bool:
    if traits(remote.url).has_password:
        is_saved = keyring.load_credentials(run.config.folder, remote) is not None
        return not is_saved and not run.config.locate(remote).password
    if not traits(remote.url).has_login or run.config.locate(remote).access_key_id:
        return False
    return not (os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_PROFILE"))


def ask_credentials(run: Run, remote: Remote, *, refused: bool = False) -> Login | None:
    """Ask for credentials only if there are none, or the store has `refused` the present ones."""
    if not lacks_credentials(run, remote) and not (refused and takes_login(remote.url)):
        return None
    if traits(remote.url).has_password:
        user = "" if urlsplit(remote.url).username else run.out.ask("User", "").strip()
        return user, run.out.ask("Password (Enter for none, as with an SSH key)", "", secret=True)
    key_id = run.out.ask("Access key id (Enter to use AWS's own settings)", "").strip()
    return (key_id, run.out.ask("Secret access key", secret=True).strip()) if key_id else None


def ask_notification(out: Output) -> str | None:
    """Return a notification URL whose test message has arrived, or None if the user wants none."""
    from ark.status.notify import send_test

    out.note(_NOTIFY_FORMS)
    while url := out.ask("Address for messages (Enter for none)", "").strip().strip("'\""):
        if send_test([url]):
            out.note("Ark could not send a test message there. Check the address.")
        elif click.confirm("Ark has sent a test message. Did it arrive?", default=True, err=True):
            return url
    return None


def aside_steps(aside: Aside | None) -> list[str]:
    if aside is None:
        return []
    return [
        f"Move the unrelated repository {aside.folder} to {aside.moved_to}. Its key stays in"
        f" {aside.key_file}, and --repository still reads it",
        *(f"Stop pushing to {name} ({url}), a copy of it" for name, url in aside.remotes.items()),
    ]
