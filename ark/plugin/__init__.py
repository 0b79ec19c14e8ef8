"""Ark inside Hermes. `ark plugin install` copies this folder into each profile.

It uses the standard library alone and does all its work through the `ark` command, so it opens
no database, holds no key and outlives Hermes's environment. Everything is imported and read at
load, because a wipe of the home takes these files too.
"""

from __future__ import annotations

from typing import Any

from . import passthrough, tools
from .chat import ChatCommand, note_caller
from .guard import Guard
from .runner import Runner


def register(ctx: Any) -> None:
    ark = Runner()
    guard = Guard(ark)
    ctx.register_middleware("tool_execution", guard.around)
    ctx.register_hook("on_session_start", guard.calls.note_session)
    ctx.register_hook("subagent_start", guard.calls.note_subagent)
    tools.register(ctx, ark)
    ctx.register_hook("pre_gateway_dispatch", note_caller)
    ctx.register_command(
        "ark",
        ChatCommand(ark).handle,
        description="Backups: see what was lost, and bring it back",
        args_hint="[status|backup|list|lost|diff|restore|undo]",
    )
    passthrough.register(ctx, ark)
