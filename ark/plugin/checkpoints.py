"""Keeping one profile's brain saved, and noting what Ark finds when it saves it."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .fingerprint import BrainDigest
from .profile import Profile, external_skill_folders
from .runner import Failure, Json, Runner
from .sanitize import inert

WAIT_SECONDS = 10.0  # the longest that a tool waits; the checkpoint carries on behind it
GIVE_UP_SECONDS = 600.0
RETRY_SECONDS = 30.0  # after a failure, while the brain stays the same
TRUST_SECONDS = 24 * 3600.0  # for another process's word that this brain is saved
HOME_GONE: Json = {
    "profile": None,
    "piece": "home",
    "reason": "gone",
    "message": "The whole Hermes home is gone",
    "names": [],
    "command": "ark restore all",
}

log = logging.getLogger(__name__)


@dataclass
class Notice:
    """An alert, or else why there was no checkpoint."""

    number: int
    alert: Json | None
    trouble: str = ""
    earlier: bool = False  # it happened before the call that found it
    told: bool = False


class Brain(NamedTuple):
    mark: str
    is_saved: bool


@dataclass
class _Attempt:
    mark: str
    earlier: bool
    started: float = field(default_factory=time.monotonic)
    done: threading.Event = field(default_factory=threading.Event)
    failed: bool = False


def after_restore(ark: Runner, profile: Profile, answer: Json) -> None:
    """Or the newest snapshot, and so the lists and charts, would go on showing the loss."""
    if answer.get("applied"):
        with suppress(Failure):  # the restore stands, and `ark status` tells of the failure
            ark.run(profile, "backup", "--checkpoint", "--no-push")


class Checkpoints:
    def __init__(self, ark: Runner, profile: Profile) -> None:
        self._ark, self._profile = ark, profile
        self._fingerprints = BrainDigest(profile)
        self._lock = threading.Lock()
        self._attempt: _Attempt | None = None
        self._notices: deque[Notice] = deque(maxlen=200)
        self._in_trouble = False
        self.noticed = 0
        self._saved = ""
        self._known: set[str] | None = None  # the alerts that were open at the last checkpoint
        self._recall()

    def save(self, *, before_call: bool) -> Brain:
        """Return once the brain as it is now is saved, or Ark has failed or taken too long."""
        mark = self._mark()
        return Brain(mark, self._save(mark, before_call))

    def _save(self, mark: str, before_call: bool) -> bool:
        for turn in range(2):  # a checkpoint that is under way may have missed the latest change
            with self._lock:
                attempt = self._attempt
                if mark == self._saved:
                    return True
                ours = attempt is None or attempt.done.is_set()
                if attempt is None or ours:
                    same = attempt and attempt.failed and attempt.mark == mark
                    if attempt and same and time.monotonic() < attempt.started + RETRY_SECONDS:
                        return False
                    attempt = self._attempt = _Attempt(mark, before_call)
                    threading.Thread(target=self._run, args=(attempt,), daemon=True).start()
            if not attempt.done.wait(max(0, attempt.started + WAIT_SECONDS - time.monotonic())):
                self._trouble(f"Ark took over {WAIT_SECONDS:.0f} s. To see why, run: ark status")
                return False
            if ours or turn:
                return not attempt.failed
        return False

    def take(self, since: int) -> list[Notice]:
        """What nobody was told, and all that was noticed after `noticed` stood at `since`.

        The second matters for `execute_code` and subagents, whose inner calls get the notice
        first and need not pass it on.
        """
        with self._lock:
            notices = [n for n in self._notices if n.number > since or not n.told]
            for notice in notices:
                notice.told = True
        return notices

    def _mark(self) -> str:
        link = self._ark.link
        # Another repository, or other settings, may not hold what the last one did.
        files = [link.config_file, os.path.join(link.folder, "state", "repositories.json")]
        return self._fingerprints.take(external_skill_folders(), files)

    def _run(self, attempt: _Attempt) -> None:
        try:
            options = "--checkpoint", "--no-push"
            answer = self._ark.run(self._profile, "backup", *options, seconds=GIVE_UP_SECONDS)
            self._succeeded(attempt, answer["alerts"])
        except Exception as error:
            attempt.failed = True
            if not attempt.earlier and not self._profile.root.exists():
                with self._lock:  # Ark has nothing to take a snapshot of, so it raises no alert
                    self._add(Notice(self.noticed + 1, HOME_GONE))
            else:
                self._trouble(str(error) if isinstance(error, Failure) else f"Ark said {error!r}.")
        finally:
            attempt.done.set()

    def _succeeded(self, attempt: _Attempt, alerts: list[Json]) -> None:
        with self._lock:
            for alert in alerts:
                if attempt.earlier:
                    news = alert.get("new") and alert.get("profile") in (None, self._profile.name)
                else:  # the daemon may have seen the loss first
                    news = alert.get("new") or (
                        self._known is not None and alert["id"] not in self._known
                    )
                if news:
                    self._add(Notice(self.noticed + 1, alert, earlier=attempt.earlier))
            self._saved, self._known = attempt.mark, {alert["id"] for alert in alerts}
            if time.monotonic() < attempt.started + WAIT_SECONDS:
                self._in_trouble = False
            self._remember()

    def _trouble(self, reason: str) -> None:
        with self._lock:
            if not self._in_trouble:
                self._in_trouble = True
                log.warning("Ark made no checkpoint: %s", inert(reason, 400))
                self._add(Notice(self.noticed + 1, None, reason))

    def _add(self, notice: Notice) -> None:
        self._notices.append(notice)
        self.noticed = notice.number

    def _memo(self) -> Path | None:
        """Spares each new Hermes process a checkpoint of a brain that is already saved."""
        name = hashlib.sha256(os.fsencode(self._profile.folder)).hexdigest()[:16]
        folder = self._ark.link.folder
        return Path(folder, "state", f"plugin-{name}.json") if folder else None

    def _recall(self) -> None:
        memo = self._memo()
        with suppress(OSError, ValueError, LookupError, TypeError):
            if memo and self._ark.link.works and time.time() - memo.stat().st_mtime < TRUST_SECONDS:
                saved = json.loads(memo.read_bytes())
                self._saved, self._known = saved["brain"], set(saved["alerts"])

    def _remember(self) -> None:
        if memo := self._memo():
            with suppress(OSError):  # a torn or missing memo costs one checkpoint
                alerts = sorted(self._known or ())
                memo.write_text(json.dumps({"brain": self._saved, "alerts": alerts}))
