"""`--plan ID` applies only the plan that the user saw."""

import pytest

from tests.losses.helpers import backup
from tests.support import homes
from tests.support.homes import contents, write
from tests.support.inprocess import call


def append(place):
    def change(home, number):
        with open(home / place, "a") as file:
            file.write(f"key_{number}: {number}\n")

    return change


def add_to_a_folder(home, number):
    write(home / f"workspace/new/{number}", "")


def edit_a_job(home, number):
    homes.set_jobs(home, [homes.job("morning-brief", prompt=f"Version {number} of it." * 9)])


def rotate_a_key(home, number):
    write(home / ".env", f"EXAMPLE_TOKEN=dummy-{number}\nOTHER_KEY=dummy-other\n")


def add_a_row(home, number):
    homes.leave_in_the_log(home / "state.db", f"CREATE TABLE notes_{number} (v)")


@pytest.mark.parametrize(
    "piece, change",
    [
        ("config", append("config.yaml")),
        ("soul", append("SOUL.md")),
        ("skill:weather", append("skills/general/weather/SKILL.md")),
        ("file:workspace/plan.md", append("workspace/plan.md")),
        ("file:workspace", add_to_a_folder),
        ("cron:morning-brief", edit_a_job),
        ("secrets", rotate_a_key),
        ("sessions", add_a_row),
    ],
)
def test_a_plan_that_would_now_destroy_more_is_refused(home, piece, change):
    command = "restore", piece, "first", "--exact", "--json"
    change(home, 1)
    seen = call(*command, "--dry-run").json["plan"]["id"]
    change(home, 2)
    before = contents(home)
    refused = call(*command, "--yes", "--plan", seen, code=2).json
    assert refused["error"]["code"] == "plan_changed"
    assert contents(home) == before
    assert call(*command, "--yes", "--plan", refused["plan"]["id"]).json["applied"]


def test_a_plan_outlives_what_hermes_does_meanwhile(home):
    kept = homes.job("release-check", skills=["garden-release"])
    homes.set_jobs(home, [kept])
    homes.delete_chat(home, "chat-1")
    backup()
    seen = call("restore", "cron", "--dry-run", "--json").json["plan"]["id"]
    homes.set_jobs(home, [kept | {"last_run_at": "2026-01-05T08:00:00+00:00"}])
    homes.add_chat(home, "meanwhile")
    backup()
    assert call("restore", "cron", "--yes", "--json", "--plan", seen).json["applied"]


def test_an_empty_id_matches_no_plan(home):
    (home / "SOUL.md").unlink()
    call("restore", "soul", "--yes", "--plan", "", code=2)
    assert not (home / "SOUL.md").exists()
