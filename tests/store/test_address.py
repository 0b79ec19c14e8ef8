"""A bad location is refused with its cause, before anything is touched."""

import subprocess
import sys

import pytest

from ark.errors import UsageError
from ark.store.address import check_endpoint, parse_endpoint, parse_url
from ark.store.base import Location
from ark.store.registry import open_store
from tests.support import homes
from tests.support.inprocess import call


def test_locations_are_normalised(scratch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_url("~/backups/") == str(scratch.user / "backups")
    assert parse_url("a/./b") == str(tmp_path / "a/b")
    assert parse_url(" S3://my.bucket//a/me@host/ ") == "s3://my.bucket/a/me@host"
    assert parse_url("s3://bucket/") == "s3://bucket"
    for typed, canonical in {
        "SFTP://Me@NAS:22//a//b/": "sftp://Me@nas/a/b",
        "sftp://me@[::1]:2222/~/ark": "sftp://me@[::1]:2222/~/ark",
        "webdavs://me@x.org@Cloud.lan:443/my%20ark/": "webdavs://me@x.org@cloud.lan/my%20ark",
        "rclone:My Drive:a//b/": "rclone:My Drive:a/b",
        "rclone:nas:/": "rclone:nas:/",
    }.items():
        assert parse_url(typed) == parse_url(canonical) == canonical
    assert check_endpoint("HTTP://[::1]:9000/") == "http://[::1]:9000"


@pytest.mark.parametrize(
    ("check", "text", "cause"),
    [
        (parse_url, " ", "empty"),
        (parse_url, "a\0b", "control character"),
        (parse_url, "~nobody-at-all/a", "no home folder"),
        (parse_url, "smb://me:hunter2@host/a", "smb://"),
        (parse_url, "sftp://me:hunter2@host/a", "ARK_STORAGE_PASSWORD"),
        (parse_url, "sftp://me:hunter2/x@host/a", "ARK_STORAGE_PASSWORD"),
        (parse_url, "sftp://me%3Ahunter2@host/a", "no valid user"),
        (parse_url, "sftp://-oProxyCommand=x@host/a", "no valid user"),
        (parse_url, "sftp://host/a", "no user"),
        (parse_url, "sftp://me@host", "no folder"),
        (parse_url, "sftp://me@host/~/", "no folder"),
        (parse_url, "sftp://me@host:/a", "host and port"),
        (parse_url, "sftp://me@host:backups/a", "host and port"),
        (parse_url, "sftp://me@-host/a", "host and port"),
        (parse_url, "sftp://me@host/a/%2E%2E/b", "Choose another"),
        (parse_url, "sftp://me@host/a%0Ab", "Choose another"),
        (parse_url, "webdavs://host/a?token=hunter2", "holds a \\?"),
        (parse_url, "webdavs://host:0/a", "host and port"),
        (parse_url, "webdav://host/a", "webdavs://"),
        (parse_url, "rclone:drive", "rclone:REMOTE:PATH"),
        (parse_url, "rclone://drive:ark", "rclone:REMOTE:PATH"),
        (parse_url, "rclone::sftp,pass=hunter2:ark", "rclone config"),
        (parse_url, "rclone:nas,ssh=hunter2:ark", "rclone config"),
        (parse_url, "rclone:drive:[old]", "Choose another"),
        (parse_url, "https://host/bucket", "--endpoint"),
        (parse_url, "s3:/bucket", "not understood"),
        (parse_url, "me@host:backups", "SSH"),
        (parse_url, "me:hunter2@host:backups", "another machine"),
        (parse_endpoint, "ftp://host", "must start with"),
        (parse_endpoint, "https:/host", "must start with"),
        (parse_endpoint, "key:hunter2@host", "credentials"),
        (parse_endpoint, "host:port", "host and port"),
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
    "text",
    [
        *("nas:backups", "nas:/volume1/ark", "nas:", "10.0.0.5:9000/bucket", "[::1]:ark"),
        *("me@nas/ark", "nas.lan/ark", "s3.example.com", "10.0.0.5", "gdrive:", ":sftp:ark"),
        *("sftp:me@nas:/ark", "rclone:drive", "b2:bucket", "s3:host/bucket", "s3//bucket"),
        *("rest:http://nas:8000/", "swift:box:/", "smb://nas/share", "https//nas/ark"),
        *("\\\\nas\\share", "\\nas", "//nas/share/ark", "D:\\ark", "d:/ark", "D:", "nas\\share"),
        *('"s3://bucket"', "'/mnt/usb'", "$HOME/ark", "%USERPROFILE%/ark", "\u200bs3://bucket"),
    ],
)
def test_an_address_becomes_a_local_folder_only_behind_a_dot(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError):
        parse_url(text)
    assert parse_url(f"./{text}").startswith(f"{tmp_path}/")


def test_a_folder_that_only_resembles_an_address_is_taken(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.drive").mkdir()
    for name in ("ark-2026-12-24T18:00", "hermes.ark", "old.drive/ark", "a/b:c", "me@home"):
        assert parse_url(name) == str(tmp_path / name)
    assert parse_url(f" {tmp_path}") == str(tmp_path)
    assert parse_url(f"/{tmp_path}/new") == f"/{tmp_path}/new"


def test_no_command_makes_a_folder_of_an_address(scratch, tmp_path, monkeypatch):
    homes.make_home(scratch.home, profile=False)
    call("backup")
    monkeypatch.chdir(tmp_path)
    for command in [
        ("init", "--repository"),
        ("remote", "add", "far"),
        ("setup", "--yes", "--no-service", "--no-plugin", "--remote"),
        ("recover", "--yes"),
        ("export",),
    ]:
        assert "another machine" in call(*command, "nas:ark", code=2).stderr
    monkeypatch.setenv("ARK_REPOSITORY", "nas:ark")
    assert "put ./ in front" in call("init", code=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "scheme"),
    [
        ("s3.example.com", "https"),
        ("10.0.0.5:9000", "https"),
        ("s3:9000", "https"),
        ("localhost.example.com", "https"),
        ("localhost:443", "https"),
        ("localhost:9000", "http"),
        ("[::1]:9000", "http"),
    ],
)
def test_an_endpoint_without_a_scheme_is_encrypted_if_it_leaves_the_machine(text, scheme):
    assert parse_endpoint(text) == f"{scheme}://{text}"


def test_an_endpoint_without_a_scheme_reaches_the_same_store(scratch, bucket, minio, monkeypatch):
    homes.make_home(scratch.home, profile=False)
    for name in ("ARK_S3_ACCESS_KEY_ID", "ARK_S3_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, bucket.env[name])
    bare = "--endpoint", bucket.endpoint.removeprefix("http://")
    call("init", "--repository", bucket.url, *bare)
    call("remote", "add", "far", minio.bucket().url, *bare)
    assert call("remote", "list", "--json").json["remotes"][0]["endpoint"] == bucket.endpoint
    assert call("backup", "--json").json["pushed"][0]["snapshots"] == 1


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
        "import sys, ark.store.registry as s;"
        " s.open_store(s.Location(url='s3://abc')); print(*sys.modules)"
    )
    assert b"botocore" not in subprocess.check_output([sys.executable, "-c", code])
