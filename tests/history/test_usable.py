"""What Hermes can no longer use has a fault, and what it loads has none."""

import pytest

from ark.hermes.usable import delimiter_fault, is_masked, job_fault, skill_fault, text_fault

ENTRIES = ["Tea at four.", "The lease cites § 12.", "猫は昼に薬。"]
JOB = {"prompt": "Report.", "schedule": {"kind": "cron", "expr": "0 6 * * *"}}


def test_text_is_utf8_without_nul_bytes():
    assert not any(map(text_fault, [b"", "\ufeffté\r\n".encode()]))
    assert all(map(text_fault, [b"\0" * 9, b"half\0\0", b"\xff", "a".encode("utf-16")]))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("---\nname: a\ndescription: Does b.\n---\nBody", ""),
        ("\ufeff---\nname: 'a'\ndescription: >\n  Does b.\n---\nBody", ""),
        ("---\nname: 3d\ndescription: Use when: [b\n---\nBody", ""),
        ("---\nname:\n  a\ndescription:\n---\nBody", ""),
        ("---\ndescription: Named after its folder.\n---\nBody", ""),
        ("# No front matter\n", ""),
        ("---\nname:\ndescription: b\n---\nBody", "its name is blank"),
        ('---\nname: ""\n---\nBody', "its name is blank"),
        ("---\nname:\ndescription: a: [b\n---\nBody", "its name is blank"),
        ("---\nname: 2048\n---\nBody", "its name is not text"),
        ("---\nname: a\ndescription: yes\n---\nBody", "its description is not text"),
        ("---\nname: a\nBody", "its front matter is not closed"),
        ("\n---\nname: a\n---\nBody", "its front matter does not start the file"),
        ("     1|---\n     2|name: a\n", "its front matter does not start the file"),
    ],
)
def test_a_skill_has_a_fault_only_if_hermes_drops_or_misreads_it(text, reason):
    assert skill_fault(text) == reason


@pytest.mark.parametrize(
    "glue", [" § ", "§", "\n§ \n", "\nÂ§\n", "\n搂\n", "\n\ufffd\n", "\\n§\\n"]
)
def test_entries_that_ran_together_are_a_fault(glue):
    assert delimiter_fault(ENTRIES, [glue.join(ENTRIES)])


def test_merged_entries_and_cited_sections_are_no_fault():
    assert not delimiter_fault(ENTRIES, [" ".join(ENTRIES) + " See also § 14 and §15."])
    assert not delimiter_fault(ENTRIES, [*ENTRIES, "Entries are split at §."])
    assert not delimiter_fault(ENTRIES, [])


def test_masks_are_told_from_secrets():
    masks = ["***", '"***"', "sk-...abcd", "sk-pro...7890", "[REDACTED]", "«redacted:ghp_…»"]
    masks += ["«redacted-secret»", "[REDACTED PRIVATE KEY]", "12345678:***", "pg://u:***@db/x"]
    assert all(map(is_masked, masks))
    assert not any(map(is_masked, ["", "dummy-aaaa-1111", "*", "0 * * * *", "Wait...", "../a"]))


@pytest.mark.parametrize(
    ("fields", "usable"),
    [
        ({}, True),
        ({"schedule": {"kind": "interval", "minutes": 30}}, True),
        ({"schedule": {"kind": "once", "run_at": "2030-01-01T06:00:00Z"}}, True),
        ({"prompt": "", "script": "feed.py", "no_agent": True}, True),
        ({"prompt": None, "skills": ["weather"]}, True),
        ({"schedule": "0 6 * * *"}, False),
        ({"schedule": {"kind": "cron", "expr": "every day at six sharp"}}, False),
        ({"schedule": {"kind": "once", "run_at": "soon"}}, False),
        ({"prompt": " ", "skills": []}, False),
        ({"no_agent": True}, False),
    ],
)
def test_a_job_needs_a_schedule_and_something_to_do(fields, usable):
    assert (job_fault(JOB | fields) == "") == usable
