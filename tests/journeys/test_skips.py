"""Only what is shown to be Hermes's or a package manager's is skipped, and each skip is listed."""

import json
import shutil
import subprocess
import sys

import pytest

from ark.hermes.fingerprint import Fingerprints
from ark.hermes.home import Home
from ark.hermes.rules import HomeRules
from tests.support.homes import CONFIG, add_skill, write
from tests.support.inprocess import call

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n# A cache.\n"
SKILL = "skills/general/weather"
OWN = """
    state/feed_cursor.json bin/deploy tools/scrape.py models/mine.gguf logs/diary.md logs/trades.log
    backups/taxes.zip runtime/notes.md node/graph.json checkpoints/epoch-3.pt cache/prices.csv
    checkpoints/store/weights prices_cache.json deps.lock my.pid locks/front-door.txt
    runtimes/notes installs/list.txt .update_notes memories/door.lock profiles/work/state/cursor
    workspace/logs/agent.log skills/general/weather/uv.lock notes-wal workspace/node_modules/x/a.js
    profiles/work/node/my-app/index.js
""".split()
HERMES = """
    state/gateway.heartbeat bin/uv logs/agent.log logs/errors.log.2 profiles/work/logs/gateway.log
    backups/pre-update-2026-01-02-030405.zip runtime/active_sessions.json cache/web/page gateway.pid
    models_dev_cache.json auth.lock memories/MEMORY.md.lock hermes-agent/run_agent.py
    profiles/work/node/bin/node profiles/work/checkpoints/store/HEAD tools/uv-1.0-linux/uv
    scripts/__pycache__/a.pyc skills/general/weather/__pycache__/b.pyc
""".split()
CACHES = ".npm/_cacache/x home/.npm/x home/.bun/install/x home/.cache/pip/x w/.cache/pip/x".split()


def configure(scratch, *patterns, more=""):
    write(scratch.ark_dir / "config.toml", f"exclude = {json.dumps(patterns)}\n{more}")


def fill(folder, places):
    for place in places:
        write(folder / place, place)
    return list(places)


def make_project(folder):
    """Returns the places that `npm install` makes again."""
    write(folder / "package.json", '{"dependencies": {"left": "1", "@s/pad": "1"}}')
    write(folder / "node_modules/left/package.json", '{"dependencies": {"deep": "1"}}')
    names = "left/a.js left/b.js @s/pad/a.js deep/a.js .bin/left .package-lock.json".split()
    return fill(folder, [f"node_modules/{name}" for name in names])


@pytest.fixture
def saved(home, tmp_path_factory):
    """Backs up, and returns those of the places that come back. The rest must be listed."""

    def check(places, top=""):
        listed = call("backup", "--dry-run", "--json").json["skipped"]
        call("backup")
        assert call("status", "--json", code=None).json["skipped"].items() >= listed.items()
        call("restore", "all", "latest", "--target", out := tmp_path_factory.mktemp("out"))
        for place in (top + place for place in places):
            is_listed = any(f"{place}/".startswith(f"{skip}/") for skip in listed)
            assert (out / place).exists() != is_listed, place
        return [place for place in places if (out / top / place).exists()]

    return check


def test_peoples_own_files_are_saved_in_the_folders_that_hermes_also_uses(home, saved):
    write(home / "tools/facts.json", '{"packages": {"uv": {"entry": "uv-1.0-linux"}}}')
    assert saved(fill(home, [*OWN, *HERMES, *CACHES])) == OWN


def test_a_manifest_that_is_not_sound_json_skips_nothing(home, saved):
    write(home / "tools/facts.json", r'{"packages": {"a": {"entry": "\ud800"}}}')
    installed = make_project(home / "app")
    manifest = home / "app/package.json"
    manifest.write_text(manifest.read_text(), "utf-16")
    assert saved(installed, "app/") == installed


def test_no_skip_goes_unlisted_however_many_there_are(home, saved):
    places = fill(home, [f"workspace/{number}/__pycache__/a.pyc" for number in range(250)])
    assert saved(places) == []
    assert call("backup", "--dry-run").stdout.count("__pycache__") == 250


def test_node_modules_is_skipped_as_far_as_its_manifest_makes_it_again(home, scratch, saved):
    project = home / "workspace/app"
    installed = make_project(project)
    assert saved(installed, "workspace/app/") == []
    assert "workspace/app/node_modules" in call("backup", "--dry-run", "--json").json["skipped"]
    own = fill(project, ["node_modules/mine/index.js", "node_modules/@s/mine/package.json"])
    assert saved([*installed, *own], "workspace/app/") == own
    configure(scratch, "package.json")
    assert saved(installed, "workspace/app/") == installed
    configure(scratch)
    write(project / "package.json", "{")
    assert saved(installed, "workspace/app/") == installed


