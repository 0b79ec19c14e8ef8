"""What counts as the same text."""

import json
import unicodedata

import pytest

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
        passage = Needle(typed).find(text)
        assert passage.match == expected or json.dumps(expected).strip('"') in passage.match
        assert passage.after.startswith(", and so on")
        text = json.dumps({"inner": text})


@pytest.mark.parametrize(("typed", "held"), [("a.c", "abc"), ("a b", "ab"), ("cafe", "cafe\u0301")])
def test_another_text_is_not_found(typed, held):
    assert Needle(typed).find(held) is None
