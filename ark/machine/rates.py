"""Bandwidth limits as people type them."""

from __future__ import annotations

import math
import re

from ark.errors import UsageError

_RATE = (
    r"(?ia)(?P<number>(?u:\d{1,12}(?:\.\d+)?))\s*(?P<prefix>(?:[kmg]i?)?)"
    r"(?P<unit>b|bps|bits?|bytes?|)(?:/s|/sec)?"
)


def parse_rate(text: str) -> int:
    """Bytes a second in "500kB", "2 MiB/s" or "16Mbit". Zero means no limit."""
    if text.strip().lower() in ("", "none", "off", "unlimited"):
        return 0
    if not (found := re.fullmatch(_RATE, " ".join(text.split()))):
        raise UsageError(
            f'The bandwidth limit "{text}" is not a rate such as "500kB", "1.5MB" or "16Mbit".'
        )
    number, prefix, unit = found["number"], found["prefix"], found["unit"]
    # Whoever writes "500kb" does not mind case, and means bytes. In "2Mb" the small b may be meant.
    if (unit == "b" and prefix[:1].isupper()) or unit == "BPS":
        raise UsageError(
            f'The bandwidth limit "{text}" can mean bytes or bits.'
            f' Write "{number}{prefix}B" or "{number}{prefix}bit".'
        )
    power = " kmg".index(prefix[:1].lower() or " ")
    amount = float(number) * (1024 if len(prefix) == 2 else 1000) ** power
    in_bits = unit == "bps" or unit.lower().startswith("bit")
    # The tiniest limit must not round down to none.
    return max(round(amount / 8 if in_bits else amount), math.ceil(min(amount, 1)))
