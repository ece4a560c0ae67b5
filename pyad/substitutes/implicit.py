"""The derivative of a root, by the implicit function theorem."""

from collections.abc import Callable
from typing import Any

import numpy as np

import pyad
from pyad.substitutes import CannotSubstitute

ORDERS = 4
"""Derivatives of a root are exact up to this order: a Hessian inside a Hessian."""

# A search may stop some way short of its tolerance, as at a root of a badly scaled system.
_SLACK = 1e3


def as_root(residual: Callable[[Any], Any], x: Any, tolerance: Any) -> Any:
    """The vector `x`, which is within `tolerance` of a root, with the derivatives of that root.

    Each step of the chord method makes one more order exact. It subtracts only the derivative part
    of the residual, whose value is zero, so `x` itself stays as the search left it.
    """
    x = pyad.stop_gradient(x)
    slopes = pyad.stop_gradient(pyad.jacobian(residual, x, outputs="return"))
    if not np.isfinite(slopes).all() or np.linalg.slogdet(slopes)[0] == 0:
        raise CannotSubstitute("a root at which the function has no finite, invertible derivative")
    inverse = np.linalg.inv(slopes)
    for _ in range(ORDERS):
        step = inverse @ residual(x.copy())
        held = pyad.stop_gradient(step)
        if not np.abs(held).max() <= _SLACK * (tolerance + 1e-12 * np.abs(x).max()):
            raise CannotSubstitute("a search that ends at a jump, a pole or no root at all")
        x = x - (step - held)
    return x


def as_scalar_root(residual: Callable[[Any], Any], x: Any, tolerance: Any) -> Any:
    """As `as_root`, for a function of one number."""
    return as_root(lambda v: np.reshape(residual(v[0]), 1), np.array([x], float), tolerance)[0]


def with_arguments(function: Callable[..., Any], args: Any) -> Callable[..., Any]:
    """`function` with SciPy's `args` after its own. Anything but a tuple is one argument."""
    rest = args if isinstance(args, tuple) else (args,)
    return lambda *own: function(*own, *rest)
