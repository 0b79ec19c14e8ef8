"""Journeys on a state.db that one SQLite owns while Ark runs on another.

`owner(script)` runs SQL with the owner's SQLite, and returns the rows of its last statement.
`ark(*words, input=)` runs Ark. The database has Hermes's tables, and either layout of its indexes.
"""

import json

INDEXES = ("messages_fts", "messages_fts_trigram")
SECRET = "sk-dummy-Leak0042abcdefGHIJ7788"


def image(text):
    parts = [{"type": "text", "text": text}, {"type": "image_url", "url": "data:," + "QUJD" * 3000}]
    return f"char(0) || 'json:{json.dumps(parts, ensure_ascii=False)}'"


def add(chat_id, *contents):
    """Each content is an SQL expression."""
    script = (
        f"INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES ('{chat_id}', 'cli', 2e9);"
    )
    for content in contents:
        script += (
            "INSERT INTO messages (session_id, role, content, timestamp)"
            f" VALUES ('{chat_id}', 'user', {content}, 2e9 + (SELECT count(*) FROM messages));"
        )
    return script


def delete(chat_id):
    messages = f"DELETE FROM messages WHERE session_id = '{chat_id}';"
    return f"{messages} DELETE FROM sessions WHERE id = '{chat_id}';"


def said(owner, chat_id):
    query = f"SELECT hex(content) FROM messages WHERE session_id = '{chat_id}' ORDER BY id;"
    return [bytes.fromhex(content).decode() for (content,) in owner(query)]


def require_sound(owner):
    checks = (f"INSERT INTO {i} ({i}, rank) VALUES ('integrity-check', 1);" for i in INDEXES)
    assert [list(row) for row in owner("".join(checks) + "PRAGMA integrity_check;")] == [["ok"]]


def merging(owner, ark):
    """No live message shows the owner's rule, and Ark's own first merge rewrites the header."""
    owner(add("kept", "'Hello.'") + add("text", f"'{'Only words. ' * 2000}'"))
    owner(add("photo", "'Look.'", image("日本語の写真")))
    chat = said(owner, "photo")
    ark("backup")
    owner(delete("photo") + delete("text"))
    ark("restore", "session:text", "--yes")
    ark("restore", "session:photo", "--yes")
    require_sound(owner)
    assert said(owner, "photo") == chat
    ark("undo", "--yes")
    require_sound(owner)
    assert said(owner, "photo") == []
    ark("restore", "session:photo", "latest", "--yes")
    require_sound(owner)
    owner(delete("photo"))
    require_sound(owner)


def moving(owner, ark):
    """The lost message's id is taken, so the owner's own images must move to make room."""
    owner(
        add("photo", "'First.'", image("lost"), image("stays"), "'a NUL ' || char(0) || 'within'")
    )
    chat = said(owner, "photo")
    ark("backup")
    ((lost,),) = owner("SELECT min(id) + 1 FROM messages WHERE session_id = 'photo';")
    owner(
        f"DELETE FROM messages WHERE id = {lost}; {add('other')} INSERT INTO messages"
        f" (id, session_id, role, content, timestamp) VALUES ({lost}, 'other', 'user', 'Mine.', 0);"
    )
    ark("restore", "session:photo", "latest", "--yes")
    assert said(owner, "photo") == chat
    require_sound(owner)


def erasing_and_rebuilding(owner, ark):
    """After an erase, a snapshot leaves the indexes of either layout out."""
    owner(add("plain", f"'My key is {SECRET}'") + add("photo", image(f"Also {SECRET}"), image("é")))
    ark("backup", "--label", "with-images")
    assert json.loads(ark("verify", "--drill", "--json").stdout)["merges"] >= 1
    ark("erase", "--text", "--yes", input=SECRET)
    owner(delete("photo"))
    ark("restore", "file:state.db", "with-images", "--yes")
    require_sound(owner)
    assert len(said(owner, "photo")) == 2 and SECRET not in said(owner, "photo")[0]
    drilled = json.loads(ark("verify", "--drill", "--json").stdout)
    assert drilled["searches"] >= 2 and drilled["merges"] >= 1


def merging_after_a_whole_restore(owner, ark):
    """An erase, a rebuild and the copying must leave the owner's name in the header."""
    owner(add("long", "hex(randomblob(9000))") + add("photo", image("a cat")))
    ark("backup", "--label", "with-image")
    owner(delete("photo"))
    ark("backup", "--label", "without")
    ark("erase", "session:long", "--yes")
    owner(add("later", "'Later.'"))
    ark("restore", "file:state.db", "without", "--yes")
    ark("restore", "session:photo", "with-image", "--yes")
    assert len(said(owner, "photo")) == 1
    require_sound(owner)


JOURNEYS = [merging, moving, erasing_and_rebuilding, merging_after_a_whole_restore]
