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

from . import kinds, replies
from . import profile as profiles
from .checkpoints import after_restore
from .profile import Profile
from .queries import PIECES, own, recent_changes
from .runner import WRITE_SECONDS, Failure, Json, Runner
from .sanitize import for_chat

REPLY_SECONDS = 25.0  # Hermes gives up on a command after 30
PREVIEW_SECONDS = 600.0
_COMMANDS = ("status", "backup", "list", "lost", "diff", "restore", "undo", "yes", "no")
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


@dataclass(frozen=True)
class _Preview:
    command: str
    operands: tuple[str, ...]
    plan: str
    shown_at: float


class ChatCommand:
    def __init__(self, ark: Runner) -> None:
        self._ark = ark
        self._previews: dict[tuple[Profile, Caller], _Preview] = {}
        self._late: dict[tuple[Profile, Caller], Future[str]] = {}

    async def handle(self, raw_args: str) -> str:
        who = _who()
        earlier = self._late.get(who)
        if earlier and not earlier.done():
            return "Ark is still working on your last command. Send /ark again in a while."
        if earlier:
            del self._late[who]
            if not (raw_args or "").strip():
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
        try:
            return self._dispatch(profile, caller, _split(text))
        except Failure as error:
            return for_chat(error, 400)
        except Exception:
            log.exception("/ark failed")
            return "Ark's answer could not be read. In a terminal, run: ark plugin install"

    def _dispatch(self, profile: Profile, caller: Caller, words: list[str]) -> str:
        command, rest = (words[0].lower(), words[1:]) if words else ("status", [])
        if command not in _COMMANDS:
            known = command in ("help", "--help", "-h")
            return ("" if known else f"There is no /ark {for_chat(command, 20)}.\n") + replies.HELP
        scope = f"--profile={profile.name}"
        if command == "status" or not caller.private:
            status = self._ark.run(profile, "status", scope)
            limited = not caller.private and status.get("shared_chats") != "all"
            if command == "status":
                return replies.status(status, profile, brief=limited)
            if limited and profiles.in_plugin_host():
                return "Hermes's plugin host hides who is asking, so only /ark status works."
            if limited:
                return "Only /ark status works in a shared chat. Use a direct message."
        if command == "backup":
            label = [f"--label={' '.join(rest)}"] if rest else []
            answer = self._ark.run(profile, "backup", *label, seconds=WRITE_SECONDS)
            return replies.backup(answer, profile)
        if command == "list":
            return replies.snapshots(self._ark.run(profile, "list")["snapshots"], profile)
        if command == "lost":
            return replies.lost(own(self._ark.run(profile, "lost", scope)["lost"], profile))
        if command == "diff":
            piece = rest.pop(0).lower() if rest and rest[0].lower() in PIECES else None
            return replies.changes(recent_changes(self._ark, profile, " ".join(rest), piece))
        return self._change(profile, caller, command, rest)

    def _change(self, profile: Profile, caller: Caller, command: str, rest: list[str]) -> str:
        preview = self._previews.pop((profile, caller), None)
        if preview and time.time() - preview.shown_at > PREVIEW_SECONDS:
            preview = None
        if command == "no":
            return "Nothing was changed."
        if command == "yes":
            if not preview:
                return "There is no preview to confirm. Start with /ark restore or /ark undo."
            return self._apply(profile, caller, preview)
        confirmed = bool(rest) and rest[-1].lower() in ("yes", "--yes")
        rest = rest[:-1] if confirmed else rest
        if command == "undo" and rest:
            raise Failure("usage", "/ark undo takes back the last restore, and needs no more.")
        operands = _operands(profile, rest) if command == "restore" else ()
        same = preview and preview.command == command and (not rest or preview.operands == operands)
        if confirmed and preview and same:
            return self._apply(profile, caller, preview)
        return self._preview(profile, caller, command, operands)

    def _preview(
        self, profile: Profile, caller: Caller, command: str, operands: tuple[str, ...]
    ) -> str:
        options = f"--profile={profile.name}", "--dry-run"
        answer = self._ark.run(profile, command, *options, operands=operands)
        plan: Json = answer["plan"]
        if any(entry.get("profile") not in (None, profile.name) for entry in plan["entries"]):
            return f"That would change another profile. In a terminal, run: ark {command}"
        if not plan["empty"] or command == "undo":  # an empty undo lets the next go further back
            self._previews[profile, caller] = _Preview(command, operands, plan["id"], time.time())
        return replies.preview(answer, command)

    def _apply(self, profile: Profile, caller: Caller, preview: _Preview) -> str:
        options = f"--profile={profile.name}", "--yes", f"--plan={preview.plan}"
        try:
            answer = self._ark.run(
                profile, preview.command, *options, operands=preview.operands, seconds=WRITE_SECONDS
            )
        except Failure as error:
            if error.code != "plan_changed":
                raise
            again = self._preview(profile, caller, preview.command, preview.operands)
            return f"Things changed since that preview, so nothing was done.\n\n{again}"
        after_restore(self._ark, profile, answer)
        return replies.applied(answer, preview.command)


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
