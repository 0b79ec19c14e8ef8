"""A real file system that folds letter case and Unicode forms, as macOS's does by default.

It is a FUSE view of an ordinary folder. Names keep the spelling that they were made with.
"""

import os
import subprocess
import sys
import time
import unicodedata
from contextlib import contextmanager

import pytest

_STAT = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size", "st_ino", "st_blocks")
_SPACE = ("f_bavail", "f_bfree", "f_blocks", "f_bsize", "f_frsize", "f_namemax")


def fold(name):
    return unicodedata.normalize("NFD", name).casefold()


class Folding:
    use_ns = True

    def __init__(self, root):
        self.root = root

    def _real(self, path):
        real = self.root
        for name in filter(None, path.split("/")):
            if not os.path.lexists(f"{real}/{name}"):
                name = next((n for n in os.listdir(real) if fold(n) == fold(name)), name)
            real = f"{real}/{name}"
        return real

    def getattr(self, path, fh=None):
        stat = os.fstat(fh) if fh else os.lstat(self._real(path))
        times = {f"st_{t}time": getattr(stat, f"st_{t}time_ns") for t in "amc"}
        return {name: getattr(stat, name) for name in _STAT} | times

    def statfs(self, path):
        return {name: getattr(os.statvfs(self.root), name) for name in _SPACE}

    def readdir(self, path, fh):
        names = ".", "..", *os.listdir(real := self._real(path))
        stats = ((name, os.lstat(f"{real}/{name}")) for name in names)
        return [(name, {"st_mode": s.st_mode, "st_ino": s.st_ino}, 0) for name, s in stats]

    def rename(self, old, new):
        source, target = self._real(old), self._real(new)
        respelled = f"{os.path.dirname(target)}/{os.path.basename(new)}"
        os.rename(source, respelled if source == target else target)

    def create(self, path, mode, flags):
        return os.open(self._real(path), os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)

    def open(self, path, flags):
        return os.open(self._real(path), flags & (os.O_ACCMODE | os.O_TRUNC))

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def truncate(self, path, length, fh=None):
        os.truncate(self._real(path), length)

    def release(self, path, fh):
        os.close(fh)

    def utimens(self, path, times=None):
        os.utime(self._real(path), ns=times or (time.time_ns(),) * 2, follow_symlinks=False)

    def chmod(self, path, mode):
        os.chmod(self._real(path), mode)

    def chown(self, path, uid, gid):
        os.lchown(self._real(path), uid, gid)

    def mkdir(self, path, mode):
        os.mkdir(self._real(path), mode)

    def rmdir(self, path):
        os.rmdir(self._real(path))

    def unlink(self, path):
        os.unlink(self._real(path))

    def symlink(self, path, target):
        os.symlink(target, self._real(path))

    def readlink(self, path):
        return os.readlink(self._real(path))


@contextmanager
def mounted(folder):
    """Yields an empty folder on such a file system. Skips the test where none can be mounted."""
    (backing := folder / "backing").mkdir()
    (point := folder / "folding").mkdir()
    command = [sys.executable, "-P", __file__, backing, point]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            while not os.path.ismount(point):
                if server.poll() is not None:
                    pytest.skip(f"this system mounts no FUSE: {server.stderr.read()[-200:]}")
                time.sleep(0.02)
            yield point
        finally:
            server.terminate()  # libfuse unmounts on this signal


if __name__ == "__main__":
    import logging

    import mfusepy

    logging.disable()  # a missing file is no news
    os.umask(0)
    # The kernel takes two spellings for two files, so it must cache neither names nor sizes.
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    options = {"foreground": True, "nothreads": True, "use_ino": True, **uncached}
    mfusepy.FUSE(Folding(sys.argv[1]), sys.argv[2], **options)
