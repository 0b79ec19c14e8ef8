"""ark verify and ark repair."""

from __future__ import annotations

import click
from msgspec.structs import asdict

from ark.cli.common import PROBLEMS, Run, command, yes_option
from ark.cli.render.output import Output
from ark.errors import UsageError
from ark.grouping import grouped
from ark.machine.copy import remote_option
from ark.repository import model
from ark.results import AffectedSnapshot, DamagedObject, DamageResult, ProblemResult, VerifyResult
from ark.text import count, iso, size, some
from ark.verify.inspection import Damage
from ark.verify.run import verify


@command("verify", reads=True)
@click.option("--quick", is_flag=True, help="Check only that each chunk exists.")
@click.option("--rolling", is_flag=True, help="Read a day's share, to cover all in a month.")
@click.option("--drill", is_flag=True, help="Restore to scratch from the remote, and check that.")
def verify_command(run: Run, quick: bool, rolling: bool, drill: bool) -> int:
    """Read and check every byte, and name what any damage affects."""
    if quick + rolling + drill > 1:
        raise UsageError("Choose one of --quick, --rolling and --drill.")
    if drill:
        return _drill(run)
    out = run.out
    with out.progress() as progress:
        report = verify(run.copy(), progress, quick=quick, rolling=rolling)
    found, mode = report.findings, "quick" if quick else "rolling" if rolling else "full"
    damage, url, read = asdict(_damage_result(found)), report.url, report.read_bytes
    out.result(VerifyResult(**damage, remote=run.remote, url=url, mode=mode, read_bytes=read))
    if report.findings.summary:
        out.line(("Damage ", "bad"), f"in {report.url}: {report.findings.summary}.")
        _show_findings(out, found)
        out.line()
        out.suggest("To mend it: ", f"ark repair{remote_option(run.remote)}")
        return PROBLEMS
    how = {
        "quick": "Every chunk exists; their content was not read.",
        "rolling": f"Every chunk exists, and today's share was read: {size(report.read_bytes)}.",
        "full": f"Every byte was read: {size(report.read_bytes)}.",
    }
    what = f"{count(found.snapshots, 'snapshot')}, {count(found.chunks, 'chunk')}"
    out.line(("No damage ", "good"), f"in {report.url}: {what}. {how[mode]}")
    return 0


def _damage_result(found: Damage) -> DamageResult:
    objects = [DamagedObject(*row) for row in found.objects.items()]
    affected = [
        AffectedSnapshot(
            snapshot=harm.snapshot.id,
            time=iso(harm.snapshot.time),
            home=harm.snapshot.home_name,
            pieces=list(harm.pieces),
            paths=[model.show(place) for place in sorted(harm.places)],
        )
        for harm in found.impacts
    ]
    verdict = not found.summary, found.summary or None
    counts = found.snapshots, found.chunks, len(found.lost_chunks)
    return DamageResult(*verdict, *counts, objects, affected, found.missing_snapshots)


def _show_findings(out: Output, found: Damage) -> None:
    for message in found.objects.values():
        out.line(f"  {message}")
    for name in found.missing_snapshots:
        out.line(f"  Snapshot {name if '/' in name else name[:8]} went, and Ark did not remove it.")
    alike = grouped(found.impacts, lambda h: (h.pieces, tuple(map(model.show, sorted(h.places)))))
    for (pieces, paths), harms in alike.items():
        names = [h.snapshot.tagged for h in harms]
        out.line()
        rows = {"Snapshots:": names, "Pieces:": pieces, "Paths:": paths}
        out.table([[title, some(row, 12)] for title, row in rows.items() if row], indent="  ")


