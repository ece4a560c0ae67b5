"""Plain Python that the recorder follows in place of library code that needs real numbers.

SciPy's solvers and distributions, random generators and `statistics` can't run on tracers. Once one
of them meets differentiated data, the recorder calls its counterpart here instead.
The modules are written as a user would write them, on NumPy and pyad's public functions, so their
loops are staged like any other. The solvers also use a few primitives, such as `trace_once` and
`with_derivative`. To add a function, name it in its module's `__all__`.
"""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

FOLDER = os.path.dirname(__file__) + os.sep

# By public package, the modules here whose `__all__` names some of its callables.
_MODULES = {
    "numpy": ["polynomials"],
    "numpy.polynomial": ["polynomials"],
    "scipy.integrate": ["initial_values", "quadrature"],
    "scipy.optimize": ["scalar_roots", "vector_roots"],
    "scipy.stats": ["distributions"],
    "statistics": ["averages"],
}


class CannotPolyfill(Exception):
    """A polyfill can't give what the original would. Its text ends "pyad can't follow ..."."""


class Result(SimpleNamespace):
    """What a solver gives. Like SciPy's, its fields are both attributes and items."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def polyfill_for(function: Any) -> Callable[..., Any] | None:
    """What may take the place of a library's function, class or distribution's method."""
    name = getattr(function, "__name__", "")
    owner = getattr(function, "__self__", function)
    if type(owner).__module__.startswith("scipy.stats."):
        distributions = importlib.import_module(f"{__name__}.distributions")
        return distributions.polyfill_for_method(owner, name or "__call__")
    for package, modules in _MODULES.items():
        if getattr(sys.modules.get(package), "__dict__", {}).get(name) is function:
            for here in modules:
                module = importlib.import_module(f"{__name__}.{here}")
                if name in module.__all__:
                    return getattr(module, name)
    return None


def stacked(items: Sequence[Any]) -> Any:
    """`np.array(items)`. In a recording, the number of items may change from call to call."""
    return np.array(items)
