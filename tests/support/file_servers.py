"""SFTP and WebDAV servers on loopback, with scratch keys and a scratch authority.

The servers are `rclone serve sftp`, `rclone serve webdav` and OpenSSH's sshd. ARK_TEST_RCLONE names
another rclone for Ark to use, such as an older one.
"""

import os
import pwd
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from ark.store.base import Location
from tests.support.programs import free_port, require, serving
from tests.support.proxy import _certificates

USER, PASSWORD = "me", "dummy pässword:/@"
_CACHE_SECONDS = 0.2  # With no cache at all, rclone's servers spin.


@dataclass
class FileServer:
    kind: str  # sftp, webdav or sshd
    folder: Path  # its keys and log
    port: int
    user: str = USER
    env: dict = field(default_factory=dict)
    host_key: str = ""
    client_key: bytes = b""

    @property
    def data(self):
        return self.folder / "data"

    def url(self, path, port=None):
        """The address of `path` under `data`."""
        place = f"127.0.0.1:{port or self.port}"
        if self.kind == "webdav":
            return f"webdavs://{place}/{quote(path)}"
        top = self.data if self.kind == "sshd" else ""
        return f"sftp://{self.user}@{place}{top}/{quote(path)}"

    def location(self, path, port=None):
        login = {name: self.env.get(f"ARK_STORAGE_{name.upper()}") for name in ("user", "password")}
        return Location(url=self.url(path, port), **login)

    def notice_changes(self):
        """Call this after changing `data` directly."""
        time.sleep(0 if self.kind == "sshd" else _CACHE_SECONDS + 0.05)

    def admit(self, patch, port=None):
        """Give the scratch user rclone, the login, and a reason to trust the server."""
        rclone = Path(os.environ.get("ARK_TEST_RCLONE") or require("rclone"))
        patch.setenv("PATH", f"{rclone.parent}{os.pathsep}{os.environ['PATH']}")
        for name in [n for n in os.environ if n.startswith("RCLONE_") or n == "SSH_AUTH_SOCK"]:
            patch.delenv(name)
        for name, value in self.env.items():
            patch.setenv(name, value)
        self.trust(Path.home(), port)

    def trust(self, user_folder, port=None):
        """Put the host key and the key to log in with into that user's .ssh, and return it."""
        (ssh := user_folder / ".ssh").mkdir(exist_ok=True)
        if self.host_key:
            with (ssh / "known_hosts").open("a") as file:
                file.write(f"[127.0.0.1]:{port or self.port} {self.host_key}\n")
        if self.client_key:
            (ssh / "id_ed25519").write_bytes(self.client_key)
            (ssh / "id_ed25519").chmod(0o600)
        return ssh


def key_pair(kind="ed25519"):
    """A private key as its file holds it, and the public key's line."""
    key = ed25519.Ed25519PrivateKey.generate()
    if kind == "ecdsa":
        key = ec.generate_private_key(ec.SECP256R1())
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    openssh = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return private, key.public_key().public_bytes(*openssh).decode()


def _host_key(path, kind):
    private, public = key_pair(kind)
    path.write_bytes(private)
    path.chmod(0o600)
    return public


@contextmanager
def _folder():
    """It is not under pytest's folder, which an sshd that runs as another user cannot enter."""
    with tempfile.TemporaryDirectory(prefix="ark-server-") as name:
        (Path(name) / "data").mkdir()
        yield Path(name).resolve()


@contextmanager
def _running(server, command):
    def ready():
        socket.create_connection(("127.0.0.1", server.port), 1).close()

    env = {"HOME": str(server.folder), "RCLONE_USER": USER, "RCLONE_PASS": PASSWORD}
    with serving(command, env=env, log=server.folder / "log", ready=ready):
        yield server


def _rclone_serve(server, *options):
    place = "--addr", f"127.0.0.1:{server.port}", "--dir-cache-time", f"{_CACHE_SECONDS}s"
    command = [require("rclone"), "serve", server.kind, server.data, *place, *options]
    return _running(server, command)


@contextmanager
def run_sftp():
    """It takes a password."""
    with _folder() as folder:
        server = FileServer("sftp", folder, free_port(), env={"ARK_STORAGE_PASSWORD": PASSWORD})
        server.host_key = _host_key(folder / "host", "ed25519")
        with _rclone_serve(server, "--key", folder / "host", "--authorized-keys", ""):
            yield server


@contextmanager
def run_webdav():
    with _folder() as folder:
        authority, _ = _certificates(folder)
        env = {"ARK_STORAGE_USER": USER, "ARK_STORAGE_PASSWORD": PASSWORD}
        server = FileServer("webdav", folder, free_port(), env=env | {"RCLONE_CA_CERT": authority})
        with _rclone_serve(server, "--cert", folder / "server.pem", "--key", folder / "server.pem"):
            yield server


@contextmanager
def run_sshd():
    """It takes a key, and has two host keys. Root runs it as daemon, so that modes count."""
    account = pwd.getpwnam("daemon") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
    with _folder() as folder:
        server = FileServer("sshd", folder, free_port(), account.pw_name)
        server.client_key, public = key_pair()
        (folder / "authorized").write_text(public)
        _host_key(folder / "ed25519", "ed25519")
        server.host_key = _host_key(folder / "ecdsa", "ecdsa")
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{server.port}\nHostKey {folder}/ed25519\n"
            f"HostKey {folder}/ecdsa\nAuthorizedKeysFile {folder}/authorized\nPidFile none\n"
            "StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "DisableForwarding yes\nSubsystem sftp internal-sftp\nForceCommand internal-sftp\n"
            "MaxStartups 100\nPerSourcePenalties no\n"
        )
        command = [require("sshd"), "-D", "-e", "-f", folder / "config"]
        if os.getuid() == 0:
            subprocess.run(["chown", "-R", account.pw_name, folder], check=True)
            ids = f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"
            command = [require("setpriv"), *ids, *command]
        with _running(server, command):
            yield server


RUNNERS = {"sftp": run_sftp, "webdav": run_webdav, "sshd": run_sshd}
