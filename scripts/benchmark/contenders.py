"""The programs that are compared. Each runs as a whole process, with its default settings."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support import programs, s3

TIMED = Path(__file__).with_name("timed.py")
PASSPHRASE = "dummy benchmark passphrase"
MEMORY_FILE = "memories/MEMORY.md"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Tool:
    """One program with one repository: in `folder`, or in `bucket` if there is one."""

    is_exact = True  # Its state.db comes back byte for byte.

    def __init__(self, folder, home, bucket=None):
        self.folder, self.home, self.bucket = folder, home, bucket
        self.repository = folder / "repository"
        self.output = ""
        folder.mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "HERMES_HOME": str(home),
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def run(self, *words, cwd=None, env=None, typed=""):
        report = self.folder / "cost"
        done = subprocess.run(
            [sys.executable, "-SI", TIMED, report, self.program, *words],
            env=self.env | (env or {}),
            cwd=cwd or self.folder,
            input=typed,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{self.program} {words} failed:\n{done.stdout}{done.stderr}")
        self.output = done.stdout
        return Cost(*map(float, report.read_text().split()))

    def stored_bytes(self):
        if not self.bucket:
            return size_of(self.repository)
        pages = self.bucket.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket.name
        )
        return sum(entry["Size"] for page in pages for entry in page.get("Contents", ()))

    def remove(self):
        shutil.rmtree(self.folder)
        for key in self.bucket.keys() if self.bucket else ():
            self.bucket.remove(key)


class Ark(Tool):
    program = Path(sys.executable).with_name("ark")

    def __init__(self, folder, home, bucket=None, search_index=None):
        super().__init__(folder, home, bucket)
        self.ark_dir, self.is_exact = folder / "ark", search_index == "store"
        self.env |= {
            "ARK_DIR": str(self.ark_dir),
            "ARK_REPOSITORY": bucket.url if bucket else str(self.repository),
            **({"ARK_SEARCH_INDEX": search_index} if search_index else {}),
            **(bucket.env if bucket else {}),
        }

    def init(self):
        self.run("init", env={"ARK_PASSPHRASE": PASSPHRASE})
        return self

    def backup(self):
        return self.run("backup")

    def restore(self, target):
        return self.run("restore", "all", "latest", "--target", target)

    def restore_memory(self):
        """The real thing: a plan, a safety snapshot, and a merge into the live file."""
        live = self.home / MEMORY_FILE
        before = live.read_bytes()
        live.write_text("")
        cost = self.run("restore", "memory", "--yes")
        if live.read_bytes() != before:
            sys.exit("Ark did not bring the memory back.")
        return cost

    def list_snapshots(self, *, key_file):
        keys, aside = self.ark_dir / "keys", self.folder / "keys-aside"
        if key_file:
            return self.run("list")
        keys.rename(aside)
        cost = self.run("list", env={"ARK_PASSPHRASE": PASSPHRASE})
        shutil.rmtree(keys, ignore_errors=True)
        aside.rename(keys)
        return cost


class Restic(Tool):
    program = programs.find("restic")

    def __init__(self, folder, home, bucket=None):
        super().__init__(folder, home, bucket)
        self.env |= {"RESTIC_PASSWORD": PASSPHRASE, "RESTIC_REPOSITORY": str(self.repository)}
        if bucket:
            self.env |= {
                "RESTIC_REPOSITORY": f"s3:{bucket.endpoint}/{bucket.name}",
                "AWS_ACCESS_KEY_ID": bucket.key,
                "AWS_SECRET_ACCESS_KEY": bucket.secret,
                "AWS_DEFAULT_REGION": s3.REGION,
            }

    def init(self):
        self.run("init")
        return self

    def backup(self):
        return self.run("backup", ".", cwd=self.home)

    def restore(self, target):
        return self.run("restore", "latest", "--target", target)

    def restore_memory(self):
        target = self.folder / "one-file"
        cost = self.run("restore", "latest", "--include", f"/{MEMORY_FILE}", "--target", target)
        if (target / MEMORY_FILE).read_bytes() != (self.home / MEMORY_FILE).read_bytes():
            sys.exit("restic did not bring the memory back.")
        return cost


class Borg(Tool):
    program = programs.find("borg")
    archives = 0

    def init(self):
        self.env |= {"BORG_PASSPHRASE": PASSPHRASE, "BORG_REPO": str(self.repository)}
        self.run("init", "--encryption", "repokey-blake2")
        return self

    def backup(self):
        self.archives += 1
        return self.run("create", "-C", "zstd,3", f"::a{self.archives}", ".", cwd=self.home)

    def restore(self, target):
        target.mkdir()
        return self.run("extract", f"::a{self.archives}", cwd=target)


class Litestream(Tool):
    """It saves state.db alone, from its log, and does not encrypt."""

    program = programs.find("litestream")

    def backup(self):
        return self.run("replicate", "-once", self.home / "state.db", self.repository.as_uri())

    def restore(self, target):
        target.mkdir()
        return self.run("restore", "-o", target / "state.db", self.repository.as_uri())

    @contextmanager
    def following(self):
        """Run it as it is meant to run: all the time. It copies the log once a second."""
        command = [self.program, "replicate", self.home / "state.db", self.repository.as_uri()]
        log = self.folder / "log"
        with programs.serving(command, env=self.env, log=log, ready=list, grace_seconds=30):
            time.sleep(3)
            yield
            time.sleep(3)


class HermesZip(Tool):
    def __init__(self, folder, home, venv):
        super().__init__(folder, home)
        self.program = venv / "bin/hermes"
        self.env["HERMES_DISABLE_LAZY_INSTALLS"] = "1"
        self.repository.mkdir()

    def backup(self):
        return self.run("backup", "-o", self.repository / "backup.zip")

    def restore(self, target):
        archive = self.repository / "backup.zip"
        return self.run("import", "--force", archive, env={"HERMES_HOME": str(target)})
