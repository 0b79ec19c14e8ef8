"""How long operations tell their caller how far they are."""

from __future__ import annotations


class Progress:
    """Ignores everything. Subclass it to show progress; any thread may call `advance`."""

    def stage(self, name: str, total_bytes: int | None = None) -> None:
        """A new stage of the work begins."""

    def advance(self, done_bytes: int) -> None:
        """That many more bytes of the stage are done."""


SILENT = Progress()
