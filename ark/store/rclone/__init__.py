"""The store for rclone:REMOTE:PATH, where REMOTE is in the user's own configuration of rclone.

`sftp` and `webdavs` build on it, and configure their remote themselves.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from ark.store.base import Backend, Store, Traits
from ark.store.rclone import ssh
from ark.store.rclone.address import parse_remote
from ark.store.rclone.errors import Advice, Failure, explain
from ark.store.rclone.session import Session, session_for
from ark.store.rclone.store import RcloneStore

if TYPE_CHECKING:
    from ark.store.rclone.process import Rclone

# With this, rclone keeps its configuration in memory, and never opens the user's.
OWN_CONFIGURATION = {"RCLONE_CONFIG": ""}


class RcloneBackend(Backend, scheme="rclone"):
    traits = Traits(makes_folder=True, may_have_trash=True)
    mark = ":"
    variables: ClassVar[Mapping[str, str]] = {}  # for the child

    @classmethod
    def parse(cls, address: str) -> str:
        return parse_remote(address)

    @property
    def address(self) -> str:
        return self.location.url.partition(self.mark)[2]

    def load(self) -> None:
        import ark.store.rclone.process  # noqa: F401

    def open(self) -> Store:
        return RcloneStore(self.location.url, self.session(), self.advice())

    def session(self) -> Session:
        place = self.location.url, self.location.user, self.location.password
        return session_for(place, self.variables, self.connect)

    @contextmanager
    def connected(self) -> Iterator[Session]:
        try:
            yield self.session()
        except Failure as failure:
            raise explain(failure, f"Cannot open {self.location.url}", self.advice()) from None

    def advice(self) -> Advice:
        name, _, path = self.address.partition(":")
        again = shlex.join(["rclone", "config", "reconnect", f"{name}:"])
        login = f"Log in again with `{again}`, or change the password with `rclone config`."
        return Advice(f"rclone's remote {name}", login, path=path)

    def connect(self, rclone: Rclone) -> str:
        """Log in, and return rclone's name for the store's folder."""
        name, _, path = self.address.partition(":")
        server = self._unchecked_server(rclone)
        options = ssh.host_key_options(*server) if server and ssh.is_known(*server) else {}
        quoted = "".join(",{}='{}'".format(k, v.replace("'", "''")) for k, v in options.items())
        try:
            rclone.call("operations/fsinfo", fs=(fs := f"{name}{quoted}:{path}"))
        except Failure as failure:
            if server and failure.is_of_host_key:
                ssh.check_old_rclone(rclone, "", *server)
            raise
        return fs

    def _unchecked_server(self, rclone: Rclone) -> tuple[str, int] | None:
        """The host and port of an SFTP remote that is configured to accept any host key."""
        remote = rclone.call("config/get", name=self.address.partition(":")[0])
        if remote.get("type") != "sftp" or remote.get("known_hosts_file") or remote.get("ssh"):
            return None
        port = str(remote.get("port", ""))
        return remote.get("host", ""), int(port) if port.isdecimal() else ssh.PORT

    def cautions(self) -> list[str]:
        with self.connected() as session:
            server = self._unchecked_server(session.rclone)
        if not server or ssh.is_known(*server):
            return []
        return [
            f"Nothing checks the host key of {server[0]}, so another machine could pose as it. Run"
            f" `{ssh.command('', *server)}` once, check the fingerprint, and answer yes. From then"
            " on Ark accepts only that key."
        ]

    def preparation(self) -> str:
        name = self.address.partition(":")[0]
        return (
            f"First install rclone, and with `rclone config` make a remote named {name} for the"
            " same account. Its login, and any password of rclone's own, are not on this page."
        )

    def folder_here(self) -> str:
        with self.connected() as session:
            found = session.rclone.call("operations/fsinfo", fs=session.fs)
        return str(found["Root"]) if found["Features"].get("IsLocal") else ""


def define(rclone: Rclone, name: str, kind: str, options: Mapping[str, str]) -> None:
    """Give the child a remote. Its password passes through no file or command line."""
    how = {"obscure": True, "nonInteractive": True}
    given = {key: value for key, value in options.items() if value}
    rclone.call("config/create", name=name, type=kind, parameters=given, opt=how)
