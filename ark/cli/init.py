"""`ark init`."""

from __future__ import annotations

import click

from ark.cli.common import Run, command
from ark.history.choose import choose_home
from ark.machine import homes, keyring, settings
from ark.machine.machine import Machine
from ark.repository.repo import Repository


@command("init")
@click.option("--as", "name", metavar="HOME_NAME", help="Carry on that home's history.")
def init_command(run: Run, name: str | None) -> None:
    """Create the repository, or join the one that is there."""
    from ark.machine import rejoining  # Every backup imports this module, and needs none of that.

    machine, out = run.machine, run.out
    repository, created = machine.init()
    _keep_flags(machine)
    if name:
        newest = choose_home(repository, name, "--as")
        homes.adopt(machine.folder, machine.home, newest.home, newest.home_name, newest.writer)
        rejoining.recall_settings(machine, newest)
    else:
        rejoining.consult(machine, repository)
    out.line(
        ("Created" if created else "Joined", "good"), f" the repository {repository.store.url}"
    )
    if name:
        out.line(f"{machine.home.root} now carries on the history of {newest.home_name}.")
    for trouble in machine.troubles():
        out.warn(trouble)
    out.result(
        {
            "repository": repository.store.url,
            "id": repository.key.repository_id,
            "created": created,
            "recovery_key_file": mention_recovery_key(run, repository),
        }
    )


def _keep_flags(machine: Machine) -> None:
    """A repository named by a flag stays the main one, so later commands need no flag."""
    if not machine.flags.get("repository"):
        return
    location = machine.location()
    with settings.edit(machine.folder) as config:
        config["repository"] = location.url
        for name, value in (("endpoint", location.endpoint), ("region", location.region)):
            if value:
                config[name] = value
    machine.reload()
    if location.is_s3 and (credentials := keyring.given_credentials()):
        keyring.save_credentials(machine.folder, location.url, location.endpoint, credentials)


def mention_recovery_key(run: Run, repository: Repository) -> str | None:
    """Names the file of a recovery key that nobody has seen, if there is one."""
    path = keyring.recovery_file(run.machine.folder, repository.key.repository_id)
    if not path.exists():
        return None
    run.out.warn(
        f"Your recovery key is in {path}. If this machine is lost, nothing else opens your"
        " backups. Keep a copy somewhere else, then run: ark key check"
    )
    return str(path)
