"""Saves a file over and over as Hermes 0.19 does on Windows, until the file `stop` appears.

Arguments: the file, its lock file or "-", `stop`, and the seconds between two saves. It prints the
saves made and those refused.
"""

import msvcrt
import os
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path


@contextmanager
def locked(path):
    with open(path, "a+") as lock:
        lock.seek(0)
        while True:  # Hermes tries once a second, which would leave few saves to meet a backup.
            with suppress(PermissionError):
                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
                break
            time.sleep(0.001)
        try:
            yield
        finally:
            msvcrt.locking(lock.fileno(), msvcrt.LK_UNLCK, 1)


def save(path, content):
    """Return whether Windows allowed it."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.stem}_", suffix=".tmp")
    with open(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
    try:
        os.replace(draft, path)
    except PermissionError:
        os.unlink(draft)
        return False
    return True


def main(path, lock_file, stop, pause_seconds):
    content = Path(path).read_bytes()
    saves = refused = 0
    while not os.path.exists(stop):
        with nullcontext() if lock_file == "-" else locked(lock_file):
            refused += not save(Path(path), content)
        if not saves:
            print("started", flush=True)
        saves += 1
        time.sleep(float(pause_seconds))
    print(saves, refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
