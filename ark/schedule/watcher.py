"""Notices changes to a brain and to the chats by polling, which works on every file system."""

from __future__ import annotations

import threading
import time

from ark.backup.reader import rules_for
from ark.errors import ArkError
from ark.hermes import chat_digest
from ark.hermes.fingerprint import Fingerprints
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
from ark.machine.machine import Machine
from ark.schedule.agenda import SeenChats

# A brain of thousands of files is polled less often, to stay near this share of one core.
CPU_SHARE = 0.003
SHORTEST_SECONDS = 4.0
LONGEST_SECONDS = 30.0
# Once the chats have been read, they are left alone for this long, whatever Hermes writes.
CHATS_SECONDS = 120.0


class Watcher:
    """Polls on a thread of its own, so that a home on a dead mount holds up nothing else."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.fingerprint = ""  # empty while the home is missing or unreadable
        self.changed_at = 0.0
        self.chats: SeenChats | None = None
        self._polled_at = 0.0
        self._chats_read_at = 0.0
        self._pause = SHORTEST_SECONDS
        self._fingerprints = Fingerprints()
        self._thread: threading.Thread | None = None

    def poll(self, now: float, machine: Machine, *, with_chats: bool) -> None:
        """`machine` has the settings that decide what a backup skips."""
        if abs(now - self._polled_at) < self._pause or (self._thread and self._thread.is_alive()):
            return
        self._polled_at = now
        arguments = now, machine, with_chats
        self._thread = threading.Thread(target=self._look, args=arguments, daemon=True)
        self._thread.start()
        self._thread.join(1)

    def _look(self, now: float, machine: Machine, with_chats: bool) -> None:
        started = time.thread_time()
        try:
            rules = rules_for(machine.config, self.home)
            found = self._fingerprints.take(rules) if self.home.root.is_dir() else ""
            if found and with_chats:
                self._look_at_chats(now, rules)
        except (OSError, ArkError):
            found = ""
        cost = time.thread_time() - started
        self._pause = min(max(cost / CPU_SHARE, SHORTEST_SECONDS), LONGEST_SECONDS)
        if found != self.fingerprint:
            self.fingerprint, self.changed_at = found, now

    def _look_at_chats(self, now: float, rules: HomeRules) -> None:
        if abs(now - self._chats_read_at) < CHATS_SECONDS:
            return
        known = self.chats.digests if self.chats else {}
        self.chats = SeenChats(now, chat_digest.take(rules, known))
        if self.chats.digests != known:
            self._chats_read_at = now
