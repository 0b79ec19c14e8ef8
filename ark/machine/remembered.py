"""The settings that were in force, kept so that Ark notices when config.toml loses them.

When the file is emptied or deleted, its settings stay in force, and are reported until the user
puts them back or accepts their loss. A line that leaves a file with other settings in it was most
likely deleted on purpose, so that takes effect and is only mentioned. The exceptions are the lines
without which a backup would do what cannot be taken back. A new value is always an ordinary edit.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from ark import disk
from ark.clock import Clock
from ark.errors import ArkError, UsageError
from ark.hermes import layout
from ark.hermes.patterns import Patterns
from ark.machine import config_file
from ark.machine.folder import ArkFolder, load_json
from ark.machine.settings import Remote, Settings, without_default_schedule
from ark.repository.model import Snapshot

Values = dict[str, Any]  # shaped like config.toml
STATE = "settings"

_OF_THE_MAIN_REPOSITORY = ("endpoint", "region", "addressing", "lock_days", "no_delete")
# These say what is saved, where it goes and who is told. The others only tune a backup, so their
# lines may be deleted freely. A shorter retention has a confirmation of its own, in prune.
_GUARDED = {
    *("repository", *_OF_THE_MAIN_REPOSITORY, "remotes", "homes"),
    *("exclude", "include", "secrets", "before_backup", "notify", "heartbeat_url", "shared_chats"),
}


class HistoryNotice(msgspec.Struct, frozen=True):
    """What Ark did about a home whose record it had lost."""

    home: str  # the id of the identity that it gave the home
    time: float
    text: str
    serious: bool = False  # it stands until the user decides; the others fade


class SettingsRecord(msgspec.Struct):
    values: Values = {}  # those that differ from the defaults
    consulted: list[str] = []  # the homes whose snapshots have no setting to add to `values`
    started_over: str = ""  # the id of a repository that was made because the former was forgotten
    former_repository: str = ""  # where that one was, if anything says
    notices: list[HistoryNotice] = []
    holding: bool = False  # config.toml was lost, so whatever it lacks of `values` is in force
    deleted: list[str] = []  # the `names` of the guarded settings that the last edits took out
    deleted_at: float = 0.0


_NOTHING = msgspec.json.encode(SettingsRecord())


class Remembered:
    """config.toml as last read, beside what was in force before."""

    def __init__(self, folder: ArkFolder, clock: Clock) -> None:
        self._folder, self._now = folder, clock
        self._file = folder.state / f"{STATE}.json"
        self._saved = b""
        self._was_empty = False
        self.written: Values = {}
        self.memory = SettingsRecord()

    def read(self) -> None:
        """Where the saved memory is gone or damaged, this process keeps the one that it has."""
        self.written, self._saved = config_file.read_values(self._folder), b""
        with suppress(ArkError):
            saved = load_json(self._file, SettingsRecord)
            if self._file.exists():
                self.memory, self._saved = saved, msgspec.json.encode(saved)
        # Ark itself may be about to write a line into the emptied file, which is lost all the same.
        self._was_empty = self._was_empty or (not self.written and bool(self.memory.values))
        self.memory.holding |= self._was_empty

    @property
    def lost(self) -> Values:
        """What has vanished from the file, and stays in force."""
        gone = vanished(self.memory.values, self.written)
        if self.memory.holding:
            emptied = not self.written and gone.keys() - {"retention", "history"}
            return gone if emptied or _GUARDED.intersection(gone) else {}
        # Credentials cannot be fetched back from a remote, and a second history cannot be joined.
        held = {"secrets"}
        if "repository" in gone:
            held |= {"repository", *_OF_THE_MAIN_REPOSITORY}
        if _keeps_credentials_out(gone.get("exclude", [])):
            held.add("exclude")
        return {name: value for name, value in gone.items() if name in held}

    @property
    def deleted(self) -> list[str]:
        """The `names` of the guarded settings that an edit has taken out since they were noted."""
        gone, lost = vanished(self.memory.values, self.written), self.lost
        return names({name: gone[name] for name in gone if name in _GUARDED and name not in lost})

    @contextmanager
    def change(self) -> Iterator[SettingsRecord]:
        """Change the memory in place, and add to it what config.toml says now.

        The file is read under the lock, so that no slower process brings back what was removed.
        """
        with self._folder.lock(STATE, 30, f"Another Ark is stuck while it writes {STATE}.json."):
            self.read()
            yield self.memory
            if deleted := self.deleted:
                self.memory.deleted, self.memory.deleted_at = deleted, self._now()
            self.memory.values = self._in_force()
            self.memory.holding, self._was_empty = self.memory.holding and bool(self.lost), False
            if (encoded := msgspec.json.encode(self.memory)) != self._saved:
                disk.write_atomically(self._file, encoded)
                self._saved = encoded

    def note(self) -> None:
        """Remember the settings that are in force. As a rule they are known, and this is free."""
        unsaved = (self._saved or _NOTHING) != msgspec.json.encode(self.memory)
        is_back = self.memory.holding and not self.lost
        if unsaved or is_back or self._in_force() != self.memory.values:
            with self.change():
                pass

    def _in_force(self) -> Values:
        return merged(chosen(self.written), self.lost)


def _keeps_credentials_out(patterns: list[str]) -> bool:
    with suppress(UsageError):
        matcher = Patterns(patterns)
        if any(matcher.match(matcher.at_top, name, False)[0] for name in (".env", "auth.json")):
            return True
    return any(layout.is_secret(pattern.strip("/*")) for pattern in patterns)


def chosen(values: Mapping[str, Any]) -> Values:
    """Return the values that are valid and differ from the defaults, each in its one spelling."""
    found: Values = {}
    for name, value in values.items():
        try:
            checked = config_file.check({name: value}, Path())
        except UsageError:
            continue
        found |= _without_defaults(checked, Settings())
        if name == "remotes" and checked.remotes:
            found[name] = {n: _without_defaults(r, Remote("")) for n, r in checked.remotes.items()}
    return found


def of_snapshot(snapshot: Snapshot, main_url: str, *, whole: bool) -> Values:
    """Return the snapshot's settings.

    Unless `whole`, return only the settings that keep things out.
    """
    saved = without_default_schedule(snapshot.settings)
    if not whole:
        return chosen({name: saved[name] for name in ("exclude", "secrets") if name in saved})
    saved.pop("search_index", None)  # it may have come from the environment
    if (main := saved.pop("main", {})).get("url") == main_url:
        saved |= {name: main[name] for name in ("lock_days", "no_delete") if name in main}
    return chosen(saved)


def _without_defaults(value: msgspec.Struct, defaults: msgspec.Struct) -> Values:
    plain, usual = (msgspec.json.decode(msgspec.json.encode(each)) for each in (value, defaults))
    return {name: plain[name] for name in plain if plain[name] != usual[name]}


def vanished(before: Values, written: Values) -> Values:
    """What `before` has and `written` does not mention. A remote may be there in part."""
    gone = {name: value for name, value in before.items() if name not in written}
    gone.pop("remotes", None)
    now = chosen({name: written[name] for name in ("repository", "remotes") if name in written})
    remotes = now.get("remotes", {})
    urls = {now.get("repository"), *(remote["url"] for remote in remotes.values())}
    former, main = before.get("repository"), now.get("repository")
    if main != former and (main or former in urls - {None}):
        # Another main repository was chosen, and these described the former one.
        gone = {n: v for n, v in gone.items() if n not in ("repository", *_OF_THE_MAIN_REPOSITORY)}
    for name, remote in before.get("remotes", {}).items():
        if name in remotes:
            same = remotes[name]["url"] == remote["url"]
            fields = {k: v for k, v in remote.items() if same and k not in written["remotes"][name]}
        else:
            fields = {} if remote["url"] in urls else remote  # under another name, it is not gone
        if fields:
            gone.setdefault("remotes", {})[name] = fields
    return gone


def merged(values: Values, more: Values) -> Values:
    """`values`, with what only `more` has."""
    ours, theirs = values.get("remotes", {}), more.get("remotes", {})
    remotes = {name: theirs.get(name, {}) | ours.get(name, {}) for name in (*ours, *theirs)}
    return more | values | ({"remotes": remotes} if remotes else {})


def without(values: Values, gone: Values) -> Values:
    """`values`, less what `gone` names."""
    left = {name: value for name, value in values.items() if name not in {*gone, "remotes"}}
    for name, remote in values.get("remotes", {}).items():
        fields = gone.get("remotes", {}).get(name, {})
        if "url" not in fields:
            left.setdefault("remotes", {})[name] = without(remote, fields)
    return left


def names(values: Values) -> list[str]:
    """Name the settings for a message.

    No value is shown, because a URL of `notify` holds a token.
    """
    found = [
        f"the remote {name}" if "url" in fields else f"{', '.join(fields)} of the remote {name}"
        for name, fields in values.get("remotes", {}).items()
    ]
    others = (name for name in values if name != "remotes")
    return found + ["secrets = false" if name == "secrets" else name for name in others]
