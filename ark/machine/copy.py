"""One copy of the repository, with the state that this machine keeps about the copy."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TypeVar

from blake3 import blake3

from ark.machine.config import address
from ark.machine.opener import Opener
from ark.repository.repo import Repository
from ark.store.base import Location, Store

T = TypeVar("T")


class Copy:
    """The main repository, which has no name, or one remote."""

    def __init__(self, opener: Opener, name: str | None = None) -> None:
        self.opener, self.name = opener, name

    @cached_property
    def location(self) -> Location:
        """This is found on first use, so that one copy's bad login does not fail a list of all."""
        return self.opener.config.location(self.name)

    @property
    def title(self) -> str:
        """Name the copy in a sentence."""
        return f"the remote {self.name}" if self.name else "the main repository"

    def open(self, *, join: bool = False) -> Repository:
        return self.opener.open(self.name, join=join)

    def store(self) -> Store:
        return self.opener.open_store(self.location)

    def state_name(self, subject: str, repository_id: str) -> str:
        """Name a file of state. Another repository at the same address gets other files."""
        digest = blake3(f"{address(self.location)} {repository_id}".encode())
        return f"{subject}-{digest.hexdigest(8)}"

    def load(self, subject: str, kind: type[T], repository_id: str) -> T:
        return self.opener.folder.load(self.state_name(subject, repository_id), kind)

    def edit(self, subject: str, kind: type[T], repository_id: str) -> AbstractContextManager[T]:
        return self.opener.folder.edit(self.state_name(subject, repository_id), kind)

    def forget_state(self, repository_id: str) -> None:
        for subject in ("copy", "seen", "stock", "locks"):
            name = self.state_name(subject, repository_id)
            (self.opener.folder.state / f"{name}.json").unlink(missing_ok=True)


def all_copies(opener: Opener) -> list[Copy]:
    """List the main repository, and then each remote."""
    return [Copy(opener, name) for name in opener.config.copy_names]


def remote_option(name: str | None) -> str:
    """Return what a suggested command needs in order to work on that copy."""
    return f" --remote {name}" if name else ""
