"""One start of the virtual machine: check what the last power cut left, and work until the next.

    python -m tests.vm.power_cut_round NUMBER [OPERATION]

This runs inside the guest. The home, Ark's folder and the repository lie on the spare disk. What
Ark has reported is noted on the system's disk, so that writing the note flushes nothing of Ark's.
"""

import os
import pickle
import random
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.faults.faulty import restored, state
from tests.support import homes
from tests.support.inprocess import call

CUT_NOW = "cut the power now"
DISK, NOTES, OUT = Path("/mnt"), Path("/root/notes"), Path("/root/restored")
HOME = DISK / "hermes"
KEPT_SNAPSHOTS = 3  # Each is restored after every cut, so the older ones are forgotten.
_WRITES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}


@dataclass
class Notes:
    saved: dict = field(default_factory=dict)  # what each reported snapshot must restore to
    versions: list = field(default_factory=list)  # the states that each file may have now
    steps: dict = field(default_factory=dict)  # how many each operation took when it last ended

    def keep(self):
        with open(fresh := NOTES.with_suffix(".new"), "wb") as file:
            pickle.dump(self, file)
            file.flush()
            os.fsync(file.fileno())
        fresh.replace(NOTES)
        os.fsync(os.open(NOTES.parent, os.O_RDONLY))


def check(notes):
    """Each file is wholly old or new, Ark goes on unaided, and each reported snapshot restores."""
    now = state(HOME)
    for place in set(now).union(*notes.versions):
        versions = [version.get(place) for version in notes.versions]
        if place.endswith("state.db"):  # Chats are merged one by one.
            for chat in set(now[place]).union(*versions):
                assert now[place].get(chat) in [version.get(chat) for version in versions], chat
        elif place not in now or now[place][0] != "folder":
            assert now.get(place) in versions, f"{place} is neither old nor new"
    backup(notes)  # This also finishes a restore that was cut short.
    assert state(HOME) in notes.versions, "the home is left half restored"
    assert not list(HOME.rglob(".ark-tmp-*"))
    call("verify")
    for snapshot, expected in notes.saved.items():
        assert restored(snapshot, OUT) == expected, f"{snapshot} restores to something else"


def backup(notes):
    snapshot = call("backup", "--json").json["snapshot"]
    notes.saved[snapshot] = state(HOME)


def live_on(number, dice):
    homes.set_memory(HOME, [*homes.MEMORY, f"Round {number} was about beans."])
    homes.add_skill(HOME, f"skill-{number % 4}", body=f"Version {number}.\n" * 40)
    homes.add_chat(HOME, f"round-{number}", f"Round {number}")
    homes.write(HOME / "workspace/large", dice.randbytes(1_200_000))
    for each in range(dice.choice([3, 40])):  # A restore flushes few and many files differently.
        homes.write(HOME / f"workspace/notes/{each}.md", f"Note {each}, round {number}.\n" * 99)


def prepare(notes, operation, number, dice):
    """Return the command, and note the states between which it takes the home."""
    live_on(number, dice)
    if operation != "backup":
        backup(notes)
    for snapshot in list(notes.saved)[:-KEPT_SNAPSHOTS]:
        call("forget", snapshot, "--now", "--yes")
        del notes.saved[snapshot]
    notes.versions = [state(HOME)]
    if operation == "restore":
        oldest, saved = next(iter(notes.saved.items()))
        notes.versions.append(saved)
        return "restore", "all", oldest, "--exact", "--yes"
    return ("prune", "--purge", "--yes") if operation == "prune" else ("backup",)


def wait_for_the_cut(dice):
    if dice.random() < 0.5:
        # Another program's fsync makes every rename durable, but not the content of Ark's files.
        descriptor = os.open(DISK / "bystander", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.write(descriptor, b".")
        real_fsync(descriptor)
    os.write(1, f"{CUT_NOW}\n".encode())  # While a command runs, sys.stdout is its own.
    os.kill(os.getpid(), signal.SIGSTOP)


real_fsync = os.fsync


def run_until_the_cut(notes, operation, command, dice):
    """The first run of each operation, and about one in six after it, gets to report success."""
    steps = []
    cut_at = dice.randint(1, notes.steps[operation] * 6 // 5) if operation in notes.steps else 0

    def step():
        steps.append(None)
        if len(steps) == cut_at:
            wait_for_the_cut(dice)

    def audit(event, arguments):
        if event in _WRITES and str(arguments[0]).startswith(str(DISK)):
            step()

    sys.addaudithook(audit)
    os.fsync = lambda descriptor: step() or real_fsync(descriptor)
    printed = call(*command, "--json").json
    os.fsync = real_fsync
    notes.steps[operation], notes.versions = len(steps), notes.versions[-1:]
    if operation == "backup":
        notes.saved[printed["snapshot"]] = notes.versions[0]
    notes.keep()
    print("reported", flush=True)
    wait_for_the_cut(dice)


def main(number, operation=None):
    os.environ.update(HOME="/root", HERMES_HOME=str(HOME), ARK_DIR=str(DISK / "ark"))
    if NOTES.exists():
        check(notes := pickle.loads(NOTES.read_bytes()))
    else:
        homes.make_home(HOME)
        backup(notes := Notes())
    if operation:
        dice = random.Random(number)
        command = prepare(notes, operation, int(number), dice)
        os.sync()
        notes.keep()
        run_until_the_cut(notes, operation, command, dice)


if __name__ == "__main__":
    main(*sys.argv[1:])
