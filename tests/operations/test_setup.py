import os
import pty
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.operations.conftest import wait_for
from tests.support import file_servers, homes
from tests.support.programs import ROOT

BARE = ("--no-service", "--no-plugin")


@pytest.fixture
def home(scratch):
    return homes.make_home(scratch.home, profile=False)


NO_MESSAGES = "Address for messages", ""


def converse(answers, *options):
    """Runs setup on a terminal, answers each question in turn, and returns all that it showed."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ark", "setup", *BARE, *options]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    screen, position = "", 0
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **streams) as process:
        os.close(theirs)
        with open(ours, "r+b", buffering=0) as terminal:
            for question, answer in [*answers, ("ark status", "")]:
                while question not in screen[position:]:
                    try:
                        screen += terminal.read(4096).decode(errors="replace")
                    except OSError:
                        pytest.fail(f"Setup ended before {question!r}:\n{screen}")
                position = screen.index(question, position) + len(question)
                if answer is not None:
                    terminal.write(f"{answer}\n".encode())
            assert process.wait() == 0, screen
    return screen


def test_one_command_protects_a_real_home_and_is_safe_to_repeat(
    ark, scratch, real_home, locked_bucket, systemctl
):
    bucket = locked_bucket
    ark.env["PATH"] = f"{systemctl}{os.pathsep}{real_home.venv / 'bin'}{os.pathsep}{os.defpath}"
    ark.env["PYTHONDONTWRITEBYTECODE"] = "1"
    given = bucket.env | {"ARK_S3_ENDPOINT": None}
    options = "--remote", bucket.url, "--endpoint", bucket.endpoint, "--lock-days", "1"
    first = ark("setup", *options, "--yes", "--json", env=given)
    assert first.json["verified"] and first.json["service"]["running"]
    key = re.search(r"ARK(-\w{4}){8}", Path(first.json["kit"]["file"]).read_text())[0]
    assert key not in first.output
    holders = [
        p
        for p in scratch.user.parent.rglob("*")
        if p.is_file() and bucket.secret.encode() in p.read_bytes()
    ]
    assert [(p.name, p.stat().st_mode & 0o777) for p in holders] == [("credentials.json", 0o600)]

    # The service has none of this shell's variables.
    wait_for(lambda: "The push to offsite is done" in (systemctl / "journal").read_text())
    config = (scratch.ark_dir / "config.toml").read_text()
    again = ark("setup", "--yes", "--json").json
    assert (again["snapshot"], again["kit"]) == (first.json["snapshot"], None)
    assert (scratch.ark_dir / "config.toml").read_text() == config
    assert " ".join(bucket.keys()).count("/keys/") == 1

    ark("key", "check", "--remote", "offsite", env={"ARK_PASSPHRASE": key})
    status = ark("status", "--json").json
    assert status["warnings"] == []
    assert status["offsite"] and status["locked_until"] and status["scheduler"]["running"]
    assert status["plugin"] == {"default": "enabled", "work": "enabled"}
    shutil.rmtree(real_home / "plugins/ark")
    assert "ark plugin install" in ark("status", code=(0, 3)).stdout


def test_bad_input_or_no_consent_changes_nothing(ark, scratch, home, bucket, tmp_path):
    ark.env |= bucket.env
    assert "Keep a copy at" in ark("setup", "--remote", tmp_path / "drive", code=2).stdout
    for options, code, cause in [
        (["--remote", "ftp://host/x"], 2, "ftp://"),
        (["--remote", home / "backups"], 2, "inside the home"),
        (["--remote", "s3://no-such-bucket/x"], 10, "no-such-bucket"),
        (["--remote", bucket.url, "--lock-days", "5"], 1, "Lock"),
    ]:
        assert cause in ark("setup", *options, *BARE, "--yes", code=code).stderr
    assert not (tmp_path / "drive").exists()
    assert (
        not list(scratch.ark_dir.glob("[ck]e*")) and not (scratch.ark_dir / "repository").exists()
    )
    assert not (scratch.ark_dir / "config.toml").exists()


def test_a_key_that_cannot_delete_is_noticed(ark, scratch, home, bucket):
    ark("setup", "--remote", bucket.url, *BARE, "--yes", env=bucket.user("no-delete").env)
    config = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
    assert config["remotes"]["offsite"]["no_delete"]


def test_joining_sets_an_unrelated_repository_aside(ark, home, tmp_path):
    drive, secret = tmp_path / "drive", {"ARK_PASSPHRASE": "correct horse"}
    ark("setup", "--remote", drive, *BARE, "--yes", env=secret)
    second = homes.make_home(tmp_path / "second/hermes", profile=False)
    ark.env |= {"ARK_DIR": tmp_path / "second/ark", "HERMES_HOME": second}
    earlier = ark("backup", "--json").json["snapshot"]
    ark("setup", "--remote", drive, *BARE, "--yes", code=12, env={"ARK_PASSPHRASE": "wrong"})
    done = ark("setup", "--remote", drive, *BARE, "--yes", "--json", env=secret).json
    aside = ark("list", "--repository", done["set_aside"], "--json").json["snapshots"]
    assert [each["id"] for each in aside] == [earlier]
    assert ark("status", "--json").json["snapshots"] == 1

    ark.env |= secret | {"ARK_DIR": tmp_path / "third", "HERMES_HOME": tmp_path / "third-home"}
    listed = ark("recover", drive, "--yes", code=2).stderr
    names = re.findall(r"^  (\S+)  \(id", listed, re.MULTILINE)
    assert len(set(names)) == 2, listed
    ark("recover", drive, "--from", names[0], "--yes")
    assert homes.get_memory(tmp_path / "third-home") == homes.MEMORY


def test_on_a_terminal_it_asks_and_shows_the_kit(scratch, home, locked_bucket):
    bucket = locked_bucket
    answers = [
        *[("Choose", "s3"), ("Backblaze B2\r", None), ("Choose", "minio")],
        ("Its address", bucket.endpoint),
        ("Bucket", bucket.url),
        ("Access key id", bucket.key),
        ("Secret access key", bucket.secret),
        ("Days to lock", "2"),
        NO_MESSAGES,
        ("Go ahead", "y"),
    ]
    screen = converse(answers)
    assert "RECOVERY KIT" in screen and bucket.secret not in screen
    assert "No copy is locked" not in screen
    assert not list((scratch.ark_dir / "keys").glob("*recovery*"))
    config = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
    assert config["remotes"]["offsite"]["lock_days"] == 2 and "search_index" not in config


def test_after_a_bad_answer_setup_asks_again(scratch, home, bucket):
    host = bucket.endpoint.removeprefix("http://")
    key = [("Access key id", bucket.key), ("Secret access key", bucket.secret)]
    converse(
        [
            ("Choose", "minio"),
            *[("Its address", "ftp://nas"), ("must start with", None)],
            ("Its address", f"https://{host}"),
            *[("Bucket", "My Bucket"), ("not a bucket name", None), ("Bucket", bucket.url)],
            *[*key, ("does not speak TLS", None)],
            *[("Its address", host), ("Bucket", "")],
            *[key[0], ("Secret access key", "mistyped"), ("Enter keeps an answer", None)],
            *[("Its address", ""), ("Bucket", ""), *key],
            NO_MESSAGES,
            ("Go ahead", "y"),
        ]
    )
    config = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
    assert config["remotes"]["offsite"] == {"url": bucket.url, "endpoint": bucket.endpoint}


def test_setup_asks_again_for_a_folder_and_its_passphrase(ark, scratch, home, tmp_path):
    drive, passphrase = tmp_path / "my drive", "seven quiet otters in a row"
    elsewhere = {"ARK_DIR": tmp_path / "other", "ARK_PASSPHRASE": passphrase}
    ark("init", "--repository", drive, env=elsewhere)
    (tmp_path / "file").write_text("")
    converse(
        [
            ("Choose", "folder"),
            *[("Folder", "nas:/ark"), ("another machine", None)],
            *[("Folder", home / "ark"), ("inside the home", None)],
            *[("Folder", home.parent), ("holds the home", None)],
            *[("Folder", tmp_path / "file"), ("Enter keeps an answer", None)],
            ("Folder", f"'{drive}' "),
            *[("Passphrase or recovery key for", "mistyped"), ("does not open", None)],
            ("Passphrase or recovery key for", passphrase),
            NO_MESSAGES,
            ("Go ahead", "y"),
        ]
    )
    assert ark("remote", "list", "--json").json["remotes"][0]["url"] == str(drive)


def test_setup_asks_for_a_server_and_tests_a_notification(scratch, home, listener, monkeypatch):
    listener.refused.add("/closed")
    with file_servers.run_webdav() as server:
        server.admit(monkeypatch)
        monkeypatch.delenv("ARK_STORAGE_USER"), monkeypatch.delenv("ARK_STORAGE_PASSWORD")
        user, password = ("User", file_servers.USER), ("Password", file_servers.PASSWORD)
        screen = converse(
            [
                *[("Only S3 with Object Lock", None), ("Choose", "server")],
                *[("Address", "ark"), ("Start with sftp://", None)],
                ("Address", server.url("ark").replace("webdavs:", "https:")),
                *[user, ("Password", "mistyped"), ("refused the login", None)],
                *[("Address", ""), user, password],
                *[("for messages", f"json://{listener.address}/closed"), ("could not send", None)],
                *[("for messages", f"json://{listener.address}/other"), ("Did it arrive", "n")],
                *[("for messages", f"json://{listener.address}/tell"), ("Did it arrive", "")],
                ("Go ahead", "y"),
            ]
        )
    assert "No copy is locked" in screen and file_servers.PASSWORD not in screen
    assert "This is a test" in listener.messages()[0]
    config = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
    assert config["notify"] == [f"json://{listener.address}/tell"]
    assert config["remotes"]["offsite"] == {"url": server.url("ark")}


def test_the_service_reaches_a_cloud_drive_that_only_this_shell_knows(
    ark, scratch, home, systemctl, monkeypatch
):
    with file_servers.run_webdav() as server:
        server.admit(monkeypatch)
        obscure = ["rclone", "obscure", "-"]
        secret = subprocess.check_output(obscure, input=file_servers.PASSWORD, text=True).strip()
        remote = {"TYPE": "webdav", "URL": f"https://127.0.0.1:{server.port}", "PASS": secret}
        for name, value in (remote | {"USER": file_servers.USER}).items():
            monkeypatch.setenv(f"RCLONE_CONFIG_DRIVE_{name}", value)
        converse([("Choose", "cloud"), ("name in rclone", "drive"), NO_MESSAGES, ("Go ahead", "y")])
        homes.add_chat(home, "later")
        ark("backup", "--no-push")
        ark("service", "install", env={"PATH": f"{systemctl}{os.pathsep}{os.environ['PATH']}"})
        wait_for(lambda: len(list(server.data.glob("ark/snapshots/*"))) == 2)
        wait_for(lambda: "The push to offsite is done" in (systemctl / "journal").read_text())
    (unit,) = scratch.user.glob(".config/systemd/user/*.service")
    assert secret not in unit.read_text()


def test_a_remotes_endpoint_and_credentials_leave_the_main_repositorys_alone(
    ark, scratch, home, bucket, minio, proxy
):
    ark("setup", "--repository", bucket.url, *BARE, "--yes", env=bucket.env)
    other = proxy(minio.bucket().user("objects-only")).bucket
    ark("setup", "--remote", other.url, *BARE, "--yes", env=other.env)
    config = tomllib.loads((scratch.ark_dir / "config.toml").read_text())
    assert config["endpoint"] == bucket.endpoint
    assert config["remotes"]["offsite"]["endpoint"] == other.endpoint
    homes.add_chat(home, "later")
    assert ark("backup", "--json").json["pushed"][0]["snapshots"] == 1
