"""A disk that is really full, a flaky S3 over HTTPS, and a cluster that loses a node."""

import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from tests.faults.faulty import SOAK, restored, state
from tests.support import homes, programs, s3
from tests.support.inprocess import call

IN_A_SMALL_DISK = """
import os, pathlib, random, shutil, sys
from tests.faults.faulty import restored, state
from tests.support import homes
from tests.support.inprocess import call

small, roomy, which = map(pathlib.Path, sys.argv[1:])
def at(name):
    return (small if name == which.name else roomy) / name
os.environ.update(HERMES_HOME=str(at("home")), ARK_DIR=str(at("ark")))
home = homes.make_home(at("home"))
homes.write(home / "workspace/large", random.Random(1).randbytes(1_000_000))
first, saved = call("backup", "--json").json["snapshot"], state(home)
homes.write(home / "workspace/large", random.Random(2).randbytes(1_000_000))
changed = state(home)
command = ("restore", "all", first, "--exact", "--yes") if which.name == "home" else ("backup",)
for room in (0, 20_000, 500_000):
    homes.write(small / "filler", bytes(shutil.disk_usage(small).free - room))
    assert call(*command, "--json", code=1).json["error"]["code"] == "disk_full"
    (small / "filler").unlink()
    assert state(home) == changed
call(*command)
call("verify")
assert restored(first, roomy / "out") == saved
assert state(home) == (saved if which.name == "home" else changed)
"""


@pytest.mark.parametrize("full", ["home", "ark"])
def test_a_full_disk_is_named_and_loses_nothing(tmp_path, full):
    (small := tmp_path / "small").mkdir()
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=6m none "$0" && exec "$@"',
        small,
    ]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("this system lets no test mount a small disk of its own")
    command = [*mount, sys.executable, "-c", IN_A_SMALL_DISK, small, tmp_path, full]
    done = subprocess.run(command, cwd=programs.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.timeout(3600)
def test_a_flaky_s3_over_https_never_costs_a_reported_snapshot(
    scratch, bucket, proxy, monkeypatch, tmp_path, record_property
):
    front = proxy(bucket, https=True, seed=7, stall_seconds=0.2)
    for name, value in (front.bucket.env | {"ARK_REPOSITORY": bucket.url}).items():
        monkeypatch.setenv(name, value)
    home, saved = homes.make_home(scratch.home), {}
    call("init")
    front.faults = dict.fromkeys(("500", "stall", "drop", "truncate", "ignore-range"), 0.03)

    def insist(*command):
        """Retries can run out. Then the failure must be a clean one."""
        for _ in range(5):
            result = call(*command, "--json", code=(0, 1, 3))
            if result.code == 0:
                return result.json
        raise AssertionError(result.output)

    for number in range(12 if SOAK else 2):
        homes.add_chat(home, f"round-{number}")
        homes.write(home / "workspace/large", random.Random(number).randbytes(1_200_000))
        saved[insist("backup")["snapshot"]] = expected = state(home)
        insist("prune", "--now", "--yes")
        shutil.rmtree(home), shutil.rmtree(scratch.ark_dir / "cache")
        insist("restore", "all", "--yes")
        assert state(home) == expected
    record_property("faults", front.injected.total())
    assert front.injected.total() >= 5
    front.faults = {}
    call("verify")
    for snapshot, expected in saved.items():
        assert restored(snapshot, tmp_path / "out") == expected


def outside_a_container(root):
    """MinIO forms no cluster on loopback where it sees /.dockerenv, so it gets a root without."""
    if not os.path.exists("/.dockerenv"):
        return []
    root.mkdir(exist_ok=True)
    script = """mount -t tmpfs none "$0"
        for top in /*; do [ -d "$top" ] && mkdir "$0$top" && mount --rbind "$top" "$0$top"; done
        exec "$(PATH=$PATH:/usr/sbin command -v chroot)" "$0" "$@"
    """
    return [shutil.which("unshare"), "-rm", "sh", "-c", script, root]


@pytest.mark.skipif(not SOAK, reason="scripts/soak runs it")
def test_a_fleet_backs_up_to_a_cluster_that_loses_a_node(ark, tmp_path, record_property):
    ports = programs.free_ports(4)
    drives = [f"http://127.0.0.1:{port}{tmp_path}/drive-{port}" for port in ports]
    env = {"HOME": str(tmp_path), "MINIO_ROOT_USER": s3.KEY, "MINIO_ROOT_PASSWORD": s3.SECRET}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "on", "PATH": os.defpath}
    with ExitStack() as stack:
        nodes = []
        for port in ports:
            command = [programs.require("minio"), "server", "--address", f"127.0.0.1:{port}"]
            command = [*outside_a_container(tmp_path / "root"), *command]
            log = stack.enter_context(open(tmp_path / f"{port}.log", "w"))
            node = subprocess.Popen([*command, *drives], env=env, stdout=log, stderr=log)
            nodes.append(stack.enter_context(node))
            stack.callback(node.kill)
        server = s3.Server("minio", f"http://127.0.0.1:{ports[0]}", tmp_path)
        for attempt in range(60):
            try:
                (bucket := server.bucket()).write("ready", b"yes")
                break
            except Exception:
                assert attempt < 59, "the cluster did not start"
                time.sleep(0.5)

        ark.env = bucket.env | {"ARK_REPOSITORY": bucket.url, "ARK_PASSPHRASE": "dummy"}
        fleet = [
            {"HERMES_HOME": tmp_path / f"home-{n}", "ARK_DIR": tmp_path / f"ark-{n}"}
            for n in range(6)
        ]
        for member in fleet:
            homes.write(homes.make_home(member["HERMES_HOME"]) / "large", os.urandom(50 * 2**20))
            ark("init", env=member)
        running = [stack.enter_context(ark.start("backup", env=member)) for member in fleet]
        while not any("/packs/" in key for key in bucket.keys()):  # noqa: SIM118
            time.sleep(0.05)
        nodes[-1].kill()
        under_way = sum(process.poll() is None for process in running)
        assert under_way
        for process in running:
            output, _ = process.communicate()
            assert process.returncode == 0, output
        for number, member in enumerate(fleet):
            ark("restore", "all", "--target", out := tmp_path / f"out-{number}", env=member)
            assert state(out) == state(member["HERMES_HOME"])
        ark("verify", env=fleet[0])
        record_property("backups under way", under_way)
