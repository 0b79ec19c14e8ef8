"""How notices are shown and sent, and the setting that says how long changes are kept."""

import json

import pytest
from msgspec.structs import replace

import ark as api
from ark.errors import UsageError
from ark.machine import config_file, settings
from ark.machine.machine import Machine
from ark.plugin import replies
from ark.plugin.profile import Profile
from ark.repository.model import Alert
from ark.status import notify, survey
from ark.status.health import assess
from ark.text import DAY
from tests.plugin.helpers import HOSTILE, small_home
from tests.support.inprocess import call

START = 1_800_000_000


def notice(number, piece="default/config", message=None):
    message = message or f"config.yaml lost key{number}"
    return Alert(f"{number:08x}", START, piece, "keys", (), ("private",), message, piece, "")


@pytest.fixture
def notices(scratch, monkeypatch):
    small_home(scratch.home)
    call("backup")
    found = []
    monkeypatch.setattr(survey, "open_notices", lambda history: list(found))
    return found


def test_notices_are_listed_as_text_and_leave_the_status_healthy(notices, scratch):
    hostile = notice(1, message=" ".join(HOSTILE[1:]))
    notices += [hostile, notice(2, "work/config"), notice(3), notice(4), notice(5)]
    text, answer = call("status").stdout, json.loads(call("status", "--json").stdout)
    assert "5 notices" in text and "ark dismiss 00000003" in text and "2 more" in text
    assert "\x1b" not in text and answer["healthy"] and len(answer["notices"]) == 5
    assert len(json.loads(call("status", "--json", "--profile", "work").stdout)["notices"]) == 1
    profile = Profile(scratch.home, "default")
    reply = replies.status(answer, profile, brief=False)
    assert "4 notices" in reply and answer["notices"][2]["command"] in reply
    assert "key2" not in reply and "@everyone" not in reply and "\x1b" not in reply
    assert "key3" not in replies.status(answer, profile, brief=True)


def test_the_api_has_the_status(notices, scratch):
    status = api.open(scratch.home, env={"ARK_DIR": str(scratch.ark_dir)}).status()
    assert status.healthy and status.notices == status.alerts == []


@pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.
def test_a_digest_comes_at_most_weekly_whatever_the_clock_does(notices, configure, listener):
    configure(f'notify = ["json://{listener.address}/tell"]')

    def digests_on(day):
        listener.requests.clear()
        with Machine() as machine:
            health = assess(machine, machine.config.now())
            notify.tell(replace(machine.config, now=lambda: START + day * DAY), health)
        return "".join(listener.messages())

    notices.append(notice(1))
    assert not digests_on(0) and not digests_on(6)
    listener.refused.add("/tell")
    assert not digests_on(7)
    listener.refused.clear()
    assert "key1" in (text := digests_on(8)) and "private" not in text
    notices.append(notice(2))
    assert not digests_on(9) and not digests_on(-300) and not digests_on(10)
    assert "key2" in (text := digests_on(400)) and "key1" not in text
    notices.append(notice(3))
    assert not digests_on(11) and "key3" in digests_on(18) and not digests_on(40)


def test_the_history_takes_a_span_or_forever(tmp_path):
    assert settings.history_cutoff("forever", START) is None
    assert settings.history_cutoff("2 weeks", START) == START - 14 * DAY
    assert settings.history_cutoff("6m", START) == settings.history_cutoff("6mo", START)
    assert "history" in config_file.parse('history = "6m"', tmp_path).policy.ambiguity
    for text in ('history = "soon"', "history = 30", 'history = "0d"', "history = true"):
        with pytest.raises(UsageError, match="history is"):
            config_file.parse(text, tmp_path)
    with pytest.raises(UsageError, match="Move history above"):
        config_file.parse('[retention]\nhistory = "2y"', tmp_path)


def test_a_shorter_history_waits_for_the_user(notices, configure):
    configure('history = "2d"')
    call("backup")
    waiting = call("prune", code=None).output
    assert "changes for 2d" in waiting and "changes for 1y" in waiting
    call("prune", "--yes")
    assert "keeps less" not in call("prune").output
