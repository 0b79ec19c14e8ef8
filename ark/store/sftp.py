"""The store for sftp://USER@HOST[:PORT]/PATH. A PATH that starts with ~/ is in USER's home."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ark.errors import UsageError
from ark.store.base import Traits
from ark.store.rclone import OWN_CONFIGURATION, RcloneBackend, define, ssh
from ark.store.rclone.address import Server, parse_server, split_server
from ark.store.rclone.errors import Advice, Failure, Refused

if TYPE_CHECKING:
    from ark.store.rclone.process import Rclone

_EXAMPLE = "sftp://me@nas.lan/volume1/backups/ark"
_AGENT = "agent"  # the name of the remote that logs in through ssh-agent


class SftpBackend(RcloneBackend, scheme="sftp"):
    traits = Traits(makes_folder=True, has_password=True)
    mark = "://"
    variables = OWN_CONFIGURATION

    @classmethod
    def parse(cls, address: str) -> str:
        address = parse_server(address, _EXAMPLE)
        if not split_server(address).user:
            raise UsageError(f"The address names no user. Give one like {_EXAMPLE}.")
        authority, _, path = address.partition("/")
        return f"{authority.removesuffix(f':{ssh.PORT}')}/{path}"

    @property
    def _server(self) -> Server:
        return split_server(self.address)

    def advice(self) -> Advice:
        user, host, port, path = self._server
        login = (
            "Put your SSH key on the server with ssh-copy-id, or give the password in"
            " ARK_STORAGE_PASSWORD. To change a saved one, add the remote again with that."
        )
        command = ssh.command(user, host, port or ssh.PORT)
        return Advice(host, login, command, path.removeprefix("~/"), self.location.password or "")

    def connect(self, rclone: Rclone) -> str:
        """rclone takes one login at a time, so each is tried in turn."""
        user, host, port, path = self._server
        options = {"user": user, "host": f"[{host}]" if ":" in host else host}
        options |= {"port": str(port or ssh.PORT)} | ssh.host_key_options(host, port or ssh.PORT)
        folder = path.removeprefix("~/") if path.startswith("~/") else f"/{path}"
        for name, login in self._logins():
            define(rclone, name, "sftp", options | login)
            try:
                rclone.call("operations/fsinfo", fs=f"{name}:{folder}")
            except Failure as failure:
                if failure.is_of_host_key:
                    ssh.check_old_rclone(rclone, user, host, port or ssh.PORT)
                if not failure.is_refused_login:
                    raise
            else:
                return f"{name}:{folder}"
        raise Refused

    def _logins(self) -> Iterator[tuple[str, dict[str, str]]]:
        """The agent comes last, because a service cannot count on it."""
        if self.location.password:
            yield "password", {"pass": self.location.password}
        for number, file in enumerate(ssh.key_files()):
            yield f"key{number}", {"key_file": file}
        yield _AGENT, {}

    def cautions(self) -> list[str]:
        with self.connected() as session:
            if not session.fs.startswith(f"{_AGENT}:"):
                return []
        return [
            f"Only ssh-agent logs in to {self._server.host}, and scheduled backups have no agent."
            " Add the remote again with its password in ARK_STORAGE_PASSWORD, or give the server a"
            " key that has no passphrase."
        ]

    def preparation(self) -> str:
        return (
            f"First install rclone, and log in once with `{self.advice().ssh_command}`. You need"
            " that user's password or SSH key, which is not on this page."
        )
