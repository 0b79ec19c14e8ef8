"""The variables that tell rclone how to reach a store, and keeping those that may be secret.

The Hermes plugin starts Ark with variables that are written in the home, where no secret may be.
So the secret ones are saved beside Ark's keys, and one variable names that file.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

import msgspec

from ark import disk
from ark.errors import StoreError
from ark.store.base import RCLONE_VARIABLES

SAVED_IN = "ARK_RCLONE_VARIABLES_FILE"
# These name files. Any other may hold a password, or a command that prints one.
PATHS = (
    *("RCLONE_CONFIG", "RCLONE_CONFIG_DIR", "RCLONE_SFTP_KEY_FILE"),
    *("RCLONE_CA_CERT", "RCLONE_CLIENT_CERT", "RCLONE_CLIENT_KEY"),
)


def rclone_variables() -> dict[str, str]:
    """Return this process's own, over those that were saved for it."""
    given = {**_saved(os.environ.get(SAVED_IN, "")), **os.environ}
    return {name: value for name, value in given.items() if RCLONE_VARIABLES.fullmatch(name)}


def is_secret(name: str) -> bool:
    return RCLONE_VARIABLES.fullmatch(name) is not None and name not in PATHS


def secret_variables() -> dict[str, str]:
    return {name: value for name, value in rclone_variables().items() if is_secret(name)}


def save_secrets(file: Path) -> None:
    """Where there are none, no file is left."""
    if secrets := secret_variables():
        disk.private_folder(file.parent)
        disk.write_atomically(file, json.dumps(secrets).encode())
    else:
        file.unlink(missing_ok=True)


def _saved(file: str) -> dict[str, str]:
    if not file:
        return {}
    try:
        return msgspec.json.decode(Path(file).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.MsgspecError, UnicodeError):
        raise StoreError(
            f"rclone's variables cannot be read from {file}. To save them again, run this in a"
            " shell that has them: ark plugin install"
        ) from None
