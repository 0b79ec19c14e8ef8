"""What a released Ark promised to programs, and what it stored, still holds."""

import json

import pytest

from tests.released import record
from tests.released.unpacking import unpack
from tests.support import homes
from tests.support.inprocess import call


@pytest.fixture(params=sorted(record.HERE.glob("*.json")), ids=lambda path: path.stem)
def release(request, tmp_path, monkeypatch):
    for name, value in record.environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    return json.loads(request.param.read_text()) | {"archive": request.param.with_suffix(".tar.gz")}


def test_every_command_flag_setting_function_and_route_is_still_there(release):
    assert len(release["surface"]) > 300
    assert set(release["surface"]) - record.surface() == set()


def test_every_exit_code_and_json_key_is_still_there(release, tmp_path):
    assert len(release["json"]) > 1000
    assert set(release["json"]) - record.journey(tmp_path) == set()


@pytest.fixture
def installation(release, tmp_path, monkeypatch):
    """The release's folders in a new place, an hour after it wrote them."""
    unpack(release["archive"], tmp_path, monkeypatch, release["folder"])
    return tmp_path / "hermes"


def test_its_folder_and_repositories_carry_on(installation):
    status = call("status", "--json", code=3).json
    assert status["reasons"] == ["1 skill is gone: weather"]
    assert [(remote["name"], remote["behind"]) for remote in status["remotes"]] == [("far", 0)]
    call("verify"), call("verify", "--remote", "far")

    call("restore", "skill:weather", "--yes")
    assert (installation / "skills/general/weather/scripts/fetch.sh").is_file()
    saved = call("backup", "--json").json
    assert (saved["alerts"], saved["warnings"], saved["pushed"][0]["error"]) == ([], [], None)
    assert call("show", "--json").json["parent"] == status["snapshot"]
    call("status")


def test_undoing_its_restore_keeps_a_chat_that_was_cleared_since(installation):
    homes.sql(installation, "DELETE FROM messages WHERE session_id = 'chat-1'")
    assert "a live chat never loses messages" in call("undo", "--yes").stdout
    assert homes.sql(installation, "SELECT id FROM sessions") == [("chat-1",)]


def test_its_restores_can_be_undone(installation):
    def messages():
        return homes.sql(installation, "SELECT session_id, count(*) FROM messages GROUP BY 1")

    assert messages() == [("chat-1", 2), ("chat-2", 2)]
    assert "a live chat never loses messages" in call("undo", "--yes").stdout
    assert messages() == [("chat-1", 2)]  # It had only made this chat whole, so the chat stays.
    call("undo", "--yes")
    assert homes.get_memory(installation) == ["Learned since."]
