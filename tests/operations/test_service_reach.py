"""Whatever lets a command reach its store holds for the service too, with no secret in its file."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ark.schedule import service
from tests.operations.conftest import wait_for
from tests.support import homes
from tests.support.inprocess import call

# It makes no request, so a client that pointed at Amazon would send nothing there.
DESCRIBE_CLIENT = """
from ark.machine.machine import Machine
from ark.store.s3.client import make_client, make_session
location = Machine().config.location()
client = make_client(make_session(location), location)
print(client.meta.endpoint_url, client._get_credentials().secret_key)
"""


@pytest.fixture
def install(scratch, tmp_path, monkeypatch):
    """Writes the service's file with those variables set, and starts nothing."""
    homes.make_home(scratch.home)
    monkeypatch.setattr(service, "manager", service.Systemd)
    monkeypatch.setattr(service, "START_SECONDS", 0)
    homes.write(tmp_path / "bin/systemctl", "#!/bin/sh\n", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def run(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        call("init")
        return call("service", "install", "--json", code=(0, 3)).json

    return run


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_it_gets_the_endpoint_and_runs_the_profiles_program(
    install, bucket, scratch, tmp_path, variable
):
    keys = {"Version": 1, "AccessKeyId": bucket.key, "SecretAccessKey": bucket.secret}
    homes.write(tmp_path / "bin/fetch-keys", f"#!/bin/sh\necho '{json.dumps(keys)}'\n", 0o755)
    config = homes.write(tmp_path / "aws", "[profile nas]\ncredential_process = fetch-keys\n")
    given = {variable: bucket.endpoint, "AWS_CONFIG_FILE": config, "AWS_PROFILE": "nas"}
    unit = Path(install(given | {"ARK_REPOSITORY": bucket.url})["file"]).read_text()

    lines = (line.partition("=") for line in unit.splitlines())
    settings = [shlex.split(value)[0] for name, _, value in lines if name == "Environment"]
    env = {"HOME": str(scratch.user)} | dict(setting.split("=", 1) for setting in settings)
    seen = subprocess.check_output([sys.executable, "-c", DESCRIBE_CLIENT], env=env, text=True)
    assert seen.split() == [bucket.endpoint, bucket.secret]
    assert bucket.secret not in unit


def test_a_token_that_it_cannot_keep_is_named(install, bucket, scratch):
    keys = f"aws_access_key_id = {bucket.key}\naws_secret_access_key = {bucket.secret}\n"
    homes.write(scratch.user / ".aws/credentials", f"[default]\n{keys}")
    given = {"AWS_ENDPOINT_URL": bucket.endpoint, "ARK_REPOSITORY": bucket.url}
    installed = install(given | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "dummy-token"})
    assert any("AWS_CONTAINER_AUTHORIZATION_TOKEN" in note for note in installed["notes"])
    assert "dummy-token" not in Path(installed["file"]).read_text()


def test_it_goes_through_a_proxy_whose_password_is_not_in_its_file(
    ark, scratch, systemctl, bucket, proxy
):
    homes.make_home(scratch.home)
    front = proxy(bucket)
    address = front.endpoint.replace("//", "//me:dummy-password@")
    ark.env |= bucket.env | {"ARK_REPOSITORY": bucket.url, "NO_PROXY": "", "no_proxy": ""}
    ark("init")
    installed = ark("service", "install", "--json", env={"http_proxy": address}).json
    assert "dummy-password" not in Path(installed["file"]).read_text()
    wait_for(lambda: "/snapshots/" in " ".join(bucket.keys()), lambda: "no backup")
    assert any("/snapshots/" in request.path for request in front.requests)
    ark("service", "uninstall")
    assert not any(b"dummy-password" in p.read_bytes() for p in scratch.ark_dir.glob("keys/*"))


def test_a_new_remote_keeps_the_endpoint_that_the_shell_gave(scratch, bucket, monkeypatch):
    homes.make_home(scratch.home)
    for name, value in bucket.env.items():
        monkeypatch.setenv(name.replace("ARK_S3_ENDPOINT", "AWS_ENDPOINT_URL"), value)
    for _ in range(2):
        call("remote", "add", "cloud", bucket.url)
        config = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
        assert config["remotes"]["cloud"]["endpoint"] == bucket.endpoint
    assert "already" in call("remote", "add", "again", bucket.url, code=2).stderr
