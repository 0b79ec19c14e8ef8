"""Encrypted, versioned backups of a whole Hermes Agent. See docs/api.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ark.api import Ark, Backup, Failed, Plan, Restore, Status, open
    from ark.results import Alert, Entry, Snapshot

__all__ = [
    "Alert",
    "Ark",
    "Backup",
    "Entry",
    "Failed",
    "Plan",
    "Restore",
    "Snapshot",
    "Status",
    "open",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line does not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'ark' has no attribute '{name}'")
    import importlib

    return getattr(importlib.import_module("ark.api"), name)
