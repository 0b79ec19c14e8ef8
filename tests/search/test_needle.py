"""What counts as the same text."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ark.search.needle import Needle


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        ("ZÜRICH", unicodedata.normalize("NFD", "zürich")),
        (unicodedata.normalize("NFD", "Zürich"), "ZÜRICH"),
        ("STRASSE", "Straße"),
        ("οδυσσευς", "ΟΔΥΣΣΕΥΣ"),
        ("房贷", "房贷"),
        ("two  words", "two\r\n\twords"),
        ("two words", "two\u3000words"),
        ("a.*(b", "a.*(b"),
        ('say "苍鹭" 🦆 in C:\\new', 'say "苍鹭"\n🦆 in C:\\new'),
    ],
)
def test_a_text_is_found_as_it_is_and_within_json(typed, held):
    text, expected = f"Große Maße: {held}, and so on", unicodedata.normalize("NFC", held)
    for _ in range(4):
        passage = Needle(typed).find_in(text.encode())
        assert passage.match == expected or json.dumps(expected).strip('"') in passage.match
        assert passage.after.startswith(", and so on")
        text = json.dumps({"inner": text})


@pytest.mark.parametrize(("typed", "held"), [("a.c", "abc"), ("a b", "ab"), ("cafe", "cafe\u0301")])
def test_another_text_is_not_found(typed, held):
    assert Needle(typed).find(held) is None


# These fold or normalise to other characters, are escaped by JSON, or are what those become.
TRICKY = st.text(
    'sSß\u212ak;\u037eﬁfiİe\u0301é한\u1112\u1161\u11ab\U0002f800丽🦆"\\u0 \n', max_size=6
)


@settings(max_examples=500, deadline=None, database=None)
@given(TRICKY, TRICKY.filter(str.split), TRICKY, st.sampled_from(["NFC", "NFD"]), st.integers(0, 3))
def test_the_quick_look_at_bytes_never_rules_out_a_match(before, held, after, form, escapings):
    needle, text = Needle(unicodedata.normalize(form, held.casefold())), before + held + after
    for _ in range(escapings):
        text = json.dumps(text)
    assert needle.find_in(text.encode()) == needle.find(text)
