import re
from pathlib import Path

import pytest

from ark.errors import UsageError
from ark.machine import settings
from ark.machine.folder import ArkFolder
from ark.onboard import providers

R2 = "https://abc123.r2.cloudflarestorage.com"
B2 = "https://s3.us-west-004.backblazeb2.com"
TEXT = """\
# Büro
every = "30m"
exclude = ["a\u00a0b"]

[retention]
daily = 14
"""


def load(tmp_path, raw):
    (tmp_path / "config.toml").write_bytes(raw if isinstance(raw, bytes) else raw.encode())
    return settings.load(ArkFolder.at(tmp_path))


@pytest.mark.parametrize(
    "raw",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r"),
        f"```toml\n{TEXT}```\n",
        TEXT.replace(" = ", "\u00a0=\u00a0"),
        TEXT.replace("14", '"14"'),
        TEXT.replace('["a\u00a0b"]', '"a\u00a0b"'),
    ],
)
def test_config_reads_the_same_however_it_was_saved(tmp_path, raw):
    expected = settings.Settings(
        every="30m", exclude=("a\u00a0b",), retention=settings.Policy(daily=14)
    )
    assert load(tmp_path, raw) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('cron = "0 0 31 2 *"', "can never fire"),
        ('cron = "0 0 */31 2 1#5"', "no day fits"),
        ('cron = "61 * * * *"', "bad minute"),
        ('cron = "0 0 0 * * *"', "five fields"),
        ('every = "soon"', "not a time"),
        ('evry = "1h"', "Did you mean every?"),
        ("every = “1h”", "straight quotes"),
        ('homes = ["C:\\Users\\me"]', "single quotes"),
        ('notify = ["hunter2"]', "Entry 1 of notify"),
        ('heartbeat_url = "file:///hunter2"', "heartbeat_url"),
        ('[remotes.far]\nurl = "/far"\nlock_days = ""', "remotes.far.lock_days is not valid"),
        ("[remotes.far]", "remotes.far is not valid. It lacks `url`"),
        ("[retention]\nsecrets = false", "above the first [section]"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause_and_no_token(tmp_path, text, cause):
    with pytest.raises(UsageError, match=re.escape(cause)) as refusal:
        load(tmp_path, text)
    assert "hunter2" not in str(refusal.value)


def test_every_setting_and_variable_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    kinds = settings.Settings, settings.Policy, settings.Remote
    names = [name for kind in kinds for name in kind.__struct_fields__]
    names += [*settings.ENVIRONMENT.values(), settings.FALLBACK]
    assert [name for name in names if not re.search(rf"`\[?{name}\b", page)] == []


@pytest.mark.parametrize(
    ("name", "answer", "endpoint", "region"),
    [
        ("aws", "eu-west-1", "", "eu-west-1"),
        ("r2", "abc123", R2, "auto"),
        ("r2", f"{R2}/bucket", R2, "auto"),
        ("b2", "us-west-004", B2, "us-west-004"),
        ("b2", B2.removeprefix("https://"), B2, "us-west-004"),
        ("wasabi", "s3.wasabisys.com", "https://s3.wasabisys.com", "us-east-1"),
        ("minio", "http://127.0.0.1:9000/", "http://127.0.0.1:9000", ""),
    ],
)
def test_one_answer_gives_a_providers_endpoint_and_region(name, answer, endpoint, region):
    remote = providers.describe("s3://bucket/ark", *providers.answered(name, answer))
    assert (remote.endpoint, remote.region) == (endpoint, region)
