"""A price is read as it was meant, or refused with the cause."""

import pytest

from ark.errors import UsageError
from ark.usage.price import parse_price


@pytest.mark.parametrize(
    ("typed", "for_a_terabyte", "currency"),
    [
        ("0.006", 6, None),
        (" $0.006 ", 6, "$"),
        ("0,006", 6, None),
        (".006", 6, None),
        ("0", 0, None),
        ("6/TB", 6, None),
        ("US$6/tb/mo", 6, "$"),
        ("6,95 €/TB", 6.95, "€"),
        ("6 usd per TB per month", 6, "USD"),
        ("$0.023/GB-month", 23, "$"),
        ("1/GiB", 10**12 / 2**30, None),
        ("\N{FULLWIDTH YEN SIGN}\N{FULLWIDTH DIGIT TWO}/GB", 2000, "¥"),
    ],
)
def test_a_price_is_read_as_people_type_it(typed, for_a_terabyte, currency):
    price = parse_price(typed)
    assert (price.monthly_cost(10**12), price.currency) == (pytest.approx(for_a_terabyte), currency)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "no number"),
        ("nan", "no number"),
        ("-0.006", "negative"),
        ("1,000/TB", "Write 1000 or 1.000"),
        ("1.000,50", "several separators"),
        ("5/100GB", "several numbers"),
        ("6/TB/GB", "several units"),
        ("6/TB/year", '"year"'),
        ("6/TB/day", '"day"'),
        ("0.6¢", '"¢"'),
        ("9" * 400, "too long"),
        # A shell makes these of $0.006, $6/TB and $6.95/TB.
        ("-bash.006", "single quotes"),
        ("/TB", "single quotes"),
        (".95/TB", "single quotes"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_cause(typed, cause):
    with pytest.raises(UsageError) as refusal:
        parse_price(typed)
    assert cause in str(refusal.value)
