"""Checks on what a user types to name a store. No message repeats text that may be a secret."""

from __future__ import annotations

import os
import re

from ark.errors import UsageError
from ark.store.registry import find_backend

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(//)?")
_MISTYPED = re.compile(
    r"(s3|b2|sftp|webdavs?|rest|rclone|gs|azure|swift|https?)(:|;?//)", re.IGNORECASE
)
CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_HOST = re.compile(r"[\w-]+(\.[\w-]+)*\.?|[0-9a-f:.]+", re.ASCII)
_FORMS = (
    "Give a folder, s3://bucket/prefix, sftp://user@host/path, webdavs://host/path or"
    " rclone:remote:path."
)
GIVE_SERVER = "Give s3://bucket/prefix, and the server's address with --endpoint."
_GIVE_WEBDAV = "For WebDAV, give webdavs://host/path."
_LOCAL = "For a local folder of that name, put ./ in front."
GIVE_CREDENTIALS = "Set ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY instead."


def parse_url(text: str) -> str:
    """An absolute folder, or the canonical spelling of a store's address."""
    if not text.strip():
        raise UsageError(f"The repository's location is empty. {_FORMS}")
    if CONTROL.search(text):
        raise UsageError(f"The repository's location holds a control character. {_FORMS}")
    bare = text.strip()
    if match := _SCHEME.match(bare):
        scheme = match[1].lower()
        kind, rest = find_backend(scheme), bare[len(scheme) :]
        if kind and not kind.traits.on_disk and rest.startswith(kind.mark):
            return scheme + kind.mark + kind.parse(rest.removeprefix(kind.mark))
        if match[2]:
            advice = f"{GIVE_SERVER} {_GIVE_WEBDAV}" if scheme in ("http", "https") else _FORMS
            raise UsageError(f"Ark cannot keep a repository at a {scheme}:// address. {advice}")
    if match := _MISTYPED.match(bare):
        advice = GIVE_SERVER if match[1].lower() in ("s3", "b2", "http", "https") else _FORMS
        raise UsageError(
            f"A location that starts with '{match[0]}' is not understood. {advice} {_LOCAL}"
        )
    require_local(bare, _FORMS)
    if _starts_with_host(bare):
        raise UsageError(f"The location starts with what may be a server. {GIVE_SERVER} {_LOCAL}")
    folder = os.path.expanduser(text.lstrip())
    if folder.startswith("~"):
        raise UsageError(f"There is no home folder for {text!r}. Give the folder's full path.")
    return os.path.abspath(folder)


def require_local(text: str, advice: str = "Give a path on this machine.") -> None:
    """Refuse a path that another machine, system or tool would read as an address.

    Each of these is also a valid relative path, so files would land in the current folder
    while the user believes them to be elsewhere.
    """
    start = re.split(r"[/\\]", text, maxsplit=1)[0]
    if os.name == "nt":
        if re.match(r"[A-Za-z]:[/\\]", text):
            return
    elif re.match(r"[A-Za-z]:(?:[/\\]|$)", text):
        raise UsageError(
            f"{start} is a drive of Windows, or another machine. Give the folder where it is"
            f" mounted here. {_LOCAL}"
        )
    elif share := re.match(r"//[^/]+/?[^/]*", text):
        if not os.path.isdir(share[0]):  # Where that folder exists, a slash was merely doubled.
            raise UsageError(
                "A path that starts with // can be a network share or a local folder. Mount the"
                " share and give its folder, or start the local path with one slash."
            )
    elif text.startswith("\\", len(start)):
        raise UsageError(
            "A path with backslashes names a share or folder as Windows does. Mount it, and give"
            f" its folder with forward slashes. {_LOCAL}"
        )
    without_clock = re.sub(r"(?<![\d.])\d\d:\d\d(?::\d\d)?(?!\d)", "", start)
    if ":" in without_clock or re.match(r"[\w.-]+@[\w.-]+/", text):
        raise UsageError(
            "A path such as host:path names another machine, as for SSH or rclone, and is no"
            f" folder here. {advice} {_LOCAL}"
        )
    if re.match(r"""["'`<\u2018\u201c]|\$[\w{]|%\w+%""", text):
        raise UsageError(
            f"The path starts with a quote or an unexpanded variable. {advice} {_LOCAL}"
        )


def _starts_with_host(text: str) -> bool:
    """Whether the text starts as "nas.lan/backups" does, with no such folder on this machine."""
    start, _, rest = text.partition("/")
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", start) or os.path.isdir(start):
        return False
    return bool(rest or re.fullmatch(r"(?i)\d+(\.\d+){3}|.*\.(com|net|org|io|lan|local)", start))


def parse_endpoint(text: str) -> str:
    """Check an endpoint that may have been typed without its scheme, and add the scheme.

    That is https, so that nothing crosses a network unencrypted unasked. A server on this machine
    seldom has a certificate, so there it is http.
    """
    text = text.strip()
    if not re.match(r"(?i).*//|(https?|s3):(?!\d)", text):
        local = re.match(r"(?i)(localhost|127(\.\d+){3}|\[::1\])(:(?!443\b)\d+)?(/|$)", text)
        text = f"{'http' if local else 'https'}://{text}"
    return check_endpoint(text)


def check_endpoint(text: str) -> str:
    """The address of an S3 server, without a trailing slash."""
    from urllib.parse import urlsplit

    text = text.strip()
    example = "Give one like https://s3.example.com or http://127.0.0.1:9000."
    if "@" in text:
        raise UsageError(f"The S3 endpoint holds credentials. {GIVE_CREDENTIALS}")
    if "?" in text or "#" in text or " " in text or CONTROL.search(text):
        raise UsageError(f"The S3 endpoint holds a ?, #, space or control character. {example}")
    if not text.lower().startswith(("http://", "https://")):
        raise UsageError(f"The S3 endpoint must start with https:// or http://. {example}")
    try:
        parts = urlsplit(text)
        sound = parts.port != 0 and _HOST.fullmatch(parts.hostname or "")
    except ValueError:
        sound = False
    if not sound:
        raise UsageError(f"The S3 endpoint has no valid host and port. {example}")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
