"""What a backup leaves out, and a preview of one."""

from __future__ import annotations

import os
from functools import partial

import msgspec

from ark.backup.former_databases import is_accepted_as_file
from ark.backup.inventory import Inventory
from ark.backup.live import look
from ark.content.scan import Findings
from ark.errors import NoRepository
from ark.hermes.home import Home
from ark.history.line import History
from ark.machine.machine import Machine
from ark.repository.crypto import MasterKey
from ark.repository.model import Problem, show, within, within_any
from ark.repository.view import View


def skipped(findings: Findings) -> dict[str, str]:
    """Every skip, by path, with why."""
    return {show(place): str(why) for place, why in sorted(findings.skipped.items())}


def not_covered(home: Home, findings: Findings, inventory: Inventory) -> dict[str, str]:
    """What the agent relies on, and no snapshot holds."""
    found = dict(inventory.outside.not_covered)
    for place, path in sorted(findings.links.items()):
        target = home.place(path)
        saved = any(within(target, root) for root in inventory.roots)
        if not saved or within_any(target, findings.skipped):
            found[show(place)] = f"a link to {show(target)}, which is not saved"
    for place, what in inventory.outside.roots.items():
        asked_for = what.startswith(("included", "skills."))
        if asked_for and not os.path.exists(home.path(place)):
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
    machine.home.require()
    machine.check_apart()
    key, head, history = MasterKey.generate(), None, None
    if machine.settings.repository or machine.known.repositories:
        try:
            repository = machine.open()
        except NoRepository:
            if machine.known.repositories:
                raise
        else:
            key, identity = repository.key, machine.identity()
            if identity:
                history = History(repository, identity.id, identity.writer, identity.adopted)
                head = history.view(history.head) if history.head else None
    is_accepted = partial(is_accepted_as_file, history)
    live = look(machine, key, head, lambda place: True, outside=True, is_accepted=is_accepted)
    return Preview(
        head,
        live.files,
        skipped(live.findings),
        not_covered(machine.home, live.findings, live.files),
        [*live.findings.problems, *(Problem("", trouble) for trouble in machine.troubles())],
        [*live.files.unparsable(), *filter(None, [machine.home.split_warning()])],
    )
