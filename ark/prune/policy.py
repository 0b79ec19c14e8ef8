"""Which policy binds a line of snapshots, and which of them its count rules keep."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ark.errors import Unsupported, UsageError
from ark.machine.settings import DEFAULT_HISTORY, UNLIMITED, Policy
from ark.repository.model import Snapshot
from ark.repository.records import Confirm
from ark.spans import doubtful_m, spell_m

_PERIODS: dict[str, Callable[[datetime], object]] = {
    "hourly": lambda moment: (moment.date(), moment.hour),
    "daily": lambda moment: moment.date(),
    "weekly": lambda moment: moment.isocalendar()[:2],
    "monthly": lambda moment: (moment.year, moment.month),
    "yearly": lambda moment: moment.year,
}
_COUNTS = ("last", *_PERIODS)


def counted(snapshots: Iterable[Snapshot], policy: Policy) -> dict[str, str]:
    """Map each snapshot that a count rule keeps to the first such rule.

    As in restic: a rule keeps the newest of each period that has a snapshot, in local time, and
    the oldest of all while it has a count left. One snapshot can serve several rules.
    """
    ordered = sorted(snapshots, key=lambda s: (s.time, s.sequence, s.id), reverse=True)
    newest = ordered if policy.last == UNLIMITED else ordered[: policy.last]
    found = {snapshot.id: _describe_rule(policy, "last") for snapshot in newest}
    for rule, period_of in _PERIODS.items():
        left, previous = _count(policy, rule), None
        for snapshot in ordered:
            if not left:
                break
            period = period_of(datetime.fromtimestamp(snapshot.time))
            if period != previous or snapshot is ordered[-1]:
                found.setdefault(snapshot.id, rule)
                left, previous = left - 1, period
    return found


def _count(policy: Policy, rule: str) -> float:
    number: int = getattr(policy, rule)
    return math.inf if number == UNLIMITED else number


def covers(policy: Policy, other: Policy) -> bool:
    """Whether `policy` keeps all that `other` does."""
    counts = all(_count(policy, rule) >= _count(other, rule) for rule in _COUNTS)
    changes = policy.history_seconds >= other.history_seconds
    return counts and changes and policy.within_seconds >= other.within_seconds


def longest(policies: Sequence[Policy]) -> Policy:
    within = max(policies, key=lambda policy: policy.within_seconds).within
    counts = (max(_count(policy, rule) for policy in policies) for rule in _COUNTS)
    numbers = (UNLIMITED if number == math.inf else int(number) for number in counts)
    history = max(policies, key=lambda policy: policy.history_seconds).history
    return replace(Policy(within, history=history), **dict(zip(_COUNTS, numbers, strict=True)))


def describe(policy: Policy, beside: Policy | None = None) -> str:
    """The history is named where it differs from the default, or from that of `beside`."""
    rules = ["within"] if policy.within_seconds else []
    rules += [rule for rule in _COUNTS if getattr(policy, rule)]
    if policy.history != DEFAULT_HISTORY or (beside and beside.history != policy.history):
        rules.append("history")
    return ", ".join(_describe_rule(policy, rule) for rule in rules)


def _describe_rule(policy: Policy, rule: str) -> str:
    value = getattr(policy, rule)
    if rule == "history":
        return "changes forever" if policy.history_seconds == math.inf else f"changes for {value}"
    if rule == "within":
        return "all" if policy.within_seconds == math.inf else f"all within {value}"
    number = "unlimited" if value == UNLIMITED else value
    return f"last {number}" if rule == "last" else f"{number} {rule}"


class Binding(NamedTuple):
    """The policy of one line. Where `applied` is longer than `wanted`, it waits for the user."""

    head: Snapshot
    wanted: Policy
    applied: Policy
    witnesses: tuple[str, ...]  # the newest snapshot with each longer policy

    @property
    def waits(self) -> bool:
        return not covers(self.wanted, self.applied)

    def confirmation(self, now: float) -> Confirm:
        head, policy = self.head, msgspec.structs.asdict(self.wanted)
        if self.wanted.history == DEFAULT_HISTORY:
            del policy["history"]  # An Ark without a history refuses a rule that it does not know.
        return Confirm(
            time=now, home=head.home, writer=head.writer, sequence=head.sequence, policy=policy
        )


def binding(
    line: Sequence[Snapshot], confirmed: Sequence[Confirm], configured: Policy | None
) -> Binding:
    """Every policy saved since the user last confirmed one still binds.

    `line` is newest first. `configured` is this machine's setting, if the line is this
    machine's: it may be newer than any snapshot.
    """
    head = line[0]
    reached = {**head.ancestry, head.writer: head.sequence}
    ours = [
        record
        for record in confirmed
        if record.writer == head.writer or record.sequence <= reached.get(record.writer, -1)
    ]
    last = max(ours, key=lambda record: (record.time, record.sequence), default=None)
    holders: dict[Policy, str] = {}
    for snapshot in line:
        if last is None or snapshot.sequence > last.sequence:
            history = snapshot.settings.get("history", DEFAULT_HISTORY)
            saved = _read(snapshot.settings.get("retention", {}), head, history)
            holders.setdefault(saved, snapshot.id)
    if last:
        holders[_read(last.policy, head)] = ""
    wanted = configured or next(iter(holders))
    witnesses = (held for policy, held in holders.items() if held and not covers(wanted, policy))
    return Binding(head, wanted, longest([wanted, *holders]), tuple(witnesses))


def _read(saved: Mapping[str, Any], head: Snapshot, history: object = DEFAULT_HISTORY) -> Policy:
    """A saved "6m" cannot be put right any more, so it keeps what either reading would."""
    try:
        policy = msgspec.convert({"history": history, **saved}, Policy)
        if doubtful_m(policy.within):
            policy = replace(policy, within=spell_m(policy.within, "mo"))
        has_spans = policy.within_span is not None and policy.history_seconds
        if has_spans and set(saved) <= set(Policy.__struct_fields__):
            return policy
    except (msgspec.ValidationError, TypeError, UsageError):
        pass
    raise Unsupported(
        f"This Ark does not understand the retention policy of {head.home_name}. Upgrade Ark."
    )
