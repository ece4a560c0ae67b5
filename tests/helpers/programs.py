"""The whole programs in `tests/programs`, by name."""

import importlib.util
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "programs"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py") if not path.stem.startswith("test_"))


def load(name):
    """The program's `Case`."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, FOLDER / f"{name}.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name].CASE
