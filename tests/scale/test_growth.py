"""With four times as many things, no part of Ark does sixteen times the work."""

import random
import shutil

import pytest

from ark.backup import safety
from ark.content import files
from ark.hermes.kinds import skills
from ark.repository.model import Item
from ark.restore.apply import staging
from ark.restore.plan import undo
from tests.losses.helpers import backup
from tests.scale.work import work_of
from tests.support import homes
from tests.support.inprocess import call

FEW, MANY = 15, 60


def prose(name):
    return "".join(f"Step {n} of {name} must be done with great care.\n" for n in range(14))


def gutted_jobs(home, number, monkeypatch):
    def jobs(prompt):
        return [
            homes.job(f"j{n}", prompt=prompt(n), skills=[f"s{n}"], context_from=[f"{n}"])
            for n in range(number)
        ]

    homes.set_jobs(home, jobs(prose))
    backup()
    homes.set_jobs(home, jobs(lambda n: "x"))
    backup()
    work = work_of("restore", "all", "--yes")
    assert [job["prompt"] for job in homes.get_jobs(home)] == list(map(prose, range(number)))
    return work + work_of("undo", "--yes")


def swapped_skills(home, number, monkeypatch):
    shared = "Every skill of this agent has this line.\n"
    for family in ("old", "new"):
        shutil.rmtree(home / "skills", ignore_errors=True)
        for name in (f"{family}-{n}" for n in range(number)):
            homes.add_skill(home, name, body=shared + prose(name))
        work = work_of("backup")
    assert len(call("lost", "--json").json["lost"]) == number
    return work


def gutted_skills(home, number, monkeypatch):
    for body in (prose, lambda n: "x"):
        for n in range(number):
            homes.add_skill(home, f"skill-{n}", body=body(n))
        backup()
    work = work_of("restore", "all", "--yes")
    assert prose(0) in (home / "skills/general/skill-0/SKILL.md").read_text()
    return work + work_of("undo", "--yes")


def unreadable_files(home, number, monkeypatch):
    """Root may read a file of any mode, so these are too large."""
    for content in ("Small.", "x" * 200):
        for n in range(number):
            homes.write(home / f"work/{n}.txt", content)
        monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 100)
        backup(code=(0, 3))
    work = work_of("backup", code=3)
    assert len(call("show", "latest", "--json").json["carried"]) == number
    return work + work_of("status", code=None)


def emptied_folder(home, number, monkeypatch):
    paths = [homes.write(home / f"work/{n}.txt", f"Note {n}") for n in range(number)]
    backup()
    for path in paths:
        path.write_bytes(b"")
    work = work_of("backup") + work_of("restore", "all", "--yes")
    assert all(path.read_bytes() for path in paths)
    return work + work_of("undo", "--yes")


def lost_folders(home, number, monkeypatch):
    paths = [homes.write(home / f"f{n}/{k}", f"{n} {k}") for n in range(number) for k in range(5)]
    backup()
    for n in range(number):
        shutil.rmtree(home / f"f{n}")
    backup()
    work = work_of("restore", "all", "--yes")
    assert all(path.exists() for path in paths)
    return work


@pytest.mark.parametrize(
    "case",
    [gutted_jobs, swapped_skills, gutted_skills, unreadable_files, emptied_folder, lost_folders],
)
def test_work_grows_no_faster_than_the_home(case, tmp_path, monkeypatch):
    counts = {}
    for number in (FEW, MANY):
        monkeypatch.setenv("HERMES_HOME", str(home := tmp_path / f"home-{number}"))
        monkeypatch.setenv("ARK_DIR", str(tmp_path / f"ark-{number}"))
        homes.set_memory(home, ["The agent has one memory."])
        counts[number] = case(home, number, monkeypatch)
    # Each thing against half of the others is the least that a quadratic loop does.
    busy = {name: times for name, times in counts[MANY].items() if times > MANY * MANY / 2.5}
    assert not {name for name, times in busy.items() if times > 8 * counts[FEW][name]}


def test_the_index_of_heirs_finds_what_a_search_of_all_would():
    rng = random.Random(1)

    def skill(number):
        facts = {"sketch": sorted(rng.sample(range(14), rng.randint(0, 12)))}
        digest, place = rng.randbytes(1), f"skills/{rng.randrange(200)}"
        return Item(str(number), "", digest, place, rng.choice([10, 1000]), facts=facts)

    free = [skill(number) for number in range(150)]
    heirs = skills._Heirs(free)
    for old in map(skill, range(200)):
        wanted = next((new for new in free if skills._continues(old, new)), None)
        free = [new for new in free if new is not wanted]
        assert heirs.claim(old) is wanted
    assert list(heirs.free.values()) == free and 0 < len(free) < 50


def test_a_restore_and_its_undo_hold_only_part_of_a_large_folder_in_memory(scratch, monkeypatch):
    monkeypatch.setattr(staging, "FILES_PER_PASS", 7)
    for module in (safety, undo):
        monkeypatch.setattr(module, "MOST_NODES", 4)
    home = homes.make_home(scratch.home)
    for n in range(30):
        homes.write(home / f"work/{n // 3}/{n}", f"Note {n}")
    backup()
    whole = homes.contents(home / "work")
    shutil.rmtree(home / "work")
    backup()
    assert work_of("restore", "all", "--yes")["extract.py extract"] >= 5
    assert homes.contents(home / "work") == whole
    homes.write(home / "work/4/13", "Edited since.")
    safety_id = call("undo", "--yes", "--json").json["safety_snapshot"]
    assert [path.name for path in home.glob("work/*/*")] == ["13"]
    assert call("cat", "file:work/9/29", safety_id).stdout.strip() == "Note 29"
