"""Builds the S3 client. Importing this module loads botocore."""

from __future__ import annotations

import base64
import hashlib
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import botocore.config
import botocore.loaders
import botocore.session
import botocore.utils
import msgspec

from ark.store.base import Location

CONNECT_SECONDS = 4.0
STALL_SECONDS = 30.0  # with no byte moving, in either direction
_CONNECTIONS = 16
_ASK_FIRST_BYTES = 1 << 20


class _FastJsonLoader(botocore.loaders.JSONFileLoader):  # type: ignore[misc]
    """botocore describes S3 in megabytes of JSON, which its own reader is slow to parse."""

    def load_file(self, file_path: str) -> Any:
        with suppress(FileNotFoundError), open(f"{file_path}.json", "rb") as file:
            return msgspec.json.decode(file.read())
        with suppress(FileNotFoundError), open(f"{file_path}.json.gz", "rb") as file:
            return msgspec.json.decode(zlib.decompress(file.read(), wbits=31))
        return super().load_file(file_path)


class _Loader(botocore.loaders.Loader):  # type: ignore[misc]
    """Does not search the folders of some 400 services just to learn that S3 is one."""

    FILE_LOADER_CLASS = _FastJsonLoader
    _only_s3 = True

    def load_service_model(self, service_name: str, *args: Any, **kwargs: Any) -> Any:
        if service_name != "s3":  # a profile that assumes a role, say
            self._only_s3 = False
        return super().load_service_model(service_name, *args, **kwargs)

    def list_available_services(self, type_name: str) -> Any:
        return ["s3"] if self._only_s3 else super().list_available_services(type_name)


def make_session(location: Location) -> Any:
    session = botocore.session.get_session()
    session.register_component("data_loader", _Loader())
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    if location.access_key_id:
        session.set_credentials(location.access_key_id, location.secret_access_key)
    return session


def make_client(session: Any, location: Location, *, patient: bool = False) -> Any:
    """Make boto3's own client from botocore alone, as `import boto3` adds only start-up time.

    urllib3 sends a request's body under the connect timeout, which is too short for a slow uplink.
    So large bodies go through a `patient` client, and all else still notices a dead host quickly.
    """
    client = session.create_client(
        "s3",
        endpoint_url=location.endpoint or None,
        region_name=location.region or session.get_config_variable("region") or "us-east-1",
        config=botocore.config.Config(
            signature_version="s3v4",
            s3={} if location.addressing == "auto" else {"addressing_style": location.addressing},
            connect_timeout=STALL_SECONDS if patient else CONNECT_SECONDS,
            read_timeout=STALL_SECONDS,
            # botocore's retries miss a body that breaks off, so wrappers.Retry does them all.
            retries={"mode": "standard", "total_max_attempts": 1},
            # The default sends aws-chunked bodies with a trailer, which many providers reject.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            max_pool_connections=_CONNECTIONS,
            tcp_keepalive=True,
            parameter_validation=False,
        ),
    )
    client.meta.events.register("before-send.s3.PutObject", _send_small_bodies_at_once)
    client.meta.events.register("before-sign.s3.PutObjectRetention", _check_by_md5)
    return client


def content_md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _check_by_md5(request: Any, **_: object) -> None:
    """botocore sends a CRC32 since 1.36. Every store takes Content-MD5, and some demand it."""
    for name in ("x-amz-checksum-crc32", "x-amz-sdk-checksum-algorithm", "Content-MD5"):
        del request.headers[name]
    request.headers["Content-MD5"] = content_md5(request.body)


def _time(value: Any) -> datetime:
    """botocore's general parser would take most of the time of a long listing."""
    try:
        parsed = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        parsed = botocore.utils.parse_timestamp(value)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _send_small_bodies_at_once(request: Any, **_: object) -> None:
    """`Expect: 100-continue` costs a round trip, which only a large body repays."""
    if int(request.headers.get("Content-Length", 0)) < _ASK_FIRST_BYTES:
        request.headers.pop("Expect", None)
