"""The agent's tool calls, as the plugin marks them in Ark's folder, and which made a change."""

import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ark.disk import read_or_empty
from ark.machine.config import Config
from ark.repository.model import Cause, PieceKey, kind_name_of, profile_of
from ark.text import inert

# The plugin writes a running call's marker every second. After this long, Hermes counts as killed.
SILENT_NS = 5_000_000_000
FILE_CLOCK_NS = 2_000_000_000  # A file system can date a write this much too early.
MAX_NAME_CHARACTERS = 200
# These tools change only one kind, in their own profile, or none. Any other may change anything.
# Hermes has given some of these names the ending "_manage", and they count with or without it.
# The calls of a subagent have markers of their own, so `delegate_task` explains nothing itself.
_ONLY_KIND = {
    "memory": "memory",
    "skill": "skills",
    "cronjob": "cron",
    **dict.fromkeys(["clarify", "delegate_task", "ark_checkpoint", "ark_history"], ""),
    **dict.fromkeys(["todo", "todo_list"], ""),
}
_WATCHED_IN_EVERY_PROFILE = frozenset({"memory", "soul", "config", "secrets", "cron"})


class Call(msgspec.Struct, frozen=True):
    """One marker. The defaults describe one that cannot be read, which makes causes unknown."""

    profile: str = ""
    chat: str = ""
    tool: str = ""
    curator: bool = False  # The agent that called is the curator's.
    clean: bool = False  # When it began, the brain held no unsaved change of unknown origin.
    started_ns: int = 0
    ended_ns: int = 0  # This is 0 while the plugin still waits for the call or its checkpoint.

    def could_make(self, piece: PieceKey, changed_ns: int) -> bool:
        """Whether the call can explain a change to files that were last written at that time."""
        kind, is_own = kind_name_of(piece), profile_of(piece) == self.profile
        only_kind = _ONLY_KIND.get(self.tool.removesuffix("_manage"))
        if only_kind is not None and not (is_own and kind == only_kind):
            return False
        if self.ended_ns and changed_ns > self.ended_ns:
            return False
        # Where the plugin's fingerprint does not see every file, a clean start proves nothing.
        is_watched = kind in _WATCHED_IN_EVERY_PROFILE or (is_own and kind == "skills")
        # The fingerprint sees most of the profile's own code, so only there is a margin safe.
        return is_watched or changed_ns >= self.started_ns - (FILE_CLOCK_NS if is_own else 0)


Calls = dict[Path, Call]  # by marker


def notes_folder(config: Config) -> Path:
    """Name the folder in which the plugin writes about this home.

    The tag is a CRC, since the plugin has no BLAKE3 and hashlib is slow to load.
    """
    tag = f"{zlib.crc32(os.fsencode(config.home.root)):08x}"
    return config.folder.state / f"hermes-{tag}"


def calls_under_way(config: Config) -> Calls:
    """List the calls that are running, and those that ended with their changes unsaved."""
    folder, calls = notes_folder(config), {}
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith("call-") and name.endswith(".json"):
                with suppress(OSError):  # The call has just finished.
                    calls[folder / name] = _read(folder / name)
    return calls


def _read(path: Path) -> Call:
    data = read_or_empty(path, 2**16)
    silent_from_ns = path.stat().st_mtime_ns + SILENT_NS
    try:
        call = msgspec.json.decode(data, type=Call)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        call = Call()
    if call.ended_ns or silent_from_ns - 2 * SILENT_NS < time.time_ns() < silent_from_ns:
        return call
    return msgspec.structs.replace(call, ended_ns=silent_from_ns)


def clear_ended(calls: Calls) -> None:
    for path, call in calls.items():
        if call.ended_ns:
            with suppress(OSError):
                path.unlink()


def cause_among(calls: Sequence[Call]) -> Cause:
    """Say as much as holds for every one of the calls that could have made a change."""

    def shared(*values: str) -> str:
        return inert(values[0])[:MAX_NAME_CHARACTERS] if len(set(values)) == 1 else ""

    if not calls or not all(call.clean for call in calls):
        return Cause()
    if any(call.curator for call in calls):
        return Cause("hermes", "curator") if all(call.curator for call in calls) else Cause()
    profile, chat = shared(*(c.profile for c in calls)), shared(*(c.chat for c in calls))
    return Cause("agent", "", profile, chat, shared(*(call.tool for call in calls)))
