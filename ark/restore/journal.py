"""The journal, from which the next command finishes a restore that was cut short."""

from __future__ import annotations

import msgspec

from ark import disk
from ark.errors import ArkError
from ark.machine.machine import Machine
from ark.repository.model import encode
from ark.repository.records import Restored, Undone
from ark.restore.plan import Plan


class Journal(msgspec.Struct):
    """With no record yet, the home is untouched and only the staging folder has to go."""

    staging: str
    plan: Plan
    record: Restored | Undone | None = None
    in_spare: bool = False


def pending(machine: Machine) -> bool:
    return machine.journal_file.exists()


def save(machine: Machine, journal: Journal) -> None:
    disk.private_folder(machine.folder.state)
    disk.write_atomically(machine.journal_file, encode(journal))


def load(machine: Machine) -> Journal | None:
    path = machine.journal_file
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


def clear(machine: Machine) -> None:
    machine.journal_file.unlink(missing_ok=True)
