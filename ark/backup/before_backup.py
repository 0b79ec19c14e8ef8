"""Running the user's `before_backup` command, which dumps data that Ark cannot read as files."""

from __future__ import annotations

import os
import tempfile
import time

from ark import processes
from ark.hermes.redaction import hide_secrets
from ark.machine.config import Config
from ark.machine.settings import before_backup_seconds
from ark.progress import Progress
from ark.text import decode, shorten, span

# The command has no use for what opens the backups or their store.
_ARKS_SECRETS = ("ARK_PASSPHRASE", "ARK_NEW_PASSPHRASE", "ARK_S3_", "ARK_STORAGE_")
_SAID_BYTES, _SAID_LINES = 4096, 3  # So much of the end of its errors is read, and shown.


def run_before_backup(config: Config, progress: Progress) -> str:
    """Return why the command failed, or "". The words never hold the command, only its reason."""
    settings, home = config.settings, config.home.root
    seconds = before_backup_seconds(settings.before_backup_timeout)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_ARKS_SECRETS)}
    environment["HERMES_HOME"] = str(home)
    progress.stage("Running before_backup")
    deadline = time.monotonic() + seconds
    try:
        with (
            tempfile.TemporaryFile() as errors,
            processes.unattended_shell(settings.before_backup, environment, home, errors) as child,
        ):
            while not processes.ends_within(child, 0.25):
                if time.monotonic() > deadline:
                    return f"It was stopped after {span(seconds)}, as before_backup_timeout says."
                progress.advance(0)  # Otherwise the daemon would take the backup for hung.
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _SAID_BYTES))
            said = hide_secrets(decode(errors.read(), errors="replace")).strip().splitlines()
    except OSError as error:
        return f"It could not be started: {error.strerror}."
    if not child.returncode:
        return ""
    reason = shorten(" ".join(said[-_SAID_LINES:]), 400)
    return f"It ended with code {child.returncode}{f': {reason}' if reason else '.'}"
