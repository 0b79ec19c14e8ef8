"""Saves a file over and over as Hermes 0.19 does on Windows, until the file `stop` appears.

Arguments: the file, its lock file or "-", and `stop`. It prints the saves made and those refused.
"""

import msvcrt
import os
import sys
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


def main(path, lock_file, stop):
    content, draft = Path(path).read_bytes(), Path(stop).with_name("draft")
    saves = refused = 0
    while not os.path.exists(stop):
        with nullcontext() if lock_file == "-" else locked(lock_file):
            draft.write_bytes(content)
            try:
                os.replace(draft, path)
            except PermissionError:
                refused += 1
        if not saves:
            print("started", flush=True)
        saves += 1
        time.sleep(0.001)
    print(saves, refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
