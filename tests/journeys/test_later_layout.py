"""The credentials, runtime files and waiting messages of the versions of Hermes after 0.19."""

import re
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

from ark.hermes import layout
from tests.history.helpers import log, status
from tests.losses.helpers import actions, backup, restore
from tests.support.homes import contents, write
from tests.support.inprocess import call

PASSPHRASE = "seven quiet otters in a row"
CREDENTIALS = """
    .copilot_jwt.json npmrc .envrc proxy/ca.key browser_auth/a bot-desktop/a
    feishu_comment_pairing.json workspace/meetings/node_token.json .ssh/id .aws/credentials .gnupg/a
    .kube/config .docker/config.json .azure/a .config/gh/hosts.yml .config/gcloud/a credentials
    .room-link-grant-secret cache/bws_cache.enc.json profiles/work/.ssh/id teams_pipeline_store.json
""".split()
GENERATION = "gen-" + "0a" * 16
PASSING = f"""
    environments/tts/{GENERATION}/uv.lock lsp/bin/gopls photon/sidecar/index.mjs gateway.parked
    photon/sidecar/patch-spectrum-mixed-attachments.mjs photon/sidecar/node_modules/a/a.js
    spawn-ledger.json state.db.repair.lock skills/.locks/a.lock cron/.fire-0a.lock
    terminal-sessions/tty-dev-pts-3 cron/external-workers/a.json cache/scratch/a
""".split()
WAITING = [f"pending_messages/pending-{number}.json" for number in range(6)]
WAITING += ["cron/bot_chat_pending/a.json", "profiles/work/cron/bot_chat_pending/a.json"]
OWN = """
    environments/prod/notes.md lsp/bin/my-server photon/sidecar/notes.md node_modules/mine/a.js
    terminal-sessions/monday.cast pending_messages/ideas.md pending_messages/pending-1.json.bad
    shared-state.db cron/notepad.db cron/suggestions.json downloads/connectors/a assets/a pets/a
    a2a_conversations/a skills/.curator_ledger.jsonl .curator_backups/blobs/0a .config/mine/a
    workspace/proxy/a workspace/pending_messages/pending-1.json
    profiles/work/photon/sidecar/index.mjs
""".split()


def fill(home, places, text="made"):
    for place in places:
        write(home / place, text)


def test_the_credentials_are_hidden_and_left_out_if_asked(home, scratch, tmp_path):
    for secret in ("dummy-first-value", "dummy-second-value"):
        fill(home, CREDENTIALS, secret)
        backup()
    for place in CREDENTIALS:
        assert "--reveal" in call("cat", f"file:{place}", code=2).output
    for words in (["diff", "latest~1", "latest"], ["find", "dummy-sec"]):
        assert "second-value" not in call(*words, code=None).output
        assert "second-value" in call(*words, "--reveal").output
    write(scratch.ark_dir / "config.toml", "secrets = false\n")
    assert backup() == []
    call("restore", "all", "latest", "--target", tmp_path / "out")
    assert [place for place in CREDENTIALS if (tmp_path / "out" / place).exists()] == []


def test_only_what_is_hermes_s_and_passing_is_left_out(home, tmp_path):
    fill(home, places := [*PASSING, *WAITING, "cron/deliveries.db", *OWN])
    backup()
    call("restore", "file:.", "latest", "--target", tmp_path / "out")
    assert [place for place in places if (tmp_path / "out" / place).exists()] == OWN


@pytest.fixture
def held(home, monkeypatch):
    """The snapshot "held" is from an Ark that did not know these places."""
    fill(
        home, [*PASSING, *WAITING, "pending_messages/telegram_1.json", "pending_messages/ideas.md"]
    )
    with closing(sqlite3.connect(home / "cron/deliveries.db")) as database, database:
        database.execute("CREATE TABLE deliveries AS SELECT 1 UNION SELECT 2 UNION SELECT 3")
    with monkeypatch.context() as patch:
        patch.setattr(layout, "_SKIPPED", re.compile("(?P<RUNTIME>.*lock)"))
        patch.setattr(layout, "MARKED_FOLDERS", {})
        backup("--label", "held")
    return [*WAITING, "pending_messages/telegram_1.json", "cron/deliveries.db", "gateway.parked"]


@pytest.mark.parametrize("are_sent", [False, True])
def test_what_an_earlier_ark_saved_there_is_no_loss_and_is_not_removed(home, held, are_sent):
    for place in held if are_sent else ():
        (home / place).unlink()
    before = contents(home)
    assert restore("all")["empty"]
    assert backup("--label", "now") == [] == status()["notices"]
    assert are_sent or "removed" not in {change["change"] for change in log()}
    for snapshot in ("now", "held"):
        restore("all", snapshot, "--exact")
        assert contents(home) == before


def test_waiting_messages_never_come_back(home, held, scratch, tmp_path, monkeypatch):
    def found(folder):
        assert (folder / "pending_messages/ideas.md").exists()
        return [place for place in held if (folder / place).exists()]

    monkeypatch.setenv("ARK_NEW_PASSPHRASE", PASSPHRASE)
    call("key", "add")
    monkeypatch.setenv("ARK_PASSPHRASE", PASSPHRASE)
    call("remote", "add", "far", tmp_path / "far")
    call("push")
    call("export", tmp_path / "home.zip")
    zipfile.ZipFile(tmp_path / "home.zip").extractall(tmp_path / "zip")
    assert found(tmp_path / "zip") == []
    call("restore", "all", "held", "--target", tmp_path / "all")
    assert found(tmp_path / "all") == ["gateway.parked"]
    call("restore", "file:pending_messages", "--target", tmp_path / "named")
    assert len(found(tmp_path / "named")) == 7

    shutil.rmtree(home)
    assert actions(restore("all"))["cron/deliveries.db"] == "keep"
    for piece in ("file:cron/deliveries.db", "file:pending_messages/*", f"file:{WAITING[-1]}"):
        assert restore(piece, "held")["empty"]
    assert found(home) == []
    shutil.rmtree(home)
    shutil.rmtree(scratch.ark_dir)
    call("recover", tmp_path / "far", "--yes")
    assert found(home) == []
