"""Ark inside Hermes. `ark plugin install` copies this folder into each profile, as Hermes can.

It uses the standard library alone and does all its work through the `ark` command, so it opens
no database, holds no key and outlives Hermes's environment. Everything is imported and read at
load, because a wipe of the home takes these files too.
"""

from __future__ import annotations

from typing import Any

from . import passthrough, tools
from .chat import ChatCommand, note_caller
from .guard import Guard
from .hooks import Hooks
from .profile import in_plugin_host
from .runner import Runner


def register(ctx: Any) -> None:
    ark = Runner()
    has_middleware = hasattr(ctx, "register_middleware")
    guard = Guard(ark, has_middleware=has_middleware)
    # Middleware is handed the tool as a function, which cannot cross into the plugin host.
    if has_middleware and not in_plugin_host():
        ctx.register_middleware("tool_execution", guard.around)
    else:
        Hooks(guard).register(ctx)
    ctx.register_hook("on_session_start", guard.calls.note_session)
    ctx.register_hook("subagent_start", guard.calls.note_subagent)
    tools.register(ctx, ark)
    ctx.register_command(
        "ark",
        ChatCommand(ark).handle,
        description="Backups: see what changed, and take it back",
        args_hint="[status|log|find|revert|restore|undo|backup|help]",
    )
    if not in_plugin_host():  # The host has no command line, and no task that links two calls.
        ctx.register_hook("pre_gateway_dispatch", note_caller)
        passthrough.register(ctx, ark)
