import compileall
import shutil
from pathlib import Path

import pytest

from tests.support.programs import ROOT


@pytest.fixture(scope="session")
def _extended_package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "ark", folder / "ark")
    shutil.copy(Path(__file__).with_name("toy_kind.py"), folder / "ark/hermes/kinds/recipes.py")
    shutil.copy(Path(__file__).with_name("toy_store.py"), folder / "ark/store/shelf.py")
    compileall.compile_dir(folder, quiet=1)
    return folder


@pytest.fixture
def extended(ark, _extended_package):
    """Runs a copy of Ark that has gained the two toy modules, and no other edit."""
    ark.env["PYTHONPATH"] = _extended_package
    return ark
