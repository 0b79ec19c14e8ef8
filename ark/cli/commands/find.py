"""`ark find`."""

from __future__ import annotations

from contextlib import closing, nullcontext

import click

from ark.cli.common import PROBLEMS, Run, command, profile_option, reveal_option
from ark.hermes.selector import Selector
from ark.history.items import require_profile
from ark.progress import SILENT
from ark.search.query import AREAS, Area, Query
from ark.text import from_os

DEFAULT_LIMIT = 50


@command("find", reads=True)
@click.argument("words", metavar="[TEXT]", required=False)
@click.option("--in", "areas", type=click.Choice(AREAS), multiple=True, help="Search only there.")
@click.option("--name", metavar="GLOB", help="Only files with such a name, as in '*.md'.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1),
    help=f"At most so many hits. [{DEFAULT_LIMIT}, or all with --json]",
)
@click.option(
    "--thorough", is_flag=True, help="Also read binary files, and every version of each database."
)
@click.option("--trace", is_flag=True, help="Also say when each text was added, and by whom.")
@profile_option
@reveal_option
def find_command(
    run: Run,
    words: str | None,
    areas: tuple[Area, ...],
    name: str | None,
    limit: int | None,
    thorough: bool,
    trace: bool,
    profile: str | None,
    reveal: bool,
) -> int:
    """Search the brain, the chats and the files in all backups.

    Letter case is ignored. With --name and no TEXT, this lists the files that have such a name.
    """
    from ark.cli.render.hits import show_hit, show_summary
    from ark.search.hits import Hit
    from ark.search.run import Search

    out, profile = run.out, profile and profile.lower()
    text, name = (each and from_os(each) for each in (words, name))
    query = Query(text, name, areas or AREAS, profile or None, reveal, thorough, trace)
    history = run.history()
    require_profile(history, run.config.home, Selector("profile", query.profile))
    limit = limit or (None if out.as_json else DEFAULT_LIMIT)
    shown, more = list[Hit](), False
    # A bar would be drawn across the hits, which a terminal gets as they are found.
    with out.progress() if out.as_json else nullcontext(SILENT) as progress:
        search = Search(history, query, progress)
        with closing(search.hits(run.config.home, _repository_options(run))) as hits:
            for hit in hits:
                if more := len(shown) == limit:
                    break
                shown.append(hit)
                show_hit(out, hit)
    result = search.result(shown, more=more)
    show_summary(out, query, result)
    out.problems(search.coverage.problems)
    out.result(result)
    return 0 if result.complete else PROBLEMS


def _repository_options(run: Run) -> list[str]:
    """List the options that another command needs in order to read the same backups."""
    given = click.get_current_context().params | {"from": run.home_name}
    names = ["repository", "endpoint", "region", "remote", "from"]
    # A program that reads the JSON has named the home itself, as the plugin does in every call.
    names += [] if run.out.as_json else ["home"]
    return [word for name in names if given[name] for word in (f"--{name}", str(given[name]))]
