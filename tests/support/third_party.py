"""What other programs keep in a home: git repositories, and databases with live logs."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.support.homes import write
from tests.support.programs import require


def git(folder, *arguments):
    settings = ("user.name=Sam", "user.email=sam@example.com", "maintenance.auto=false")
    options = [word for setting in settings for word in ("-c", setting)]
    command = [require("git"), "-C", folder, *options, *arguments]
    env = os.environ | {"GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def commit(folder, text):
    """Commit that text as notes.txt, in a repository that is made if there is none."""
    write(folder / "notes.txt", text)
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    git(folder, "add", "notes.txt")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", text)


def commits(folder):
    """The messages, newest first, of a repository that git finds sound."""
    git(folder, "fsck", "--full")
    return git(folder, "log", "--format=%s").splitlines()


class App:
    """A program that keeps its database open, with all its commits in the write-ahead log."""

    CODE = """if True:
        import sqlite3, sys
        held = sqlite3.connect(sys.argv[1], isolation_level=None)
        held.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS t (v)")
        for script in sys.stdin:
            held.executescript(script)
            print(flush=True)
    """

    def __init__(self, path):
        self.path, self.process = path, None

    def run(self, script):
        if self.process is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            command = [sys.executable, "-I", "-S", "-c", self.CODE, self.path]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(command, **pipes, text=True)
        print(script, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "\n"

    def kill(self):
        """Its log stays behind."""
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None


def rows(path):
    """The values in table t, read without a checkpoint."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [value for (value,) in database.execute("SELECT v FROM t")]
