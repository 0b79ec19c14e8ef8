"""`ark erase`."""

from __future__ import annotations

import shlex
import sys

import click

from ark.cli.common import PROBLEMS, Run, command, dry_run_option, profile_option, yes_option
from ark.cli.render import erasing
from ark.cli.render.output import plain
from ark.errors import NotFound, UsageError
from ark.hermes.patterns import pattern_for
from ark.hermes.selector import Selector, parse_selector
from ark.history.choose import history_in
from ark.text import decode

MOST_INPUT_BYTES = 2**17


@command("erase")
@click.argument("pieces", metavar="[PIECE]", nargs=-1)
@click.option("--text", "is_text", is_flag=True, help="Erase a text, from a prompt or a pipe.")
@click.option("--match", metavar="WORDS", help="Only the items of the piece that have these words.")
@click.option("--exclude", is_flag=True, help="Also leave that path out of later backups.")
@click.option("--remote", metavar="NAME", help="Only in that remote.")
@click.option("--from", "home_name", metavar="HOME", help="Use that home.")
@profile_option
@dry_run_option
@yes_option
def erase_command(
    run: Run,
    pieces: tuple[str, ...],
    is_text: bool,
    match: str | None,
    exclude: bool,
    remote: str | None,
    home_name: str | None,
    profile: str | None,
    dry_run: bool,
    yes: bool,
) -> int:
    """Remove a text, a file, a chat or another item from every backup, for good.

    All else in the snapshots stays. The live home is not changed, so remove it there first.
    """
    from ark.erase import choosing
    from ark.erase.planning import open_targets, plan_erase, repositories
    from ark.erase.run import Erased, apply_erase

    out, machine = run.out, run.machine
    selector = _selector(run, pieces, is_text, match, profile)
    pattern = _pattern(selector)
    if exclude and not pattern:
        raise UsageError("--exclude needs a path in the home: ark erase file:PATH --exclude")
    if remote is not None:
        run.config.location(remote)  # This refuses a name that no remote has.
    text = "" if selector else _read_text(run)
    targets = open_targets(machine.opener)
    opened = repositories(targets)
    home = run.in_chosen_home(lambda name: history_in(machine, opened[0], name).home, home_name)
    own_home = identity.id if (identity := machine.identity()) else "" if home_name else home
    with out.progress() as progress:
        if selector:
            subject = choosing.of_piece(targets, home, own_home, selector, match)
        else:
            subject = choosing.of_text(targets, home, own_home, text)
        plan = plan_erase(machine, targets, subject, remote, progress)

    done = Erased(remaining=plan.foreseen())
    planned = plain(erasing.plan_fields(plan), {"exclude": pattern})
    if not plan.has_work:
        if selector and not any(target.why_not for target in targets):
            named = shlex.join([str(selector), *([f"--match={match}"] if match else [])])
            raise NotFound(
                f"Nothing in this home's backups is named by {named}. `ark find` and `ark ls` give"
                " names, and `ark erase --text` erases words wherever they are."
            )
        erasing.show_nothing(out, plan)
    else:
        erasing.show_plan(out, plan, with_remaining=dry_run or not yes)
    is_applied, is_excluded = plan.has_work and not dry_run, False
    if is_applied:
        out.on_failure = plain(planned, done, {"applied": False})
        out.confirm("Erase it for good?", yes=yes)
        out.on_failure = {}
        # The pattern comes first, so that no backup saves the path again meanwhile.
        if is_excluded := bool(pattern and _offer(run, pattern, exclude, yes)):
            for held in plan.lives.values():
                held.unsaved |= held.holding
        with out.progress() as progress:
            done = apply_erase(machine, plan, progress)
        erasing.show_outcome(out, plan, done)
    out.result(planned, done, {"applied": is_applied, "excluded": is_excluded})
    return PROBLEMS if any(each.kind == "copy" for each in done.remaining) else 0


def _selector(
    run: Run, pieces: tuple[str, ...], is_text: bool, match: str | None, profile: str | None
) -> Selector | None:
    if is_text and (pieces or match is not None):  # The message must not repeat those words.
        raise UsageError(
            "The text never goes on the command line, where your shell's history keeps it and other"
            " users can see it. Run `ark erase --text` alone and type the text, or pipe it in."
        )
    if is_text and profile:
        raise UsageError("A text is erased from every profile, so --text takes no --profile.")
    if not is_text and len(pieces) != 1:
        raise UsageError("Name one thing to erase, such as file:PATH or session:ID, or use --text.")
    if not is_text and pieces[0] != pieces[0].rstrip() and "file:" in pieces[0]:
        raise UsageError("The path ends in a space. Take that away, or keep it by adding a slash.")
    return None if is_text else parse_selector(pieces[0], run.config.home, profile)


def _read_text(run: Run) -> str:
    if sys.stdin and sys.stdin.isatty():
        return run.out.ask("Text to erase (it is not shown)", "", secret=True)
    data = sys.stdin.buffer.read(MOST_INPUT_BYTES) if sys.stdin else b""
    try:
        return decode(data, utf16=True)
    except UnicodeDecodeError:
        raise UsageError("The text to erase is not UTF-8. Nothing was changed.") from None


def _pattern(selector: Selector | None) -> str | None:
    place = selector.name if selector and selector.what == "file" else None
    return pattern_for(place) if place and not place.startswith("/") else None


def _offer(run: Run, pattern: str, exclude: bool, yes: bool) -> bool:
    """Return whether the pattern is among the settings now."""
    patterns = run.config.settings.exclude
    if pattern in patterns:
        return True
    if not exclude and not yes and run.out.interactive:
        exclude = run.out.agrees(f"Leave {pattern} out of later backups too?")
    if exclude:
        with run.machine.keeper.edit() as document:
            document["exclude"] = [*patterns, pattern]
        run.out.line(f"Later backups leave it out: `exclude` now has {pattern}")
    else:
        run.out.line(
            f"To leave it out of later backups, add to `exclude` in config.toml: {pattern}"
        )
    return exclude
