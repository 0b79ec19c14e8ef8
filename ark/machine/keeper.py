"""Keeps the present `Config` in step with config.toml, and tells of settings that were lost."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from ark.clock import Clock
from ark.machine import config_file, homes, remembered
from ark.machine.config import Config, Overrides, choose_home_folder
from ark.machine.folder import ArkFolder
from ark.machine.settings import Settings
from ark.text import DAY, from_os

NOTICE_SECONDS = 14 * DAY


class Keeper:
    """`given` takes the place of config.toml and the overrides, for a scratch installation."""

    def __init__(
        self, folder: ArkFolder, overrides: Overrides, given: Settings | None, clock: Clock
    ) -> None:
        self.folder, self.is_scratch = folder, given is not None
        self.remembered = remembered.Remembered(folder, clock)
        if given is None:
            self.remembered.read()
        in_force = given or self._in_force(overrides)
        home = choose_home_folder(overrides, in_force)
        self.config = Config(folder, overrides, in_force, home, clock)

    @contextmanager
    def edit(self) -> Iterator[Any]:
        """Change config.toml as a dictionary, and put the result in force."""
        with config_file.edit(self.folder) as document:
            yield document
        self.reload()

    def override(self, overrides: Overrides) -> None:
        self.config = replace(self.config, overrides=overrides)
        self.reload()

    def reload(self) -> None:
        """Take in Ark's own edit of config.toml.

        A line that such an edit removed was meant to go.
        """
        before = remembered.chosen(self.remembered.written)
        self.remembered.read()
        if removed := remembered.vanished(before, self.remembered.written):
            self._let_go(removed)
        self.note_settings()

    def note_settings(self, *, choose_home: bool = False) -> None:
        """Put the settings as last read in force, and remember them in case they are lost.

        A command keeps its home. Only the daemon lets new settings choose another.
        """
        try:
            self.remembered.note()
        finally:  # A full disk must not keep a change from taking effect.
            self.resolve(choose_home=choose_home)

    def resolve(self, *, choose_home: bool = False) -> None:
        overrides = self.config.overrides
        in_force = self._in_force(overrides)
        home = choose_home_folder(overrides, in_force) if choose_home else self.config.home
        self.config = replace(self.config, settings=in_force, home=home)

    def drop_remote(self, name: str) -> None:
        """Take the remote out of the settings, even if config.toml has lost it already."""
        with config_file.edit(self.folder) as document:
            document.get("remotes", {}).pop(name, None)
        self._let_go({"remotes": {name: {"url": self.config.settings.remotes[name].url}}})
        self.note_settings()

    def _let_go(self, values: remembered.Values) -> None:
        with self.remembered.change() as memory:
            memory.values = remembered.without(memory.values, values)

    def _in_force(self, overrides: Overrides) -> Settings:
        values = remembered.merged(self.remembered.written, self.remembered.lost)
        if self._has_started_over():  # Nothing says whether credentials were left out before.
            values = {"secrets": False} | values
        return config_file.from_values(values, self.folder, overrides.values)

    def _has_started_over(self) -> bool:
        """This holds until the user accepts the new repository, or goes back to another."""
        started = self.remembered.memory.started_over
        if not started or self.remembered.written.get("repository"):
            return False
        default = from_os(str(self.folder.repository))
        return self.folder.joined().repositories.get(default) == started

    def notices(self) -> list[remembered.HistoryNotice]:
        """List the notices that still apply. A notice ends when its home takes another identity."""
        notices = self.remembered.memory.notices
        ids = {identity.id for identity in homes.known(self.folder)} if notices else set()
        since = self.config.now() - NOTICE_SECONDS
        return [n for n in notices if n.home in ids and (n.serious or n.time > since)]

    def deletion(self) -> str | None:
        """Tell for a while of lines that left config.toml, since a cut file looks the same."""
        memory, names = self.remembered.memory, self.remembered.deleted
        if not names and self.config.now() - memory.deleted_at < NOTICE_SECONDS:
            present = remembered.names(remembered.chosen(self.remembered.written))
            names = [name for name in memory.deleted if name not in present]
        text = (
            f"{self.folder.config_file} no longer has {', '.join(names)}, so Ark goes on without."
            " If you did not mean that, write it again. Or else run: ark settings accept"
        )
        return text if names else None

    def troubles(self) -> list[str]:
        """List what Ark has lost of its own.

        Each backup and status says so until the user decides.
        """
        found = [notice.text for notice in self.notices() if notice.serious]
        if lost := self.remembered.lost:
            found.append(
                f"{self.folder.config_file} has lost {', '.join(remembered.names(lost))}. Ark goes"
                " on with the settings that it had. `ark settings restore` puts them back. If you"
                " meant the change, run: ark settings accept"
            )
        if self._has_started_over():
            former = self.remembered.memory.former_repository
            held = "" if self.config.settings.secrets else " Until then, credentials are left out."
            found.append(
                "Ark's own folder was lost, so it started a new repository and history."
                f" The earlier backups{f' were in {former}, and' if former else ''}"
                " are not in it. To go back to them: `ark init --repository URL`, or from a remote"
                f" `ark recover URL`. To stay with the new one: `ark settings accept`.{held}"
            )
        return found
