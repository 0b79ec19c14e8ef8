"""The open notices, and the command that takes back an alert or a notice."""

from __future__ import annotations

from ark.hermes.selector import restore_command
from ark.history.chain import History
from ark.repository.model import Alert


def open_notices(history: History) -> list[Alert]:
    return []


def command_for(alert: Alert, *options: str) -> str:
    return restore_command(alert.restore, *options)
