"""`ark find`."""

from __future__ import annotations

import click

from ark import text
from ark.cli.common import Run, command, profile_option
from ark.cli.render.snapshots import piece_title
from ark.errors import UsageError
from ark.hermes.kinds import kind_of
from ark.hermes.selector import restore_command
from ark.history.items import item_arguments
from ark.results import piece_fields


@command("find", reads=True)
@click.argument("words", metavar="TEXT")
@profile_option
def find_command(run: Run, words: str, profile: str | None) -> None:
    """Find text in any memory entry, skill, job or chat title that Ark holds."""
    from ark.history.browse import find_text

    if not words.strip():
        raise UsageError("Give some text to look for.")
    out, rows = run.out, []
    for match in find_text(run.history(), words, profile):
        arguments = item_arguments(match.piece, match.item, lost=match.on_lost_list)
        if not match.current and not match.on_lost_list:
            arguments.insert(1, match.snapshot[:8])
        how = {"restore": arguments[0], "command": restore_command(*arguments)}
        if match.change and not match.on_lost_list:
            how["command"] = f"ark revert {match.change}"
        when = text.local_time(match.time)
        state = "in the newest snapshot" if match.current else f"last held {when}"
        name = "" if kind_of(match.piece).named_by_text else f"  {match.item.name}"
        out.line((piece_title(match.piece), "bold"), name, (f"  ({state})", "dim"))
        out.line(f"  {match.excerpt}")
        if not match.current:
            out.line("  ", (how["command"], "command"))
        rows.append(
            piece_fields(match.piece)
            | {"name": match.item.name, "excerpt": match.excerpt, "live": match.current}
            | {"snapshot": match.snapshot, "time": text.iso(match.time)}
            | how
        )
    if not rows:
        out.line("Nothing that Ark holds has that text.")
    out.result({"matches": rows})
