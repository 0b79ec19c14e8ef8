"""The answer of `ark status`, which its text, its JSON and the plugin all show."""

from __future__ import annotations

import msgspec

from ark.errors import NotFound
from ark.hermes import plugin_setup
from ark.hermes.plugin_setup import PluginState
from ark.machine import remembered
from ark.machine.config import Config
from ark.machine.machine import Machine
from ark.repository.model import Alert, show
from ark.status.health import Health, HomeReport, assess
from ark.status.plugin import plugin_warnings
from ark.text import iso, suggestion


class Outlook(msgspec.Struct, frozen=True):
    healthy: bool
    offsite: bool
    reasons: list[str]  # why the home is not protected, its alerts first


class Status(Outlook, frozen=True, kw_only=True):
    summary: str
    warnings: list[str]
    home: str
    home_name: str | None
    repository: str
    offline: bool
    last_backup: str | None
    snapshot: str | None
    snapshots: int
    carried: dict[str, str | None]
    skipped: dict[str, str]
    not_covered: dict[str, str]
    lost_settings: list[str]
    unsaved: list[str]
    data_missing: bool
    heartbeat_trouble: str | None
    remotes: list[dict[str, object]]
    locked_until: str | None
    last_verify: str | None
    last_drill: str | None
    missing_snapshots: list[str]
    forks: list[dict[str, str]]
    scheduler: dict[str, object]
    other_homes: list[dict[str, object]]
    shared_chats: str
    plugin: dict[str, PluginState]


def outlook(machine: Machine) -> tuple[Outlook, str]:
    """Judge the home with fresh listings, as a command's last word. Also returns the summary."""
    with machine.afresh(machine.config.home) as fresh:
        health = assess(fresh, fresh.config.now())
    verdict = health.verdict(health.reports[0])
    reasons = [alert.message for alert in health.reports[0].survey.alerts] + verdict.reasons
    return Outlook(verdict.protected, verdict.offsite, reasons), verdict.summary


def status_of(machine: Machine, health: Health, alerts: list[Alert]) -> Status:
    (mine, *others), config, scheduler = health.reports, machine.config, health.scheduler
    found, verdict = mine.survey, health.verdict(mine, alerts)
    warnings, has_home = list(verdict.warnings), config.home.root.is_dir()
    for other in others:  # What is wrong with the machine is in the verdict already.
        own = [alert.message for alert in other.survey.alerts]
        if own := own + [finding.text for finding in other.findings if finding.unhealthy]:
            warnings.append(f"The home {other.survey.home.root} needs attention: {own[0]}")
    return Status(
        verdict.protected,
        verdict.offsite,
        [alert.message for alert in alerts] + verdict.reasons,
        summary=verdict.summary,
        warnings=warnings + (plugin_warnings(machine.config) if has_home else []),
        home=str(found.home.root),
        home_name=found.home_name or None,
        repository=config.main_url,
        offline=found.offline,
        last_backup=_time(found.last_backup),
        snapshot=found.head.id if found.head else None,
        snapshots=found.snapshots,
        carried={show(p): _time(at) for p, at in found.head.carried.items()} if found.head else {},
        skipped=found.runs.skipped,
        not_covered=found.runs.not_covered,
        lost_settings=remembered.names(machine.keeper.remembered.lost),
        unsaved=[show(place) for place in found.unsaved],
        data_missing=found.lacks_data,
        heartbeat_trouble=health.trouble() or None,
        remotes=[
            {"name": copy.name, "url": copy.url, "state": mine.standings[copy.name].value}
            | {"pushed_at": _time(copy.pushed_at), "locked_until": _time(copy.locked_until)}
            | {"behind": copy.behind, "error": copy.error or None}
            for copy in health.copies[1:]
        ],
        locked_until=_time(min(filter(None, (c.locked_until for c in health.copies)), default=0)),
        last_verify=_time(max(copy.verified_at or 0 for copy in health.copies)),
        last_drill=_time(max(copy.drilled_at or 0 for copy in health.copies)),
        missing_snapshots=found.missing,
        forks=[{"host": t.host, "snapshot": t.id, "time": iso(t.time)} for t in found.forks],
        scheduler={
            "running": scheduler.running,
            "service": bool(scheduler.service.file),
            "schedule": str(scheduler.schedule),
        },
        other_homes=[
            {"home": str(other.survey.home.root), "last_backup": _time(other.survey.last_backup)}
            | {"healthy": its.protected, "offsite": its.offsite, "alerts": len(other.survey.alerts)}
            for other, its in zip(others, map(health.verdict, others), strict=True)
        ],
        shared_chats=config.settings.shared_chats,
        plugin=plugin_setup.state(config.home) if has_home else {},
    )


def alerts_of(config: Config, report: HomeReport, profile: str | None) -> list[Alert]:
    """An alert above the profiles concerns each of them."""
    found = report.survey
    if profile is None:
        return found.alerts
    pieces = [*(found.head.counts if found.head else ()), *(alert.piece for alert in found.alerts)]
    known = {
        *config.home.profiles(),
        *(piece.split("/")[0] for piece in pieces if "/" in piece),
    }
    if (profile := profile.lower()) not in known:
        raise NotFound(f"There is no profile named {profile}.{suggestion(profile, known)}")
    return [a for a in found.alerts if "/" not in a.piece or a.piece.startswith(f"{profile}/")]


def _time(seconds: float | None) -> str | None:
    return iso(seconds) if seconds else None
