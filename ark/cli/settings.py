"""ark settings: what to do when Ark's own settings or state were lost."""

from __future__ import annotations

from contextlib import suppress

import click

from ark.cli.common import Run, command
from ark.errors import ArkError
from ark.machine import gaps, rejoining, remembered, settings
from ark.machine.machine import Machine
from ark.repository.model import show
from ark.text import some


@click.group("settings")
def settings_command() -> None:
    """Put back settings that config.toml has lost, or accept that they are gone."""


@command("restore", group=settings_command)
def restore(run: Run) -> None:
    """Write the lost settings back into config.toml. All else in it stays."""
    machine = run.machine
    if lost := _lost(machine):
        with settings.edit(machine.folder) as document:
            for name, fields in lost.get("remotes", {}).items():
                document.setdefault("remotes", {}).setdefault(name, {}).update(fields)
            document.update({name: value for name, value in lost.items() if name != "remotes"})
        machine.reload()
        run.out.line(("Put back", "good"), f" in {machine.folder.config_file}: {_listed(lost)}.")
    else:
        run.out.line(f"{machine.folder.config_file} has lost nothing that Ark knows of.")
    for trouble in machine.troubles():
        run.out.warn(trouble)
    run.out.result({"restored": remembered.names(lost)})


@command("accept", group=settings_command)
def accept(run: Run) -> None:
    """Go on with config.toml as it is, the histories that Ark writes, and a partial recovery."""
    machine = run.machine
    lost, had_secrets = _lost(machine), machine.settings.secrets
    noticed = bool(machine.troubles() or machine.notices() or machine.deletion())
    with machine.remembered.change() as memory:
        memory.values, memory.notices, memory.started_over = {}, [], ""
        memory.deleted = []
    machine.reload()
    accepted = [*remembered.names(lost), *_accept_gaps(machine)]
    if accepted:
        run.out.line(("Accepted.", "good"), f" Ark goes on without {some(accepted, 12)}.")
    else:
        run.out.line("Accepted." if noticed else "There is nothing to accept.")
    if machine.settings.secrets and not had_secrets:
        run.out.line("From now on, backups hold your credentials too, encrypted.")
    run.out.result({"accepted": accepted})


def _accept_gaps(machine: Machine) -> list[str]:
    """Returns what the home, or its backups, will lack from now on."""
    from ark.schedule import absent, state

    if (identity := machine.identity()) is None:
        return []
    skipped = state.runs_of(machine, machine.home).skipped
    left_out = absent.left_out(machine.home, skipped, machine.settings.exclude)
    with gaps.edit(machine.folder, identity.id) as known:
        new = [each for each in left_out if not each.is_named and each.place not in known.accepted]
        names = [show(place) for each in new for place in each.hidden]
        names += ["the rest of the unfinished recovery"] * (known.recovery is not None)
        known.recovery, known.accepted = None, [each.place for each in left_out]
    return names


def _lost(machine: Machine) -> remembered.Values:
    with suppress(ArkError):  # without the repository, what this machine remembers must do
        rejoining.consult(machine, machine.open())
    return machine.remembered.lost


def _listed(lost: remembered.Values) -> str:
    return ", ".join(remembered.names(lost))
