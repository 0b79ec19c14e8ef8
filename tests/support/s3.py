"""Real S3 servers on loopback, and buckets on them."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from ark.store.base import Location
from tests.support.programs import TOOLS, free_port, free_ports, lacking, require, serving

KEY = "GK" + "0123456789ab" * 2  # the form that Garage insists on
SECRET = "5ec2e7d0" * 8
REGION = "us-east-1"

_READ = ["s3:Get*", "s3:List*"]
RIGHTS = {
    "read-only": _READ,
    "no-delete": [*_READ, "s3:PutObject", "s3:PutObjectRetention"],
    "objects-only": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:ListBucket"],
}


@cache
def client_for(endpoint, key=KEY, secret=SECRET):
    import boto3
    from botocore.config import Config

    return boto3.Session(key, secret, region_name=REGION).client(
        "s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}, proxies={})
    )


@dataclass(frozen=True)
class Server:
    kind: str  # minio, moto, garage, seaweedfs or rclone
    endpoint: str
    folder: os.PathLike

    @property
    def client(self):
        return client_for(self.endpoint)

    def bucket(self, *, lock=False, versioned=False):
        name = f"test-{os.urandom(6).hex()}"
        options = {"ObjectLockEnabledForBucket": True} if lock else {}
        self.client.create_bucket(Bucket=name, **options)
        if versioned:
            enabled = {"Status": "Enabled"}
            self.client.put_bucket_versioning(Bucket=name, VersioningConfiguration=enabled)
        return Bucket(self, name, self.endpoint)

    def require_real(self):
        if self.kind == "moto":
            lacking("this needs real MinIO, and moto stands in for it")

    def mc(self, *args):
        """Run MinIO's client, to which this server is `test`."""
        self.require_real()
        mc = require("mc")
        env = _environment(self.folder) | {
            "MC_HOST_test": self.endpoint.replace("//", f"//{KEY}:{SECRET}@")
        }
        if "MinIO" not in _output([mc, "--version"], env):
            lacking("the mc on PATH is not MinIO's client")
        return _output([mc, *args], env)


@dataclass(frozen=True)
class Bucket:
    server: Server
    name: str
    endpoint: str
    key: str = KEY
    secret: str = SECRET
    ca_bundle: str | None = None

    @property
    def url(self):
        return f"s3://{self.name}/ark"

    @property
    def client(self):
        """boto3 with full rights, straight to the server."""
        return self.server.client

    @property
    def env(self):
        """What `ark` needs to reach this bucket. It does not name the repository."""
        return {
            "ARK_S3_ENDPOINT": self.endpoint,
            "ARK_S3_REGION": REGION,
            "ARK_S3_ACCESS_KEY_ID": self.key,
            "ARK_S3_SECRET_ACCESS_KEY": self.secret,
        } | ({"AWS_CA_BUNDLE": self.ca_bundle} if self.ca_bundle else {})

    def location(self, **changes):
        fields = {
            "url": self.url,
            "endpoint": self.endpoint,
            "region": REGION,
            "access_key_id": self.key,
            "secret_access_key": self.secret,
        }
        return Location(**fields | changes)

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def write(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def remove(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def user(self, rights):
        """This bucket, for a new MinIO user with one of RIGHTS."""
        name, secret = f"user-{os.urandom(6).hex()}", f"dummy-{os.urandom(8).hex()}"
        resources = [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"]
        statement = {"Effect": "Allow", "Action": RIGHTS[rights], "Resource": resources}
        policy = self.server.folder / f"{name}.json"
        policy.write_text(json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
        self.server.mc("admin", "user", "add", "test", name, secret)
        self.server.mc("admin", "policy", "create", "test", name, policy)
        self.server.mc("admin", "policy", "attach", "test", name, "--user", name)
        return replace(self, key=name, secret=secret)


def _environment(folder):
    return {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(folder)}


def _output(command, env):
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    if done.returncode:
        raise RuntimeError(f"{command[:3]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def _run(kind, folder, port, command, env=None, ready=None):
    server = Server(kind, f"http://127.0.0.1:{port}", folder)
    with serving(
        command,
        env=_environment(folder) | (env or {}),
        log=folder / "server.log",
        ready=ready or (lambda: server.bucket().write("ready", b"yes")),
    ):
        yield server


def run_minio(folder, program=None):
    port = free_port()
    command = [program or require("minio"), "server", "data", "--address", f"127.0.0.1:{port}"]
    env = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    return _run("minio", folder, port, [*command, "--certs-dir", "certs"], env)


def run_old_minio(folder):
    """A release from before 2025, which knows only Content-MD5 as the checksum of a lock."""
    program = TOOLS / "old-minio/bin/minio"
    return run_minio(folder, program if program.exists() else lacking("no old MinIO is installed"))


def run_rclone(folder):
    port = free_port()
    (folder / "data").mkdir()
    command = [require("rclone"), "serve", "s3", "data", "--addr", f"127.0.0.1:{port}"]
    return _run("rclone", folder, port, [*command, "--auth-key", f"{KEY},{SECRET}"])


def run_moto(folder):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    return _run("moto", folder, port, command, {"AWS_EC2_METADATA_DISABLED": "true"})


@contextmanager
def run_garage(folder):
    port, rpc = free_ports(2)
    garage = [require("garage"), "-c", str(folder / "garage.toml")]
    (folder / "garage.toml").write_text(
        f"""\
metadata_dir = {json.dumps(str(folder / "meta"))}
data_dir = "data"
db_engine = "sqlite"
replication_factor = 1
rpc_bind_addr = "127.0.0.1:{rpc}"
rpc_public_addr = "127.0.0.1:{rpc}"
rpc_secret = "{SECRET}"
[s3_api]
api_bind_addr = "127.0.0.1:{port}"
s3_region = "{REGION}"
"""
    )

    def admin(*args):
        return _output([*garage, *args], _environment(folder))

    def ready():
        socket.create_connection(("127.0.0.1", port)).close()
        admin("status")

    with _run("garage", folder, port, [*garage, "server"], ready=ready) as server:
        admin("layout", "assign", "-z", "z", "-c", "10G", admin("node", "id", "-q").split("@")[0])
        admin("layout", "apply", "--version", "1")
        admin("key", "import", "--yes", KEY, SECRET)
        admin("key", "allow", "--create-bucket", KEY)
        yield server


def run_seaweedfs(folder):
    ports = free_ports(8)
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (folder / "data").mkdir()
    command = [require("weed"), "server", "-dir=data", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=2000"]
    command += ["-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    for index, part in enumerate(("s3", "master", "volume", "filer")):
        command += [f"-{part}.port={ports[index]}", f"-{part}.port.grpc={ports[index + 4]}"]
    return _run("seaweedfs", folder, ports[0], command, {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"})
