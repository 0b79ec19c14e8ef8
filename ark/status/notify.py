"""Tells the user of each trouble once, through apprise.

Notification URLs hold tokens, so no message or state file repeats one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from ark.errors import UsageError
from ark.history.alerts import command_for
from ark.machine import homes
from ark.machine.config import Config
from ark.repository.model import Alert
from ark.status.digest import Week
from ark.status.health import Health
from ark.text import count, inert

REMEMBERED_ALERTS = 1000
MOST_IN_DIGEST = 10


class Delivery(msgspec.Struct, frozen=True):
    open: dict[str, str]  # all that deserves telling, by key, whether it is new or not
    sent: int
    errors: list[str]


class _Told(msgspec.Struct):
    keys: dict[str, list[str]] = {}  # for each URL's digest
    weeks: dict[str, Week] = {}  # likewise


def tell(config: Config, health: Health) -> Delivery:
    """Send what each URL has not had yet.

    A trouble that ends is forgotten, so that its return is told again. An alert never returns.
    """
    lasting = {finding.key for finding in health.findings}
    news = {finding.key: finding.tell for finding in health.findings if finding.tell}
    notices: dict[Alert, str] = {}
    for report in health.reports:
        name = report.survey.home_name or str(report.survey.home.root)
        option = ["--home", str(report.survey.home.root)] if len(health.reports) > 1 else []
        for finding in report.findings:
            lasting.add(key := f"{inert(name)}: {finding.key}")
            if finding.tell:
                news[key] = f"{name}: {finding.tell}"
        for alert in report.survey.alerts:  # never its names, which may be memory entries
            command = command_for(alert, *option)
            news[f"alert-{alert.id}"] = f"{name}: {alert.message} To undo it: {command}"
        for notice in report.survey.notices:
            command = command_for(notice, *option)
            notices[notice] = f"{name}: {notice.message} To take it back: {command}"

    sent, errors = 0, []
    with config.folder.lock("notify", 300, "Another Ark is sending notifications."):
        for number, url in enumerate(config.settings.notify, 1):
            digest = hashlib.sha256(url.encode()).hexdigest()[:16]
            told = config.folder.load("told", _Told).keys.get(digest, [])
            fresh = [key for key in news if key not in told]
            if fresh and (error := _send(number, url, (news[key] for key in fresh))):
                errors.append(error)
                fresh = []
            sent += len(fresh)
            keys = [key for key in (*told, *fresh) if key.startswith("alert-") or key in lasting]
            with config.folder.edit("told", _Told) as state:
                state.keys[digest] = keys[-REMEMBERED_ALERTS:]
            listed, error = _send_digest(config, number, url, digest, notices)
            sent += listed
            if error and error not in errors:
                errors.append(error)
    return Delivery(news, sent, errors)


def _send_digest(
    config: Config, number: int, url: str, key: str, lines: dict[Alert, str]
) -> tuple[int, str]:
    """Return how many notices were sent, and what failed. A digest that failed stays due."""
    now, notices, error = config.now(), list(lines), ""
    week = config.folder.load("told", _Told).weeks.get(key) or Week.first(now, notices)
    week = week.seen_at(now)
    if due := week.due(now, notices):
        body = [f"Weekly digest: {count(len(due), 'change')} that you may want to look at."]
        body += [lines[notice] for notice in due[:MOST_IN_DIGEST]]
        if len(due) > MOST_IN_DIGEST:
            body.append(f"And {len(due) - MOST_IN_DIGEST} more. To see them all: ark log")
        if not (error := _send(number, url, body, "info")):
            week = week.after_sending(now, due)
    with config.folder.edit("told", _Told) as state:
        state.weeks[key] = week
    return 0 if error else len(due), error


def send_test(urls: Sequence[str]) -> list[str]:
    """Returns what failed."""
    if not urls:
        raise UsageError('No notifications are set. Put notify = ["URL"] in config.toml.')
    lines = ["This is a test. Ark will tell you here when something needs your attention."]
    return [error for number, url in enumerate(urls, 1) if (error := _send(number, url, lines))]


def _send(number: int, url: str, lines: Iterable[str], tone: str = "warning") -> str:
    import logging

    import apprise

    logging.getLogger("apprise").disabled = True  # its warnings quote the URL
    target: Any = apprise.Apprise()
    which = f"Entry {number} of notify ({url.strip().partition('://')[0]}://)"
    if not target.add(url.strip()):
        return f"{which} is not a URL that apprise understands."
    body = "\n\n".join(inert(line) for line in lines)
    title = f"Ark on {inert(homes.host_name())}"
    if not target.notify(body=body, title=title, notify_type=tone, body_format="text"):
        return f"{which} did not take the message."
    return ""
