"""Telling a memory entry that was reworded from one that was lost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from ark.hermes.survival import terms

REWORDED = 0.5  # this share of an old entry survives in one new entry
MERGED = 0.75  # needed where the new entry stands for several old ones,
DIGESTED = 0.4  # or only this, where nearly all of the new entry comes from those
SHORTENED = 0.75  # this share of a new entry comes from one old entry
SAME_SLOT = 0.25  # enough for an entry that stands where the old one did
# Far beyond what Hermes lets memory hold. Past these, nothing counts as reworded.
MOST_PAIRS = 100_000
MOST_COMPARISONS = 5_000_000
MOST_CHARACTERS = 20_000  # of an entry that are compared


def successors(old: Sequence[str], new: Sequence[str], gone: Collection[str]) -> dict[str, str]:
    """Map each entry of `gone` that lives on in other words to the entry that it became."""
    known = set(old)
    added = [entry for entry in new if entry not in known]
    if not added or not gone or len(added) * len(gone) > MOST_PAIRS:
        return {}
    words = {entry: terms(entry[:MOST_CHARACTERS]) for entry in (*old, *added)}
    if sum(len(words[entry]) for entry in gone) * len(added) > MOST_COMPARISONS:
        return {}
    # A word that many entries share says little about which of them a new one continues.
    in_old = Counter(word for entry in known for word in words[entry])
    in_added = Counter(word for entry in added for word in words[entry])
    weights = {word: 1 / max(in_old[word], in_added[word]) ** 2 for word in in_old | in_added}
    totals = {entry: sum(weights[word] for word in own) or 1 for entry, own in words.items()}

    def share(of: str, within: Collection[str]) -> float:
        return sum(weights[word] for word in words[of].intersection(within)) / totals[of]

    slots = _same_slots(old, new)
    found: dict[str, str] = {}
    taken: set[str] = set()
    scored = [(share(before, words[after]), before, after) for before in gone for after in added]
    drawn_on: dict[str, set[str]] = defaultdict(set)
    for score, before, after in scored:
        if score >= DIGESTED:
            drawn_on[after] |= words[before]
    digests = {after for after, source in drawn_on.items() if share(after, source) >= SHORTENED}
    for score, before, after in sorted(scored, reverse=True):
        alone = (
            score >= REWORDED
            or (len(words[after] & words[before]) > 1 and share(after, words[before]) >= SHORTENED)
            or ((before, after) in slots and score >= SAME_SLOT)
        )
        merged = score >= (DIGESTED if after in digests else MERGED)
        if before not in found and (merged or (alone and after not in taken)):
            found[before] = after
            taken.add(after)
    return found


def _same_slots(old: Sequence[str], new: Sequence[str]) -> set[tuple[str, str]]:
    """Return the pairs that stand between the same surviving neighbours.

    Hermes replaces an entry in place, so a shared slot hints at an edit. It proves none, because
    an agent at its size limit also overwrites an entry with an unrelated one.
    """
    common = set(old) & set(new)

    def gaps(entries: Sequence[str]) -> dict[str | None, list[str]]:
        by_follower: dict[str | None, list[str]] = {}
        gap: list[str] = []
        for entry in entries:
            if entry in common:
                by_follower[entry], gap = gap, []
            else:
                gap.append(entry)
        return by_follower | {None: gap}

    after = gaps(new)
    return {
        pair
        for follower, gap in gaps(old).items()
        if len(gap) <= 2 and (len(gap) == len(after[follower]) or follower is None)
        for pair in zip(gap, after[follower], strict=False)
    }