def test_a_package_that_lives_only_in_node_modules_is_saved(home, saved):
    write(home / "app/package.json", '{"dependencies": {"mine": "file:./node_modules/mine"}}')
    assert saved(own := fill(home, ["app/node_modules/mine/index.js"])) == own


def test_a_virtual_environment_is_skipped_but_not_the_files_that_share_its_folder(home, saved):
    folder = home / "workspace/env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    write(
        packages / "tool-1.dist-info/RECORD", "../../../bin/tool,,\n../../../share/man/tool.1,,\n"
    )
    made = [*fill(folder, ["bin/tool", "share/man/tool.1"]), "pyvenv.cfg", "bin/activate"]
    write(folder / "CACHEDIR.TAG", TAG)
    skipped = call("backup", "--dry-run", "--json").json["skipped"]
    assert skipped == {"workspace/env": "a virtual environment"}
    own = fill(folder, ["bin/deploy", "lib/helper.py", "etc/app.ini", "share/a", ".gitignore", "a"])
    assert saved([*made, str(packages.relative_to(folder)), *own], "workspace/env/") == own


def test_a_cache_tag_counts_only_with_its_signature_and_never_hides_the_brain(home, scratch, saved):
    write(home / "config.yaml", f"{CONFIG}skills:\n  external_dirs: [~/shared]\n")
    write(scratch.user / "shared/far/SKILL.md", "Far away.")
    for folder in ("shared", "shared/far"):
        write(scratch.user / folder / "CACHEDIR.TAG", TAG)
    brain = [".", "memories", "skills", "skills/general", SKILL, f"{SKILL}/references", "cron"]
    brain += ["profiles", "profiles/work", "profiles/work/memories"]
    for folder in (*brain, "workspace/target", f"{SKILL}/.ruff_cache"):
        write(home / folder / "CACHEDIR.TAG", TAG)
    write(home / "SKILL.md", "A stray file does not make the home a skill.")
    write(home / "workspace/unsigned/CACHEDIR.TAG", "Signature: mine")
    kept = fill(home, [f"{folder}/kept" for folder in (*brain, "workspace/unsigned")])
    assert saved([*kept, *fill(home, ["workspace/target/a", f"{SKILL}/.ruff_cache/a"])]) == kept
    assert "Far away." in call("cat", "skill:far").stdout


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["!gateway.pid"], ["gateway.pid"]),
        (["!/logs"], ["logs/agent.log"]),
        (["!w/env/"], ["w/env/pyvenv.cfg", "w/env/lib/python3.12/a.py"]),
        (["!/w/tagged"], ["w/tagged/a"]),
        (["!w/node_modules/left/a.js"], ["w/node_modules/left/a.js"]),
        (["!*.patch"], ["hermes-agent/deep/my.patch"]),
        (["!/hermes-agent", "*.patch"], ["hermes-agent/a.py"]),
        (["/hermes-agent", "!*.patch"], []),
        (["/w", "!/w"], []),
        (["*_modules", "!node_modules"], ["w/node_modules/left/a.js", "w/node_modules/left/b.js"]),
    ],
)
def test_a_pattern_overrides_any_skip(home, scratch, saved, patterns, expected):
    configure(scratch, *patterns)
    make_project(home / "w")
    write(home / "w/tagged/CACHEDIR.TAG", TAG)
    places = """gateway.pid logs/agent.log w/env/pyvenv.cfg w/env/lib/python3.12/a.py w/tagged/a
        w/node_modules/left/a.js w/node_modules/left/b.js hermes-agent/deep/my.patch
        hermes-agent/a.py"""
    assert saved(fill(home, places.split())) == expected


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["!*", "!*.json", "!/cache"], []),
        ([".*", "!.env"], []),
        (["!/auth.json", "!/home/notes"], ["auth.json", "home/notes/a"]),
    ],
)
def test_only_its_exact_name_saves_a_credential_against_the_setting(
    home, scratch, saved, patterns, expected
):
    configure(scratch, *patterns, more="secrets = false")
    places = ["home/notes/a", "home/.ssh/key", "cache/bws_cache.enc.json"]
    assert saved([".env", "auth.json", *fill(home, places)]) == expected


