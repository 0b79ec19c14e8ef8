"""Telling Ark which tool calls are under way, so that it can say who made a change.

Each call has a marker file in Ark's folder. A flag of the plugin's own checkpoint would not do,
because the daemon or another chat may save the change first, and an older Ark would refuse the
flag. `ark/history/calls.py` reads the markers.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

from .profile import Profile
from .runner import Json, Runner

BEAT_SECONDS = 1.0  # A marker is written again this often, which shows that Hermes is alive.
MOST_MARKERS = 200  # An Ark that is failing, or too old to read markers, clears none.
MOST_SESSIONS = 2000


def _write(path: Path, value: Json) -> None:
    """Ark never sees half a file. A file that cannot be written only leaves a cause unknown."""
    with suppress(OSError):
        # Ark's own folder is never made here, since Ark would start an empty repository in it.
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_text(json.dumps(value))
        draft.replace(path)


class Marker:
    """One call's file, from before the call until its changes are saved."""

    def __init__(self, folder: Path | None, call: Json, task: str, runs_code: bool) -> None:
        self.call = call | {"started_ns": time.time_ns()}
        self.task, self.runs_code = task, runs_code
        self._path = folder and folder / f"call-{time.time_ns()}-{os.urandom(6).hex()}.json"
        self._lock = threading.Lock()
        self._closed = threading.Event()
        if self._path:
            _write(self._path, self.call)
            with suppress(RuntimeError):  # No thread can start while Python shuts down.
                threading.Thread(target=self._beat, args=(self._path,), daemon=True).start()

    def _beat(self, path: Path) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            with self._lock:
                if not self._closed.is_set():
                    _write(path, self.call)

    def close(self, ended_ns: int, *, is_spent: bool) -> None:
        """A marker whose changes are not saved yet stays, for the backup that saves them."""
        with self._lock, suppress(OSError):
            self._closed.set()
            if self._path and is_spent:
                self._path.unlink()
            elif self._path:
                _write(self._path, self.call | {"ended_ns": ended_ns})
                for path in sorted(self._path.parent.glob("call-*"))[:-MOST_MARKERS]:
                    path.unlink()


class Calls:
    """The calls under way in this process, and the chats that they belong to."""

    def __init__(self, ark: Runner) -> None:
        self._ark = ark
        self._lock = threading.Lock()
        self._open: list[Marker] = []
        self._owners: dict[str, str | None] = {}  # by session: its chat, or None for the curator

    def note_subagent(
        self, parent_session_id: object = None, child_session_id: object = None, **_: object
    ) -> None:
        """What a subagent does is the work of the chat that started it."""
        if parent_session_id and child_session_id:
            parent = str(parent_session_id)
            self._note_owner(str(child_session_id), self._owners.get(parent, parent))

    def note_session(self, session_id: object = None, platform: object = None, **_: object) -> None:
        """The curator consolidates skills through an agent of its own, which is no chat."""
        if session_id and platform == "curator":
            self._note_owner(str(session_id), None)

    def _note_owner(self, session: str, owner: str | None) -> None:
        with self._lock:
            self._owners[session] = owner
            if len(self._owners) > MOST_SESSIONS:
                del self._owners[next(iter(self._owners))]

    def note_hermes(self, profile: Profile, *, has_middleware: bool) -> None:
        """Tell Ark which Hermes runs this home, since Ark's own PATH may lead to another."""
        module, folder = sys.modules.get("hermes_cli"), self._folder(profile)
        if module and folder:
            source, version = getattr(module, "__file__", ""), getattr(module, "__version__", "")
            about = {"source": str(source), "version": str(version), "middleware": has_middleware}
            _write(folder / "running.json", about)

    def begin(
        self, profile: Profile, tool: str, session: str, task: str, *, clean: bool, runs_code: bool
    ) -> Marker:
        """`clean` says that the brain holds no unsaved change of unknown origin."""
        with self._lock:
            owner = self._owners.get(session, session)
            who = {"profile": profile.name, "chat": owner or "", "curator": owner is None}
            call = who | {"tool": tool}
            # Hermes names no session for the calls that a script of `execute_code` makes.
            outer = [each for each in self._open if task and each.task == task]
            if not session and len({each.call["chat"] for each in outer}) == 1:
                call = next((each.call for each in outer if each.runs_code), call)
            marker = Marker(self._folder(profile), call | {"clean": clean}, task, runs_code)
            self._open.append(marker)
        return marker

    def end(self, marker: Marker, ended_ns: int, *, is_spent: bool) -> None:
        with self._lock:
            self._open.remove(marker)
        marker.close(ended_ns, is_spent=is_spent)

    def _folder(self, profile: Profile) -> Path | None:
        tag = f"{zlib.crc32(os.fsencode(os.path.realpath(profile.root))):08x}"
        folder = self._ark.link.folder
        return Path(folder, "state", f"hermes-{tag}") if folder else None
