"""This installation during one run: its configuration, its opener, and the home's identity."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from ark.clock import Clock, system_time
from ark.hermes.home import Home
from ark.machine import homes
from ark.machine.config import Config, Overrides
from ark.machine.folder import ArkFolder
from ark.machine.keeper import Keeper
from ark.machine.opener import Opener, Prompts
from ark.machine.settings import Settings
from ark.repository.repo import Repository
from ark.store.base import Location, Store
from ark.store.registry import open_store


class Machine(ExitStack):
    """Pass a function the `config`, the `opener` or a `Copy` where one of those is enough."""

    def __init__(
        self,
        folder: ArkFolder | None = None,
        overrides: Overrides | None = None,
        *,
        prompts: Prompts | None = None,
        given: Settings | None = None,
        stores: Callable[[Location], Store] | None = None,
        clock: Clock = system_time,
    ) -> None:
        super().__init__()
        folder, overrides = folder or ArkFolder.find(), overrides or Overrides.read()
        self.keeper = Keeper(folder, overrides, given, clock)
        self.opener = Opener(self.keeper, prompts or Prompts(), stores or open_store)
        self.enter_context(self.opener)
        self.news: list[str] = []  # what this run did about lost state, for its output
        self._likeness: dict[str, bool] = {}  # of the home to a history, by that history's id

    @property
    def config(self) -> Config:
        return self.keeper.config

    def afresh(self, home: Home) -> Machine:
        """Make a machine for that home, which lists the repositories anew."""
        overrides = replace(self.config.overrides, home=str(home.root))
        return Machine(self.config.folder, overrides, clock=self.config.now)

    def identity(self) -> homes.Identity | None:
        return homes.find(self.config, self.config.home, self._resembles)

    def find_or_make_identity(self, repository: Repository) -> homes.Identity:
        """A new identity gets a name that is free in that repository."""
        taken = {each.home_name for each in repository.snapshots.values()}
        return homes.register(self.config, self.identity(), taken)

    def _resembles(self, home_id: str) -> bool:
        """Only the repositories that are open are asked, so that nothing waits for a store here."""
        from ark.machine.resemblance import resembles

        holders = (each for each in self.opener.opened.values() if each.ledger.kept(home_id))
        if home_id not in self._likeness and (repository := next(holders, None)):
            self._likeness[home_id] = resembles(self.config.home, repository, home_id)
        return self._likeness.get(home_id, False)
