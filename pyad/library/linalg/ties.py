"""Eigenvalues and singular values that are equal up to rounding.

The vectors of such values are arbitrary within the space that they span, and have no derivative.
The rules move that space as they should, and leave out any turning within it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.custom_calls import with_rules
from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.elementwise import stop_gradient
from pyad.library.numpy.creation import zeros_like
from pyad.library.numpy.diagonals import eye

_WAY_OUT = "Break the tie, or use a function of the whole matrix, such as `scipy.linalg.expm`."


def rounding(dtype: Any) -> float:
    """The relative error of a factorisation, which works in double precision, and of its input."""
    return max(1024 * float(np.finfo(float).eps), 8 * float(np.finfo(dtype).eps))


def resolution(values: Any) -> Any:
    """The distance under which two of these values can't be told apart."""
    return rounding(values.dtype) * abs(values).max(-1, keepdims=True, initial=0)


def gaps_between(values: Any) -> Any:
    return values[..., None, :] - values[..., None]


def are_equal(values: Any) -> Any:
    return abs(gaps_between(values)) <= resolution(values)[..., None]


def is_tied(values: Any) -> Any:
    return (are_equal(values) & ~eye(values.shape[-1], dtype=bool)).any(-1)


def over(top: Any, bottom: Any, values: Any) -> Any:
    """The matrix `top / bottom`, but zero where `bottom` is under the resolution of `values`."""
    is_zero = abs(bottom) <= resolution(values)[..., None]
    return np.where(is_zero, 0, top / np.where(is_zero, 1, bottom))


def over_gaps(top: Any, values: Any) -> Any:
    """`top[i, j] / (values[j] - values[i])`, but zero for equal values."""
    return over(top, gaps_between(values), values)


def arbitrary(vectors: Any, tied: Any, kind: str) -> Any:
    """The columns `vectors`, with a warning on the derivative of those that are `tied`."""
    cause = f"The vectors of {kind} that are equal up to rounding have no derivative."
    return with_warning(vectors, tied[..., None, :], cause, _WAY_OUT)


def to_first_order(vectors: Any, tied: Any, kind: str) -> Any:
    """As `arbitrary`, for the rule of the values, where it is about second derivatives."""
    cause = f"The second derivative of {kind} that are equal up to rounding is not reliable."
    return with_warning(vectors, tied[..., None, :], cause, _WAY_OUT)


def held(values: Any, tied: Any) -> Any:
    """`values`, for the rule of the vectors, which leaves tied ones' change to `remainder`."""
    return np.where(tied, stop_gradient(values), values)


def remainder(difference: Any, tied: Any) -> Any:
    """Zeros, with the derivative of the `difference` between a matrix and its factors' product.

    It holds the change that the rules leave out. Their second derivatives need it, even for vectors
    that are not tied. One correction for it is not enough for third derivatives.
    """

    def rule(difference: Any, has_ties: Any, zeros: Any, change: Any) -> Any:
        cause = "A third derivative of vectors is not reliable where any two values are equal."
        return with_warning(change, has_ties, cause, _WAY_OUT)

    inputs = [difference, tied.any(-1)[..., None, None]]
    return with_rules("remainder", lambda x, _: zeros_like(x), inputs, rule, rule)[0]
