"""Turns what botocore raises into Ark's errors, each with a next step.

A server's own words are never repeated: they can echo credentials or hold anything at all.
"""

from __future__ import annotations

import re
from http.client import HTTPException
from typing import Any, NamedTuple

import botocore.exceptions as boto
import urllib3.exceptions
from botocore.parsers import ResponseParserError

from ark.errors import (
    Archived,
    ArkError,
    CapReached,
    Forbidden,
    Missing,
    NoRepository,
    ReadDenied,
    StoreError,
    StoreFull,
    Unreachable,
    Unsupported,
    UsageError,
)

_KEYS = "ARK_S3_ACCESS_KEY_ID and ARK_S3_SECRET_ACCESS_KEY"
_REFUSED = {
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "InvalidToken",
    "InvalidTokenId",
    "ExpiredToken",
    "Unauthorized",
}
_REGION = {
    "AuthorizationHeaderMalformed",
    "PermanentRedirect",
    "IllegalLocationConstraintException",
    "InvalidRegion",
    "InvalidRegionName",
}
_FULL = {
    "XMinioStorageFull",
    "XMinioAdminBucketQuotaExceeded",
    "QuotaExceeded",
    "InsufficientStorage",
}
_PASSING = {
    "BadDigest",
    "IncompleteBody",
    "OperationAborted",
    "RequestTimeout",
    "SlowDown",
    "XAmzContentSHA256Mismatch",
}
_NO_LOCK = {"ObjectLockConfigurationNotFoundError", "NoSuchObjectLockConfiguration"}
_BROKEN_OFF = (
    boto.HTTPClientError,
    boto.IncompleteReadError,
    ResponseParserError,
    urllib3.exceptions.HTTPError,
    HTTPException,
    OSError,
)


class Attempt(NamedTuple):
    what: str  # begins the message: "Cannot read packs/... in s3://..."
    bucket: str
    server: str
    verb: str  # "read" and "write" are of one object
    locking: bool


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status of the server's answer, if there was one."""
    if isinstance(error, boto.ClientError):
        return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    return None


def explain(error: Exception, request: Attempt) -> ArkError:
    what, server = request.what, request.server
    if isinstance(error, boto.ClientError):
        return _answer(error.response, status_of(error) or 0, request)
    if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
        return Forbidden(f"{what}: no S3 credentials were found. Set {_KEYS}.")
    if isinstance(error, boto.SSLError):
        return _tls(str(error), what, server)
    if isinstance(error, boto.ProxyConnectionError):
        return Unreachable(f"{what}: the proxy does not answer. Check HTTPS_PROXY and HTTP_PROXY.")
    if isinstance(error, boto.ConnectionError):
        return Unreachable(f"{what}: {server} cannot be reached. Check the endpoint and network.")
    if isinstance(error, boto.ReadTimeoutError):
        return Unreachable(f"{what}: {server} stopped answering. Try again later.")
    if isinstance(error, _BROKEN_OFF):
        return Unreachable(
            f"{what}: the answer from {server} broke off or was not S3. "
            "Check the endpoint and network, and try again."
        )
    if isinstance(error, boto.ProfileNotFound | boto.ConfigParseError):
        return UsageError(f"{what}: {error}. Check AWS_PROFILE and the files in ~/.aws.")
    if isinstance(error, boto.CredentialRetrievalError | boto.SSOError | boto.TokenRetrievalError):
        return Forbidden(f"{what}: your AWS profile gave no credentials. Log in, or set {_KEYS}.")
    return StoreError(
        f"{what}: the S3 client failed ({type(error).__name__}). "
        "Check the endpoint, the region and any AWS_ settings."
    )


