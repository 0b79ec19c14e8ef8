"""Turns rclone's failures into Ark's errors, each with a next step.

rclone gives a failure no type but "not found", so this is the one place that reads its words.
Words that nothing here knows make a plain StoreError, and never a missing object.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ark.errors import ArkError, CapReached, Forbidden, StoreError, StoreFull, Unreachable
from ark.text import inert, shorten

OLDEST = "rclone 1.60"


class Failure(Exception):
    """rclone answered with an error, or ended with one."""

    def __init__(self, status: int, words: str) -> None:
        super().__init__(status)
        self.is_not_found, self.words = status == 404, words

    @property
    def is_refused_login(self) -> bool:
        return bool(_LOGIN.search(self.words))

    @property
    def is_of_host_key(self) -> bool:
        return bool(re.search("knownhosts: key (is unknown|mismatch)", self.words))

    @property
    def is_of_network(self) -> bool:
        return bool(_NETWORK.search(self.words))


class Interrupted(Failure):
    """The answer broke off, or the child was killed."""

    def __init__(self) -> None:
        super().__init__(0, "")


class Refused(Failure):
    """No login was left to try."""

    def __init__(self) -> None:
        super().__init__(0, "unable to authenticate")


class Advice(NamedTuple):
    """The parts of a message that differ between kinds of address."""

    server: str
    login: str  # what to do about a refused login
    ssh_command: str = ""  # logs in by hand, which shows the host key
    path: str = ""  # rclone repeats it, and it could hold any of the words below
    password: str = ""


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


def _http(codes: str) -> str:
    """An HTTP status, as "503 Service Unavailable" or "Error 503", and not a port or a name."""
    return rf"(?:^|[\s(])(?:{codes})(?: (?-i:[A-Z])| ?$)|(?:error|status|code):? \(?(?:{codes})\b"


_NETWORK = _any(
    r"dial tcp|no such host|connection (refused|reset|lost|closed)|broken pipe|\bEOF\b",
    r"i/o timeout|timed out|handshake timeout|timeout awaiting|deadline exceeded",
    "network is (down|unreachable)|closed network connection|server closed|forcibly closed",
    "unexpectedly closed|stream error|GOAWAY|failed to send packet",
)
_LOGIN = _any(
    "unable to authenticate|ssh.agent|too many authentication failures|private key file",
    "invalid_grant|(fetch|empty|expired|invalid).{0,16}token|token.{0,16}expired",
    "config reconnect|unauthenticated|InvalidAccessKeyId|SignatureDoesNotMatch",
    _http("401"),
)
_BUSY = _any(
    "rate.?limit|too.many.(requests|write)|hash(es)? differ", _http("408|423|429|500|502|503|504")
)
_CAPPED = _any("download.?quota|daily.?limit|cap.exceeded", _http("509"))
_FULL = _any("no space left|not enough space|quota|insufficient.(storage|space)", _http("507"))
_DENIED = _any(
    "permission denied|access.?(is )?denied|not permitted|read.only|forbidden", _http("403")
)
# SFTP has no code for a full disk. The server says "failure", or the file comes out short.
_UNWRITTEN = _any("SSH_FX_FAILURE", "corrupted on transfer($|: sizes differ)")
_CONFIG_LOCKED = _any("decrypt configuration|password.?command")


def explain(failure: Failure, what: str, advice: Advice, *, writing: bool = False) -> ArkError:
    """`what` begins the message, as in "Cannot read packs/... in sftp://..."."""
    if isinstance(failure, Interrupted):
        return Unreachable(f"{what}: rclone broke off. Try again.")
    server, words = advice.server, failure.words
    said = re.sub('(?<=[/"])' + re.escape(advice.path.strip("/")) + '(?=[/":])', "", words)
    if reason := _untrusted(said, advice) or _misconfigured(said, advice):
        return StoreError(f"{what}: {reason}")
    # A login that could not be renewed for want of a network has not expired.
    if _NETWORK.search(said):
        return Unreachable(f"{what}: {server} cannot be reached. Check the address and network.")
    if _BUSY.search(said) and not _FULL.search(said.replace("Quota exceeded for", "")):
        return Unreachable(f"{what}: {server} is failing or busy. Try again later.")
    if failure.is_refused_login:
        return Forbidden(f"{what}: {server} refused the login, or it has expired. {advice.login}")
    if _CAPPED.search(said):
        return CapReached(
            f"{what}: the account has reached its cap on downloads or requests. The backups are"
            " safe. Try again once the provider has reset it."
        )
    free_some = "Earlier snapshots are safe. Free some space."
    if _FULL.search(said):
        return StoreFull(f"{what}: the storage is full or over its quota. {free_some}")
    if _DENIED.search(said):
        return Forbidden(f"{what}: permission denied. Check this account's rights on the folder.")
    if writing and _UNWRITTEN.search(said):
        return StoreFull(f"{what}: the server failed to write, as when it is full. {free_some}")
    return StoreError(
        f"{what}: rclone failed ({_quotable(words, advice)}). Check the address, and try again."
    )


def _untrusted(said: str, advice: Advice) -> str:
    server, command = advice.server, advice.ssh_command or "sftp HOST"
    if "knownhosts: key is unknown" in said:
        return (
            f"the host key of {server} is not known yet. Run `{command}` once, check the"
            " fingerprint that it shows against the server's, and answer yes. Then try again."
        )
    if re.search("knownhosts: key (mismatch|is revoked)|no common algorithm for host key", said):
        return (
            f"the host key of {server} is not the one in known_hosts, so another machine may be"
            f" posing as it. No login was sent. Run `{command}`, which says what differs."
        )
    if "x509:" in said:
        return (
            f"the TLS certificate of {server} is not trusted. Check the address and this machine's"
            " clock. For a private authority, set RCLONE_CA_CERT to its certificate."
        )
    if re.search("HTTP response to HTTPS client|not look like a TLS handshake", said):
        return f"{server} does not speak TLS. Check the port."
    return ""


def _misconfigured(said: str, advice: Advice) -> str:
    if "didn't find section in config file" in said:
        return (
            "rclone has no remote of that name. `rclone listremotes` shows those that it has, and"
            " `rclone config` makes one."
        )
    if _CONFIG_LOCKED.search(said):
        return (
            "rclone's configuration is encrypted. Give its password in RCLONE_CONFIG_PASS or"
            " RCLONE_PASSWORD_COMMAND."
        )
    if re.search(r"^is a file\b", said):
        return "a file is in the way. Choose another place."
    if "subsystem request failed" in said:
        return f"{advice.server} has SSH, but not SFTP. Switch SFTP on in its settings."
    return ""


def _quotable(words: str, advice: Advice) -> str:
    """Take out of rclone's words whatever could be a credential."""
    words = words.replace(advice.password, "…") if advice.password else words
    words = re.sub(r"\w+://\S+|(?i:basic|bearer) \S+|[\w+=~.-]{20,}", "…", words)
    return shorten(inert(" ".join(words.split())), 200)
