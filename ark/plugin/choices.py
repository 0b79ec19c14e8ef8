"""The short numbers by which a user in a chat chooses what to take back.

An old list stays on the user's screen for ever, so a number is given out once and keeps its
meaning. The numbers are counted for the whole of Ark's folder and kept there, so they outlast
Hermes, and are the same in all its processes. Each works only for those who were shown it.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .profile import Profile
from .runner import Failure, Runner

MOST_ATTEMPTS = 10


class Choice(NamedTuple):
    """A command of Ark's. It holds only ids, so that no text of the home is written down."""

    command: str
    operands: tuple[str, ...]
    chat: str = ""  # that made the change


class Choices:
    """One user's numbers, in one chat and profile."""

    def __init__(self, ark: Runner, profile: Profile, caller: Sequence[str]) -> None:
        if not (folder := ark.find(profile).folder):
            raise Failure("unlinked", "Ark and its plugin do not match. Run: ark plugin install")
        self._file = Path(folder, "state", "chat-numbers.jsonl")
        viewer = json.dumps([str(profile.folder), *caller])
        self._viewer = hashlib.sha256(viewer.encode()).hexdigest()[:16]

    def number(self, choices: Sequence[Choice]) -> dict[Choice, int]:
        """Number the choices, and note that this user is shown them."""
        # Two processes may append the same number. The first line wins, and the other tries again.
        for _ in range(MOST_ATTEMPTS):
            meanings, shown = self._read()
            numbers = {choice: number for number, choice in meanings.items()}
            unshown = [each for each in dict.fromkeys(choices) if numbers.get(each) not in shown]
            if not unshown:
                return {choice: numbers[choice] for choice in choices}
            unused = itertools.count(max(meanings, default=0) + 1)
            self._append([(numbers.get(each) or next(unused), each) for each in unshown])
        raise Failure("busy", "Ark is busy with other chats. Try again.")

    def meaning(self, number: int) -> Choice:
        meanings, shown = self._read()
        if number not in shown:
            raise Failure(
                "usage",
                f"No list has shown you the number {number} in this chat. Send /ark log or"
                " /ark find WORDS, and choose from that.",
            )
        return meanings[number]

    def _read(self) -> tuple[dict[int, Choice], set[int]]:
        """Return what each number means, and which numbers this user was shown."""
        meanings: dict[int, Choice] = {}
        shown: set[int] = set()
        try:
            lines = self._file.read_bytes().splitlines()
        except FileNotFoundError:
            lines = []
        except OSError as error:
            raise self._failure(error) from None
        for line in filter(None, lines):
            with suppress(ValueError, TypeError):  # A crash cut it short, so nobody saw it.
                number, viewer, command, operands, chat = json.loads(line)
                choice = Choice(command, tuple(operands), chat)
                if meanings.setdefault(int(number), choice) == choice and viewer == self._viewer:
                    shown.add(number)
        return meanings, shown

    def _append(self, numbered: list[tuple[int, Choice]]) -> None:
        """The lines are on the disk before the user sees their numbers."""
        lines = [json.dumps([number, self._viewer, *choice]) for number, choice in numbered]
        try:
            with self._file.open("ab", buffering=0) as file:
                file.write("\n".join(["", *lines, ""]).encode())  # It ends a line that was cut.
                os.fsync(file.fileno())
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> Failure:
        return Failure(
            "broken",
            f"Ark cannot keep its numbers in {self._file}: {error.strerror}. In a terminal, ark log"
            " and ark revert need none.",
        )
