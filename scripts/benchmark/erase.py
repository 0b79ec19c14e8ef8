"""`ark erase` in the standard home, with a month of snapshots."""

import json
import sys

from find import NOTE_FILE, month

# Each has its arguments, and the text that is typed.
ERASES = {
    "a text in one old file": (["--text"], "tulips of lot 003"),
    "a file": ([f"file:{NOTE_FILE}"], ""),
    "a text in the chats": (["--text"], "monkeypatch"),
}


def erase(bench):
    ark, found = month(bench), {}
    for name, (words, typed) in ERASES.items():
        before = ark.stored_bytes()
        cost = ark.run("erase", *words, "--yes", "--json", typed=typed)
        rewritten = len(json.loads(ark.output)["snapshots"])
        ark.run("find", *([typed] if typed else ["--name", NOTE_FILE]), "--json")
        if not rewritten or json.loads(ark.output)["matches"]:
            sys.exit(f"Ark did not erase {name}.")
        sizes = {"bytes_before": before, "bytes_after": ark.stored_bytes()}
        found[name] = cost._asdict() | sizes | {"snapshots": rewritten}
    ark.run("verify")
    return found
