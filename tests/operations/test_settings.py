import re
from pathlib import Path

import pytest

from ark.errors import UsageError
from ark.machine import config_file, settings
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.onboard import providers
from ark.schedule.timing import Schedule
from ark.text import DAY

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
    return Machine(ArkFolder.at(tmp_path)).config.settings


@pytest.mark.parametrize(
    "raw",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r"),
        f"```toml\n{TEXT}```\n",
        TEXT.replace(" = ", "\u00a0=\u00a0"),
        TEXT.replace("14", '"14"'),
        'search_index = " Auto"\n' + TEXT,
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
        ('search_index = "never"', '"store" or "rebuild"'),
        ('bandwidth_limit = "2Mb"', '"2MB" or "2Mbit"'),
        ('bandwidth_limit = "1,500kB"', "not a rate"),
        ("[retention]\nwithin = 30", "not a time"),
        ("[retention]\ndaily = -2", "retention.daily is not valid"),
        ('repository = "nas:/backups"', "another machine"),
        ('[remotes.far]\nurl = "//nas/share"', "network share"),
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


@pytest.mark.parametrize(
    ("text", "bytes_per_second"),
    [
        ("500kb", 500_000),
        ("2 MiB/s", 2 * 2**20),
        ("1.5m", 1_500_000),
        ("2MBps", 2_000_000),
        ("2Mbps", 250_000),
        ("2 Mbit/s", 250_000),
        ("1bit", 1),
        ("unlimited", 0),
    ],
)
def test_a_rate_is_in_bytes_unless_it_says_bits(tmp_path, text, bytes_per_second):
    load(tmp_path, f'bandwidth_limit = "{text}"')
    assert Machine(ArkFolder.at(tmp_path)).config.locate(
        settings.Remote("/far")
    ).bytes_per_second == (bytes_per_second)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("hourly", 3600), ("Daily", DAY), ("@weekly", 7 * DAY), ("day", DAY), ("15m", 900)],
)
def test_an_interval_may_be_a_word(tmp_path, text, seconds):
    assert Schedule(load(tmp_path, f'every = "{text}"').every).after(0) == seconds


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ('[retention]\nwithin = "90m"', ['"90min" or "90mo"']),
        ('every = "1M"', ['"1min" or "1mo"']),
        ('bandwidth_limit = "500"', ['"500B" or "500KiB"']),
        ('every = "1m"\nbandwidth_limit = 0\n[retention]\nwithin = "1h30m"', []),
    ],
)
def test_a_setting_with_two_readings_opens_and_is_pointed_out(tmp_path, text, readings):
    sentences = settings.ambiguities(load(tmp_path, text))
    assert all(both in sentence for both, sentence in zip(readings, sentences, strict=True))


def test_an_endpoint_gains_a_scheme_and_is_otherwise_left_as_saved(tmp_path, monkeypatch):
    text = 'endpoint = "https://a.lan/"\n[remotes.far]\nurl = "s3://far"\nendpoint = "b.lan:9000"'
    loaded = load(tmp_path, text)
    assert loaded.endpoint == "https://a.lan/"
    assert loaded.remotes["far"].endpoint == "https://b.lan:9000"
    monkeypatch.setenv("ARK_S3_ENDPOINT", "c.lan")
    assert load(tmp_path, text).endpoint == "https://c.lan"


def test_every_setting_and_variable_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    kinds = settings.Settings, settings.Policy, settings.Remote
    names = [name for kind in kinds for name in kind.__struct_fields__]
    names += [*settings.ENVIRONMENT.values(), config_file.FALLBACK]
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
