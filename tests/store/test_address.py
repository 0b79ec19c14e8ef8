"""A bad location is refused with its cause, before anything is touched."""

import subprocess
import sys

import pytest

from ark.errors import UsageError
from ark.store import Location, check_endpoint, open_store, parse_url


def test_locations_are_normalised(scratch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_url("~/backups/") == str(scratch.user / "backups")
    assert parse_url("a/./b") == str(tmp_path / "a/b")
    assert parse_url(" S3://my.bucket//a/me@host/ ") == "s3://my.bucket/a/me@host"
    assert parse_url("s3://bucket/") == "s3://bucket"
    assert check_endpoint("HTTP://[::1]:9000/") == "http://[::1]:9000"


@pytest.mark.parametrize(
    ("check", "text", "cause"),
    [
        (parse_url, " ", "empty"),
        (parse_url, "a\0b", "control character"),
        (parse_url, "~nobody-at-all/a", "no home folder"),
        (parse_url, "sftp://me:hunter2@host/a", "sftp://"),
        (parse_url, "https://host/bucket", "--endpoint"),
        (parse_url, "s3:/bucket", "not understood"),
        (parse_url, "me@host:backups", "SSH"),
        (parse_url, "s3://", "no bucket"),
        (parse_url, "s3://My_Bucket", "not a bucket name"),
        (parse_url, "s3://ab", "not a bucket name"),
        (parse_url, "s3://localhost:9000/bucket", "--endpoint"),
        (parse_url, "s3://key:hunter2@bucket", "credentials"),
        (parse_url, "s3://key:hunter2/x@bucket", "credentials"),
        (parse_url, "s3://bucket?secret=hunter2", "takes no"),
        (parse_url, "s3://bucket/a/../b", "prefix"),
        (parse_url, "s3://bucket/\udcff", "not valid text"),
        (parse_url, "s3://bucket/" + "a" * 801, "shorter"),
        (check_endpoint, "localhost:9000", "must start with"),
        (check_endpoint, "https://key:hunter2@localhost", "credentials"),
        (check_endpoint, "https://localhost:99999", "host and port"),
        (check_endpoint, "https://", "host and port"),
        (check_endpoint, "https://[", "host and port"),
    ],
)
def test_a_bad_address_is_refused_without_echoing_secrets(check, text, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        check(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"region": "us east"}, "not a region"),
        ({"addressing": "dns"}, "auto, path or virtual"),
        ({"access_key_id": "key"}, "half"),
        ({"access_key_id": "key\n", "secret_access_key": "x"}, "line break"),
        ({"lock_days": -1}, "between 0"),
        ({"bytes_per_second": -1}, "negative"),
        ({"url": "/backups", "lock_days": 1}, "no Object Lock"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        open_store(Location(**{"url": "s3://bucket"} | settings))


def test_opening_a_store_does_not_load_botocore():
    code = (
        "import sys, ark.store as s; s.open_store(s.Location(url='s3://abc')); print(*sys.modules)"
    )
    assert b"botocore" not in subprocess.check_output([sys.executable, "-c", code])
