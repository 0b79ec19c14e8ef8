"""A store under an S3 prefix. Each method makes one attempt; `wrappers.Retrying` repeats it."""

from __future__ import annotations

import builtins
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from ark.errors import ArkError, Forbidden, Missing, StoreError, Unreachable, Unsupported
from ark.store import names
from ark.store.base import Location, Stat

PAGE_SIZE = 1000
_SKIP_BYTES = 1 << 20
_BUFFERED_BYTES = 32 << 10  # A socket's buffer takes a body of this size without a wait.


class S3Store:
    def __init__(self, location: Location) -> None:
        self.url = location.url
        self.location = location
        self.bucket, _, prefix = location.url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/" if prefix.strip("/") else ""
        self._session: Any = None
        self._clients: dict[bool, Any] = {}  # by whether the client is patient
        self._lock = threading.Lock()
        self._bucket_seen = False

    def create(self) -> None:
        self._touch()

    def put(self, name: str, data: bytes) -> None:
        days = self.location.lock_days
        self.upload(name, data, time.time() + days * 86_400 if days else None)

    def upload(self, name: str, data: bytes, locked_until: float | None) -> None:
        from ark.store.s3.client import content_md5

        address = self.address(name)
        if not self._bucket_seen:  # SeaweedFS would make a mistyped bucket on the first upload
            with suppress(Forbidden):
                self._touch()
        request: dict[str, Any] = {"Body": data, "ContentMD5": content_md5(data)}
        if locked_until is not None:
            request["ObjectLockMode"] = "COMPLIANCE"
            request["ObjectLockRetainUntilDate"] = datetime.fromtimestamp(int(locked_until), UTC)
        with self.asking("write", name, locking=bool(locked_until), sent_bytes=len(data)) as client:
            answer = client.put_object(**address, **request)
        if not answer.get("ETag"):
            raise self._not_s3("write", name)
        if locked_until is None:
            return
        # A lock protects a version. A store that keeps none, such as rclone's, may still save
        # the lock's headers and show them again, while it enforces nothing.
        version = answer.get("VersionId", "null")
        confirmed = None if version == "null" else self.locked_until(name, version)
        if confirmed is None or confirmed < int(locked_until):
            raise Unsupported(
                f"{self.url} took {name} but does not show it as locked. Use a store and bucket "
                "with Object Lock and a key with s3:GetObjectRetention, or no --lock-days."
            )

    def locked_until(self, name: str, version: str | None) -> float | None:
        """Return when the compliance lock ends. A governance lock can be lifted, so it is none."""
        head = self._head(name, version)
        until = head.get("ObjectLockRetainUntilDate")
        return until.timestamp() if until and head.get("ObjectLockMode") == "COMPLIANCE" else None

    def get(
        self, name: str, offset: int = 0, length: int | None = None, version: str | None = None
    ) -> bytes:
        from ark.store.s3.errors import status_of

        names.check_range(name, offset, length)
        if length == 0:
            self._head(name, version)
            return b""
        request = self.address(name, version)
        if offset or length is not None:
            request["Range"] = f"bytes={offset}-{'' if length is None else offset + length - 1}"
        try:
            with self.asking("read", name) as client:
                answer = client.get_object(**request)
                with closing(answer["Body"]):
                    data = _read_range(answer, offset, length)
        except StoreError as error:
            if status_of(error.__cause__) == 416:  # the range starts past the end
                return b""
            raise
        if data is None:
            raise Unreachable(
                f"Cannot read {name} in {self.url}: the store sent a short answer or the wrong "
                "range. Try again later."
            )
        return data

    def stat(self, name: str) -> Stat:
        head = self._head(name, None)
        if "ContentLength" not in head or "LastModified" not in head:
            raise self._not_s3("read", name)
        return Stat(name, head["ContentLength"], head["LastModified"].timestamp())

    def list(self, folder: str = "") -> builtins.list[Stat]:
        found = {}
        markers = {"ContinuationToken": "NextContinuationToken"}
        for page in self.pages("list_objects_v2", self.folder_prefix(folder), markers):
            for entry in page.get("Contents", ()):
                stat = self.stat_of(entry)
                if names.is_listed(stat.name, folder):
                    found[stat.name] = stat
        return sorted(found.values())

    def delete(self, name: str) -> None:
        # One at a time: batch deletes need a checksum that some providers reject.
        with suppress(Missing), self.asking("delete", name) as client:
            client.delete_object(**self.address(name))

    def now(self) -> float:
        from email.utils import parsedate_to_datetime

        date = self._touch()["ResponseMetadata"]["HTTPHeaders"].get("date")
        try:
            return parsedate_to_datetime(str(date)).timestamp()
        except ValueError:
            raise Unsupported(f"{self.url} does not tell its time.") from None

    def address(self, name: str, version: str | None = None) -> dict[str, str]:
        address = {"Bucket": self.bucket, "Key": self.prefix + names.check_name(name)}
        return address | {"VersionId": version} if version else address

    def folder_prefix(self, folder: str) -> str:
        return f"{self.prefix}{names.check_folder(folder)}/" if folder else self.prefix

    def stat_of(self, entry: Any) -> Stat:
        try:
            name = entry["Key"].removeprefix(self.prefix)
            return Stat(name, entry["Size"], entry["LastModified"].timestamp())
        except KeyError:
            raise self._not_s3("list", "") from None

    def pages(self, operation: str, prefix: str, markers: dict[str, str]) -> Iterator[Any]:
        """Every page of a listing. botocore's paginator ends quietly when a marker is absent."""
        position: dict[str, str] = {}
        seen = []
        while True:
            with self.asking("list", "") as client:
                page = getattr(client, operation)(
                    Bucket=self.bucket, Prefix=prefix, MaxKeys=PAGE_SIZE, **position
                )
            if "IsTruncated" not in page:
                raise self._not_s3("list", "")
            yield page
            if not page["IsTruncated"]:
                return
            position = {ours: page[theirs] for ours, theirs in markers.items() if page.get(theirs)}
            if not position or position in seen:
                raise Unreachable(f"Cannot list {self.url}: the listing broke off. Try again.")
            seen.append(position)

    @contextmanager
    def asking(
        self, verb: str, name: str, *, locking: bool = False, sent_bytes: int = 0
    ) -> Iterator[Any]:
        """Yield a client, and turn whatever the client raises into one of Ark's errors."""
        from ark.store.s3.client import make_client, make_session
        from ark.store.s3.errors import Attempt, explain

        patient = sent_bytes > _BUFFERED_BYTES
        try:
            with self._lock:
                if patient not in self._clients:
                    self._session = self._session or make_session(self.location)
                    self._clients[patient] = make_client(
                        self._session, self.location, patient=patient
                    )
            yield self._clients[patient]
            self._bucket_seen = True
        except ArkError:
            raise
        except Exception as error:  # An answer that is not S3 can raise anything in botocore.
            server = self.location.endpoint or "the S3 service"
            attempt = Attempt(self._what(verb, name), self.bucket, server, verb, locking)
            raise explain(error, attempt) from error

    def _touch(self) -> Any:
        """The smallest request whose failure says why. HeadBucket's has no body."""
        with self.asking("open", "") as client:
            page = client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1)
        if "IsTruncated" not in page:
            raise self._not_s3("open", "")
        return page

    def _head(self, name: str, version: str | None) -> Any:
        from ark.store.s3.errors import status_of

        try:
            with self.asking("read", name) as client:
                return client.head_object(**self.address(name, version))
        except StoreError as error:
            status = status_of(error.__cause__) or 0
            if 300 <= status < 500 and not isinstance(error, Unreachable):
                self.get(name, 0, 1, version)  # fails too, but with a body that says why
                if status == 404:
                    raise Unreachable(f"{name} in {self.url} is not settled. Try again.") from error
            raise

    def _what(self, verb: str, name: str) -> str:
        return f"Cannot {verb} {name} in {self.url}" if name else f"Cannot {verb} {self.url}"

    def _not_s3(self, verb: str, name: str) -> Unreachable:
        return Unreachable(f"{self._what(verb, name)}: the answer was not S3. Check the endpoint.")


def _read_range(answer: Any, offset: int, length: int | None) -> bytes | None:
    """The bytes that were asked for, or None if the answer does not hold them all."""
    body = answer["Body"]
    # rclone answers a range with status 200, so the header decides as well.
    if answer["ResponseMetadata"]["HTTPStatusCode"] == 206 or "ContentRange" in answer:
        match = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", answer.get("ContentRange", ""))
        if match is None:
            return None
        start, size = int(match[1]), int(match[2])
    elif "ContentLength" in answer:  # the whole object, even if a range was asked for
        start, size = 0, answer["ContentLength"]
    else:  # re-framed by a proxy. Only chunked framing shows where a body was cut.
        if "chunked" not in answer["ResponseMetadata"]["HTTPHeaders"].get("transfer-encoding", ""):
            return None
        return bytes(body.read()[offset:][:length])
    if offset >= size:
        return b""
    wanted = size - offset if length is None else min(length, size - offset)
    while start < offset and (skipped := len(body.read(min(_SKIP_BYTES, offset - start)))):
        start += skipped
    if start != offset:
        return None
    data: bytes = body.read(wanted)
    while len(data) < wanted and (more := body.read(wanted - len(data))):
        data += more
    return data if len(data) == wanted else None
