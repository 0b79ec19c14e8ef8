"""The count rules keep exactly what real restic keeps."""

import json
import os
import random
import subprocess
import time
from datetime import datetime

import pytest

from ark.machine.settings import Policy
from ark.repository.model import Snapshot
from ark.text import DAY, HOUR
from ark.upkeep.policy import counted
from tests.retention.world import SOAK, only
from tests.support.programs import require

RULES = ("last", "hourly", "daily", "weekly", "monthly", "yearly")
# Where the rules can go wrong: a year whose last days are in week 1, and a change of the clocks.
AWKWARD = ["2024-12-29 23:59:59", "2024-12-30 00:00:00", "2025-01-01 00:00:01", "2025-03-30 03:10"]


@pytest.fixture
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs a settable time zone")
def test_the_count_rules_agree_with_restic(tmp_path, berlin):
    command = [require("restic"), "--repo", tmp_path / "repo", "--insecure-no-password"]
    (tmp_path / "file").write_text("x")

    def restic(*arguments):
        options = {"capture_output": True, "check": True, "cwd": tmp_path}
        environment = os.environ | {"TZ": "Europe/Berlin"}
        return subprocess.run([*command, "--no-cache", *arguments], env=environment, **options)

    chance = random.Random(1)
    moments = [datetime.fromisoformat(text).timestamp() for text in AWKWARD]
    for _ in range(150 if SOAK else 8):
        gap = chance.choice([600, HOUR, DAY, 9 * DAY]) * chance.uniform(0.2, 2)
        moments.append(int(moments[-1] + gap))
    restic("init")
    for moment in moments:
        restic("backup", "file", "--time", f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}")
    snapshots = [
        Snapshot(id=str(int(t)), time=t, kind="backup", home="", home_name="", writer="", roots={})
        for t in moments
    ]

    policies = [Policy(), only(weekly=6, yearly=1), only(last=1, hourly=2, daily=3, monthly=3)]
    for _ in range(100 if SOAK else 2):
        counts = {rule: chance.choice([0, 0, 1, 2, 5, 12, 40]) for rule in RULES}
        policies.append(only(**counts | {chance.choice(RULES): chance.randint(1, 4)}))
    for policy in policies:
        flags = [f"--keep-{rule}={getattr(policy, rule)}" for rule in RULES]
        [group] = json.loads(restic("forget", "--dry-run", "--no-lock", "--json", *flags).stdout)
        theirs = {datetime.fromisoformat(kept["time"]).timestamp() for kept in group["keep"]}
        assert {float(kept) for kept in counted(snapshots, policy)} == theirs, policy
