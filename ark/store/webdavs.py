"""The store for webdavs://[USER@]HOST[:PORT]/PATH, which is WebDAV over TLS."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ark.store.base import Traits
from ark.store.rclone import OWN_CONFIGURATION, RcloneBackend, define
from ark.store.rclone.address import parse_server, split_server
from ark.store.rclone.errors import Advice

if TYPE_CHECKING:
    from ark.store.rclone.process import Rclone

_EXAMPLE = "webdavs://me@cloud.example.com/remote.php/dav/files/me/ark"


class WebdavBackend(RcloneBackend, scheme="webdavs"):
    traits = Traits(makes_folder=True, has_password=True, may_have_trash=True)
    mark = "://"
    variables = OWN_CONFIGURATION

    @classmethod
    def parse(cls, address: str) -> str:
        authority, _, path = parse_server(address, _EXAMPLE).partition("/")
        return f"{authority.removesuffix(':443')}/{path}"

    def advice(self) -> Advice:
        server = split_server(self.address)
        login = (
            "Give the user in ARK_STORAGE_USER and the password in ARK_STORAGE_PASSWORD. To change"
            " the saved ones, add the remote again with those."
        )
        return Advice(server.host, login, path=server.path, password=self.location.password or "")

    def connect(self, rclone: Rclone) -> str:
        server, authority = split_server(self.address), self.address.partition("/")[0]
        options = {
            "url": f"https://{authority.rpartition('@')[2]}/",
            "vendor": "other",
            "user": server.user or self.location.user or "",
            "pass": self.location.password or "",
        }
        define(rclone, "webdav", "webdav", options)
        rclone.call("operations/fsinfo", fs=(fs := f"webdav:{server.path}"))
        return fs

    def cautions(self) -> list[str]:
        return []

    def preparation(self) -> str:
        return "First install rclone. You need the server's login, which is not on this page."
