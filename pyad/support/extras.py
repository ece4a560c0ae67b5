"""The optional libraries, which are imported only when they are needed."""

import importlib
from types import ModuleType

_LIBRARIES = {"scipy": "SciPy", "torch": "PyTorch", "jax": "JAX"}


def require(module: str, needed_by: str) -> ModuleType:
    """Import `module`, or else raise an `ImportError` that names what to install."""
    package = module.partition(".")[0]
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"{needed_by} needs {_LIBRARIES[package]}. Install it with: pip install {package}",
            name=package,
        ) from error
    return importlib.import_module(module)
