"""The answer of `ark status`, which its text, its JSON and the plugin all show."""

from __future__ import annotations

import msgspec

from ark.errors import NotFound
from ark.hermes import plugin_setup
from ark.hermes.plugin_setup import PluginState
from ark.hermes.version import how_tested, installed_version
from ark.history.calls import notes_folder
from ark.machine import remembered
from ark.machine.config import Config
from ark.machine.machine import Machine
from ark.repository.model import Alert, profile_of, show
from ark.status.health import Health, HomeReport, Verdict, assess
from ark.status.plugin import plugin_warnings
from ark.status.survey import Survey
from ark.text import iso, iso_or_none, suggestion


class Outlook(msgspec.Struct, frozen=True):
    healthy: bool
    offsite: bool
    reasons: list[str]  # why the home is not protected, its alerts first


class HermesVersion(msgspec.Struct, frozen=True):
    version: str | None  # None if Hermes was not found
    tested: bool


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
    stored_bytes: int | None  # of the main repository, with all its homes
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
    hermes: HermesVersion
    unmergeable: dict[str, list[dict[str, object]]]  # the obstacles in each chat database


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
    if not any(alert.reason == "unparsable" for alert in found.alerts):  # Else that says enough.
        warnings += found.runs.not_merged
    for other in others:  # What is wrong with the machine is in the verdict already.
        own = [alert.message for alert in other.survey.alerts]
        if own := own + [finding.text for finding in other.findings if finding.unhealthy]:
            warnings.append(f"The home {other.survey.home.root} needs attention: {own[0]}")
    locks = [copy.locked_until for copy in health.copies if copy.locked_until]
    saved_version = found.head.hermes if found.head else ""
    version = installed_version(config.home, notes_folder(config), saved_version, remember=False)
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
        last_backup=iso_or_none(found.last_backup),
        snapshot=found.head.id if found.head else None,
        snapshots=found.snapshots,
        stored_bytes=found.stored_bytes,
        carried={show(p): iso_or_none(at) for p, at in found.head.carried.items()}
        if found.head
        else {},
        skipped=found.runs.skipped,
        not_covered=found.runs.not_covered,
        lost_settings=remembered.names(machine.keeper.remembered.lost),
        unsaved=[show(place) for place in found.unsaved],
        data_missing=found.lacks_data,
        heartbeat_trouble=health.trouble() or None,
        remotes=[
            {"name": copy.name, "url": copy.url, "state": mine.standings[copy.name].value}
            | {
                "pushed_at": iso_or_none(copy.pushed_at),
                "locked_until": iso_or_none(copy.locked_until),
            }
            | {"behind": copy.behind, "error": copy.error or None}
            for copy in health.copies[1:]
        ],
        locked_until=iso_or_none(min(locks, default=0)),
        last_verify=iso_or_none(max(copy.verified_at or 0 for copy in health.copies)),
        last_drill=iso_or_none(max(copy.drilled_at or 0 for copy in health.copies)),
        missing_snapshots=found.missing,
        forks=[{"host": t.host, "snapshot": t.id, "time": iso(t.time)} for t in found.forks],
        scheduler={
            "running": scheduler.running,
            "service": bool(scheduler.service.file),
            "schedule": str(scheduler.schedule),
            "chats_within_seconds": scheduler.pace and scheduler.pace.within_seconds,
        },
        other_homes=[_other_home(other.survey, health.verdict(other)) for other in others],
        shared_chats=config.settings.shared_chats,
        plugin=plugin_setup.state(config.home) if has_home else {},
        hermes=HermesVersion(version or None, bool(how_tested(version))),
        unmergeable={
            show(each.place): [obstacle._asdict() for obstacle in each.obstacles]
            for each in found.unmergeable
        },
    )


def _other_home(found: Survey, verdict: Verdict) -> dict[str, object]:
    about = {"home": str(found.home.root), "last_backup": iso_or_none(found.last_backup)}
    judged = {"healthy": verdict.protected, "offsite": verdict.offsite}
    return {**about, **judged, "alerts": len(found.alerts)}


def alerts_of(config: Config, report: HomeReport, profile: str | None) -> list[Alert]:
    """An alert above the profiles concerns each of them."""
    found = report.survey
    if profile is None:
        return found.alerts
    pieces = [*(found.head.counts if found.head else ()), *(alert.piece for alert in found.alerts)]
    pieces += (notice.piece for notice in found.notices)
    known = {*config.home.profiles(), *map(profile_of, pieces)} - {""}
    if (profile := profile.lower()) not in known:
        raise NotFound(f"There is no profile named {profile}.{suggestion(profile, known)}")
    return [a for a in found.alerts if profile_of(a.piece) in ("", profile)]


def notices_of(report: HomeReport, profile: str | None) -> list[Alert]:
    notices = report.survey.notices
    return [n for n in notices if profile is None or profile_of(n.piece) in ("", profile.lower())]
