"""Fixtures for every test.

| Fixture | What it gives |
|---|---|
| `scratch` (automatic) | Scratch HOME, HERMES_HOME and ARK_DIR as `.user`, `.home` and `.ark_dir`; the last two do not exist yet. Other ARK_, AWS_ and HERMES_ settings are cleared. |
| `ark` | `ark("backup", "--json", code=0, env={})` runs the command, checks its exit code and that it printed no traceback, and returns `.code`, `.stdout`, `.stderr`, `.output`, `.json`. `ark.env` applies to every run; `with ark.start("daemon") as process` runs one in the background. |
| `real_home` | A copy, at HERMES_HOME, of a home that real Hermes made: `.path`, `.hermes.run()`, `.hermes.chat()`, `.llm.script`, `.python(code)`, `with .start_python(code)`, `with .gateway()`, `.at(path)`. |
| `hermes_venv` | The environment of that Hermes: 0.19.0, or the one that ARK_TEST_HERMES names. |
| `newer_home`, `newer_venv` | The same for a Hermes after 0.19, from ARK_TEST_NEWER_HERMES. Without it the test is skipped. |
| `older_home` | The same for 0.19.0, whatever the variables say. `.run_by(newer_venv)` upgrades it. |
| `bucket`, `locked_bucket` | A fresh MinIO bucket, without and with Object Lock: `.url`, `.env`, `.location()`, `.keys()`, `.read()`, `.write()`, `.remove()`, `.client`, `.user("no-delete")`, `.user("read-only")`. |
| `any_bucket` | The same on MinIO, Garage and SeaweedFS in turn. |
| `minio`, `old_minio`, `garage`, `seaweedfs`, `rclone` | The servers: `.bucket(lock=False, versioned=False)`. |
| `proxy` | `proxy(bucket, https=, latency_seconds=, faults=, seed=)`; use its `.bucket`, and read `.requests`, `.bytes_up`, `.bytes_down`. See support/proxy.py. |

`support.programs.require("restic")` finds a program. A test that lacks one is skipped, or fails
under CI=true. Outside CI, moto's server stands in for a missing MinIO.
"""  # noqa: E501

import os
import shutil
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from ark.repository import keys
from tests.support import hermes, programs, s3
from tests.support.command import Ark
from tests.support.make_real_home import SCRIPT
from tests.support.proxy import Proxy
from tests.support.scripted_llm import ScriptedLLM

_CLEARED = ("ARK_", "AWS_", "BOTO_", "HERMES_", "XDG_", "CHARM_", "PAPERCLIP_", "DBUS_")


class Scratch(NamedTuple):
    user: Path
    home: Path
    ark_dir: Path


def pytest_terminal_summary(terminalreporter):
    if not programs.find("minio") and not programs.IN_CI:
        terminalreporter.write_line("MinIO is not installed: S3 tests used moto, or were skipped.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"hermes_venv", "newer_venv"} & set(item.fixturenames):
            item.add_marker("hermes")


def _isolate(patch, folder):
    places = Scratch(folder / "user", folder / "hermes", folder / "ark")
    places.user.mkdir()
    for name in list(os.environ):
        ours = name.startswith(_CLEARED) and not name.startswith("ARK_TEST_")
        if ours or name.lower() in ("http_proxy", "https_proxy", "all_proxy", "force_color"):
            patch.delenv(name)
    settings = {
        "HOME": places.user,
        "USERPROFILE": places.user,
        "HERMES_HOME": places.home,
        "ARK_DIR": places.ark_dir,
        "XDG_CONFIG_HOME": places.user / ".config",
        "XDG_CACHE_HOME": places.user / ".cache",
        "XDG_DATA_HOME": places.user / ".local/share",
        "XDG_STATE_HOME": places.user / ".local/state",
        "XDG_RUNTIME_DIR": places.user,
        "AWS_EC2_METADATA_DISABLED": "true",
        "BOTO_CONFIG": os.devnull,
    }
    for name, value in settings.items():
        patch.setenv(name, str(value))
    return places


@pytest.fixture(scope="session", autouse=True)
def _isolate_wider_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("session"))
        # A key names its own cost, so those made in this process are quick for any Ark to open.
        # The real command still makes them at the real cost.
        patch.setitem(keys.COSTS, "passphrase", keys.COSTS["recovery"])
        yield


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory):
    # A patch of its own, which a test's monkeypatch.undo() cannot lift.
    with pytest.MonkeyPatch.context() as patch:
        yield _isolate(patch, tmp_path_factory.mktemp("scratch"))


@pytest.fixture
def ark(scratch):
    return Ark(scratch.user)


@pytest.fixture(scope="session")
def hermes_venv():
    return hermes.find_venv(os.environ.get("ARK_TEST_HERMES") or hermes.RELEASED)


@pytest.fixture(scope="session")
def newer_venv():
    if not os.environ.get("ARK_TEST_NEWER_HERMES"):
        pytest.skip("this needs a Hermes after 0.19: run scripts/test --hermes newer")
    return hermes.find_venv(os.environ["ARK_TEST_NEWER_HERMES"])


def _home_made_by(venv, scratch):
    shutil.copytree(hermes.built_home(venv), scratch.home, symlinks=True)
    with ScriptedLLM(dict(SCRIPT)) as llm:
        yield hermes.RealHome(venv, scratch.home, scratch.user, llm)


@pytest.fixture
def real_home(hermes_venv, scratch):
    yield from _home_made_by(hermes_venv, scratch)


@pytest.fixture
def newer_home(newer_venv, scratch):
    yield from _home_made_by(newer_venv, scratch)


@pytest.fixture
def older_home(scratch):
    yield from _home_made_by(hermes.find_venv(hermes.RELEASED), scratch)


def _serve(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    with run(folder) as server:
        yield server
    shutil.rmtree(folder / "data", ignore_errors=True)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    stand_in = not programs.find("minio") and not programs.IN_CI and find_spec("moto")
    yield from _serve(s3.run_moto if stand_in else s3.run_minio, tmp_path_factory)


@pytest.fixture(scope="session")
def garage(tmp_path_factory):
    yield from _serve(s3.run_garage, tmp_path_factory)


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    yield from _serve(s3.run_seaweedfs, tmp_path_factory)


@pytest.fixture(scope="session")
def old_minio(tmp_path_factory):
    yield from _serve(s3.run_old_minio, tmp_path_factory)


@pytest.fixture(scope="session")
def rclone(tmp_path_factory):
    yield from _serve(s3.run_rclone, tmp_path_factory)


@pytest.fixture
def bucket(minio):
    return minio.bucket()


@pytest.fixture
def locked_bucket(minio):
    minio.require_real()
    return minio.bucket(lock=True)


@pytest.fixture(params=["minio", "garage", "seaweedfs"])
def any_bucket(request):
    return request.getfixturevalue(request.param).bucket()


@pytest.fixture
def proxy(tmp_path_factory, monkeypatch):
    with ExitStack() as stack:

        def start(bucket, **options):
            front = stack.enter_context(Proxy(bucket, tmp_path_factory.mktemp("proxy"), **options))
            if front.bucket.ca_bundle:
                monkeypatch.setenv("AWS_CA_BUNDLE", front.bucket.ca_bundle)
            return front

        yield start
