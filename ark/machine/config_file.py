"""Reads, checks and edits config.toml."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from ark import disk
from ark.errors import UsageError
from ark.machine.folder import ArkFolder
from ark.machine.intervals import parse_cron, parse_every
from ark.machine.rates import parse_rate
from ark.machine.settings import (
    REMOTE_NAME,
    UNLIMITED,
    UNLIMITED_WORDS,
    Addressing,
    Policy,
    Remote,
    SearchIndex,
    Settings,
    SharedChats,
    before_backup_seconds,
    history_span,
)
from ark.store.address import parse_endpoint, parse_url
from ark.store.registry import traits
from ark.text import decode, suggestion

S = TypeVar("S")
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
# The daemon names its copy of the last valid config.toml here, so that a typo stops no backup.
FALLBACK = "ARK_FALLBACK_CONFIG"
_CHOICES = {
    "addressing": get_args(Addressing),
    "search_index": get_args(SearchIndex),
    "shared_chats": get_args(SharedChats),
}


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
        elif name in ("within", "history", "before_backup_timeout") and type(value) is int:
            plain[name] = str(value)
        elif name == "bandwidth_limit" and value == 0:
            plain[name] = ""
        elif kind is Policy and name != "within" and str(value).lower() in UNLIMITED_WORDS:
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
    before_backup_seconds(settings.before_backup_timeout)
    if "\0" in settings.before_backup:
        raise UsageError("before_backup holds a NUL character, which no command can.")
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