def _drill(run: Run) -> int:
    from ark.verify.drill import UPDATE_ADVICE, drill

    out = run.out
    with out.progress() as progress:
        done = drill(run.machine, run.remote, run.home_name, progress)
    about = {"ok": not done.problems, "mode": "drill", "remote": done.remote, "url": done.url}
    about |= {"home": done.snapshot.home_name, "snapshot": done.snapshot.id}
    counts = ("restored_bytes", "databases", "searches", "merges")
    found = {name: getattr(done, name) for name in counts}
    problems = [ProblemResult(model.show(p.place), p.message) for p in done.problems]
    out.result(about, found, {"problems": problems, "notes": done.notes})
    what = f"snapshot {done.snapshot.tagged} from {done.url}"
    if done.problems:
        is_whole = done.problems == done.failed_merges
        how = "restores whole, but not chat by chat" if is_whole else "does not restore in full"
        out.line(("The drill failed: ", "bad"), f"{what} {how}.")
        for problem in done.problems:
            place = model.show(problem.place)
            named = not problem.place or place in problem.message
            out.line(f"  {problem.message}" if named else f"  {place}: {problem.message}")
        option = remote_option(done.remote)
        if is_whole:
            out.line(UPDATE_ADVICE)
        elif done.withheld:
            out.suggest(
                "Once the store lets Ark read those objects: ", f"ark verify --drill{option}"
            )
        else:
            out.suggest("Mend it, then drill again: ", f"ark repair{option}")
    else:
        out.line(("The drill passed: ", "good"), f"{what} restores, {size(done.restored_bytes)}.")
        out.line(f"{count(done.databases, 'database')} and the brain were checked.")
        if done.merges:
            out.line(f"{count(done.merges, 'chat')} came back whole in a trial merge.")
    out.warn(*done.notes)
    return PROBLEMS if done.problems else 0


@command("repair")
@click.option("--remote", metavar="NAME", help="Mend that remote.")
@click.option("--write-off", is_flag=True, help="Then accept the loss of what cannot be mended.")
@yes_option
def repair_command(run: Run, remote: str | None, write_off: bool, yes: bool) -> int:
    """Mend damage from another copy or the live home. It only adds."""
    from ark.verify import repair

    out, run.remote = run.out, remote
    with out.progress() as progress:
        done = repair.repair(run.copy(), progress)
    left, mended = done.left, +done.mended
    if not done.found.summary:
        out.line(("No damage ", "good"), f"in {done.url}. Nothing was changed.")
    elif mended or not left.summary:
        what = ", ".join(count(number, noun) for noun, number in mended.items())
        home = f" ({count(done.from_home, 'chunk')} from the live home)" * bool(done.from_home)
        what = what or "no snapshot needed what was damaged"
        out.line(("Mended ", "good"), f"{done.url}: {what}{home}.")
    for url, why in done.unreachable.items():
        out.warn(f"{url} could not help. {why}")
    if left.summary:
        reach = " from the copies that could be reached" * bool(done.unreachable)
        out.line((f"Beyond recovery{reach}: ", "bad"), f"{left.summary}.")
        _show_findings(out, left)
        out.line()
    if write_off and (left.objects or left.missing_snapshots):
        out.note("Once they are written off, a prune may delete them and all that only they need.")
        out.confirm("Write off those objects and missing snapshots?", yes=yes)
        repair.write_off(run.copy(), left)
        left = verify(run.copy(), quick=True).findings
        out.line("They are written off.")
    _advise(run, left)
    about = {"remote": remote, "url": done.url, "found": done.found.summary or None}
    more = {"mended": dict(mended), "from_home": done.from_home, "unreachable": done.unreachable}
    out.result(about, more, _damage_result(left))
    return PROBLEMS if left.summary else 0


def _advise(run: Run, left: Damage) -> None:
    suggest, option = run.out.suggest, remote_option(run.remote)
    if left.impacts:
        suggest("All else in those snapshots still restores. Save the present: ", "ark backup")
        suggest("Let a damaged snapshot go: ", f"ark forget SNAPSHOT --now{option}")
    if any(name.startswith("keys/") for name in left.objects):
        suggest("Make a new key: ", "ark kit")
    if left.objects or left.missing_snapshots:
        write_off = f"ark repair --write-off{option}"
        suggest("If no other copy has the rest, accept its loss: ", write_off)
