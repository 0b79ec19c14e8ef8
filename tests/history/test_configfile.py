"""Reverting keys of config.yaml keeps every other value, and every other line."""

import os
import re
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ark.hermes.configfile import revert_keys
from ark.hermes.documents import Unparsable
from ark.hermes.threeway import Conflict
from ark.hermes.yamlfile import load
from tests.support.hermes import mentions

bounded = settings(max_examples=50, deadline=None)
LATER = "later:   'é'   # mine\n"

# Each pair is a file before and after a change.
CHANGES = [
    ("a: 1\n# Why b.\nb: 2  # two\nc: 3\n", "a: 1\nc: 3\n"),
    ("a: 1\n", "a: 1\n# New.\ns:\n  b: 2\n"),
    ("s:\n    # Why.\n    b: 'x'\n    c: [1]\na: 1\n", "a: 1\n"),
    ("a: yes\nb: 010\nc: 1:30\nd: 'no'\non: off\n", "a: 1\nb: 10\nc: '1:30'\nd: no\n"),
    ("m:\n  gpt-4.1: 1\n  gpt-4:\n    '1': 2\n", "m:\n  gpt-4.1: 3\n  gpt-4:\n    '1': 2\n"),
    ("s: {a: 1, b: null}\nt:\n", ""),
    ("model: x\n", "model:\n  default: x\n"),
    ("model:\n  default: x\n", "model: x\n"),
    ("s:\n", "s:\n  a: 1\n"),
    ("s: {}\nl: []\n", "s:\n  a: 1\nl:\n- x\n"),
    ("s:\n  a: 1\nl:\n- x\n", "s: {}\nl: []\n"),
    ("s: {a: 1, b: [x, 'y', z]}\n", "s: {a: 2, b: [x, z], c: 3}\n"),
    ("l:\n- a\n- b  # bee\n- c\n", "l:\n- a\n- c\n- d\n"),
    ("l:\n  - url: u\n    name: a\n  - name: b\n", "l:\n  - name: a\n"),
    ("d: &d\n  t: 1\nx:\n  <<: *d\ny: *d\n", "d: &d\n  t: 2\nx:\n  <<: *d\ny: *d\n"),
    ("d: &d\n  t: 1\nx:\n  <<: *d\n", "d: &d\n  t: 1\nx:\n  <<: *d\n  t: 2\n"),
    ("p: |\n  one\n\n  # two\n\nq: 1\n", "p: x\n\nq: 1\n"),
    ("# Old.\na: 1\n", "# New.\na: 1\n"),
    ("_config_version: 1\n", "_config_version: 2\n"),
    ("", "a: 1\n"),
    ("a: 1\n", ""),
]


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(("before", "after"), CHANGES)
def test_the_old_text_comes_back_beside_a_later_key(before, after, start, ending):
    live, expected = ((start + t + LATER).replace("\n", ending).encode() for t in (after, before))
    before, after = before.encode(), after.encode()
    assert revert_keys(before, after, after, "later") == (before, [])
    assert revert_keys(before, after, live, "later") == (expected, [])
    assert revert_keys(before, after, expected, "earlier") == (expected, [])


@pytest.mark.parametrize(
    ("before", "after", "live", "expected"),
    [
        ("l: [a, b, c]", "l: [a, c]", "l: [z, a, c, d]", "l: [z, a, b, c, d]"),
        ("l: [a]", "l: [a, x]", "l: [x, y, a]", "l: [y, a]"),
        ("", "s:\n  a: 1\n", "s:\n  a: 1\n  b: 2\n", "s:\n  b: 2\n"),
        ("s:\n  a: 1 # A\n  b: 2\n", "s:\n  b: 2\n", "# Hi\n", "# Hi\ns:\n  a: 1 # A\n"),
        ("a: 1\n", "a: 2\n", "a: 2 # Mine.\n", "a: 1 # Mine.\n"),
        ("l:\n- {m: 1}", "l:\n- {m: 2}", "l:\n- {m: 2, n: 3}", "l:\n- {m: 1, n: 3}"),
        ("", "d: &d {t: 1}\n", "d: &d {t: 1}\nx: *d\n", "x:\n  t: 1\n"),
        (
            "a: 1\n# B.\nb: 2\nc: 3\n",
            "a: 1\nc: 3\n",
            "a: 1\n# B.\nc: 4\n",
            "a: 1\n# B.\nb: 2\nc: 4\n",
        ),
        ("a: 1\n", "a: 1\ns:\n  b: 2\n", "a: 1\ns:\n  # Mine.\n  b: 2\n", "a: 1\n  # Mine.\n"),
        ("a: 1\n", "a: null\n", "a: null\nb:  True\n", "a: 1\nb:  True\n"),
        ("l: [a]", "l: [a, x]", "l: [\n  a, # A\n  x,\n]\n", "l:\n  - a # A\n"),
        ("l: [a, b]", "l: [a]", "k:\n  - x\nl:\n- a\n", "k:\n  - x\nl:\n- a\n- b\n"),
        ("d: {t: 1}\n", "d: {t: 2}\n", "d: &d {t: 2}\nx: *d\n", "d: &d {t: 1}\nx:\n  t: 2\n"),
    ],
)
def test_later_edits_to_the_same_section_stay(before, after, live, expected):
    merged = revert_keys(before.encode(), after.encode(), live.encode(), "later")
    assert merged == (expected.encode(), [])


