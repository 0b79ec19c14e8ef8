"""Records an installation of a release without a history, with every sort of alert and loss.

Run this once, with only that release's `ark` folder first on the path:

    PYTHONPATH=RELEASE:. python -P tests/released/record_alerts.py COMMIT

It writes COMMIT-alerts.tar.gz beside itself. The archive's said.json holds what the release said.
"""

import json
import os
import random
import shutil
import socket
import sys
import tarfile
import tempfile
from itertools import islice
from pathlib import Path

from tests.released.record import HERE, environment
from tests.support import homes
from tests.support.inprocess import call

ARCHIVED = ("compost", "grafting", "mulch", "bees", "ferns", "roses", "ponds", "hedges")
OLD_CHATS = [f"old-{number}" for number in range(11)]
REWORDED = "Sam prefers very short answers and metric units."
TRAVEL = ["The passport expires in May.", "Window seats, always.", "Trains before planes."]


def steps_of(name, number):
    """Each step has words of its own, so that none lives on in another."""
    chance = random.Random(name)
    words = ("".join(chance.choices("aeioubdfgklmnprst", k=6)) for _ in range(7 * number))
    return "".join(f"{' '.join(islice(words, 7))}.\n" for _ in range(number))


def furnish(home):
    homes.make_home(home)
    for name in ("private", "frost", *ARCHIVED):
        homes.add_skill(home, name, body=steps_of(name, 6))
    homes.add_skill(home, "tides", body=steps_of("tides", 60))
    homes.add_chat(home, "early", "An early chat", ["When do I sow peas?", "In March."])
    for chat in OLD_CHATS:
        homes.add_chat(home, chat, f"Title of {chat}", [f"Question in {chat}.", "An answer."])
    homes.add_chat(home, "untitled", None, ["What is loam?", "Sand, silt and clay."])
    homes.write(home / "scripts/water.sh", "#!/bin/sh\necho water\n", 0o755)
    homes.write(home / "hooks/greet/HOOK.yaml", "name: greet\nevents: [session:start]\n")
    homes.write(home / "hooks/greet/handler.py", "def handle(event, context):\n    pass\n")
    homes.write(home / "plugins/notes/__init__.py", "def register(context):\n    pass\n")
    homes.set_memory(home / "profiles/travel", TRAVEL)
    homes.add_skill(home / "profiles/travel", "packing")
    homes.add_chat(home / "profiles/travel", "travel-1", "Lisbon")
    homes.set_memory(home / "profiles/lab", ["The incubator runs at 37 degrees."])
    homes.add_chat(home / "profiles/lab", "lab-1", "Cultures")
    homes.set_jobs(home / "profiles/work", [homes.job("invoices")])


def live(home):
    """Return the ids of the snapshots, by a name for each."""
    saved, skills = {}, home / "skills/general"

    def backup(name, *options):
        saved[name] = call("backup", "--json", *options, code=(0, 3)).json["snapshot"]

    backup("first", "--label", "first")
    homes.add_skill(home, "short-lived")
    homes.add_chat(home, "brief", "A brief chat", ["Is it going to rain?", "At noon."])
    homes.add_skill(home, "frost", body=steps_of("frost", 7))
    backup("taken")
    shutil.rmtree(skills / "short-lived"), shutil.rmtree(skills / "frost")
    homes.delete_chat(home, "brief"), homes.delete_chat(home, "early")
    backup("taken too")
    call("dismiss", "all")

    shutil.rmtree(skills / "private")
    homes.set_memory(home, [REWORDED, *homes.USER[1:]], "USER.md")
    homes.delete_chat(home, "chat-2")
    backup("reworded")
    call("lost", "--drop", "private")
    shutil.rmtree(home / "profiles/travel/skills/general/packing")
    backup("before the rename")
    (home / "profiles/travel").rename(home / "profiles/trips")
    homes.add_skill(home, "tides", body=steps_of("tides", 15))
    backup("gutted")

    homes.add_skill(home, "tides", body=steps_of("tides", 1))
    homes.write(home / "config.yaml", homes.CONFIG.partition("providers:\n")[0])
    (home / "skills/.archive").mkdir()
    for name in ARCHIVED:
        (skills / name).rename(home / "skills/.archive" / name)
    homes.write(home / "profiles/work/cron/jobs.json", '{"jobs": [{"id": ')
    homes.write(home / "profiles/work/config.yaml", "model: [unclosed\n")
    shutil.rmtree(skills / "weather"), shutil.rmtree(home / "profiles/lab")
    for chat in OLD_CHATS:
        homes.delete_chat(home, chat)
    homes.set_memory(home, ["Learned since."])
    homes.set_jobs(home, [])
    backup("harmed")
    call("forget", saved["taken"], saved["taken too"], "--now", "--yes")
    call("prune", "--now", "--yes")

    # A snapshot has seen the first restore, and none has seen the second.
    call("restore", "memory", "--yes")
    backup("last")
    call("restore", "cron", "--yes")
    return saved


def main(commit):
    socket.gethostname = lambda: "sample"
    with tempfile.TemporaryDirectory(prefix="ark-") as name:
        folder = Path(name)
        os.environ.update(environment(folder))
        furnish(folder / "hermes")
        call("init")
        said = {"folder": name, "snapshots": live(folder / "hermes")}
        said["alerts"] = call("status", "--json", code=3).json["alerts"]
        said["lost"] = call("lost", "--all", "--json").json["lost"]
        homes.write(folder / "said.json", json.dumps(said, indent=1))
        with tarfile.open(HERE / f"{commit}-alerts.tar.gz", "w:gz") as archive:
            for inner in ("hermes", "ark", "said.json"):
                archive.add(folder / inner, inner)


if __name__ == "__main__":
    main(sys.argv[1])
