"""Hermes loads this file outside any package, so it loads the plugin's package itself."""

import importlib
import importlib.util
import sys
from pathlib import Path

_NAME = "hermes_dashboard_plugin_ark_package"
_spec = importlib.util.spec_from_file_location(_NAME, Path(__file__).parent.parent / "__init__.py")
assert _spec and _spec.loader
sys.modules[_NAME] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_NAME])

router = importlib.import_module(f"{_NAME}.routes").router
