"""The steps with which setup and recover end: back up, push, verify, and run unattended."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from ark.backup.run import FULL, BackedUp, BackupOptions, backup
from ark.copies.push import Pushed, push_all
from ark.errors import ArkError, Busy, Unsupported
from ark.hermes.plugin_setup import PluginReport
from ark.machine.copy import Copy
from ark.machine.machine import Machine
from ark.onboard.plugin import PluginChange, install_plugin
from ark.progress import Progress
from ark.repository.model import Alert, show
from ark.schedule import service
from ark.schedule.service import Installed
from ark.store.registry import traits
from ark.verify.drill import drill
from ark.verify.run import verify


class Trial(NamedTuple):
    """Verifying found nothing wrong."""

    drilled: bool


class Skipped(NamedTuple):
    why: str
    is_warning: bool


SetupStep = BackedUp | PluginChange | Pushed | Trial | Installed | Skipped


class Protected(msgspec.Struct):
    snapshot: str = ""
    plugin: PluginReport | None = None
    pushed: list[Pushed] = []
    verified: bool = False
    service: Installed | None = None
    problems: list[str] = []


class Protector:
    """Each step is passed to `tell` as it ends. A step that fails lets the others run."""

    def __init__(
        self,
        machine: Machine,
        progress: Callable[[], AbstractContextManager[Progress]],
        tell: Callable[[SetupStep], None],
    ) -> None:
        self._machine, self._progress, self._tell = machine, progress, tell
        self.result, self.alerts = Protected(), list[Alert]()

    def protect(self, *, with_service: bool, with_plugin: bool) -> None:
        service.prepare(self._machine)
        self.back_up()
        if with_plugin:
            self._install_plugin()
        self.push()
        self._verify()
        if with_service:
            self._install_service()

    def back_up(self, options: BackupOptions = FULL) -> None:
        with self._progress() as progress:
            done = backup(self._machine, options, progress)
        self._tell(done)
        self.result.snapshot, self.alerts = done.snapshot.id, done.alerts
        self.result.problems += [f"{show(p.place)}: {p.message}" for p in done.problems]

    def push(self) -> None:
        with self._progress() as progress:
            self.result.pushed = push_all(self._machine.opener, progress)
        for pushed in self.result.pushed:
            if pushed.error:
                where = pushed.remote or "the main repository"
                self.result.problems.append(f"The push to {where}: {pushed.error}")
            else:
                self._tell(pushed)

    def _install_plugin(self) -> None:
        """Backups work without the plugin, so its failure is only a warning."""
        try:
            change = install_plugin(self._machine)
        except ArkError as error:
            self._tell(Skipped(f"The plugin was not installed. {error}", is_warning=True))
            return
        self._tell(change)
        self.result.plugin = change.report
        if change.report.changed:  # The first backup has the config from before that edit.
            self.result.snapshot = backup(self._machine).snapshot.id

    def _verify(self) -> None:
        """Read all of the main repository, and really restore from each copy that matters."""
        main, found = Copy(self._machine.opener), []
        names = [pushed.remote for pushed in self.result.pushed if not pushed.error]
        names = names or ([] if self._machine.config.settings.remotes else [None])
        try:
            with self._progress() as progress:
                # Reading all of a shared bucket costs money, and the drill reads this home's part.
                report = verify(main, progress, quick=not traits(main.location.url).on_disk)
                if damage := report.findings.summary:
                    found.append(f"Damage in {report.url}: {damage}. Run: ark repair")
                for done in (drill(self._machine, name, None, progress) for name in names):
                    source = f"Drill from {done.url}"
                    found += [f"{source}: {show(p.place)}: {p.message}" for p in done.problems]
        except ArkError as error:
            found.append(f"The backup could not be verified. {error}")
        if not found:
            self._tell(Trial(drilled=bool(names)))
        self.result.verified = not found
        self.result.problems += found

    def _install_service(self) -> None:
        try:
            self.result.service = service.install(self._machine)
        except Busy:
            why = "`ark daemon` is already running, so no service was installed."
            self._tell(Skipped(why, is_warning=False))
        except ArkError as error:
            skip = " --no-service skips this step." if isinstance(error, Unsupported) else ""
            self.result.problems.append(f"No backups are scheduled. {error}{skip}")
        else:
            self._tell(self.result.service)
