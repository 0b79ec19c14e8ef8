"""What Hermes's own records say that it did between a snapshot and the home as it is now.

A record that is missing, damaged or does not parse says nothing.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

from ark.errors import Damaged
from ark.hermes import chat_expiry, migrations, yamlfile
from ark.hermes.documents import Unparsable, load_json
from ark.hermes.home import DEFAULT_PROFILE, Home, folder_of
from ark.hermes.kinds.bookkeeping import BUNDLED_FILE, NameLines
from ark.hermes.kinds.sessions import SESSIONS
from ark.hermes.kinds.skills import SKILLS
from ark.hermes.kinds.soul import SOUL
from ark.hermes.layout import LEDGER_FILE, STATE_DB, USAGE_FILE
from ark.repository.model import Cause, Item, PieceKey, join, kind_name_of, profile_of
from ark.repository.view import Files, Listed, View
from ark.text import decode

CURATOR_FILE = "skills/.curator_state"
CURATOR_MARGIN_SECONDS = 120  # The curator records how long a pass took only when it has ended.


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

    def read(self, inner: str) -> bytes:
        return self._files.read(join(self._folder, inner)) or b""

    def _load(self, inner: str, parse: Any) -> dict[Any, Any] | None:
        with suppress(Unparsable, Damaged):
            value = parse(self.read(inner))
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
    def retention_days(self) -> int:
        days = chat_expiry.retention_days(self.config)
        return days if days >= 0 else chat_expiry.DEFAULT_RETENTION_DAYS


class Housekeeping:
    def __init__(self, before: Listed, after: Listed, home: Home, *, updated: bool = False) -> None:
        """`updated` says that Hermes's version has risen."""
        self._updated = updated
        self._of = cache(lambda profile: _Profile(before, after, home, profile))

    def cause_of(self, piece: PieceKey, old: Item | None, new: Item | None) -> Cause:
        with suppress(Damaged):
            return self._cause_of(piece, old, new)
        return Cause()

    def _cause_of(self, piece: PieceKey, old: Item | None, new: Item | None) -> Cause:
        kind, records = kind_name_of(piece), self._of(profile_of(piece))
        if kind == "skills" and records.synced(old, new):
            return Cause("hermes", "update" if self._updated else "")
        if kind == "skills" and records.curated(old, new):
            return Cause("hermes", "curator")
        if kind == "sessions" and old and new is None and old.key in records.pruned_chats:
            return Cause("hermes", "pruning")
        if (
            (kind == "config" and records.migrated_config())
            or (kind == "secrets" and records.cleared(old, new))
            # The migration of the default profile also edits the souls of the others.
            or (kind == "soul" and records.migrated_soul(old, new, self._of(DEFAULT_PROFILE)))
        ):
            return Cause("hermes", "update" if self._updated else "migration")
        return Cause()


class _Profile:
    """The evidence in one profile."""

    def __init__(self, before: Listed, after: Listed, home: Home, profile: str) -> None:
        self._before, self._after = _Records(before, profile), _Records(after, profile)
        self._sides, self._home, self._profile = (before, after), home, profile

    def synced(self, old: Item | None, new: Item | None) -> bool:
        """Hermes records a bundled skill's hash when it writes the skill, and at no other time.

        The exception is a skill that had no hash yet, whose present content Hermes only notes.
        """
        before, after = self._before.bundled, self._after.bundled
        if new is None or before is None or after is None or SKILLS.is_archived(new):
            return False
        was, now = (book.get(new.name, "").partition(":")[2] for book in (before, after))
        return bool(now) and now != was and (old is None or bool(was))

    @cached_property
    def migrations_passed(self) -> range:
        before, after = self._before.config, self._after.config
        if not (before and after):
            return range(0)
        return migrations.versions_passed(
            before.get("_config_version"), after.get("_config_version")
        )

    def migrated_config(self) -> bool:
        """Any write can give a config its first version, so there a retired key must have gone."""
        passed = self.migrations_passed
        if not passed or passed.start > 1:
            return bool(passed)
        had, has = (yamlfile.flatten(side.config or {}) for side in (self._before, self._after))
        return bool(migrations.retired_keys(had.keys() - has.keys(), passed))

    def cleared(self, old: Item | None, new: Item | None) -> bool:
        """Whether a migration took this key out of .env."""
        passed = self.migrations_passed
        if old is None or new is not None or passed.start <= 1:
            return False
        return migrations.clears_env_key(old.key, passed)

    def migrated_soul(self, old: Item | None, new: Item | None, default: _Profile) -> bool:
        """Whether Hermes renewed its own default, or took its own section out of the soul."""
        from ark.hermes.default_souls import is_known_default

        if not (old and new and old.size and new.size):
            return False
        was, now = (
            decode(s.read("SOUL.md"), errors="replace") for s in (self._before, self._after)
        )
        trimmed = migrations.migrated_soul(was, self.migrations_passed or default.migrations_passed)
        if SOUL.is_blank(new):
            return SOUL.is_blank(old) or is_known_default(trimmed)
        return trimmed != was and trimmed.split() == now.split()

    @cached_property
    def _archived_by(self) -> dict[str, str]:
        """Read who last archived each skill from the new lines of Hermes's ledger."""
        known, actors = set(self._before.read(LEDGER_FILE).splitlines()), {}
        for line in self._after.read(LEDGER_FILE).splitlines():
            with suppress(Unparsable):
                entry = {} if line in known else _mapping(load_json(line))
                if entry.get("action") == "archive":
                    actors[str(entry.get("skill"))] = str(entry.get("actor"))
        return actors

    def curated(self, old: Item | None, new: Item | None) -> bool:
        """Whether the curator archived the skill.

        Later versions of Hermes keep a ledger that says so. Otherwise it must have happened during
        the curator's last pass, since a user who archives a skill leaves the same record.
        """
        item = new or old
        if (
            item is None
            or (old and SKILLS.is_archived(old))
            or (new and not SKILLS.is_archived(new))
        ):
            return False
        if item.name in self._archived_by:
            return self._archived_by[item.name] == "curator"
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

    @cached_property
    def pruned_chats(self) -> set[str]:
        from ark.hermes.pruning import pruned_chats

        (before, after), piece = self._sides, SESSIONS.piece(self._profile)
        if not isinstance(before, View):
            return set()
        gone = {item.key for item in before.items(piece)} - {i.key for i in after.items(piece)}
        place = join(folder_of(self._profile), STATE_DB)
        days = min(self._before.retention_days, self._after.retention_days)
        return pruned_chats(before, place, self._home.path(place), gone, days)
