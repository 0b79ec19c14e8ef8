"""ark remote, push and pull."""

from __future__ import annotations

from typing import Any

import click

from ark.cli.common import PROBLEMS, Run, command, lock_option, yes_option
from ark.cli.render.tables import Styled
from ark.copies import copy_status, push, remotes
from ark.errors import UsageError
from ark.machine.settings import Addressing, Remote
from ark.store.address import parse_endpoint, parse_url
from ark.store.registry import backend
from ark.text import count, iso_or_none, local_time, size, span

_NO_REMOTE = "There is no remote. Add one: ark remote add NAME URL"


@click.group("remote")
def remote_command() -> None:
    """Add, list and remove further copies, off-site or on a drive."""


@command("add", group=remote_command)
@click.argument("name")
@click.argument("url")
@lock_option
@click.option("--no-delete", is_flag=True, help="These credentials cannot delete, on purpose.")
@click.option("--addressing", type=click.Choice(["auto", "path", "virtual"]), help="Of buckets.")
def add(
    run: Run,
    name: str,
    url: str,
    lock_days: int | None,
    no_delete: bool,
    addressing: Addressing | None,
) -> None:
    """Add a further copy: on a drive, a server, a cloud drive or S3.

    URL is a folder, sftp://user@host/path, webdavs://host/path, rclone:remote:path or
    s3://bucket/prefix.

    Credentials come from ARK_STORAGE_USER and ARK_STORAGE_PASSWORD or, for S3, from
    ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY. They are saved for this remote alone. Add it
    again to change them.
    """
    machine, out = run.machine, run.out
    given, credentials = run.config.overrides.values, run.config.overrides.login_for(parse_url(url))
    endpoint, region = given.get("endpoint"), given.get("region")
    remotes.keep_overrides_from_main(machine)
    old = machine.config.settings.remotes.get(name, Remote(url))
    remote = Remote(
        url,
        parse_endpoint(endpoint) if endpoint else old.endpoint,
        region or old.region,
        addressing or old.addressing,
        old.lock_days if lock_days is None else lock_days,
        no_delete or old.no_delete,
    )
    created = remotes.add_remote(machine, name, remote, credentials)
    url = machine.config.settings.remotes[name].url
    out.result({"remote": name, "url": url, "created": created})
    if created:
        out.line(("Added ", "good"), f"{name}, a new copy at {url}.")
        out.suggest("Each backup is pushed there. To fill it now: ", "ark push")
    else:
        out.line(("Added ", "good"), f"{name}, the copy that is at {url}.")
        out.suggest("Each backup is pushed there. To fetch what it holds: ", "ark pull")
    out.warn(*backend(run.config.location(name)).cautions())
    if any(copy.same_disk for copy in copy_status.copies(machine.opener) if copy.name == name):
        out.warn(f"{name} is on the same disk as the main repository, and would be lost with it.")


@command("list", group=remote_command)
def list_remotes(run: Run) -> None:
    """Show each remote and its last push."""
    out, configured = run.out, run.config.settings.remotes
    found = [(c, configured[c.name]) for c in copy_status.copies(run.machine.opener) if c.name]
    out.result({"remotes": [_remote_json(copy, remote) for copy, remote in found]})
    if not found:
        out.line(_NO_REMOTE)
    rows: list[list[Styled]] = []
    for copy, remote in found:
        notes = [f"pushed {span(run.config.now() - copy.pushed_at)} ago"] if copy.pushed_at else []
        notes = notes or ["never pushed"]
        notes += [f"{count(copy.behind, 'snapshot')} behind"] * bool(copy.behind)
        if copy.locked_until:
            notes.append(f"locked until {local_time(copy.locked_until)}")
        where = f"{remote.url} at {remote.endpoint}" if remote.endpoint else remote.url
        rows.append([(copy.name or "", "bold"), where, ", ".join(notes)])
    out.table(rows)
    for copy, _ in found:
        if copy.error:
            out.warn(f"The last push to {copy.name} failed. {copy.error}")


