"""The steps with which setup and recover end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ark.cli.common import Run
from ark.errors import ArkError, Busy, Unsupported
from ark.repository.model import show
from ark.text import size

if TYPE_CHECKING:
    pass


def protect(run: Run, *, service: bool, plugin: bool, hermes: str | None) -> dict[str, Any]:
    """A step that fails is reported, and the others still run.

    Backups work without the plugin, so its failure is only a warning, which `ark status` repeats.
    """
    from ark.backup.run import Options, backup
    from ark.cli.plugin import install_plugin
    from ark.schedule.service import prepare

    machine = run.machine
    prepare(machine)
    problems: list[str] = []
    result: dict[str, Any] = {"plugin": None, "service": None, "problems": problems}
    result |= back_up(run, problems)
    if plugin:
        try:
            result["plugin"] = install_plugin(run, hermes)
        except ArkError as error:
            run.out.warn(f"The plugin was not installed. {error}")
        else:
            if result["plugin"]["changed"]:  # after the first, which has the untouched config
                result["snapshot"] = backup(machine, Options()).snapshot.id
    result["pushed"] = push(run, problems)
    result["verified"] = _verify(run, result["pushed"], problems)
    if service:
        result["service"] = _service(run, problems)
    result["kit"] = _kit(run)
    return result


def back_up(run: Run, problems: list[str]) -> dict[str, Any]:
    from ark.backup.run import Options, backup
    from ark.cli.shapes import alert_json, show_alerts

    with run.out.progress() as progress:
        outcome = backup(run.machine, Options(), progress)
    stored = "nothing has changed" if outcome.unchanged else f"{size(outcome.stored_bytes)} stored"
    run.out.line(("Backed up", "good"), f": snapshot {outcome.snapshot.id[:8]}, {stored}.")
    show_alerts(run.out, outcome.alerts)
    problems += [f"{show(problem.place)}: {problem.message}" for problem in outcome.problems]
    return {"snapshot": outcome.snapshot.id, "alerts": [alert_json(a) for a in outcome.alerts]}


def push(run: Run, problems: list[str]) -> list[dict[str, Any]]:
    import msgspec

    from ark.upkeep.push import push_all

    with run.out.progress() as progress:
        results = push_all(run.machine, progress)
    for pushed in results:
        if pushed.error:
            problems.append(f"The push to {pushed.remote or 'the main repository'}: {pushed.error}")
        else:
            run.out.line(("Pushed", "good"), f" to {pushed.remote}: {size(pushed.stored_bytes)}.")
    return [msgspec.structs.asdict(pushed) for pushed in results]


def _verify(run: Run, pushed: list[dict[str, Any]], problems: list[str]) -> bool:
    """Read all of the main repository, and really restore from each copy that matters."""
    from ark.upkeep.drill import drill
    from ark.upkeep.verify import verify

    found: list[str] = []
    names: list[str | None] = [each["remote"] for each in pushed if not each["error"]]
    try:
        with run.out.progress() as progress:
            # Reading all of a shared bucket costs money, and the drill reads this home's part.
            report = verify(run.machine, None, progress, quick=run.machine.location().is_s3)
            if report.damage:
                found.append(f"Damage in {report.url}: {report.damage}. Run: ark repair")
            for name in names or [None] * (not run.machine.settings.remotes):
                done = drill(run.machine, name, None, progress)
                found += [
                    f"Drill from {done.url}: {show(p.place)}: {p.message}" for p in done.problems
                ]
    except ArkError as error:
        found.append(f"The backup could not be verified. {error}")
    if not found:
        drilled = " A trial restore worked." * bool(names or not run.machine.settings.remotes)
        run.out.line(("Verified", "good"), f".{drilled}")
    problems += found
    return not found


def _kit(run: Run) -> dict[str, Any] | None:
    from ark.cli.keys import deliver_kit
    from ark.onboard import kit

    if (made := kit.due(run.machine)) is None:
        return None
    result = deliver_kit(run, made)
    kit.delivered(run.machine, made)
    return result


def _service(run: Run, problems: list[str]) -> dict[str, Any] | None:
    from ark.cli.schedule import installed_json, show_installed
    from ark.schedule import service

    try:
        installed = service.install(run.machine)
    except Busy:
        run.out.line("`ark daemon` is already running, so no service was installed.")
    except Unsupported as error:
        problems.append(f"No backups are scheduled. {error} --no-service skips this step.")
    except ArkError as error:
        problems.append(f"No backups are scheduled. {error}")
    else:
        show_installed(run.out, installed, run.machine.folder)
        return installed_json(installed)
    return None
