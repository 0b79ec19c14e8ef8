"""Why each snapshot stays. Nothing here writes, or reads the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ark.errors import Unreadable, Unsupported
from ark.grouping import grouped
from ark.hermes.kinds import PROFILES, split_piece
from ark.hermes.kinds.base import omitted_from
from ark.hermes.kinds.sessions import SESSIONS
from ark.history.chain import History, tips
from ark.machine.settings import Policy
from ark.prune.policy import Binding, binding, counted
from ark.repository.ledger import Saved
from ark.repository.model import Change, Snapshot
from ark.repository.records import UNDO_SECONDS, Confirm
from ark.repository.repo import Repository
from ark.repository.view import Structure
from ark.text import DAY, HOUR

AGENT_LABELS = 20  # the agent can label without end, so only its newest labels hold
ALERT_SECONDS = 90 * DAY
DELETED_SECONDS = 30 * DAY  # for what the history has only the name of
UNDELETED_SECONDS = 30 * DAY  # or the next prune would put it straight back in the trash
CLOCK_SLACK_SECONDS = HOUR

_Holds = Iterator[tuple[str, str]]  # a snapshot's id, and why it stays


class Retained(NamedTuple):
    reasons: dict[str, str | None]  # for every kept snapshot; None where nothing holds it
    bindings: list[Binding]  # one for each home, or for each side of its fork


def reasons(repository: Repository, now: float) -> dict[str, str | None]:
    """Map every kept snapshot to the reason why the snapshot stays, or to None."""
    return decide(repository, now).reasons


def decide(
    repository: Repository,
    now: float,
    configured: Mapping[str, Policy] | None = None,
    confirmed: Sequence[Confirm] = (),
    read_chunk: Callable[[bytes], bytes] | None = None,
) -> Retained:
    """`configured` is this machine's policy for its own writers; `confirmed` adds to the records.

    Raises Damaged where a newest snapshot's recent history cannot be read.
    """
    ledger = repository.ledger
    kept = ledger.kept()
    found = {saved.snapshot.id: reason for saved in kept if (reason := _own_reason(saved, now))}

    by_home = grouped((saved.snapshot for saved in kept), lambda snapshot: snapshot.home)
    bindings = []
    judged: set[str] = set()
    for home, snapshots in by_home.items():
        confirmations = [c for c in (*ledger.records(Confirm), *confirmed) if c.home == home]
        for tip in tips(snapshots):
            history = History(repository, home, tip.writer)
            if read_chunk:
                history.structure = Structure(read_chunk)
            line = [saved.snapshot for saved in history.line]
            bound = binding(line, confirmations, (configured or {}).get(tip.writer))
            bindings.append(bound)
            judged.update(snapshot.id for snapshot in line)
            held = (
                *_agent_labels(history.line),
                *_before_losses(history, line, now),
                *_by_policy(line, bound.applied, now),
                *_last_of_their_kind(line),
                *((witness, "holds the longer policy") for witness in bound.witnesses),
            )
            for snapshot_id, reason in held:
                found.setdefault(snapshot_id, reason)

    for saved in kept:
        if saved.snapshot.in_chain and saved.snapshot.id not in judged:
            found.setdefault(saved.snapshot.id, "leads to no newest snapshot")
    return Retained({saved.snapshot.id: found.get(saved.snapshot.id) for saved in kept}, bindings)


def worth_copying(source: Repository, destination: Repository, now: float) -> set[str]:
    """Return the ids of the source's kept snapshots that the destination lacks, and would keep.

    Retention judges the two as one. What the user forgot at the destination is left out.
    """
    refused = destination.ledger.forgotten_by_user()
    lacking = source.ledger.kept_ids() - refused
    lacking -= destination.ledger.kept_ids()
    if not lacking:
        return lacking
    both = Repository(source.store, source.key, [])
    offered = {name: s for name, s in source.snapshots.items() if s.id not in refused}
    both.snapshots = destination.snapshots | offered
    both.records = destination.records | source.records

    def read_chunk(chunk_id: bytes) -> bytes:
        holder = source if source.can_read(chunk_id) else destination
        return holder.chunks.read_structure(chunk_id)

    try:
        found = decide(both, now, read_chunk=read_chunk).reasons
    except (Unreadable, Unsupported):
        return lacking  # a copy too many does no harm
    return {snapshot_id for snapshot_id in lacking if found.get(snapshot_id, "unjudged")}


def held_by_user(saved: Saved) -> str | None:
    if saved.pinned:
        return "imported" if saved.snapshot.kind == "import" else "pinned"
    return "labelled" if any(not label.by_agent for label in saved.labels) else None


def _own_reason(saved: Saved, now: float) -> str | None:
    if reason := held_by_user(saved):
        return reason
    if saved.snapshot.kind == "safety" and now - saved.snapshot.time < UNDO_SECONDS:
        return "needed by undo"
    kept_at = saved.keeps[-1].time
    if saved.forgets and saved.forgets[-1].time <= kept_at and now - kept_at < UNDELETED_SECONDS:
        return "undeleted"
    return None


def _agent_labels(line: Iterable[Saved]) -> _Holds:
    labels = [label for saved in line for label in saved.labels if label.by_agent]
    labels.sort(key=lambda label: label.time, reverse=True)
    for snapshot_id in list(dict.fromkeys(label.snapshot for label in labels))[:AGENT_LABELS]:
        yield snapshot_id, "labelled by the agent"


def _before_losses(history: History, line: Sequence[Snapshot], now: float) -> _Holds:
    wanted = {
        (alert.before, alert.time, "before an open alert")
        for alert in history.open_alerts()
        if now - alert.time < ALERT_SECONDS
    }
    for change in history.log.since(now - DELETED_SECONDS):
        if _needs_its_parent(change):
            what = "a lost chat" if split_piece(change.piece)[1] is SESSIONS else "deleted files"
            wanted.add((change.parent, change.time, f"holds {what}"))
    present = {saved.snapshot.id for saved in history.saved}
    for snapshot_id, moment, reason in sorted(wanted):
        if snapshot_id not in present:  # forgotten, or never copied here: the next best, then
            snapshot_id = next((s.id for s in line if s.time < moment), "")
        yield snapshot_id, reason


def _needs_its_parent(change: Change) -> bool:
    """Whether the change deleted something of which the history has only the name."""
    if change.piece == PROFILES or not (change.fate or change.verb == "changed"):
        return False
    if (old := change.old) is None:
        return False
    if change.fate:
        return not (old.node or old.text) or bool(omitted_from(old))
    # An edit that was no loss in itself may still have taken a large file out of a folder.
    omitted = set(omitted_from(old))
    return bool(omitted and (new := change.new) and omitted.difference(omitted_from(new)))


def _by_policy(line: Sequence[Snapshot], policy: Policy, now: float) -> _Holds:
    yield line[0].id, "newest"
    countable, trusted, latest = [], [], 0.0
    recent_after = policy.within_span.before(now) if policy.within_span else now
    keeps_recent = bool(policy.within_seconds)
    for snapshot in reversed(line):
        if snapshot.time > now + CLOCK_SLACK_SECONDS:
            yield snapshot.id, "dated in the future"
            continue
        if keeps_recent and snapshot.time > recent_after:
            yield snapshot.id, f"within {policy.within}"
        if not snapshot.emptied:
            countable.append(snapshot)
        if _is_whole(snapshot) and snapshot.time >= latest:
            trusted.append(snapshot)
            latest = snapshot.time
    yield from counted(countable, policy).items()
    # Counted once more by themselves, so that no number of bare, partial or backdated snapshots
    # can take their places.
    yield from counted(trusted, policy).items()


def _is_whole(snapshot: Snapshot) -> bool:
    return snapshot.populated and not snapshot.emptied and snapshot.scope is None


def _last_of_their_kind(line: Sequence[Snapshot]) -> _Holds:
    whole = [snapshot for snapshot in line if _is_whole(snapshot)]
    for snapshots in (whole, line):
        if last := next((s for s in snapshots if s.populated), None):
            yield last.id, "last of a populated home"
        if last := next((s for s in snapshots if not s.damaged and s.scope is None), None):
            yield last.id, "last with a sound database"
