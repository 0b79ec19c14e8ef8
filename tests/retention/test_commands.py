"""prune, forget, undelete, pin and unpin, through the real command."""

import os
import shutil
import time

import pytest

from ark.text import DAY
from tests.retention.living import Agent, Installation
from tests.retention.world import World, noise
from tests.support import homes
from tests.support.inprocess import call

BRIEF = '[retention]\nwithin = "0"\nlast = 2\nhourly = 0\ndaily = 0\nweekly = 0\nmonthly = 0\n'


@pytest.fixture
def installation(scratch):
    return Installation(homes.make_home(scratch.home, profile=False), scratch.ark_dir)


def backups(installation, number):
    ids = []
    for version in range(number):
        homes.write(installation.home / "workspace/big.bin", noise(version, 200_000))
        ids.append(installation.backup(time=time.time() - (number - version) * DAY))
    return ids


def kept(installation, remote=None):
    with installation.machine() as machine:
        return {saved.snapshot.id for saved in machine.opener.open(remote).ledger.kept()}


def objects(folder):
    return {path: path.stat().st_size for path in folder.glob("*/*")}


def test_the_wrong_snapshot_is_forgotten_and_undeleted(ark, installation):
    ids = backups(installation, 3)
    assert f"ark undelete {ids[1][:8]}" in ark("forget", "latest~1").stdout
    assert kept(installation) == {ids[0], ids[2]}
    assert ark("prune", "--now", "--json").json["deleted"] == []
    assert [entry["id"] for entry in ark("undelete", "--json").json["trash"]] == [ids[1]]
    assert ark("undelete", ids[1][:4], "--json").json == {"snapshot": ids[1], "undeleted": True}
    assert kept(installation) == set(ids)
    ark("verify")


def test_forget_now_and_prune_now_free_the_space_today(ark, installation, scratch):
    ids = backups(installation, 3)
    before = sum(objects(scratch.ark_dir / "repository").values())
    assert ark("forget", ids[0], "--now", "--json").json["deleted"] == [ids[0]]
    ark("undelete", ids[0], code=1)
    foreseen = ark("prune", "--now", "--dry-run", "--json").json
    assert sum(objects(scratch.ark_dir / "repository").values()) > before - 5000
    done = ark("prune", "--now", "--json").json
    freed = before - sum(objects(scratch.ark_dir / "repository").values())
    assert freed > 190_000
    assert done["freed_bytes"] == pytest.approx(freed, rel=0.05)
    assert foreseen["freed_bytes"] == pytest.approx(freed, rel=0.1)
    ark("verify")


def test_a_shorter_policy_needs_the_user_and_a_pin_outlasts_it(ark, installation, scratch):
    ids = backups(installation, 5)
    ark("pin", ids[0])
    (scratch.ark_dir / "config.toml").write_text(BRIEF)
    before = objects(scratch.ark_dir / "repository")
    asked = ark("prune", code=2)
    assert "keeps less than" in asked.stdout and f"forget  {ids[1][:8]}" in asked.stdout
    assert objects(scratch.ark_dir / "repository") == before
    waiting = ark("prune", "--yes", "--unattended", "--json").json
    assert waiting["forgotten"] == [] and "ark prune" in waiting["waiting"][0]

    done = ark("prune", "--yes", "--json").json
    assert {each["id"]: each["reason"] for each in done["snapshots"] if each["keep"]} == {
        ids[0]: "pinned",
        ids[3]: "last 2",
        ids[4]: "newest",
    }
    assert "pinned" in ark("forget", ids[0], code=2).stderr
    ark("unpin", ids[0])
    assert ark("prune", "--json").json["forgotten"] == [ids[0]]


def test_prune_refuses_six_m_until_it_says_months_or_minutes(installation, scratch):
    config = scratch.ark_dir / "config.toml"

    def set_within(text):
        config.write_text(BRIEF.replace('"0"', f'"{text}"').replace("last = 2", "last = 1"))

    scratch.ark_dir.mkdir()
    set_within("6m")
    ids = []
    for days in (200, 170, 3, 0):
        homes.write(installation.home / "SOUL.md", f"{days} days ago")
        ids.append(installation.backup(time=time.time() - days * DAY))
    before = objects(scratch.ark_dir / "repository")
    for text, both in [("6M", '"6min" or "6mo"'), ("1y6m", '"1y6min" or "1y6mo"')]:
        set_within(text)
        for flag in ("--dry-run", "--yes", "--unattended"):
            assert both in call("prune", flag, code=2).stderr
    assert objects(scratch.ark_dir / "repository") == before

    # The snapshots still say "6m", and bind as the longer reading until the user confirms.
    set_within("6min")
    waiting = call("prune", "--unattended", "--json").json
    assert waiting["forgotten"] == ids[:1] and "all within 6mo" in waiting["waiting"][0]
    set_within("6 months")
    assert call("prune", "--json").json["forgotten"] == []
    set_within("6min")
    assert set(call("prune", "--yes", "--json").json["forgotten"]) == set(ids[1:3])


