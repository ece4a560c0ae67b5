"""The derivative of a root, by the implicit function theorem."""

import numpy as np

import pyad
from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.elementwise import with_derivative
from pyad.polyfills import CannotPolyfill, Floats, Function

ORDERS = 4
"""Derivatives of a root are exact up to this order: a Hessian inside a Hessian."""

# A search may stop some way short of its tolerance, as at a root of a badly scaled system.
_SLACK = 1e3
_MOST_REFINEMENTS = 12
_REFINED = 1e-10


def exact_root(residual: Function, x: Floats, tolerance: float) -> Floats:
    """The root that the vector `x` is within `tolerance` of, with its derivatives.

    Newton's method takes `x` the rest of the way, as a loose search would give loose derivatives.
    Each step of the chord method then makes one more order exact. It subtracts only the derivative
    part of the residual, whose value is zero.
    """
    x, inverse, is_singular = pyad.stop_gradient(x), np.zeros((len(x), len(x))), False
    last_length = np.float64(np.inf)
    for refinement in range(_MOST_REFINEMENTS):
        slopes = pyad.stop_gradient(pyad.jacobian(residual, x, outputs="return"))
        if not np.isfinite(slopes).all() or np.linalg.slogdet(slopes)[0] == 0:
            raise CannotPolyfill(
                "a root at which the function has no finite, invertible derivative"
            )
        value = pyad.stop_gradient(residual(x.copy()))
        chord_step = inverse @ value
        inverse[:] = np.linalg.inv(slopes)
        step = inverse @ value
        length, size = np.abs(step).max(), np.abs(x).max()
        if refinement == 0 and not length <= _SLACK * (tolerance + 1e-12 * size):
            raise CannotPolyfill("a search that ends at a jump, a pole or no root at all")
        # Towards a multiple root the slope keeps falling, by half or more with each step.
        is_singular = refinement > 1 and np.abs(step - chord_step).max() > length / 4
        if (
            np.abs(step) <= _REFINED * np.abs(x) + 1e-15 * size
        ).all() or length > 0.9 * last_length:
            break
        x -= step
        last_length = length
    for _ in range(ORDERS):
        x = x - with_derivative(0.0, inverse @ residual(x.copy()))
    return with_warning(
        x,
        is_singular,
        "The function's derivative vanishes or jumps at this root, which has no derivative then.",
        "Move away from the multiple root, or divide out the repeated factor.",
    )


def as_root(residual: Function, x: Floats, tolerance: float) -> Floats:
    """`x` as the search left it, with the derivatives of `exact_root`."""
    return with_derivative(x, exact_root(residual, x, tolerance))


def as_scalar_root(residual: Function, x: float, tolerance: float) -> float:
    """As `as_root`, for a function of one number."""
    return as_root(lambda v: np.reshape(residual(v[0]), 1), np.array([x], float), tolerance)[0]


def with_arguments(function: Function, args: object) -> Function:
    """`function` with SciPy's `args` after its own. Anything but a tuple is one argument."""
    rest = args if isinstance(args, tuple) else (args,)
    return lambda *own: function(*own, *rest)
