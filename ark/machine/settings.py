"""The settings and their defaults. Flags beat the environment, which beats config.toml."""

import math
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from ark.errors import UsageError
from ark.machine.intervals import AUTO, every_ambiguity
from ark.spans import Span, doubtful_m, parse_span, spell_m
from ark.store.registry import traits
from ark.text import DAY

UNLIMITED = -1  # A retention rule with this count keeps all that it applies to, as in restic.
DEFAULT_HISTORY = "1y"
Count = Annotated[int, msgspec.Meta(ge=UNLIMITED, le=1_000_000)]
Days = Annotated[int, msgspec.Meta(ge=0, le=36_500)]
Addressing = Literal["auto", "path", "virtual"]
SearchIndex = Literal["auto", "store", "rebuild"]
SharedChats = Literal["status", "all"]

REMOTE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
ENVIRONMENT = {
    "repository": "ARK_REPOSITORY",
    "endpoint": "ARK_S3_ENDPOINT",
    "region": "ARK_S3_REGION",
    "search_index": "ARK_SEARCH_INDEX",
}
COMMAND_SETTINGS = ("before_backup", "before_backup_timeout")
# The first release saved "1h" in every snapshot where the user had set no schedule. So that is
# still how a snapshot spells the default, and an hour that the user chose has another spelling.
_SAVED_AUTO = "1h"
_SAVED_EVERY = {AUTO: _SAVED_AUTO, _SAVED_AUTO: "hourly"}
SAVED_COMMAND = "command"  # A snapshot keeps those two under this name, which no setting has.
UNLIMITED_WORDS = ("-1", "unlimited", "forever")


def _span_kept(text: str) -> Span | None:
    """Return None for text that is no span. A span that can be read two ways gives the longer."""
    if text.strip().lower() in UNLIMITED_WORDS:
        return Span(seconds=math.inf)
    return parse_span(spell_m(text, "mo") if doubtful_m(text) else text)


def history_span(value: str) -> Span:
    span = _span_kept(value)
    if span is None or span.average_seconds < DAY:
        raise UsageError(
            f'history is "{value}", not "forever" or a time of at least a day, such as 90d, 6mo'
            " or 1y."
        )
    return span


def history_cutoff(value: str, now: float) -> float | None:
    """Return the time before which changes may expire, or None if all are kept."""
    cutoff = history_span(value).before(now)
    return cutoff if cutoff > 0 else None


def before_backup_seconds(text: str) -> float:
    span = parse_span(text)
    if span is None or not 1 <= span.average_seconds <= DAY / 8:
        raise UsageError(
            f'before_backup_timeout is "{text}", not a time from 1s to 3h, such as 90s or 10m.'
        )
    return span.average_seconds


class Policy(msgspec.Struct, frozen=True):
    """Which snapshots retention keeps, and for how long the history keeps changes."""

    within: str = "24h"
    last: Count = 10
    hourly: Count = 24
    daily: Count = 7
    weekly: Count = 4
    monthly: Count = 12
    yearly: Count = 0
    # In config.toml and in snapshots this stands outside [retention]. `Settings.policy` adds it.
    history: str = DEFAULT_HISTORY

    @property
    def within_span(self) -> Span | None:
        """Return None if `within` is no span. A span that can be read two ways gives the longer."""
        return Span() if self.within in ("", "0") else _span_kept(self.within)

    @property
    def history_seconds(self) -> float:
        return history_span(self.history).average_seconds

    @property
    def within_seconds(self) -> float:
        return span.average_seconds if (span := self.within_span) else 0.0

    @property
    def ambiguity(self) -> str | None:
        """Why no prune may follow this policy. It is no error in the file, so backups go on."""
        in_history = doubtful_m(self.history) and not doubtful_m(self.within)
        name, text = ("history", self.history) if in_history else ("retention.within", self.within)
        if not (doubt := doubtful_m(text)):
            return None
        minutes, months = spell_m(text, "min"), spell_m(text, "mo")
        return (
            f'{name} is "{text}", where {doubt.unit} can mean minutes or, as in'
            f' restic, months. Nothing is pruned until config.toml says "{minutes}" or "{months}".'
            " Backups go on."
        )


class Remote(msgspec.Struct, frozen=True):
    url: str
    endpoint: str = ""
    region: str = ""
    addressing: Addressing = "auto"
    lock_days: Days = 0
    no_delete: bool = False


class Settings(msgspec.Struct, frozen=True):
    repository: str = ""
    endpoint: str = ""
    region: str = ""
    addressing: Addressing = "auto"
    lock_days: Days = 0
    no_delete: bool = False
    remotes: dict[str, Remote] = {}
    bandwidth_limit: str = ""

    homes: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    secrets: bool = True
    search_index: SearchIndex = "auto"
    before_backup: str = ""
    before_backup_timeout: str = "10m"
    retention: Policy = Policy()
    history: str = DEFAULT_HISTORY

    every: str = AUTO
    cron: str = ""
    notify: tuple[str, ...] = ()
    heartbeat_url: str = ""
    shared_chats: SharedChats = "all"

    @property
    def policy(self) -> Policy:
        return replace(self.retention, history=self.history)

    def saved_with_snapshots(self) -> dict[str, Any]:
        """What `ark recover` puts back. Notification URLs hold credentials, so they stay out."""
        names = "exclude include secrets search_index retention every cron shared_chats"
        values = {name: getattr(self, name) for name in [*names.split(), "bandwidth_limit"]}
        values["every"] = _SAVED_EVERY.get(self.every, self.every)
        values["remotes"] = self.remotes
        if not traits(self.repository).on_disk:
            values["main"] = self.main_as_remote(self.repository)
        saved: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(values))
        # With the default, a snapshot's settings stay as an Ark without a history wrote them.
        del saved["retention"]["history"]
        if self.history != DEFAULT_HISTORY:
            saved["history"] = self.history
        # A command may hold a password. Nothing but the user's consent may ever put it into force.
        if self.before_backup and self.secrets:
            saved[SAVED_COMMAND] = {name: getattr(self, name) for name in COMMAND_SETTINGS}
        return saved

    def main_as_remote(self, url: str) -> Remote:
        return Remote(
            url, self.endpoint, self.region, self.addressing, self.lock_days, self.no_delete
        )


def ambiguities(settings: Settings) -> list[str]:
    """A sentence for each setting that can be read two ways, but must not stop a backup."""
    found = [settings.policy.ambiguity, every_ambiguity(settings.every)]
    limit = settings.bandwidth_limit.strip()
    if limit.isdecimal() and 0 < int(limit) < 100_000:
        found.append(
            f'bandwidth_limit is "{limit}", which Ark takes as bytes a second, and restic as KiB.'
            f' Write "{limit}B" or "{limit}KiB".'
        )
    return [sentence for sentence in found if sentence]


def without_default_schedule(saved: dict[str, Any]) -> dict[str, Any]:
    """Return a snapshot's settings without `every`, if its machine had no schedule of its own."""
    return {name: value for name, value in saved.items() if (name, value) != ("every", _SAVED_AUTO)}
