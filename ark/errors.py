"""The failures that Ark expects. Each class carries its JSON code and its exit code.

A message says what failed, on which object, and what to try next. It never holds a secret.
"""

import errno
import os
import sys


class ArkError(Exception):
    code = "failed"
    exit_code = 1
    store_url = ""  # the store whose request failed, if a request did


class UsageError(ArkError):
    """A bad argument or setting. Nothing was changed."""

    code = "usage"
    exit_code = 2


class ConfirmationNeeded(UsageError):
    code = "confirmation_needed"


class PlanChanged(UsageError):
    code = "plan_changed"


class Conflicting(UsageError):
    code = "conflict"


class NotFound(ArkError):
    """No such home, snapshot, piece or item."""

    code = "not_found"


class Busy(ArkError):
    """Another process holds what is needed. Trying later can succeed."""

    code = "busy"


class LeftAlone(Busy):
    """A restore found one place changed or locked. The message continues that place's name."""

    def __init__(self, why: str = "changed after the plan was made") -> None:
        super().__init__(f"{why}, and was left alone. Run the restore again.")


class ErasedMeanwhile(Busy):
    """An erase has rewritten snapshots that this run had read already."""


class NoRepository(ArkError):
    code = "no_repository"
    exit_code = 10


class WrongKey(ArkError):
    code = "wrong_passphrase"
    exit_code = 12


class Unreadable(ArkError):
    """One stored object or chunk cannot be read, though others may.

    A restore catches this, reports it and goes on. Code that records damage, or gives up what
    was stored, must catch only Damaged.
    """


class Damaged(Unreadable):
    """Stored bytes are not what Ark wrote."""

    code = "damaged"


class Unsupported(ArkError):
    """A later Ark wrote this, or the store lacks the feature."""

    code = "unsupported"


class StoreError(ArkError):
    code = "store_failed"


class Missing(StoreError):
    """The store answered, and the object is not there."""

    code = "missing"


class Forbidden(StoreError):
    """Refused credentials, a missing right, a lock, or a read-only disk."""

    code = "forbidden"


class Unreachable(StoreError):
    """A failure that may pass: the network, a timeout, a server error."""

    code = "unreachable"


class StoreFull(StoreError):
    code = "disk_full"


class CapReached(StoreError):
    """The account has used up the downloads or requests that its provider allows for now."""

    code = "cap_reached"


class Withheld(StoreError, Unreadable):
    """The store has the object, and does not hand it over. Its bytes may well be sound."""


class Archived(Withheld):
    """The object is in cold storage, and can be read once its owner has asked for it back."""

    code = "archived"


class ReadDenied(Forbidden, Withheld):
    """The credentials are valid, but may not read this object."""


class Unserved(Withheld):
    """The server answers, but has failed at each attempt to read this object."""

    code = "unreachable"


class DiskFault(Withheld):
    """The disk failed to read part of a file, as it does at a bad sector."""


def reason_of(error: Exception) -> str:
    """Word an error for a message that names the place itself."""
    return privacy_advice(error) or getattr(error, "strerror", None) or str(error)


def privacy_advice(error: Exception) -> str | None:
    """macOS's privacy control refuses with EPERM, whereas a file's mode refuses with EACCES.

    It judges the program that launchd started, so what works in Terminal can fail on schedule.
    """
    if sys.platform != "darwin" or getattr(error, "errno", None) != errno.EPERM:
        return None
    return (
        "macOS does not permit it. Unless the file is locked, that is its privacy control, which"
        " guards external drives, Documents, Desktop and Downloads. In System Settings > Privacy &"
        f" Security > Full Disk Access, add {os.path.realpath(sys.executable)} for scheduled runs,"
        " or your terminal for commands that you type"
    )