def _tls(detail: str, what: str, server: str) -> ArkError:
    if "CERTIFICATE_VERIFY_FAILED" in detail or "doesn't match" in detail:
        return StoreError(
            f"{what}: the TLS certificate of {server} is not trusted. Check the endpoint and this "
            "machine's clock. For a private authority, set AWS_CA_BUNDLE to its certificate."
        )
    if "WRONG_VERSION_NUMBER" in detail or "record layer failure" in detail:
        return StoreError(f"{what}: {server} does not speak TLS. Check the port, or use http://.")
    if "No such file" in detail or "NO_CERTIFICATE" in detail:
        return StoreError(f"{what}: the TLS certificates cannot be read. Check AWS_CA_BUNDLE.")
    return Unreachable(f"{what}: the TLS connection to {server} failed. Try again later.")


def _refuses_lock(code: str, said: str) -> bool:
    # SeaweedFS does not say that the lock is its reason.
    return code in ("InvalidRequest", "InvalidArgument") or "lock" in said


def _word(value: object) -> str:
    return value if isinstance(value, str) and re.fullmatch(r"[\w.-]{1,64}", value) else ""


def _answer(response: Any, status: int, request: Attempt) -> ArkError:
    what, bucket, server, verb, locking = request
    details = response.get("Error", {})
    code = _word(details.get("Code"))
    said = str(details.get("Message", "")).lower()
    label = f"HTTP {status}" if code in ("", str(status)) else f"HTTP {status}, {code}"
    if code == "NoSuchBucket":
        return NoRepository(
            f"There is no bucket {bucket} at {server}. Check its name and the endpoint, or create "
            "it with your provider."
        )
    if code in ("NoSuchKey", "NoSuchVersion"):
        return Missing(f"{what}: it is not there.")
    if code == "InvalidObjectState":
        return Archived(
            f"{what}: it is archived in cold storage. Have the provider restore it, try again, and"
            " keep lifecycle rules from archiving Ark's objects."
        )
    if code == "ObjectLockedByBucketPolicy":  # R2 sends it with status 403 or 409
        return Forbidden(f"{what}: a lock on the bucket protects it. Wait until the lock ends.")
    if code == "RequestTimeTooSkewed":
        return StoreError(f"{what}: this machine's clock is far from the store's. Set the clock.")
    if code in _REGION or status == 301:
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        region = _word(details.get("Region") or headers.get("x-amz-bucket-region"))
        return StoreError(
            f"{what}: the region is wrong. Set --region or ARK_S3_REGION to "
            f"{region or 'that of the bucket'}."
        )
    # B2 has one code for its caps on storage, downloads and requests, and for denied access.
    over_limit = re.search("quota|cap exceeded", said)
    if over_limit and (verb != "write" or "transaction" in said):
        return CapReached(
            f"{what}: the account has reached its cap on downloads or requests. The backups are"
            " safe. Raise the cap with your provider, or try again once it has been reset."
        )
    if code in _FULL or status == 507 or over_limit:
        return StoreFull(
            f"{what}: the storage is full or over its quota. Earlier snapshots are safe. "
            "Free some space, or raise the quota."
        )
    if code in _REFUSED or status == 401 or re.search("no such key:|invalid signature", said):
        return Forbidden(f"{what}: {server} refused the credentials ({label}). Check {_KEYS}.")
    if "worm" in said or (status == 403 and "object lock" in said):
        return Forbidden(f"{what}: Object Lock protects it. Wait until the lock ends.")
    if code in _NO_LOCK or (locking and status == 400 and _refuses_lock(code, said)):
        return Unsupported(
            f"{what}: Object Lock is not on for it. Use a bucket that was made with Object Lock, "
            "or no --lock-days."
        )
    if status == 403:
        return (ReadDenied if verb == "read" else Forbidden)(
            f"{what}: access was denied ({label}). Check the credentials, and their rights on "
            f"the bucket {bucket}."
        )
    if code == "NotImplemented" or status == 501:
        return Unsupported(f"{what}: {server} does not support this request.")
    if code in _PASSING or status >= 500 or status in (408, 409, 429):
        return Unreachable(f"{what}: {server} failed ({label}). Try again later.")
    return StoreError(f"{what}: {server} answered {label}. Check the endpoint and the region.")
