"""What a search is asked for."""

from __future__ import annotations

from typing import Literal

import msgspec

from ark.errors import UsageError
from ark.hermes.home import split_profile

Area = Literal["brain", "chats", "files"]
AREAS: tuple[Area, ...] = ("brain", "chats", "files")


class Query(msgspec.Struct, frozen=True):
    text: str | None = None
    name: str | None = None  # a glob. With one, each hit is a file.
    areas: tuple[Area, ...] = AREAS
    profile: str | None = None
    reveal: bool = False
    thorough: bool = False  # It also reads binary files, and every version of each database.
    trace: bool = False  # Each hit says where its text came from, which reads older versions.

    def __post_init__(self) -> None:
        if self.text is None and self.name is None:
            raise UsageError("Give some text to look for, or a file's name with --name.")
        if self.text is not None and not self.text.strip():
            raise UsageError("Give some text to look for.")
        if self.name is not None and not self.name.strip("/"):
            raise UsageError("--name needs a file's name or a glob, such as '*.md'.")
        if self.name and set(self.areas) == {"chats"}:
            raise UsageError("--name chooses among files, so it does not go with --in chats.")

    def covers(self, place: str) -> bool:
        """Whether a file belongs to the chosen profile. One outside the home belongs to none."""
        if self.profile is None:
            return True
        return not place.startswith("/") and split_profile(f"{place}/.")[0] == self.profile