def test_outside_roots_follow_the_same_rules_and_never_hold_arks_own(home, scratch, tmp_path):
    roots = [scratch.user / ".npm/mine", scratch.user / "work", scratch.ark_dir, "~/unwanted"]
    configure(
        scratch, "unwanted", "!config.toml", more=f"include = {json.dumps([*map(str, roots)])}"
    )
    fill(scratch.user, [".npm/mine/a", "work/logs/agent.log", "work/.bun/a", "unwanted/a"])
    call("backup")
    skipped = call("status", "--json", code=None).json["skipped"]
    assert {"~/work/.bun", "~/unwanted"} <= skipped.keys()
    assert "Ark's own" in skipped.values()
    call("restore", "outside", "--target", out := tmp_path / "out")
    files = {p.relative_to(out / "_external").as_posix() for p in out.rglob("*") if p.is_file()}
    assert files == {".npm/mine/a", "work/logs/agent.log"}


def test_a_skill_folder_named_in_the_config_is_saved_from_within_a_skipped_one(home):
    write(home / "config.yaml", f"{CONFIG}skills:\n  external_dirs: [hermes-agent/extra]\n")
    fill(home, ["hermes-agent/run_agent.py"])
    skill = write(home / "hermes-agent/extra/odd/SKILL.md", "First.")
    call("backup")
    assert call("backup", "--json").json["unchanged"]
    assert call("backup", "--dry-run", "--json").json["unchanged"]
    skill.write_text("Second.")
    call("backup", "--checkpoint")
    assert "Second." in call("cat", "skill:odd").stdout
    assert "hermes-agent" in call("status", "--json", code=None).json["skipped"]


def test_what_is_newly_skipped_is_no_loss_and_exact_leaves_it(home, scratch):
    installed = make_project(home / SKILL)
    add_skill(home, "private")
    configure(scratch, "!node_modules")
    first = call("backup", "--json").json["snapshot"]
    configure(scratch, "skills/general/private/**")
    assert call("backup", "--json").json["alerts"] == []
    assert call("lost", "--json").json["lost"] == []
    newer = fill(home / SKILL, ["node_modules/left/newer.js"])
    for snapshot in ("latest", first):
        call("restore", "all", snapshot, "--exact", "--yes")
        assert all((home / SKILL / place).exists() for place in (*installed, *newer))


def test_exact_leaves_what_the_snapshot_skipped_though_it_is_saved_now(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ark.backup.run._skipped", lambda *_: None)  # as the first release wrote it
        old = call("backup", "--json").json["snapshot"]
    tag = write(home / "workspace/target/CACHEDIR.TAG", TAG)
    write(home / "SOUL.md", "Changed.")
    new = call("backup", "--json").json["snapshot"]
    tag.unlink()
    write(home / "workspace/target/a", "x")
    own = fill(home, ["state/cursor.json", "bin/deploy", "workspace/env/bin/mine"])
    write(home / "workspace/env/pyvenv.cfg", "x")

    def removed(snapshot):
        plan = call("restore", "all", snapshot, "--exact", "--dry-run").stdout
        return [top for top in ("state/", "bin/", "env/bin", "target") if top in plan]

    assert removed(new) == ["state/", "bin/", "env/bin"]
    call("restore", "all", old, "--exact", "--yes")
    assert all((home / place).exists() for place in own)


def test_a_diff_does_not_call_what_is_newly_skipped_removed(home, scratch):
    fill(home, ["workspace/target/a"])
    call("backup")
    write(home / "workspace/target/CACHEDIR.TAG", TAG)
    assert call("backup", "--dry-run", "--json").json["changes"] == []
    call("backup")
    assert call("diff", "latest~1", "latest", "--json").json["changes"] == []
    configure(scratch, "!target")
    assert not call("backup", "--dry-run", "--json").json["unchanged"]


def test_a_link_into_a_skipped_folder_is_reported(home):
    (home / "workspace/link").symlink_to(write(home / "hermes-agent/mine.py", "x"))
    assert "workspace/link" in call("backup", "--dry-run", "--json").json["not_covered"]
    shutil.rmtree(home / "hermes-agent")
    assert call("backup", "--dry-run", "--json").json["not_covered"] == {}


def test_folders_nested_past_any_limit_are_a_problem_and_no_crash(home, scratch):
    configure(scratch, "!*.patch")
    for top in (SKILL, "workspace", "hermes-agent"):
        subprocess.run(["mkdir", "-p", f"{home / top}/{'a/' * 1100}"], check=True)
    try:
        assert len(call("backup", "--json", code=3).json["problems"]) == 3
        rules = HomeRules(Home(home))
        assert rules.skip("hermes-agent" + "/a" * 1100, True)
        assert Fingerprints().take(rules)
    finally:
        subprocess.run(["rm", "-r", home], check=True)  # shutil would recurse too deeply
