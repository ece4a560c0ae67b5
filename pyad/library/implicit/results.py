"""The fields of a search's result: each gets its derivative, or warns, or refuses one."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.custom_calls import without_derivative
from pyad.library.base.elementwise import with_derivative
from pyad.library.base.operands import as_static
from pyad.library.implicit.packing import has_floats
from pyad.library.implicit.roots import Root
from pyad.library.implicit.scipy_calls import Text
from pyad.support.pytree import map_leaves, rebuild
from pyad.tracing.scalars import Scalar
from pyad.tracing.subfunctions import as_type
from pyad.tracing.tracer import Tracer

# How far from the solution a search may stop, if SciPy calls it a success and if it does not. An
# optimiser often reports a loss of precision at a point that is as good as any.
_AFTER_SUCCESS, _AFTER_FAILURE = 1e-2, 1e-5


def tolerances(succeeded: Any = True) -> dict[str, Any]:
    """The options of a `Root` for the point at which a search has stopped."""
    allowed = np.where(succeeded, _AFTER_SUCCESS, _AFTER_FAILURE)
    return {"rtol": allowed, "atol": allowed}


def judged(name: str, root: Root) -> Any:
    """The exact root. Its derivative warns if the search did not come near one that has any."""
    root.warn(
        ~(root.is_regular & root.is_near & root.is_simple),
        f"`{name}` has not converged, or has stopped where the equations of its solution are "
        "singular or not smooth.",
        "Check its result, tighten its tolerances, or remove unknowns that it leaves free.",
    )
    return root.exact()


def derived(name: str, fields: Any, sources: tuple[Any, ...], exact: dict[Any, Any]) -> Any:
    """SciPy's `fields`, a dict or a tuple, with the derivatives of those in `exact`.

    The other floats depend on the course of the search, and refuse a derivative from `sources`.
    Strings are looked up, but for those directly in a dict.
    """
    made = {}
    for key, value in fields.items() if isinstance(fields, dict) else enumerate(fields):
        if key in exact:
            made[key] = exact[key] if value is None else with_derivative_of(value, exact[key])
        elif isinstance(fields, tuple) and isinstance(value, Text):
            made[key] = text_of(value)
        elif isinstance(value, dict):
            inner = derived(name, value, sources, exact)
            made[key] = {own: text_of(member) for own, member in inner.items()}
        else:
            label = f"{name}(...).{key}" if isinstance(key, str) else f"{name}(...)[{key}]"
            made[key] = _underived(label, value, sources)
    return made if isinstance(fields, dict) else rebuild(fields, made.items())


def with_derivative_of(value: Any, exact: Any) -> Any:
    """`value`, of its own type and shape, with the derivative of `exact`."""
    found = with_derivative(value, as_static(exact).reshape(np.shape(value)))
    return _as_type_of(value, as_static(found, value.dtype))


def text_of(value: Any) -> Any:
    return str(value) if isinstance(value, Text) else value


def _underived(name: str, value: Any, sources: tuple[Any, ...]) -> Any:
    """A copy through a call with no rule, which the core refuses if a derivative reaches it."""

    def refusing(leaf: Any) -> Any:
        if not (isinstance(leaf, Tracer) and has_floats(leaf)):
            return leaf
        return _as_type_of(leaf, without_derivative(name, leaf, *sources))

    return map_leaves(value, refusing)


def _as_type_of(like: Any, array: Any) -> Any:
    return as_type(array, like.pytype if isinstance(like, Scalar) else np.ndarray)
