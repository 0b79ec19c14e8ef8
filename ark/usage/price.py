"""Reading a price of storage, as people copy it from a provider's page."""

from __future__ import annotations

import re
import unicodedata

import msgspec

from ark.errors import UsageError

_UNIT_BYTES = {"GB": 10**9, "TB": 10**12, "GiB": 2**30, "TiB": 2**40}
_UNITS = {unit.lower(): unit for unit in _UNIT_BYTES}
_MONTH = ("month", "mo", "monthly")
_FILLERS = ("per", "a", "and", "us")  # the last as in US$
_AMOUNT = re.compile(r"[0-9]*[.,]?[0-9]+(?:[.,][0-9]+)*")
_MOST_CHARACTERS = 60
_EXAMPLE = "Write a month's price for a GB or a TB, such as 0.006 or 6/TB."
_SHELL = "A shell replaces $ and the digit after it, so leave the $ out or use single quotes."
# A code is only repeated in the output. The list keeps a word such as "day" from passing for one.
_CODES = frozenset(
    "usd eur gbp chf cad aud nzd jpy cny rmb hkd twd sgd inr krw brl mxn sek nok dkk pln czk huf"
    " rub uah try zar ils aed".split()
)


class Price(msgspec.Struct, frozen=True):
    """What one unit of storage costs for a month."""

    amount: float
    unit: str
    currency: str | None  # as the user wrote it

    def monthly_cost(self, stored_bytes: int) -> float:
        return self.amount * stored_bytes / _UNIT_BYTES[self.unit]


def parse_price(text: str) -> Price:
    """A price without a unit is for a GB. What could be read in two ways is refused."""

    def refusal(why: str, advice: str = _EXAMPLE) -> UsageError:
        return UsageError(f'"{text}" is not a price: {why}. {advice}')

    typed = unicodedata.normalize("NFKC", text).strip()
    if len(typed) > _MOST_CHARACTERS:
        raise refusal("it is too long")
    amounts = _AMOUNT.findall(typed)
    if len(amounts) != 1:
        if amounts:
            raise refusal("it has several numbers")
        raise refusal("it has no number", f"{_EXAMPLE} {_SHELL}")
    before, amount, after = typed.partition(amounts[0])
    # In a shell, $0.006 becomes "bash.006", and $6.95/TB becomes ".95/TB".
    if amount[0] in ".," and (before[-1:].isalpha() or not (before or amount[1] == "0")):
        raise refusal("its first digit is missing", _SHELL)
    if re.search("[-\N{MINUS SIGN}]", before):
        raise refusal("it is negative")
    if len(re.findall("[.,]", amount)) > 1:
        raise refusal("it has several separators", "Leave out those between thousands.")
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", amount):
        readings = f"Write {amount.replace(',', '')} or {amount.replace(',', '.')}."
        raise refusal("its comma can be read in two ways", readings)

    units, currencies = [], []
    for word in re.findall(r"[^\W\d_]+|[^\s/*-]", f"{before} {after}"):
        if word.lower() in _UNITS:
            units.append(_UNITS[word.lower()])
        elif word.lower() in _CODES:
            currencies.append(word.upper())
        elif word != "\N{CENT SIGN}" and unicodedata.category(word[0]) == "Sc":
            currencies.append(word)
        elif word.lower() not in (*_MONTH, *_FILLERS):
            raise refusal(f'Ark does not know "{word}" as a currency, a unit or the month')
    if len(units) > 1:
        raise refusal("it has several units")
    unit, currency = next(iter(units), "GB"), next(iter(currencies), None)
    return Price(float(amount.replace(",", ".")), unit, currency)
