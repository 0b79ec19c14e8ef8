"""What Hermes's own records say that it did to one profile between two snapshots.

A record that is missing, damaged or does not parse says nothing.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ark.errors import Damaged
from ark.hermes import yamlfile
from ark.hermes.documents import Unparsable, load_json
from ark.hermes.home import folder_of
from ark.hermes.kinds.bookkeeping import BUNDLED_FILE, NameLines
from ark.hermes.kinds.skills import SKILLS
from ark.hermes.layout import STATE_DB, USAGE_FILE
from ark.hermes.version import is_newer
from ark.repository.model import Item, join
from ark.repository.view import Files
from ark.text import DAY

CURATOR_FILE = "skills/.curator_state"
CURATOR_MARGIN_SECONDS = 120  # The curator records how long a pass took only when it has ended.
DEFAULT_RETENTION_DAYS = 90
PRUNES_BY_DEFAULT_FROM = "0.22"  # This is the oldest version that is known to.
# The keys of .env that a migration clears, each with a config version that has the migration.
_CLEARED_KEYS = {
    "ANTHROPIC_TOKEN": 9,
    "LLM_MODEL": 13,
    "OPENAI_MODEL": 13,
    "TERMINAL_VERCEL_RUNTIME": 50,
}


def _mapping(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _moment(value: object) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


class _Records:
    """One profile's records in one snapshot. Each is parsed once, and only if it is needed."""

    def __init__(self, files: Files, profile: str) -> None:
        self._files, self._folder = files, folder_of(profile)

    def _load(self, inner: str, parse: Any) -> dict[Any, Any] | None:
        with suppress(Unparsable, Damaged):
            value = parse(self._files.read(join(self._folder, inner)) or b"")
            return value if isinstance(value, dict) else None
        return None

    @cached_property
    def config(self) -> dict[Any, Any] | None:
        return self._load("config.yaml", yamlfile.load)

    @cached_property
    def bundled(self) -> dict[str, str] | None:
        return self._load(BUNDLED_FILE, NameLines().parse)

    @cached_property
    def usage(self) -> dict[str, Any]:
        return self._load(USAGE_FILE, load_json) or {}

    @cached_property
    def curator(self) -> dict[str, Any]:
        return self._load(CURATOR_FILE, load_json) or {}

    @property
    def config_version(self) -> int | None:
        version = _mapping(self.config).get("_config_version")
        return version if type(version) is int else None

    @property
    def has_chats(self) -> bool:
        node = self._files.node(join(self._folder, STATE_DB))
        return node is not None and node.content.kind == "database"


class Housekeeping:
    def __init__(self, before: Files, after: Files, profile: str) -> None:
        self._before, self._after = _Records(before, profile), _Records(after, profile)

    def synced(self, old: Item | None, new: Item | None) -> bool:
        """Hermes records a bundled skill's hash when it writes the skill, and at no other time.

        The exception is a skill that had no hash yet, whose present content Hermes only notes.
        """
        before, after = self._before.bundled, self._after.bundled
        if new is None or before is None or after is None or SKILLS.is_archived(new):
            return False
        was, now = (book.get(new.name, "").partition(":")[2] for book in (before, after))
        return bool(now) and now != was and (old is None or bool(was))

    def migrated(self) -> bool:
        was, now = self._before.config_version, self._after.config_version
        return was is not None and now is not None and now > was

    def cleared(self, old: Item | None, new: Item | None) -> bool:
        """Whether a migration took this key out of .env."""
        if old is None or new is not None or old.key not in _CLEARED_KEYS:
            return False
        return self.migrated() and (self._before.config_version or 0) < _CLEARED_KEYS[old.key]

    def curated(self, old: Item | None, new: Item | None) -> bool:
        """Whether the skill was archived during the curator's last pass.

        A user can archive a skill too, which leaves the same record with another time.
        """
        item = new or old
        if (
            item is None
            or (old and SKILLS.is_archived(old))
            or (new and not SKILLS.is_archived(new))
        ):
            return False
        was, now = (_mapping(side.usage.get(item.name)) for side in (self._before, self._after))
        if now.get("state") != "archived" or now.get("archived_at") == was.get("archived_at"):
            return False
        archived_at = _moment(now.get("archived_at"))
        began_at = _moment(self._after.curator.get("last_run_at"))
        took = self._after.curator.get("last_run_duration_seconds")
        if archived_at is None or began_at is None:
            return False
        seconds = took if isinstance(took, int | float) else 0
        return 0 <= archived_at - began_at <= seconds + CURATOR_MARGIN_SECONDS

    def pruned(self, old: Item | None, new: Item | None, version: str, now: float) -> bool:
        """Whether `sessions.auto_prune` was on, and the chat that went was old enough for it."""
        started = old.facts.get("started") if old and new is None else None
        if not isinstance(started, int) or started <= 0 or self._after.config is None:
            return False
        settings = _mapping(self._after.config.get("sessions"))
        by_default = bool(version) and not is_newer(PRUNES_BY_DEFAULT_FROM, version)
        if not settings.get("auto_prune", by_default) or not self._after.has_chats:
            return False
        with suppress(ValueError, TypeError, OverflowError):
            return started < now - int(settings.get("retention_days", DEFAULT_RETENTION_DAYS)) * DAY
        return False
