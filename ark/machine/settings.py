"""Settings. Flags beat the environment, which beats config.toml."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from ark import disk
from ark.errors import UsageError
from ark.machine.folder import ArkFolder
from ark.machine.rates import parse_rate
from ark.spans import Span, doubtful_m, parse_span, spell_m
from ark.store.address import parse_endpoint, parse_url
from ark.store.registry import traits
from ark.text import DAY, decode, suggestion

S = TypeVar("S")
UNLIMITED = -1  # A retention rule with this count keeps all that it applies to, as in restic.
DEFAULT_HISTORY = "1y"
Count = Annotated[int, msgspec.Meta(ge=UNLIMITED, le=1_000_000)]
Days = Annotated[int, msgspec.Meta(ge=0, le=36_500)]
Addressing = Literal["auto", "path", "virtual"]
SearchIndex = Literal["store", "rebuild"]
SharedChats = Literal["status", "all"]

REMOTE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
LISTS = ("homes", "exclude", "include", "notify")  # one string stands for a list of one
_TYPE_WORDS = {
    "`int`": "a whole number",
    "`float`": "a fraction",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a [section]",
    "Object missing required field": "It lacks",
}
ENVIRONMENT = {
    "repository": "ARK_REPOSITORY",
    "endpoint": "ARK_S3_ENDPOINT",
    "region": "ARK_S3_REGION",
    "search_index": "ARK_SEARCH_INDEX",
}
# The daemon names its copy of the last valid config.toml here, so that a typo stops no backup.
FALLBACK = "ARK_FALLBACK_CONFIG"
_CHOICES = {
    "addressing": get_args(Addressing),
    "search_index": get_args(SearchIndex),
    "shared_chats": get_args(SharedChats),
}
_UNLIMITED_WORDS = ("-1", "unlimited", "forever")
_INTERVAL_WORDS = {"hourly": "1h", "daily": "1d", "weekly": "1w", "monthly": "1mo"}
CRON_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def _span_kept(text: str) -> Span | None:
    """Return None for text that is no span. A span that can be read two ways gives the longer."""
    if text.strip().lower() in _UNLIMITED_WORDS:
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
    search_index: SearchIndex = "store"
    retention: Policy = Policy()
    history: str = DEFAULT_HISTORY

    every: str = "1h"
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
        values["remotes"] = self.remotes
        if not traits(self.repository).on_disk:
            values["main"] = self.main_as_remote(self.repository)
        saved: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(values))
        # With the default, a snapshot's settings stay as an Ark without a history wrote them.
        del saved["retention"]["history"]
        if self.history != DEFAULT_HISTORY:
            saved["history"] = self.history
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


def every_ambiguity(text: str) -> str | None:
    """In an interval, "15m" is minutes to everyone. A capital M is months to many."""
    doubt = doubtful_m(text)
    if not doubt or doubt.unit != "M":
        return None
    return (
        f'The interval "{text}" is taken as minutes, but M can also mean months.'
        f' Write "{spell_m(text, "min")}" or "{spell_m(text, "mo")}".'
    )


def parse_every(text: str) -> float:
    """The seconds in "15m", "2 hours", "day" or "daily"."""
    words = text.strip().lower().removeprefix("@").removeprefix("every ")
    span = parse_span(_INTERVAL_WORDS.get(words, words)) or parse_span(f"a {words}")
    if span is None or len(words) == 1 or not 1 <= span.average_seconds <= 366 * DAY:
        raise UsageError(
            f'The interval "{text}" is not a time from 1s to 366d, such as 90s, 15m, 1h or daily.'
        )
    return span.average_seconds


def parse_cron(text: str) -> str:
    """The five fields of a cron expression that is sure to fire."""
    from datetime import datetime

    from cronsim import CronSim, CronSimError

    fields = CRON_WORDS.get(text.strip().lower(), text).lower().split()
    if len(fields) != 5:
        raise UsageError(
            f'The cron expression "{text}" does not have five fields: minute, hour, day, month'
            ' and weekday, as in "30 3 * * *".'
        )
    fields[4] = re.sub(r"(?<!sun)-sun", "-7", fields[4])  # cronsim's Sunday is 0: no range ends so
    try:
        next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
    except (CronSimError, AssertionError, TypeError, ValueError) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "bad field"
        raise UsageError(f'The cron expression "{text}" can never fire: {cause}.') from None
    except StopIteration:
        raise UsageError(f'The cron expression "{text}" can never fire: no day fits it.') from None
    return " ".join(fields)


def parse(text: str, path: Path) -> Settings:
    return check(_parse_toml(text, path), path)


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    if not text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None


def _hint(text: str, error: Exception) -> str:
    """The likely cause of a syntax error. It never quotes the line, which may hold a token."""
    found = re.search(r"at line (\d+)", str(error))
    lines = text.split("\n")
    line = lines[min(int(found[1]), len(lines)) - 1 if found else -1]
    if re.search("[\u2018\u2019\u201c-\u201e]", line):
        return ' Use straight quotes (") there.'
    if "\\" in line:
        return " Put a path that has backslashes in single quotes."
    return " Put text in quotes, and write true and false in lower case." * ("value" in str(error))


def read_values(folder: ArkFolder) -> dict[str, Any]:
    """Read and check config.toml. Where that file is invalid, read the file that FALLBACK names."""
    try:
        return _valid_values(folder.config_file)
    except (UsageError, OSError):
        if not (fallback := os.environ.get(FALLBACK)):
            raise
        return _valid_values(Path(fallback))


def _valid_values(path: Path) -> dict[str, Any]:
    values = _parse_toml(read_text(path), path)
    check(values, path)
    return values


def from_values(
    values: dict[str, Any], folder: ArkFolder, overrides: Mapping[str, str]
) -> Settings:
    """Check the values, and lay what the flags and the environment say over them."""
    settings, given = check(values, folder.config_file), dict(overrides)
    if "search_index" in given:
        given["search_index"] = _choice("search_index", given["search_index"], "ARK_SEARCH_INDEX")
    if "repository" in given:
        given["repository"] = parse_url(given["repository"])
    if "endpoint" in given:
        given["endpoint"] = _endpoint(given["endpoint"])
    return replace(settings, **given)


def check(values: dict[str, Any], path: Path) -> Settings:
    """Settings from a parsed file, or an error that names the cause."""
    try:
        values = _section(values, Settings, "")
        if isinstance(rules := values.get("retention"), dict):
            values["retention"] = _section(rules, Policy, "retention.")
        if isinstance(remotes := values.get("remotes"), dict):
            values["remotes"] = {name: _remote(name, each) for name, each in remotes.items()}
        return _checked(_convert(values, Settings, ""))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _remote(name: str, values: object) -> Remote:
    if isinstance(values, dict):
        values = _section(values, Remote, f"remotes.{name}.")
    return _convert(values, Remote, f"remotes.{name}")


def _section(values: dict[str, Any], kind: type[msgspec.Struct], prefix: str) -> dict[str, Any]:
    """A copy of one table of the file, with each value in the spelling that `kind` takes."""
    _refuse_unknown(values, kind, prefix)
    plain = dict(values)
    for name, value in values.items():
        if name in LISTS and isinstance(value, str):
            plain[name] = [value] if value else []
        elif name in _CHOICES:
            plain[name] = _choice(name, value, prefix + name)
        elif name in ("within", "history") and type(value) is int:
            plain[name] = str(value)
        elif name == "bandwidth_limit" and value == 0:
            plain[name] = ""
        elif kind is Policy and name != "within" and str(value).lower() in _UNLIMITED_WORDS:
            plain[name] = UNLIMITED
    return plain


def _choice(name: str, value: object, where: str) -> str:
    if (word := str(value).strip().lower()) not in _CHOICES[name]:
        choices = " or ".join(f'"{choice}"' for choice in _CHOICES[name])
        raise UsageError(f"{where} must be {choices}, not {value!r}.")
    return word


def _convert(values: object, kind: type[S], where: str) -> S:
    """A number or true in quotes means the same as without."""
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, at = str(error).partition(" - at `$")
        for word, plain in _TYPE_WORDS.items():
            cause = cause.replace(word, plain)
        name = (where + at.rstrip("`")).lstrip(".")
        raise UsageError(f"{name} is not valid. {cause}.") from None


def _refuse_unknown(values: dict[str, Any], kind: type[msgspec.Struct], prefix: str) -> None:
    for name in values:
        if name not in kind.__struct_fields__ or (kind is Policy and name == "history"):
            hint = suggestion(name, kind.__struct_fields__)
            if prefix and name in Settings.__struct_fields__:
                hint = f" Move {name} above the first [section]."
            raise UsageError(f"{prefix}{name} is not a setting.{hint}")


def _checked(settings: Settings) -> Settings:
    policy = settings.retention
    if policy.within_span is None:
        raise UsageError(
            f'retention.within is "{policy.within}", not a time such as 24h, 7d, 6mo or 1y.'
        )
    if not policy.within_seconds and not any(msgspec.structs.astuple(policy)[1:-1]):
        raise UsageError("This retention policy would keep nothing. Raise one of its numbers.")
    history_span(settings.history)
    parse_every(settings.every)
    if settings.cron:
        parse_cron(settings.cron)
    parse_rate(settings.bandwidth_limit)
    # These URLs hold tokens, so no message repeats one.
    for number, url in enumerate(settings.notify, 1):
        if not re.match(r"\s*[A-Za-z][A-Za-z0-9+]*://", url):
            raise UsageError(f"Entry {number} of notify is not a URL such as ntfy://topic.")
    if settings.heartbeat_url and not re.fullmatch(r"https?://[!-~]+", settings.heartbeat_url):
        raise UsageError("heartbeat_url is not an https:// or http:// address.")
    for path in (*settings.homes, *settings.include):
        _require_absolute(path)
    remotes = {}
    for name, remote in settings.remotes.items():
        if not REMOTE_NAME.fullmatch(name):
            raise UsageError(f'"{name}" cannot name a remote. Use letters, digits, - and _.')
        url, endpoint = _url(remote.url), _endpoint(remote.endpoint)
        remotes[name] = replace(remote, url=url, endpoint=endpoint)
    repository = settings.repository and _url(settings.repository)
    return replace(
        settings, repository=repository, endpoint=_endpoint(settings.endpoint), remotes=remotes
    )


def _endpoint(text: str) -> str:
    """One with a scheme stays as it was written, since saved credentials are filed under that."""
    checked = text and parse_endpoint(text)
    return text if "://" in text else checked


def _url(text: str) -> str:
    url = parse_url(text)
    if traits(url).on_disk:
        _require_absolute(text)
    return url


def _require_absolute(path: str) -> None:
    if "\0" in path or not os.path.isabs(os.path.expanduser(path)):
        raise UsageError(f'"{path}" depends on where Ark is run. Start it with / or ~/.')
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise UsageError(f'"{path}" is no file name in this locale. Set LANG=C.UTF-8.') from None


def read_text(path: Path) -> str:
    """Read config.toml to the same text, however an editor saved the file."""
    try:
        raw = path.read_bytes()
    except FileNotFoundError:
        return ""
    try:
        text = decode(raw, utf16=True)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8. Save the file as UTF-8.")
    text = text.rstrip("\x1a")
    # What comes along with text from a web page or a chat. Values stay as they are.
    text = re.sub(r"(?m)^```\w*[^\S\n]*$", "", text)
    around = r"(?m)^[^\S\n]*(?:[\w.-]+[^\S\n]*=[^\S\n]*)?|[^\S\n]+$"
    return re.sub(around, lambda found: re.sub(r"[^\S\t]", " ", found[0]), text)


@contextmanager
def edit(folder: ArkFolder) -> Iterator[Any]:
    """Change config.toml as a dictionary. Comments stay, and an invalid result is not written."""
    import tomlkit

    with folder.lock("config", 30, "Another Ark is changing config.toml."):
        read_values(folder)
        document = tomlkit.parse(read_text(folder.config_file))
        yield document
        check(document.unwrap(), folder.config_file)
        disk.private_folder(folder.config_file.parent)
        real = Path(os.path.realpath(folder.config_file))
        disk.write_atomically(real, tomlkit.dumps(document).encode())
