"""How alerts, damage to the history and the titles of pieces look."""

from __future__ import annotations

from collections.abc import Iterable

from ark.cli.render.output import Output
from ark.hermes.home import DEFAULT_PROFILE
from ark.history.alerts import command_for
from ark.history.log import Log
from ark.repository.model import Alert, PieceKey, kind_name_of, profile_of


def show_alerts(out: Output, alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        out.line()
        out.line(("Alert: ", "bad"), (alert.message, "bold"))
        verb = "Take it out:  " if alert.reason == "returned" else "Bring it back:"
        out.line(f"  {verb}  ", (command_for(alert), "command"))
        out.line(("  Or accept it:   ", "dim"), (f"ark dismiss {alert.id}", "dim"))


def warn_of_damage(out: Output, log: Log) -> bool:
    """Say so where a part of the history could not be read, and return whether that is so."""
    if errors := log.unreadable:
        out.warn(f"A part of the history cannot be read, so this is incomplete. {errors[0]}")
    return bool(errors)


def piece_title(piece: PieceKey) -> str:
    profile, name = profile_of(piece), kind_name_of(piece)
    return name if profile in ("", DEFAULT_PROFILE) else f"{name} (profile {profile})"
