"""The failures that Ark expects. Each class carries its JSON code and its exit code.

A message says what failed, on which object, and what to try next. It never holds a secret.
"""


class ArkError(Exception):
    code = "failed"
    exit_code = 1


class UsageError(ArkError):
    """A bad argument or setting. Nothing was changed."""

    code = "usage"
    exit_code = 2


class ConfirmationNeeded(UsageError):
    code = "confirmation_needed"


class NotFound(ArkError):
    """No such home, snapshot, piece or item."""

    code = "not_found"


class Busy(ArkError):
    """Another process holds what is needed. Trying later can succeed."""

    code = "busy"


class NoRepository(ArkError):
    code = "no_repository"
    exit_code = 10


class WrongKey(ArkError):
    code = "wrong_passphrase"
    exit_code = 12


class Damaged(ArkError):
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
