"""/ark, in any chat."""

from __future__ import annotations

import asyncio
import logging
import re
import shlex
import sys
import threading
import time
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from . import kinds, listings, replies
from . import profile as profiles
from .choices import Choices
from .listings import Listing
from .previews import Previews, Request
from .profile import Profile
from .queries import PIECES, own, recent_changes, search
from .runner import WRITE_SECONDS, Failure, Runner
from .sanitize import for_chat

REPLY_SECONDS = 25.0  # Hermes gives up on a command after 30
MOST_VERSIONS = 50  # that /ark log reads
_CHANGING = ("restore", "revert", "undo", "yes", "no")
_LISTING = ("log", "find", "more")
_COMMANDS = ("status", "backup", "list", "lost", "diff", "push", "verify", *_LISTING, *_CHANGING)
_CONFIRMING = re.compile(r"(?is)(.*\s)?\W*yes\W*")
_NUMBER = re.compile(r"[#\[]?([0-9]{1,9})\]?")
_OWN_PIECE = re.compile(rf"(?is)(all|media|(?:{'|'.join(kinds.each('words'))})s?)(:.+)?")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Caller:
    key: tuple[str, ...] = ()
    private: bool = False
    profile: str = ""  # when the gateway routes this chat to another profile


_caller: ContextVar[Caller | None] = ContextVar("ark_caller", default=None)


def note_caller(event: Any = None, **_: Any) -> None:
    """A command is told nothing of its caller, but this hook runs earlier in the same task."""
    source = getattr(event, "source", None)
    key = [str(getattr(source, n, "")) for n in ("platform", "chat_id", "thread_id", "user_id")]
    private = getattr(source, "chat_type", None) == "dm"
    _caller.set(Caller(tuple(key), private, str(getattr(source, "profile", None) or "")))


def _who() -> tuple[Profile, Caller]:
    """A chat that is not known to be private counts as shared."""
    at_terminal = "gateway.run" not in sys.modules and bool(sys.stdin) and sys.stdin.isatty()
    caller, profile = _caller.get() or Caller(private=at_terminal), profiles.current()
    if profiles.NAME.fullmatch(caller.profile):
        profile = Profile(profile.root, caller.profile)
    return profile, caller


class ChatCommand:
    def __init__(self, ark: Runner) -> None:
        self._ark = ark
        self._conversations: dict[tuple[Profile, Caller], _Conversation] = {}
        self._late: dict[tuple[Profile, Caller], Future[str]] = {}

    async def handle(self, raw_args: str) -> str:
        who = _who()
        earlier = self._late.get(who)
        if earlier and not earlier.done():
            return "Ark is still working on your last command. Send /ark again in a while."
        if earlier:
            del self._late[who]
            # The late reply may be a preview, which cannot be confirmed before it was seen.
            if not (raw_args or "").strip() or _CONFIRMING.fullmatch(raw_args):
                return earlier.result()
        # A thread of its own, because leaving asyncio.run() waits for those of the loop's pool.
        reply: Future[str] = Future()
        reply.set_running_or_notify_cancel()
        threading.Thread(
            target=lambda: reply.set_result(self._reply(*who, raw_args or "")), daemon=True
        ).start()
        deadline = time.monotonic() + REPLY_SECONDS
        while not reply.done() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if not reply.done():
            self._late[who] = reply
        text = reply.result() if reply.done() else "Ark is working. Send /ark later for the result."
        return f"Earlier: {earlier.result()}\n\n{text}" if earlier else text

    def _reply(self, profile: Profile, caller: Caller, text: str) -> str:
        """Never raises: the gateway would hand the message to the model instead."""
        fresh = _Conversation(self._ark, profile, caller)
        try:
            return self._conversations.setdefault((profile, caller), fresh).answer(_split(text))
        except Failure as error:
            return for_chat(error, 400)
        except Exception:
            log.exception("/ark failed")
            return "Ark's answer could not be read. In a terminal, run: ark plugin install"


