"""Real losses raise an alert, smaller removals a notice, and tidying up interrupts nobody."""

import random

import pytest

from ark.hermes.levels import (
    Earlier,
    File,
    config_level,
    folder_level,
    is_missed,
    memory_levels,
    text_level,
)
from ark.hermes.similarity import successors
from ark.hermes.survival import Passages
from ark.text import DAY
from tests.history import invented
from tests.history.invented import ENGLISH, ENGLISH_TIDIED, OTHER
from tests.support.homes import MEMORY, SOUL, USER

STEPS = invented.DEVELOPMENT | invented.LATER
SHORT = ["The boiler is serviced in October.", "Invoices go out as PDF.", "The cat needs tablets."]
SECTIONS = (
    "## Search\nUse the local index first.\n## Git\nRebase, never merge; sign every commit.\n"
    "## Travel\nTrains under five hours, aisle seats.\n## Health\nAllergic to walnuts and"
    " penicillin.\n## Money\nQuarterly taxes fall on the 15th.\n## House\nThe garage code changed."
)
STUB = "## Search\nUse the local index first, always."
PAGE, OTHER_PAGE = "\n".join(ENGLISH), "\n".join(invented.GERMAN * 4)


def grade(before, after, elsewhere=(), earlier=()):
    return memory_levels(
        {"MEMORY.md": before}, {"MEMORY.md": after}, Passages(lambda: elsewhere), earlier
    )


def worst(levels):
    return min(levels.values(), default=None)


def numbered(template, count):
    return "\n".join(template.format(n) for n in range(1, count + 1))


@pytest.mark.parametrize("name", STEPS)
def test_an_invented_step_gets_the_level_of_its_label(name):
    label, before, after, elsewhere = STEPS[name]
    levels = grade(before, after, elsewhere)
    allowed = {"loss": ["alert"], "meant": ["notice"], "tidy-up": ["notice", None]}
    assert worst(levels) in allowed[label], levels
    for text in (text for text, level in levels.items() if level == "alert"):
        assert is_missed(text, after) and not is_missed(text, before)


@pytest.mark.parametrize(
    ("before", "after", "level"),
    [
        (SHORT, [], "alert"),
        (SHORT[:1], [], "alert"),
        (SHORT + USER, USER, "alert"),
        (USER, USER[1:3], "alert"),
        (MEMORY, ["Nothing known."], "alert"),
        ([USER[0], SECTIONS], [USER[0], STUB], "alert"),
        (SHORT, SHORT[1:], "notice"),
        (SHORT[:2], SHORT[1:2], "notice"),
        ([USER[0], SECTIONS], [USER[0], SECTIONS.rpartition("\n## ")[0]], "notice"),
        (ENGLISH, ENGLISH_TIDIED, "notice"),
        (USER, ["Sam likes short answers, always in metric units.", *USER[1:]], None),
        (["Lives in Oslo."], ["Lives in Bergen."], None),
        ([*SHORT, "The boiler gets serviced each October."], SHORT, None),
        (SHORT, SHORT[::-1] + USER, None),
    ],
)
def test_memory_is_graded_by_what_survives(before, after, level):
    assert worst(grade(before, after)) == level


def test_short_entries_folded_into_one_raise_no_alert():
    before = [
        "**Name:** Ada Quill",
        "**What to call them:** Addy",
        "**Timezone:** Europe/Oslo",
        "**Language:** Prefers Norwegian in casual conversation; English for technical docs",
    ]
    after = [
        "**Profile:** Ada Quill (Addy). TZ: Europe/Oslo. Lang: NO casual, EN tech. Keeps bees."
    ]
    assert worst(grade([*before, USER[0]], [*after, USER[0]])) != "alert"


def test_entries_that_differ_only_in_a_number_do_not_stand_in_for_each_other():
    facts = numbered("Fact {} is about the garden shed.", 12).splitlines()
    assert grade(facts, facts[3:]) == dict.fromkeys(facts[:3], "alert")
    assert is_missed(facts[0], facts[3:])


def test_entries_that_move_to_the_other_file_get_no_level():
    before, after = {"MEMORY.md": SHORT, "USER.md": USER}, {"USER.md": USER + SHORT}
    assert memory_levels(before, after, Passages()) == {}


def test_an_entry_is_missed_until_it_is_back_in_any_words():
    assert is_missed(SHORT[0], USER) and is_missed(SECTIONS, [STUB])
    assert not is_missed(SHORT[0], [*USER, "Boiler service: every October."])


def test_words_scattered_over_a_long_text_are_no_survival():
    scattered = "\n".join(
        ["garage", *ENGLISH[:9], "code", *ENGLISH[9:], "changed", *OTHER, *USER, "spring"]
    )
    assert not Passages(lambda: [scattered]).hold("The garage code changed last spring.")
    assert Passages(lambda: ["อย่าลืมว่าแมวต้องกินยาทุกวันตอนเที่ยง"]).hold("แมวต้องกินยาตอนเที่ยง")
    assert not Passages(lambda: ["ส่งใบแจ้งหนี้ทุกสิ้นเดือน"]).hold("แมวต้องกินยาตอนเที่ยง")


