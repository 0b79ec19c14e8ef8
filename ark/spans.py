"""Lengths of time as people type them, such as "90s", "1h30m", "6mo" or "two weeks"."""

from __future__ import annotations

import math
import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from ark.text import DAY, HOUR

_MONTHS = {
    **dict.fromkeys(["mo", "mos", "mon", "month", "months"], 1),
    **dict.fromkeys(["y", "yr", "yrs", "year", "years"], 12),
}
_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "wk", "wks", "week", "weeks"], 7 * DAY),
}
_COUNTING = "one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {"half an": 0.5, "half a": 0.5, "an": 1.0, "a": 1.0} | {
    word: float(number) for number, word in enumerate(_COUNTING.split(), 1)
}
_TERM = (
    rf"(?i)(?:(?P<digits>(?u:\d{{1,9}}(?:\.\d+)?))\s*|(?P<word>{'|'.join(_NUMBER_WORDS)})\s+)"
    r"(?P<unit>[a-z]+)(?:,\s+|\s*)(?:and\s+)?"
)
AVERAGE_MONTH_SECONDS = 365.25 * DAY / 12


class Span(NamedTuple):
    """Months are kept apart from seconds, because their length depends on the calendar."""

    months: float = 0
    seconds: float = 0

    @property
    def average_seconds(self) -> float:
        """Return a length that needs no date, for comparing two spans and for an interval."""
        return self.months * AVERAGE_MONTH_SECONDS + self.seconds

    def before(self, moment: float) -> float:
        """The time this long before `moment`. A month before 31 March is the end of February."""
        whole_months, fraction = divmod(self.months, 1)
        if whole_months:
            local = datetime.fromtimestamp(moment)
            year, month = divmod(local.year * 12 + local.month - 1 - int(whole_months), 12)
            if year < 1971:  # Windows has no local time before 1970, and no snapshot is older.
                return -math.inf
            last_day = (date(year, month + 1, 1) + timedelta(31)).replace(day=1) - timedelta(1)
            moment = local.replace(year, month + 1, min(local.day, last_day.day)).timestamp()
        return moment - fraction * AVERAGE_MONTH_SECONDS - self.seconds


class Term(NamedTuple):
    """One number with its unit, as it was typed."""

    number: float
    unit: str


def parse_span(text: str) -> Span | None:
    """Return None for text that is no span.

    A bare m counts as minutes, so ask `doubtful_m` first.
    """
    if not (terms := _terms(text)):
        return None
    return Span(
        months=sum(term.number * _MONTHS.get(term.unit.lower(), 0) for term in terms),
        seconds=sum(term.number * _SECONDS.get(term.unit.lower(), 0) for term in terms),
    )


def doubtful_m(text: str) -> Term | None:
    """The term whose m may mean minutes, as to most programs, or months, as to restic.

    There is no doubt where it stands as on a clock, in "1h30m" or "5m30s".
    """
    terms = _terms(text)
    lengths = [None, *(_SECONDS.get(term.unit.lower()) for term in terms), None]
    for term, previous, following in zip(terms, lengths, lengths[2:], strict=False):
        on_a_clock = (previous == HOUR and term.number < 60) or following == 1
        if term.unit.lower() == "m" and term.number and not on_a_clock:
            return term
    return None


def spell_m(text: str, unit: str) -> str:
    """`text` with `unit` in the place of each bare m."""
    return re.sub(r"(?i)(?<![a-z])m(?![a-z])", unit, text.strip())


def _terms(text: str) -> list[Term]:
    """Empty unless all of `text` is made of terms."""
    text, position, terms = " ".join(text.split()), 0, []
    pattern = re.compile(_TERM, re.ASCII)
    while position < len(text):
        found = pattern.match(text, position)
        if not found or found["unit"].lower() not in _SECONDS | _MONTHS:
            return []
        number = float(found["digits"] or _NUMBER_WORDS[found["word"].lower()])
        terms.append(Term(number, found["unit"]))
        position = found.end()
    return terms
