"""The journal, from which the next command finishes a restore that was cut short."""

from __future__ import annotations

import msgspec

from ark import disk
from ark.errors import ArkError
from ark.machine.config import Config
from ark.repository.model import encode
from ark.repository.records import Restored, Undone
from ark.restore.model import RestorePlan


class Journal(msgspec.Struct):
    """A restore under way.

    While `record` is None, the home is untouched and only staging must go.
    """

    staging: str
    plan: RestorePlan
    record: Restored | Undone | None = None
    is_local: bool = msgspec.field(default=False, name="in_spare")  # where the safety snapshot is


def pending(config: Config) -> bool:
    return config.journal_file.exists()


def save(config: Config, journal: Journal) -> None:
    disk.private_folder(config.folder.state)
    disk.write_atomically(config.journal_file, encode(journal))


def load(config: Config) -> Journal | None:
    path = config.journal_file
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=Journal)
    except FileNotFoundError:
        return None
    except msgspec.MsgspecError:
        path.unlink()
        raise ArkError(
            "The journal of an interrupted restore was damaged. Each file is wholly old or wholly"
            " new; run that restore again."
        ) from None


def clear(config: Config) -> None:
    config.journal_file.unlink(missing_ok=True)