def test_a_key_that_changed_again_is_a_conflict():
    versions = b"a: 1\nl: [-p, 80]\n", b"a: 2\nl: [-p, 81]\n", b"a: 3\nl: [-p, 82]\n"
    conflicts = [Conflict("a", "1", "3"), Conflict("l", "[80]", "[82]")]
    assert revert_keys(*versions, "earlier") == (versions[0], conflicts)
    assert revert_keys(*versions, "later") == (versions[2], conflicts)


def test_a_conflict_between_comments_shows_no_secret():
    versions = [
        f"api_key: hunter2  # {n}\n# token: hunter{n}\n# Note {n}\n".encode() for n in "123"
    ]
    [conflict] = revert_keys(*versions, "later").conflicts
    assert conflict[1:] == ("(hidden)\n(hidden)\n# Note 1\n", "(hidden)\n(hidden)\n# Note 3\n")


def test_a_conflict_shows_no_secret_inside_a_section():
    merged = revert_keys(b"model: x", b"model: y", b"model: {api_key: hunter2}", "later")
    assert merged.conflicts == [Conflict("model", "(hidden)", "(hidden)")]


def test_only_the_named_keys_change():
    saved, live = b"s:\n  a: 1\n  b: 1\nt: 1\n", b"s:\n  a: true\n  c: 2\nt: 2\n"
    merged = revert_keys(saved, live, live, "later", lambda key: key == "s.c")
    assert merged.data == b"s:\n  a: true\nt: 2\n"


@pytest.mark.parametrize("side", range(3))
def test_a_broken_version_is_refused(side):
    with pytest.raises(Unparsable):
        revert_keys(*(b"a: [" if n == side else b"a: 1" for n in range(3)), "later")


def test_keys_return_to_a_config_that_hermes_wrote(hermes_venv, tmp_path):
    strips = mentions(hermes_venv, "hermes_cli/config.py", "strip_defaults")
    option = "strip_defaults=False" if strips else ""
    code = f"import hermes_cli.config as c; c.save_config(c.DEFAULT_CONFIG, {option})"
    env = os.environ | {"HERMES_HOME": str(tmp_path)}
    subprocess.run([hermes_venv / "bin/python", "-c", code], env=env, check=True)
    before = (tmp_path / "config.yaml").read_bytes()
    after = re.sub(rb"(?m)^agent:\n( .*\n)+", b"agent:\n  max_turns: 1\n", before)
    after = re.sub(rb"(?m)^(toolsets:\n( .*\n)+|  cwd: .*\n)", b"", after)
    assert load(after)["agent"] == {"max_turns": 1}
    later = LATER.encode()
    assert revert_keys(before, after, after + later, "later") == (before + later, [])


names = st.sampled_from(["a", "b", "a.b", "on", "name"])
scalars = st.sampled_from([None, True, 1, "no", "010", "x, y", "two\nlines\n", "# é", ""])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
configs = st.dictionaries(names, values, max_size=3)
styles = st.fixed_dictionaries(
    {"default_flow_style": st.sampled_from([False, None, True]), "indent": st.sampled_from([2, 4])}
)


@bounded
@given(configs, configs, configs, configs, styles, styles)
def test_reverting_a_change_keeps_every_independent_edit(old, new, other, later, style, restyle):
    before = yaml.safe_dump({"x": old, "y": other}, **style).encode()
    after = yaml.safe_dump({"x": new, "y": other}, **style).encode()
    live = yaml.safe_dump({"x": new, "y": later}, **restyle).encode()
    data, conflicts = revert_keys(before, after, live, "later")
    assert (load(data), conflicts) == ({"x": old, "y": later}, [])
    assert revert_keys(before, after, data, "earlier") == (data, [])


@bounded
@given(configs, configs, configs, styles)
def test_any_three_configs_merge(old, new, now, style):
    versions = [yaml.safe_dump(config, **style).encode() for config in (old, new, now)]
    earlier, later = (revert_keys(*versions, side) for side in ("earlier", "later"))
    assert earlier.conflicts == later.conflicts
    assert earlier.conflicts or earlier.data == later.data
