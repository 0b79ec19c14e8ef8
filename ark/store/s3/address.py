"""Checks on an s3:// address and its settings. No message repeats text that may be a secret."""

from __future__ import annotations

import re

from ark.errors import UsageError
from ark.store.address import CONTROL, GIVE_CREDENTIALS, GIVE_SERVER, check_endpoint
from ark.store.base import Location

_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_REGION = re.compile(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
_MAX_PREFIX_BYTES = 800  # S3 allows 1,024 for a key, and the object's name must fit too


def parse_bucket(rest: str) -> str:
    bucket, _, path = rest.partition("/")
    # A secret key may hold a slash, which puts the @ after the first one.
    if "@" in bucket or (":" in bucket and "@" in path):
        raise UsageError(f"The S3 URL holds credentials. {GIVE_CREDENTIALS}")
    if "?" in rest or "#" in rest:
        raise UsageError("An S3 URL takes no ? or # part. Use --endpoint and --region.")
    if not bucket:
        raise UsageError("The S3 URL names no bucket. Give s3://bucket/prefix.")
    if ":" in bucket or re.fullmatch(r"\d+(\.\d+){3}|.*\.amazonaws\.com", bucket):
        raise UsageError(f"The S3 URL names a server where the bucket belongs. {GIVE_SERVER}")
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
    return "/".join([bucket, *parts])


def check_settings(location: Location) -> None:
    parse_bucket(location.url.removeprefix("s3://"))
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
        if value and (CONTROL.search(value) or not value.isascii()):
            raise UsageError(
                "The S3 credentials hold a line break or another odd character. Copy them again."
            )
