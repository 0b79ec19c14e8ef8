"""A home that is backed up and pruned for real, in this process, while simulated days go by."""

import random
import time
from functools import cache

from ark.backup.run import BackupOptions, backup
from ark.machine.config import Overrides
from ark.machine.copy import Copy
from ark.machine.folder import ArkFolder
from ark.machine.machine import Machine
from ark.prune.run import PruneOptions, apply_prune, plan_prune, target_of
from ark.store.registry import open_store
from tests.support import homes


class Installation:
    def __init__(self, home, ark_dir, **flags):
        self.home = home
        self._folder, self._flags = ArkFolder.at(ark_dir), {"home": str(home), **flags}
        self._open_store = cache(open_store)  # an S3 client takes longer to make than a backup

    def machine(self):
        return Machine(self._folder, Overrides.read(self._flags), stores=self._open_store)

    def backup(self, **options):
        with self.machine() as machine:
            return backup(machine, BackupOptions(**options)).snapshot.id

    def prune(self, **options):
        with self.machine() as machine:
            plan = plan_prune(target_of(Copy(machine.opener)), time.time(), PruneOptions(**options))
            return plan, apply_prune(plan)


class Agent:
    """Chats and rewrites a working file each hour, and now and then learns something."""

    def __init__(self, home, seed=0):
        self._home, self._chance, self._hour = home, random.Random(seed), 0
        self._words = [
            self._chance.randbytes(self._chance.randint(1, 4)).hex() for _ in range(3000)
        ]
        self._learned = []

    def _text(self, words):
        return " ".join(self._chance.choices(self._words, k=words))

    def work_an_hour(self):
        home, hour = self._home, self._hour
        self._hour += 1
        chat = f"day-{hour // 24}"
        if hour % 24 == 0:
            homes.add_chat(home, chat, chat)
        homes.sql(
            home,
            "INSERT INTO messages (session_id, role, content, timestamp)"
            " VALUES (?, 'user', ?, 0), (?, 'assistant', ?, 0)",
            *(chat, self._text(20), chat, self._text(120)),
        )
        homes.write(home / "workspace/draft.bin", self._chance.randbytes(20_000))
        if hour % 12 == 0:
            self._learned = [*self._learned[-20:], self._text(12)]
            homes.set_memory(home, [*homes.MEMORY, *self._learned])
        if hour % 168 == 0:
            homes.add_skill(home, f"skill-{hour}", body=self._text(400))
            homes.write(home / f"cache/images/{hour}.png", self._chance.randbytes(200_000))
