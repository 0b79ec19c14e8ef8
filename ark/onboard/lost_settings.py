"""Putting back the settings that config.toml has lost, or accepting what is gone."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from ark.errors import ArkError
from ark.machine import gaps, rejoining, remembered
from ark.machine.machine import Machine
from ark.repository.model import show
from ark.schedule import state
from ark.status import omitted


def _lost(machine: Machine) -> remembered.Values:
    with suppress(ArkError):  # Without the repository, what this machine remembers must do.
        rejoining.consult(machine, machine.opener.open())
    return machine.keeper.remembered.lost


def restore_settings(machine: Machine) -> list[str]:
    """Write the lost settings back, and return their names."""
    if lost := _lost(machine):
        with machine.keeper.edit() as document:
            for name, fields in lost.get("remotes", {}).items():
                document.setdefault("remotes", {}).setdefault(name, {}).update(fields)
            document.update({name: value for name, value in lost.items() if name != "remotes"})
    return remembered.names(lost)


class Accepted(NamedTuple):
    names: list[str]  # of what Ark goes on without
    had_notice: bool
    saves_secrets_again: bool


def accept_losses(machine: Machine) -> Accepted:
    keeper = machine.keeper
    lost, had_secrets = _lost(machine), machine.config.settings.secrets
    had_notice = bool(keeper.troubles() or keeper.notices() or keeper.deletion())
    with keeper.remembered.change() as memory:
        memory.values, memory.notices, memory.started_over, memory.deleted = {}, [], "", []
    keeper.reload()
    names = [*remembered.names(lost), *_accept_gaps(machine)]
    return Accepted(names, had_notice, machine.config.settings.secrets and not had_secrets)


def _accept_gaps(machine: Machine) -> list[str]:
    """Returns what the home, or its backups, will lack from now on."""

    if (identity := machine.identity()) is None:
        return []
    runs = state.runs_of(machine.opener, machine.config.home)
    left_out = omitted.left_out(machine.config, runs)
    with gaps.edit(machine.config.folder, identity.id) as known:
        new = [each for each in left_out if not each.is_named and each.place not in known.accepted]
        names = [show(place) for each in new for place in each.hidden]
        names += ["the rest of the unfinished recovery"] * (known.recovery is not None)
        known.recovery, known.accepted = None, [each.place for each in left_out]
    return names