class _Conversation:
    """The commands of one user, in one chat and profile."""

    def __init__(self, ark: Runner, profile: Profile, caller: Caller) -> None:
        self._ark, self._profile, self._caller = ark, profile, caller
        self._previews = Previews(ark, profile)
        self._unshown: Listing | None = None

    def answer(self, words: list[str]) -> str:
        ark, profile = self._ark, self._profile
        command, rest = (words[0].lower(), words[1:]) if words else ("status", [])
        if command not in _COMMANDS:
            known = command in ("help", "--help", "-h")
            return ("" if known else f"There is no /ark {for_chat(command, 20)}.\n") + replies.HELP
        scope = f"--profile={profile.name}"
        if command == "status" or not self._caller.private:
            status = ark.run(profile, "status", scope)
            limited = not self._caller.private and status.get("shared_chats") != "all"
            if command == "status":
                return replies.status(status, profile, brief=limited)
            if limited and profiles.in_plugin_host():
                return "Hermes's plugin host hides who is asking, so only /ark status works."
            if limited:
                return "Only /ark status works in a shared chat. Use a direct message."
        if command in _CHANGING:
            return self._change(command, rest)
        if command in _LISTING:
            return self._page(command, rest)
        if command == "backup":
            label = [f"--label={' '.join(rest)}"] if rest else []
            answer = ark.run(profile, "backup", *label, seconds=WRITE_SECONDS)
            return replies.backup(answer, profile)
        if command == "push":
            results = ark.run(profile, "push", *_remote(rest), seconds=WRITE_SECONDS)["pushed"]
            return replies.pushed(results, ark.run(profile, "status", scope)["remotes"])
        if command == "verify":
            names = [word for word in rest if word.lower() != "quick"]
            options = _remote(names) + (["--quick"] if names != rest else [])
            return replies.verified(ark.run(profile, "verify", *options, seconds=WRITE_SECONDS))
        if command == "list":
            return replies.snapshots(ark.run(profile, "list")["snapshots"], profile)
        if command == "lost":
            return replies.lost(own(ark.run(profile, "lost", scope)["lost"], profile))
        piece = rest.pop(0).lower() if rest and rest[0].lower() in PIECES else None
        return replies.changes(recent_changes(ark, profile, " ".join(rest), piece))

    def _choices(self) -> Choices:
        return Choices(self._ark, self._profile, self._caller.key)

    def _page(self, command: str, rest: list[str]) -> str:
        listing, self._unshown = self._unshown, None
        if command == "log":
            listing = self._log(rest)
        elif command == "find":
            if not (text := " ".join(rest).strip()):
                raise Failure("usage", "Say what to look for, as in: /ark find mortgage rate")
            found = search(self._ark, self._profile, text, ["brain", "chats"])
            listing = listings.of_hits(found, self._profile)
        if listing is None:
            return "There is no more. Start with /ark log or /ark find WORDS."
        text, self._unshown = listings.page(listing, self._choices())
        return text

    def _log(self, rest: list[str]) -> Listing:
        profile = self._profile
        pieces = [rest.pop(0)] if rest and _OWN_PIECE.fullmatch(rest[0]) else []
        options = [f"--profile={profile.name}", f"--limit={MOST_VERSIONS}"]
        options += [f"--since={' '.join(rest)}"] if rest else []
        try:
            answer = self._ark.run(profile, "log", *options, operands=pieces)
        except Failure as error:
            if error.code != "usage" or not rest:  # Ark's own words would speak of --since.
                raise
            raise Failure(
                "usage", "Give a piece or a time, as in: /ark log memory 3h ago"
            ) from None
        return listings.of_log(answer, profile)

    def _change(self, command: str, rest: list[str]) -> str:
        preview = self._previews.take()
        if command == "no":
            return "Nothing was changed."
        if command == "yes":
            if not preview:
                return "There is no preview to confirm. Start with /ark restore, revert or undo."
            return self._previews.apply(preview)
        confirmed = bool(rest) and rest[-1].lower() in ("yes", "--yes")
        rest = rest[:-1] if confirmed else rest
        if confirmed and preview and not rest and preview.request.command == command:
            return self._previews.apply(preview)
        request = self._request(command, rest)
        if confirmed and preview and preview.request == request:
            return self._previews.apply(preview)
        return self._previews.show(request)

    def _request(self, command: str, rest: list[str]) -> Request:
        if command == "undo":
            if rest:
                raise Failure("usage", "/ark undo undoes the last restore or revert, and no other.")
            return Request("undo")
        if command == "restore" and not (rest and _NUMBER.fullmatch(rest[0])):
            return Request("restore", _operands(self._profile, rest))
        return self._by_number(" ".join(rest).lower().replace(",", " ").split())

    def _by_number(self, words: list[str]) -> Request:
        """Read `[chat] NUMBER... [earlier|later]`."""
        side = (f"--prefer={words.pop()}",) if words[-1:] in (["earlier"], ["later"]) else ()
        is_of_chat = words[:1] == ["chat"]
        words = words[1:] if is_of_chat else words
        numbers = [int(found[1]) for found in map(_NUMBER.fullmatch, words) if found]
        if not words or len(numbers) != len(words):
            raise Failure("usage", "Give a number from /ark log or /ark find, as in: /ark revert 3")
        chosen = list(dict.fromkeys(map(self._choices().meaning, numbers)))
        if is_of_chat:
            if len(chats := {choice.chat for choice in chosen}) > 1:
                raise Failure("usage", "Give the number of one change, as in: /ark revert chat 3")
            if not (chat := chats.pop()):
                raise Failure("usage", "No chat of this profile is known to have made that change.")
            return Request("revert", (), (f"--chat={chat}", *side))
        if all(choice.command == "revert" for choice in chosen):
            return Request("revert", tuple(choice.operands[0] for choice in chosen), side)
        if len(chosen) > 1:
            raise Failure("usage", "A chat comes back by itself, so give its number alone.")
        return Request(chosen[0].command, chosen[0].operands)


def _remote(words: list[str]) -> list[str]:
    return [f"--remote={' '.join(words)}"] if words else []


def _split(text: str) -> list[str]:
    lexer = shlex.shlex(re.sub("[“”„]", '"', text), posix=True)  # as phones type quotes
    lexer.whitespace_split, lexer.commenters, lexer.quotes, lexer.escape = True, "", '"', ""
    try:
        return list(lexer)
    except ValueError:
        raise Failure("usage", "A quotation mark is not closed.") from None


def _operands(profile: Profile, words: list[str]) -> tuple[str, ...]:
    piece = (words[0] if words else "all").removeprefix(f"{profile.name}/")
    if not _OWN_PIECE.fullmatch(piece):
        raise Failure(
            "usage",
            "Here you can restore this profile's memory, soul, config, skills, skill:NAME, cron,"
            " cron:NAME, sessions or session:TITLE. For anything else, run ark in a terminal.",
        )
    return (piece, " ".join(words[1:])) if words[1:] else (piece,)
