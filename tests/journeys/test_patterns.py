"""The setting `exclude` leaves out just what git would ignore."""

import json
import os
import random
import subprocess
from itertools import product

import pytest

from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
from ark.text import from_os
from tests.support.homes import write
from tests.support.inprocess import call
from tests.support.programs import require

FOLDERS = ["a", "ab", "b c", "é"]
FILES = ["b", "a.md", "B", "#a", "!a", "a ", "*", "[a]", "a-", "1", "a\\b", "a\nb", "]", "\udce9"]
NAMES = [
    *("a", "ab", "b", "b c", "é", "a.md", "*", "*", "**", "**", "***", "*.md", "a*", "*b*", "a**"),
    *(
        "?",
        "??",
        "a?b",
        "[ab]",
        "[!a]",
        "[^a]*",
        "[a-c]",
        "[c-a]",
        "[]]",
        "[!]]",
        "[a",
        "[]",
        "[é]?",
    ),
    *(
        "[[:upper:]]",
        "[[:digit:]a]",
        "[[:nope:]]",
        "*[[:punct:]]",
        "a[[:space:]]*",
        "a[b-]",
        "[*-a]",
    ),
    *("\\#a", "#a", "\\!a", "a\\ ", "a ", "\\*", "\\[a]", "a\\\\b", "[\\]]", "a[/]b", "", "*a*.*d"),
]


@pytest.fixture
def tree(scratch):
    """Each file's place in a home of three levels."""
    folders = [()] + [path for depth in (1, 2) for path in product(FOLDERS, repeat=depth)]
    places = ["/".join((*folder, name)) for folder in folders for name in FILES]
    for place in places:
        write(scratch.home / place, "x")
    subprocess.run([require("git"), "init", "-q", "--bare", scratch.user / "git"], check=True)
    return places


def kept_by_git(scratch, places, patterns):
    write(scratch.user / "git/info/exclude", "\n".join(patterns) + "\n")
    options = ["--git-dir", scratch.user / "git", "--work-tree", ".", "-c", "core.ignoreCase=false"]
    answer = subprocess.run(
        [require("git"), *options, "check-ignore", "--no-index", "--stdin", "-z"],
        input=b"\0".join(map(os.fsencode, places)),
        cwd=scratch.home,
        capture_output=True,
    )
    assert answer.returncode in (0, 1), answer.stderr
    return set(places) - set(map(os.fsdecode, answer.stdout.split(b"\0")))


def generate(rng):
    path = "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 2, 2, 3]))) or "a"
    return rng.choice(["", "", "/", "!", "!", "!/"]) + path + rng.choice(["", "", "", "/", "  "])


def test_generated_patterns_mean_what_they_mean_to_git(scratch, tree):
    rng = random.Random(0)
    for _ in range(int(os.environ.get("ARK_TEST_PATTERNS", 400))):
        patterns = [generate(rng) for _ in range(rng.randint(1, 6))]
        # Git reads a "**" that follows a pattern's plain beginning against its own manual.
        patterns = [p for p in patterns if not ("a**" in p and "/" in p.rstrip(" ")[:-1])]
        rules = HomeRules(Home(scratch.home), exclude=patterns)
        kept = {place for place in tree if not rules.skip(from_os(place), False)}
        assert kept == kept_by_git(scratch, tree, patterns), patterns


@pytest.mark.parametrize(
    "patterns",
    [
        ["a/**", "!a/a.md"],
        ["a/", "!a/a.md"],
        ["*", "!*/", "!*.md"],
        ["/*", "!/a", "a/*", "!a/ab/", "B"],
        ["a/**", "!a/**/", "!b", "*.md", "!ab"],
    ],
)
def test_a_backup_holds_what_git_would_keep(scratch, tree, tmp_path, patterns):
    write(scratch.ark_dir / "config.toml", f"exclude = {json.dumps(patterns)}")
    call("backup")
    call("restore", "all", "--target", out := tmp_path / "out")
    saved = {place for place in tree if (out / place).exists()}
    assert saved == kept_by_git(scratch, tree, patterns)


def test_many_stars_do_not_hang_a_backup(scratch):
    write(scratch.home / ("a/" * 40 + "a" * 200), "x")
    patterns = ["*a" * 30 + "*b", "**/a/" * 20 + "b"]
    write(scratch.ark_dir / "config.toml", f"exclude = {json.dumps(patterns)}")
    assert call("backup", "--dry-run", "--json").json["skipped"] == {}


def test_a_windows_spelling_is_refused_by_name(home, scratch):
    write(scratch.ark_dir / "config.toml", "exclude = ['logs\\']")
    assert "logs\\: it ends in a backslash" in call("backup", code=2).stderr
