"""Tells the user of each trouble once, through apprise.

Notification URLs hold tokens, so no message or state file repeats one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from ark.errors import UsageError
from ark.hermes.selector import restore_command
from ark.machine import homes
from ark.machine.config import Config
from ark.status.health import Health
from ark.text import inert

REMEMBERED_ALERTS = 1000


class Delivery(msgspec.Struct, frozen=True):
    open: dict[str, str]  # all that deserves telling, by key, whether it is new or not
    sent: int
    errors: list[str]


class _Told(msgspec.Struct):
    keys: dict[str, list[str]] = {}  # for each URL's digest


def tell(config: Config, health: Health) -> Delivery:
    """Send what each URL has not had yet.

    A trouble that ends is forgotten, so that its return is told again. An alert never returns.
    """
    lasting = {finding.key for finding in health.findings}
    news = {finding.key: finding.tell for finding in health.findings if finding.tell}
    for report in health.reports:
        name = report.survey.home_name or str(report.survey.home.root)
        option = ["--home", str(report.survey.home.root)] if len(health.reports) > 1 else []
        for finding in report.findings:
            lasting.add(key := f"{inert(name)}: {finding.key}")
            if finding.tell:
                news[key] = f"{name}: {finding.tell}"
        for alert in report.survey.alerts:  # never its names, which may be memory entries
            command = restore_command(alert.restore, *option)
            news[f"alert-{alert.id}"] = f"{name}: {alert.message} To undo it: {command}"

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
    return Delivery(news, sent, errors)


def send_test(urls: Sequence[str]) -> list[str]:
    """Returns what failed."""
    if not urls:
        raise UsageError('No notifications are set. Put notify = ["URL"] in config.toml.')
    lines = ["This is a test. Ark will tell you here when something needs your attention."]
    return [error for number, url in enumerate(urls, 1) if (error := _send(number, url, lines))]


def _send(number: int, url: str, lines: Iterable[str]) -> str:
    import logging

    import apprise

    logging.getLogger("apprise").disabled = True  # its warnings quote the URL
    target: Any = apprise.Apprise()
    which = f"Entry {number} of notify ({url.strip().partition('://')[0]}://)"
    if not target.add(url.strip()):
        return f"{which} is not a URL that apprise understands."
    body = "\n\n".join(inert(line) for line in lines)
    title = f"Ark on {inert(homes.host_name())}"
    if not target.notify(body=body, title=title, notify_type="warning", body_format="text"):
        return f"{which} did not take the message."
    return ""
