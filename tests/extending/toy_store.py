"""A kind of store that Ark does not have: shelf://NAME, which is a folder under $SHELVES."""

import os

from ark.store.base import Backend
from ark.store.folder import FolderStore
from ark.store.wrappers import Wrapper


class Shelf(Backend, scheme="shelf"):
    def open(self):
        name = self.location.url.removeprefix("shelf://")
        store = Wrapper(FolderStore(os.path.join(os.environ["SHELVES"], name)))
        store.url = self.location.url
        return store
