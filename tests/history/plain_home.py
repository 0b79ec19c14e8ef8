"""A Hermes home as a plain dictionary, and the rules of a revert stated on that dictionary.

A home maps each item's name to its parts, and each part to some made-up words. A name starts with
three letters that give its kind. Every text is made of words that occur nowhere else, so it is
never in doubt whether a text survives.
"""

import shutil

from ruamel.yaml import YAML

from tests.support import homes

SOUL, CONFIG = "soul", "config"
MEMORY, SKILL, JOB, KEY, CHAT = "mem", "ski", "job", "env", "cha"
CONFLICT = "conflict"


def kind_of(name):
    return name if name in (SOUL, CONFIG) else name[:3]


def name_in(shown):
    """Return the item that a name in Ark's output stands for."""
    word = shown.split()[0].lower()
    return SOUL if word == "soul.md" else CONFIG if word.startswith(("config", "opt")) else word


def _of(home, kind):
    return {name: parts for name, parts in home.items() if kind_of(name) == kind}


def _lines(path):
    return path.read_text().splitlines() if path.exists() else []


def read(folder):
    """Read the home from disk, and fail if anything is there twice."""
    rows = []
    for entry in homes.get_memory(folder):
        name, head, *body, tail = entry.split()
        rows.append((name, {"head": head, "body": " ".join(body), "tail": tail}))
    lines = [line.split(" ", 1) for line in _lines(folder / "SOUL.md")]
    assert len(dict(lines)) == len(lines), lines
    rows.append((SOUL, dict(lines)))
    rows.append((CONFIG, YAML(typ="safe").load(folder / "config.yaml") or {}))
    for main in folder.glob("skills/*/*/SKILL.md"):
        _, name, _, _, body, _, step = _lines(main)
        files = {f.stem: f.read_text().strip() for f in main.parent.glob("references/*")}
        rows.append((name.removeprefix("name: "), {"body": body, "step": step} | files))
    for job in homes.get_jobs(folder):
        fields = {"body": job["prompt"], "model": job["model"], "deliver": job["deliver"]}
        rows.append((job["name"], fields))
    for line in _lines(folder / ".env"):
        key, value = line.split("=")
        rows.append((key.lower(), {"value": value}))
    for chat, messages in homes.get_chats(folder).items():
        assert messages == sorted(set(messages)), f"{chat} has messages twice, or out of order"
        rows.append((chat, dict(message.split(" ", 1) for message in messages)))
    assert len(dict(rows)) == len(rows), sorted(name for name, _ in rows)
    return dict(rows)


def write(folder, home, name, earlier):
    """Make the disk agree with `home` on one item, whose parts were `earlier`."""
    kind, parts = kind_of(name), home.get(name)
    if kind == MEMORY:
        entries = _of(home, MEMORY).items()
        homes.set_memory(folder, [f"{n} {p['head']} {p['body']} {p['tail']}" for n, p in entries])
    elif kind == SOUL:
        homes.write(folder / "SOUL.md", "".join(f"{k} {v}\n" for k, v in parts.items()))
    elif kind == CONFIG:
        homes.write(folder / "config.yaml", "".join(f"{k}: {v}\n" for k, v in parts.items()))
    elif kind == SKILL:
        _write_skill(folder, name, parts)
    elif kind == JOB:
        jobs = [
            homes.job(n, id=n, prompt=p["body"], model=p["model"], deliver=p["deliver"])
            for n, p in _of(home, JOB).items()
        ]
        homes.set_jobs(folder, jobs)
    elif kind == KEY:
        lines = (f"{n.upper()}={p['value']}\n" for n, p in _of(home, KEY).items())
        homes.write(folder / ".env", "".join(lines), 0o600)
    else:
        _write_chat(folder, name, parts, earlier)


def _write_skill(folder, name, parts):
    for place in folder.glob(f"skills/*/{name}*"):
        shutil.rmtree(place)
    if parts:
        place = folder / "skills/general" / name
        front = f"---\nname: {name}\ndescription: A skill.\n---\n"
        homes.write(place / "SKILL.md", f"{front}{parts['body']}\n\n{parts['step']}\n")
        for file in parts.keys() - {"body", "step"}:
            homes.write(place / f"references/{file}.md", parts[file] + "\n")


def _write_chat(folder, name, parts, earlier):
    """A message's part is the number of the moment at which it was written."""
    if parts is None:
        homes.delete_chat(folder, name)
        return
    if earlier is None:
        homes.add_chat(folder, name, name, messages=())
    for moment in (earlier or {}).keys() - parts.keys():
        homes.sql(folder, "DELETE FROM messages WHERE content LIKE ?", f"{moment} %")
    if new := sorted(parts.keys() - (earlier or {}).keys()):
        rows = [(name, "user", f"{moment} {parts[moment]}", 1.7e9 + int(moment)) for moment in new]
        marks = ", ".join(["(?, ?, ?, ?)"] * len(rows))
        statement = f"INSERT INTO messages (session_id, role, content, timestamp) VALUES {marks}"
        homes.sql(folder, statement, *(value for row in rows for value in row))
    homes.sql(folder, "UPDATE sessions SET message_count = ? WHERE id = ?", len(parts), name)


def differing(one, other):
    return sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))


def reverted(name, old, new, live):
    """Return an item once the change from `old` to `new` is taken back, or else CONFLICT."""
    if kind_of(name) == CHAT:  # A revert never takes a message away.
        left = {k: text for k, text in (old or {}).items() if k not in (new or {})}
        return (live or {}) | left if left else live
    if kind_of(name) == SKILL and old and live and new is None:
        # The skill is there again, and gains the files that it lacks.
        return live | old if all(live[k] == old[k] for k in old.keys() & live.keys()) else CONFLICT
    if live in (old, new):
        return old
    if name == SOUL and not live:  # Nothing is lost when an empty soul is replaced.
        return old
    if None in (old, new, live):
        return CONFLICT
    merged = dict(live)
    for part in differing(old, new):
        if live.get(part) not in (old.get(part), new.get(part)):
            return CONFLICT
        merged[part] = old.get(part)
    return {part: text for part, text in merged.items() if text is not None}
