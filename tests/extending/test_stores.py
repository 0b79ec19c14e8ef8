"""A new kind of store is one module."""

import shutil

from tests.support import homes


def test_a_store_that_is_one_module_serves_from_push_to_recovery(extended, scratch, tmp_path):
    extended.env |= {"SHELVES": tmp_path, "ARK_PASSPHRASE": "dummy"}
    home = homes.make_home(scratch.home, profile=False)
    extended("remote", "add", "attic", "shelf://attic/")
    extended("backup")
    assert any((tmp_path / "attic/snapshots").iterdir())
    status = extended("status", "--json").json
    assert (status["offsite"], status["remotes"][0]["url"]) == (True, "shelf://attic")
    extended("prune", "--remote", "attic")

    shutil.rmtree(home), shutil.rmtree(scratch.ark_dir)
    extended("recover", "shelf://attic", "--yes")
    assert homes.get_memory(home) == homes.MEMORY