def _remote_json(copy: copy_status.CopyStatus, remote: Remote) -> dict[str, Any]:
    times = ("pushed_at", "verified_at", "drilled_at", "locked_until")
    return {
        "name": copy.name,
        "url": remote.url,
        "endpoint": remote.endpoint or None,
        "region": remote.region or None,
        "lock_days": remote.lock_days,
        "no_delete": remote.no_delete,
        "behind": copy.behind,
        "error": copy.error or None,
        # Programs read this key for a failed drill too.
        "damage": f"{copy.damage} {copy.drill_error}".strip() or None,
        "drill_error": copy.drill_error or None,
        **{name: iso_or_none(getattr(copy, name)) for name in times},
    }


@command("remove", group=remote_command)
@click.argument("name")
def remove(run: Run, name: str) -> None:
    """Stop copying to a remote. What it holds stays there."""
    url = remotes.remove_remote(run.machine, name)
    run.out.result({"removed": name, "url": url})
    run.out.line(f"Removed {name} and its saved credentials. The backups at {url} are still there.")


_despite_erase = click.option(
    "--despite-erase", is_flag=True, help="Also copy snapshots that an erase has not reached."
)


@command("push")
@click.argument("name", required=False)
@click.option("--remote", metavar="NAME", help="Only that remote.")
@_despite_erase
def push_command(run: Run, name: str | None, remote: str | None, despite_erase: bool) -> int:
    """Copy to each remote what it lacks, and extend Object Lock."""
    machine, out, name = run.machine, run.out, name or remote
    if not name and not machine.config.settings.remotes and not machine.config.settings.lock_days:
        raise UsageError(_NO_REMOTE)
    with out.progress() as progress:
        one = [push.push(run.copy(name), progress, despite_erase=despite_erase)] if name else None
        results = one or push.push_all(machine.opener, progress, despite_erase=despite_erase)
    copies = copy_status.copies(machine.opener)
    behind = {copy.name for copy in copies if copy.behind}
    out.warn(*(copy.unerased_note for copy in copies if copy.unerased))
    out.result({"pushed": results})
    for pushed in results:
        if pushed.snapshots or (pushed.stored_bytes and not pushed.error):
            what = f"{count(pushed.snapshots, 'snapshot')}, {size(pushed.stored_bytes)}"
            out.line(("Pushed ", "good"), f"to {pushed.remote}: {what}.")
        elif not pushed.error and pushed.remote not in behind:
            out.line(f"{pushed.remote} is up to date.")
        if pushed.error:
            out.warn(f"{pushed.remote or 'The main repository'}: {pushed.error}")
        elif pushed.remote in behind:
            out.warn(
                f"{pushed.remote} lacks the newest backup. If that was forgotten there, a push"
                " does not bring it back; the next backup that finds a change is pushed as usual."
            )
    return PROBLEMS if any(pushed.error for pushed in results) else 0


@command("pull")
@click.argument("name", required=False)
@click.option("--remote", metavar="NAME", help="The remote, where there are several.")
@yes_option
@_despite_erase
def pull_command(
    run: Run, name: str | None, remote: str | None, yes: bool, despite_erase: bool
) -> int:
    """Copy from a remote what the main repository lacks."""
    machine, out = run.machine, run.out
    names = [chosen] if (chosen := name or remote) else list(machine.config.settings.remotes)
    if len(names) != 1:
        several = f"There are several remotes: {', '.join(names)}. Name one: ark pull NAME"
        raise UsageError(several if names else _NO_REMOTE)
    machine.opener.open(names[0])
    if create := push.main_is_gone(machine.opener):
        url = machine.config.main_url
        out.note(f"There is no repository at {url}. If its drive is unplugged, plug it in instead.")
        out.confirm(f"Make it again from {names[0]}?", yes=yes)
    with out.progress() as progress:
        copied = push.pull(run.copy(names[0]), progress, create=create, despite_erase=despite_erase)
    fields = {"snapshots": copied.snapshots, "stored_bytes": copied.stored_bytes}
    out.result({"remote": names[0], "created": create, **fields, "problem": copied.error})
    if copied.stored_bytes:
        what = f"{count(copied.snapshots, 'snapshot')}, {size(copied.stored_bytes)}"
        out.line(("Pulled ", "good"), f"from {names[0]}: {what}.")
    elif not copied.error:
        out.line(f"The main repository lacks nothing that it would keep from {names[0]}.")
    if copied.error:
        out.warn(copied.error)
    return PROBLEMS if copied.error else 0
