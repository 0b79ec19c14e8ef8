"""ark status."""

from __future__ import annotations

import click

from ark.cli.common import PROBLEMS, Run, command, profile_option
from ark.cli.render.output import Output
from ark.cli.render.tables import Styled
from ark.errors import ArkError
from ark.grouping import grouped
from ark.hermes.version import how_tested
from ark.results import AlertResult, ProblemResult
from ark.status import notify as notifications
from ark.status.at_risk import AtRisk, at_risk
from ark.status.health import Health, assess
from ark.status.report import Outlook, Status, alerts_of, notices_of, outlook, status_of
from ark.text import count, local_time, size, some, span

MOST_NOTICES = 3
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
# The daemon's checks need no look at each file, and can wait for a slow store.
@click.option("--unattended", is_flag=True, hidden=True)
def status_command(
    run: Run, profile: str | None, notify: bool, test_notify: bool, unattended: bool
) -> int:
    """Am I protected? Exits with 3 if not."""
    if test_notify:
        return _test_notify(run)
    now = run.config.now()
    health = assess(run.machine, now, is_patient=unattended)
    alerts = alerts_of(run.config, health.reports[0], profile)
    status, shown = status_of(run.machine, health, alerts), [AlertResult.of(a) for a in alerts]
    notices = [AlertResult.of(notice) for notice in notices_of(health.reports[0], profile)]
    risk = None if unattended else at_risk(run.machine.config, health)
    _show(run.out, status, shown)
    rows = _rows(health, status, risk, now)
    run.out.table([((label, "dim"), text) for label, text in rows], "  ")
    _show_notices(run.out, notices)
    problems = ProblemResult.all(health.reports[0].survey.runs.problems)
    more = {"alerts": shown, "notices": notices, "problems": problems, "at_risk": risk}
    run.out.result(status, more, {"notified": _notify(run, health)} if notify else {})
    return 0 if status.healthy else PROBLEMS


def show_verdict(run: Run) -> Outlook:
    """End a command with what `ark status` would say first."""
    found, summary = outlook(run.machine)
    if found.healthy:
        run.out.line(("Protected", "good"), f". {summary}")
    else:
        run.out.line(("Needs attention", "bad"))
    for reason in found.reasons:
        run.out.line(("  ! ", "bad"), reason)
    return found


def _show(out: Output, result: Status, alerts: list[AlertResult]) -> None:
    if not result.healthy:
        out.line(("Needs attention", "bad"))
    elif result.warnings:
        out.line(("Protected", "good"), f", with {count(len(result.warnings), 'warning')}")
    else:
        out.line(("Protected", "good"))
    for alert in alerts:
        out.line(("  ! ", "bad"), alert.message)
        label = "Take it out:   " if alert.reason == "returned" else "Bring it back: "
        out.line(f"    {label}", (alert.command, "command"))
        out.suggest("    Or accept it:  ", f"ark dismiss {alert.id[:8]}")
    for reason in result.reasons[len(alerts) :]:
        out.line(("  ! ", "bad"), reason)
    for warning in result.warnings:
        out.line(("  - ", "warn"), warning)
    out.line()


def _show_notices(out: Output, notices: list[AlertResult]) -> None:
    if notices:
        out.line()
        out.line((count(len(notices), "notice"), "bold"))
    for notice in notices[:MOST_NOTICES]:
        out.line(("  - ", "warn"), notice.message)
        out.line("    Take it back: ", (notice.command, "command"))
        out.suggest("    Or accept it: ", f"ark dismiss {notice.id[:8]}")
    if len(notices) > MOST_NOTICES:
        out.suggest(f"  And {len(notices) - MOST_NOTICES} more: ", "ark log")


def _rows(
    health: Health, result: Status, risk: AtRisk | None, now: float
) -> list[tuple[str, Styled]]:
    def ago(seconds: float | None) -> str:
        if not seconds:
            return "never"
        return "just now" if now - seconds < 60 else f"{span(now - seconds)} ago"

    found, scheduler = health.reports[0].survey, health.scheduler
    rows: list[tuple[str, Styled]] = [
        ("Home", result.home + f" ({found.home_name})" * bool(found.home_name)),
        ("Hermes", _hermes(result.hermes.version)),
        ("Last backup", ago(found.last_backup)),
    ]
    if risk:
        rows.append(("At risk", risk.text))
    for copy in health.copies:
        lock = f", locked until {local_time(copy.locked_until)}" if copy.locked_until else ""
        if copy.name:
            pushed = f"pushed {ago(copy.pushed_at)}" if copy.pushed_at else "not pushed to yet"
            where, note = _STANDINGS[health.reports[0].standings[copy.name]]
            rows.append((where, f"{copy.url} ({copy.name}), {note}{pushed}{lock}"))
        else:
            snapshots = f", {count(found.snapshots, 'snapshot')}" * found.opened
            stored = "" if found.stored_bytes is None else f", {size(found.stored_bytes)}"
            rows.append(("Repository", f"{copy.url}{snapshots}{stored}{lock}"))
    if not result.offsite:
        rows.append(("Off-site", "none"))
    elif not any(copy.locked_until for copy in health.copies):
        rows.append(("", "not locked against an attacker, which needs S3 with Object Lock"))
    rows.append(("Last drill", ago(max(copy.drilled_at or 0 for copy in health.copies))))
    running = f"running, backs up {scheduler.schedule}" if scheduler.running else "not running"
    within = f" (within {scheduler.pace.within})" if scheduler.pace else ""
    rows.append(("Scheduler", running + within))
    if enabled := [name for name, how in result.plugin.items() if how == "enabled"]:
        rows.append(("Plugin", f"enabled in {some(enabled)}"))
    skipped = grouped(sorted(result.skipped, key=len), result.skipped.__getitem__)
    for number, (why, places) in enumerate(skipped.items()):
        rows.append(("" if number else "Skipped", f"{why}: {some(places, 3)}"))
    if any(len(places) > 3 for places in skipped.values()):
        rows.append(("", "To list them all: ark backup --dry-run"))
    uncovered = [f"{place} ({why})" for place, why in sorted(result.not_covered.items())]
    if len(uncovered) > 6:
        uncovered[5:] = [f"and {len(uncovered) - 5} more; see --json"]
    rows += [("" if number else "Not covered", text) for number, text in enumerate(uncovered)]
    for other in health.reports[1:]:
        how = "protected" if health.verdict(other).protected else "needs attention"
        text = f"{other.survey.home.root}: {how}, last backup {ago(other.survey.last_backup)}"
        rows.append(("Other home", text))
    return rows


def _hermes(version: str | None) -> str:
    if version is None:
        return "version unknown"
    return f"{version}, {how_tested(version) or 'not tested with Ark'}"


def _notify(run: Run, health: Health) -> notifications.Delivery:
    delivery = notifications.tell(run.config, health)
    run.out.warn(*delivery.errors)
    return delivery


def _test_notify(run: Run) -> int:

    urls = run.config.settings.notify
    if errors := notifications.send_test(urls):
        raise ArkError(f"{' '.join(errors)} Check it in {run.config.folder.config_file}.")
    run.out.line(f"Sent a test message to {count(len(urls), 'URL')}.")
    run.out.result({"sent": len(urls)})
    return 0