@pytest.mark.parametrize("rule", ["daily = -1", 'daily = "unlimited"', "within = -1"])
def test_an_unlimited_rule_keeps_all_and_is_longer_than_any_other(installation, scratch, rule):
    config = scratch.ark_dir / "config.toml"
    others = [line for line in BRIEF.splitlines() if line.split()[0] != rule.split()[0]]
    scratch.ark_dir.mkdir()
    config.write_text("\n".join([*others, rule]))
    backups(installation, 4)
    assert call("prune", "--json").json["forgotten"] == []
    config.write_text(BRIEF.replace("daily = 0", "daily = 3"))
    waiting = call("prune", "--unattended", "--json").json
    assert waiting["forgotten"] == [] and "keeps less than" in waiting["waiting"][0]


def test_each_repository_is_pruned_and_forgotten_by_itself(ark, installation, scratch, tmp_path):
    ids = backups(installation, 4)
    ark("remote", "add", "usb", tmp_path / "usb")
    ark("push")
    assert "--remote usb" in ark("forget", ids[0]).stdout
    ark("forget", ids[2], "--remote", "usb", "--now")
    ark("push")
    assert kept(installation) == set(ids[1:])
    assert kept(installation, "usb") == {ids[0], ids[1], ids[3]}

    (scratch.ark_dir / "config.toml").write_text(
        (scratch.ark_dir / "config.toml").read_text() + BRIEF
    )
    ark("prune", "--yes")
    assert ark("prune", "--remote", "usb", "--unattended", "--json").json["forgotten"] == [ids[0]]


def test_bad_input_changes_nothing(ark, installation, scratch):
    ids = backups(installation, 1)
    before = objects(scratch.ark_dir / "repository")
    assert "No snapshot" in ark("forget", ids[0], "nonsense", code=1).stderr
    assert "trash is empty" in ark("undelete", "latest", code=1).stderr
    assert (
        ark("prune", "--remote", "nowhere", "--json", code=1).json["error"]["code"] == "not_found"
    )
    assert objects(scratch.ark_dir / "repository") == before


def test_old_safety_snapshots_leave_the_spare_repository(ark, installation):
    backups(installation, 1)
    with installation.machine() as machine:
        spare = machine.opener.make_local_safety(machine.opener.open().key)
        world = World(spare.store, key=spare.key)
    old = world.save({"a": noise(1)}, kind="safety", time=time.time() - 31 * DAY)
    assert ark("prune", "--json").json["forgotten"] == [old]
    world.forget(old, skip_trash=True)
    assert ark("prune", "--now", "--json").json["deleted"] == [old]
    assert not world.names("packs/") and not world.names("snapshots/")


def test_a_deleted_skill_comes_back_after_60_days_of_backups_and_pruning(ark, installation, clock):
    home, agent = installation.home, Agent(installation.home)
    skill = home / "skills/general/weather"
    original = homes.contents(skill)
    clock.advance(-62 * DAY)
    last_with_it = installation.backup()
    shutil.rmtree(skill)
    for _ in range(60):
        clock.advance(DAY)
        agent.work_an_hour()
        installation.backup()
        installation.prune()
    [lost] = [each for each in ark("lost", "--json").json["lost"] if each["name"] == "weather"]
    assert lost["snapshot"] == last_with_it

    # It needs no old snapshot: the newest one carries it.
    ark("forget", "--now", *(kept(installation) - {installation.backup()}))
    installation.prune(skip_wait=True)
    ark("restore", "skill:weather", "--yes")
    assert homes.contents(skill) == original


def test_a_home_that_is_all_in_the_trash_is_not_mistaken_for_another(ark, installation, tmp_path):
    [mine] = backups(installation, 1)
    other = Installation(homes.make_home(tmp_path / "other"), os.environ["ARK_DIR"]).backup()
    ark("forget", "latest")
    ark("forget", "latest", "--now", code=1)
    ark("undelete", "latest")
    assert kept(installation) == {mine, other}
