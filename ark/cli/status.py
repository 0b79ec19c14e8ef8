"""ark status."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

from ark.cli.common import PROBLEMS, Run, command, profile_option
from ark.cli.output import Output, Span
from ark.errors import ArkError, NotFound
from ark.machine import remembered
from ark.machine.machine import Machine
from ark.repository.model import Alert, show
from ark.text import count, iso, local_time, some, span, suggestion

if TYPE_CHECKING:
    from ark.schedule.health import Health, Report, Verdict

# The label of a remote's row, and the start of its text. Only one that counts is called off-site.
_STANDINGS = {
    "offsite": ("Off-site", ""),
    "same_disk": ("Same disk", ""),
    "empty": ("Remote", "without this home, "),
    "missing": ("Remote", "not there, "),
    "incomplete": ("Remote", "incomplete, "),
    "damaged": ("Remote", "damaged, "),
    "failing": ("Remote", "failing, "),
    "behind": ("Remote", "behind, "),
}


@command("status")
@profile_option
@click.option("--notify", is_flag=True, help="Also send what is new to the notify URLs.")
@click.option("--test-notify", is_flag=True, help="Only send a test message to the notify URLs.")
def status_command(run: Run, profile: str | None, notify: bool, test_notify: bool) -> int:
    """Am I protected? Exits with 3 if not."""
    from ark.cli.plugin import plugin_warnings
    from ark.cli.shapes import alert_json
    from ark.hermes import plugin_setup
    from ark.schedule.health import assess

    if test_notify:
        return _test_notify(run)
    machine, now = run.machine, time.time()
    health = assess(machine, now)
    mine, *others = health.reports
    alerts = _alerts_of(machine, mine, profile)
    verdict = health.verdict(mine, alerts)
    warnings = list(verdict.warnings)
    for other in others:
        # What is wrong with the machine has been said above.
        own = [alert.message for alert in other.home.alerts]
        own += [finding.text for finding in other.findings if finding.unhealthy]
        if own:
            warnings.append(f"The home {other.home.home.root} needs attention: {own[0]}")
    plugin = {}
    if machine.home.root.is_dir():
        plugin = plugin_setup.state(machine.home)
        warnings += plugin_warnings(machine)
    result = {
        "healthy": verdict.protected,
        "summary": verdict.summary,
        "offsite": verdict.offsite,
        "reasons": [alert.message for alert in alerts] + verdict.reasons,
        "warnings": warnings,
        "alerts": [alert_json(alert) for alert in alerts],
        **_facts(machine, health),
        "plugin": plugin,
    }
    _show(run.out, machine, health, result, verdict, now)
    if notify:
        result["notified"] = _notify(run, health)
    run.out.result(result)
    return 0 if verdict.protected else PROBLEMS


def show_verdict(run: Run) -> dict[str, Any]:
    """End a command with what `ark status` would say first. Returns keys for its JSON."""
    from ark.schedule.health import assess

    # A machine of its own lists the repositories afresh.
    flags = {**run.machine.flags, "home": str(run.machine.home.root)}
    with Machine(run.machine.folder, flags) as machine:
        health = assess(machine, time.time())
    verdict, alerts = health.verdict(health.reports[0]), health.reports[0].home.alerts
    reasons = [alert.message for alert in alerts] + verdict.reasons
    if verdict.protected:
        run.out.line(("Protected", "good"), f". {verdict.summary}")
    else:
        run.out.line(("Needs attention", "bad"))
    for reason in reasons:
        run.out.line(("  ! ", "bad"), reason)
    return {"healthy": verdict.protected, "offsite": verdict.offsite, "reasons": reasons}


def _alerts_of(machine: Machine, report: Report, profile: str | None) -> list[Alert]:
    """An alert above the profiles concerns each of them."""
    found = report.home
    if profile is None:
        return found.alerts
    pieces = [*(found.head.counts if found.head else ()), *(alert.piece for alert in found.alerts)]
    known = {*machine.home.profiles(), *(piece.split("/")[0] for piece in pieces if "/" in piece)}
    if (profile := profile.lower()) not in known:
        raise NotFound(f"There is no profile named {profile}.{suggestion(profile, known)}")
    return [a for a in found.alerts if "/" not in a.piece or a.piece.startswith(f"{profile}/")]


def _time(seconds: float | None) -> str | None:
    return iso(seconds) if seconds else None


def _facts(machine: Machine, health: Health) -> dict[str, Any]:
    from ark.cli.shapes import problem_json

    found, scheduler = health.reports[0].home, health.scheduler
    locks = [copy.locked_until for copy in health.copies if copy.locked_until]
    return {
        "home": str(found.home.root),
        "home_name": found.home_name or None,
        "repository": machine.location().url,
        "offline": found.offline,
        "last_backup": _time(found.last_backup),
        "snapshot": found.head.id if found.head else None,
        "snapshots": found.snapshots,
        "problems": [problem_json(problem) for problem in found.runs.problems],
        "carried": {
            show(place): _time(at)
            for place, at in (found.head.carried if found.head else {}).items()
        },
        "skipped": found.runs.skipped,
        "not_covered": found.runs.not_covered,
        "lost_settings": remembered.names(machine.remembered.lost),
        "unsaved": [show(place) for place in found.unsaved],
        "data_missing": found.lacks_data,
        "heartbeat_trouble": health.trouble() or None,
        "remotes": [
            {
                "name": copy.name,
                "url": copy.url,
                "state": health.reports[0].standings[copy.name].value,
                "pushed_at": _time(copy.pushed_at),
                "behind": copy.behind,
                "error": copy.error,
                "locked_until": _time(copy.locked_until),
            }
            for copy in health.copies
            if copy.name
        ],
        "locked_until": _time(min(locks, default=None)),
        "last_verify": _time(max(copy.verified_at or 0 for copy in health.copies)),
        "last_drill": _time(max(copy.drilled_at or 0 for copy in health.copies)),
        "missing_snapshots": found.missing,
        "forks": [{"host": t.host, "snapshot": t.id, "time": iso(t.time)} for t in found.forks],
        "scheduler": {
            "running": scheduler.running,
            "service": bool(scheduler.service.file),
            "schedule": str(scheduler.schedule),
        },
        "other_homes": [
            {
                "home": str(other.home.home.root),
                "healthy": health.verdict(other).protected,
                "offsite": health.verdict(other).offsite,
                "last_backup": _time(other.home.last_backup),
                "alerts": len(other.home.alerts),
            }
            for other in health.reports[1:]
        ],
        "shared_chats": machine.settings.shared_chats,
    }


def _show(
    out: Output,
    machine: Machine,
    health: Health,
    result: dict[str, Any],
    verdict: Verdict,
    now: float,
) -> None:
    if not result["healthy"]:
        out.line(("Needs attention", "bad"))
    elif result["warnings"]:
        out.line(("Protected", "good"), f", with {count(len(result['warnings']), 'warning')}")
    else:
        out.line(("Protected", "good"))
    for alert in result["alerts"]:
        out.line(("  ! ", "bad"), alert["message"])
        out.line("    Bring it back: ", (alert["command"], "command"))
        out.line("    Or accept it:  ", (f"ark dismiss {alert['id'][:8]}", "command"))
    for reason in verdict.reasons:
        out.line(("  ! ", "bad"), reason)
    for warning in result["warnings"]:
        out.line(("  - ", "warn"), warning)
    out.line()
    out.table([((label, "dim"), text) for label, text in _rows(machine, health, result, now)], "  ")


def _rows(
    machine: Machine, health: Health, result: dict[str, Any], now: float
) -> list[tuple[str, Span]]:
    def ago(seconds: float | None) -> str:
        if not seconds:
            return "never"
        return "just now" if now - seconds < 60 else f"{span(now - seconds)} ago"

    found, scheduler = health.reports[0].home, health.scheduler
    rows: list[tuple[str, Span]] = [
        ("Home", result["home"] + f" ({found.home_name})" * bool(found.home_name)),
        ("Last backup", ago(found.last_backup)),
    ]
    for copy in health.copies:
        lock = f", locked until {local_time(copy.locked_until)}" if copy.locked_until else ""
        if copy.name:
            pushed = f"pushed {ago(copy.pushed_at)}" if copy.pushed_at else "not pushed to yet"
            where, note = _STANDINGS[health.reports[0].standings[copy.name]]
            rows.append((where, f"{copy.url} ({copy.name}), {note}{pushed}{lock}"))
        else:
            snapshots = f", {count(found.snapshots, 'snapshot')}" * found.opened
            rows.append(("Repository", f"{copy.url}{snapshots}{lock}"))
    if not result["offsite"]:
        rows.append(("Off-site", "none"))
    rows.append(("Last drill", ago(max(copy.drilled_at or 0 for copy in health.copies))))
    running = f"running, backs up {scheduler.schedule}" if scheduler.running else "not running"
    rows.append(("Scheduler", running))
    if enabled := [name for name, how in result["plugin"].items() if how == "enabled"]:
        rows.append(("Plugin", f"enabled in {some(enabled)}"))
    skipped: dict[str, list[str]] = {}
    for place, why in sorted(result["skipped"].items(), key=lambda pair: len(pair[0])):
        skipped.setdefault(why, []).append(place)
    for number, (why, places) in enumerate(skipped.items()):
        rows.append(("" if number else "Skipped", f"{why}: {some(places, 3)}"))
    if any(len(places) > 3 for places in skipped.values()):
        rows.append(("", "To list them all: ark backup --dry-run"))
    uncovered = [f"{place} ({why})" for place, why in sorted(result["not_covered"].items())]
    if len(uncovered) > 6:
        uncovered[5:] = [f"and {len(uncovered) - 5} more; see --json"]
    rows += [("" if number else "Not covered", text) for number, text in enumerate(uncovered)]
    for other in health.reports[1:]:
        how = "protected" if health.verdict(other).protected else "needs attention"
        text = f"{other.home.home.root}: {how}, last backup {ago(other.home.last_backup)}"
        rows.append(("Other home", text))
    return rows


def _notify(run: Run, health: Health) -> dict[str, Any]:
    import shlex

    from ark.cli.shapes import alert_json
    from ark.schedule.notify import tell

    commands: dict[str, str] = {}
    for report in health.reports:
        option = f" --home {shlex.quote(str(report.home.home.root))}" * (len(health.reports) > 1)
        commands |= {a.id: alert_json(a)["command"] + option for a in report.home.alerts}
    delivery = tell(run.machine, health, commands)
    for error in delivery.errors:
        run.out.warn(error)
    return {"open": delivery.open, "sent": delivery.sent, "errors": delivery.errors}


def _test_notify(run: Run) -> int:
    from ark.schedule.notify import send_test

    urls = run.machine.settings.notify
    if errors := send_test(urls):
        raise ArkError(f"{' '.join(errors)} Check it in {run.machine.folder.config_file}.")
    run.out.line(f"Sent a test message to {count(len(urls), 'URL')}.")
    run.out.result({"sent": len(urls)})
    return 0
