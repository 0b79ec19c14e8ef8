"""What Ark knows of S3 providers, from their documentation."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from ark.errors import UsageError
from ark.machine.settings import Remote
from ark.store.address import parse_endpoint, parse_url
from ark.store.registry import traits


class Provider(msgspec.Struct, frozen=True):
    title: str
    question: str  # asks for the one thing that differs between its customers
    endpoint: str = ""  # with {} for that answer
    host: str = "(?!)"  # recognises its endpoints, and finds the region in them
    region: str = ""
    note: str = ""


PROVIDERS = {
    "aws": Provider("Amazon S3", "Region, as in us-east-1"),
    "r2": Provider(
        "Cloudflare R2",
        "Account id, or the S3 endpoint",
        "https://{}.r2.cloudflarestorage.com",
        r".+\.r2\.cloudflarestorage\.com",
        region="auto",
        note="R2 has no Object Lock. Its own bucket locks are set at Cloudflare; with one, put"
        " no_delete = true under this remote in config.toml.",
    ),
    "b2": Provider(
        "Backblaze B2",
        "Region, as in us-west-004, or the S3 endpoint",
        "https://s3.{}.backblazeb2.com",
        r"s3\.(?P<region>[a-z0-9-]+)\.backblazeb2\.com",
        note="B2 bills deleted objects until a lifecycle rule on the bucket removes them.",
    ),
    "wasabi": Provider(
        "Wasabi",
        "Region, as in eu-central-1, or the S3 endpoint",
        "https://s3.{}.wasabisys.com",
        r"s3(\.(?P<region>[a-z0-9-]+))?\.wasabisys\.com",
        region="us-east-1",
        note="Wasabi bills each object for at least 90 days, so pruning saves nothing sooner.",
    ),
    "minio": Provider("MinIO, or another S3 server", "Its address, as in https://nas.lan:9000"),
}


def answered(name: str, answer: str) -> tuple[str, str]:
    """The endpoint and region that follow from the answer to that provider's question."""
    provider, answer = PROVIDERS[name], answer.strip()
    if name == "aws":
        return "", answer
    if provider.endpoint and re.fullmatch(r"[A-Za-z0-9-]+", answer):
        return provider.endpoint.format(answer.lower()), ""
    return parse_endpoint(answer), ""


def describe(url: str, endpoint: str = "", region: str = "", name: str | None = None) -> Remote:
    """A remote, with all that its provider or endpoint implies filled in."""
    url = parse_url(url)
    if not traits(url).has_login:
        if name:
            raise UsageError(f"{url} is not on S3. With --provider, give s3://bucket/prefix.")
        return Remote(url)
    if name and name != "aws" and not endpoint:
        if name not in ("b2", "wasabi") or not region:
            needed = "--region or --endpoint" if name in ("b2", "wasabi") else "--endpoint"
            raise UsageError(f"{PROVIDERS[name].title} needs {needed}.")
        endpoint, _ = answered(name, region)
    remote = Remote(url, endpoint and parse_endpoint(endpoint), region)
    if not (provider := provider_of(remote)):
        return remote
    parts = urlsplit(remote.endpoint)
    found = re.fullmatch(provider.host, parts.hostname or "")
    named = found.groupdict().get("region") if found else None
    # R2's dashboard shows the endpoint with the bucket after it, and these hosts take no path.
    endpoint = f"{parts.scheme}://{parts.netloc}"
    return replace(remote, endpoint=endpoint, region=region or named or provider.region)


def provider_of(remote: Remote) -> Provider | None:
    host = urlsplit(remote.endpoint).hostname or ""
    return next((each for each in PROVIDERS.values() if re.fullmatch(each.host, host)), None)
