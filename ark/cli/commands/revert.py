"""`ark revert`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import click
from msgspec.structs import replace

from ark import text
from ark.cli.commands.restore import carry_out, plan_option
from ark.cli.common import Run, command, dry_run_option, yes_option
from ark.cli.render.parts import show_parts, with_ids
from ark.cli.render.plans import ask_which, show_conflicts
from ark.errors import UsageError
from ark.hermes.threeway import Prefer
from ark.history.chain import History
from ark.history.choose_changes import changes_of_chat, changes_of_update, choose_changes
from ark.restore.model import Line
from ark.restore.plan.revert import Reversal, plan_revert


@command("revert", reads=True)
@click.argument("names", metavar="[CHANGE]...", nargs=-1)
@click.option("--chat", metavar="ID", help="All that one chat changed.")
@click.option("--update", is_flag=True, help="All that the last Hermes update changed.")
@click.option("--match", metavar="TEXT", help="Only the parts that hold this text, or that key.")
@click.option("--pick", is_flag=True, help="Choose among the parts.")
@click.option("--parts", "lists_parts", is_flag=True, help="Only list the parts, with their ids.")
@click.option("--part", "part_ids", metavar="ID", multiple=True, help="Only that part. Repeatable.")
@click.option(
    "--prefer",
    type=click.Choice(["earlier", "later"], case_sensitive=False),
    help="Which side wins where a later change touched the same lines.",
)
@dry_run_option
@yes_option
@plan_option
def revert_command(
    run: Run,
    names: tuple[str, ...],
    chat: str | None,
    update: bool,
    match: str | None,
    pick: bool,
    lists_parts: bool,
    part_ids: tuple[str, ...],
    prefer: Prefer | None,
    dry_run: bool,
    yes: bool,
    plan_id: str | None,
) -> int:
    """Take changes back, and keep all that came after.

    CHANGE is an id from `ark log`, the id of an alert or a notice, or a snapshot for all its
    changes.
    """
    out = run.out
    if bool(names) + (chat is not None) + update != 1:
        raise UsageError(
            "Name the changes to revert, or else give --chat or --update. See: ark log"
        )
    if pick + lists_parts + bool(part_ids) > 1:
        raise UsageError("Give only one of --pick, --parts and --part.")
    if pick and not out.interactive:
        raise UsageError("--pick needs a terminal. Use --match TEXT instead.")
    history = run.history()
    reversal = replace(_chosen(history, names, chat), match=match, prefer=prefer)
    if lists_parts:
        show_parts(out, _offered(run, history, reversal))
        return 0
    if part_ids:
        reversal = replace(reversal, pick=functools.partial(with_ids, part_ids))
    elif pick:
        reversal = replace(reversal, pick=functools.partial(ask_which, out))
    plan = plan_revert(run.config, history, reversal)
    if plan.is_held and out.interactive and not (dry_run or yes or pick):
        show_conflicts(out, plan)
        sides: dict[str, Prefer] = {"e": "earlier", "l": "later"}
        answer = out.ask("Take the earlier side, keep the later one, or stop (e, l, s)", "s")
        if side := sides.get(answer.strip().lower()[:1]):
            plan = plan_revert(run.config, history, replace(reversal, prefer=side))
    return carry_out(run, history, plan, dry_run, yes, plan_id)


def _offered(run: Run, history: History, reversal: Reversal) -> list[Line]:
    """List the parts that --pick would offer."""
    offered: list[Line] = []

    def pick_none(lines: Sequence[Line]) -> list[Line]:
        offered.extend(lines)
        return []

    plan_revert(run.config, history, replace(reversal, pick=pick_none))
    return offered


def _chosen(history: History, names: tuple[str, ...], chat: str | None) -> Reversal:
    if chat is not None:
        return Reversal(changes_of_chat(history, chat), f"the work of the chat {chat}")
    if not names:
        return Reversal(changes_of_update(history), "the last update of Hermes")
    changes = choose_changes(history, names)
    is_one = len(changes) == 1
    return Reversal(
        changes, f"change {changes[0].short_id}" if is_one else text.count(len(changes), "change")
    )
