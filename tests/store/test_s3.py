"""S3 when the network, the server or the settings are wrong."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from ark.errors import Forbidden, StoreError, StoreFull, Unreachable, UsageError
from ark.store import wrappers
from ark.store.probing import probe
from ark.store.registry import backend, open_store, store_time
from ark.store.s3 import bucket as s3
from ark.store.s3 import client as s3_client
from tests.support.programs import free_port
from tests.support.proxy import FAULTS, Answer, _Handler, s3_error

DATA = os.urandom(200_000)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(wrappers, "FIRST_DELAY_SECONDS", 0)


@pytest.fixture
def front(bucket, proxy):
    bucket.write("ark/packs/a", DATA)
    return proxy(bucket, https=True, stall_seconds=0.02)


@pytest.fixture
def store(front):
    store = open_store(front.bucket.location())
    store.create()
    front.reset()
    return store


def test_uploads_over_https_suit_providers_that_reject_trailers(front, store):
    import boto3

    store.put("packs/b", DATA * 10)
    (request,) = front.requests
    assert "content-md5" in request.headers
    assert front.behind.read("ark/packs/b") == DATA * 10
    session = boto3.Session(front.bucket.key, front.bucket.secret)
    default = session.client("s3", endpoint_url=front.endpoint)
    with pytest.raises(default.exceptions.ClientError, match="NotImplemented"):
        default.put_object(Bucket=front.bucket.name, Key="default", Body=DATA)


def test_a_ranged_read_moves_only_its_range_in_one_request(front, store):
    assert store.get("packs/a", 1000, 50) == DATA[1000:1050]
    assert (len(front.requests), front.bytes_down) == (1, 50)


def test_a_flaky_server_changes_no_result(front, store, monkeypatch):
    front.behind.server.require_real()
    monkeypatch.setattr(s3, "PAGE_SIZE", 30)
    monkeypatch.setattr(wrappers, "ONCE_IT_WORKED", (40, 300))
    front.faults = dict.fromkeys(FAULTS, 0.06)

    def journey(n):
        store.put(f"flaky/{n}", DATA[n:])
        assert store.get(f"flaky/{n}") == DATA[n:]
        assert store.get(f"flaky/{n}", 7, 1000) == DATA[n + 7 :][:1000]
        assert store.stat(f"flaky/{n}").size == len(DATA) - n
        if n % 2:
            store.delete(f"flaky/{n}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(journey, range(70)))
    assert {each.name for each in store.list("flaky")} == {f"flaky/{n}" for n in range(0, 70, 2)}
    assert front.injected.total() > 20


def test_each_fault_is_outlasted(front, store):
    front.behind.server.require_real()
    front.script = ["500", "503", "stall", "drop", "truncate", "ignore-range"]
    assert store.get("packs/a", 100_000, 500) == DATA[100_000:100_500]
    front.script = ["drop", "corrupt"]
    store.put("packs/b", DATA)
    front.script = ["truncate"]
    assert len(store.list()) == 2
    assert front.behind.read("ark/packs/b") == DATA
    assert set(front.injected) == set(FAULTS)


def test_a_silent_server_times_out_and_is_asked_again(front, monkeypatch):
    monkeypatch.setattr(s3_client, "STALL_SECONDS", 1)
    front.stall_seconds, front.script = 3600, ["stall"]
    assert open_store(front.bucket.location()).get("packs/a") == DATA


def test_a_slow_upload_is_not_held_to_the_connect_timeout(front, monkeypatch):
    def slow_put(handler):
        time.sleep(1.5)
        handler.do_GET()

    monkeypatch.setattr(s3_client, "CONNECT_SECONDS", 0.7)
    monkeypatch.setattr(_Handler, "do_PUT", slow_put)
    s3.S3Store(front.bucket.location()).put("packs/b", bytes(16 << 20))  # one attempt only
    assert len(front.behind.read("ark/packs/b")) == 16 << 20


@pytest.mark.parametrize(
    "answer",
    [
        Answer(206, b"12345", {"content-range": "bytes 20-24/100"}),
        Answer(206, b"123", {"content-range": "bytes 10-12/100"}),
        Answer(206, b"12345"),
    ],
)
def test_a_wrong_range_is_never_returned(front, store, answer):
    front.script = [answer] * 8
    with pytest.raises(Unreachable, match="wrong range"):
        store.get("packs/a", 10, 5)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html><body>Sign in to the hotel's network</body></html>",
        b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
        b"<L><IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken></L>",
    ],
)
def test_a_bad_answer_is_not_an_empty_listing_or_a_finished_upload(front, store, body):
    for call in (store.list, lambda: store.put("packs/b", b"x")):
        front.script = [Answer(200, body)] * 16
        with pytest.raises(Unreachable):
            call()


@pytest.mark.parametrize(
    ("answer", "kind", "advice"),
    [
        (s3_error(507, "XMinioStorageFull"), StoreFull, "Free some space"),
        (s3_error(403, "AccessDenied", "storage cap exceeded"), StoreFull, "quota"),
        (s3_error(418, "Odd\tCode", "echoed secret"), StoreError, r"answered HTTP 418\. Check"),
    ],
)
def test_a_refusal_is_explained_and_not_retried(front, store, answer, kind, advice):
    front.script = [answer]
    with pytest.raises(kind, match=advice):
        store.put("packs/b", b"x")


@pytest.mark.parametrize("field", ["access_key_id", "secret_access_key"])
def test_refused_credentials_are_named_and_not_shown(any_bucket, field):
    any_bucket.server.require_real()
    location = any_bucket.location(**{field: "GK" + "0" * 24})
    store = open_store(location)
    for call in (
        store.list,
        lambda: store.stat("packs/a"),
        lambda: store.put("packs/a", DATA * 10),
        lambda: probe(location),
        lambda: backend(location).protection(),
    ):
        with pytest.raises(Forbidden, match="refused the credentials") as caught:
            call()
        assert location.secret_access_key not in str(caught.value)


def test_credentials_come_from_the_usual_sources_or_are_asked_for(bucket, monkeypatch):
    location = bucket.location(access_key_id=None, secret_access_key=None)
    with pytest.raises(Forbidden, match=r"no S3 credentials.*ARK_S3_ACCESS_KEY_ID"):
        open_store(location).list()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", bucket.key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", bucket.secret)
    assert open_store(location).list() == []
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(UsageError, match="AWS_PROFILE"):
        open_store(location).list()


def test_a_wrong_region_is_named(front, store):
    region = "<Region>eu-west-3</Region>"
    front.script = [s3_error(400, "AuthorizationHeaderMalformed", extra=region)] * 4
    with pytest.raises(StoreError, match="ARK_S3_REGION to eu-west-3"):
        store.list()


def test_a_wrong_clock_is_named(bucket, monkeypatch):
    bucket.server.require_real()
    late = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=1)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: late)
    with pytest.raises(StoreError, match="Set the clock"):
        open_store(bucket.location()).stat("packs/a")


def test_the_time_is_the_servers(front, store):
    page = b"<L><IsTruncated>false</IsTruncated></L>"
    front.script = [Answer(200, page, {"date": "Thu, 01 Jan 1970 00:01:00 GMT"})]
    assert store_time(store) == 60


def test_a_closed_port_is_unreachable(bucket):
    endpoint = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match=f"{endpoint} cannot be reached"):
        open_store(bucket.location(endpoint=endpoint)).list()


def test_tls_mistakes_are_named(front, bucket, monkeypatch):
    with pytest.raises(StoreError, match="does not speak TLS"):
        open_store(bucket.location(endpoint=bucket.endpoint.replace("http", "https"))).list()
    monkeypatch.delenv("AWS_CA_BUNDLE")
    with pytest.raises(StoreError, match=r"not trusted.*AWS_CA_BUNDLE"):
        open_store(front.bucket.location()).list()


@pytest.mark.parametrize(
    ("rights", "allowed"),
    [("read-only", (False, False)), ("no-delete", (True, False)), ("objects-only", (True, True))],
)
def test_a_probe_finds_what_a_key_may_do(bucket, rights, allowed):
    bucket.write("ark/packs/a", b"x")
    location = bucket.user(rights).location()
    found = probe(location)
    assert (found.write, found.delete, found.list) == (*allowed, True)
    assert [each.name for each in open_store(location).list()] == ["packs/a"]
    if rights == "objects-only":
        assert backend(location).protection() == (None, None)
    else:
        with pytest.raises(Forbidden, match="access was denied"):
            open_store(location).delete("packs/a")
