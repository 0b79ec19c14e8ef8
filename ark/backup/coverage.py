"""What a backup leaves out, and a preview of one."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial

import msgspec

from ark.backup.former_databases import is_accepted_as_file
from ark.backup.inventory import Inventory
from ark.backup.live import Live
from ark.content.scan import ScanFindings
from ark.errors import NoRepository
from ark.hermes.home import Home
from ark.hermes.layout import Why
from ark.history.choose import history_of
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
    """Say what a backup would do. This writes nothing, and needs no repository."""
    config, opener = machine.config, machine.opener
    config.home.require()
    config.check_apart()
    key, history = MasterKey.generate(), None
    if config.settings.repository or not opener.is_new:
        with suppress(*[NoRepository] * opener.is_new):  # One that has vanished is an error.
            repository, identity = opener.open(), machine.identity()
            key = repository.key
            history = history_of(opener, repository, identity) if identity else None
    head = history.head_view() if history else None
    is_accepted = partial(is_accepted_as_file, history)
    live = Live(config, key, head, lambda place: True, outside=True, is_accepted=is_accepted)
    findings, troubles = live.scanner.findings, machine.keeper.troubles()
    problems = [*findings.problems, *(Problem("", trouble) for trouble in troubles)]
    uncovered = not_covered(config.home, findings, live.files)
    return Preview(head, live.files, skipped(findings), uncovered, problems, live.files.warnings())
