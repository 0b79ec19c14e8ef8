"""Reading a saved folder, file or chat for the tab. Credentials stay hidden, as in a terminal."""

from __future__ import annotations

from .profile import DEFAULT, Profile
from .runner import Json, Runner

MOST_TEXT_BYTES = 256 * 1024
MOST_ENTRIES = 5000


def _selector(path: str) -> str:
    """The dot keeps a name that starts with a tilde from meaning the user's own folder."""
    return f"file:{path}" if path.startswith("/") else f"file:./{path}"


def _operands(piece: str, snapshot: str) -> list[str]:
    return [piece, snapshot] if snapshot else [piece]


def folder(ark: Runner, profile: Profile, path: str, snapshot: str) -> Json:
    """List a folder, its own folders first. With no path, it is the profile's own."""
    top = "" if profile.name == DEFAULT else f"profiles/{profile.name}"
    found = ark.run(profile, "ls", operands=_operands(_selector(path or top), snapshot))
    entries = [entry for entry in found["items"] if entry["path"] != "profiles"]
    entries.sort(key=lambda entry: (entry["type"] != "folder", entry["path"].casefold()))
    return found | {"top": top, "items": entries[:MOST_ENTRIES], "total": len(entries)}


def file(ark: Runner, profile: Profile, path: str, snapshot: str) -> Json:
    """`text` is None for what is large, binary or no plain file."""
    found = ark.run(profile, "ls", operands=_operands(_selector(path), snapshot))
    entry = next((entry for entry in found["items"] if entry["path"] == path), None)
    about = {"snapshot": found["snapshot"], "size": entry and entry["size"], "text": None}
    if not entry or entry["type"] != "file" or entry["size"] > MOST_TEXT_BYTES:
        return about
    text = ark.run(profile, "cat", operands=[_selector(path), found["snapshot"]]).get("text")
    return about if text is None or "\0" in text else about | {"text": text}


def chat(ark: Runner, profile: Profile, chat_id: str, snapshot: str) -> Json:
    found = ark.run(
        profile, "cat", operands=_operands(f"{profile.name}/session:{chat_id}", snapshot)
    )
    del found["text"]  # Unlike `messages`, it has any credentials that the chat holds.
    return found