@pytest.mark.parametrize(("kept", "days", "first"), [(15, 0.01, 3), (8, 3, 4)])
def test_a_slow_drain_adds_up_to_an_alert(kept, days, first):
    facts = ENGLISH[:kept]
    for step in range(1, first + 1):
        earlier = [Earlier(facts[n], "MEMORY.md", (step - n) * days * DAY) for n in range(step - 1)]
        levels = grade(facts[step - 1 :], facts[step:], earlier=earlier)
        assert worst(levels) == ("alert" if step == first else "notice")
    assert set(levels) == set(facts[:first])


@pytest.mark.parametrize(("size", "counted"), [(28, False), (8, True)])
def test_turnover_never_alerts_even_when_seen_between_the_drop_and_the_add(size, counted):
    chance = random.Random(1)

    def sentence():
        return " ".join("".join(chance.choices("bdgklmnraeiou", k=6)) for _ in range(11))

    memory, earlier = [sentence() for _ in range(size)], []
    for step in range(30):
        after = memory[1:] + [sentence()] * (step % 2)
        assert grade(memory, after, earlier=earlier) == {memory[0]: "notice"}
        earlier.append(Earlier(memory[0], "MEMORY.md", 60, size if counted else 0))
        memory = after if step % 2 else [*after, sentence()]


@pytest.mark.parametrize(
    ("before", "after", "level"),
    [
        (SOUL, "Be nice.", "alert"),
        ("print(1)", "", "alert"),
        (numbered("You are Wren, and rule {} is never broken.", 20), "A passing whim.", "alert"),
        (PAGE, "\n".join(ENGLISH[:4]), "alert"),
        (PAGE, "\n".join(invented.IN_CHINESE), "notice"),
        (PAGE, OTHER_PAGE, "notice"),
        (PAGE, "\n".join(ENGLISH[1:]), "notice"),
        (PAGE, PAGE.replace("short", "brief"), None),
        (PAGE, PAGE.replace("\n", " "), None),
        (PAGE, PAGE + "\n" + OTHER_PAGE, None),
        ("", PAGE, None),
    ],
)
def test_a_text_is_graded_by_what_survives(before, after, level):
    assert text_level(before, after, Passages()) == level
    assert text_level(before, after, Passages(lambda: [before])) is None


def file(text):
    return File(len(text.encode()), lambda: text)


def test_a_folder_is_graded_by_what_survives_in_any_of_its_files():
    front = "---\nname: home\ndescription: Everything about the house and its people.\n---\n"
    main, notes = file(front + PAGE), "\n".join(invented.GERMAN + invented.RUSSIAN)
    skill = {"SKILL.md": main, "references/a.md": file(notes), "logo.png": File(5, lambda: None)}

    def level(changes, before=skill):
        after = {path: new for path, new in (before | changes).items() if new}
        return folder_level(before, after, "SKILL.md", Passages())

    assert level({"references/a.md": None}) == "alert"
    assert level({"references/a.md": file(notes[: len(notes) // 5])}) == "alert"
    assert level({"SKILL.md": file(front + "Todo")}) == "alert"
    assert level({"SKILL.md": file(front + OTHER_PAGE)}) == "notice"
    assert level({"references/a.md": None, "references/b.md": file(PAGE)}) == "notice"
    assert level({"logo.png": None}) == "notice"
    assert level({"logo.png": None, "icon.png": skill["logo.png"]}) is None
    assert level({"references/a.md": None, "b.md": file(notes)}) is None
    assert level({"SKILL.md": file(front + "See b."), "references/b.md": file(PAGE)}) is None
    assert level({"x.pyc": None}, skill | {"x.pyc": File(9000, lambda: None)}) is None
    script = skill | {"flow.py": file(numbered("def helper_{}(): pass", 807))}
    assert level({"flow.py": file(numbered("def retry_{}(): pass", 186))}, script) == "alert"
    unread = skill | {"big.md": File(9000, pytest.fail)}
    assert level({"SKILL.md": file(front + PAGE.replace("short", "brief"))}, unread) is None


@pytest.mark.parametrize(
    ("had", "gone", "is_foreign", "level"),
    [
        (70, 0, True, None),
        (70, 12, False, "notice"),
        (70, 2, True, "notice"),
        (114, 55, False, "notice"),
        (100, 50, True, "alert"),
        (100, 90, False, "alert"),
        (4, 4, False, "alert"),
    ],
)
def test_only_a_config_that_was_overwritten_alerts(had, gone, is_foreign, level):
    keys = [f"section.key{n}" for n in range(had)]
    assert config_level(keys, keys[:gone], is_foreign) == level


@pytest.mark.parametrize(
    ("old", "new", "paired"),
    [
        ("Sam is allergic to nuts.", "Sam is not allergic to nuts.", True),
        ("Lives in Oslo.", "Lives in Bergen.", True),
        ("用户住在北京。", "用户住在上海。", True),
        (SECTIONS, STUB, True),
        ("Lives in Oslo.", OTHER[0], False),
        (invented.CHINESE[0], invented.CHINESE_OTHER[0], False),
    ],
)
def test_a_shared_position_alone_pairs_no_entries(old, new, paired):
    found = successors([SHORT[0], old, SHORT[1]], [SHORT[0], new, SHORT[1]], [old])
    assert found == ({old: new} if paired else {})
