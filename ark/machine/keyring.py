"""The secrets that this machine holds or is given: key files, passphrases, storage credentials."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from ark import disk
from ark.errors import UsageError
from ark.machine.folder import ArkFolder, load_json
from ark.machine.settings import Remote
from ark.repository.crypto import MasterKey
from ark.repository.keys import is_recovery_key_alone
from ark.store.base import Location
from ark.text import decode

Login = tuple[str, str]  # an access key's id and its secret, or a user and a password
_SavedCredentials = dict[str, Login]  # by endpoint and URL


def key_file(folder: ArkFolder, repository_id: str) -> Path:
    return folder.keys / f"{repository_id}.key"


def recovery_file(folder: ArkFolder, repository_id: str) -> Path:
    """Holds a new recovery key that nobody has been shown, until `ark key check` removes it."""
    return folder.keys / f"{repository_id}.recovery-key.txt"


def load_key(folder: ArkFolder, repository_id: str) -> MasterKey | None:
    """Return None for a missing or damaged key file. The passphrase then makes a new file."""
    try:
        key = MasterKey(bytes.fromhex(key_file(folder, repository_id).read_text("ascii")))
    except (FileNotFoundError, ValueError):
        return None
    return key if key.repository_id == repository_id else None


def save_key(folder: ArkFolder, key: MasterKey) -> None:
    disk.private_folder(folder.keys)
    disk.write_atomically(key_file(folder, key.repository_id), key.secret.hex().encode() + b"\n")


def given_secret(prefix: str = "ARK_PASSPHRASE") -> str | None:
    """The passphrase or recovery key that the environment gives, if any."""
    if secret := os.environ.get(prefix):
        return secret
    if name := os.environ.get(f"{prefix}_FILE"):
        try:
            return _secret_in(Path(name).expanduser().read_bytes(), f"{prefix}_FILE")
        except OSError as error:
            raise UsageError(f"{prefix}_FILE cannot be read: {error.strerror}.") from None
    if command := os.environ.get(f"{prefix}_COMMAND"):
        from ark.processes import run_in_shell

        done = run_in_shell(command)
        if done.code:
            raise UsageError(f"{prefix}_COMMAND failed with exit code {done.code}.")
        return _secret_in(done.stdout, f"{prefix}_COMMAND")
    return None


def _secret_in(raw: bytes, source: str) -> str:
    """The first line, or all of a recovery key that was wrapped over several."""
    try:
        text = decode(raw, utf16=True)
    except UnicodeDecodeError:
        raise UsageError(f"{source} did not give UTF-8 text.") from None
    line = text.partition("\n")[0]
    if is_recovery_key_alone(text) and not is_recovery_key_alone(line):
        return text
    if not line:
        raise UsageError(f"{source} gave an empty first line.")
    return line


def _name_of(store: Location | Remote) -> str:
    return f"{store.endpoint or ''} {store.url}"


def load_credentials(folder: ArkFolder, store: Location | Remote) -> Login | None:
    return load_json(folder.keys / "credentials.json", _SavedCredentials).get(_name_of(store))


def save_credentials(folder: ArkFolder, store: Location | Remote, login: Login | None) -> None:
    """Save the credentials for one store, or with None forget the saved credentials."""
    path = disk.private_folder(folder.keys) / "credentials.json"
    with folder.lock("credentials", 30, "Another Ark is saving credentials."):
        saved = load_json(path, _SavedCredentials)
        saved.pop(_name_of(store), None)
        if login:
            saved[_name_of(store)] = login
        disk.write_atomically(path, msgspec.json.encode(saved))
