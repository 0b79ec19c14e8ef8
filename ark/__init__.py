"""Encrypted, versioned backups of a whole Hermes Agent. See docs/api.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ark.api import Ark, Backup, Failed, Plan, Restore, Status, open
    from ark.copies.push import Pushed
    from ark.results import Alert, DiffResult, Entry, LogResult, Snapshot, VerifyResult
    from ark.schedule.jobs import Step
    from ark.search.run import FindResult

__all__ = [
    "Alert",
    "Ark",
    "Backup",
    "DiffResult",
    "Entry",
    "Failed",
    "FindResult",
    "LogResult",
    "Plan",
    "Pushed",
    "Restore",
    "Snapshot",
    "Status",
    "Step",
    "VerifyResult",
    "open",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line does not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'ark' has no attribute '{name}'")
    import importlib

    return getattr(importlib.import_module("ark.api"), name)
