"""The store for s3:// addresses. botocore loads with the first request."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from ark.errors import Forbidden, Missing, Unsupported
from ark.store.base import Backend, Location, ObjectLock, Protection, Store, Traits
from ark.store.s3.address import check_settings, parse_bucket
from ark.store.s3.bucket import S3Store
from ark.store.s3.versions import Originals, S3ObjectLock
from ark.store.wrappers import Retry

_AMAZON = (".amazonaws.com", ".amazonaws.com.cn")


class S3Backend(Backend, scheme="s3"):
    traits = Traits(has_login=True, has_versions=True)

    def __init__(self, location: Location) -> None:
        check_settings(location)
        super().__init__(location)
        self._s3 = S3Store(location)

    @classmethod
    def parse(cls, address: str) -> str:
        return parse_bucket(address)

    def load(self) -> None:
        importlib.import_module("ark.store.s3.client")

    def open(self) -> Store:
        return self._s3

    def originals(self) -> Store:
        return Originals(self._s3)

    def endpoint(self) -> str:
        """AWS's own settings may name a server. Amazon itself needs no endpoint."""
        if self.location.endpoint:
            return self.location.endpoint
        with self._s3.asking("open", "") as client:
            parts = urlsplit(str(client.meta.endpoint_url))
        if (parts.hostname or "").endswith(_AMAZON):
            return ""
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()  # without a password

    def protection(self) -> Protection:
        def enabled(read: Callable[[], object]) -> bool | None:
            try:
                return Retry()(read) == "Enabled"
            except Unsupported:
                return False
            except Forbidden:
                Retry()(self._s3.create)  # Credentials that are refused outright are an error.
                return None

        def lock() -> object:
            answer = self._ask("get_object_lock_configuration")
            return answer.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled")

        versioned = enabled(lambda: self._ask("get_bucket_versioning").get("Status"))
        return Protection(versioned, enabled(lock))

    def _ask(self, operation: str) -> Any:
        with self._s3.asking("read the settings of", "") as client:
            return getattr(client, operation)(Bucket=self._s3.bucket)

    def object_lock(self) -> ObjectLock:
        return S3ObjectLock(self._s3)

    def try_lock(self, name: str, data: bytes, seconds: float) -> None:
        until = Retry()(self._s3.now) + seconds
        Retry()(lambda: self._s3.upload(name, data, until))
        self.object_lock().extend(name, until + 1)  # A lock that cannot be renewed would run out.

    def has_version(self, name: str) -> bool:
        def ask() -> bool:
            with self._s3.asking("read", name) as client:
                answer = client.get_object(**self._s3.address(name), Range="bytes=0-0")
                answer["Body"].close()
                return str(answer.get("VersionId", "null")) != "null"

        try:
            return bool(name) and Retry()(ask)
        except Missing:
            return False

    def expires_old_versions(self) -> bool:
        try:
            return any(map(self._expires_packs, Retry()(self._lifecycle_rules)))
        except (Forbidden, Unsupported):
            return False

    def _lifecycle_rules(self) -> Any:
        with self._s3.asking("read the settings of", "") as client:
            try:
                return client.get_bucket_lifecycle_configuration(Bucket=self._s3.bucket)["Rules"]
            except client.exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                    return []
                raise

    def _expires_packs(self, rule: Any) -> bool:
        narrowed = rule.get("Filter", {})
        prefix = narrowed.get("Prefix", rule.get("Prefix", ""))
        applies = set(narrowed) <= {"Prefix"} and f"{self._s3.prefix}packs/".startswith(prefix)
        expiry = rule.get("NoncurrentVersionExpiration", {})
        # A deleted object has one old version, so a rule that keeps the newest keeps that one.
        expires = expiry.get("NoncurrentDays") and not expiry.get("NewerNoncurrentVersions")
        return bool(applies and expires and rule.get("Status") == "Enabled")
