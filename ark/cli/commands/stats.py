"""`ark stats`."""

from __future__ import annotations

from datetime import date

import click

from ark.cli.common import PROBLEMS, Run, command
from ark.cli.render.usage import show_stats
from ark.errors import ArkError, NoRepository, StoreError
from ark.history.chain import History
from ark.usage.price import parse_price
from ark.usage.stats import gather


@command("stats", reads=True)
@click.option("--price", metavar="PRICE", help="What a GB costs for a month, as in 0.006 or 6/TB.")
def stats_command(run: Run, price: str | None) -> int:
    """Each copy's size and growth, and what takes the space.

    Exits with 3 if a copy cannot be reached, or something cannot be measured.
    """
    parsed = None if price is None else parse_price(price)
    try:
        # This may ask for a secret or a home, so it comes before any progress bar is drawn.
        opened: History | ArkError = run.history()
    except (StoreError, NoRepository) as error:
        if isinstance(error, NoRepository) and not run.config.settings.remotes:
            raise
        opened = error
    with run.out.progress() as progress:
        stats = gather(run.copy(), opened, parsed, progress)
    show_stats(run.out, stats, date.fromtimestamp(run.config.now()))
    run.out.warn(*stats.problems)
    run.out.result(stats)
    return PROBLEMS if stats.problems else 0
