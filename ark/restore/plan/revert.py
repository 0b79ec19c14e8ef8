"""Planning to take back changes that the user has named."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ark.backup.live import Live
from ark.errors import ArkError
from ark.hermes import layout
from ark.hermes.home import folder_of
from ark.hermes.kinds import PROFILES, kind_of, split_piece
from ark.hermes.kinds.config import CONFIG
from ark.hermes.rules import only
from ark.hermes.selector import Selector, restore_command
from ark.hermes.threeway import Prefer
from ark.history.chain import History
from ark.machine.config import Config
from ark.repository.model import Change, join, profile_of, show, within
from ark.restore.apply import databases
from ark.restore.model import RestorePlan
from ark.restore.plan import parts, related
from ark.restore.plan.choice import Choice
from ark.restore.plan.context import Context
from ark.restore.plan.planning import assemble, folded_match
from ark.restore.plan.reverter import Reverter
from ark.restore.plan.tree_diff import TreePlanner
from ark.restore.plan.workbench import Workbench

_WHY = "from before the change"


class Reversal(msgspec.Struct, frozen=True):
    changes: Sequence[Change]
    title: str  # as in "change 1a2b3c4d.2"
    match: str | None = None
    pick: parts.Pick | None = None
    prefer: Prefer | None = None  # With None, a conflict holds up the whole plan.


def plan_revert(config: Config, history: History, reversal: Reversal) -> RestorePlan:
    config.check_apart()
    match, pick = folded_match(reversal.match), reversal.pick
    of_items = [change for change in reversal.changes if split_piece(change.piece)[1]]
    if not (match or pick):
        of_items += related.gone_with_profiles(history, reversal.changes)
    pieces = list(dict.fromkeys(change.piece for change in of_items))
    places = [
        join(folder_of(profile_of(piece)), inner)
        for piece in pieces
        for inner in (*kind_of(piece).places, *kind_of(piece).also_reads, *CONFIG.places)
    ]
    key, head, reads = history.repository.key, history.head_view(), only(places)
    live = Live(config, key, head, reads, check_chats=True)
    _require_read(live, of_items)
    bench, choice = Workbench(history, live), Choice()
    bench.compare(pieces)

    reverter = Reverter(bench, choice, reversal.prefer or "earlier", why=_WHY)
    reverter.is_named = reverter.rejects = True
    if match or pick:
        chosen = parts.offers(bench, of_items)
        chosen = parts.matching(chosen, match) if match else chosen
        reverter.wants = parts.only(parts.picked(chosen, pick) if pick else chosen)
    reverter.revert(of_items)
    for change in reversal.changes if not (pick and of_items) else ():
        if split_piece(change.piece)[1] is None:
            _files(bench, choice, change, match)

    def is_protected(place: str, real: str) -> bool:
        return layout.is_secret(place) and place not in places

    trees = TreePlanner(live.rules, key, is_protected, live.rules.is_skipped)
    context = Context(
        bench, Selector("all", None), choice, None, False, "", None, tuple(pieces), True
    )
    plan = assemble(context, trees, lambda: Live(config, key, head, reads))
    plan = replace(plan, selector=reversal.title, is_revert=True)
    plan.is_held = bool(plan.conflicts) and reversal.prefer is None
    if match and not plan.lines and not plan.conflicts:
        plan.notes.append("No part that could be taken back has that text.")
    elif not plan.lines and any(change.id in bench.decisions.reverted for change in of_items):
        plan.notes.append("An earlier revert or restore has taken that back already.")
    databases.require_none_open(plan, config.home)
    return plan


def _require_read(live: Live, changes: Sequence[Change]) -> None:
    """A file that cannot be read would pass for a deleted one, and so be merged wrongly."""
    items = (item for change in changes for item in (change.old, change.new) if item)
    places = {item.place for item in items}
    for unread in sorted(live.scanner.findings.unread):
        if any(within(place, unread) or within(unread, place) for place in places):
            raise ArkError(
                f"{show(unread) or 'The home'} cannot be read, so nothing was changed."
                " Make it readable, and try again."
            )


def _files(bench: Workbench, choice: Choice, change: Change, match: str) -> None:
    """The history has only the names of plain files, so only a removal can be taken back."""
    if change.piece == PROFILES:
        if change.verb == "removed" and match in change.name:
            related.want_files(bench, choice, change, _WHY)
        elif not match:
            choice.notes.append(f"The folder of the profile {change.new_key} stays as it is.")
    elif not any(match in place.casefold() for place in change.names):
        return
    elif change.verb == "removed" or change.reason in ("gutted", "cut"):
        related.want_files(bench, choice, change, _WHY, lambda place: match in place.casefold())
    else:
        note = f"{change.name} is not part of the brain, and stays as it is."
        if change.verb == "changed" and bench.history.find(change.parent):
            place = change.names[0] if len(change.names) == 1 else change.key
            command = restore_command(f"file:{show(place)}", change.parent[:8])
            note += f" To have it as it was: {command}"
        choice.notes.append(note)
