"""`ark log`, and `ark show` for a change."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cache
from itertools import islice

import click

from ark import text
from ark.cli.commands.completion import complete_piece
from ark.cli.common import PROBLEMS, Run, command, profile_option, reveal_option
from ark.cli.render.snapshots import warn_of_damage
from ark.cli.render.story import show_change, show_version
from ark.errors import Unreadable
from ark.hermes.home import DEFAULT_PROFILE
from ark.hermes.kinds import split_piece
from ark.hermes.kinds.sessions import SESSIONS, title_of
from ark.hermes.selector import parse_selector
from ark.history import story
from ark.history.chain import History
from ark.history.choose_changes import chats_named
from ark.history.decisions import Decisions
from ark.history.diff import Difference, item_diff
from ark.history.items import require_profile
from ark.repository.model import Change, Item, Problem, piece_key, profile_of
from ark.repository.view import View
from ark.results import LoggedChange, LoggedVersion, LogResult, ProblemResult
from ark.times import require_period


@command("log", reads=True)
@click.argument("piece", default="all", shell_complete=complete_piece)
@click.option("--since", metavar="WHEN", help='Only from then on, as in "3 days ago".')
@click.option("--until", metavar="WHEN", help="Only up to then. A date includes that whole day.")
@click.option(
    "--by",
    type=click.Choice(["agent", "hermes", "ark", "unknown"], case_sensitive=False),
    help="Only the changes with that cause.",
)
@click.option("--chat", metavar="ID", help="Only what that chat changed.")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=100, help="At most so many versions."
)
@profile_option
@reveal_option
def log_command(
    run: Run,
    piece: str,
    since: str | None,
    until: str | None,
    by: str | None,
    chat: str | None,
    limit: int,
    profile: str | None,
    reveal: bool,
) -> int:
    """Show what changed, when, and by whom.

    PIECE is as for `ark restore`, or `files` for all the files that belong to no other piece.
    """
    only_files = piece.strip().lower() == "files"
    chosen = parse_selector("all" if only_files else piece, run.config.home, profile)
    start = 0.0 if since is None else require_period(since, "--since").start
    end = math.inf if until is None else require_period(until, "--until").end
    out, history = run.out, run.history()
    history.log.unreadable = []
    require_profile(history, run.config.home, chosen)
    chats = None if chat is None else chats_named(history, chat)
    narrowed = story.Filter(start, end, chats, by, only_files)
    found = list(islice(story.versions(history, chosen, narrowed, reveal=reveal), limit + 1))
    rows = _as_results(history, found[:limit]) if out.as_json else []
    for version in () if out.as_json else found[:limit]:
        show_version(out, version, brief=chosen.is_whole)
    more = len(found) > limit
    subject = "the home" if chosen.what == "all" else chosen
    total = f"{text.count(len(found[:limit]), 'version')} of {subject}."
    out.line(total, " There are older ones: raise --limit." * more)
    if found:
        out.line(("See one with `ark show ID`, and take it back with `ark revert ID`.", "dim"))
    problems = ProblemResult.all(Problem("", str(error)) for error in history.log.unreadable)
    out.result(LogResult(rows, more, not problems, problems))
    return PROBLEMS if warn_of_damage(out, history.log) else 0


def _as_results(history: History, versions: list[story.Version]) -> list[LoggedVersion]:
    head, reverted = history.head_view(), Decisions(history).reverted

    @cache
    def titles(profile: str) -> dict[str, str]:
        with suppress(Unreadable):  # The log is of use without the titles.
            chats = head.items(piece_key(profile, SESSIONS.name)) if head else ()
            return {chat.key: title_of(chat) for chat in chats}
        return {}

    def row(told: Difference, change: Change | None) -> LoggedChange:
        if change is None:
            return LoggedChange.of(told, None)
        cause = change.cause
        title = titles(cause.profile or DEFAULT_PROFILE).get(cause.chat) if cause.chat else None
        return LoggedChange.of(told, change, title, reverted=change.id in reverted)

    return [
        LoggedVersion(
            version.snapshot,
            text.iso(version.time),
            [row(told, entry.change) for entry in version.entries for told in entry.told()],
        )
        for version in versions
    ]


def describe_change(run: Run, history: History, change: Change, *, reveal: bool) -> None:
    files, kind = history.view(history.newest), split_piece(change.piece)[1]
    differences, old, new = story.told(change, files, reveal=reveal), change.old, change.new
    if kind is SESSIONS and old and old.node:
        differences[0].lines = _departed_lines(files, change, old, reveal=reveal)
    elif kind and not (old and new):
        differences[0].lines = item_diff(kind, old, new, files, reveal=reveal)
    show_change(run.out, change, differences)
    about = {"snapshot": change.snapshot, "time": text.iso(change.time)}
    files_named = {"files": [each.name for each in differences] if kind is None else []}
    run.out.result(LoggedChange.of(differences[0], change), about, files_named)


def _departed_lines(files: View, change: Change, old: Item, *, reveal: bool) -> list[str]:
    from ark.cli.render.transcript import message_lines
    from ark.hermes.redaction import Redactor
    from ark.hermes.transcript import said_in
    from ark.history.messages import departed_rows

    hide = str if reveal else Redactor(files, profile_of(change.piece))
    said = (said_in(row, hide) for row in departed_rows(old, files.repository.chunks.read))
    return [f"-{line}" for message in said for line, _ in message_lines(message)]
