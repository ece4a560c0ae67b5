"""The derivative of a root that a polyfill's own search has found."""

from typing import TypeVar

import numpy as np

from pyad.errors import UnsupportedError
from pyad.library.base.operands import refuse_unless
from pyad.library.implicit.roots import Root
from pyad.polyfills import Function, speculate_that

_T = TypeVar("_T")

# A search may stop some way short of its tolerance, as at a root of a badly scaled system.
_SLACK = 1e3
SUCCEEDS = "the search for a root succeeds"
_WAY_OUT = "Change the call, or move it into a function and give that a rule with @pyad.rule."


def exact_root(residual: Function, x: _T, tolerance: float) -> _T:
    """The root that `x` is within `tolerance` of, with its derivatives."""
    return _checked(residual, x, tolerance).exact()


def as_root(residual: Function, x: _T, tolerance: float, token: object = None) -> _T:
    """`x` as the search left it, with the derivatives of `exact_root`.

    With the `token` of a speculation, a search that has failed ends that, and is not refused.
    """
    root = _checked(residual, x, tolerance, token)
    residual(root.exact())  # What this stores outside itself has a derivative too.
    return root.as_found()


def _checked(residual: Function, x: object, tolerance: float, token: object = None) -> Root:
    root = Root(residual, x, rtol=_SLACK * 1e-12, atol=_SLACK * tolerance, solve="dense")
    if token:
        speculate_that(token, np.all(root.is_regular & root.is_near), SUCCEEDS)
    cause = "pyad can't follow a root at which the function has no finite, invertible derivative."
    refuse_unless(root.is_regular, UnsupportedError, cause, _WAY_OUT)
    cause = "pyad can't follow a search that ends at a jump, a pole or no root at all."
    refuse_unless(root.is_near, UnsupportedError, cause, _WAY_OUT)
    root.warn_unless_simple()
    return root


def with_arguments(function: Function, args: object) -> Function:
    """`function` with SciPy's `args` after its own. Anything but a tuple is one argument."""
    rest = args if isinstance(args, tuple) else (args,)
    return lambda *own: function(*own, *rest)
