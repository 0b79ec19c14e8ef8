"""`ark cat session:` prints a chat for people, and its JSON stays as programs know it."""

import json
import shlex

import pytest

from ark.text import local_time
from tests.losses.helpers import backup
from tests.support.homes import add_chat, delete_chat, get_chats, sql
from tests.support.inprocess import call

PICTURE = "QUJD" * 1000
HIDDEN = [
    "It is dummy-env-secret, from my .env.",
    "And dummy-of-the-config is from my config.",
    "export SERVICE_TOKEN=dummy-value",
    "Use sk-dummy-0123456789abcdef now.",
    json.dumps({"output": "first\nsk-dummy-0123456789abcdef"}),
    json.dumps({"output": json.dumps({"api_key": "dummy-value"})}),
    "My password is dummy-2024.",
    "Authorization: Bearer dummy-0123456789",
    "https://sam:dummy-value@example.org/",
    "-----BEGIN PRIVATE KEY-----\ndummy-value\n-----END PRIVATE KEY-----",
]
SHOWN = [
    "The key is under the mat, and the password is forgotten.",
    "token = tokenizer.next_token(max_tokens=100000000)",
    'export API_KEY="$OTHER_KEY" # see task-management-and-planning, commit 78dd1cb0123456789',
]


def test_a_transcript_has_times_brief_calls_and_the_names_of_images(home):
    parts = [
        {"type": "text", "text": "What is this?"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},
        {"type": "image", "source": {"media_type": "image/gif", "data": PICTURE}},
    ]
    add_chat(home, "leaf", "A leaf", ["\0json:" + json.dumps(parts), "", "\0json:[broken"])
    arguments = json.dumps({"query": "日本語 " + "leaf " * 100})
    calls = json.dumps([{"function": {"name": "search", "arguments": arguments}}])
    sql(home, "ALTER TABLE messages ADD COLUMN tool_calls TEXT")
    sql(home, "ALTER TABLE messages ADD COLUMN active DEFAULT 1")
    sql(home, "UPDATE messages SET tool_calls = ? WHERE content = ''", calls)
    sql(home, "UPDATE messages SET timestamp = 1.8e9, active = 0 WHERE id = 7")
    backup()
    heading, *lines = call("cat", "session:leaf").stdout.splitlines()
    assert heading.startswith("A leaf  leaf, 3 messages, cli, ")
    called = lines.pop(8)
    assert called.startswith('→ search {"query": "日本語 leaf') and len(called) == 200
    assert lines == [
        *("", f"--- {local_time(1.7e9)} ---"),
        *("[user]", "What is this?", "(image/png, 3.0 kB)", "(image/gif, 3.0 kB)", ""),
        *("[assistant]", ""),
        f"--- {local_time(1.8e9)}, compacted or undone since ---",
        *("[user]", "\\x00json:[broken", ""),
    ]
    found = call("cat", "session:leaf", "--json").json
    first, _, last = get_chats(home)["leaf"]
    assert found["text"] == f"[user]\n{first}\n\n[assistant]\n{calls}\n\n[user]\n{last}\n\n"
    (made,) = found["messages"][1]["tool_calls"]
    assert json.loads(made["arguments"]) == json.loads(arguments)
    assert found["messages"][2]["time"] == "2027-01-15T08:00:00+00:00"


def test_credentials_in_a_chat_are_shown_only_with_reveal(home):
    (home / "config.yaml").write_text("model:\n  api_key: dummy-of-the-config\n")
    add_chat(home, "keys", "About dummy-env-secret", [*HIDDEN, *SHOWN])
    backup()
    hidden = call("cat", "session:keys")
    assert "dummy-" not in hidden.output and "--reveal" in hidden.stderr
    found = call("cat", "session:keys", "--json").json
    stored = found.pop("text")  # The first release printed this as it is, and programs rely on it.
    assert "dummy-" not in str(found) and all(text in stored for text in HIDDEN)
    assert all(text in call("cat", "session:keys").stdout for text in SHOWN)
    revealed = call("cat", "session:keys", "--reveal")
    assert all(text in revealed.stdout for text in HIDDEN) and not revealed.stderr
    assert not call("cat", "session:Baking").stderr


@pytest.mark.parametrize("name", ["chat-1", "Baking"])
def test_a_chat_that_only_the_history_holds_is_shown(home, name):
    for said in ("PIN_TOKEN=dummy-value", "Thank you."):
        sql(home, "INSERT INTO messages VALUES (NULL, 'chat-1', 'user', ?, 1.7e9)", said)
    backup()
    sql(home, "DELETE FROM messages WHERE content LIKE 'PIN%'")
    backup("--label", "last")
    saved = call("cat", f"session:{name}", "--json").json
    delete_chat(home, "chat-1")
    backup()
    call("forget", "first", "latest~2", "last", "--now", "--yes")
    call("prune", "--now", "--yes")
    assert call("cat", f"session:{name}", "--json").json == saved | {"deleted": True}
    call("cat", f"session:{name}", "latest", code=1)
    call("cat", "session:unknown", code=1)
    shown = call("cat", f"session:{name}").stdout
    assert "[assistant]\nFeed it twice a day." in shown
    back, earlier = (shlex.split(line.partition(": ark ")[2]) for line in shown.splitlines()[1:3])
    assert "PIN_TOKEN=(hidden)" in call(*earlier).stdout
    assert "PIN_TOKEN=dummy-value" in call(*earlier, "--reveal").stdout
    call(*back, "--yes")
    assert "Feed it twice a day." in get_chats(home)["chat-1"]
