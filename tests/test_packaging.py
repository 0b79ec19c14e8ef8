"""Ark as others install it: from a wheel, from git, beside Hermes, and with Compose."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distributions

import pytest

from tests.support.hermes import distribution_of, packages_of
from tests.support.programs import OUTER_ENVIRONMENT, ROOT, require

SECRETS = {"ARK_PASSPHRASE": "dummy passphrase", "MINIO_ROOT_PASSWORD": "dummy-password"}


def run(*command, env=None, cwd=None, succeeds=True):
    done = subprocess.run(
        command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def outside(env):
    return {name: value for name, value in env.items() if name != "PYTHONPATH"}


def pip(python, *args):
    return run(
        sys.executable, "-m", "pip", "--python", python, *args, env=outside(OUTER_ENVIRONMENT)
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "ark", folder / "ark", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(sys.executable, "wheel", "--no-deps", "-w", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    """An environment with the wheel and nothing but the dependencies that it declares."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip(folder / "bin/python", "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    return folder


def check_demo(venv, scratch):
    options = {"env": outside(os.environ), "cwd": scratch.user}
    where = run(venv / "bin/python", "-c", "import ark; print(ark.__file__)", **options)
    assert where.stdout.startswith(str(venv))
    assert "restore" in run(venv / "bin/ark", "demo", **options).stdout.lower()
    assert not scratch.home.exists()


def test_the_wheel_holds_every_file_of_the_package(wheel, source):
    files = {path for path in (source / "ark").rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert {source / name for name in archive.namelist() if name.startswith("ark/")} == files


def test_the_demo_runs_from_a_wheel(venv, scratch):
    check_demo(venv, scratch)


def test_the_demo_runs_from_a_git_url(venv, source, scratch):
    git = (require("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    pip(venv / "bin/python", "uninstall", "-y", "ark-backup")
    pip(venv / "bin/python", "install", "--no-compile", f"git+{source.as_uri()}")
    check_demo(venv, scratch)


def test_ark_resolves_beside_the_pins_of_hermes(wheel, hermes_venv, tmp_path):
    report = tmp_path / "report.json"
    hermes = distribution_of(hermes_venv)
    both = (wheel, f"{hermes.name}[bedrock]=={hermes.version}")  # that extra pins boto3
    pip(hermes_venv / "bin/python", "install", "--dry-run", "--report", report, *both)
    planned = {each["metadata"]["name"] for each in json.loads(report.read_bytes())["install"]}
    present = {each.name for each in distributions(path=[str(packages_of(hermes_venv))])}
    shared = {hermes.name, "cryptography", "rich", "psutil", "PyYAML", "ruamel.yaml"}
    assert not planned & shared & present


def compose(settings, succeeds=True):
    command = [require("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    env = {name: os.environ[name] for name in ("PATH", "HOME", "HERMES_HOME")} | settings
    done = run(*command, env=env, cwd=ROOT, succeeds=succeeds)
    return json.loads(done.stdout)["services"] if succeeds else done.stderr


def test_compose_keeps_minio_on_loopback_and_the_home_read_only(scratch):
    services = compose(SECRETS | {"MINIO_IMAGE": "example/minio:1"})
    assert services["minio"]["image"] == "example/minio:1"
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"]
    (home,) = [mount for mount in services["ark"]["volumes"] if mount["type"] == "bind"]
    assert (home["source"], home["read_only"]) == (str(scratch.home), True)
    assert services["ark"]["command"] == ["daemon", "--every", "auto"]


@pytest.mark.parametrize("secret", SECRETS)
def test_compose_has_no_built_in_secret(secret):
    assert secret in compose(SECRETS | {secret: ""}, succeeds=False)


def test_the_bucket_step_of_compose_can_run_twice(bucket):
    step = compose(SECRETS | {"ARK_BUCKET": "from-compose"})["bucket"]
    for _ in range(2):
        run(
            sys.executable,
            *step["entrypoint"][1:],
            env=os.environ | step["environment"] | bucket.env,
        )
    assert bucket.client.list_objects_v2(Bucket="from-compose")["KeyCount"] == 0
