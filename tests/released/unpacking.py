"""Puts an installation that a release wrote into a test's folder."""

import json
import tarfile
import time

from blake3 import blake3

from ark.prune import preconditions
from tests.released import record


def unpack(path, folder, monkeypatch, written_in=None):
    """Set the clock to an hour after the release wrote it. Return the archive's said.json, if any.

    `written_in` is the folder that the release used, where said.json does not name it.
    """
    for name, value in record.environment(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("ARK_PASSPHRASE")  # The key file must open it.
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="tar")
        shift = max(member.mtime for member in archive) + 3600 - time.time()
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + shift)
    # A prune refuses to run when the store's clock disagrees with the machine's.
    monkeypatch.setattr(preconditions, "store_time", lambda store: time.time())
    said = {} if written_in else json.loads((folder / "said.json").read_text())
    old, state = written_in or said["folder"], folder / "ark/state"
    known = json.loads((state / "repositories.json").read_text())["repositories"]
    for address, held in known.items():
        places = address, address.replace(old, str(folder))
        before, after = (blake3(f"{place} {held}".encode()).hexdigest(8) for place in places)
        for file in state.glob(f"*-{before}.json"):
            file.rename(file.with_name(file.name.replace(before, after)))
    for file in (*state.glob("*.json"), *folder.glob("ark/config.toml")):
        file.write_text(file.read_text().replace(old, str(folder)))
    return said
