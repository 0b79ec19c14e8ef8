"""Who made each change between two snapshots. Without evidence, the cause is unknown."""

from __future__ import annotations

from contextlib import suppress

from ark.errors import Damaged
from ark.hermes.home import folder_of
from ark.hermes.housekeeping import Housekeeping
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.version import installed_version, is_newer
from ark.history.calls import Calls, calls_under_way, cause_among, clear_ended, notes_folder
from ark.machine.config import Config
from ark.repository.model import Cause, Item, PieceKey, folders_above
from ark.repository.view import Listed


class Witness:
    """Make one under the brain's lock, after the brain was read.

    `calls` is what `calls_under_way` gave just before the brain was read.
    """

    def __init__(
        self, config: Config, before: Listed, after: Listed, earlier_version: str, calls: Calls
    ) -> None:
        self.version = installed_version(config.home, notes_folder(config), earlier_version)
        self.updated = is_newer(self.version, earlier_version)
        self._after = after
        self._calls_before_reading = calls
        # A call that began while the brain was being read may have changed it already.
        self._calls = list((calls_under_way(config) | calls).values())
        self._housekeeping = Housekeeping(before, after, config.home, updated=self.updated)

    def cause_of(self, piece: PieceKey, old: Item | None, new: Item | None) -> Cause:
        """An update and the curator come first, since they can run during an unrelated call.

        Other records of Hermes's count only if no call could have written them.
        """
        with suppress(Damaged):
            recorded = self._housekeeping.cause_of(piece, old, new)
            if recorded.action in ("update", "curator") or not self._calls:
                return recorded
            kind, item = split_piece(piece)[1], new or old
            # Only a full backup reads the rest, which may have changed long before the call.
            if item is None or not (kind.brain if kind else piece == PROFILES):
                return recorded
            changed_ns = self._changed_ns(piece, item, came_or_went=not (old and new))
            calls = [call for call in self._calls if call.could_make(piece, changed_ns)]
            return cause_among(calls) if any(call.clean for call in calls) else recorded
        return Cause()

    def settle(self) -> None:
        """Clear the markers of the calls whose changes are all saved now."""
        clear_ended(self._calls_before_reading)

    def _changed_ns(self, piece: PieceKey, item: Item, *, came_or_went: bool) -> int:
        """Return when the item's files were last written, or else the folder that held them."""
        place = folder_of(item.key) if piece == PROFILES else item.place
        node = self._after.node(place)
        nodes = [each.content for _, each in self._after.walk(place, node)] if node else []
        # A folder's time also moves with what is skipped in it, and a database's all the time.
        times = [each.mtime_ns for each in nodes if each.kind not in ("folder", "database")]
        if came_or_went or not times:  # A file that was moved here has kept its old time.
            above = (self._after.node(folder) for folder in reversed(["", *folders_above(place)]))
            times += (
                [folder.content.mtime_ns] if (folder := next(filter(None, above), None)) else []
            )
        return max(times, default=0)
