"""What a backup leaves out, and a preview of one."""

from __future__ import annotations

import os
from functools import partial

import msgspec

from ark.backup.former_databases import is_accepted_as_file
from ark.backup.inventory import Inventory
from ark.backup.live import Live
from ark.content.scan import ScanFindings
from ark.errors import NoRepository
from ark.hermes.home import Home
from ark.hermes.layout import Why
from ark.history.chain import History
from ark.machine.machine import Machine
from ark.repository.crypto import MasterKey
from ark.repository.model import Problem, show, within, within_any
from ark.repository.view import View


def skipped(findings: ScanFindings) -> dict[str, str]:
    """Every skip, by path, with why."""
    return {show(place): str(why) for place, why in sorted(findings.skipped.items())}


def excluded(findings: ScanFindings) -> list[str]:
    return sorted(show(place) for place, why in findings.skipped.items() if why is Why.EXCLUDED)


def not_covered(home: Home, findings: ScanFindings, inventory: Inventory) -> dict[str, str]:
    """What the agent relies on, and no snapshot holds."""
    found = dict(inventory.outside.not_covered)
    for place, path in sorted(findings.links.items()):
        target = home.place(path)
        saved = any(within(target, root) for root in inventory.roots)
        if not saved or within_any(target, findings.skipped):
            found[show(place)] = f"a link to {show(target)}, which is not saved"
    for place, what in inventory.outside.roots.items():
        if place in inventory.outside.asked_for and not os.path.exists(home.path(place)):
            found[show(place)] = f"{what}, but not there"
    return found


class Preview(msgspec.Struct):
    head: View | None
    live: Inventory
    skipped: dict[str, str]
    not_covered: dict[str, str]
    problems: list[Problem]
    warnings: list[str]


def preview(machine: Machine) -> Preview:
    """Writes nothing, and needs no repository."""
    machine.config.home.require()
    machine.config.check_apart()
    key, head, history = MasterKey.generate(), None, None
    if machine.config.settings.repository or machine.config.folder.joined().repositories:
        try:
            repository = machine.opener.open()
        except NoRepository:
            if machine.config.folder.joined().repositories:
                raise
        else:
            key, identity = repository.key, machine.identity()
            if identity:
                history = History(repository, identity.id, identity.writer, identity.adopted)
                head = history.head_view()
    is_accepted = partial(is_accepted_as_file, history)
    live = Live(
        machine.config, key, head, lambda place: True, outside=True, is_accepted=is_accepted
    )
    return Preview(
        head,
        live.files,
        skipped(live.scanner.findings),
        not_covered(machine.config.home, live.scanner.findings, live.files),
        [
            *live.scanner.findings.problems,
            *(Problem("", trouble) for trouble in machine.keeper.troubles()),
        ],
        [*live.files.unparsable(), *filter(None, [machine.config.home.split_warning()])],
    )
