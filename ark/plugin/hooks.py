"""The guard by way of hooks, for where middleware cannot wrap a tool call.

That is so in Hermes's plugin host, and in a Hermes from before middleware. Hermes does not pair
its hooks: `post_tool_call` and `transform_tool_result` come in either order, and after a blocked
or interrupted call one or both may not come at all.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import Any

from .guard import Call, Guard, Refused

MOST_ENDED = 200

log = logging.getLogger(__name__)

_Key = tuple[str, str, str]  # the task, the tool and the call's id, of which some can be empty


def _key(tool: str, context: dict[str, Any]) -> _Key:
    return str(context.get("task_id") or ""), tool, str(context.get("tool_call_id") or "")


class Hooks:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._lock = threading.Lock()
        self._open: list[tuple[_Key, Call]] = []
        self._ended: dict[_Key, Call] = {}  # These have not had their result yet.

    def register(self, ctx: Any) -> None:
        ctx.register_hook("pre_tool_call", self.before)
        ctx.register_hook("post_tool_call", self.after)
        ctx.register_hook("transform_tool_result", self.with_notices)
        ctx.register_hook("on_session_end", self.after_turn)

    def before(self, tool_name: str = "", args: Any = None, **context: Any) -> Any:
        try:
            call = self._guard.begin(tool_name, args, context)
        except Refused as refusal:
            return {"action": "block", "message": str(refusal)}
        except Exception:  # Hermes would block the tool, which must run even if Ark fails.
            log.exception("Ark could not guard a call to %s", tool_name)
            return None
        if call:
            with self._lock:
                self._open.append((_key(tool_name, context), call))
        return None

    def after(self, tool_name: str = "", args: Any = None, **context: Any) -> None:
        key = _key(tool_name, context)
        # An old Hermes gives the call's id only afterwards.
        call = self._take(lambda its, _: its == key) or self._take(
            lambda its, _: its == (*key[:2], "")
        )
        if call:
            self._guard.end(call)
            with self._lock:
                self._ended[key] = call
                if len(self._ended) > MOST_ENDED:
                    del self._ended[next(iter(self._ended))]
        elif not key[2]:  # Another call with no id may have ended this one in its place.
            self._guard.catch_up()

    def with_notices(
        self, tool_name: str = "", args: Any = None, result: Any = None, **context: Any
    ) -> str | None:
        self.after(tool_name, args, **context)
        with self._lock:
            call = self._ended.pop(_key(tool_name, context), None)
        return self._guard.with_notices(result, call)

    def after_turn(self, session_id: object = None, **_: Any) -> None:
        """End the calls that Hermes left open, or their markers would claim the user's edits."""
        while call := self._take(lambda _, each: each.session in ("", session_id)):
            self._guard.end(call)

    def _take(self, is_wanted: Callable[[_Key, Call], bool]) -> Call | None:
        with self._lock:
            for at in reversed(range(len(self._open))):
                if is_wanted(*self._open[at]):
                    return self._open.pop(at)[1]
        return None
