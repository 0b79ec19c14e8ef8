"""The backup that builds a history for the first release's snapshots, struck at each step.

By default every write to the store is struck, and a seeded sample of the other steps. With
ARK_SOAK=1 every step is.
"""

import itertools
import random
import shutil

import pytest

from ark.errors import StoreError
from ark.history.choose import open_history
from ark.machine.machine import Machine
from ark.repository.model import HISTORY
from ark.store.folder import FolderStore
from tests.faults.faulty import KILLED, SOAK, run_forked
from tests.history.test_migration import ARCHIVE, as_rows, backup, lost_rows
from tests.released.unpacking import unpack
from tests.support.inprocess import call


def outline():
    """Return the open alerts, and each change but for the id of the migrating snapshot."""
    with Machine() as machine:
        history = open_history(machine)
        is_migrated = HISTORY in history.head.features
        changes = [
            (c.id if c.cause.by != "ark" else "", c.piece, c.verb, c.key, c.new_key, c.fate)
            for c in history.log.newest_first()
        ]
        return is_migrated, [alert.id for alert in history.open_alerts()], changes


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """Gives the installation's folder, and a function that checks it and then puts it back."""
    root, frozen = tmp_path / "root", tmp_path / "frozen"
    root.mkdir()
    said = unpack(ARCHIVE, root, monkeypatch)
    shutil.copytree(root / "ark", frozen)

    def reset():
        shutil.rmtree(root / "ark")
        shutil.copytree(frozen, root / "ark")

    def check():
        assert outline() in (before, after)
        assert backup()["new_alerts"] == []
        assert outline() == after
        assert lost_rows(said) == as_rows(said["lost"])
        call("verify")
        reset()

    before = outline()
    call("backup")
    after = outline()
    assert (before[0], after[0]) == (False, True)
    reset()
    return root, check


@pytest.mark.parametrize("is_stored", [False, True], ids=["refused", "answer lost"])
def test_a_store_that_breaks_off_at_any_write_leaves_the_migration_to_the_next_backup(
    trial, monkeypatch, is_stored
):
    real, (_, check) = FolderStore.put, trial
    for at in itertools.count(1):
        names = []

        def put(store, name, data, at=at, names=names):
            names.append(name)
            if len(names) < at or (is_stored and len(names) == at):
                real(store, name, data)
            if len(names) >= at:
                raise StoreError("The store broke off.")

        with monkeypatch.context() as patch:
            patch.setattr(FolderStore, "put", put)
            call("backup", code=None)
        if len(names) < at:
            break
        check()
    assert {name.partition("/")[0] for name in names} >= {"packs", "snapshots", "records"}


@pytest.mark.timeout(3600)
def test_a_fault_at_any_step_leaves_the_migration_to_the_next_backup(trial, record_property):
    root, check = trial
    _, _, steps = run_forked(["backup"], root)
    check()
    strikes = [(at, how) for at in range(1, steps + 1) for how in ("kill", "fail", "full")]
    strikes = strikes if SOAK else random.Random("migration").sample(strikes, 5)
    record_property("faults", len(strikes))
    for at, how in strikes:
        code, printed, _ = run_forked(["backup"], root, how=how, at=at)
        try:
            assert code in (0, 1, 3, KILLED)
            check()
        except AssertionError as error:
            error.add_note(f"The backup met a {how} at step {at} of {steps}: {printed}")
            raise
