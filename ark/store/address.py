"""Checks on what a user types to name a store. No message repeats text that may be a secret."""

from __future__ import annotations

import os
import re

from ark.errors import UsageError
from ark.store.base import Location

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_MISTYPED = re.compile(r"(s3|b2|sftp|rest|rclone|gs|azure|swift|https?)(:|;?//)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_HOST = re.compile(r"[\w-]+(\.[\w-]+)*\.?|[0-9a-f:.]+", re.ASCII)
_REGION = re.compile(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
_FORMS = "Give a folder, or s3://bucket/prefix."
_SERVER = "Give s3://bucket/prefix, and the server's address with --endpoint."
_LOCAL = "For a local folder of that name, put ./ in front."
_CREDENTIALS = "Set ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY instead."
_MAX_PREFIX_BYTES = 800  # S3 allows 1,024 for a key, and the object's name must fit too
_MAX_LOCK_DAYS = 36_500  # S3's own limit


def parse_url(text: str) -> str:
    """An absolute folder, or `s3://bucket[/prefix]` without a trailing slash."""
    if not text.strip():
        raise UsageError(f"The repository's location is empty. {_FORMS}")
    if _CONTROL.search(text):
        raise UsageError(f"The repository's location holds a control character. {_FORMS}")
    bare = text.strip()
    if match := _SCHEME.match(bare):
        scheme = match[1].lower()
        if scheme == "s3":
            return _parse_s3(bare[match.end() :])
        advice = _SERVER if scheme in ("http", "https") else _FORMS
        raise UsageError(f"Ark cannot keep a repository at a {scheme}:// address. {advice}")
    if match := _MISTYPED.match(bare):
        advice = _SERVER if match[1].lower() in ("s3", "b2", "http", "https") else _FORMS
        raise UsageError(
            f"A location that starts with '{match[0]}' is not understood. {advice} {_LOCAL}"
        )
    require_local(bare, _FORMS)
    if _starts_with_host(bare):
        raise UsageError(f"The location starts with what may be a server. {_SERVER} {_LOCAL}")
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
            "A path such as host:path names another machine, as for SSH or rclone, and Ark cannot"
            f" reach it; mount it first. {advice} {_LOCAL}"
        )
    if re.match(r"""["'`<\u2018\u201c]|\$[\w{]|%\w+%""", text):
        raise UsageError(
            f"The path starts with a quote or an unexpanded variable. {advice} {_LOCAL}"
        )


def _starts_with_host(text: str) -> bool:
    """As "nas.lan/backups" and "s3.example.com" do, unless there is such a folder here."""
    start, _, rest = text.partition("/")
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", start) or os.path.isdir(start):
        return False
    return bool(rest or re.fullmatch(r"(?i)\d+(\.\d+){3}|.*\.(com|net|org|io|lan|local)", start))


def _parse_s3(rest: str) -> str:
    bucket, _, path = rest.partition("/")
    # A secret key may hold a slash, which puts the @ after the first one.
    if "@" in bucket or (":" in bucket and "@" in path):
        raise UsageError(f"The S3 URL holds credentials. {_CREDENTIALS}")
    if "?" in rest or "#" in rest:
        raise UsageError("An S3 URL takes no ? or # part. Use --endpoint and --region.")
    if not bucket:
        raise UsageError("The S3 URL names no bucket. Give s3://bucket/prefix.")
    if ":" in bucket or re.fullmatch(r"\d+(\.\d+){3}|.*\.amazonaws\.com", bucket):
        raise UsageError(f"The S3 URL names a server where the bucket belongs. {_SERVER}")
    if not _BUCKET.fullmatch(bucket) or ".." in bucket:
        raise UsageError(
            f"{bucket!r} is not a bucket name. Use 3 to 63 lower-case letters, digits, dots and "
            "hyphens, with a letter or digit at each end."
        )
    parts = [part for part in path.split("/") if part]
    if "." in parts or ".." in parts or "\\" in path:
        raise UsageError("An S3 prefix cannot hold '.', '..' or a backslash. Write it out.")
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        raise UsageError("The S3 prefix is not valid text. Choose another.") from None
    if size > _MAX_PREFIX_BYTES:
        raise UsageError(f"The S3 prefix is over {_MAX_PREFIX_BYTES} bytes. Choose a shorter one.")
    return "/".join([f"s3://{bucket}", *parts])


def parse_endpoint(text: str) -> str:
    """As `check_endpoint`, of an address that may have been typed without its scheme.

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
        raise UsageError(f"The S3 endpoint holds credentials. {_CREDENTIALS}")
    if "?" in text or "#" in text or " " in text or _CONTROL.search(text):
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


def check_location(location: Location) -> None:
    """Refuse settings that cannot work, before any request is made."""
    if location.bytes_per_second < 0:
        raise UsageError("The bandwidth limit cannot be negative. Use 0 for no limit.")
    if not 0 <= location.lock_days <= _MAX_LOCK_DAYS:
        raise UsageError(f"The lock must last between 0 and {_MAX_LOCK_DAYS} days.")
    if not location.is_s3:
        if location.lock_days:
            raise UsageError("A folder has no Object Lock. Use an S3 bucket, or no --lock-days.")
        return
    parse_url(location.url)
    if location.endpoint:
        check_endpoint(location.endpoint)
    if location.region and not _REGION.fullmatch(location.region):
        raise UsageError(f"{location.region!r} is not a region. Give one like us-east-1.")
    if location.addressing not in ("auto", "path", "virtual"):
        raise UsageError(f"Addressing must be auto, path or virtual, not {location.addressing!r}.")
    if bool(location.access_key_id) != bool(location.secret_access_key):
        raise UsageError(
            "Only half of the S3 credentials is set. Set both ARK_S3_ACCESS_KEY_ID and "
            "ARK_S3_SECRET_ACCESS_KEY."
        )
    for value in (location.access_key_id, location.secret_access_key):
        if value and (_CONTROL.search(value) or not value.isascii()):
            raise UsageError(
                "The S3 credentials hold a line break or another odd character. Copy them again."
            )
