"""Support for third-party packages, loaded once the user's program has imported them.

A plug-in is a module that adds to the hooks here when it is imported. Whoever reads a hook calls
`load` first, and so needs no import of the plug-in itself.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from pyad.support.ownership import is_known_package

PLUGINS = {
    "mpi4py.MPI": "pyad.mpi.plugin",
    "numba": "pyad.record.numba.calls",
    "pandas": "pyad.record.labelled.for_pandas",
    "xarray": "pyad.record.labelled.for_xarray",
}
"""By a third-party module, the plug-in for it."""
_PACKAGES = {module.partition(".")[0] for module in PLUGINS}

CALL_RESOLVERS: dict[str, Callable[..., Callable[..., object] | None]] = {}
"""By a package, `resolve(context, function, is_dropped)` for its callables.

It gives what to call in place of `function` while recording, or None to leave it to `trace_rules`.
"""

VALUE_WRAPPERS: dict[type, Callable[..., Any]] = {}
"""By an exact type, `wrap(context, value, is_external)`, which gives what `f` gets for a value."""

OUTPUT_HOOKS: list[Callable[..., object]] = []
"""Each `hook(context, returned, wrt)` gives the value to record in place of what `f` returned."""

CALL_SCOPES: dict[str, Callable[..., Any]] = {}
"""By a package, `make(peers, args, is_preparing)`, which gives a `pyad.call.run.peers.Scope`."""


def _is_imported(module: str) -> bool:
    return bool(sys.modules.get(module)) and is_known_package(module.partition(".")[0])


def load(package: str = "") -> None:
    """Import the plug-ins of the packages that are in use, or only that of `package`."""
    for module, plugin in PLUGINS.items():
        if package in ("", module.partition(".")[0]) and _is_imported(module):
            importlib.import_module(plugin)


@functools.lru_cache(maxsize=4096)
def load_for(kind: type) -> None:
    """Import the plug-in of the package that defines a class, if it has one."""
    if (package := str(kind.__module__).partition(".")[0]) in _PACKAGES:
        load(package)


def value_wrapper(kind: type) -> Callable[..., Any] | None:
    """The entry of `VALUE_WRAPPERS` for `kind`, once its plug-in is loaded."""
    load_for(kind)
    return VALUE_WRAPPERS.get(kind)


def call_resolver(package: str) -> Callable[..., Callable[..., object] | None] | None:
    """The entry of `CALL_RESOLVERS` for `package`, once its plug-in is loaded."""
    if package in _PACKAGES and package not in CALL_RESOLVERS:
        load(package)
    return CALL_RESOLVERS.get(package)
