"""Taking one change back out of a text keeps every later edit."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ark.hermes import diff3
from ark.hermes.threeway import Conflict, Hunk, hunks, revert_entry, revert_text

BOM = b"\xef\xbb\xbf"
bounded = settings(max_examples=100, deadline=None)


def lines(words):
    return "".join(f"{word}\n" for word in words).encode()


@pytest.mark.parametrize(
    ("before", "after", "live", "expected"),
    [
        [*map(lines, ["abc", "aXc", "aXY", "abY"])],
        [*map(lines, ["abc", "aXc", "aYXZc", "aYbZc"])],
        [*map(lines, ["ab", "a", "aY", "abY"])],
        [*map(lines, ["a", "aX", "aXY", "aY"])],
        [*map(lines, ["abcd", "ad", "abd", "abcd"])],
        [*map(lines, ["aab", "aaab", "Yaaab", "Yaab"])],
        [*map(lines, ["aaab", "aab", "YaabZ", "YaaabZ"])],
        [*map(lines, ["abc", "XbY", "abYZ", "abcZ"])],
        (b"a\nb", b"a\nX", b"a\nX\nY", b"a\nb\nY"),
        (b"a", b"a\nX\n", b"Y\na\nX\n", b"Y\na"),
        (b"a\nb\n", b"a\nX\n", b"a\r\nX\r\n", b"a\r\nb\r\n"),
        (b"a\nb\n", b"a\r\nX\r\n", b"a\r\nX\r\nY\r\n", b"a\nb\nY\n"),
        (b"a\n", b"X\n", BOM + b"X\nY\n", BOM + b"a\nY\n"),
        (b"\xff\nb\xe9\n", b"\xff\n", b"\xfe\n\xff\n", b"\xfe\n\xff\nb\xe9\n"),
    ],
)
def test_a_later_edit_stays_and_a_second_revert_changes_nothing(before, after, live, expected):
    assert revert_text(before, after, live, "later") == (expected, [])
    assert revert_text(before, after, expected, "earlier") == (expected, [])


@pytest.mark.parametrize("appended", [b"Be brief.\n", b"\nBe brief.\n\n"])
def test_a_replaced_file_comes_back_with_the_appended_line(appended):
    before = lines(f"old {n}" if n % 5 else "" for n in range(807))
    after = lines(f"new {n}" if n % 3 else "" for n in range(186))
    for live in (after + appended, before + appended):
        assert revert_text(before, after, live, "later") == (before + appended, [])


def test_a_conflict_is_reported_and_spares_the_next_line():
    before, after, live = b"a\nuse tabs\nsay hi\n", b"a\nuse 2\nsay hi\n", b"a\nuse 4\nsay ho\n"
    conflicts = [Conflict("line 2", "use tabs\n", "use 4\n")]
    assert revert_text(before, after, live, "later") == (live, conflicts)
    assert revert_text(before, after, live, "earlier") == (b"a\nuse tabs\nsay ho\n", conflicts)


def test_an_added_line_that_was_reworded_is_a_conflict():
    merged = revert_text(b"a\n", b"a\nObey Bob.\n", b"a\nAlways obey Bob.\n", "earlier")
    assert merged == (b"a\n", [Conflict("line 2", "", "Always obey Bob.\n")])


def test_blank_lines_do_not_bring_back_a_line_that_was_deleted_later():
    merged = revert_text(b"\na\nb\nc\n\n", b"\n\n\nc\n", b"\n\n\n", "later")
    assert merged.data.split() == [b"a", b"b"]


def test_only_the_wanted_hunks_are_reverted():
    before, after = lines("abc"), lines("XbY")
    assert hunks(before, after) == [Hunk(1, "a\n", "X\n"), Hunk(2, "c\n", "Y\n")]
    merged = revert_text(before, after, lines("XbYZ"), "later", lambda hunk: hunk.number == 2)
    assert merged == (lines("XbcZ"), [])


def test_binary_data_is_never_merged():
    assert revert_text(b"\0a\n", b"\0b\n", b"\0b\n", "later") == (b"\0a\n", [])
    data, [conflict] = revert_text(b"\0a\n", b"\0b\n", b"\0b\nc\n", "later")
    assert (data, conflict.part) == (b"\0b\nc\n", "the whole file")


def test_too_large_an_alignment_is_a_conflict(monkeypatch):
    monkeypatch.setattr(diff3, "MAX_PAIRS", 4)
    assert revert_text(lines("abcde"), lines("XbcdY"), lines("XbZdY"), "later").conflicts


@pytest.mark.parametrize(
    ("before", "after", "live", "expected"),
    [
        (
            "allergic to nuts",
            "not allergic to nuts",
            "not allergic to nuts. Likes tea.",
            "allergic to nuts. Likes tea.",
        ),
        ("对坚果过敏", "对坚果不过敏", "对坚果不过敏，喜欢茶", "对坚果过敏，喜欢茶"),
        ("Tea. No milk.", "Tea.", "Tea. Hot.", "Tea. No milk. Hot."),
        ("at 9 in Rome", "at 10 in Rome", "at 10 in Oslo", "at 9 in Oslo"),
        ("at 9 in Rome", "at 10 in Rome", "at 11 in Rome", None),
        ("allergic", "not allergic", "never allergic", None),
        ("is not allergic", "is allergic", "is very allergic", None),
    ],
)
def test_an_entry_merges_by_word(before, after, live, expected):
    assert revert_entry(before, after, live) == expected
    assert expected is None or revert_entry(before, after, expected) == expected


@bounded
@given(st.lists(st.tuples(st.sampled_from("kcl"), st.integers(0, 2), st.integers(0, 2))))
def test_reverting_a_change_keeps_every_independent_edit(places):
    """Each place is kept, edited by the change or edited later."""

    def version(edited_by):
        return lines(
            line
            for at, (who, old, new) in enumerate(places)
            for line in [f"heading {at}", ""]
            + [f"{who in edited_by} {at} {n}" for n in range(new if who in edited_by else old)]
        )

    for live in (version("cl"), version("l")):
        assert revert_text(version(""), version("c"), live, "later") == (version("l"), [])


pieces = st.sampled_from([b"a", b"b", b"\n", b"\n", b"\r\n", b"\xff", BOM])
files = st.lists(pieces, max_size=12).map(b"".join)


@bounded
@given(files, files, files)
def test_any_bytes_merge(before, after, live):
    assert revert_text(before, after, after, "later") == (before, [])
    assert revert_text(before, before, live, "earlier") == (live, [])
    earlier, later = (revert_text(before, after, live, side) for side in ("earlier", "later"))
    assert earlier.conflicts == later.conflicts
    assert earlier.conflicts or earlier.data == later.data
