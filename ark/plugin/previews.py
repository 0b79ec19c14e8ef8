"""One user's restores, reverts and undos in a chat. Only a plan that was shown is applied."""

from __future__ import annotations

import time
from typing import NamedTuple

from . import replies
from .checkpoints import after_restore
from .profile import Profile
from .runner import READ_SECONDS, WRITE_SECONDS, Failure, Json, Runner

PREVIEW_SECONDS = 600.0


class Request(NamedTuple):
    command: str
    operands: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


class Preview(NamedTuple):
    request: Request
    plan: str
    shown_at: float


class Previews:
    def __init__(self, ark: Runner, profile: Profile) -> None:
        self._ark, self._profile = ark, profile
        self._waiting: Preview | None = None

    def take(self) -> Preview | None:
        """Any further request ends the preview, so that a yes never applies the one before."""
        preview, self._waiting = self._waiting, None
        return preview if preview and time.time() - preview.shown_at <= PREVIEW_SECONDS else None

    def show(self, request: Request) -> str:
        command, is_held = request.command, False
        try:
            answer = self._run(request, "--dry-run")
        except Failure as error:
            if error.code != "conflict":
                raise
            answer, is_held = error.answer, True
        plan = answer["plan"]
        touched = {each.get("profile") for each in (*plan["entries"], *plan.get("conflicts", ()))}
        if touched - {None, self._profile.name}:
            return f"That would change another profile. In a terminal, run: ark {command}"
        if is_held:
            return replies.conflicts(plan)
        if not plan["empty"] or command == "undo":  # an empty undo lets the next go further back
            self._waiting = Preview(request, plan["id"], time.time())
        return replies.preview(answer, command)

    def apply(self, preview: Preview) -> str:
        try:
            answer = self._run(preview.request, "--yes", f"--plan={preview.plan}")
        except Failure as error:
            if error.code != "plan_changed":
                raise
            again = self.show(preview.request)
            return f"Things changed since that preview, so nothing was done.\n\n{again}"
        after_restore(self._ark, self._profile, answer)
        return replies.applied(answer, preview.request.command)

    def _run(self, request: Request, *options: str) -> Json:
        # A revert takes no profile, since its changes have their own. `show` checks those.
        scope = [] if request.command == "revert" else [f"--profile={self._profile.name}"]
        return self._ark.run(
            self._profile,
            request.command,
            *(*scope, *request.options, *options),
            operands=request.operands,
            seconds=WRITE_SECONDS if "--yes" in options else READ_SECONDS,
        )
