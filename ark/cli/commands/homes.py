"""`ark homes`."""

from __future__ import annotations

from ark.cli.common import Run, command
from ark.cli.render.tables import Styled
from ark.history.choose import homes_in
from ark.machine import homes
from ark.machine.copy import remote_option
from ark.results import HomeResult
from ark.text import local_time, size


@command("homes", reads=True)
def homes_command(run: Run) -> None:
    """List the homes in a repository. Other commands take one with --from."""
    out, repository = run.out, run.copy().open()
    newest = homes_in(repository)
    if run.home_name:
        chosen = run.history().home
        newest = [snapshot for snapshot in newest if snapshot.home == chosen]
    else:
        run.warn_of_unreadable(repository)
    ours = {identity.id for identity in homes.known(run.config.folder)}
    found = [HomeResult.of(s, len(repository.ledger.kept(s.home)), s.home in ours) for s in newest]

    titles = "Home", "Id", "Host", "Path", "Snapshots", "Newest", "Size", ""
    rows: list[list[Styled]] = [[(title, "bold") for title in titles]]
    for home, snapshot in zip(found, newest, strict=True):
        facts = f"{home.snapshots:,}", local_time(snapshot.time), size(home.size)
        mark = "this machine's" if home.this_machine else ""
        rows.append([home.name, (home.id, "dim"), home.host, home.path, *facts, (mark, "good")])
    if found:
        out.table(rows)
    else:
        out.line(f"{repository.store.url} holds no home yet.")
    if not (run.remote or run.home_name):
        for name in run.config.settings.remotes:
            out.suggest("A remote may hold others: ", f"ark homes{remote_option(name)}")
    out.result({"repository": repository.store.url, "homes": found})
