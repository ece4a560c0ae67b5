"""Plain Python that the recorder follows in place of library code that needs real numbers.

    pyad.gradient(lambda p: brentq(lambda x: x * x - p, 0, 9), 4.0)  # `scalar_roots.brentq` runs

Polyfills use NumPy, pyad's public functions and a few primitives, so their loops are staged like a
user's. They are typed as if nothing were traced. To add one, name it in its module's `__all__`.
Reading order: `root_derivatives`, `scalar_roots`, `vector_roots`, `searches`; `probes`, `kronrod`,
`edges`, `quadrature`; `trajectories`, `runge_kutta`, `radau`, `stepping`, `solutions`, `events`,
`integrations`, `initial_values`, `ode_classes`. `averages`, `distributions`, `draws` and
`polynomials` each stand alone.
"""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.int_]
Reals: TypeAlias = float | Floats
Truth: TypeAlias = bool | np.bool_
Rates: TypeAlias = Callable[[float, Floats], Floats]
Function: TypeAlias = Callable[..., Any]

EPSILON = float(np.finfo(float).eps)
FOLDER = os.path.dirname(__file__) + os.sep

# By public package, the modules here whose `__all__` names some of its callables.
_MODULES = {
    "numpy": ["polynomials"],
    "numpy.polynomial": ["polynomials"],
    "scipy.integrate": ["initial_values", "ode_classes", "quadrature"],
    "scipy.optimize": [
        "scalar_roots",
        "vector_roots",
        "searches.roots",
        "searches.optimisers",
        "searches.fits",
    ],
    "scipy.optimize.elementwise": ["searches.elementwise"],
    "scipy.stats": ["distributions"],
    "statistics": ["averages"],
}


class CannotPolyfill(Exception):
    """A polyfill can't give what the original would. Its text ends "pyad can't follow ..."."""


class Result(SimpleNamespace):
    """A solver's result. Like SciPy's, its fields are both attributes and items."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @classmethod
    def outside(cls, attributes: dict[str, Any]) -> object:
        """What code outside the recording gets for one, given the plain values of `vars` of it."""
        return cls(**attributes)


def polyfill_for(function: object) -> Function | None:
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


def polyfilled_class(method: object) -> type | None:
    """The class of a method's object, if its polyfill can take over only from its creation."""
    integrate, kind = sys.modules.get("scipy.integrate"), type(getattr(method, "__self__", None))
    return kind if integrate and kind in (integrate.ode, integrate.complex_ode) else None


def as_solver(function: Function, *args: object) -> Any:
    """`function(*args)`, as a polyfill's own work, where the user calls a method of a polyfill."""
    return function(*args)


def stacked(items: Sequence[Any]) -> Any:
    """`np.array(items)`. In a recording, the number of items may change from call to call."""
    return np.array(items)


def speculate() -> object | None:
    """A token for the user's present call, or None once `speculation_failed` has been given it."""
    return None


def speculation_failed(token: object) -> None:
    """Record again, so that the polyfill which got `token` can take its more general way."""


def speculate_that(token: object, condition: Truth, assumption: str) -> None:
    """As `speculation_failed`, in any run where `condition` is false."""
