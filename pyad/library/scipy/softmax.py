"""`logsumexp`, `softmax` and `log_softmax`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from pyad.library.base.elementwise import choose_where, stop_gradient, times_partial
from pyad.library.base.operands import as_array, inexact, operand, promoted, some_axes
from pyad.library.numpy.reductions import finish
from pyad.library.numpy.shaping import broadcast_arrays
from pyad.tracing.registry import implements


def _peak(x: Any, axis: Any) -> Any:
    """What to subtract from `x` so that its exponential can't overflow."""
    return stop_gradient(operand(x.max(axis, keepdims=True, initial=-math.inf)))


def _finite(peak: Any) -> Any:
    return choose_where(np.isfinite(peak), peak, 0)


@implements(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    dtype = inexact(promoted(*(operand(value) for value in (a, b) if value is not None)))
    x: Any = np.atleast_1d(as_array(a, dtype))
    if b is not None:
        x, b = broadcast_arrays(x, as_array(b, dtype))
    peak = _finite(_peak(x.real if b is None else choose_where(b == 0, -math.inf, x.real), axis))
    terms = np.exp(x - peak)
    if b is not None:  # a zero weight hides even a NaN, and still has its derivative
        terms = choose_where(b == 0, times_partial(b, terms), b * terms)
    is_peak = x.real == peak
    head: Any = choose_where(is_peak, terms, 0)
    rest: Any = choose_where(is_peak, 0, terms)
    head, rest = head.sum(axis), rest.sum(axis)
    total = head + rest
    # What the sum rounds away is all of a result that is near zero.
    lost: Any = stop_gradient(operand((rest - (total - head)) / total))
    logarithm = np.log(abs(total)) if return_sign else np.log(total)
    axes = some_axes(axis, x.ndim)
    value = logarithm + _finite(lost.real if return_sign else lost) + peak.squeeze(axes)
    value = finish(value, axes, keepdims, None)
    return (value, finish(np.sign(total), axes, keepdims, None)) if return_sign else value


@implements(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x, inexact(operand(x).dtype))
    shifted = x - _finite(_peak(x, axis))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements(special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x, inexact(operand(x).dtype))
    weights = np.exp(x - _peak(x, axis))
    return weights / weights.sum(axis, keepdims=True)
