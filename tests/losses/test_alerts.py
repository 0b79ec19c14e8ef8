"""Each alert fires, its command mends the loss, and ordinary work raises none."""

import random
import shutil
import time
from datetime import UTC, datetime

import pytest

from tests.losses.helpers import archive, backup, follow, lost, open_alerts, reasons, restore, undo
from tests.support import homes
from tests.support.homes import MEMORY, USER, get_memory, set_memory, write
from tests.support.inprocess import call

WEATHER = "skills/general/weather"


def brain(home):
    """What is missing or different, as against the first snapshot."""
    return [c for c in call("diff", "first", "--json").json["changes"] if c["change"] != "added"]


LOSSES = {
    "memory emptied": ("memory", "gone", lambda h: set_memory(h, [])),
    "memory deleted": ("memory", "gone", lambda h: shutil.rmtree(h / "memories")),
    "half of memory": ("memory", "gone", lambda h: set_memory(h, USER[1:3], "USER.md")),
    "memory swapped": ("memory", "gone", lambda h: set_memory(h, ["Nothing known."])),
    "memory broken": ("memory", "unparsable", lambda h: write(h / "memories/USER.md", b"\xff")),
    "skill deleted": ("skills", "gone", lambda h: shutil.rmtree(h / WEATHER)),
    "skill gutted": ("skills", "gutted", lambda h: homes.add_skill(h, "weather", body="Todo")),
    "skill broken": ("skills", "unparsable", lambda h: write(h / WEATHER / "SKILL.md", b"\xe9")),
    "job deleted": ("cron", "gone", lambda h: homes.set_jobs(h, homes.get_jobs(h)[1:])),
    "jobs broken": ("cron", "unparsable", lambda h: write(h / "cron/jobs.json", '{"jobs": [')),
    "soul gutted": ("soul", "gutted", lambda h: write(h / "SOUL.md", "Be nice.")),
    "soul deleted": ("soul", "gone", lambda h: (h / "SOUL.md").unlink()),
    "config emptied": ("config", "keys", lambda h: write(h / "config.yaml", "")),
    "config broken": ("config", "unparsable", lambda h: write(h / "config.yaml", "a: [")),
    "key deleted": ("secrets", "gone", lambda h: write(h / ".env", "OTHER_KEY=dummy-other\n")),
    "key blanked": ("secrets", "gone", lambda h: write(h / ".env", "OTHER_KEY=\nEXAMPLE_TOKEN=")),
    "chats deleted": ("sessions", "gone", lambda h: (h / "state.db").unlink()),
    "profile deleted": ("profiles", "gone", lambda h: shutil.rmtree(h / "profiles/work")),
    "other profile": ("memory", "gone", lambda h: set_memory(h / "profiles/work", [])),
    "home emptied": ("home", "emptied", lambda h: (shutil.rmtree(h), h.mkdir())),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_an_alert_is_mended_by_its_command_and_reopened_by_undo(home, loss):
    piece, reason, happen = LOSSES[loss]
    happen(home)
    harmed = brain(home)
    (alert,) = backup(code=(0, 3))
    assert (alert["piece"], alert["reason"]) == (piece, reason)
    follow(home, alert)
    assert brain(home) == [] and open_alerts() == [] and lost() == []
    assert backup() == []
    undo()
    assert brain(home) == harmed
    assert [a["id"] for a in open_alerts()] == [alert["id"]]
    (again,) = backup(code=(0, 3))
    follow(home, again)
    assert brain(home) == [] and backup() == []


@pytest.mark.parametrize("loss", LOSSES)
def test_all_mends_a_loss_that_no_backup_has_seen(home, loss):
    LOSSES[loss][2](home)
    restore("all")
    assert brain(home) == []
    assert restore("all")["empty"] and backup() == []


@pytest.mark.parametrize("loss", ["memory emptied", "skill deleted", "soul gutted", "home emptied"])
def test_a_loss_that_strikes_again_right_after_its_restore_is_mended_again(home, loss):
    for backed_up in (True, False):
        LOSSES[loss][2](home)
        if backed_up:
            (alert,) = backup()
        follow(home, alert)
        assert brain(home) == []


def test_a_home_deleted_right_after_a_restore_comes_back_as_restored(home):
    for loss in ("half of memory", "soul gutted", "skill deleted", "profile deleted"):
        LOSSES[loss][2](home)
    backup()
    restore("all")
    shutil.rmtree(home)
    restore("all")
    assert brain(home) == [] and backup() == []


def test_entries_that_go_one_by_one_alert(home, wait):
    entries = [f"topic{n} detail{n} fact{n}" for n in range(12)]
    set_memory(home, MEMORY + entries)
    backup()
    seen = []
    for gone in (1, 2, 3, 4):
        wait(1)
        set_memory(home, MEMORY + entries[gone:])
        seen.append([len(alert["names"]) for alert in backup("--checkpoint")])
    assert seen == [[], [], [3], [4]]
    call("dismiss", "all")
    set_memory(home, MEMORY + entries[5:])
    assert backup() == []


def test_memory_that_drains_over_weeks_alerts(home, wait):
    entries = [f"topic{n} detail{n} fact{n}" for n in range(5)]
    set_memory(home, MEMORY + entries)
    backup()
    for gone in range(1, 5):
        wait(72)
        set_memory(home, MEMORY + entries[gone:])
        alerts = backup()
        assert len(alerts) == (gone == 4)
    follow(home, alerts[0])
    assert get_memory(home) == MEMORY + entries


def test_skills_archived_and_chats_deleted_one_by_one_alert(home):
    for n in range(30):
        homes.add_skill(home, f"s{n}")
        homes.add_chat(home, f"c{n}")
    backup()
    for n in range(10):
        archive(home, f"general/s{n}")
        homes.delete_chat(home, f"c{n}")
        expected = [("sessions", "gone")] * (n >= 9) + [("skills", "archived")] * (n >= 7)
        assert reasons(backup()) == expected


def test_an_alert_stays_until_dismissed_and_a_dismissed_loss_is_left_alone(home, wait):
    write(home / "SOUL.md", "Be brief.")
    set_memory(home, [])
    backup()
    wait(24 * 100)
    write(home / "workspace/new.md", "x")
    for alert in backup():
        assert call("dismiss", alert["id"][:6], "--json").json["dismissed"] == [alert["id"]]
    assert backup() == []
    call("dismiss", "all", code=1)
    assert all(restore(piece)["empty"] for piece in ("all", "memory", "soul"))
    for row in lost():
        follow(home, row)
    assert (home / "SOUL.md").read_text() == homes.SOUL and get_memory(home) == MEMORY


def test_a_skill_that_goes_comes_back_in_its_last_form_not_that_of_an_old_alert(home):
    homes.add_skill(home, "weather", body="Short on purpose.")
    backup()
    call("dismiss", "all")
    shutil.rmtree(home / WEATHER)
    follow(home, backup()[0])
    assert "on purpose" in (home / WEATHER / "SKILL.md").read_text()


def test_a_renamed_profile_is_no_loss_and_keeps_its_losses(home):
    work, office = home / "profiles/work", home / "profiles/office"
    homes.add_skill(work, "billing")
    backup()
    shutil.rmtree(work / "skills")
    backup()
    work.rename(office)
    set_memory(office, [*get_memory(office), "Now called office."])
    assert "work" not in {entry["profile"] for entry in restore("all", "--dry-run")["entries"]}
    (alert,) = backup()
    assert alert["command"] == "ark restore office/skill:billing"
    follow(home, alert)
    assert (office / "skills/general/billing/SKILL.md").exists() and not work.exists()
    restore("profile:work")
    assert get_memory(work) == ["Invoices are due on the 25th."]


class Agent:
    """Does what agents do all day, at random."""

    def __init__(self, home, seed):
        self.home, self.random, self.number = home, random.Random(seed), 0
        self.skills = [self.new_skill() for _ in range(20)]
        self.chats = []
        self.memory = [*MEMORY, *(self.sentence() for _ in range(22))]

    def words(self, number):
        return ["".join(self.random.choices("bdgklmnprstaeiou", k=6)) for _ in range(number)]

    def sentence(self):
        return f"Sam uses the {' '.join(self.words(self.random.randint(6, 14)))}."

    def new_skill(self):
        body = "\n".join(self.sentence() for _ in range(8))
        return homes.add_skill(self.home, self.words(1)[0], body=body)

    def remember(self):
        memory, roll = self.memory, self.random.random()
        at = self.random.randrange(len(memory) - 3)
        if roll < 0.3:
            kept = [word for word in memory[at].split() if self.random.random() < 0.7]
            memory[at] = " ".join([*kept, *self.words(2)])
        elif roll < 0.4:
            parts = [entry.split() for entry in memory[at : at + 3]]
            memory[at : at + 3] = [" ".join(w for p in parts for w in p[: 3 + len(p) * 3 // 5])]
        else:
            memory.append(self.sentence())
        while len("\n§\n".join(memory)) > 2200:
            del memory[self.random.randrange(len(memory) - 1)]
        set_memory(self.home, memory)

    def tend_skills(self):
        folder, roll = (
            self.skills.pop(self.random.randrange(len(self.skills))),
            self.random.random(),
        )
        text = (folder / "SKILL.md").read_text() + self.sentence() + "\n"
        if roll < 0.06:
            archive(self.home, folder.relative_to(self.home / "skills").as_posix())
            self.skills.append(self.new_skill())
            return
        name = self.words(1)[0] if roll < 0.2 else folder.name
        category = self.random.choice(["a", "b"]) if roll < 0.35 else folder.parent.name
        moved = self.home / "skills" / category / name
        moved.parent.mkdir(exist_ok=True)
        write(
            folder.rename(moved) / "SKILL.md", text.replace(f"name: {folder.name}", f"name: {name}")
        )
        self.skills.append(moved)

    def run_jobs(self):
        now, jobs = time.time(), []
        soon = datetime.fromtimestamp(now + 3600, UTC).isoformat()
        for job in homes.get_jobs(self.home):
            job["repeat"]["completed"] += 1
            if job["repeat"]["completed"] != job["repeat"]["times"]:
                jobs.append(job | {"next_run_at": soon, "last_run_at": str(now)})
        schedule, times = self.random.choice(
            [
                ({"kind": "once", "run_at": soon}, 1),
                ({"kind": "interval", "minutes": 360}, 3),
                ({"kind": "cron", "expr": "0 */6 * * *"}, 2),
            ]
        )
        repeat = {"times": times, "completed": 0}
        new = homes.job(self.words(1)[0], schedule=schedule, repeat=repeat, next_run_at=soon)
        homes.set_jobs(self.home, [*jobs, new])

    def chat(self):
        for name in self.words(2):
            homes.add_chat(self.home, name, messages=["Hi."] * self.random.randrange(4))
            self.chats.append(name)
        if len(self.chats) > 12:
            homes.delete_chat(self.home, self.chats.pop(self.random.randrange(12)))


def test_a_month_of_ordinary_work_raises_no_alert(home, wait):
    agent = Agent(home, seed=1)
    for step in range(30 * 4):
        wait(6)
        agent.remember()
        agent.tend_skills()
        agent.run_jobs()
        agent.chat()
        assert backup(*["--checkpoint"] * (step % 2)) == [], step
    assert {"memory", "skills", "sessions"} == {row["piece"] for row in lost()}
    shown = call("lost").stdout
    assert "Earlier, memory lost" in shown and len(shown.splitlines()) < 200
