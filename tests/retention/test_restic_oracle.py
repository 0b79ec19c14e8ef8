"""The rules keep exactly what real restic keeps."""

import json
import os
import random
import subprocess
from datetime import datetime

from ark.machine.settings import Policy
from ark.prune.policy import counted
from ark.repository.model import Snapshot
from ark.text import DAY, HOUR
from tests.retention.world import SOAK, only
from tests.support.programs import require
from tests.support.zones import berlin as berlin

RULES = ("last", "hourly", "daily", "weekly", "monthly", "yearly")
# Where the rules can go wrong: a year whose last days are in week 1, and a change of the clocks.
AWKWARD = ["2024-12-29 23:59:59", "2024-12-30 00:00:00", "2025-01-01 00:00:01", "2025-03-30 03:10"]


def test_the_rules_agree_with_restic(tmp_path, berlin):
    command = [require("restic"), "--repo", tmp_path / "repo", "--insecure-no-password"]
    (tmp_path / "file").write_text("x")

    def restic(*arguments):
        options = {"capture_output": True, "check": True, "cwd": tmp_path}
        environment = os.environ | {"TZ": "Europe/Berlin"}
        return subprocess.run([*command, "--no-cache", *arguments], env=environment, **options)

    def back_up(moment):
        restic("backup", "file", "--time", f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}")

    chance = random.Random(1)
    moments = [datetime.fromisoformat(text).timestamp() for text in AWKWARD]
    for _ in range(150 if SOAK else 8):
        gap = chance.choice([600, HOUR, DAY, 9 * DAY]) * chance.uniform(0.2, 2)
        moments.append(int(moments[-1] + gap))
    restic("init")
    for moment in moments:
        back_up(moment)
    snapshots = [
        Snapshot(id=str(int(t)), time=t, kind="backup", home="", home_name="", writer="", roots={})
        for t in moments
    ]

    policies = [Policy(), only(weekly=6, yearly=1), only(last=1, hourly=2, daily=3, monthly=3)]
    policies += [only(last=-1), only(monthly=-1, hourly=1)]
    for _ in range(100 if SOAK else 2):
        counts = {rule: chance.choice([-1, 0, 0, 1, 2, 5, 12, 40]) for rule in RULES}
        policies.append(only(**counts | {chance.choice(RULES): chance.randint(1, 4)}))

    def kept_by_restic(*flags):
        [group] = json.loads(restic("forget", "--dry-run", "--no-lock", "--json", *flags).stdout)
        return {datetime.fromisoformat(kept["time"]).timestamp() for kept in group["keep"]}

    for policy in policies:
        counts = {rule: str(getattr(policy, rule)).replace("-1", "unlimited") for rule in RULES}
        theirs = kept_by_restic(*(f"--keep-{rule}={number}" for rule, number in counts.items()))
        assert {float(kept) for kept in counted(snapshots, policy)} == theirs, policy

    # restic counts back from the newest snapshot, and Ark from now, so here the two are the same.
    # The span ends between two snapshots that are a second apart.
    newest, edge = datetime(2026, 11, 30, 12).timestamp(), datetime(2025, 5, 30, 12).timestamp()
    assert max(moments) < newest
    for moment in (edge, edge + 1, newest):
        back_up(moment)
    after = only(within="1y6mo").within_span.before(newest)
    ours = {moment for moment in (*moments, edge, edge + 1, newest) if moment > after}
    assert ours == kept_by_restic("--keep-within=1y6m")
